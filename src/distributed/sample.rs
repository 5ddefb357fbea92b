//! A uniform sample of the distinct keys, however often each occurs: those with the least hashes.

use std::collections::BTreeMap;

use crate::spill::varint;

/// A key's prefix is nearly as good a splitter as the whole key.
const MAX_PREFIX_LEN: usize = 128;

pub struct DistinctSample {
    /// Key prefixes, by the hash of the whole key.
    keys: BTreeMap<u64, Vec<u8>>,
    max_keys: usize,
    /// Only keys with a smaller hash can still enter the sample.
    hash_limit: u64,
}

impl DistinctSample {
    pub fn new(parts: usize) -> Self {
        Self {
            keys: BTreeMap::new(),
            max_keys: (256 * parts).min(16_384).max(8 * parts),
            hash_limit: u64::MAX,
        }
    }

    #[inline]
    pub fn offer(&mut self, key: &[u8]) {
        self.insert(rapidhash::v3::rapidhash_v3(key), key);
    }

    #[inline]
    fn insert(&mut self, hash: u64, key: &[u8]) {
        if hash >= self.hash_limit {
            return;
        }
        let prefix = &key[..key.len().min(MAX_PREFIX_LEN)];
        self.keys.entry(hash).or_insert_with(|| prefix.into());
        if self.keys.len() > self.max_keys
            && let Some((largest_hash, _)) = self.keys.pop_last()
        {
            self.hash_limit = largest_hash;
        }
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        for (&hash, key) in &self.keys {
            varint::put(hash, &mut bytes);
            varint::put(key.len() as u64, &mut bytes);
            bytes.extend(key);
        }
        bytes
    }

    /// Merges another sample, as [`to_bytes`](Self::to_bytes) wrote it.
    pub fn merge(&mut self, mut bytes: &[u8]) {
        while let Some(hash) = varint::take(&mut bytes)
            && let Some(len) = varint::take(&mut bytes)
        {
            self.insert(hash, bytes.split_off(..len as usize).unwrap_or_default());
        }
    }

    /// The least key of each part but the first.
    pub fn into_splitters(self, parts: usize) -> Vec<Vec<u8>> {
        let mut keys = Vec::from_iter(self.keys.into_values());
        keys.sort_unstable();
        (1..parts)
            .filter_map(|part| keys.get(part * keys.len() / parts).cloned())
            .collect()
    }
}
