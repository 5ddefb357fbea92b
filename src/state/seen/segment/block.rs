//! A run of entries in key order, each written as its difference from the one before.

use std::cmp::Ordering;

use crate::key::shared_prefix;
use crate::memory::KIB;
use crate::spill::varint;
use crate::state::seen::keys::{ID_LEN, key_number, number_key};
use crate::state::seen::rule::Entry;

/// Looking up one key unpacks this much.
pub const BLOCK_LEN: usize = 8 * KIB;

const SLACK: usize = 32;

const HAS_DIGEST: u64 = 1;
const HAS_OWNER: u64 = 2;

pub struct Builder {
    holds_ids: bool,
    pub bytes: Vec<u8>,
    pub count: usize,
    last_text: Vec<u8>,
    last_id: u128,
    last_entry: Entry,
}

impl Builder {
    pub fn new(holds_ids: bool) -> Self {
        Self {
            holds_ids,
            bytes: Vec::new(),
            count: 0,
            last_text: Vec::new(),
            last_id: 0,
            last_entry: Entry::default(),
        }
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.last_text.clear();
        (self.count, self.last_id, self.last_entry) = (0, 0, Entry::default());
    }

    pub fn push_last_key(&self, bytes: &mut Vec<u8>) {
        let id = number_key(self.last_id);
        bytes.extend_from_slice(if self.holds_ids { &id } else { &self.last_text });
    }

    #[inline(always)]
    pub fn push(&mut self, key: &[u8], entry: Entry) {
        let (bytes, differs) = (&mut self.bytes, entry != self.last_entry);
        if self.holds_ids {
            let id = key_number(key);
            let gap = id - std::mem::replace(&mut self.last_id, id);
            varint::put_wide(gap << 1 | u128::from(differs), bytes);
        } else {
            let shared = shared_prefix(&self.last_text, key);
            let ending = shared_suffix(&self.last_text, &key[shared..]);
            let middle = &key[shared..key.len() - ending];
            for number in [
                shared as u64,
                ending as u64,
                (middle.len() as u64) << 1 | u64::from(differs),
            ] {
                varint::put(number, bytes);
            }
            bytes.extend_from_slice(middle);
            self.last_text.clear();
            self.last_text.extend_from_slice(key);
        }
        if differs {
            let step = entry.stamp.wrapping_sub(self.last_entry.stamp) as i64;
            let flags =
                u64::from(entry.digest != 0) * HAS_DIGEST + u64::from(entry.owner != 0) * HAS_OWNER;
            varint::put(
                ((step << 1) ^ (step >> 63)).cast_unsigned() << 2 | flags,
                bytes,
            );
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
    for (&a, &b) in a
        .as_rchunks()
        .1
        .iter()
        .rev()
        .zip(b.as_rchunks().1.iter().rev())
    {
        match u64::from_le_bytes(a) ^ u64::from_le_bytes(b) {
            0 => shared += 8,
            differing => return shared + differing.leading_zeros() as usize / 8,
        }
    }
    shared
        + a.iter()
            .rev()
            .zip(b.iter().rev())
            .skip(shared)
            .take_while(|(a, b)| a == b)
            .count()
}

/// Copies `len` bytes and perhaps a few more, which is faster than a call for just those.
#[inline(always)]
fn copy_generously(from: &[u8], to: &mut [u8], len: usize) {
    match (from.first_chunk::<SLACK>(), to.first_chunk_mut()) {
        (Some(from), Some(to)) if len <= SLACK => *to = *from,
        _ => to[..len].copy_from_slice(&from[..len]),
    }
}

/// A place in a block, whose bytes each call is given. `None` from any says that they are malformed.
#[derive(Default)]
pub struct Cursor {
    holds_ids: bool,
    next: usize,
    /// The key is its first `len` bytes.
    text: Vec<u8>,
    len: usize,
    /// How much of its start the key before had.
    shared: usize,
    id: u128,
    id_key: [u8; ID_LEN],
    pub entry: Entry,
}

impl Cursor {
    /// Goes to before a block's first entry.
    pub fn rewind(&mut self, holds_ids: bool) {
        (self.holds_ids, self.next, self.len, self.id, self.entry) =
            (holds_ids, 0, 0, 0, Entry::default());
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
            let (shared, ending, word) = (
                varint::take(&mut rest)? as usize,
                varint::take(&mut rest)? as usize,
                varint::take(&mut rest)?,
            );
            let (from, middle) = (rest, rest.split_off(..(word >> 1) as usize)?.len());
            let (old_ending, new_ending) = (
                self.len
                    .checked_sub(ending)
                    .filter(|_| shared <= self.len)?,
                shared + middle,
            );
            if self.text.len() < new_ending + ending + SLACK {
                self.text.resize(new_ending + ending + SLACK, 0);
            }
            match self.text[old_ending..].first_chunk::<SLACK>().copied() {
                Some(kept) if ending <= SLACK => {
                    copy_generously(from, &mut self.text[shared..], middle);
                    copy_generously(&kept, &mut self.text[new_ending..], ending);
                }
                _ => {
                    self.text.copy_within(old_ending..self.len, new_ending);
                    self.text[shared..new_ending].copy_from_slice(&from[..middle]);
                }
            }
            (self.shared, self.len) = (shared, new_ending + ending);
            word & 1 == 1
        };
        if differs {
            let word = varint::take(&mut rest)?;
            let mut field = |flag| match word & flag {
                0 => Some(0),
                _ => rest.split_off(..8)?.try_into().ok().map(u64::from_le_bytes),
            };
            let step = (word >> 3) ^ (word >> 2 & 1).wrapping_neg();
            let stamp = self.entry.stamp.wrapping_add(step);
            self.entry = Entry {
                stamp,
                digest: field(HAS_DIGEST)?,
                owner: field(HAS_OWNER)?,
            };
        }
        self.next = block.len() - rest.len();
        Some(true)
    }

    /// Goes on to the first key that is not below `key`, and says how that compares: `Less` if
    /// there is none.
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
            // A key that shares more with the one before is below `key` for the same reason.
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
