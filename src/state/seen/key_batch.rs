//! A list of keys in their stored form.

use super::keys::ID_LEN;
use crate::engine::sort::sorted_indexes;
use crate::error::Result;
use crate::sys::{HUGE_PAGE, Scratch, prefetch};

/// Stored keys, each with the digest of its content or 0. A store needs them sorted.
#[derive(Default)]
pub struct KeyBatch {
    bytes: Scratch<u8>,
    ends: Scratch<usize>,
    pub digests: Scratch<u64>,
}

impl KeyBatch {
    /// A batch that holds about `bytes` without reallocating, on huge pages once it is large.
    pub fn with_capacity(bytes: usize) -> Result<Self> {
        let keys = bytes / 64;
        let small = HUGE_PAGE / 8;
        Ok(Self {
            bytes: Scratch::with_huge_pages(bytes, HUGE_PAGE)?,
            ends: Scratch::with_huge_pages(keys, small)?,
            digests: Scratch::with_huge_pages(keys, small)?,
        })
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    pub fn bytes(&self) -> usize {
        self.bytes.len()
    }

    /// Whether a store can take so many keys and bytes in one step, under its lock.
    #[inline(always)]
    pub fn is_small(keys: u64, bytes: u64) -> bool {
        keys <= 2048 && bytes <= 64 << 10
    }

    #[inline(always)]
    pub fn is_full(&self) -> bool {
        !Self::is_small(self.len() as u64, self.bytes() as u64)
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.ends.clear();
        self.digests.clear();
    }

    #[inline(always)]
    pub fn push(&mut self, key: &[u8], digest: u64) {
        self.push_with(
            digest,
            #[inline(always)]
            |bytes| match <&[u8; ID_LEN]>::try_from(key) {
                // A copy of a fixed length needs no call to `memcpy`.
                Ok(id) => bytes.extend_from_slice(id),
                Err(_) => bytes.extend_from_slice(key),
            },
        );
    }

    /// Adds the key that `append` writes.
    #[inline(always)]
    pub fn push_with(&mut self, digest: u64, append: impl FnOnce(&mut Vec<u8>)) {
        append(&mut self.bytes);
        self.ends.push(self.bytes.len());
        self.digests.push(digest);
    }

    #[inline(always)]
    pub fn key(&self, index: usize) -> &[u8] {
        &self.bytes[index.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[index]]
    }

    #[inline(always)]
    pub fn iter(&self) -> impl Iterator<Item = (&[u8], u64)> {
        (0..self.len()).map(
            #[inline(always)]
            |index| (self.key(index), self.digests[index]),
        )
    }

    /// The keys' indexes, sorted by key.
    pub fn order(&self) -> Vec<usize> {
        sorted_indexes(self.len(), |index| self.key(index))
    }

    /// Makes `part` a copy of the keys at `indexes`.
    pub fn gather(&self, indexes: &[usize], part: &mut Self) {
        part.clear();
        for (at, &index) in indexes.iter().enumerate() {
            if let Some((&near, &far)) = indexes.get(at + 8).zip(indexes.get(at + 16)) {
                prefetch(&self.ends[far]);
                prefetch(&self.digests[far]);
                prefetch(self.key(near).as_ptr());
                prefetch(self.key(near).as_ptr_range().end);
            }
            part.push(self.key(index), self.digests[index]);
        }
    }

    /// The first index from `start` on whose key is not below `key`. This is a galloping search, so
    /// it is fastest when the answer is near `start`.
    #[inline]
    pub fn lower_bound(&self, key: &[u8], start: usize) -> usize {
        let mut low = start;
        let mut step = 1;
        while low + step <= self.len() && self.key(low + step - 1) < key {
            low += step;
            step *= 2;
        }
        while step > 1 {
            step /= 2;
            if low + step <= self.len() && self.key(low + step - 1) < key {
                low += step;
            }
        }
        low
    }
}
