//! A fair sample of the different keys, however often each occurs: those with the least hashes.

use std::collections::BTreeMap;

use crate::spill::varint;

/// The start of a key divides others nearly as well as the whole.
const LONGEST: usize = 128;

pub struct Sample {
    keys: BTreeMap<u64, Vec<u8>>,
    most: usize,
    /// No greater hash can get in any more.
    bar: u64,
}

impl Sample {
    pub fn new(parts: usize) -> Self {
        Self {
            keys: BTreeMap::new(),
            most: (256 * parts).min(16_384).max(8 * parts),
            bar: u64::MAX,
        }
    }

    #[inline]
    pub fn offer(&mut self, key: &[u8]) {
        self.insert(rapidhash::v3::rapidhash_v3(key), key);
    }

    #[inline]
    fn insert(&mut self, hash: u64, key: &[u8]) {
        if hash < self.bar {
            self.keys
                .entry(hash)
                .or_insert_with(|| key[..key.len().min(LONGEST)].into());
            if self.keys.len() > self.most {
                self.bar = self.keys.pop_last().map_or(0, |(hash, _)| hash);
            }
        }
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        for (&hash, key) in &self.keys {
            [hash, key.len() as u64]
                .into_iter()
                .for_each(|number| varint::put(number, &mut bytes));
            bytes.extend(key);
        }
        bytes
    }

    pub fn absorb(&mut self, mut bytes: &[u8]) {
        while let Some((hash, len)) = varint::take(&mut bytes).zip(varint::take(&mut bytes)) {
            self.insert(hash, bytes.split_off(..len as usize).unwrap_or_default());
        }
    }

    pub fn into_splitters(self, parts: usize) -> Vec<Vec<u8>> {
        let mut keys = Vec::from_iter(self.keys.into_values());
        keys.sort_unstable();
        (1..parts)
            .filter_map(|part| keys.get(part * keys.len() / parts).cloned())
            .collect()
    }
}
