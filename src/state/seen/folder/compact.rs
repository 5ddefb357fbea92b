//! Merges a folder's segments. A merge holds locks only on its own, so others go on reading,
//! writing and merging.

use std::sync::Arc;

use super::{Folder, Owners, RecentKeys};
use crate::error::Result;
use crate::exec::POLL_INTERVAL;
use crate::exec::Progress;
use crate::state::seen::merging::{Cleanup, choose, merge};
use crate::state::seen::rule::Rule;
use crate::state::seen::segment::{Segment, Writer};

/// A segment that no other process is merging.
struct Taken(Arc<Segment>);

impl Taken {
    fn new(segment: &Arc<Segment>) -> Option<Self> {
        segment
            .file()?
            .try_lock()
            .ok()
            .map(|()| Self(segment.clone()))
    }
}

impl Drop for Taken {
    fn drop(&mut self) {
        self.0.file().map(std::fs::File::unlock);
    }
}

impl Folder {
    /// Does the merges that this process's own changes have made due.
    pub fn compact(&mut self, progress: &Progress) -> Result<()> {
        while std::mem::take(&mut self.has_new_segments) {
            let Some((taken, cleanup)) = self.exclusively(Self::take_due)? else {
                break;
            };
            self.replace_by_merge(&taken, &cleanup, progress)?;
            self.has_new_segments = true;
        }
        Ok(())
    }

    /// Rewrites the whole store without the keys that have expired under `rule`, and counts those.
    pub fn prune(&mut self, rule: Rule, progress: &Progress) -> Result<u64> {
        self.exclusively(|folder| folder.rewrite(RecentKeys::BecomeSegment, |_| ()))?;
        let (taken, running) = loop {
            match self.exclusively(Self::take_all)? {
                Some(all) => break all,
                None => std::thread::sleep(POLL_INTERVAL),
            }
        };
        let cleanup = Cleanup {
            is_oldest: true,
            running,
            expiry: Some(rule),
            ..Cleanup::default()
        };
        if !taken.is_empty() {
            self.replace_by_merge(&taken, &cleanup, progress)?;
        }
        Ok(cleanup.expired.into_inner())
    }

    fn replace_by_merge(
        &mut self,
        taken: &[Taken],
        cleanup: &Cleanup,
        progress: &Progress,
    ) -> Result<()> {
        let segments: Vec<_> = taken.iter().map(|taken| &*taken.0).collect();
        let writer = Writer::new(&self.path, self.holds_ids(), true);
        let draft = merge(&segments, cleanup, self.limits, writer, progress)?;
        let (file, merged) = (draft.sync()?, draft.segment.listing);
        self.exclusively(|folder| {
            folder.add(file, RecentKeys::Stay, |listings| {
                if let Some(first) = listings
                    .iter_mut()
                    .find(|listing| **listing == segments[0].listing)
                {
                    *first = merged;
                }
                listings.retain(|listing| {
                    // A claim that has lost all its keys to others is still to be committed.
                    let is_needed = listing.entries > 0 || listing.owner != 0;
                    is_needed && segments.iter().all(|old| old.listing != *listing)
                });
            })
        })
    }

    /// The segments that are due to be merged. Those with a key too long for this cap are left to
    /// a process with a larger one.
    fn take_due(&mut self) -> Result<Option<(Vec<Taken>, Cleanup)>> {
        let segments = &self.view.segments;
        let listings: Vec<_> = segments.iter().map(|segment| segment.listing).collect();
        let mut taken: Vec<_> = segments.iter().map(Taken::new).collect();
        let is_free = |index: usize| taken[index].is_some() && !segments[index].abbreviates();
        let Some(run) = choose(&listings, is_free) else {
            return Ok(None);
        };
        let cleanup = Cleanup {
            is_oldest: run.start == 0,
            running: self.owners()?,
            ..Cleanup::default()
        };
        Ok(Some((taken.drain(run).flatten().collect(), cleanup)))
    }

    /// `None` while another process is merging some.
    fn take_all(&mut self) -> Result<Option<(Vec<Taken>, Owners)>> {
        let taken: Option<Vec<_>> = self.view.segments.iter().map(Taken::new).collect();
        Ok(taken.zip(Some(self.owners()?)))
    }
}
