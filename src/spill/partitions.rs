//! Piles that several threads fill at once, and what happens when memory runs out.

use std::sync::atomic::{AtomicBool, AtomicIsize, AtomicU32, Ordering::Relaxed};

use parking_lot::Mutex;

use super::queue::SpillQueue;
use crate::error::Result;
use crate::memory::{Block, BufferPool, OpenBlock};

/// Merging repeats that turn out not to be there may take one part in this many of the work.
const WASTE_ALLOWED: isize = 32;

pub struct Partitions<'s> {
    pool: &'s BufferPool,
    queues: Vec<Mutex<SpillQueue<'s>>>,
    /// Each pile's blocks in memory, to be read without its lock.
    in_memory: Vec<AtomicU32>,
    merging_paid: Vec<AtomicBool>,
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
    /// repeats, unless that has not been paying. Returns whether it freed a third of them.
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
                .fetch_min(-blocks * WASTE_ALLOWED, Relaxed);
        }
        let shrank = paid && (merged.blocks() as isize) < blocks;
        self.with(index, |queue| {
            while let Some(block) = merged.pop()? {
                queue.keep(block);
            }
            Ok(shrank)
        })
    }

    /// Adds a block that may be nearly empty, so that many such do not fill the store.
    fn add_partial(&self, index: usize, block: Block<'s>) -> Result<()> {
        self.with(index, |queue| {
            if block.room() < block.bytes().len() {
                queue.keep(block);
                return Ok(());
            }
            queue.append_spilling_if(&[block.bytes()], |_| false)
        })
    }

    /// Has others chosen to make room, until this partition next changes.
    pub fn pass_over(&self, index: usize) {
        self.in_memory[index].store(0, Relaxed);
    }

    /// Shrinks or spills the partitions with the most in memory until the store has room.
    fn relieve(&self, shrink: &mut impl Shrink) -> Result<()> {
        while self.pool.is_full() {
            let most = self
                .in_memory
                .iter()
                .map(|blocks| blocks.load(Relaxed))
                .enumerate()
                .max_by_key(|&(_, blocks)| blocks);
            let Some((index, 1..)) = most else { break };
            self.pass_over(index);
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

    /// The partition has grown to so many blocks.
    fn grown(&mut self, _index: usize, _blocks: usize) -> Result<()> {
        Ok(())
    }
}

impl Shrink for () {}

/// One thread's open block for each partition.
pub struct PartitionWriter<'p, 's, S> {
    partitions: &'p Partitions<'s>,
    open: Vec<Option<OpenBlock<'s>>>,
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
    fn block_with_room(&mut self, index: usize, len: usize) -> Result<&mut OpenBlock<'s>> {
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
        crate::sys::prefetch(room.as_ptr().wrapping_add(64));
        crate::sys::prefetch(room.as_ptr().wrapping_add(128));
        Ok(())
    }

    #[cold]
    fn open_block(&mut self, index: usize) -> Result<()> {
        if let Some(full) = self.open[index].take() {
            let blocks = self.partitions.with(index, |queue| {
                queue.keep(full.finish());
                queue.blocks()
            });
            self.shrink.grown(index, blocks)?;
            self.partitions.relieve(&mut self.shrink)?;
        }
        self.open[index] = Some(self.partitions.pool.open_block()?);
        Ok(())
    }

    /// Hands the open blocks to their partitions.
    pub fn finish(mut self) -> Result<S> {
        for (index, block) in self.open.into_iter().enumerate() {
            if let Some(block) = block {
                self.partitions.add_partial(index, block.finish())?;
                self.partitions.relieve(&mut self.shrink)?;
            }
        }
        Ok(self.shrink)
    }
}
