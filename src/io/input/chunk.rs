//! A worker's chunk of records, its position in the inputs, and the limits on its size.

use parking_lot::{Mutex, MutexGuard};

use super::framing::PREAMBLE_LIMIT;
use crate::error::Result;
use crate::sys::Scratch;

/// Buffer sizes from the memory plan. All but `max_records` are in bytes.
#[derive(Clone, Copy, Debug)]
pub struct ChunkLimits {
    /// How much to read at once.
    pub read_len: usize,
    /// The length of each of the reader thread's buffers.
    pub reader_buffer_len: usize,
    /// The capacity of each worker's buffer. Only one worker at a time may hold a longer chunk.
    pub worker_capacity: usize,
    pub max_record_len: usize,
    /// The format may need to see a whole record before it can open an input.
    pub has_long_head: bool,
    pub max_records: usize,
    /// What the decompressor may use.
    pub decoder_memory: usize,
}

impl ChunkLimits {
    /// A record's length does not count its line end, or the separator and indent before it.
    const RECORD_OVERHEAD: usize = 2;

    /// The shortest length that is too long for a chunk of records.
    pub(super) fn overlong_len(&self) -> usize {
        (self.max_record_len + Self::RECORD_OVERHEAD).max(self.worker_capacity) + 1
    }

    /// The capacity of the one buffer for long chunks.
    pub fn max_chunk_len(&self) -> usize {
        // Binary formats have no long records, and their preambles are short.
        if self.max_record_len == 0 {
            self.overlong_len()
        } else {
            self.overlong_len().max(PREAMBLE_LIMIT)
        }
    }

    /// How many bytes from the start of an input its format may look at.
    pub(super) fn max_head_len(&self) -> usize {
        if self.has_long_head {
            self.max_chunk_len()
        } else {
            PREAMBLE_LIMIT
        }
    }

    /// How many bytes may be read past the end of a chunk, and kept for the next chunk.
    pub fn max_put_back(&self) -> usize {
        (self.max_record_len / 8 + self.read_len).max(self.max_head_len())
    }
}

/// A chunk's position in the inputs.
#[derive(Clone, Copy, Debug, Default)]
pub struct ChunkPlace {
    /// The index of the input.
    pub input: usize,
    /// The offset of the chunk in the decoded input.
    pub offset: u64,
    /// The line on which the chunk starts, counting from 1.
    pub line: u64,
    /// The number of the chunk's first record within the input. Blank lines may use up numbers.
    pub row: u64,
    pub records: usize,
    pub ends_input: bool,
    /// Where the chunk can be read again, if the input is a plain file.
    pub file_offset: Option<u64>,
}

/// A worker's buffer, and the chunk that it holds.
pub struct Chunk<'s> {
    pub bytes: Scratch<u8>,
    pub place: ChunkPlace,
    /// Held while the buffer is larger than [`ChunkLimits::worker_capacity`].
    long_chunk_guard: Option<MutexGuard<'s, ()>>,
}

impl<'s> Chunk<'s> {
    pub(super) fn new(limits: &ChunkLimits) -> Result<Self> {
        Ok(Self {
            bytes: Scratch::new(limits.worker_capacity)?,
            place: ChunkPlace::default(),
            long_chunk_guard: None,
        })
    }

    /// Whether the buffer has grown for a long record. If so, the worker must free all that it
    /// allocated for this chunk before it takes another.
    pub fn is_long(&self) -> bool {
        self.long_chunk_guard.is_some()
    }

    /// Empties the buffer. A long chunk's buffer shrinks, and another worker's may then grow.
    pub fn clear(&mut self, limits: &ChunkLimits) -> Result<()> {
        self.bytes.clear();
        if self.is_long() {
            self.bytes = Scratch::new(limits.worker_capacity)?;
            self.long_chunk_guard = None;
        }
        Ok(())
    }

    /// Grows the buffer if it cannot hold `len` bytes, after waiting for `long_chunk_lock`.
    pub(super) fn reserve(
        &mut self,
        len: usize,
        limits: &ChunkLimits,
        long_chunk_lock: &'s Mutex<()>,
    ) -> Result<()> {
        if len > limits.worker_capacity && !self.is_long() {
            self.long_chunk_guard = Some(long_chunk_lock.lock());
            self.bytes.move_to(Scratch::new(limits.max_chunk_len())?);
        }
        Ok(())
    }
}
