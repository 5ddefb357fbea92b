//! Sorts one partition in memory, by seven bytes of its keys at a time, skipping shared prefixes.

use super::entry::{self, SortEntry};
use super::radix::sort_by_key;
use crate::error::Result;
use crate::key::{first_word, shared_prefix};
use crate::memory::MIB;
use crate::spill::SpillQueue;
use crate::sys::{Scratch, prefetch};

/// A partition of about this many bytes is sorted within the CPU cache.
pub const CACHE_SIZED_PARTITION: u64 = 2 * MIB as u64;

/// The key bytes that are being compared, and a handle to the key, such as an [`EntryLocation`].
pub type SortItem = [u64; 2];

/// Where an entry starts and, if they fit in 16 bits each, its key's offset and length.
struct EntryLocation(u64);

impl EntryLocation {
    const KEY_UNKNOWN: u32 = u32::MAX;

    #[inline(always)]
    fn of(start: usize, entry: &SortEntry) -> Self {
        let offset = entry.key.as_ptr().addr() - entry.encoded.as_ptr().addr();
        let key = if offset | entry.key.len() < 1 << 16 {
            (offset << 16 | entry.key.len()) as u32
        } else {
            Self::KEY_UNKNOWN
        };
        Self((start as u64) << 32 | u64::from(key))
    }

    #[inline(always)]
    fn start(&self) -> usize {
        (self.0 >> 32) as usize
    }

    #[inline(always)]
    fn key<'a>(&self, bytes: &'a [u8]) -> &'a [u8] {
        match self.0 as u32 {
            Self::KEY_UNKNOWN => entry::first(&bytes[self.start()..]).key,
            key => &bytes[self.start() + (key >> 16) as usize..][..key as u16 as usize],
        }
    }
}

/// The memory for sorting an entry, besides the entry itself: an item and a spare item.
pub const COST_PER_ENTRY: usize = 2 * size_of::<SortItem>();

pub struct SortBuffer {
    /// The items, the spare items, then the entries.
    memory: Scratch<SortItem>,
}

impl SortBuffer {
    pub fn new(bytes: usize) -> Result<Self> {
        Ok(Self {
            memory: Scratch::with_huge_pages(bytes.div_ceil(size_of::<SortItem>()) + 2, 1 << 14)?,
        })
    }

    pub fn release(&mut self) {
        self.memory.release(0);
    }

    /// Empties `queue`, which has `count` entries, and returns them in order.
    pub fn sort(&mut self, queue: &mut SpillQueue, count: usize) -> Result<SortedEntries<'_>> {
        let len = queue.bytes() as usize;
        let (items, bytes) = self
            .memory
            .first_mut(2 * count + len.div_ceil(size_of::<SortItem>()))
            .split_at_mut(2 * count);
        let (items, spare) = items.split_at_mut(count);
        let bytes = &mut bytemuck::cast_slice_mut(bytes)[..len];
        queue.move_into(bytes)?;
        let bytes = &*bytes;
        let mut start = 0;
        for (entry, item) in entry::all(bytes).zip(&mut *items) {
            item[1] = EntryLocation::of(start, &entry).0;
            start += entry.encoded.len();
        }
        sort_items(items, spare, 0, |location| {
            EntryLocation(location).key(bytes)
        });
        Ok(SortedEntries { items, bytes })
    }
}

/// A partition's entries in the order of their keys.
pub struct SortedEntries<'a> {
    items: &'a [SortItem],
    bytes: &'a [u8],
}

impl<'a> Iterator for SortedEntries<'a> {
    type Item = SortEntry<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<SortEntry<'a>> {
        if let Some(ahead) = self.items.get(8) {
            let start = EntryLocation(ahead[1]).start();
            prefetch(self.bytes.as_ptr().wrapping_add(start));
            prefetch(self.bytes.as_ptr().wrapping_add(start + 64));
        }
        let item = self.items.split_off_first()?;
        Some(entry::first(&self.bytes[EntryLocation(item[1]).start()..]))
    }
}

/// Sorts items whose keys share their first `depth` bytes. `key` returns the key for an item's
/// handle. Items with equal keys are ordered by handle.
pub fn sort_items<'k>(
    mut items: &mut [SortItem],
    spare: &mut [SortItem],
    mut depth: usize,
    key: impl Fn(u64) -> &'k [u8] + Copy,
) {
    while items.len() > 1 {
        let rest = |item: &SortItem, depth: usize| &key(item[1])[depth..];
        let mut shared = rest(&items[0], depth);
        // Try the last item first: in sorted input, it shares the least with the first item.
        for item in items[items.len() - 1..].iter().chain(&items[1..]) {
            shared = &shared[..shared_prefix(shared, rest(item, depth))];
            if shared.is_empty() {
                break;
            }
        }
        depth += shared.len();
        for item in items.iter_mut() {
            // The low byte is the length, so a key that ends here sorts before a longer key that
            // continues with zeros.
            let key = rest(item, depth);
            item[0] = (first_word(key) & !0xFF) | key.len().min(8) as u64;
        }
        sort_by_key(items, spare, |item| item[0]);
        depth += 7;
        // Looping on the largest tie and recursing on the others keeps the stack shallow.
        let mut largest: &mut [SortItem] = &mut [];
        for mut tie in items
            .chunk_by_mut(|a, b| a[0] == b[0])
            .filter(|tie| tie.len() > 1)
        {
            // Keys that end within these seven bytes are equal.
            if tie[0][0] & 0xFF < 8 {
                tie.sort_unstable();
                continue;
            }
            if tie.len() > largest.len() {
                std::mem::swap(&mut tie, &mut largest);
            }
            sort_items(tie, spare, depth, key);
        }
        items = largest;
    }
}
