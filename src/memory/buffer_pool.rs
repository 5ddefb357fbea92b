//! The blocks of a job and the disk behind them.

use std::io;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::MIB;
use super::temp_files::Disk;
use crate::error::{Error, Result};
use crate::sys::{Arena, Page, PageWriter};

/// One cache line, so that a block's payload is aligned like the block.
pub const HEADER: usize = 64;

pub struct BufferPool {
    arena: Arena,
    pub disk: Disk,
    block_len: usize,
    /// Blocks in piles. Those being filled or read are planned for apart from these.
    pub held: AtomicUsize,
    may_hold: AtomicUsize,
}

impl BufferPool {
    /// A store whose piles may hold `queue_bytes`, in a job whose memory cap is `cap`.
    pub fn new(block_len: usize, queue_bytes: usize, cap: usize, folder: PathBuf) -> Result<Self> {
        // Below a large budget, a huge page's rounding costs more than it saves.
        let small_pages = if cap < 32 * MIB { cap } else { 4 * MIB };
        Ok(Self {
            arena: Arena::new(cap, block_len, small_pages),
            disk: Disk::new(folder, block_len),
            block_len,
            held: AtomicUsize::new(0),
            may_hold: AtomicUsize::new(queue_bytes / block_len),
        })
    }

    /// An empty block.
    pub fn block(&self) -> Result<Block<'_>> {
        Ok(Block {
            page: self.page()?,
            len: 0,
            continues: false,
        })
    }

    pub fn open_block(&self) -> Result<OpenBlock<'_>> {
        Ok(OpenBlock {
            page: PageWriter::new(self.page()?),
            len: 0,
        })
    }

    fn page(&self) -> Result<Page<'_>> {
        let overdrawn = || Error::Refused(io::Error::other("the memory plan was exceeded"));
        self.arena.take()?.ok_or_else(overdrawn)
    }

    pub fn block_len(&self) -> usize {
        self.block_len
    }

    /// How many bytes a block can carry.
    pub fn payload(&self) -> usize {
        self.block_len - HEADER
    }

    /// The bytes that piles may hold in memory.
    pub fn capacity(&self) -> usize {
        self.may_hold.load(Relaxed) * self.block_len
    }

    /// Takes up to `bytes` from what queues may hold, until the reservation is dropped.
    pub fn reserve(&self, bytes: usize) -> Reservation<'_> {
        let blocks = take_up_to(&self.may_hold, bytes / self.block_len);
        Reservation {
            pool: self,
            blocks: blocks.into(),
        }
    }

    /// How many more blocks piles hold than they may.
    pub fn excess(&self) -> usize {
        self.held
            .load(Relaxed)
            .saturating_sub(self.may_hold.load(Relaxed))
    }

    pub fn is_full(&self) -> bool {
        self.excess() > 0
    }

    pub fn spilled_bytes(&self) -> u64 {
        self.disk.bytes_written()
    }

    pub fn peak_temp_bytes(&self) -> u64 {
        self.disk.peak_bytes()
    }
}

/// Memory that has been taken from the buffer pool for something else, such as a hash table.
pub struct Reservation<'p> {
    pool: &'p BufferPool,
    blocks: AtomicUsize,
}

impl Reservation<'_> {
    /// Gives `bytes` back early.
    pub fn release(&self, bytes: usize) {
        let blocks = take_up_to(&self.blocks, bytes / self.pool.block_len);
        self.pool.may_hold.fetch_add(blocks, Relaxed);
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        self.release(usize::MAX);
    }
}

/// Subtracts as much of `wanted` as `counter` has, and returns that.
fn take_up_to(counter: &AtomicUsize, wanted: usize) -> usize {
    let (Ok(before) | Err(before)) =
        counter.fetch_update(Relaxed, Relaxed, |left| Some(left.saturating_sub(wanted)));
    before.min(wanted)
}

/// A page of the arena, filled from the front.
pub struct Block<'s> {
    pub page: Page<'s>,
    pub len: usize,
    pub continues: bool,
}

impl Block<'_> {
    pub fn bytes(&self) -> &[u8] {
        &self.page[HEADER..][..self.len]
    }

    /// Whether the next block of its pile carries on with the same entry.
    pub fn continues(&self) -> bool {
        self.continues
    }

    #[inline(always)]
    pub fn room(&self) -> usize {
        self.page.len() - HEADER - self.len
    }

    /// Lengthens the block by `len` bytes for the caller to fill.
    #[inline(always)]
    pub fn extend(&mut self, len: usize) -> &mut [u8] {
        self.len += len;
        &mut self.page[HEADER + self.len - len..][..len]
    }
}

/// A block that one thread is filling.
pub struct OpenBlock<'s> {
    page: PageWriter<'s>,
    len: usize,
}

impl<'s> OpenBlock<'s> {
    #[inline(always)]
    pub fn room(&self) -> usize {
        self.page.len() - HEADER - self.len
    }

    /// Lengthens the block by `len` bytes for the caller to fill.
    #[inline(always)]
    pub fn extend(&mut self, len: usize) -> &mut [u8] {
        self.len += len;
        &mut self.page.tail_mut(HEADER + self.len - len)[..len]
    }

    /// Appends `bytes` without bringing the block into the cache.
    #[inline(always)]
    pub fn stream(&mut self, bytes: &[u8]) {
        self.page.stream(HEADER + self.len, bytes);
        self.len += bytes.len();
    }

    pub fn finish(self) -> Block<'s> {
        Block {
            page: self.page.finish(),
            len: self.len,
            continues: false,
        }
    }
}
