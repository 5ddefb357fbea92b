//! Spill queues that several threads fill at once, and what happens when memory runs out.
//!
//! Each thread makes a [`PartitionWriter`], adds entries, and calls [`PartitionWriter::finish`].
//! After that, [`Partitions::into_queues`] gives the queues to their readers.

use std::sync::atomic::{AtomicBool, AtomicIsize, AtomicU32, Ordering::Relaxed};

use parking_lot::Mutex;

use super::queue::SpillQueue;
use crate::error::Result;
use crate::memory::BufferPool;
use crate::sys::{Block, StreamingBlock, prefetch};

/// After a merge that frees too little, this many times its blocks are spilled without merging.
const MERGE_BACKOFF: isize = 32;

pub struct Partitions<'s> {
    pool: &'s BufferPool,
    queues: Vec<Mutex<SpillQueue<'s>>>,
    /// How many blocks each queue has in memory, to be read without the queue's lock.
    in_memory: Vec<AtomicU32>,
    /// Whether each partition's last merge freed enough to be worth repeating.
    merging_paid: Vec<AtomicBool>,
    /// In blocks. While this is negative, only partitions whose last merge paid are merged.
    merge_credit: AtomicIsize,
}

impl<'s> Partitions<'s> {
    pub fn new(pool: &'s BufferPool, count: usize) -> Self {
        Self {
            pool,
            queues: (0..count)
                .map(|_| Mutex::new(SpillQueue::new(pool)))
                .collect(),
            in_memory: (0..count).map(|_| AtomicU32::new(0)).collect(),
            merging_paid: (0..count).map(|_| AtomicBool::new(false)).collect(),
            merge_credit: AtomicIsize::new(0),
        }
    }

    pub fn pool(&self) -> &'s BufferPool {
        self.pool
    }

    pub fn len(&self) -> usize {
        self.queues.len()
    }

    pub fn bytes(&self) -> u64 {
        self.queues.iter().map(|queue| queue.lock().bytes()).sum()
    }

    /// Runs `change` on a partition's queue, under its lock.
    pub fn with<T>(&self, index: usize, change: impl FnOnce(&mut SpillQueue<'s>) -> T) -> T {
        let mut queue = self.queues[index].lock();
        let result = change(&mut queue);
        self.in_memory[index].store(queue.blocks_in_memory() as u32, Relaxed);
        result
    }

    pub fn into_queues(
        self,
    ) -> impl DoubleEndedIterator<Item = SpillQueue<'s>> + ExactSizeIterator {
        self.queues.into_iter().map(Mutex::into_inner)
    }

    /// Has `merge` take a partition's blocks that are in memory and put them back with fewer
    /// repeats, unless merging has not been paying. Returns whether a third was freed.
    pub fn merge_repeats(
        &self,
        index: usize,
        merge: impl FnOnce(SpillQueue<'s>) -> Result<SpillQueue<'s>>,
    ) -> Result<bool> {
        let blocks = self.with(index, |queue| queue.blocks_in_memory()) as isize;
        if !self.merging_paid[index].load(Relaxed)
            && self.merge_credit.fetch_add(blocks, Relaxed) < 0
        {
            return Ok(false);
        }
        let taken = self.with(index, SpillQueue::take_from_memory);
        let before = taken.bytes();
        let mut merged = merge(taken)?;
        let paid = merged.bytes() * 3 < before * 2;
        self.merging_paid[index].store(paid, Relaxed);
        if !paid {
            self.merge_credit
                .fetch_min(-blocks * MERGE_BACKOFF, Relaxed);
        }
        let shrank = paid && (merged.blocks() as isize) < blocks;
        self.with(index, |queue| {
            while let Some(block) = merged.pop()? {
                queue.push_in_memory(block);
            }
            Ok(shrank)
        })
    }

    /// Adds a partly filled block. One that is under half full is copied, so that many such blocks
    /// do not fill the pool.
    fn add_partial(&self, index: usize, block: Block<'s>) -> Result<()> {
        self.with(index, |queue| {
            if block.room() < block.bytes().len() {
                queue.push_in_memory(block);
                return Ok(());
            }
            queue.append_spilling_if(&[block.bytes()], |_| false)
        })
    }

    /// Keeps a partition from being chosen to shrink or spill, until it next changes.
    pub fn exempt_from_spilling(&self, index: usize) {
        self.in_memory[index].store(0, Relaxed);
    }

    /// Shrinks or spills the partitions with the most blocks in memory until the pool has room.
    fn make_room(&self, shrink: &mut impl Shrink) -> Result<()> {
        while self.pool.is_full() {
            let largest = self
                .in_memory
                .iter()
                .map(|blocks| blocks.load(Relaxed))
                .enumerate()
                .max_by_key(|&(_, blocks)| blocks);
            let Some((index, 1..)) = largest else { break };
            self.exempt_from_spilling(index);
            if !shrink.shrink(index)? {
                self.with(index, SpillQueue::evict)?;
            }
        }
        Ok(())
    }
}

/// An engine's way of making a partition smaller, which is better than spilling it.
pub trait Shrink {
    /// Memory is full. Returns false to have the partition spilled.
    fn shrink(&mut self, _index: usize) -> Result<bool> {
        Ok(false)
    }

    /// The partition has grown to `blocks` blocks.
    fn grown(&mut self, _index: usize, _blocks: usize) -> Result<()> {
        Ok(())
    }
}

impl Shrink for () {}

/// One thread's open block for each partition.
pub struct PartitionWriter<'p, 's, S> {
    partitions: &'p Partitions<'s>,
    open: Vec<Option<StreamingBlock<'s>>>,
    shrink: S,
}

impl<'p, 's, S: Shrink> PartitionWriter<'p, 's, S> {
    pub fn new(partitions: &'p Partitions<'s>, shrink: S) -> Self {
        Self {
            partitions,
            open: (0..partitions.len()).map(|_| None).collect(),
            shrink,
        }
    }

    /// Room in a partition for `len` bytes of whole entries, at most a block's payload.
    #[inline(always)]
    pub fn claim(&mut self, index: usize, len: usize) -> Result<&mut [u8]> {
        Ok(self.block_with_room(index, len)?.extend(len))
    }

    /// Adds whole entries, at most a block's payload, without bringing the block into the cache.
    #[inline(always)]
    pub fn stream(&mut self, index: usize, entries: &[u8]) -> Result<()> {
        self.block_with_room(index, entries.len())?.stream(entries);
        Ok(())
    }

    #[inline(always)]
    fn block_with_room(&mut self, index: usize, len: usize) -> Result<&mut StreamingBlock<'s>> {
        if self.open[index]
            .as_ref()
            .is_none_or(|block| block.room() < len)
        {
            self.open_block(index)?;
        }
        Ok(self.open[index].as_mut().expect("a block was just opened"))
    }

    /// Adds one entry of any length, made of `parts`.
    #[inline(always)]
    pub fn push(&mut self, index: usize, parts: &[&[u8]]) -> Result<()> {
        let len = parts.iter().map(|part| part.len()).sum();
        if len > self.partitions.pool.payload() {
            return self.partitions.with(index, |queue| queue.append(parts));
        }
        let mut room = self.claim(index, len)?;
        for part in parts {
            let (filled, rest) = room.split_at_mut(part.len());
            filled.copy_from_slice(part);
            room = rest;
        }
        // The partition's next entries will land here.
        prefetch(room.as_ptr().wrapping_add(64));
        prefetch(room.as_ptr().wrapping_add(128));
        Ok(())
    }

    #[cold]
    fn open_block(&mut self, index: usize) -> Result<()> {
        if let Some(full) = self.open[index].take() {
            let blocks = self.partitions.with(index, |queue| {
                queue.push_in_memory(full.finish());
                queue.blocks()
            });
            self.shrink.grown(index, blocks)?;
            self.partitions.make_room(&mut self.shrink)?;
        }
        self.open[index] = Some(StreamingBlock::new(self.partitions.pool.block()?));
        Ok(())
    }

    /// Hands the open blocks to their partitions.
    pub fn finish(mut self) -> Result<S> {
        for (index, block) in self.open.into_iter().enumerate() {
            if let Some(block) = block {
                self.partitions.add_partial(index, block.finish())?;
                self.partitions.make_room(&mut self.shrink)?;
            }
        }
        Ok(self.shrink)
    }
}
