//! A run of entries in key order, each written as its difference from the one before.

use std::cmp::Ordering;

use crate::key::shared_prefix;
use crate::memory::KIB;
use crate::spill::varint;
use crate::state::seen::entry::SeenEntry;
use crate::state::seen::keys::{ID_LEN, key_number, number_key};

/// A block ends once it has this many bytes. Looking up one key decompresses a whole block.
pub const BLOCK_LEN: usize = 8 * KIB;

/// Short copies always move this many bytes, so a key buffer has this much spare room.
const SLACK: usize = 32;

const HAS_DIGEST: u64 = 1;
const HAS_OWNER: u64 = 2;

pub struct BlockBuilder {
    pub(super) holds_ids: bool,
    pub bytes: Vec<u8>,
    pub count: usize,
    last_text: Vec<u8>,
    last_id: u128,
    last_entry: SeenEntry,
}

impl BlockBuilder {
    pub fn new(holds_ids: bool) -> Self {
        Self {
            holds_ids,
            bytes: Vec::new(),
            count: 0,
            last_text: Vec::new(),
            last_id: 0,
            last_entry: SeenEntry::default(),
        }
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.last_text.clear();
        self.count = 0;
        self.last_id = 0;
        self.last_entry = SeenEntry::default();
    }

    pub fn push_last_key(&self, bytes: &mut Vec<u8>) {
        let id = number_key(self.last_id);
        bytes.extend_from_slice(if self.holds_ids { &id } else { &self.last_text });
    }

    #[inline(always)]
    pub fn push(&mut self, key: &[u8], entry: SeenEntry) {
        let bytes = &mut self.bytes;
        let differs = entry != self.last_entry;
        if self.holds_ids {
            let id = key_number(key);
            let gap = id - std::mem::replace(&mut self.last_id, id);
            varint::put_wide(gap << 1 | u128::from(differs), bytes);
        } else {
            let shared = shared_prefix(&self.last_text, key);
            let suffix = shared_suffix(&self.last_text, &key[shared..]);
            let middle = &key[shared..key.len() - suffix];
            for number in [
                shared as u64,
                suffix as u64,
                (middle.len() as u64) << 1 | u64::from(differs),
            ] {
                varint::put(number, bytes);
            }
            bytes.extend_from_slice(middle);
            self.last_text.clear();
            self.last_text.extend_from_slice(key);
        }
        if differs {
            let step = entry.timestamp.wrapping_sub(self.last_entry.timestamp) as i64;
            let flags =
                u64::from(entry.digest != 0) * HAS_DIGEST + u64::from(entry.owner != 0) * HAS_OWNER;
            let zigzag = ((step << 1) ^ (step >> 63)).cast_unsigned();
            varint::put(zigzag << 2 | flags, bytes);
            for word in [entry.digest, entry.owner]
                .into_iter()
                .filter(|&word| word != 0)
            {
                bytes.extend_from_slice(&word.to_le_bytes());
            }
            self.last_entry = entry;
        }
        self.count += 1;
    }
}

#[inline(always)]
fn shared_suffix(a: &[u8], b: &[u8]) -> usize {
    let mut shared = 0;
    let a_words = a.as_rchunks().1.iter().rev();
    let b_words = b.as_rchunks().1.iter().rev();
    for (&a, &b) in a_words.zip(b_words) {
        match u64::from_le_bytes(a) ^ u64::from_le_bytes(b) {
            0 => shared += 8,
            differing => return shared + differing.leading_zeros() as usize / 8,
        }
    }
    let rest = a.iter().rev().zip(b.iter().rev()).skip(shared);
    shared + rest.take_while(|(a, b)| a == b).count()
}

/// Copies `len` bytes and perhaps a few more. A copy of a fixed length is faster than `memcpy`.
#[inline(always)]
fn copy_with_slack(from: &[u8], to: &mut [u8], len: usize) {
    match (from.first_chunk::<SLACK>(), to.first_chunk_mut()) {
        (Some(from), Some(to)) if len <= SLACK => *to = *from,
        _ => to[..len].copy_from_slice(&from[..len]),
    }
}

/// A position in a block. Each call is given the block's bytes, and returns `None` if they are
/// malformed.
#[derive(Default)]
pub struct BlockCursor {
    holds_ids: bool,
    next: usize,
    /// The current text key is the first `len` bytes of this.
    text: Vec<u8>,
    len: usize,
    /// The length of the prefix that the current key shares with the previous key.
    shared: usize,
    id: u128,
    id_key: [u8; ID_LEN],
    pub entry: SeenEntry,
}

impl BlockCursor {
    /// Goes to before a block's first entry.
    pub fn rewind(&mut self, holds_ids: bool) {
        self.holds_ids = holds_ids;
        self.next = 0;
        self.len = 0;
        self.id = 0;
        self.entry = SeenEntry::default();
    }

    #[inline(always)]
    pub fn key(&self) -> &[u8] {
        if self.holds_ids {
            &self.id_key
        } else {
            &self.text[..self.len]
        }
    }

    /// Where the next entry starts in the block.
    pub fn offset(&self) -> usize {
        self.next
    }

    /// Returns false after the last entry.
    #[inline(always)]
    pub fn advance(&mut self, block: &[u8]) -> Option<bool> {
        let mut rest = &block[self.next..];
        if rest.is_empty() {
            return Some(false);
        }
        let differs = if self.holds_ids {
            let word = varint::take_wide(&mut rest)?;
            self.id = self.id.checked_add(word >> 1)?;
            self.id_key = number_key(self.id);
            word & 1 == 1
        } else {
            let shared = varint::take(&mut rest)? as usize;
            let suffix = varint::take(&mut rest)? as usize;
            let word = varint::take(&mut rest)?;
            let from = rest;
            let middle = rest.split_off(..(word >> 1) as usize)?.len();
            let old_suffix_at = self
                .len
                .checked_sub(suffix)
                .filter(|_| shared <= self.len)?;
            let new_suffix_at = shared + middle;
            if self.text.len() < new_suffix_at + suffix + SLACK {
                self.text.resize(new_suffix_at + suffix + SLACK, 0);
            }
            match self.text[old_suffix_at..].first_chunk::<SLACK>().copied() {
                Some(kept) if suffix <= SLACK => {
                    copy_with_slack(from, &mut self.text[shared..], middle);
                    copy_with_slack(&kept, &mut self.text[new_suffix_at..], suffix);
                }
                _ => {
                    self.text
                        .copy_within(old_suffix_at..self.len, new_suffix_at);
                    self.text[shared..new_suffix_at].copy_from_slice(&from[..middle]);
                }
            }
            self.shared = shared;
            self.len = new_suffix_at + suffix;
            word & 1 == 1
        };
        if differs {
            let word = varint::take(&mut rest)?;
            let mut field = |flag| match word & flag {
                0 => Some(0),
                _ => rest.split_off(..8)?.try_into().ok().map(u64::from_le_bytes),
            };
            let step = (word >> 3) ^ (word >> 2 & 1).wrapping_neg();
            let timestamp = self.entry.timestamp.wrapping_add(step);
            self.entry = SeenEntry {
                timestamp,
                digest: field(HAS_DIGEST)?,
                owner: field(HAS_OWNER)?,
            };
        }
        self.next = block.len() - rest.len();
        Some(true)
    }

    /// Advances to the first key that is not below `key`, and returns how it compares with `key`.
    /// Returns `Less` if the block has no such key.
    #[inline(always)]
    pub fn seek(&mut self, block: &[u8], key: &[u8]) -> Option<Ordering> {
        if self.next == 0 && !self.advance(block)? {
            return Some(Ordering::Less);
        }
        if self.holds_ids {
            let id = key_number(key);
            while self.id < id && self.advance(block)? {}
            return Some(self.id.cmp(&id));
        }
        let mut matched = 0;
        loop {
            matched += shared_prefix(&self.key()[matched..], &key[matched..]);
            let order = self.key().get(matched).cmp(&key.get(matched));
            if order.is_ge() {
                return Some(order);
            }
            // A key that shares more than `matched` bytes with the previous key is below `key` too.
            loop {
                if !self.advance(block)? {
                    return Some(Ordering::Less);
                }
                if self.shared <= matched {
                    break;
                }
            }
            matched = self.shared;
        }
    }
}
