//! Keys that have passed a store, and wait to be written and committed.

use super::key_batch::KeyBatch;
use super::keys::stored_id;
use super::limits::StoreLimits;
use super::segment::{PendingSegment, RangeSplitter, Segment, SegmentReader, SegmentScan};
use crate::error::Result;
use crate::exec::{self, Progress};
use crate::io::output::{BufferedOutput, OrderedWriter};

/// Keys whose answer is final. If they were claimed, they wait for a commit or a release.
pub struct PendingKeys {
    pub storage: PendingStorage,
    pub is_claimed: bool,
}

pub enum PendingStorage {
    /// A small batch, each key of which is claimed on its own.
    Memory(KeyBatch),
    /// A segment that is not listed as a claim. Any claims on its keys are key by key.
    Unlisted(PendingSegment),
    /// A segment that a folder's manifest lists as one claim.
    Listed(PendingSegment),
}

impl PendingKeys {
    pub fn claimed(batch: KeyBatch) -> Self {
        Self {
            is_claimed: !batch.is_empty(),
            storage: PendingStorage::Memory(batch),
        }
    }

    pub fn len(&self) -> u64 {
        match &self.storage {
            PendingStorage::Memory(batch) => batch.len() as u64,
            PendingStorage::Unlisted(pending) | PendingStorage::Listed(pending) => {
                pending.segment.meta.entries
            }
        }
    }

    pub fn segment(&self) -> Option<&Segment> {
        match &self.storage {
            PendingStorage::Memory(_) => None,
            PendingStorage::Unlisted(pending) | PendingStorage::Listed(pending) => {
                Some(&pending.segment)
            }
        }
    }

    /// The ID under which a folder lists these keys as a claim, if it does.
    pub fn listed_id(&self) -> Option<u64> {
        if let PendingStorage::Listed(pending) = &self.storage {
            Some(pending.segment.meta.id)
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
        let ranges = RangeSplitter::new(segment)?;
        let threads = RangeSplitter::threads(segment, limits.threads);
        exec::run(threads, progress, |worker| {
            let mut reader = SegmentReader::new(0)?;
            let mut ids = Vec::new();
            while let Some(range) = ranges.next(worker)? {
                let mut scan = SegmentScan::new(segment, &range.start, &mut reader)?;
                output.write_task(worker, |out| {
                    while let Some((key, _)) = scan.current()
                        && range.reaches(key)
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
        })
    }

    pub fn for_each_batch(&self, mut take: impl FnMut(&KeyBatch) -> Result<()>) -> Result<()> {
        match &self.storage {
            PendingStorage::Memory(batch) => take(batch),
            PendingStorage::Unlisted(pending) | PendingStorage::Listed(pending) => {
                for_each_batch(&pending.segment, take)
            }
        }
    }
}

/// Gives `take` the keys of `segment` in order, in batches that a store can take in one step.
pub fn for_each_batch(
    segment: &Segment,
    mut take: impl FnMut(&KeyBatch) -> Result<()>,
) -> Result<()> {
    let mut reader = SegmentReader::new(0)?;
    let mut batch = KeyBatch::default();
    let mut scan = SegmentScan::new(segment, &[], &mut reader)?;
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
