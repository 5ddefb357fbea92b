//! Keys that have passed a store, and wait to be written and committed.

use super::keys::{Batch, stored_id};
use super::limits::StoreLimits;
use super::segment::{PendingSegment, Ranges, Reader, Scan, Segment};
use crate::error::Result;
use crate::exec;
use crate::exec::Progress;
use crate::io::output::{BufferedOutput, OrderedWriter};

/// Keys that have passed for good. If they were claimed, they wait for a commit or a release.
pub struct PendingKeys {
    pub(super) keys: Held,
    pub(super) is_claimed: bool,
}

pub(super) enum Held {
    Batch(Batch),
    /// The store knows of each key.
    Draft(PendingSegment),
    /// The store lists the whole segment.
    Listed(PendingSegment),
}

impl PendingKeys {
    pub(super) fn claimed(batch: Batch) -> Self {
        Self {
            is_claimed: !batch.is_empty(),
            keys: Held::Batch(batch),
        }
    }

    pub fn len(&self) -> u64 {
        match &self.keys {
            Held::Batch(batch) => batch.len() as u64,
            Held::Draft(draft) | Held::Listed(draft) => draft.segment.listing.entries,
        }
    }

    pub(super) fn segment(&self) -> Option<&Segment> {
        match &self.keys {
            Held::Batch(_) => None,
            Held::Draft(draft) | Held::Listed(draft) => Some(&draft.segment),
        }
    }

    /// The number under which a folder lists these keys as a claim, if it does.
    pub(super) fn listed_id(&self) -> Option<u64> {
        if let Held::Listed(draft) = &self.keys {
            Some(draft.segment.listing.id)
        } else {
            None
        }
    }

    /// Writes the IDs of a pending segment in order. `encode` formats them, on several threads.
    pub fn write_ids(
        &self,
        limits: StoreLimits,
        output: &BufferedOutput,
        progress: &Progress,
        encode: impl Fn(&[i128], &mut OrderedWriter) -> Result<()> + Sync,
    ) -> Result<()> {
        let segment = self
            .segment()
            .expect("keys that were probed are in a segment");
        let ranges = Ranges::new(segment)?;
        exec::run(
            Ranges::threads(segment, limits.threads),
            progress,
            |worker| {
                let mut reader = Reader::new(0)?;
                let mut ids = Vec::new();
                while let Some(range) = ranges.next(worker)? {
                    let mut scan = Scan::new(segment, &range.start, &mut reader)?;
                    output.write_task(worker, |out| {
                        while let Some((key, _)) =
                            scan.current().filter(|(key, _)| range.reaches(key))
                        {
                            ids.push(stored_id(key));
                            scan.advance(&mut reader)?;
                            if ids.len() == 1024 {
                                encode(&ids, out)?;
                                ids.clear();
                            }
                        }
                        encode(&ids, out)
                    })?;
                    ids.clear();
                }
                Ok(())
            },
        )
    }

    pub(super) fn for_each_batch(&self, mut take: impl FnMut(&Batch) -> Result<()>) -> Result<()> {
        match &self.keys {
            Held::Batch(batch) => take(batch),
            Held::Draft(draft) | Held::Listed(draft) => for_each_batch(&draft.segment, take),
        }
    }
}

/// The claims that a folder does not list, and those that it does.
pub(super) fn by_listing(claims: &[PendingKeys]) -> (Vec<&PendingKeys>, Vec<&PendingKeys>) {
    claims
        .iter()
        .filter(|claim| claim.is_claimed)
        .partition(|claim| claim.listed_id().is_none())
}

pub(super) fn for_each_batch(
    segment: &Segment,
    mut take: impl FnMut(&Batch) -> Result<()>,
) -> Result<()> {
    let (mut reader, mut batch) = (Reader::new(0)?, Batch::default());
    let mut scan = Scan::new(segment, &[], &mut reader)?;
    while let Some((key, entry)) = scan.current() {
        batch.push(key, entry.digest);
        scan.advance(&mut reader)?;
        if batch.is_full() || scan.current().is_none() {
            take(&batch)?;
            batch.clear();
        }
    }
    Ok(())
}
