//! All the places that an entry can be in.

use std::sync::Arc;

use super::entry::SeenEntry;
use super::limits::check_not_abbreviated;
use super::memtable::Memtable;
use super::segment::{MergedScan, Segment, SegmentReader};
use crate::error::Result;

#[derive(Clone, Default)]
pub struct StoreView {
    /// Newer than any segment.
    pub memtable: Arc<Memtable>,
    /// The committed segments, the oldest first.
    pub segments: Vec<Arc<Segment>>,
    /// The segments that are claimed and not yet committed.
    pub claims: Vec<Arc<Segment>>,
}

impl StoreView {
    pub fn all_segments(&self) -> impl Iterator<Item = &Arc<Segment>> {
        self.segments.iter().chain(&self.claims)
    }

    pub fn is_empty(&self) -> bool {
        self.all_segments().next().is_none() && self.memtable.is_empty()
    }

    pub fn segment_ids(&self) -> Vec<u64> {
        self.all_segments().map(|segment| segment.meta.id).collect()
    }

    pub fn longest_key(&self) -> usize {
        self.all_segments()
            .map(|segment| segment.meta.longest_key as usize)
            .max()
            .unwrap_or(0)
    }

    /// The segments that are not among `known_ids`, and all that is newer and may override them.
    pub fn changes_since(&self, known_ids: &[u64]) -> Self {
        let is_known = |segment: &&Arc<Segment>| known_ids.contains(&segment.meta.id);
        let new_claims = self.claims.iter().filter(|claim| !is_known(claim));
        Self {
            memtable: self.memtable.clone(),
            segments: self.segments.iter().skip_while(is_known).cloned().collect(),
            claims: new_claims.cloned().collect(),
        }
    }

    /// Visits each key in order, with its newest entry. Claimed segments are left out.
    pub fn for_each_entry(
        &self,
        mut visit: impl FnMut(&[u8], SeenEntry) -> Result<()>,
    ) -> Result<()> {
        let mut reader = SegmentReader::new(0)?;
        let mut scan = MergedScan::new(self.segments.iter().map(Arc::as_ref), &[], &mut reader)?;
        let mut newer = self.memtable.iter().peekable();
        while let Some((key, entry)) = scan.current() {
            let mut is_overridden = false;
            while let Some((newer_key, entry)) = newer.next_if(|&(newer_key, _)| newer_key <= key) {
                is_overridden = newer_key == key;
                visit(newer_key, entry)?;
            }
            if !is_overridden {
                if entry.timestamp != 0 {
                    check_not_abbreviated(key, || self.longest_key())?;
                }
                visit(key, entry)?;
            }
            scan.advance(&mut reader)?;
        }
        for (key, entry) in newer {
            visit(key, entry)?;
        }
        Ok(())
    }
}
