//! A job's blocks of memory, and the temporary files that they spill to.

use std::io;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::MIB;
use super::temp_files::TempFiles;
use crate::error::{Error, Result};
use crate::sys::{Arena, BLOCK_HEADER_LEN, Block};

pub struct BufferPool {
    arena: Arena,
    pub temp_files: TempFiles,
    block_len: usize,
    /// How many blocks spill queues hold in memory. The plan counts blocks that are being filled
    /// or read separately.
    pub queued_blocks: AtomicUsize,
    max_queued_blocks: AtomicUsize,
}

impl BufferPool {
    /// A pool whose spill queues may hold `queue_bytes`, in a job whose memory cap is `cap`.
    pub fn new(block_len: usize, queue_bytes: usize, cap: usize, folder: PathBuf) -> Result<Self> {
        // Under a small cap, a huge page's rounding costs more than it saves.
        let small_page_bytes = if cap < 32 * MIB { cap } else { 4 * MIB };
        Ok(Self {
            arena: Arena::new(cap, block_len, small_page_bytes),
            temp_files: TempFiles::new(folder, block_len),
            block_len,
            queued_blocks: AtomicUsize::new(0),
            max_queued_blocks: AtomicUsize::new(queue_bytes / block_len),
        })
    }

    /// An empty block.
    pub fn block(&self) -> Result<Block<'_>> {
        let exhausted = || Error::Refused(io::Error::other("the memory plan was exceeded"));
        let page = self.arena.take()?.ok_or_else(exhausted)?;
        Ok(Block::new(page))
    }

    pub fn block_len(&self) -> usize {
        self.block_len
    }

    /// How many bytes a block can carry.
    pub fn payload(&self) -> usize {
        self.block_len - BLOCK_HEADER_LEN
    }

    /// The bytes that spill queues may hold in memory.
    pub fn capacity(&self) -> usize {
        self.max_queued_blocks.load(Relaxed) * self.block_len
    }

    /// Takes up to `bytes` from what queues may hold, until the reservation is dropped.
    pub fn reserve(&self, bytes: usize) -> Reservation<'_> {
        let blocks = take_up_to(&self.max_queued_blocks, bytes / self.block_len);
        Reservation {
            pool: self,
            blocks: blocks.into(),
        }
    }

    /// How many blocks the spill queues hold beyond their capacity.
    pub fn excess(&self) -> usize {
        self.queued_blocks
            .load(Relaxed)
            .saturating_sub(self.max_queued_blocks.load(Relaxed))
    }

    pub fn is_full(&self) -> bool {
        self.excess() > 0
    }

    pub fn spilled_bytes(&self) -> u64 {
        self.temp_files.bytes_written()
    }

    pub fn peak_temp_bytes(&self) -> u64 {
        self.temp_files.peak_bytes()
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
        self.pool.max_queued_blocks.fetch_add(blocks, Relaxed);
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        self.release(usize::MAX);
    }
}

/// Subtracts up to `wanted` from `counter`, and returns the amount subtracted.
fn take_up_to(counter: &AtomicUsize, wanted: usize) -> usize {
    let (Ok(before) | Err(before)) =
        counter.fetch_update(Relaxed, Relaxed, |left| Some(left.saturating_sub(wanted)));
    before.min(wanted)
}
