//! Which partition a key goes to. The boundaries come from a sample, as real IDs are not uniform.

use super::set::IdMemoryPlan;
use super::span::Span;
use crate::error::Result;
use crate::key::IntKey;
use crate::spill::{EntryBuffer, SpillQueue};

/// What is known of the keys to be routed.
pub struct Outlook {
    pub span: Span,
    /// Sorted and distinct.
    pub sample: Vec<u64>,
    /// How many keys there are at most, unless they come from a pipe.
    pub count: Option<u64>,
    /// A power of two; two more partitions may catch the outliers.
    pub fan_out: usize,
    /// A span of so many bits can be a bitmap slice.
    pub slice_bits: u32,
}

#[derive(Debug)]
pub struct Router {
    pub rule: Rule,
    pub spans: Vec<Span>,
}

#[derive(Debug)]
pub enum Rule {
    Even(Even),
    Quantiles(Quantiles),
}

impl Rule {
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

/// Equal spans from `base` on. The first and the last partition take what lies beyond.
#[derive(Clone, Copy, Debug)]
pub struct Even {
    pub base: u64,
    pub shift: u32,
    pub last_index: u64,
}

impl Even {
    #[inline(always)]
    pub fn index(self, key: u64) -> usize {
        (key.saturating_sub(self.base) >> self.shift).min(self.last_index) as usize
    }
}

/// The last key of each partition but the last, padded with `u64::MAX` to a power of two.
#[derive(Debug)]
pub struct Quantiles(Vec<u64>);

impl Quantiles {
    /// Searches for several keys in step, so that their loads overlap.
    #[inline(always)]
    pub fn indexes<const N: usize>(&self, keys: [u64; N]) -> [usize; N] {
        let (mut indexes, mut step) = ([0; N], self.0.len() / 2);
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

/// A partition of about so many keys is sorted within the cache.
const KEYS_PER_PARTITION: u64 = 1 << 14;

impl Router {
    /// Bitmap slices if nearly all keys lie within a fan-out of them, and balanced spans if not.
    pub fn new(outlook: &Outlook) -> Self {
        let Outlook {
            span,
            fan_out,
            slice_bits,
            ..
        } = *outlook;
        let (parts, bulk, window) = (
            outlook.partitions(),
            outlook.bulk(),
            (fan_out as u64) << slice_bits,
        );
        if parts < fan_out {
            Self::without_slices(outlook)
        } else if bulk.last - span.first < window {
            Self::even(span, span.first, slice_bits, fan_out)
        } else if bulk.last - bulk.first < window / 2 {
            // Counters rise, so most of the room goes above what has been seen.
            Self::even(
                span,
                bulk.first.saturating_sub(window / 4).max(span.first),
                slice_bits,
                fan_out,
            )
        } else {
            Self::balanced(outlook, parts)
        }
    }

    pub fn without_slices(outlook: &Outlook) -> Self {
        match outlook.partitions() {
            1 => Self::quantiles(outlook.span, Vec::new()),
            parts => Self::balanced(outlook, parts),
        }
    }

    /// Divides a span with `count` items of `item_bytes` by their own quantiles, into parts that sort
    /// within the cache. `sample` is told how many those are.
    pub fn splitting(
        span: Span,
        count: u64,
        item_bytes: usize,
        shape: &IdMemoryPlan,
        sample: impl FnOnce(usize) -> Result<Vec<u64>>,
    ) -> Result<Self> {
        let comfortable = (shape.work_bytes / item_bytes / 8).min(1 << 17) as u64;
        let fan_out = (count.div_ceil(comfortable) as usize)
            .next_power_of_two()
            .clamp(2, shape.fan_out.max(2));
        let (sample, slice_bits) = (sample(fan_out)?, shape.slice_bits);
        Ok(Self::balanced(
            &Outlook {
                span,
                sample,
                count: None,
                fan_out,
                slice_bits,
            },
            fan_out,
        ))
    }

    /// The keys of `span` below 2^63, and the others.
    pub fn halves(span: Span) -> Self {
        Self::quantiles(span, vec![u64::MAX >> 1])
    }

    /// About `parts` partitions, and at least two, which share the sample out fairly.
    fn balanced(outlook: &Outlook, parts: usize) -> Self {
        let Outlook {
            span, ref sample, ..
        } = *outlook;
        let bulk = outlook.bulk();
        let shift = bulk.bits().saturating_sub(parts.ilog2());
        let even = Self::even(
            span,
            bulk.first,
            shift,
            ((bulk.last - bulk.first) >> shift) as usize + 1,
        );
        let below = |key: u64| sample.partition_point(|&sampled| sampled < key);
        let fullest = even
            .spans
            .iter()
            .map(|span| below(span.last) - below(span.first))
            .max()
            .unwrap_or(0);
        if even.spans.len() > 1
            && fullest <= (3 * sample.len() / parts + 24).min(sample.len() * 3 / 4)
        {
            return even;
        }
        let quantile = |part: usize| {
            sample
                .get((part * sample.len() / parts).saturating_sub(1))
                .copied()
        };
        let mut lasts: Vec<u64> = (1..parts).filter_map(quantile).collect();
        if let [only] = sample[..] {
            lasts.insert(0, only.saturating_sub(1).max(span.first));
        }
        lasts.dedup();
        lasts.retain(|&last| last < span.last);
        Self::quantiles(span, lasts)
    }

    /// `count` spans of `shift` bits from `start` on, and one each side for what is left.
    fn even(span: Span, start: u64, shift: u32, count: usize) -> Self {
        let base = start.saturating_sub(1 << shift).max(span.first);
        let wanted = count as u64 + u64::from(base < start);
        let last_index = wanted.min((span.last - base) >> shift);
        let lasts = (1..=last_index).map(|index| base + (index << shift) - 1);
        Self {
            spans: spans_between(span, lasts),
            rule: Rule::Even(Even {
                base,
                shift,
                last_index,
            }),
        }
    }

    fn quantiles(span: Span, mut lasts: Vec<u64>) -> Self {
        let spans = spans_between(span, lasts.iter().copied());
        lasts.resize(spans.len().next_power_of_two(), u64::MAX);
        Self {
            rule: Rule::Quantiles(Quantiles(lasts)),
            spans,
        }
    }
}

impl Outlook {
    pub fn of_all<K: IntKey>(shape: &IdMemoryPlan, sample: Vec<u64>, count: Option<u64>) -> Self {
        let (
            span,
            IdMemoryPlan {
                fan_out,
                slice_bits,
                ..
            },
        ) = (
            Span {
                first: 0,
                last: K::MAX,
            },
            *shape,
        );
        Self {
            span,
            sample: in_order(sample),
            count,
            fan_out,
            slice_bits,
        }
    }

    fn partitions(&self) -> usize {
        let wanted = self
            .count
            .map_or(u64::MAX, |count| count.div_ceil(KEYS_PER_PARTITION));
        (wanted.min(self.fan_out as u64) as usize).next_power_of_two()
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

/// Enough keys to divide a pile of items of `width` bytes into `parts`, sorted and distinct.
pub fn sample_queue(
    queue: &SpillQueue,
    width: usize,
    parts: usize,
    key: impl Fn(&[u8]) -> u64,
) -> Result<Vec<u64>> {
    let (blocks, mut sample) = ((parts * 2).min(queue.blocks()), Vec::new());
    let per_block = (parts * 16).div_ceil(blocks);
    queue.sample(blocks, &mut EntryBuffer::new(queue.pool(), 0)?, |bytes| {
        let items = bytes.chunks(width);
        sample.extend(
            items
                .clone()
                .step_by((items.len() / per_block).max(1))
                .map(&key),
        );
    })?;
    Ok(in_order(sample))
}

fn in_order(mut sample: Vec<u64>) -> Vec<u64> {
    sample.sort_unstable();
    sample.dedup();
    sample
}

fn spans_between(whole: Span, lasts: impl Iterator<Item = u64>) -> Vec<Span> {
    let mut first = whole.first;
    let next = |last: u64| Span {
        first: std::mem::replace(&mut first, last.wrapping_add(1)),
        last,
    };
    lasts.chain([whole.last]).map(next).collect()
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
            let mut sample: Vec<_> = raw.iter().map(|key| base ^ (key >> shift)).collect();
            sample.sort_unstable();
            sample.dedup();
            let span = Span { first: 0, last: u64::MAX };
            let outlook = Outlook { span, sample, count, fan_out: 16, slice_bits: 10 };
            let balanced = Router::balanced(&outlook, 8);
            prop_assert!(balanced.spans.len() > 1);
            for router in [Router::new(&outlook), balanced] {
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
