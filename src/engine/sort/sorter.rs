//! The external sorter.
//!
//! 1. Each thread takes a [`Sorter::writer`], pushes records and finishes the writer.
//! 2. Before or between such runs, [`Sorter::partition_by_sample`] may choose partitions from a
//!    sample.
//! 3. [`Sorter::for_each_partition`] yields the records in order.

use super::in_memory::{CACHE_SIZED_PARTITION, SortBuffer, SortedEntries};
use super::partitioner::{RangePartitioner, SortPartition, SortWriter};
use super::reservoir::Reservoir;
use super::splitters::Splitters;
use crate::engine::memory_plan::RecordMemoryPlan;
use crate::engine::ranges::RangeFinisher;
use crate::error::Result;
use crate::exec::{PerWorker, Progress, Worker};
use crate::memory::{BufferPool, MIB};

/// Receives one partition's entries, as the worker's current task.
type VisitSortedEntries<'a> = dyn Fn(SortedEntries, &Worker) -> Result<()> + Sync + 'a;

pub struct Sorter<'s> {
    pool: &'s BufferPool,
    plan: RecordMemoryPlan,
    partitioner: RangePartitioner<'s>,
}

impl<'s> Sorter<'s> {
    /// There is one partition at first, so a writer has only one open block.
    pub fn new(pool: &'s BufferPool, plan: RecordMemoryPlan) -> Self {
        Self {
            pool,
            plan,
            partitioner: RangePartitioner::new(pool, Splitters::default()),
        }
    }

    pub fn writer(&self) -> SortWriter<'_, 's> {
        self.partitioner.writer()
    }

    /// Partitions later records as they arrive, which saves a pass over them. `max_bytes` is an
    /// upper bound on the size of all records.
    pub fn partition_by_sample(
        &mut self,
        sample: Reservoir,
        max_bytes: u64,
        max_partitions: usize,
        progress: &Progress,
    ) -> Result<()> {
        let partition_bytes = CACHE_SIZED_PARTITION.min(self.plan.work_bytes as u64);
        let wanted = (max_bytes / partition_bytes).min(max_partitions as u64);
        let partitioner = RangePartitioner::new(self.pool, sample.into_splitters(wanted as usize));
        let earlier = std::mem::replace(&mut self.partitioner, partitioner);
        for partition in earlier.into_partitions() {
            let (threads, _) = self.plan.threads_for(partition.longest_entry);
            self.partitioner.add_all(partition, threads, progress)?;
        }
        Ok(())
    }

    /// The size of all entries: the total progress that `for_each_partition` reports.
    pub fn bytes(&self) -> u64 {
        self.partitioner.bytes()
    }

    /// The length of the longest entry.
    pub fn longest_entry(&self) -> usize {
        self.partitioner.longest_entry()
    }

    /// Calls `visit` with each partition's entries. Each call is a task, numbered in key order.
    pub fn for_each_partition(
        self,
        max_threads: usize,
        progress: &Progress,
        visit: &VisitSortedEntries,
    ) -> Result<()> {
        let partitions = self.partitioner.into_partitions();
        let (threads, work_bytes) = self.plan.threads_for(partitions[0].longest_entry);
        let threads = threads.min(max_threads);
        let mut max_sort_bytes = work_bytes as u64;
        if let [only] = &partitions[..] {
            // Split a large single partition even if it would fit, so that every thread has work.
            let just_too_little = only.sort_bytes().saturating_sub(1);
            max_sort_bytes = max_sort_bytes.min(just_too_little.max(CACHE_SIZED_PARTITION));
        }
        let finisher = SortFinisher {
            work_bytes,
            max_sort_bytes,
            fan_out: self.plan.fan_out,
            buffers: PerWorker::new(threads, || SortBuffer::new(work_bytes))?,
            visit,
            progress,
        };
        finisher.finish_all(partitions, threads, progress)
    }
}

struct SortFinisher<'a> {
    /// The size of each thread's buffer.
    work_bytes: usize,
    /// A partition that needs more memory than this is split.
    max_sort_bytes: u64,
    fan_out: usize,
    buffers: PerWorker<SortBuffer>,
    visit: &'a VisitSortedEntries<'a>,
    progress: &'a Progress,
}

impl SortFinisher<'_> {
    /// Returns how many bytes a sample of the partition's keys may take. Short keys fit in the
    /// memory that held a long record while the input was read. For long keys, the sort buffers are
    /// released.
    fn make_room_for_sample(&self, partition: &SortPartition) -> usize {
        if partition.longest_entry < MIB / 64 {
            return MIB / 2;
        }
        for mut buffer in self.buffers.iter() {
            buffer.release();
        }
        self.buffers.threads() * self.work_bytes
    }
}

impl<'s> RangeFinisher<SortPartition<'s>> for SortFinisher<'_> {
    fn is_too_large(&self, partition: &SortPartition) -> bool {
        partition.sort_bytes() > self.max_sort_bytes && partition.entries > 1
    }

    fn split(&self, partition: SortPartition<'s>) -> Result<Vec<SortPartition<'s>>> {
        let wanted = partition
            .sort_bytes()
            .div_ceil(CACHE_SIZED_PARTITION.min(self.work_bytes as u64 / 2))
            .clamp(2, self.fan_out as u64);
        let splitters = Splitters::from_queue(
            &partition.queue,
            partition.entries,
            wanted as usize,
            self.make_room_for_sample(&partition),
            partition.longest_entry,
        )?;
        let partitioner = RangePartitioner::new(partition.queue.pool(), splitters);
        partitioner.add_all(partition, self.buffers.threads(), self.progress)?;
        Ok(partitioner.into_partitions())
    }

    fn finish(&self, partition: &mut SortPartition, worker: &Worker) -> Result<()> {
        let mut buffer = self.buffers.get(worker);
        let bytes = partition.queue.bytes();
        let sorted = buffer.sort(&mut partition.queue, partition.entries as usize)?;
        (self.visit)(sorted, worker)?;
        self.progress.advance(bytes, bytes);
        Ok(())
    }
}
