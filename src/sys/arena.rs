//! One mapping, lent out in equal pages from its low end so that small jobs stay small.

use std::ops::{Deref, DerefMut};

use memmap2::{MmapOptions, MmapRaw};
use parking_lot::Mutex;

use super::scratch::{Advice, HUGE_PAGE, advise_pages};
use crate::error::{Error, Result};

pub struct Arena {
    mapping: MmapRaw,
    page_len: usize,
    free: Mutex<FreePages>,
}

struct FreePages {
    /// Offsets of pages that came back, the one most likely to be cached last.
    returned: Vec<usize>,
    untouched: usize,
}

impl Arena {
    /// Maps `len` bytes, with huge pages past the first `small` of them.
    pub fn new(len: usize, page_len: usize, small: usize) -> Result<Self> {
        let mapping = MmapOptions::new().len(len).no_reserve_swap().map_anon();
        let mapping = MmapRaw::from(mapping.map_err(Error::Refused)?);
        let small = small.next_multiple_of(HUGE_PAGE).min(len);
        // SAFETY: both ranges lie in the new mapping, and this advice keeps contents anyway.
        unsafe {
            advise_pages(mapping.as_mut_ptr(), small, Advice::SmallPages);
            advise_pages(mapping.as_mut_ptr().add(small), len - small, Advice::HugePages);
        }
        let free = Mutex::new(FreePages { returned: Vec::new(), untouched: 0 });
        Ok(Self { mapping, page_len, free })
    }

    /// A page with whatever its last user left in it, or `None` if all are out.
    pub fn take(&self) -> Option<Page<'_>> {
        let mut free = self.free.lock();
        let offset = free.returned.pop().or_else(|| {
            let offset = free.untouched;
            (offset + self.page_len <= self.mapping.len()).then(|| {
                free.untouched += self.page_len;
                offset
            })
        })?;
        // SAFETY: the range lies in the mapping, which is initialised and outlives the page, and
        // its offset is off the free list until the page is dropped.
        let bytes = unsafe {
            std::slice::from_raw_parts_mut(self.mapping.as_mut_ptr().add(offset), self.page_len)
        };
        Some(Page { bytes, arena: self })
    }
}

/// A piece of an [`Arena`], aligned to a cache line, which goes back when it is dropped.
pub struct Page<'a> {
    bytes: &'a mut [u8],
    arena: &'a Arena,
}

impl Drop for Page<'_> {
    fn drop(&mut self) {
        super::fence_copies();
        let offset =
            std::mem::take(&mut self.bytes).as_ptr().addr() - self.arena.mapping.as_ptr().addr();
        self.arena.free.lock().returned.push(offset);
    }
}

impl Deref for Page<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.bytes
    }
}

impl DerefMut for Page<'_> {
    fn deref_mut(&mut self) -> &mut [u8] {
        self.bytes
    }
}
