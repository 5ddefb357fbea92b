//! A round that deals with each batch as it comes: the filter fits in memory, or the job only adds
//! or removes keys.

use super::job_filter::JobFilter;
use super::partition::SliceWriter;
use crate::batch::{Batch, BatchSelection, BatchSink, BatchWriter};
use crate::error::Result;
use crate::exec::Worker;
use crate::state::bloom::operation::FilterOp;
use crate::state::lookup::{Recall, RoundContext};

pub struct ImmediateRound<'r, 's> {
    pub job: &'r JobFilter<'s>,
    pub context: RoundContext<'r>,
}

impl BatchSink for ImmediateRound<'_, '_> {
    fn writer<'w>(&'w self, _: &'w Worker) -> Result<Box<dyn BatchWriter + 'w>> {
        Ok(Box::new(BatchFilter {
            round: self,
            pending: SliceWriter::first_pass(&self.job.geometry, &self.job.pending),
            hashes: Vec::new(),
            record_indexes: Vec::new(),
            present: Vec::new(),
            scratch: Vec::new(),
        }))
    }
}

/// One worker's part of the round.
struct BatchFilter<'w, 'r, 's> {
    round: &'w ImmediateRound<'r, 's>,
    /// Queues hashes for the commit.
    pending: SliceWriter<'w, 's>,
    hashes: Vec<u64>,
    /// For each hash, the index of its record in the batch.
    record_indexes: Vec<usize>,
    present: Vec<bool>,
    scratch: Vec<u8>,
}

impl BatchFilter<'_, '_, '_> {
    /// Hashes the keys of the kept records, and drops keyless records if they are not to pass.
    fn hash_batch(&mut self, batch: &Batch, is_kept: &mut [bool]) -> Result<()> {
        let ImmediateRound { job, context } = self.round;
        self.hashes.clear();
        self.record_indexes.clear();
        for (index, (key, is_kept)) in batch.keys.iter().zip(is_kept).enumerate() {
            let Some(key) = key.filter(|_| *is_kept) else {
                continue;
            };
            if context.flattening.is_keyless(key) {
                *is_kept = job.recall.passes_keyless();
            } else {
                let locate = || batch.locate(index);
                job.hash_key(context, key, &mut self.scratch, &mut self.hashes, locate)?;
                self.record_indexes.push(index);
            }
        }
        self.present.resize(self.record_indexes.len(), false);
        Ok(())
    }

    /// Drops the records that do not pass the filter, and queues the keys to remember.
    fn select(&mut self, is_kept: &mut [bool]) -> Result<()> {
        let job = self.round.job;
        job.filter.contains(&self.hashes, &mut self.present)?;
        let hashes = self.hashes.chunks(job.hasher.words());
        for ((hash, &index), &is_present) in hashes.zip(&self.record_indexes).zip(&self.present) {
            if is_present != (job.recall == Recall::Known) {
                is_kept[index] = false;
            } else if job.recall == Recall::New {
                self.pending.push(hash)?;
            }
        }
        Ok(())
    }

    /// Adds the hashes now if the filter fits in memory, and otherwise at the commit.
    fn add(&mut self) -> Result<()> {
        let mut filter = self.round.job.filter.write();
        if !filter.needs_slices()? {
            return filter.apply(FilterOp::Add, &self.hashes, &mut self.present);
        }
        drop(filter);
        self.queue_all()
    }

    fn queue_all(&mut self) -> Result<()> {
        for hash in self.hashes.chunks(self.round.job.hasher.words()) {
            self.pending.push(hash)?;
        }
        Ok(())
    }
}

impl BatchWriter for BatchFilter<'_, '_, '_> {
    fn write(&mut self, batch: &Batch, selection: &mut BatchSelection) -> Result<()> {
        self.hash_batch(batch, &mut selection.is_kept)?;
        match self.round.job.recall {
            Recall::Add => self.add(),
            // Removals wait for the commit. If a job failed half-way and was run again, keys would
            // be removed twice, which makes a filter miss other keys.
            Recall::Forget => self.queue_all(),
            Recall::New | Recall::DryRun | Recall::Known | Recall::Unknown => {
                self.select(&mut selection.is_kept)
            }
        }
    }

    fn finish(self: Box<Self>) -> Result<()> {
        self.pending.finish()
    }
}
