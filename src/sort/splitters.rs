//! The keys at which a pile is divided.

use std::cmp::Ordering;
use std::ops::Range;

use super::entry;
use crate::error::Result;
use crate::key::{padded, shared_prefix};
use crate::spill::{Parcel, Pile};
use crate::sys::Scratch;

pub const SAMPLES_PER_PART: usize = 8;

/// Each splitter is the least key that its part could have. By default there are none.
#[derive(Default)]
pub struct Splitters {
    sample: Scratch<u8>,
    /// What all splitters start with, and what follows in each.
    prefix: Range<usize>,
    rests: Vec<Range<usize>>,
    /// The first 16 bytes of each rest, which decide most comparisons.
    heads: Vec<u128>,
}

impl Splitters {
    /// Divides `pile`, which has two or more entries, into at least two parts and at most `parts`.
    /// `memory` has room for two keys.
    pub fn sample(
        pile: &Pile,
        entries: u64,
        parts: usize,
        memory: usize,
        longest: usize,
    ) -> Result<Self> {
        let usual_len = pile.bytes().div_ceil(entries) as usize;
        let wanted = (parts * SAMPLES_PER_PART).min(memory / usual_len).max(2);
        let (mut sample, mut keys) = (Scratch::new(memory)?, Vec::new());
        let mut parcel = Parcel::new(pile.store(), longest)?;
        // A pile with a few very long entries among short ones may need a closer look.
        for parcels in [wanted.min(4 * parts), pile.blocks()] {
            let per_parcel = wanted.div_ceil(parcels.min(pile.blocks()));
            sample.clear();
            keys.clear();
            pile.sample(parcels, &mut parcel, |bytes| {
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
        let mut rests: Vec<_> =
            (1..parts).map(|part| keys[part * keys.len() / parts].clone()).collect();
        let Some((first, last)) = rests.first().cloned().zip(rests.last().cloned()) else {
            return Self::default();
        };
        let prefix = first.start..first.start + shared_prefix(&sample[first], &sample[last]);
        rests.iter_mut().for_each(|rest| rest.start += prefix.len());
        let heads = rests.iter().map(|rest| head_of(&sample[rest.clone()])).collect();
        Self { sample, prefix, rests, heads }
    }

    pub fn parts(&self) -> usize {
        self.rests.len() + 1
    }

    #[inline(always)]
    pub fn part_of(&self, key: &[u8]) -> usize {
        let (start, rest) = key.split_at(self.prefix.len().min(key.len()));
        match start.cmp(&self.sample[self.prefix.clone()]) {
            Ordering::Less => return 0,
            Ordering::Greater => return self.rests.len(),
            Ordering::Equal => {}
        }
        let head = head_of(rest);
        let below = self.heads.partition_point(|&other| other < head);
        if self.heads.get(below) != Some(&head) {
            return below;
        }
        let tied = self.heads[below..].partition_point(|&other| other == head);
        below
            + self.rests[below..][..tied]
                .partition_point(|other| &self.sample[other.clone()] <= rest)
    }
}

#[inline(always)]
fn head_of(rest: &[u8]) -> u128 {
    u128::from_be_bytes(padded(rest))
}
