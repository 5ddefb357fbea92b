//! Counts one thread's keys in a small cache, and routes what the cache evicts to partitions.

use parking_lot::MutexGuard;

use super::id_count::{IdCount, take_sorted, try_merge};
use super::insert::InsertIds;
use super::recent::{self, slot_of};
use super::router::{RoutingRule, SpanRouter};
use crate::error::Result;
use crate::key::IntKey;
use crate::spill::{PartitionWriter, Partitions, Shrink, SpillQueue};
use crate::sys::{Scratch, vectorized};

// A pair is twice as wide as a key, so these take the memory planned for a filter of recent IDs.
const CACHE_SLOTS: usize = recent::SLOTS / 2;
pub const BATCH: usize = recent::BATCH / 2;

pub struct IdCountWriter<'a, 's, K: IntKey> {
    rule: &'a RoutingRule,
    /// A direct-mapped cache. A slot with a count of 0 is empty.
    cache: Scratch<IdCount<K>>,
    evicted: Scratch<IdCount<K>>,
    partitions: PartitionWriter<'a, 's, IdCountCompactor<'a, 's, K>>,
}

impl<'a, 's, K: IntKey> IdCountWriter<'a, 's, K> {
    pub fn new(
        router: &'a SpanRouter,
        partitions: &'a Partitions<'s>,
        sort_buffer: MutexGuard<'a, Scratch<IdCount<K>>>,
    ) -> Result<Self> {
        let compactor = IdCountCompactor {
            partitions,
            sort_buffer,
        };
        Ok(Self {
            rule: &router.rule,
            cache: Scratch::new(CACHE_SLOTS)?,
            evicted: Scratch::new(BATCH)?,
            partitions: PartitionWriter::new(partitions, compactor),
        })
    }

    /// Adds at most [`BATCH`] pairs.
    #[inline(always)]
    pub fn add(&mut self, pairs: impl Iterator<Item = IdCount<K>>) -> Result<()> {
        let cache = self.cache.first_mut(CACHE_SLOTS);
        let evicted = self.evicted.first_mut(BATCH);
        let mut len = 0;
        for pair in pairs {
            let slot = &mut cache[slot_of(pair[0].into()) / 2];
            let (merged, is_merged) = try_merge(*slot, pair);
            evicted[len % BATCH] = *slot;
            len += usize::from(!is_merged & (slot[1] != K::of(0)));
            *slot = merged;
        }
        route(self.rule, &evicted[..len], &mut self.partitions)
    }
}

impl<K: IntKey> InsertIds<K> for IdCountWriter<'_, '_, K> {
    fn insert(&mut self, keys: &[K]) -> Result<()> {
        for batch in keys.chunks(BATCH) {
            vectorized!(_ => self.add(batch.iter().map(|&key| [key, K::of(1)])))?;
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        self.cache.retain(|pair| pair[1] != K::of(0));
        route(self.rule, &self.cache, &mut self.partitions)?;
        self.partitions.finish()?;
        Ok(())
    }
}

#[inline(never)]
fn route<K: IntKey>(
    rule: &RoutingRule,
    pairs: &[IdCount<K>],
    partitions: &mut PartitionWriter<IdCountCompactor<K>>,
) -> Result<()> {
    let (batches, rest) = pairs.as_chunks::<8>();
    for batch in batches {
        let indexes = rule.indexes(batch.map(|pair| pair[0].into()));
        for (index, pair) in indexes.into_iter().zip(batch) {
            partitions.push(index, &[bytemuck::cast_slice(pair)])?;
        }
    }
    for pair in rest {
        partitions.push(rule.index(pair[0].into()), &[bytemuck::cast_slice(pair)])?;
    }
    Ok(())
}

/// Shrinks a partition by adding up the counts of equal keys.
struct IdCountCompactor<'a, 's, K: IntKey> {
    partitions: &'a Partitions<'s>,
    sort_buffer: MutexGuard<'a, Scratch<IdCount<K>>>,
}

impl<K: IntKey> Shrink for IdCountCompactor<'_, '_, K> {
    fn shrink(&mut self, index: usize) -> Result<bool> {
        self.partitions.merge_repeats(index, |mut queue| {
            let mut merged = SpillQueue::new(queue.pool());
            while queue.blocks() > 0 {
                let pairs = take_sorted(&mut queue, &mut self.sort_buffer)?;
                let mut last = 0;
                for next in 1..pairs.len() {
                    let (pair, is_merged) = try_merge(pairs[last], pairs[next]);
                    last += usize::from(!is_merged);
                    pairs[last] = pair;
                }
                for batch in pairs[..=last].chunks(8) {
                    merged.append_spilling_if(&[bytemuck::cast_slice(batch)], |_| false)?;
                }
            }
            Ok(merged)
        })
    }
}
