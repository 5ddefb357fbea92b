//! A Bloom filter as a job's [`Lookup`].
//!
//! A filter that fits in memory is tested batch by batch, on the way to the output (`immediate`),
//! or as IDs leave their set (`ids`). For a larger filter, the hashes are partitioned by slice
//! (`partition`), and each slice is tested in turn (`sliced`). Either way, the hashes to add or
//! remove wait until the round's records are safely out (`commit`).

mod commit;
mod ids;
mod immediate;
mod job_filter;
mod partition;
mod sliced;

use std::path::Path;

use self::immediate::ImmediateRound;
use self::job_filter::JobFilter;
use self::sliced::SlicedRound;
use super::filter::Filter;
use super::hash::Funnel;
use super::shared::SharedFilter;
use crate::engine::ids::IdSet;
use crate::error::Result;
use crate::exec::Progress;
use crate::key::{IntKey, KeyScheme};
use crate::memory::BufferPool;
use crate::spill::Partitions;
use crate::state::lookup::{IdContext, Lookup, Recall, Round, RoundContext};

/// A filter's part of a job's memory plan.
#[derive(Clone, Copy, Debug, Default)]
pub struct FilterMemoryPlan {
    /// The most bytes of the filter to have mapped at once.
    pub window_bytes: usize,
    /// Hashes are divided into 2^`fan_bits` partitions at a time.
    pub partition_bits: u32,
}

impl FilterMemoryPlan {
    /// A worker's memory for each record of a batch: its hash, its index and its answer.
    pub const BYTES_PER_RECORD: usize = 32;
}

pub struct FilterLookup<'s> {
    job: JobFilter<'s>,
    /// Whether the filter was too large to map at once in the latest round.
    is_sliced: bool,
    /// The chance that a new key is taken for a known one, in the current round.
    error_rate: f64,
    expected_mistakes: f64,
}

impl<'s> FilterLookup<'s> {
    pub fn open(
        location: &Path,
        recall: Recall,
        funnel: Option<Funnel>,
        scheme: KeyScheme,
        memory: FilterMemoryPlan,
        pool: &'s BufferPool,
    ) -> Result<Self> {
        let mut filter = Filter::open(location, memory.window_bytes)?;
        let hasher = filter.hasher(funnel)?;
        if recall == Recall::Forget {
            filter.check_can_remove()?;
        }
        filter.check_or_record_scheme(scheme, matches!(recall, Recall::New | Recall::Add))?;
        let job = JobFilter {
            geometry: filter.geometry.clone(),
            filter: SharedFilter::new(filter),
            hasher,
            recall,
            pool,
            fan_bits: memory.partition_bits,
            pending: Partitions::new(pool, 1),
        };
        Ok(Self {
            job,
            is_sliced: false,
            error_rate: 0.0,
            expected_mistakes: 0.0,
        })
    }
}

impl Lookup for FilterLookup<'_> {
    fn begin_round<'r>(&'r mut self, context: RoundContext<'r>) -> Result<Round<'r>> {
        let job = &mut self.job;
        self.is_sliced = job.filter.needs_slices()?;
        if matches!(job.recall, Recall::New | Recall::DryRun) {
            self.error_rate = job.filter.write().sample_error_rate()?;
        }
        // A job that only adds may make the filter outgrow its memory during the round.
        job.pending = if self.is_sliced || job.recall == Recall::Add {
            job.new_partitions()
        } else {
            Partitions::new(job.pool, 1)
        };
        let tests_keys = !matches!(job.recall, Recall::Add | Recall::Forget);
        Ok(if self.is_sliced && tests_keys {
            Round::Bulk(Box::new(SlicedRound::new(job, context)))
        } else {
            Round::Immediate(Box::new(ImmediateRound { job, context }))
        })
    }

    fn write_ids<K: IntKey>(&mut self, set: IdSet<K>, context: IdContext) -> Result<u64> {
        self.error_rate = self.job.filter.write().sample_error_rate()?;
        ids::write_new(&self.job, set, context)
    }

    fn end_round(&mut self, written: u64) {
        let pass_rate = (1.0 - self.error_rate).max(1e-9);
        self.expected_mistakes += written as f64 * self.error_rate / pass_rate;
    }

    fn commit(&mut self, progress: &Progress) -> Result<()> {
        commit::apply_pending(&mut self.job, progress)
    }

    fn sync(&mut self) -> Result<()> {
        self.job.filter.write().storage.sync()
    }

    fn method(&self) -> &'static str {
        if self.is_sliced {
            "a filter in slices"
        } else {
            "a filter"
        }
    }

    fn expected_mistakes(&self) -> Option<f64> {
        Some(self.expected_mistakes)
    }
}
