//! Keys as a store holds them: byte strings whose order is the store's.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::net::Ipv4Addr;

use rapidhash::v3::rapidhash_v3;

use crate::error::Result;
use crate::key::{Scheme, Spelling};
use crate::sys::{HUGE_PAGE, Scratch, prefetch};

pub const ID_LEN: usize = 16;

/// A longer text has its hash put in after so many bytes. Any two keys then differ early, which
/// keeps the index small whatever they share.
pub const PLAIN_LEN: usize = 248;
pub const HASH_LEN: usize = 8;

/// A key that is too long for the cap is read as its first so many bytes, which end in its hash.
/// No whole key has this length.
pub const ABBREVIATED_LEN: usize = PLAIN_LEN + HASH_LEN;

/// Raised by 2^63, the IDs from `i64::MIN` to `u64::MAX` are 65-bit numbers, kept
/// in 16 big-endian bytes.
#[inline(always)]
pub fn id_key(id: i128) -> [u8; ID_LEN] {
    number_key((id + (1 << 63)) as u128)
}

#[inline(always)]
pub fn stored_id(key: &[u8]) -> i128 {
    key_number(key) as i128 - (1 << 63)
}

#[inline(always)]
pub fn number_key(number: u128) -> [u8; ID_LEN] {
    number.to_be_bytes()
}

#[inline(always)]
pub fn key_number(key: &[u8]) -> u128 {
    key.first_chunk()
        .map_or(0, |&bytes| u128::from_be_bytes(bytes))
}

/// As slices compare, but without a call for IDs.
#[inline(always)]
pub fn compare(a: &[u8], b: &[u8]) -> Ordering {
    if a.len() == ID_LEN && b.len() == ID_LEN {
        key_number(a).cmp(&key_number(b))
    } else {
        a.cmp(b)
    }
}

#[inline(always)]
pub fn push_stored(text: &[u8], key: &mut Vec<u8>) {
    let (start, rest) = text.split_at(text.len().min(PLAIN_LEN));
    key.extend_from_slice(start);
    if !rest.is_empty() {
        key.extend_from_slice(&rapidhash_v3(text).to_le_bytes());
        key.extend_from_slice(rest);
    }
}

/// What a stored key was made from.
pub fn text_of(key: &[u8], scheme: Scheme) -> Cow<'_, [u8]> {
    match (scheme.spelling, key.get(PLAIN_LEN + HASH_LEN..)) {
        (Spelling::Dotted, _) if u32::try_from(stored_id(key)).is_ok() => {
            Ipv4Addr::from(stored_id(key) as u32)
                .to_string()
                .into_bytes()
                .into()
        }
        _ if scheme.holds_ids() => itoa::Buffer::new()
            .format(stored_id(key))
            .as_bytes()
            .to_vec()
            .into(),
        (_, Some(rest)) => [&key[..PLAIN_LEN], rest].concat().into(),
        (_, None) => key.into(),
    }
}

pub fn push_hex(bytes: &[u8], text: &mut Vec<u8>) {
    let digit = |nibble: u8| b"0123456789abcdef"[usize::from(nibble)];
    text.extend(
        bytes
            .iter()
            .flat_map(|byte| [digit(byte >> 4), digit(byte & 15)]),
    );
}

/// Stored keys, each with the digest of its content or 0. A store wants them in order.
#[derive(Default)]
pub struct Batch {
    bytes: Scratch<u8>,
    ends: Scratch<usize>,
    pub digests: Scratch<u64>,
}

impl Batch {
    /// One that can take about `bytes` without moving, on huge pages once it is large.
    pub fn worker_capacity(bytes: usize) -> Result<Self> {
        let (keys, small) = (bytes / 64, HUGE_PAGE / 8);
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

    /// Whether a store can take it in one step, under its lock.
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
                // A copy of a known length needs no call.
                Ok(id) => bytes.extend_from_slice(id),
                Err(_) => bytes.extend_from_slice(key),
            },
        );
    }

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

    /// Their indexes in the order of their keys.
    pub fn order(&self) -> Vec<usize> {
        crate::engine::sort::order_of(self.len(), |index| self.key(index))
    }

    /// Makes `part` a copy of those at `indexes`.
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

    /// The first index from `start` on whose key is not below `key`. Near ones are found soonest.
    #[inline]
    pub fn first_not_below(&self, key: &[u8], start: usize) -> usize {
        let (mut low, mut step) = (start, 1);
        while low + step <= self.len() && self.key(low + step - 1) < key {
            (low, step) = (low + step, step * 2);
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
