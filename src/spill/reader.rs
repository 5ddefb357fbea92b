//! Reads a spill queue as a stream of bytes.

use bytemuck::Pod;

use super::queue::SpillQueue;
use crate::error::Result;
use crate::sys::Block;

pub struct QueueReader<'s> {
    pub queue: SpillQueue<'s>,
    block: Option<Block<'s>>,
    /// How much of `block` has been read.
    offset: usize,
}

impl<'s> QueueReader<'s> {
    pub fn new(queue: SpillQueue<'s>) -> Self {
        Self {
            queue,
            block: None,
            offset: 0,
        }
    }

    /// Gives `take` the next `len` bytes, in pieces. Returns false if the queue ends before that.
    #[inline]
    pub fn read(&mut self, mut len: usize, mut take: impl FnMut(&[u8])) -> Result<bool> {
        while len > 0 {
            self.block
                .take_if(|block| self.offset == block.bytes().len());
            if self.block.is_none() {
                self.block = self.queue.pop()?;
                self.offset = 0;
            }
            let Some(block) = &self.block else {
                return Ok(false);
            };
            let rest = &block.bytes()[self.offset..];
            let piece = &rest[..len.min(rest.len())];
            take(piece);
            self.offset += piece.len();
            len -= piece.len();
        }
        Ok(true)
    }

    #[inline]
    pub fn read_value<T: Pod>(&mut self) -> Result<Option<T>> {
        let mut value = T::zeroed();
        let mut filled = 0;
        let is_whole = self.read(size_of::<T>(), |piece| {
            bytemuck::bytes_of_mut(&mut value)[filled..][..piece.len()].copy_from_slice(piece);
            filled += piece.len();
        })?;
        Ok(is_whole.then_some(value))
    }
}
