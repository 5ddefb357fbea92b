//! A filter that several threads use.

use parking_lot::{RwLock, RwLockReadGuard, RwLockWriteGuard};

use super::filter::Filter;
use super::operation::FilterOp;
use crate::error::Result;

/// Threads test keys side by side in a file that is mapped whole. Everything else takes turns:
/// changing cells, mapping a layer or a slice, and using Redis.
///
/// All threads use the same mappings, since each further mapping of a page would count towards the
/// process's memory again.
pub struct SharedFilter(RwLock<Filter>);

impl SharedFilter {
    pub fn new(filter: Filter) -> Self {
        Self(RwLock::new(filter))
    }

    pub fn read(&self) -> RwLockReadGuard<'_, Filter> {
        self.0.read()
    }

    pub fn write(&self) -> RwLockWriteGuard<'_, Filter> {
        self.0.write()
    }

    /// Sets `present` to whether the filter has each of `hashes`.
    #[inline]
    pub fn contains(&self, hashes: &[u64], present: &mut [bool]) -> Result<()> {
        if hashes.is_empty() || self.read().storage.try_contains(hashes, present)? {
            return Ok(());
        }
        // If the filter fits, this maps any layer that is new, so the next call can share again.
        self.write().apply(FilterOp::Test, hashes, present)
    }

    /// Whether the filter is too large to map at once.
    pub fn needs_slices(&self) -> Result<bool> {
        if self.read().storage.is_mapped_whole() {
            return Ok(false);
        }
        self.write().needs_slices()
    }
}
