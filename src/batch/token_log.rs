//! The batches that are to be read again, in input order.

use std::ops::Range;

use parking_lot::{Mutex, MutexGuard};

use super::position::{Position, PositionIndex};
use crate::error::Result;
use crate::memory::BufferPool;
use crate::spill::{QueueReader, SpillQueue};

/// The part of a token that has a fixed size, such as a byte range and a checksum.
pub type TokenWords = [u64; 9];

/// Lets a source yield a batch again. Only that source knows what is in it.
pub struct Token<'a> {
    pub words: TokenWords,
    /// Data that the source cannot read a second time, such as a pipe's.
    pub bytes: &'a [u8],
    /// The batch's length in the input, for reporting progress.
    pub input_bytes: u64,
}

pub struct TokenLog<'s>(Mutex<LoggedTokens<'s>>);

pub struct LoggedTokens<'s> {
    /// For each token: its words, the length of its bytes, and those bytes.
    reader: QueueReader<'s>,
    /// The length of the bytes that follow the words that were read last.
    pending_bytes: usize,
    positions: PositionIndex,
    input_bytes: u64,
}

impl<'s> TokenLog<'s> {
    pub fn new(pool: &'s BufferPool) -> Self {
        Self(Mutex::new(LoggedTokens {
            reader: QueueReader::new(SpillQueue::new(pool)),
            pending_bytes: 0,
            positions: PositionIndex::default(),
            input_bytes: 0,
        }))
    }

    /// Batches must be added in order, with none left out after the first.
    pub fn push(&self, positions: Range<Position>, token: Token) -> Result<()> {
        let mut log = self.0.lock();
        log.positions.push(positions);
        log.input_bytes += token.input_bytes;
        let len = token.bytes.len().to_ne_bytes();
        log.reader
            .queue
            .append(&[bytemuck::bytes_of(&token.words), &len, token.bytes])
    }

    /// The positions of all the logged batches.
    pub fn positions(&self) -> PositionIndex {
        self.0.lock().positions.clone()
    }

    pub fn input_bytes(&self) -> u64 {
        self.0.lock().input_bytes
    }

    pub fn discard(&self) -> Result<()> {
        self.0.lock().reader.queue.discard()
    }

    /// Locks the log, to read the next token.
    pub fn lock(&self) -> MutexGuard<'_, LoggedTokens<'s>> {
        self.0.lock()
    }
}

impl LoggedTokens<'_> {
    /// The next token's words. Call [`read_bytes`](Self::read_bytes) after this.
    pub fn read_words(&mut self) -> Result<Option<TokenWords>> {
        let words = self.reader.read_value()?;
        self.pending_bytes = self.reader.read_value()?.unwrap_or(0);
        Ok(words)
    }

    /// Appends the bytes of the token whose words were read last.
    pub fn read_bytes(&mut self, bytes: &mut Vec<u8>) -> Result<()> {
        self.reader
            .read(self.pending_bytes, |piece| bytes.extend_from_slice(piece))?;
        Ok(())
    }
}
