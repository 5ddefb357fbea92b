//! A queue of blocks whose older end may be on disk.
//!
//! A pile holds entries that mean nothing to it. One that fits a block is never divided; a
//! longer one has blocks of its own. Either way a reader gets *parcels* of whole entries.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;

use byteorder::{ByteOrder, NativeEndian};

use crate::error::Result;
use crate::memory::Slot;
use crate::memory::{Block, BufferPool, HEADER};
use crate::sys::Scratch;

pub struct SpillQueue<'s> {
    pool: &'s BufferPool,
    on_disk: Chain,
    in_memory: VecDeque<Block<'s>>,
    bytes: u64,
}

/// Blocks on disk. Each one's header gives its length and the slot of the next.
#[derive(Clone, Copy, Default)]
struct Chain {
    blocks: usize,
    first: Slot,
    /// Set aside for the block after the last, so that writing it rewrites nothing.
    spare: Slot,
}

impl Chain {
    /// Reads `len` bytes of the first block, and steps past it.
    fn read_first<'s>(&mut self, pool: &'s BufferPool, len: usize) -> Result<Block<'s>> {
        let mut block = pool.block()?;
        pool.disk.read(self.first, &mut block.page[..len])?;
        let mut header = [0; 3];
        NativeEndian::read_u64_into(&block.page[..size_of_val(&header)], &mut header);
        (self.first, block.len, block.continues) = (header[0], header[1] as usize, header[2] != 0);
        self.blocks -= 1;
        Ok(block)
    }
}

impl<'s> SpillQueue<'s> {
    pub fn new(pool: &'s BufferPool) -> Self {
        Self {
            pool,
            on_disk: Chain::default(),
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

    /// Moves everything out, leaving this pile empty.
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

    /// Adds a block in memory, full store or not.
    pub fn keep(&mut self, block: Block<'s>) {
        self.pool.held.fetch_add(1, Relaxed);
        self.bytes += block.len as u64;
        self.in_memory.push_back(block);
    }

    /// Adds one entry made of `parts`, in memory unless that overfills the store.
    pub fn append(&mut self, parts: &[&[u8]]) -> Result<()> {
        self.append_spilling_if(parts, BufferPool::is_full)
    }

    /// Adds one entry made of `parts`, moving the pile to disk whenever `spill` says so.
    #[inline(always)]
    pub fn append_spilling_if(
        &mut self,
        parts: &[&[u8]],
        spill: impl Fn(&BufferPool) -> bool,
    ) -> Result<()> {
        let len: usize = parts.iter().map(|part| part.len()).sum();
        if let Some(last) = self.in_memory.back_mut().filter(|last| last.room() >= len) {
            parts
                .iter()
                .for_each(|part| last.extend(part.len()).copy_from_slice(part));
            self.bytes += len as u64;
            return Ok(());
        }
        self.append_in_new_blocks(parts, len, &spill)
    }

    fn append_in_new_blocks(
        &mut self,
        parts: &[&[u8]],
        len: usize,
        spill: &dyn Fn(&BufferPool) -> bool,
    ) -> Result<()> {
        // An entry is all in memory or all on disk.
        let mut spilling = spill(self.pool);
        if spilling {
            self.evict()?;
        }
        let mut block = self.pool.block()?;
        for mut part in parts.iter().copied() {
            while part.len() > block.room() {
                let (head, rest) = part.split_at(block.room());
                block.extend(head.len()).copy_from_slice(head);
                block.continues = true;
                self.keep(block);
                spilling |= spill(self.pool);
                if spilling {
                    self.evict()?;
                }
                (block, part) = (self.pool.block()?, rest);
            }
            block.extend(part.len()).copy_from_slice(part);
        }
        self.keep(block);
        // A short entry's block stays, for the next entries to share.
        if spilling && len > self.pool.payload() {
            self.evict()
        } else {
            Ok(())
        }
    }

    /// Writes the blocks that are in memory to disk.
    pub fn evict(&mut self) -> Result<()> {
        let disk = &self.pool.disk;
        while let Some(mut block) = self.pop_from_memory() {
            if self.on_disk.blocks == 0 {
                self.on_disk.first = disk.allocate()?;
                self.on_disk.spare = self.on_disk.first;
            }
            let next = disk.allocate()?;
            let header = [next, block.len as u64, block.continues.into()];
            NativeEndian::write_u64_into(&header, &mut block.page[..size_of_val(&header)]);
            disk.write(self.on_disk.spare, &block.page)?;
            self.on_disk.spare = next;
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
            self.pool.disk.free(slot)?;
            if self.on_disk.blocks == 0 {
                self.pool.disk.free(self.on_disk.spare)?;
            }
            Some(block)
        };
        self.bytes -= block.as_ref().map_or(0, |block| block.len as u64);
        Ok(block)
    }

    /// Empties the pile, so that its room on disk can be used again.
    pub fn discard(&mut self) -> Result<()> {
        while self.pop()?.is_some() {}
        Ok(())
    }

    /// Empties the pile into the start of `bytes`, and returns the rest of them.
    pub fn move_into<'b>(&mut self, mut bytes: &'b mut [u8]) -> Result<&'b mut [u8]> {
        while let Some(block) = self.pop()? {
            let filled;
            (filled, bytes) = bytes.split_at_mut(block.len);
            filled.copy_from_slice(block.bytes());
        }
        Ok(bytes)
    }

    /// Moves the oldest parcel into `parcel`, or returns false if there is none.
    pub fn pop_entries(&mut self, parcel: &mut EntryBuffer<'s>) -> Result<bool> {
        parcel.clear();
        while let Some(block) = self.pop()? {
            if parcel.add(block) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Shows `visit` about `count` parcels, spread evenly over the pile, and removes none.
    pub fn sample(
        &self,
        count: usize,
        parcel: &mut EntryBuffer<'s>,
        mut visit: impl FnMut(&[u8]),
    ) -> Result<()> {
        let stride = (self.blocks() / count).max(1);
        let (mut chain, mut due) = (self.on_disk, stride / 2);
        let (mut at_start, mut wanted) = (true, false);
        for index in 0..self.blocks() {
            if at_start {
                wanted = index >= due;
                due += if wanted { stride } else { 0 };
                parcel.clear();
            }
            let block = match index.checked_sub(self.on_disk.blocks) {
                None => chain.read_first(
                    self.pool,
                    if wanted {
                        self.pool.block_len()
                    } else {
                        HEADER
                    },
                )?,
                Some(index) => self.copy_of(&self.in_memory[index], wanted)?,
            };
            at_start = !block.continues;
            if wanted && parcel.add(block) {
                visit(parcel.bytes());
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
        self.in_memory.pop_front().inspect(|_| {
            self.pool.held.fetch_sub(1, Relaxed);
        })
    }
}

impl Drop for SpillQueue<'_> {
    fn drop(&mut self) {
        self.pool.held.fetch_sub(self.in_memory.len(), Relaxed);
    }
}

/// Whole entries from a pile: one block, or a long entry joined from several.
pub struct EntryBuffer<'s> {
    single: Option<Block<'s>>,
    joined: Scratch<u8>,
}

impl<'s> EntryBuffer<'s> {
    /// For piles whose entries have at most `longest` bytes.
    pub fn new(pool: &BufferPool, longest: usize) -> Result<Self> {
        let joined = if longest > pool.payload() {
            longest + pool.payload()
        } else {
            0
        };
        Ok(Self {
            single: None,
            joined: Scratch::new(joined)?,
        })
    }

    pub fn bytes(&self) -> &[u8] {
        self.single.as_ref().map_or(&self.joined, Block::bytes)
    }

    fn clear(&mut self) {
        self.single = None;
        self.joined.clear();
    }

    /// Returns whether `block` completes the parcel.
    fn add(&mut self, block: Block<'s>) -> bool {
        let complete = !block.continues;
        if complete && self.joined.is_empty() {
            self.single = Some(block);
        } else {
            self.joined.extend_from_slice(block.bytes());
        }
        complete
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
            may_hold in 0..40usize,
        ) {
            let pool = BufferPool::new(256, may_hold * 256, 1 << 16, std::env::temp_dir()).unwrap();
            let (mut queue, mut parcel) = (SpillQueue::new(&pool), EntryBuffer::new(&pool, 700).unwrap());
            let entries: Vec<_> = lens.iter().enumerate().map(|(i, &len)| vec![i as u8; len]).collect();
            for entry in &entries {
                let (head, tail) = entry.split_at(entry.len() / 3);
                queue.append(&[head, tail]).unwrap();
            }
            let mut sampled = Vec::new();
            queue.sample(5, &mut parcel, |bytes| sampled.push(bytes.to_vec())).unwrap();
            let mut parcels = Vec::new();
            while queue.pop_entries(&mut parcel).unwrap() {
                parcels.push(parcel.bytes().to_vec());
            }
            let runs: Vec<_> = parcels.iter().flat_map(|bytes| bytes.chunk_by(|a, b| a == b)).collect();
            prop_assert_eq!(runs, entries);
            prop_assert_eq!(sampled.is_empty(), lens.is_empty());
            prop_assert!(sampled.iter().all(|bytes| parcels.contains(bytes)));
        }
    }
}
