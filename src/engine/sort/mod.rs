//! Sorts records with distinct byte keys, however many there are.
//!
//! It is a distribution sort. A pile too large to sort in memory is dealt out by quantiles of its
//! own keys, and the parts are sorted and written side by side, so there is no merge for one
//! thread to do alone.

mod entry;
mod in_memory;
mod partitioner;
pub mod radix;
mod reservoir;
mod splitters;

pub use self::entry::{all as entries, write as write_entry};
use self::in_memory::InMemory;
pub use self::in_memory::{Sorted, order_of};
pub use self::partitioner::SortWriter;
use self::partitioner::{Part, RangePartitioner};
pub use self::reservoir::Reservoir;
use self::splitters::Splitters;
use crate::engine::RecordMemoryPlan;
use crate::engine::ranges::RangeFinisher;
use crate::error::Result;
use crate::exec::PerWorker;
use crate::exec::Progress;
use crate::exec::Worker;
use crate::memory::BufferPool;
use crate::memory::MIB;

/// A part of about this size is sorted within the cache.
const COMFORTABLE_PART: u64 = 2 * MIB as u64;

/// Takes one part's entries, as the worker's task.
type VisitPart<'a> = dyn Fn(Sorted, &Worker) -> Result<()> + Sync + 'a;

/// Deals the numbers below `count` out by their keys, to parts that can be sorted one by one.
/// Equal keys meet in one part.
pub fn parts_of<'k>(
    count: usize,
    bytes: usize,
    key: impl Fn(usize) -> &'k [u8],
) -> Result<Vec<Vec<usize>>> {
    let wanted = (bytes + count * size_of::<[u64; 8]>())
        .div_ceil(COMFORTABLE_PART as usize / 2)
        .min(1024);
    let mut sample = Reservoir::new(wanted)?;
    (0..count)
        .step_by(1 + count / wanted / 32)
        .for_each(|number| sample.offer(key(number)));
    let splitters = sample.into_splitters(wanted);
    let mut parts = vec![Vec::new(); splitters.parts()];
    (0..count).for_each(|number| parts[splitters.part_of(key(number))].push(number));
    Ok(parts)
}

pub struct Sorter<'s> {
    pool: &'s BufferPool,
    shape: RecordMemoryPlan,
    partitioner: RangePartitioner<'s>,
}

impl<'s> Sorter<'s> {
    /// Until there is a [`forecast`](Self::forecast), an inlet has one open block.
    pub fn new(pool: &'s BufferPool, shape: RecordMemoryPlan) -> Self {
        Self {
            pool,
            shape,
            partitioner: RangePartitioner::new(pool, Splitters::default()),
        }
    }

    pub fn writer(&self) -> SortWriter<'_, 's> {
        self.partitioner.writer()
    }

    /// Deals out records as they come, which saves a pass. They will be at most `bytes` in all.
    pub fn forecast(
        &mut self,
        keys: Reservoir,
        bytes: u64,
        max_parts: usize,
        progress: &Progress,
    ) -> Result<()> {
        let splitters = keys.into_splitters(
            (bytes / self.shape.work_bytes.min(COMFORTABLE_PART as usize) as u64)
                .min(max_parts as u64) as usize,
        );
        let earlier = std::mem::replace(
            &mut self.partitioner,
            RangePartitioner::new(self.pool, splitters),
        );
        earlier.into_parts().into_iter().try_for_each(|part| {
            let (threads, _) = self.shape.threads_for(part.longest);
            self.partitioner.deal(part, threads, progress)
        })
    }

    /// Of all entries, which is the work that [`for_each_part`](Self::for_each_part) reports progress in.
    pub fn bytes(&self) -> u64 {
        self.partitioner.bytes()
    }

    /// Of the longest entry.
    pub fn longest(&self) -> usize {
        self.partitioner.longest()
    }

    /// Shows `visit` each sorted part. The parts are tasks, numbered in the order of their keys.
    pub fn for_each_part(
        self,
        most_threads: usize,
        progress: &Progress,
        visit: &VisitPart,
    ) -> Result<()> {
        let parts = self.partitioner.into_parts();
        let (threads, work_bytes) = self.shape.threads_for(parts[0].longest);
        let threads = threads.min(most_threads);
        let buffers = PerWorker::new(threads, || InMemory::new(work_bytes))?;
        // One part that would fit is still split, for the other threads' sake.
        let largest = if parts.len() == 1 {
            parts[0].cost().saturating_sub(1).max(COMFORTABLE_PART)
        } else {
            u64::MAX
        };
        let largest = largest.min(work_bytes as u64);
        Run {
            pool: self.pool,
            threads,
            work_bytes,
            largest,
            fan_out: self.shape.fan_out,
            buffers,
            visit,
            progress,
        }
        .finish_all(parts, threads, progress)
    }
}

struct Run<'a, 's> {
    pool: &'s BufferPool,
    threads: usize,
    work_bytes: usize,
    largest: u64,
    fan_out: usize,
    buffers: PerWorker<InMemory>,
    visit: &'a VisitPart<'a>,
    progress: &'a Progress,
}

impl<'s> RangeFinisher<Part<'s>> for Run<'_, 's> {
    fn is_too_large(&self, part: &Part) -> bool {
        part.cost() > self.largest && part.entries > 1
    }

    fn split(&self, part: Part<'s>) -> Result<Vec<Part<'s>>> {
        let wanted = part
            .cost()
            .div_ceil(COMFORTABLE_PART.min(self.work_bytes as u64 / 2))
            .clamp(2, self.fan_out as u64);
        let splitters = Splitters::sample(
            &part.queue,
            part.entries,
            wanted as usize,
            self.sample_bytes(&part),
            part.longest,
        )?;
        let partitioner = RangePartitioner::new(self.pool, splitters);
        partitioner
            .deal(part, self.threads, self.progress)
            .map(|()| partitioner.into_parts())
    }

    fn finish(&self, part: &mut Part, worker: &Worker) -> Result<()> {
        let mut in_memory = self.buffers.get(worker);
        let bytes = part.queue.bytes();
        (self.visit)(
            in_memory.sort(&mut part.queue, part.entries as usize)?,
            worker,
        )?;
        self.progress.advance(bytes, bytes);
        Ok(())
    }
}

impl Run<'_, '_> {
    /// Short keys are sampled in the room that a long record had while being read, and long ones
    /// take over the sort buffers.
    fn sample_bytes(&self, part: &Part) -> usize {
        if part.longest < MIB / 64 {
            return MIB / 2;
        }
        self.buffers
            .iter()
            .for_each(|mut in_memory| in_memory.release());
        self.threads * self.work_bytes
    }
}
