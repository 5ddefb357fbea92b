//! Sorts each partition of ID counts, and adds up the counts of each key.

use std::ops::RangeInclusive;

use super::count_writer::{BATCH, IdCountWriter};
use super::id_count::{IdCount, take_sorted};
use super::insert::InsertIds;
use super::memory_plan::IdMemoryPlan;
use super::partition::{IdPartition, share_weight};
use super::router::SpanRouter;
use crate::engine::ranges::{RangeFinisher, SharedQueue};
use crate::error::Result;
use crate::exec::{self, PerWorker, Progress, Worker};
use crate::key::IntKey;
use crate::spill::{Partitions, SpillQueue};
use crate::sys::Scratch;

/// Receives one partition's IDs and their counts, as the worker's current task.
pub type VisitCountedIds<'a, K> = dyn Fn(CountedIds<K>, &Worker) -> Result<()> + Sync + 'a;

/// One partition's IDs in order. An ID may have several counts, which are still to be added up.
pub struct CountedIds<'a, K>(&'a [IdCount<K>]);

impl<K: IntKey> CountedIds<'_, K> {
    /// Calls `visit` with batches of IDs and their total counts, for the totals in `wanted`.
    pub fn for_each_batch(
        self,
        wanted: RangeInclusive<u64>,
        mut visit: impl FnMut(&[K], &[u64]) -> Result<()>,
    ) -> Result<()> {
        let pairs = self.0;
        let mut keys = [K::of(0); BATCH];
        let mut totals = [0; BATCH];
        let mut total = 0;
        for start in (0..pairs.len()).step_by(BATCH) {
            let mut len = 0;
            for at in start..pairs.len().min(start + BATCH) {
                let [key, count] = pairs[at];
                let is_last = pairs.get(at + 1).is_none_or(|next| next[0] != key);
                total += count.into();
                keys[len] = key;
                totals[len] = total;
                len += usize::from(is_last & (total >= *wanted.start()) & (total <= *wanted.end()));
                total *= u64::from(!is_last);
            }
            visit(&keys[..len], &totals[..len])?;
        }
        Ok(())
    }
}

type CountPartition<'s> = IdPartition<SpillQueue<'s>>;

/// The partitions that have any keys, in order.
pub fn into_partitions<'s>(router: &SpanRouter, queues: Partitions<'s>) -> Vec<CountPartition<'s>> {
    queues
        .into_queues()
        .zip(&router.spans)
        .filter(|(queue, _)| queue.blocks() > 0)
        .map(|(queue, &span)| IdPartition {
            span,
            weight: queue.bytes(),
            contents: queue,
        })
        .collect()
}

pub struct IdCountFinisher<'a, K: IntKey> {
    pub plan: IdMemoryPlan,
    pub sort_buffers: &'a PerWorker<Scratch<IdCount<K>>>,
    pub visit: &'a VisitCountedIds<'a, K>,
    pub progress: &'a Progress,
}

impl<K: IntKey> IdCountFinisher<'_, K> {
    /// Routes a partition's pairs to the spans of `router`, on all threads.
    pub fn repartition<'s>(
        &self,
        partition: CountPartition<'s>,
        router: &SpanRouter,
    ) -> Result<Vec<CountPartition<'s>>> {
        let finer = Partitions::new(partition.contents.pool(), router.spans.len());
        let queue = SharedQueue::new(partition.contents);
        exec::run(self.plan.threads, self.progress, |worker| {
            let mut writer = IdCountWriter::new(router, &finer, self.sort_buffers.get(worker))?;
            while let Some(block) = queue.pop(worker)? {
                for pairs in bytemuck::cast_slice(block.bytes()).chunks(BATCH) {
                    writer.add(pairs.iter().copied())?;
                }
            }
            Box::new(writer).finish()
        })?;
        let mut pieces = into_partitions(router, finer);
        share_weight(&mut pieces, partition.weight);
        Ok(pieces)
    }
}

impl<'s, K: IntKey> RangeFinisher<CountPartition<'s>> for IdCountFinisher<'_, K> {
    fn is_too_large(&self, partition: &CountPartition) -> bool {
        2 * partition.contents.bytes() > (self.plan.work_bytes / 32 * 32) as u64
    }

    /// Even a partition with a single key gets smaller, because the writers' caches add it up.
    fn split(&self, partition: CountPartition<'s>) -> Result<Vec<CountPartition<'s>>> {
        let router = SpanRouter::for_splitting::<IdCount<K>>(
            partition.span,
            &partition.contents,
            size_of::<IdCount<K>>(),
            &self.plan,
            |pair| bytemuck::cast_slice::<u8, K>(pair)[0].into(),
        )?;
        self.repartition(partition, &router)
    }

    fn finish(&self, partition: &mut CountPartition, worker: &Worker) -> Result<()> {
        let mut sort_buffer = self.sort_buffers.get(worker);
        let pairs = take_sorted(&mut partition.contents, &mut sort_buffer)?;
        (self.visit)(CountedIds(pairs), worker)?;
        self.progress.advance(partition.weight, 0);
        Ok(())
    }
}
