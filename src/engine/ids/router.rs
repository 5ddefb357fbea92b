//! Chooses the partition of each key. Boundaries come from a sample, as real IDs are not uniform.

use super::memory_plan::IdMemoryPlan;
use super::span::Span;
use crate::error::Result;
use crate::key::IntKey;
use crate::spill::{EntryBuffer, SpillQueue};

/// A partition of about this many keys is sorted within the CPU cache.
const KEYS_PER_PARTITION: u64 = 1 << 14;

/// What is known in advance about the keys to be routed.
pub struct KeyEstimate {
    /// Holds every key.
    span: Span,
    /// Sorted and distinct.
    sample: Vec<u64>,
    /// How many keys to expect at most. Unknown for a pipe.
    count: Option<u64>,
}

impl KeyEstimate {
    /// For keys that may have any value of `K`.
    pub fn for_all_keys<K: IntKey>(sample: Vec<u64>, count: Option<u64>) -> Self {
        Self::new(
            Span {
                first: 0,
                last: K::MAX,
            },
            sample,
            count,
        )
    }

    fn new(span: Span, mut sample: Vec<u64>, count: Option<u64>) -> Self {
        sample.sort_unstable();
        sample.dedup();
        Self {
            span,
            sample,
            count,
        }
    }

    /// How many partitions are worth having: a power of two, and at most `fan_out`.
    fn partitions(&self, fan_out: usize) -> usize {
        let wanted = self
            .count
            .map_or(u64::MAX, |count| count.div_ceil(KEYS_PER_PARTITION));
        (wanted.min(fan_out as u64) as usize).next_power_of_two()
    }

    /// The range of the sample without its few extreme values.
    fn bulk(&self) -> Span {
        let outliers = self.sample.len() / 512;
        match self.sample[outliers..self.sample.len() - outliers] {
            [first, .., last] => Span { first, last },
            [only] => Span {
                first: only,
                last: only,
            },
            [] => self.span,
        }
    }
}

/// Maps a key to the index of its partition.
#[derive(Debug)]
pub enum RoutingRule {
    Even(EvenSpans),
    Quantiles(Quantiles),
}

impl RoutingRule {
    pub fn index(&self, key: u64) -> usize {
        self.indexes([key])[0]
    }

    #[inline(always)]
    pub fn indexes<const N: usize>(&self, keys: [u64; N]) -> [usize; N] {
        match self {
            Self::Even(even) => keys.map(|key| even.index(key)),
            Self::Quantiles(quantiles) => quantiles.indexes(keys),
        }
    }
}

/// Spans of `2^shift` keys from `base` on. The first and last partitions also take the outliers.
#[derive(Clone, Copy, Debug)]
pub struct EvenSpans {
    pub base: u64,
    pub shift: u32,
    pub last_index: u64,
}

impl EvenSpans {
    #[inline(always)]
    pub fn index(self, key: u64) -> usize {
        (key.saturating_sub(self.base) >> self.shift).min(self.last_index) as usize
    }
}

/// The highest key of each partition, padded with `u64::MAX` to a power of two.
#[derive(Debug)]
pub struct Quantiles(Vec<u64>);

impl Quantiles {
    /// Runs the binary searches for several keys in step, so that their loads overlap.
    #[inline(always)]
    pub fn indexes<const N: usize>(&self, keys: [u64; N]) -> [usize; N] {
        let mut indexes = [0; N];
        let mut step = self.0.len() / 2;
        while step > 0 {
            for (index, key) in indexes.iter_mut().zip(keys) {
                *index = std::hint::select_unpredictable(
                    self.0[*index + step - 1] < key,
                    *index + step,
                    *index,
                );
            }
            step /= 2;
        }
        indexes
    }
}

/// Divides a span into adjacent spans, one for each partition.
#[derive(Debug)]
pub struct SpanRouter {
    pub rule: RoutingRule,
    pub spans: Vec<Span>,
}

impl SpanRouter {
    /// Uses spans of one bitmap slice each if a full fan-out of them covers nearly all keys, and
    /// balanced spans otherwise.
    pub fn with_slices(estimate: &KeyEstimate, plan: &IdMemoryPlan) -> Self {
        let span = estimate.span;
        let bulk = estimate.bulk();
        let partitions = estimate.partitions(plan.fan_out);
        let covered = (plan.fan_out as u64) << plan.slice_bits;
        if partitions < plan.fan_out {
            Self::without_slices(estimate, plan)
        } else if bulk.last - span.first < covered {
            Self::even(span, span.first, plan.slice_bits, plan.fan_out)
        } else if bulk.last - bulk.first < covered / 2 {
            // IDs tend to rise, so most of the spare range goes above the sample.
            let start = bulk.first.saturating_sub(covered / 4).max(span.first);
            Self::even(span, start, plan.slice_bits, plan.fan_out)
        } else {
            Self::balanced(estimate, partitions)
        }
    }

    pub fn without_slices(estimate: &KeyEstimate, plan: &IdMemoryPlan) -> Self {
        match estimate.partitions(plan.fan_out) {
            1 => Self::quantiles(estimate.span, Vec::new()),
            partitions => Self::balanced(estimate, partitions),
        }
    }

    /// Samples `queue`, and divides its `span` into partitions that sort within the CPU cache.
    ///
    /// An item takes `stored_len` bytes in the queue, from which `key_of` reads the key, and is
    /// sorted as an `Item`.
    pub fn for_splitting<Item>(
        span: Span,
        queue: &SpillQueue,
        stored_len: usize,
        plan: &IdMemoryPlan,
        key_of: impl Fn(&[u8]) -> u64,
    ) -> Result<Self> {
        let count = queue.bytes() / stored_len as u64;
        let items_per_partition = (plan.work_bytes / size_of::<Item>() / 8).min(1 << 17) as u64;
        let partitions = (count.div_ceil(items_per_partition) as usize)
            .next_power_of_two()
            .clamp(2, plan.fan_out.max(2));

        let blocks = (partitions * 2).min(queue.blocks());
        let keys_per_block = (partitions * 16).div_ceil(blocks);
        let mut sample = Vec::new();
        queue.sample(blocks, &mut EntryBuffer::new(queue.pool(), 0)?, |bytes| {
            let items = bytes.chunks(stored_len);
            let stride = (items.len() / keys_per_block).max(1);
            sample.extend(items.step_by(stride).map(&key_of));
        })?;
        Ok(Self::balanced(
            &KeyEstimate::new(span, sample, None),
            partitions,
        ))
    }

    /// Two partitions: the keys of `span` below 2^63, and the others.
    pub fn by_top_bit(span: Span) -> Self {
        Self::quantiles(span, vec![u64::MAX >> 1])
    }

    /// About `partitions` partitions, and at least two, with similar shares of the sample. Even
    /// spans are preferred, because routing to them is faster.
    fn balanced(estimate: &KeyEstimate, partitions: usize) -> Self {
        let span = estimate.span;
        let sample = &estimate.sample;
        let bulk = estimate.bulk();
        let shift = bulk.bits().saturating_sub(partitions.ilog2());
        let count = ((bulk.last - bulk.first) >> shift) as usize + 1;
        let even = Self::even(span, bulk.first, shift, count);

        let rank = |key: u64| sample.partition_point(|&sampled| sampled < key);
        let max_share = (3 * sample.len() / partitions + 24).min(sample.len() * 3 / 4);
        let has_fair_share = |span: &Span| rank(span.last) - rank(span.first) <= max_share;
        if even.spans.len() > 1 && even.spans.iter().all(has_fair_share) {
            return even;
        }

        let mut bounds: Vec<u64> = (1..partitions)
            .filter_map(|index| sample.get((index * sample.len() / partitions).saturating_sub(1)))
            .copied()
            .collect();
        if let [only] = sample[..] {
            // Give the one known key a partition of its own.
            bounds.insert(0, only.saturating_sub(1).max(span.first));
        }
        bounds.dedup();
        bounds.retain(|&bound| bound < span.last);
        Self::quantiles(span, bounds)
    }

    /// `count` spans of `2^shift` keys from `start` on. If `span` has keys below or above those,
    /// each side gets one more span.
    fn even(span: Span, start: u64, shift: u32, count: usize) -> Self {
        let base = start.saturating_sub(1 << shift).max(span.first);
        let wanted = count as u64 + u64::from(base < start);
        let last_index = wanted.min((span.last - base) >> shift);
        let bounds = (1..=last_index).map(|index| base + (index << shift) - 1);
        Self {
            spans: split_after(span, bounds),
            rule: RoutingRule::Even(EvenSpans {
                base,
                shift,
                last_index,
            }),
        }
    }

    /// `bounds` has the highest key of each partition except the last.
    fn quantiles(span: Span, mut bounds: Vec<u64>) -> Self {
        let spans = split_after(span, bounds.iter().copied());
        bounds.resize(spans.len().next_power_of_two(), u64::MAX);
        Self {
            rule: RoutingRule::Quantiles(Quantiles(bounds)),
            spans,
        }
    }
}

/// Cuts `whole` after each of the ascending `bounds`.
fn split_after(whole: Span, bounds: impl Iterator<Item = u64>) -> Vec<Span> {
    let mut first = whole.first;
    let next_span = |last: u64| Span {
        first: std::mem::replace(&mut first, last.wrapping_add(1)),
        last,
    };
    bounds.chain([whole.last]).map(next_span).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded(500))]

        #[test]
        fn every_key_goes_to_the_span_that_holds_it(
            raw in prop::collection::vec(any::<u64>(), 1..600),
            (base, shift) in (prop_oneof![Just(0), Just(u64::MAX), any::<u64>()], 0..64u32),
            count in prop::option::of(1..1u64 << 24),
        ) {
            let sample = raw.iter().map(|key| base ^ (key >> shift)).collect();
            let estimate = KeyEstimate::for_all_keys::<u64>(sample, count);
            let plan = IdMemoryPlan {
                threads: 1,
                fan_out: 16,
                slice_bits: 10,
                work_bytes: 0,
                slice_memory: 0,
            };
            let balanced = SpanRouter::balanced(&estimate, 8);
            prop_assert!(balanced.spans.len() > 1);
            for router in [SpanRouter::with_slices(&estimate, &plan), balanced] {
                prop_assert!(router.spans.len() <= 18);
                let edges = router.spans.iter().flat_map(|span| [span.first, span.last]);
                for key in edges.chain(raw.iter().copied()) {
                    let span = router.spans[router.rule.index(key)];
                    prop_assert!(span.first <= key && key <= span.last);
                }
            }
        }
    }
}
