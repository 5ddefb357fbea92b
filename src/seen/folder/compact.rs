//! Merges a folder's segments. A merge holds locks only on its own, so others go on reading,
//! writing and merging.

use std::sync::Arc;

use super::{Folder, Owners, RecentKeys};
use crate::error::Result;
use crate::progress::Progress;
use crate::seen::merging::{choose, merge};
use crate::seen::segment::{Segment, Writer};

/// A segment that no other process is merging.
struct Taken(Arc<Segment>);

impl Taken {
    fn new(segment: &Arc<Segment>) -> Option<Self> {
        segment.file()?.try_lock().ok().map(|()| Self(segment.clone()))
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
            let Some((taken, is_oldest, owners)) = self.exclusively(Self::take_run)? else { break };
            let segments: Vec<_> = taken.iter().map(|taken| &*taken.0).collect();
            let writer = Writer::new(&self.path, self.holds_ids(), true);
            let draft = merge(&segments, is_oldest, &owners, self.limits, writer, progress)?;
            let (file, merged) = (draft.sync()?, draft.segment.listing);
            self.exclusively(|folder| {
                folder.add(file, RecentKeys::Stay, |listings| {
                    listings
                        .iter_mut()
                        .filter(|listing| **listing == segments[0].listing)
                        .for_each(|first| *first = merged);
                    listings.retain(|listing| {
                        // A claim that has lost all its keys to others is still to be committed.
                        let is_needed = listing.entries > 0 || listing.owner != 0;
                        is_needed && segments.iter().all(|old| old.listing != *listing)
                    });
                })
            })?;
            self.has_new_segments = true;
        }
        Ok(())
    }

    /// Also says whether the run starts with the oldest segment.
    fn take_run(&mut self) -> Result<Option<(Vec<Taken>, bool, Owners)>> {
        let listings: Vec<_> = self.view.segments.iter().map(|segment| segment.listing).collect();
        let mut taken: Vec<_> = self.view.segments.iter().map(Taken::new).collect();
        let Some(run) = choose(&listings, |index| taken[index].is_some()) else { return Ok(None) };
        Ok(Some((taken.drain(run.clone()).flatten().collect(), run.start == 0, self.owners()?)))
    }
}
