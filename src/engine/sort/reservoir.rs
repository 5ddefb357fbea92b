//! A fair sample of any number of keys, in fixed memory.

use super::splitters::{SAMPLES_PER_PART, Splitters};
use crate::error::Result;
use crate::sys::Scratch;

/// The start of a key divides others nearly as well as the whole.
const SLOT: usize = 128;

pub struct Reservoir {
    slots: Scratch<u8>,
    lens: Vec<usize>,
    offered: u64,
}

impl Reservoir {
    pub const BYTES_PER_PART: usize = SAMPLES_PER_PART * (SLOT + 32);

    /// Enough for dividing keys into so many parts.
    pub fn new(parts: usize) -> Result<Self> {
        let count = parts * SAMPLES_PER_PART;
        Ok(Self {
            slots: Scratch::new(count * SLOT)?,
            lens: Vec::with_capacity(count),
            offered: 0,
        })
    }

    pub fn offer(&mut self, key: &[u8]) {
        let key = &key[..key.len().min(SLOT)];
        self.offered += 1;
        let mut slot =
            (rapidhash::v3::rapidhash_v3(&self.offered.to_le_bytes()) % self.offered) as usize;
        if self.lens.len() < self.lens.capacity() {
            slot = self.lens.len();
            self.lens.push(0);
        }
        if let Some(len) = self.lens.get_mut(slot) {
            *len = key.len();
            self.slots.first_mut((slot + 1) * SLOT)[slot * SLOT..][..key.len()]
                .copy_from_slice(key);
        }
    }

    pub fn into_splitters(self, parts: usize) -> Splitters {
        let keys = self
            .lens
            .iter()
            .enumerate()
            .map(|(slot, len)| slot * SLOT..slot * SLOT + len)
            .collect();
        Splitters::from_sample(self.slots, keys, parts)
    }
}
