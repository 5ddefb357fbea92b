//! The keys that divide entries into partitions.

use std::ops::Range;

use super::entry;
use crate::error::Result;
use crate::key::{first_word, shared_prefix};
use crate::spill::{EntryBuffer, SpillQueue};
use crate::sys::Scratch;

pub const SAMPLES_PER_PARTITION: usize = 8;

/// Each splitter is the inclusive lower bound of a partition. The default is no splitters, which
/// makes one partition.
#[derive(Default)]
pub struct Splitters {
    /// The bytes that the ranges below refer to.
    sample: Scratch<u8>,
    /// The prefix that all splitters share.
    prefix: Range<usize>,
    /// What follows the prefix in each splitter.
    suffixes: Vec<Range<usize>>,
    /// The first 16 bytes of each suffix, which decide most comparisons. The list is padded to a
    /// power of two.
    heads: Vec<u128>,
}

impl Splitters {
    /// Samples `queue`, which has two or more entries, to divide it into at least two partitions
    /// and at most `partitions`. `max_sample_bytes` must have room for two keys.
    pub fn from_queue(
        queue: &SpillQueue,
        entries: u64,
        partitions: usize,
        max_sample_bytes: usize,
        longest_entry: usize,
    ) -> Result<Self> {
        let mean_len = queue.bytes().div_ceil(entries) as usize;
        let wanted = (partitions * SAMPLES_PER_PARTITION)
            .min(max_sample_bytes / mean_len)
            .max(2);
        let mut sample = Scratch::new(max_sample_bytes)?;
        let mut keys = Vec::new();
        let mut buffer = EntryBuffer::new(queue.pool(), longest_entry)?;
        // With a few very long entries, the first try may find only one key. The second try reads
        // every block.
        for reads in [wanted.min(4 * partitions), queue.blocks()] {
            let keys_per_read = wanted.div_ceil(reads.min(queue.blocks()));
            sample.clear();
            keys.clear();
            queue.sample(reads, &mut buffer, |bytes| {
                let stride = (entry::all(bytes).count() / keys_per_read).max(1);
                for key in entry::all(bytes).step_by(stride).map(|entry| entry.key) {
                    if sample.len() + key.len() <= max_sample_bytes && keys.len() < 4 * wanted {
                        keys.push(sample.len()..sample.len() + key.len());
                        sample.extend_from_slice(key);
                    }
                }
            })?;
            if keys.len() > 1 {
                break;
            }
        }
        Ok(Self::from_sample(sample, keys, partitions))
    }

    /// The quantiles of `keys`, which are ranges of `sample`, for at most `partitions` ranges.
    pub fn from_sample(
        sample: Scratch<u8>,
        mut keys: Vec<Range<usize>>,
        partitions: usize,
    ) -> Self {
        keys.sort_unstable_by_key(|key| &sample[key.clone()]);
        let partitions = partitions.min(keys.len());
        let mut suffixes: Vec<_> = (1..partitions)
            .map(|index| keys[index * keys.len() / partitions].clone())
            .collect();
        let Some((first, last)) = suffixes.first().cloned().zip(suffixes.last().cloned()) else {
            return Self::default();
        };
        let prefix = first.start..first.start + shared_prefix(&sample[first], &sample[last]);
        for suffix in &mut suffixes {
            suffix.start += prefix.len();
        }
        let mut heads: Vec<_> = suffixes
            .iter()
            .map(|suffix| head_of(&sample[suffix.clone()]))
            .collect();
        heads.resize((heads.len() + 1).next_power_of_two(), u128::MAX);
        Self {
            sample,
            prefix,
            suffixes,
            heads,
        }
    }

    pub fn partitions(&self) -> usize {
        self.suffixes.len() + 1
    }

    #[inline(always)]
    pub fn partition_of(&self, key: &[u8]) -> usize {
        if self.suffixes.is_empty() {
            return 0;
        }
        let prefix = &self.sample[self.prefix.clone()];
        let shared = shared_prefix(key, prefix);
        if shared < prefix.len() {
            return if key.get(shared) < prefix.get(shared) {
                0
            } else {
                self.suffixes.len()
            };
        }
        let suffix = &key[shared..];
        let head = head_of(suffix);
        // `partition_point` would branch on numbers this wide, and mispredict half of the time.
        let mut below = 0;
        let mut step = self.heads.len() / 2;
        while step > 0 {
            below += step & usize::from(self.heads[below + step - 1] < head).wrapping_neg();
            step /= 2;
        }
        if self.heads[below] != head {
            return below;
        }
        let tied = self.heads[below..self.suffixes.len()].partition_point(|&other| other == head);
        below
            + self.suffixes[below..][..tied]
                .partition_point(|other| &self.sample[other.clone()] <= suffix)
    }
}

#[inline(always)]
fn head_of(suffix: &[u8]) -> u128 {
    u128::from(first_word(suffix)) << 64
        | u128::from(first_word(suffix.get(8..).unwrap_or_default()))
}
