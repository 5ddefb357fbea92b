//! Sorted integers with the number of times that each occurs.
//!
//! Keys are routed by value as those of a set are, but each goes with a count. Counts of equal keys
//! are added up in a small cache, again when memory is full, and finally when a partition is sorted.

use std::ops::RangeInclusive;

use parking_lot::{Mutex, MutexGuard};

use super::recent::{self, slot_of};
use super::router::{Outlook, Router, Rule};
use super::set::IdMemoryPlan;
use super::span::Span;
use super::{Insert, sample_queue};
use crate::engine::ranges::RangeFinisher;
use crate::engine::sort::radix;
use crate::error::Result;
use crate::exec::Progress;
use crate::exec::{self, Worker};
use crate::key::IntKey;
use crate::memory::BufferPool;
use crate::spill::{PartitionWriter, Partitions, Shrink, SpillQueue};
use crate::sys::{Scratch, vectorized};

/// A key and a count. A count that a key's width cannot hold is spread over several.
type Tally<K> = [K; 2];

/// These take what a set's cache of recent keys does.
const SLOTS: usize = recent::SLOTS / 2;
const BATCH: usize = recent::BATCH / 2;

/// Takes one partition's IDs and their counts, as the worker's task.
type VisitPart<'a, K> = dyn Fn(CountedIds<K>, &Worker) -> Result<()> + Sync + 'a;

/// One partition's IDs in order, each with one count or several that are still to be added up.
pub struct CountedIds<'a, K>(&'a [Tally<K>]);

impl<K: IntKey> CountedIds<'_, K> {
    /// Gives `take` the IDs whose totals are `wanted`, and those totals, some at a time.
    pub fn for_each_batch(
        self,
        wanted: RangeInclusive<u64>,
        mut take: impl FnMut(&[K], &[u64]) -> Result<()>,
    ) -> Result<()> {
        let tallies = self.0;
        let mut keys = [K::of(0); BATCH];
        let mut counts = [0; BATCH];
        let mut count = 0;
        for start in (0..tallies.len()).step_by(BATCH) {
            let mut len = 0;
            for at in start..tallies.len().min(start + BATCH) {
                let [key, more] = tallies[at];
                let is_last = tallies.get(at + 1).is_none_or(|next| next[0] != key);
                count += more.into();
                keys[len] = key;
                counts[len] = count;
                len += usize::from(is_last & (count >= *wanted.start()) & (count <= *wanted.end()));
                count *= u64::from(!is_last);
            }
            take(&keys[..len], &counts[..len])?;
        }
        Ok(())
    }
}

pub struct IdCounts<'s, K: IntKey> {
    shape: IdMemoryPlan,
    router: Router,
    partitions: Partitions<'s>,
    buffers: Vec<Mutex<WorkerBuffers<K>>>,
}

/// One thread's buffers.
struct WorkerBuffers<K: IntKey> {
    work: Scratch<Tally<K>>,
}

impl<'s, K: IntKey> IdCounts<'s, K> {
    /// `sample` is any of the keys and `count` a guess at their number; poor ones only cost time.
    pub fn new(
        pool: &'s BufferPool,
        shape: IdMemoryPlan,
        sample: Vec<u64>,
        count: Option<u64>,
    ) -> Result<Self> {
        let router = Router::without_slices(&Outlook::of_all::<K>(&shape, sample, count));
        let bench = |_| {
            let work = Scratch::new(shape.work_bytes / size_of::<Tally<K>>())?;
            Ok(Mutex::new(WorkerBuffers { work }))
        };
        let buffers = (0..shape.threads).map(bench).collect::<Result<_>>()?;
        Ok(Self {
            shape,
            partitions: Partitions::new(pool, router.spans.len()),
            router,
            buffers,
        })
    }

    /// A worker may have one at a time.
    pub fn counter(&self, worker: &Worker) -> Result<Box<dyn Insert<K> + '_>> {
        let bench = self.buffers[worker.number()].lock();
        Ok(Box::new(Counter::new(
            &self.router,
            &self.partitions,
            bench,
        )?))
    }

    /// Of all its piles, which is the work that [`for_each_part`](Self::for_each_part) reports progress in.
    pub fn bytes(&self) -> u64 {
        self.partitions.bytes()
    }

    /// Shows `visit` each partition. The partitions are tasks, numbered in the order of their IDs.
    /// If `wraps`, keys with the top bit set are negative values.
    pub fn for_each_part(
        self,
        wraps: bool,
        progress: &Progress,
        visit: &VisitPart<K>,
    ) -> Result<()> {
        let Self {
            shape,
            router,
            partitions,
            buffers,
        } = self;
        let resolver = Resolver {
            shape,
            buffers,
            visit,
            progress,
        };
        let mut parts = parts_of(&router, partitions);
        if wraps {
            parts = super::negatives_first(
                parts,
                |part| part.span,
                |part, router| resolver.route(part, router),
            )?;
        }
        resolver.finish_all(parts, shape.threads, progress)
    }
}

/// One thread's way of adding to the counts.
struct Counter<'a, 's, K: IntKey> {
    rule: &'a Rule,
    recent: Scratch<Tally<K>>,
    evicted: Scratch<Tally<K>>,
    partitioner: PartitionWriter<'a, 's, Adder<'a, 's, K>>,
}

impl<'a, 's, K: IntKey> Counter<'a, 's, K> {
    fn new(
        router: &'a Router,
        partitions: &'a Partitions<'s>,
        bench: MutexGuard<'a, WorkerBuffers<K>>,
    ) -> Result<Self> {
        let (recent, evicted) = (Scratch::new(SLOTS)?, Scratch::new(BATCH)?);
        let partitioner = PartitionWriter::new(partitions, Adder { partitions, bench });
        Ok(Self {
            rule: &router.rule,
            recent,
            evicted,
            partitioner,
        })
    }

    /// Takes at most a [`BATCH`].
    #[inline(always)]
    fn add(&mut self, tallies: impl Iterator<Item = Tally<K>>) -> Result<()> {
        let (recent, evicted) = (self.recent.first_mut(SLOTS), self.evicted.first_mut(BATCH));
        let mut len = 0;
        for tally in tallies {
            let slot = &mut recent[slot_of(tally[0].into()) / 2];
            let (merged, is_same) = sum(*slot, tally);
            evicted[len % BATCH] = *slot;
            len += usize::from(!is_same & (slot[1] != K::of(0)));
            *slot = merged;
        }
        route(self.rule, &evicted[..len], &mut self.partitioner)
    }
}

impl<K: IntKey> Insert<K> for Counter<'_, '_, K> {
    fn insert(&mut self, keys: &[K]) -> Result<()> {
        keys.chunks(BATCH).try_for_each(
            |keys| vectorized!(_ => self.add(keys.iter().map(|&key| [key, K::of(1)]))),
        )
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        self.recent.retain(|tally| tally[1] != K::of(0));
        route(self.rule, &self.recent, &mut self.partitioner)?;
        self.partitioner.finish().map(drop)
    }
}

/// The two as one and true, or else `later` and false.
#[inline(always)]
fn sum<K: IntKey>(earlier: Tally<K>, later: Tally<K>) -> (Tally<K>, bool) {
    let total = earlier[1].plus(later[1]);
    let is_same = (earlier[0] == later[0]) & (total >= later[1]);
    (
        [
            later[0],
            std::hint::select_unpredictable(is_same, total, later[1]),
        ],
        is_same,
    )
}

#[inline(never)]
fn route<K: IntKey>(
    rule: &Rule,
    tallies: &[Tally<K>],
    partitioner: &mut PartitionWriter<Adder<K>>,
) -> Result<()> {
    let (eights, rest) = tallies.as_chunks::<8>();
    for eight in eights {
        for (index, tally) in rule
            .indexes(eight.map(|tally| tally[0].into()))
            .into_iter()
            .zip(eight)
        {
            partitioner.push(index, &[bytemuck::cast_slice(tally)])?;
        }
    }
    rest.iter().try_for_each(|tally| {
        partitioner.push(rule.index(tally[0].into()), &[bytemuck::cast_slice(tally)])
    })
}

/// Takes as many blocks of `queue` as half of `work` holds, and returns their tallies in order.
fn take_sorted<'w, K: IntKey>(
    queue: &mut SpillQueue,
    work: &'w mut Scratch<Tally<K>>,
) -> Result<&'w mut [Tally<K>]> {
    let count_in = |bytes: u64| bytes as usize / size_of::<Tally<K>>();
    let (room, payload) = (
        count_in(queue.bytes()).min(work.capacity() / 2),
        queue.pool().payload(),
    );
    let ((tallies, spare), mut len) = (work.first_mut(2 * room).split_at_mut(room), 0);
    while len + count_in(queue.bytes().min(payload as u64)) <= room
        && let Some(block) = queue.pop()?
    {
        let more = bytemuck::cast_slice(block.bytes());
        tallies[len..][..more.len()].copy_from_slice(more);
        len += more.len();
    }
    radix::sort_by_key(&mut tallies[..len], spare, |tally| tally[0].into());
    Ok(&mut tallies[..len])
}

/// Adds up a partition's repeats instead of spilling them.
struct Adder<'a, 's, K: IntKey> {
    partitions: &'a Partitions<'s>,
    bench: MutexGuard<'a, WorkerBuffers<K>>,
}

impl<K: IntKey> Shrink for Adder<'_, '_, K> {
    fn shrink(&mut self, index: usize) -> Result<bool> {
        self.partitions.merge_repeats(index, |mut queue| {
            let mut merged = SpillQueue::new(queue.pool());
            while queue.blocks() > 0 {
                let (tallies, mut last) = (take_sorted(&mut queue, &mut self.bench.work)?, 0);
                for next in 1..tallies.len() {
                    let (tally, is_same) = sum(tallies[last], tallies[next]);
                    last += usize::from(!is_same);
                    tallies[last] = tally;
                }
                for some in tallies[..=last].chunks(8) {
                    merged.append_spilling_if(&[bytemuck::cast_slice(some)], |_| false)?;
                }
            }
            Ok(merged)
        })
    }
}

struct Part<'s> {
    span: Span,
    queue: SpillQueue<'s>,
    /// Its share of the phase's work.
    weight: u64,
}

fn parts_of<'s>(router: &Router, partitions: Partitions<'s>) -> Vec<Part<'s>> {
    let queues = partitions
        .into_queues()
        .zip(&router.spans)
        .filter(|(queue, _)| queue.blocks() > 0);
    queues
        .map(|(queue, &span)| Part {
            span,
            weight: queue.bytes(),
            queue,
        })
        .collect()
}

struct Resolver<'a, K: IntKey> {
    shape: IdMemoryPlan,
    buffers: Vec<Mutex<WorkerBuffers<K>>>,
    visit: &'a VisitPart<'a, K>,
    progress: &'a Progress,
}

impl<K: IntKey> Resolver<'_, K> {
    fn route<'s>(
        &self,
        Part { queue, weight, .. }: Part<'s>,
        router: &Router,
    ) -> Result<Vec<Part<'s>>> {
        let (finer, queue) = (
            Partitions::new(queue.pool(), router.spans.len()),
            Mutex::new(queue),
        );
        exec::run(self.shape.threads, self.progress, |worker| {
            let mut counter = Counter::new(router, &finer, self.buffers[worker.number()].lock())?;
            while let Some(block) = worker.check().and_then(|()| queue.lock().pop())? {
                for tallies in bytemuck::cast_slice(block.bytes()).chunks(BATCH) {
                    counter.add(tallies.iter().copied())?;
                }
            }
            Box::new(counter).finish()
        })?;
        let mut parts = parts_of(router, finer);
        let share = weight / parts.len() as u64;
        parts.iter_mut().for_each(|part| part.weight = share);
        Ok(parts)
    }
}

impl<'s, K: IntKey> RangeFinisher<Part<'s>> for Resolver<'_, K> {
    fn is_too_large(&self, part: &Part) -> bool {
        2 * part.queue.bytes() > (self.shape.work_bytes / 32 * 32) as u64
    }

    /// A key that fills a partition by itself shrinks on its way through the counters' caches.
    fn split(
        &self,
        Part {
            span,
            queue,
            weight,
        }: Part<'s>,
    ) -> Result<Vec<Part<'s>>> {
        let (shape, width) = (&self.shape, size_of::<Tally<K>>());
        let router = Router::splitting(
            span,
            queue.bytes() / width as u64,
            width,
            shape,
            |fan_out| {
                sample_queue(&queue, width, fan_out, |tally| {
                    bytemuck::cast_slice::<u8, K>(tally)[0].into()
                })
            },
        )?;
        self.route(
            Part {
                span,
                queue,
                weight,
            },
            &router,
        )
    }

    fn finish(&self, part: &mut Part, worker: &Worker) -> Result<()> {
        let mut buffers = self.buffers[worker.number()].lock();
        (self.visit)(
            CountedIds(take_sorted(&mut part.queue, &mut buffers.work)?),
            worker,
        )?;
        self.progress.advance(part.weight, 0);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::sum;

    #[test]
    fn a_count_that_would_overflow_stays_apart() {
        assert_eq!(sum([7, u32::MAX - 1], [7, 1]), ([7, u32::MAX], true));
        assert_eq!(sum([7, u32::MAX], [7, 1]), ([7, 1], false));
    }
}
