//! Sorts one part by seven bytes of its keys at a time, skipping what they share.

use super::entry::{self, SortEntry};
use super::radix::sort_by_key;
use crate::error::Result;
use crate::key::{first_word, shared_prefix};
use crate::spill::SpillQueue;
use crate::sys::{Scratch, prefetch};

/// The bytes being sorted by, and a [`Spot`].
type Item = [u64; 2];

/// Where an entry starts and, if they fit in 16 bits each, its key's offset and length.
struct Spot(u64);

impl Spot {
    const KEY_UNKNOWN: u32 = u32::MAX;

    #[inline(always)]
    fn of(start: usize, entry: &SortEntry) -> Self {
        let offset = entry.key.as_ptr().addr() - entry.whole.as_ptr().addr();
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

/// An item and its place in the spare array.
pub const COST_PER_ENTRY: usize = 2 * size_of::<Item>();

pub struct InMemory {
    /// The items, the spare items, then the entries.
    memory: Scratch<Item>,
}

impl InMemory {
    pub fn new(bytes: usize) -> Result<Self> {
        Ok(Self {
            memory: Scratch::with_huge_pages(bytes.div_ceil(size_of::<Item>()) + 2, 1 << 14)?,
        })
    }

    pub fn release(&mut self) {
        self.memory.release(0);
    }

    /// Empties `queue`, which has `count` entries.
    pub fn sort(&mut self, queue: &mut SpillQueue, count: usize) -> Result<Sorted<'_>> {
        let len = queue.bytes() as usize;
        let (items, bytes) = self
            .memory
            .first_mut(2 * count + len.div_ceil(size_of::<Item>()))
            .split_at_mut(2 * count);
        let (items, spare) = items.split_at_mut(count);
        let bytes = &mut bytemuck::cast_slice_mut(bytes)[..len];
        queue.move_into(bytes)?;
        let bytes = &*bytes;
        entry::all(bytes)
            .zip(&mut *items)
            .fold(0, |start, (entry, item)| {
                item[1] = Spot::of(start, &entry).0;
                start + entry.whole.len()
            });
        sort_items(items, spare, 0, |spot| Spot(spot).key(bytes));
        Ok(Sorted { items, bytes })
    }
}

/// A part's entries in the order of their keys.
pub struct Sorted<'a> {
    items: &'a [Item],
    bytes: &'a [u8],
}

impl<'a> Iterator for Sorted<'a> {
    type Item = SortEntry<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<SortEntry<'a>> {
        if let Some(ahead) = self.items.get(8) {
            prefetch(self.bytes.as_ptr().wrapping_add(Spot(ahead[1]).start()));
            prefetch(
                self.bytes
                    .as_ptr()
                    .wrapping_add(Spot(ahead[1]).start() + 64),
            );
        }
        Some(entry::first(
            &self.bytes[Spot(self.items.split_off_first()?[1]).start()..],
        ))
    }
}

/// The numbers below `count` in the order of their keys, and in their own where those are equal.
pub fn order_of<'k>(count: usize, key: impl Fn(usize) -> &'k [u8] + Copy) -> Vec<usize> {
    let mut items: Vec<Item> = (0..count as u64).map(|number| [0, number]).collect();
    sort_items(&mut items, &mut vec![[0; 2]; count], 0, |number| {
        key(number as usize)
    });
    items.into_iter().map(|item| item[1] as usize).collect()
}

/// Sorts items whose keys share their first `depth` bytes. `key` finds one by an item's second half.
fn sort_items<'k>(
    mut items: &mut [Item],
    spare: &mut [Item],
    mut depth: usize,
    key: impl Fn(u64) -> &'k [u8] + Copy,
) {
    while items.len() > 1 {
        let rest = |item: &Item, depth: usize| &key(item[1])[depth..];
        let mut shared = rest(&items[0], depth);
        // The ends differ soonest if the input was sorted already.
        for item in items[items.len() - 1..].iter().chain(&items[1..]) {
            shared = &shared[..shared_prefix(shared, rest(item, depth))];
            if shared.is_empty() {
                break;
            }
        }
        depth += shared.len();
        for item in items.iter_mut() {
            // The last byte puts a key that ends here before one that goes on with zeros.
            let key = rest(item, depth);
            item[0] = (first_word(key) & !0xFF) | key.len().min(8) as u64;
        }
        sort_by_key(items, spare, |item| item[0]);
        depth += 7;
        // Looping on the largest tie and recursing on the others keeps the stack shallow.
        let mut largest: &mut [Item] = &mut [];
        for mut tie in items
            .chunk_by_mut(|a, b| a[0] == b[0])
            .filter(|tie| tie.len() > 1)
        {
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
