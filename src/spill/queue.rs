//! A queue of blocks whose older end may be on disk.
//!
//! A queue holds opaque entries. An entry that fits in a block is never divided, and a longer entry
//! has blocks of its own. Either way a reader gets whole entries, in an [`EntryBuffer`].

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;

use byteorder::{ByteOrder, NativeEndian};

use crate::error::Result;
use crate::memory::{BufferPool, TempSlot};
use crate::sys::{BLOCK_HEADER_LEN, Block, Scratch};

pub struct SpillQueue<'s> {
    pool: &'s BufferPool,
    on_disk: DiskChain,
    in_memory: VecDeque<Block<'s>>,
    bytes: u64,
}

/// Blocks on disk. A block's header has the next block's slot, its own length, and `continues`.
#[derive(Clone, Copy, Default)]
struct DiskChain {
    blocks: usize,
    first: TempSlot,
    /// Allocated in advance for the next block, so that adding a block rewrites no header.
    next_slot: TempSlot,
}

impl DiskChain {
    /// Reads `len` bytes of the first block, and steps past it.
    fn read_first<'s>(&mut self, pool: &'s BufferPool, len: usize) -> Result<Block<'s>> {
        let mut block = pool.block()?;
        pool.temp_files.read(self.first, &mut block.page[..len])?;
        let mut header = [0; 3];
        NativeEndian::read_u64_into(&block.page[..size_of_val(&header)], &mut header);
        let [next, payload_len, continues] = header;
        block.len = payload_len as usize;
        block.continues = continues != 0;
        self.first = next;
        self.blocks -= 1;
        Ok(block)
    }
}

impl<'s> SpillQueue<'s> {
    pub fn new(pool: &'s BufferPool) -> Self {
        Self {
            pool,
            on_disk: DiskChain::default(),
            in_memory: VecDeque::new(),
            bytes: 0,
        }
    }

    pub fn pool(&self) -> &'s BufferPool {
        self.pool
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn blocks(&self) -> usize {
        self.on_disk.blocks + self.in_memory.len()
    }

    pub fn blocks_in_memory(&self) -> usize {
        self.in_memory.len()
    }

    /// Moves everything out, leaving this queue empty.
    pub fn take(&mut self) -> Self {
        std::mem::replace(self, Self::new(self.pool))
    }

    /// Moves out the blocks that are in memory.
    pub fn take_from_memory(&mut self) -> Self {
        let mut taken = Self::new(self.pool);
        std::mem::swap(&mut taken.in_memory, &mut self.in_memory);
        taken.bytes = taken.in_memory.iter().map(|block| block.len as u64).sum();
        self.bytes -= taken.bytes;
        taken
    }

    /// Adds a block in memory, even if the pool is full.
    pub fn push_in_memory(&mut self, block: Block<'s>) {
        self.pool.queued_blocks.fetch_add(1, Relaxed);
        self.bytes += block.len as u64;
        self.in_memory.push_back(block);
    }

    /// Adds one entry made of `parts`, in memory unless the pool is full.
    pub fn append(&mut self, parts: &[&[u8]]) -> Result<()> {
        self.append_spilling_if(parts, BufferPool::is_full)
    }

    /// Adds one entry made of `parts`, moving the queue to disk whenever `should_spill` says so.
    #[inline(always)]
    pub fn append_spilling_if(
        &mut self,
        parts: &[&[u8]],
        should_spill: impl Fn(&BufferPool) -> bool,
    ) -> Result<()> {
        let len: usize = parts.iter().map(|part| part.len()).sum();
        if let Some(last) = self.in_memory.back_mut().filter(|last| last.room() >= len) {
            for part in parts {
                last.extend(part.len()).copy_from_slice(part);
            }
            self.bytes += len as u64;
            return Ok(());
        }
        self.append_in_new_blocks(parts, len, &should_spill)
    }

    fn append_in_new_blocks(
        &mut self,
        parts: &[&[u8]],
        len: usize,
        should_spill: &dyn Fn(&BufferPool) -> bool,
    ) -> Result<()> {
        // An entry is all in memory or all on disk.
        let mut is_spilling = should_spill(self.pool);
        if is_spilling {
            self.evict()?;
        }
        let mut block = self.pool.block()?;
        for mut part in parts.iter().copied() {
            while part.len() > block.room() {
                let (head, rest) = part.split_at(block.room());
                block.extend(head.len()).copy_from_slice(head);
                block.continues = true;
                self.push_in_memory(block);
                is_spilling |= should_spill(self.pool);
                if is_spilling {
                    self.evict()?;
                }
                block = self.pool.block()?;
                part = rest;
            }
            block.extend(part.len()).copy_from_slice(part);
        }
        self.push_in_memory(block);
        // A short entry's block stays, for the next entries to share.
        if is_spilling && len > self.pool.payload() {
            self.evict()?;
        }
        Ok(())
    }

    /// Writes the blocks that are in memory to disk.
    pub fn evict(&mut self) -> Result<()> {
        let files = &self.pool.temp_files;
        while let Some(mut block) = self.pop_from_memory() {
            if self.on_disk.blocks == 0 {
                self.on_disk.first = files.allocate()?;
                self.on_disk.next_slot = self.on_disk.first;
            }
            let next = files.allocate()?;
            let header = [next, block.len as u64, block.continues.into()];
            NativeEndian::write_u64_into(&header, &mut block.page[..size_of_val(&header)]);
            files.write(self.on_disk.next_slot, &block.page)?;
            self.on_disk.next_slot = next;
            self.on_disk.blocks += 1;
        }
        Ok(())
    }

    /// Removes the oldest block.
    pub fn pop(&mut self) -> Result<Option<Block<'s>>> {
        let block = if self.on_disk.blocks == 0 {
            self.pop_from_memory()
        } else {
            let slot = self.on_disk.first;
            let block = self.on_disk.read_first(self.pool, self.pool.block_len())?;
            self.pool.temp_files.free(slot)?;
            if self.on_disk.blocks == 0 {
                self.pool.temp_files.free(self.on_disk.next_slot)?;
            }
            Some(block)
        };
        self.bytes -= block.as_ref().map_or(0, |block| block.len as u64);
        Ok(block)
    }

    /// Empties the queue, so that its room on disk can be used again.
    pub fn discard(&mut self) -> Result<()> {
        while self.pop()?.is_some() {}
        Ok(())
    }

    /// Empties the queue into the start of `bytes`, and returns the rest of `bytes`.
    pub fn move_into<'b>(&mut self, mut bytes: &'b mut [u8]) -> Result<&'b mut [u8]> {
        while let Some(block) = self.pop()? {
            let (filled, rest) = bytes.split_at_mut(block.len);
            filled.copy_from_slice(block.bytes());
            bytes = rest;
        }
        Ok(bytes)
    }

    /// Moves the oldest block, or long entry, into `buffer`. Returns false if the queue is empty.
    pub fn pop_entries(&mut self, buffer: &mut EntryBuffer<'s>) -> Result<bool> {
        buffer.clear();
        while let Some(block) = self.pop()? {
            if buffer.add(block) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Gives `visit` about `count` buffers of entries from all over the queue, and removes nothing.
    pub fn sample(
        &self,
        count: usize,
        buffer: &mut EntryBuffer<'s>,
        mut visit: impl FnMut(&[u8]),
    ) -> Result<()> {
        let stride = (self.blocks() / count).max(1);
        let mut chain = self.on_disk;
        let mut next_sample = stride / 2;
        let mut starts_entry = true;
        let mut is_sampled = false;
        for index in 0..self.blocks() {
            if starts_entry {
                is_sampled = index >= next_sample;
                if is_sampled {
                    next_sample += stride;
                }
                buffer.clear();
            }
            let block = if let Some(index) = index.checked_sub(self.on_disk.blocks) {
                self.copy_of(&self.in_memory[index], is_sampled)?
            } else if is_sampled {
                chain.read_first(self.pool, self.pool.block_len())?
            } else {
                chain.read_first(self.pool, BLOCK_HEADER_LEN)?
            };
            starts_entry = !block.continues;
            if is_sampled && buffer.add(block) {
                visit(buffer.bytes());
            }
        }
        Ok(())
    }

    fn copy_of(&self, original: &Block, with_payload: bool) -> Result<Block<'s>> {
        let mut copy = self.pool.block()?;
        copy.continues = original.continues;
        if with_payload {
            copy.extend(original.len).copy_from_slice(original.bytes());
        }
        Ok(copy)
    }

    fn pop_from_memory(&mut self) -> Option<Block<'s>> {
        let block = self.in_memory.pop_front()?;
        self.pool.queued_blocks.fetch_sub(1, Relaxed);
        Some(block)
    }
}

impl Drop for SpillQueue<'_> {
    fn drop(&mut self) {
        self.pool
            .queued_blocks
            .fetch_sub(self.in_memory.len(), Relaxed);
    }
}

/// Whole entries from a queue: one block, or a long entry joined from several.
pub struct EntryBuffer<'s> {
    single: Option<Block<'s>>,
    joined: Scratch<u8>,
}

impl<'s> EntryBuffer<'s> {
    /// For queues whose entries have at most `longest` bytes.
    pub fn new(pool: &BufferPool, longest: usize) -> Result<Self> {
        let capacity = if longest > pool.payload() {
            longest + pool.payload()
        } else {
            0
        };
        Ok(Self {
            single: None,
            joined: Scratch::new(capacity)?,
        })
    }

    pub fn bytes(&self) -> &[u8] {
        self.single.as_ref().map_or(&self.joined, Block::bytes)
    }

    fn clear(&mut self) {
        self.single = None;
        self.joined.clear();
    }

    /// Returns whether `block` ends with a whole entry.
    fn add(&mut self, block: Block<'s>) -> bool {
        let is_complete = !block.continues;
        if is_complete && self.joined.is_empty() {
            self.single = Some(block);
        } else {
            self.joined.extend_from_slice(block.bytes());
        }
        is_complete
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded(64))]

        #[test]
        fn entries_come_back_whole_and_in_order(
            lens in prop::collection::vec(1..700usize, 0..200),
            blocks in 0..40usize,
        ) {
            let pool = BufferPool::new(256, blocks * 256, 1 << 16, std::env::temp_dir()).unwrap();
            let mut queue = SpillQueue::new(&pool);
            let mut buffer = EntryBuffer::new(&pool, 700).unwrap();
            let entries: Vec<_> =
                lens.iter().enumerate().map(|(i, &len)| vec![i as u8; len]).collect();
            for entry in &entries {
                let (head, tail) = entry.split_at(entry.len() / 3);
                queue.append(&[head, tail]).unwrap();
            }
            let mut sampled = Vec::new();
            queue.sample(5, &mut buffer, |bytes| sampled.push(bytes.to_vec())).unwrap();
            let mut popped = Vec::new();
            while queue.pop_entries(&mut buffer).unwrap() {
                popped.push(buffer.bytes().to_vec());
            }
            let runs: Vec<_> =
                popped.iter().flat_map(|bytes| bytes.chunk_by(|a, b| a == b)).collect();
            prop_assert_eq!(runs, entries);
            prop_assert_eq!(sampled.is_empty(), lens.is_empty());
            prop_assert!(sampled.iter().all(|bytes| popped.contains(bytes)));
        }
    }
}
