//! Sorted integer keys with the number of times that each occurs.
//!
//! Keys are routed by value as in an ID set, but each key goes with a count. The counts of equal
//! keys are added up in a small cache, again when memory is full, and finally after sorting.
//!
//! 1. [`IdCounts::new`] chooses the partitions from a sample.
//! 2. Each thread takes a writer from [`IdCounts::writer`], inserts keys and finishes the writer.
//! 3. [`IdCounts::for_each_partition`] yields the keys and their counts in order.

use super::count_finisher::{IdCountFinisher, VisitCountedIds, into_partitions};
use super::count_writer::IdCountWriter;
use super::id_count::IdCount;
use super::insert::InsertIds;
use super::memory_plan::IdMemoryPlan;
use super::partition::negatives_first;
use super::router::{KeyEstimate, SpanRouter};
use crate::engine::ranges::RangeFinisher;
use crate::error::Result;
use crate::exec::{PerWorker, Progress, Worker};
use crate::key::IntKey;
use crate::memory::BufferPool;
use crate::spill::Partitions;
use crate::sys::Scratch;

pub struct IdCounts<'s, K: IntKey> {
    plan: IdMemoryPlan,
    router: SpanRouter,
    partitions: Partitions<'s>,
    sort_buffers: PerWorker<Scratch<IdCount<K>>>,
}

impl<'s, K: IntKey> IdCounts<'s, K> {
    /// A poor `sample` or a wrong `expected_keys` only costs time.
    pub fn new(
        pool: &'s BufferPool,
        plan: IdMemoryPlan,
        sample: Vec<u64>,
        expected_keys: Option<u64>,
    ) -> Result<Self> {
        let estimate = KeyEstimate::for_all_keys::<K>(sample, expected_keys);
        let router = SpanRouter::without_slices(&estimate, &plan);
        let buffer_len = plan.work_bytes / size_of::<IdCount<K>>();
        Ok(Self {
            plan,
            sort_buffers: PerWorker::new(plan.threads, || Scratch::new(buffer_len))?,
            partitions: Partitions::new(pool, router.spans.len()),
            router,
        })
    }

    /// A worker may have only one writer at a time.
    pub fn writer(&self, worker: &Worker) -> Result<Box<dyn InsertIds<K> + '_>> {
        let sort_buffer = self.sort_buffers.get(worker);
        let writer = IdCountWriter::new(&self.router, &self.partitions, sort_buffer)?;
        Ok(Box::new(writer))
    }

    /// The size of all queues: the total progress that `for_each_partition` reports.
    pub fn bytes(&self) -> u64 {
        self.partitions.bytes()
    }

    /// Calls `visit` with each partition's IDs. Each call is a task, numbered in ID order.
    /// If `has_negatives`, keys with the top bit set are negative values.
    pub fn for_each_partition(
        self,
        has_negatives: bool,
        progress: &Progress,
        visit: &VisitCountedIds<K>,
    ) -> Result<()> {
        let finisher = IdCountFinisher {
            plan: self.plan,
            sort_buffers: &self.sort_buffers,
            visit,
            progress,
        };
        let mut partitions = into_partitions(&self.router, self.partitions);
        if has_negatives {
            negatives_first(&mut partitions, |mixed, router| {
                finisher.repartition(mixed, router)
            })?;
        }
        finisher.finish_all(partitions, self.plan.threads, progress)
    }
}
