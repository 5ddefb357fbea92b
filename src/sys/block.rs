//! A page that is filled from the front, with ordinary stores or with streaming stores.

use std::marker::PhantomData;

use super::arena::Page;

/// The bytes before a block's payload, for use on disk. This is one cache line, so that the
/// payload is aligned like the page.
pub const BLOCK_HEADER_LEN: usize = 64;

pub struct Block<'a> {
    pub page: Page<'a>,
    /// The length of the payload.
    pub len: usize,
    pub continues: bool,
}

impl<'a> Block<'a> {
    pub fn new(page: Page<'a>) -> Self {
        Self {
            page,
            len: 0,
            continues: false,
        }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.page[BLOCK_HEADER_LEN..][..self.len]
    }

    /// Whether the block's last entry continues in the next block of its queue.
    pub fn continues(&self) -> bool {
        self.continues
    }

    #[inline(always)]
    pub fn room(&self) -> usize {
        self.page.len() - BLOCK_HEADER_LEN - self.len
    }

    /// Lengthens the block by `len` bytes for the caller to fill.
    #[inline(always)]
    pub fn extend(&mut self, len: usize) -> &mut [u8] {
        let start = BLOCK_HEADER_LEN + self.len;
        self.len += len;
        &mut self.page[start..][..len]
    }
}

/// A block that one thread can append to with streaming stores, which bypass the cache.
///
/// The thread that made such stores must issue a fence before anything else touches those bytes.
/// So this type cannot leave its thread, gives access only to bytes past the block's end, and
/// issues the fence before it gives the block up.
pub struct StreamingBlock<'a> {
    /// Declared first, so that it is dropped before the page goes back to the arena.
    fence: PendingFence,
    block: Block<'a>,
}

impl<'a> StreamingBlock<'a> {
    pub fn new(block: Block<'a>) -> Self {
        let fence = PendingFence {
            is_needed: false,
            not_send: PhantomData,
        };
        Self { fence, block }
    }

    #[inline(always)]
    pub fn room(&self) -> usize {
        self.block.room()
    }

    #[inline(always)]
    pub fn extend(&mut self, len: usize) -> &mut [u8] {
        // The length must never wrap back to bytes that have been streamed.
        assert!(len <= self.room());
        self.block.extend(len)
    }

    /// Appends `source` without reading the block into the cache, if the processor can.
    #[inline(always)]
    pub fn stream(&mut self, source: &[u8]) {
        let target = self.extend(source.len());
        #[cfg(target_arch = "x86_64")]
        if (target.as_ptr().addr() | target.len()).is_multiple_of(16) {
            let (targets, _) = target.as_chunks_mut::<16>();
            let (sources, _) = source.as_chunks::<16>();
            for (to, from) in targets.iter_mut().zip(sources) {
                let from = bytemuck::cast(*from);
                // SAFETY: `to` is 16 writable bytes, aligned as checked above, and SSE2 is part of
                // x86-64. Nothing touches these bytes again before the fence.
                unsafe { std::arch::x86_64::_mm_stream_si128(to.as_mut_ptr().cast(), from) };
            }
            self.fence.is_needed = true;
            return;
        }
        target.copy_from_slice(source);
    }

    pub fn finish(self) -> Block<'a> {
        drop(self.fence);
        self.block
    }
}

/// When dropped, orders this thread's streaming stores before whatever the thread does next.
struct PendingFence {
    is_needed: bool,
    not_send: PhantomData<*const ()>,
}

impl Drop for PendingFence {
    fn drop(&mut self) {
        if self.is_needed {
            #[cfg(target_arch = "x86_64")]
            // SAFETY: SSE is part of x86-64.
            unsafe {
                std::arch::x86_64::_mm_sfence();
            }
        }
    }
}
