//! How a store keeps within its share of the memory cap.

use super::keys::{ABBREVIATED_LEN, HASH_LEN};
use crate::error::{Error, Result};
use crate::memory::{KIB, MIB};
use crate::state::redis;

/// A thread's compressor, decompressor and batch.
const THREAD_BYTES: usize = 640 * KIB;

/// The journal's buffer, the memtable, a segment's writer, and the store's code.
const SHARED_BYTES: usize = 1792 * KIB;

/// A key may be as long as the cap divided by this.
const KEYS_PER_CAP: usize = 256;

#[derive(Clone, Copy, Debug)]
pub struct StoreLimits {
    cap: usize,
    pub(super) threads: usize,
    pub(super) cache_bytes: usize,
    /// Each thread's buffer for blocks that wait for their turn to be written.
    pub(super) out_bytes: usize,
}

impl StoreLimits {
    /// `cache_bytes` is for looking up small batches.
    pub fn new(cap: usize, threads: usize, cache_bytes: usize) -> Self {
        Self {
            cap,
            threads,
            cache_bytes,
            out_bytes: (cap / 128 / threads).min(4 * MIB),
        }
    }

    /// The memory that a store needs. Long keys come on top: they take up to a sixteenth of the cap
    /// while probing, and an eighth while compacting.
    pub fn memory(&self, is_remote: bool) -> usize {
        let per_thread = THREAD_BYTES + self.thread_cache_bytes() + self.out_bytes;
        let shared = if is_remote {
            redis::MEMORY
        } else {
            SHARED_BYTES + self.cache_bytes
        };
        self.threads * per_thread + shared
    }

    pub(super) fn thread_cache_bytes(&self) -> usize {
        (self.cap / 256 / self.threads).clamp(64 * KIB, 512 * KIB)
    }

    /// The threads that fit, when each may hold a dozen copies of the longest key.
    pub(super) fn threads_for(&self, longest_key: usize) -> usize {
        (self.cap / 16 / (12 * longest_key + 1)).clamp(1, self.threads)
    }

    pub fn longest_key(cap: usize) -> usize {
        cap / KEYS_PER_CAP
    }

    /// The longest key in its stored form, which includes a hash.
    pub(super) fn longest_stored_key(&self) -> usize {
        Self::longest_key(self.cap) + HASH_LEN
    }

    #[inline(always)]
    pub fn check_key(&self, len: usize, place: impl FnOnce() -> String) -> Result<()> {
        if len <= Self::longest_key(self.cap) {
            return Ok(());
        }
        let what = format!("{} of {len} bytes, to be remembered,", place());
        Err(Error::Memory {
            what: what.into(),
            needed: (len as u64).saturating_mul(KEYS_PER_CAP as u64),
        })
    }
}

/// Refuses to copy a key that was abbreviated. `longest` gives the length of the store's longest
/// key, for the message.
#[inline(always)]
pub(super) fn check_not_abbreviated(key: &[u8], longest: impl FnOnce() -> usize) -> Result<()> {
    if key.len() != ABBREVIATED_LEN {
        return Ok(());
    }
    let len = longest().saturating_sub(HASH_LEN);
    let what = format!("copying the store's key of {len} bytes");
    Err(Error::Memory {
        what: what.into(),
        needed: (len * KEYS_PER_CAP) as u64,
    })
}
