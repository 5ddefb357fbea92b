//! The keys at which a pile is divided.

use std::ops::Range;

use super::entry;
use crate::error::Result;
use crate::key::{first_word, shared_prefix};
use crate::spill::{EntryBuffer, SpillQueue};
use crate::sys::Scratch;

pub const SAMPLES_PER_PART: usize = 8;

/// Each splitter is the least key that its part could have. By default there are none.
#[derive(Default)]
pub struct Splitters {
    sample: Scratch<u8>,
    /// What all splitters start with, and what follows in each.
    prefix: Range<usize>,
    rests: Vec<Range<usize>>,
    /// The first 16 bytes of each rest, which decide most comparisons, padded to a power of two.
    heads: Vec<u128>,
}

impl Splitters {
    /// Divides `queue`, which has two or more entries, into at least two parts and at most `parts`.
    /// `memory` has room for two keys.
    pub fn sample(
        queue: &SpillQueue,
        entries: u64,
        parts: usize,
        memory: usize,
        longest: usize,
    ) -> Result<Self> {
        let usual_len = queue.bytes().div_ceil(entries) as usize;
        let wanted = (parts * SAMPLES_PER_PART).min(memory / usual_len).max(2);
        let (mut sample, mut keys) = (Scratch::new(memory)?, Vec::new());
        let mut parcel = EntryBuffer::new(queue.pool(), longest)?;
        // A pile with a few very long entries among short ones may need a closer look.
        for parcels in [wanted.min(4 * parts), queue.blocks()] {
            let per_parcel = wanted.div_ceil(parcels.min(queue.blocks()));
            sample.clear();
            keys.clear();
            queue.sample(parcels, &mut parcel, |bytes| {
                let stride = (entry::all(bytes).count() / per_parcel).max(1);
                for key in entry::all(bytes).step_by(stride).map(|entry| entry.key) {
                    if sample.len() + key.len() <= memory && keys.len() < 4 * wanted {
                        keys.push(sample.len()..sample.len() + key.len());
                        sample.extend_from_slice(key);
                    }
                }
            })?;
            if keys.len() > 1 {
                break;
            }
        }
        Ok(Self::from_sample(sample, keys, parts))
    }

    /// The quantiles of `keys`, which are ranges of `sample`, for at most `parts` parts.
    pub fn from_sample(sample: Scratch<u8>, mut keys: Vec<Range<usize>>, parts: usize) -> Self {
        keys.sort_unstable_by_key(|key| &sample[key.clone()]);
        let parts = parts.min(keys.len());
        let mut rests: Vec<_> = (1..parts)
            .map(|part| keys[part * keys.len() / parts].clone())
            .collect();
        let Some((first, last)) = rests.first().cloned().zip(rests.last().cloned()) else {
            return Self::default();
        };
        let prefix = first.start..first.start + shared_prefix(&sample[first], &sample[last]);
        rests.iter_mut().for_each(|rest| rest.start += prefix.len());
        let mut heads: Vec<_> = rests
            .iter()
            .map(|rest| head_of(&sample[rest.clone()]))
            .collect();
        heads.resize((heads.len() + 1).next_power_of_two(), u128::MAX);
        Self {
            sample,
            prefix,
            rests,
            heads,
        }
    }

    pub fn parts(&self) -> usize {
        self.rests.len() + 1
    }

    #[inline(always)]
    pub fn part_of(&self, key: &[u8]) -> usize {
        if self.rests.is_empty() {
            return 0;
        }
        let prefix = &self.sample[self.prefix.clone()];
        let shared = shared_prefix(key, prefix);
        if shared < prefix.len() {
            return if key.get(shared) < prefix.get(shared) {
                0
            } else {
                self.rests.len()
            };
        }
        let (rest, head) = (&key[shared..], head_of(&key[shared..]));
        // `partition_point` would branch on numbers this wide, and guess wrong half of the time.
        let (mut below, mut step) = (0, self.heads.len() / 2);
        while step > 0 {
            below += step & usize::from(self.heads[below + step - 1] < head).wrapping_neg();
            step /= 2;
        }
        if self.heads[below] != head {
            return below;
        }
        let tied = self.heads[below..self.rests.len()].partition_point(|&other| other == head);
        below
            + self.rests[below..][..tied]
                .partition_point(|other| &self.sample[other.clone()] <= rest)
    }
}

#[inline(always)]
fn head_of(rest: &[u8]) -> u128 {
    u128::from(first_word(rest)) << 64 | u128::from(first_word(rest.get(8..).unwrap_or_default()))
}
