//! A worker's chunk, where it stands, and how long it may be.

use parking_lot::{Mutex, MutexGuard};

use super::framing::PREAMBLE_LIMIT;
use crate::error::Result;
use crate::sys::Scratch;

#[derive(Clone, Copy, Debug)]
pub struct ChunkLimits {
    /// How much to read at once.
    pub usual: usize,
    /// The length of the reader thread's buffers.
    pub piece: usize,
    /// The length that every worker has room for. Only one at a time holds a longer chunk.
    pub worker_capacity: usize,
    pub longest_record: usize,
    /// The format may need a whole record to open an input.
    pub has_long_head: bool,
    pub max_records: usize,
    pub decoder_memory: usize,
}

impl ChunkLimits {
    /// A record's line end, or the separator and indent before it, is no part of its length.
    const FRAME: usize = 2;

    pub(super) fn too_long(&self) -> usize {
        (self.longest_record + Self::FRAME).max(self.worker_capacity) + 1
    }

    pub fn longest_chunk(&self) -> usize {
        // Binary formats' heads are short.
        self.too_long().max(if self.longest_record > 0 {
            PREAMBLE_LIMIT
        } else {
            0
        })
    }

    /// The most of an input's start that its format is shown.
    pub(super) fn longest_head(&self) -> usize {
        if self.has_long_head {
            self.longest_chunk()
        } else {
            PREAMBLE_LIMIT
        }
    }

    pub fn max_put_back(&self) -> usize {
        (self.longest_record / 8 + self.usual).max(self.longest_head())
    }
}

/// Where a chunk stands among the inputs.
#[derive(Clone, Copy, Debug, Default)]
pub struct ChunkPlace {
    pub input: usize,
    /// Of its first byte in the input, once that is decoded.
    pub offset: u64,
    /// Of its first byte, from 1.
    pub line: u64,
    /// The number of its first record within the input. Blank lines may take up numbers too.
    pub row: u64,
    pub records: usize,
    pub ends_input: bool,
    /// Where it can be read again, if the input is a plain file.
    pub file_offset: Option<u64>,
}

/// A worker's buffer, and the chunk that it holds.
pub struct Chunk<'s> {
    pub bytes: Scratch<u8>,
    pub place: ChunkPlace,

    long_turn: Option<MutexGuard<'s, ()>>,
}

impl<'s> Chunk<'s> {
    pub(super) fn new(limits: &ChunkLimits) -> Result<Self> {
        let bytes = Scratch::new(limits.worker_capacity)?;
        Ok(Self {
            bytes,
            place: ChunkPlace::default(),

            long_turn: None,
        })
    }

    /// Whether the worker must give back what it grew for this chunk before it takes another.
    pub fn is_long(&self) -> bool {
        self.long_turn.is_some()
    }

    pub fn clear(&mut self, limits: &ChunkLimits) -> Result<()> {
        self.bytes.clear();

        if self.is_long() {
            self.bytes = Scratch::new(limits.worker_capacity)?;
            self.long_turn = None;
        }
        Ok(())
    }

    /// Waits for `long_turn` if `len` bytes are more than every worker has room for.
    pub(super) fn make_room(
        &mut self,
        len: usize,
        limits: &ChunkLimits,
        long_turn: &'s Mutex<()>,
    ) -> Result<()> {
        if len > limits.worker_capacity && !self.is_long() {
            self.long_turn = Some(long_turn.lock());
            self.bytes.move_to(Scratch::new(limits.longest_chunk())?);
        }
        Ok(())
    }
}
