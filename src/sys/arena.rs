//! Memory that is lent out in equal pages, from the low end so that small jobs stay small.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use memmap2::{MmapOptions, MmapRaw};
use parking_lot::Mutex;

use super::scratch::{Advice, HUGE_PAGE, advise_pages};
use crate::error::{Error, Result};

/// Address space is taken in steps of this many bytes, since a scheduler may limit it.
const MAPPING_LEN: usize = 64 << 20;

pub struct Arena {
    page_len: usize,
    pages_per_mapping: usize,
    max_pages: usize,
    /// Huge pages are used only past this many bytes.
    small_len: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    mappings: Vec<MmapRaw>,
    /// The numbers of the pages that came back, the one most likely to be cached last.
    returned: Vec<usize>,
    /// The number of the first page that has never been lent.
    untouched: usize,
}

impl Arena {
    /// An arena of at most `len` bytes, with huge pages past the first `small_len` of them.
    pub fn new(len: usize, page_len: usize, small_len: usize) -> Self {
        Self {
            page_len,
            pages_per_mapping: len.min(MAPPING_LEN) / page_len,
            max_pages: len / page_len,
            small_len: small_len.next_multiple_of(HUGE_PAGE),
            state: Mutex::default(),
        }
    }

    /// A page with whatever its last user left in it, or `None` if all are out.
    pub fn take(&self) -> Result<Option<Page<'_>>> {
        let mut state = self.state.lock();
        let number = match state.returned.pop() {
            Some(number) => number,
            None if state.untouched == self.max_pages => return Ok(None),
            None => {
                if state.untouched.is_multiple_of(self.pages_per_mapping) {
                    let mapping = self.map(state.untouched * self.page_len)?;
                    state.mappings.push(mapping);
                }
                state.untouched += 1;
                state.untouched - 1
            }
        };
        let mapping = &state.mappings[number / self.pages_per_mapping];
        let offset = number % self.pages_per_mapping * self.page_len;
        // SAFETY: the range lies in the mapping, which is initialised and lives as long as the
        // arena, and the page's number is off the free list until the page is dropped.
        let bytes = unsafe {
            std::slice::from_raw_parts_mut(mapping.as_mut_ptr().add(offset), self.page_len)
        };
        Ok(Some(Page {
            bytes,
            number,
            arena: self,
        }))
    }

    /// Maps the pages that follow the first `start` bytes of the arena.
    #[cold]
    fn map(&self, start: usize) -> Result<MmapRaw> {
        let len = self.pages_per_mapping * self.page_len;
        let mapping = MmapOptions::new().len(len).no_reserve_swap().map_anon();
        let mapping = MmapRaw::from(mapping.map_err(Error::Refused)?);
        let small = self.small_len.saturating_sub(start).min(len);
        // SAFETY: both ranges lie in the new mapping, and this advice keeps contents anyway.
        unsafe {
            advise_pages(mapping.as_mut_ptr(), small, Advice::SmallPages);
            advise_pages(
                mapping.as_mut_ptr().add(small),
                len - small,
                Advice::HugePages,
            );
        }
        Ok(mapping)
    }
}

/// A piece of an [`Arena`], aligned to a cache line, which goes back when it is dropped.
pub struct Page<'a> {
    bytes: &'a mut [u8],
    number: usize,
    arena: &'a Arena,
}

impl Drop for Page<'_> {
    fn drop(&mut self) {
        self.bytes = &mut [];
        self.arena.state.lock().returned.push(self.number);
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

/// A page that can be filled with streaming stores, which bypass the cache.
///
/// The thread that made such stores must issue a fence before anything else touches those bytes.
/// This type cannot leave its thread, and fences before it gives any access to the page.
pub struct PageWriter<'a> {
    // Declared first, so that it is dropped before the page goes back.
    fence: PendingFence,
    page: Page<'a>,
    /// Streaming stores that have had no fence all lie before this offset.
    streamed_end: usize,
}

impl<'a> PageWriter<'a> {
    pub fn new(page: Page<'a>) -> Self {
        Self {
            fence: PendingFence {
                is_needed: false,
                not_send: PhantomData,
            },
            page,
            streamed_end: 0,
        }
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.page.len()
    }

    /// The bytes from `offset` on.
    #[inline(always)]
    pub fn tail_mut(&mut self, offset: usize) -> &mut [u8] {
        if offset < self.streamed_end {
            self.fence.issue();
        }
        &mut self.page[offset..]
    }

    /// Copies `source` to `offset` without reading the target into the cache, if the processor can.
    #[inline(always)]
    pub fn stream(&mut self, offset: usize, source: &[u8]) {
        let target = &mut self.tail_mut(offset)[..source.len()];
        #[cfg(target_arch = "x86_64")]
        if (target.as_ptr().addr() | target.len()).is_multiple_of(16) {
            for (to, from) in target
                .as_chunks_mut::<16>()
                .0
                .iter_mut()
                .zip(source.as_chunks().0)
            {
                let from = bytemuck::cast::<[u8; 16], _>(*from);
                // SAFETY: `to` is 16 writable bytes, aligned as checked above, and SSE2 is part of
                // x86-64. The fence is noted below.
                unsafe { std::arch::x86_64::_mm_stream_si128(to.as_mut_ptr().cast(), from) };
            }
            self.fence.is_needed = true;
            self.streamed_end = offset + source.len();
            return;
        }
        target.copy_from_slice(source);
    }

    pub fn finish(self) -> Page<'a> {
        drop(self.fence);
        self.page
    }
}

/// Orders this thread's streaming stores before whatever it does next, at the latest on drop.
struct PendingFence {
    is_needed: bool,
    not_send: PhantomData<*const ()>,
}

impl PendingFence {
    fn issue(&mut self) {
        if std::mem::take(&mut self.is_needed) {
            #[cfg(target_arch = "x86_64")]
            // SAFETY: SSE is part of x86-64.
            unsafe {
                std::arch::x86_64::_mm_sfence();
            }
        }
    }
}

impl Drop for PendingFence {
    fn drop(&mut self) {
        self.issue();
    }
}
