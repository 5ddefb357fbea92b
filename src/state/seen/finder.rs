//! Looks a sorted batch up in a view: in the memtable, and then in the segments, the newest first.

use super::entry::{KeyStatus, SeenEntry};
use super::key_batch::KeyBatch;
use super::operation::Operation;
use super::segment::{SegmentReader, filter_hash};
use super::view::StoreView;
use crate::error::Result;

/// One thread's cache and buffers for look-ups.
pub struct KeyFinder {
    reader: SegmentReader,
    hashes: Vec<u64>,
    answers: Vec<Option<SeenEntry>>,
    /// One for each key of the last batch, or none if there was nothing to look up.
    statuses: Vec<KeyStatus>,
}

impl KeyFinder {
    pub fn new(cache_bytes: usize) -> Result<Self> {
        Ok(Self {
            reader: SegmentReader::new(cache_bytes)?,
            hashes: Vec::new(),
            answers: Vec::new(),
            statuses: Vec::new(),
        })
    }

    /// Sets `passed` to whether each key passes `operation`. `our_id` is this handle's owner ID,
    /// and `is_running` says whether an owner's claims still count.
    pub fn decide(
        &mut self,
        view: &StoreView,
        batch: &KeyBatch,
        operation: &Operation,
        our_id: Option<u64>,
        is_running: impl FnMut(u64) -> Result<bool>,
        passed: &mut Vec<bool>,
    ) -> Result<()> {
        passed.clear();
        self.statuses.clear();
        if !operation.needs_lookup() || view.is_empty() {
            passed.resize(
                batch.len(),
                operation.passes(KeyStatus::default(), 0, our_id),
            );
            return Ok(());
        }
        self.find(view, batch, is_running)?;
        let keys = self.statuses.iter().zip(batch.digests.iter());
        passed.extend(keys.map(|(&status, &digest)| operation.passes(status, digest, our_id)));
        Ok(())
    }

    /// The entry that was found for a key of the last batch, or else the default entry.
    pub fn entry(&self, index: usize) -> SeenEntry {
        self.statuses.get(index).copied().unwrap_or_default().entry
    }

    fn find(
        &mut self,
        view: &StoreView,
        batch: &KeyBatch,
        mut is_running: impl FnMut(u64) -> Result<bool>,
    ) -> Result<()> {
        let Self {
            reader,
            hashes,
            answers,
            statuses,
        } = self;
        hashes.clear();
        if view.all_segments().next().is_some() {
            hashes.extend(batch.iter().map(|(key, _)| filter_hash(key)));
        }
        answers.clear();
        answers.resize(batch.len(), None);
        view.memtable.find(batch, answers);
        for segment in view.segments.iter().rev() {
            reader.find(segment, batch, hashes, answers)?;
        }
        for entry in answers.iter().map(|answer| answer.unwrap_or_default()) {
            statuses.push(KeyStatus {
                entry,
                is_claimed: entry.owner != 0 && is_running(entry.owner)?,
            });
        }
        for claim in &view.claims {
            answers.fill(None);
            reader.find(claim, batch, hashes, answers)?;
            if answers.iter().any(Option::is_some) && is_running(claim.meta.owner)? {
                for (status, answer) in statuses.iter_mut().zip(&*answers) {
                    status.is_claimed |= answer.is_some();
                }
            }
        }
        Ok(())
    }
}
