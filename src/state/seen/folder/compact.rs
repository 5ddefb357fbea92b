//! Merges a folder's segments. A merge locks only its own input segments, so other processes go on
//! reading, writing and merging.

use std::sync::Arc;

use super::open::SeenFolder;
use super::rewrite::MemtableTo;
use crate::error::Result;
use crate::exec::{POLL_INTERVAL, Progress};
use crate::state::seen::merge::{MergeCleanup, choose_merge, merge_segments};
use crate::state::seen::operation::Operation;
use crate::state::seen::owner::LiveOwners;
use crate::state::seen::segment::{Segment, SegmentWriter};

/// A segment that no other process can merge until this is dropped.
struct LockedSegment(Arc<Segment>);

impl LockedSegment {
    fn try_new(segment: &Arc<Segment>) -> Option<Self> {
        segment.file()?.try_lock().ok()?;
        Some(Self(segment.clone()))
    }
}

impl Drop for LockedSegment {
    fn drop(&mut self) {
        if let Some(file) = self.0.file() {
            let _ = file.unlock();
        }
    }
}

impl SeenFolder {
    /// Does the merges that this process's own changes have made due.
    pub fn compact(&mut self, progress: &Progress) -> Result<()> {
        while std::mem::take(&mut self.has_new_segments) {
            let Some((locked, cleanup)) = self.exclusively(Self::lock_due_segments)? else {
                break;
            };
            self.merge_and_replace(&locked, &cleanup, progress)?;
            self.has_new_segments = true;
        }
        Ok(())
    }

    /// Rewrites the whole store without the keys that have expired by `expiry`, and counts them.
    pub fn prune(&mut self, expiry: Operation, progress: &Progress) -> Result<u64> {
        self.exclusively(|folder| folder.rewrite(MemtableTo::Segment, |_| ()))?;
        let (locked, live_owners) = loop {
            match self.exclusively(Self::lock_all_segments)? {
                Some(all) => break all,
                None => std::thread::sleep(POLL_INTERVAL),
            }
        };
        let cleanup = MergeCleanup {
            includes_oldest: true,
            live_owners,
            expiry: Some(expiry),
            ..MergeCleanup::default()
        };
        if !locked.is_empty() {
            self.merge_and_replace(&locked, &cleanup, progress)?;
        }
        Ok(cleanup.expired.into_inner())
    }

    fn merge_and_replace(
        &mut self,
        locked: &[LockedSegment],
        cleanup: &MergeCleanup,
        progress: &Progress,
    ) -> Result<()> {
        let inputs: Vec<_> = locked.iter().map(|locked| &*locked.0).collect();
        let writer = SegmentWriter::durable(&self.path, self.holds_ids());
        let merged = merge_segments(&inputs, cleanup, self.limits, writer, progress)?;
        let file = merged.sync()?;
        self.exclusively(|folder| {
            folder.add_segment(file, MemtableTo::Journal, |segments| {
                if let Some(first) = segments.iter_mut().find(|meta| **meta == inputs[0].meta) {
                    *first = merged.segment.meta;
                }
                segments.retain(|meta| {
                    // A claim that has lost all its keys to others is still to be committed.
                    let is_needed = meta.entries > 0 || meta.owner != 0;
                    is_needed && inputs.iter().all(|input| input.meta != *meta)
                });
            })
        })
    }

    /// A segment with a key too long for this cap is left to a process with a larger cap.
    fn lock_due_segments(&mut self) -> Result<Option<(Vec<LockedSegment>, MergeCleanup)>> {
        let segments = &self.view.segments;
        let metas: Vec<_> = segments.iter().map(|segment| segment.meta).collect();
        let mut locked: Vec<_> = segments.iter().map(LockedSegment::try_new).collect();
        let can_merge = |index: usize| locked[index].is_some() && !segments[index].abbreviates();
        let Some(run) = choose_merge(&metas, can_merge) else {
            return Ok(None);
        };
        let cleanup = MergeCleanup {
            includes_oldest: run.start == 0,
            live_owners: self.live_owners()?,
            ..MergeCleanup::default()
        };
        Ok(Some((locked.drain(run).flatten().collect(), cleanup)))
    }

    /// `None` while another process is merging some of the segments.
    fn lock_all_segments(&mut self) -> Result<Option<(Vec<LockedSegment>, LiveOwners)>> {
        let segments = &self.view.segments;
        let locked: Option<Vec<_>> = segments.iter().map(LockedSegment::try_new).collect();
        let owners = self.live_owners()?;
        Ok(locked.map(|locked| (locked, owners)))
    }
}
