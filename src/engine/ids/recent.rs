//! Drops keys that were seen a moment ago, so that a hot key is not staged a billion times.

use crate::error::Result;
use crate::key::IntKey;
use crate::sys::Scratch;

pub const SLOTS: usize = 1 << 14;
pub const BATCH: usize = 1 << 11;
pub const MEMORY: usize = (SLOTS + BATCH) * 8;

/// A direct-mapped cache of keys. It switches itself off for a while when it finds few duplicates.
pub struct RecentIdFilter<K: IntKey> {
    slots: Scratch<K>,
    survivors: Scratch<K>,
    /// How many more batches to pass through unfiltered.
    batches_to_skip: u32,
    /// How many batches in a row have lost less than a fifth of their keys.
    poor_batches: u32,
}

impl<K: IntKey> RecentIdFilter<K> {
    pub fn new() -> Result<Self> {
        Ok(Self {
            slots: Scratch::new(SLOTS)?,
            survivors: Scratch::new(BATCH)?,
            batches_to_skip: 0,
            poor_batches: 0,
        })
    }

    pub fn clear(&mut self) {
        self.slots.clear();
    }

    /// Returns `keys` without some of those seen before. Takes at most [`BATCH`] keys.
    #[inline(always)]
    pub fn filter<'a>(&'a mut self, keys: &'a [K]) -> &'a [K] {
        if self.batches_to_skip > 0 || keys.len() < BATCH {
            self.batches_to_skip = self.batches_to_skip.saturating_sub(1);
            return keys;
        }
        if self.slots.is_empty() {
            // Slots start as 0, which would make the key 0 look as if it had been seen.
            self.slots.first_mut(SLOTS)[slot_of(0)] = K::of(1);
        }
        let slots = &mut self.slots[..SLOTS];
        let survivors = self.survivors.first_mut(BATCH);
        let mut count = 0;
        for key in keys.as_chunks::<4>().0.iter().copied().flatten() {
            survivors[count % BATCH] = key;
            count += usize::from(std::mem::replace(&mut slots[slot_of(key.into())], key) != key);
        }

        self.poor_batches = if count * 5 > keys.len() * 4 {
            self.poor_batches + 1
        } else {
            0
        };
        // The cache takes a few batches to warm up, so one poor batch proves nothing.
        if self.poor_batches == 8 {
            self.poor_batches = 0;
            self.batches_to_skip = 1024;
        }
        &survivors[..count]
    }
}

#[inline(always)]
pub fn slot_of(key: u64) -> usize {
    (key.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (64 - SLOTS.ilog2())) as usize
}
