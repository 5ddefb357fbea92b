//! A uniform sample of any number of keys, in fixed memory.

use super::splitters::{SAMPLES_PER_PARTITION, Splitters};
use crate::error::Result;
use crate::sys::Scratch;

/// Sampled keys are cut to this length. A prefix is nearly as good a splitter as the whole key.
const SLOT_LEN: usize = 128;

pub struct Reservoir {
    slots: Scratch<u8>,
    lens: Vec<usize>,
    offered: u64,
}

impl Reservoir {
    pub const BYTES_PER_PARTITION: usize = SAMPLES_PER_PARTITION * (SLOT_LEN + 32);

    /// A sample that is large enough to divide keys into `partitions` ranges.
    pub fn new(partitions: usize) -> Result<Self> {
        let count = partitions * SAMPLES_PER_PARTITION;
        Ok(Self {
            slots: Scratch::new(count * SLOT_LEN)?,
            lens: Vec::with_capacity(count),
            offered: 0,
        })
    }

    pub fn offer(&mut self, key: &[u8]) {
        let key = &key[..key.len().min(SLOT_LEN)];
        self.offered += 1;
        let random = rapidhash::v3::rapidhash_v3(&self.offered.to_le_bytes());
        let mut slot = (random % self.offered) as usize;
        if self.lens.len() < self.lens.capacity() {
            slot = self.lens.len();
            self.lens.push(0);
        }
        if let Some(len) = self.lens.get_mut(slot) {
            *len = key.len();
            self.slots.first_mut((slot + 1) * SLOT_LEN)[slot * SLOT_LEN..][..key.len()]
                .copy_from_slice(key);
        }
    }

    pub fn into_splitters(self, partitions: usize) -> Splitters {
        let keys = self
            .lens
            .iter()
            .enumerate()
            .map(|(slot, len)| slot * SLOT_LEN..slot * SLOT_LEN + len)
            .collect();
        Splitters::from_sample(self.slots, keys, partitions)
    }
}
