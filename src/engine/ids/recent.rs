//! Drops keys that were seen a moment ago, so that a hot key is not staged a billion times.

use crate::error::Result;
use crate::key::IntKey;
use crate::sys::Scratch;

pub const SLOTS: usize = 1 << 14;
pub const BATCH: usize = 1 << 11;
pub const MEMORY: usize = (SLOTS + BATCH) * 8;

pub struct Recent<K: IntKey> {
    slots: Scratch<K>,
    survivors: Scratch<K>,
    /// Batches to let through unexamined, because examining has not been paying.
    resting: u32,
    misses_in_a_row: u32,
}

impl<K: IntKey> Recent<K> {
    pub fn new() -> Result<Self> {
        Ok(Self {
            slots: Scratch::new(SLOTS)?,
            survivors: Scratch::new(BATCH)?,
            resting: 0,
            misses_in_a_row: 0,
        })
    }

    pub fn forget(&mut self) {
        self.slots.clear();
    }

    /// `keys`, at most a [`BATCH`], less some that came before.
    #[inline(always)]
    pub fn filter<'a>(&'a mut self, keys: &'a [K]) -> &'a [K] {
        if self.resting > 0 || keys.len() < BATCH {
            self.resting = self.resting.saturating_sub(1);
            return keys;
        }
        if self.slots.is_empty() {
            // No slot may start out with a key that belongs in it.
            self.slots.first_mut(SLOTS)[slot_of(0)] = K::of(1);
        }
        let (slots, survivors) = (&mut self.slots[..SLOTS], self.survivors.first_mut(BATCH));
        let mut count = 0;
        for key in keys.as_chunks::<4>().0.iter().copied().flatten() {
            survivors[count % BATCH] = key;
            count += usize::from(std::mem::replace(&mut slots[slot_of(key.into())], key) != key);
        }
        // A few batches in a row are needed to warm the slots.
        self.misses_in_a_row = if count * 5 > keys.len() * 4 {
            self.misses_in_a_row + 1
        } else {
            0
        };
        if self.misses_in_a_row == 8 {
            (self.misses_in_a_row, self.resting) = (0, 1024);
        }
        &survivors[..count]
    }
}

#[inline(always)]
pub fn slot_of(key: u64) -> usize {
    (key.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (64 - SLOTS.ilog2())) as usize
}
