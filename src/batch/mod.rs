//! Records in batches: what every format yields, and what every engine and output takes.
//!
//! A [`BatchSource`] yields [`Batch`]es. An engine says which records of a batch are kept, in a
//! [`BatchSelection`], and a [`BatchSink`] takes the two together. If the engine cannot say yet,
//! the batch's [`Token`] goes into a [`TokenLog`], from which the source yields the batch again.

mod column;
pub mod position;
mod selection;
mod token_log;

use std::ops::Range;

pub use column::ByteColumn;
pub use position::{Position, PositionIndex};
pub use selection::BatchSelection;
pub use token_log::{Token, TokenLog};

use crate::error::Result;
use crate::exec::Worker;

/// Consecutive records of one input.
#[derive(Clone, Copy)]
pub struct Batch<'a> {
    /// The input's number within its source.
    pub input: usize,
    /// The first record's position. The other records have the positions after it.
    pub position: Position,
    /// How many positions the batch takes up. Blank and rejected rows leave some unused.
    pub position_count: usize,
    /// `None` marks a record that must be dropped, such as a repeated header. A keyless record that
    /// is kept has its position as its key.
    pub keys: ByteColumn<'a>,
    pub records: ByteColumn<'a>,
    /// For each record, a number that the group-by stores with its key. Empty if there are none.
    pub payloads: &'a [u64],
    pub null_lines: &'a [NullLine],
    /// The batch has a very long record. Buffers that grow for it must be freed afterwards.
    pub is_long: bool,
    pub origin: &'a dyn BatchOrigin,
}

impl Batch<'_> {
    pub fn positions(&self) -> Range<Position> {
        self.position..self.position + self.position_count as u64
    }

    #[inline(always)]
    pub fn payload(&self, index: usize) -> u64 {
        self.payloads.get(index).copied().unwrap_or(0)
    }

    /// Where a record is, for a message.
    #[cold]
    pub fn locate(&self, index: usize) -> String {
        self.origin
            .locate(self.records.get(index).unwrap_or_default())
    }
}

/// A line of an ID format that stands for a missing ID. It is not among a batch's records.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct NullLine {
    /// How many of the batch's IDs come before it.
    pub ids_before: u32,
    /// The line's index in the `nulls` option.
    pub text: u32,
}

/// What only a batch's source knows about it.
pub trait BatchOrigin {
    /// The file and line of one of the batch's records.
    fn locate(&self, record: &[u8]) -> String;

    /// What the source needs to yield the batch again. This may checksum the whole batch.
    fn token(&self) -> Token<'_>;
}

/// Yields batches to the workers of one run of the thread pool. Each batch is one task.
pub trait BatchSource: Sync {
    fn reader<'r>(&'r self, worker: &'r Worker) -> Result<Box<dyn BatchReader + 'r>>;
}

/// One worker's part of a [`BatchSource`].
pub trait BatchReader {
    /// Returns `None` at the end, or when a live pipe pauses.
    fn next(&mut self) -> Result<Option<Batch<'_>>>;

    /// Yields the next batch of `log` again. `in_order` is called with the batch's number of rows
    /// before any later batch is taken. Without `wants_keys`, the batch may lack its keys.
    fn next_logged(
        &mut self,
        log: &TokenLog,
        wants_keys: bool,
        in_order: &mut dyn FnMut(usize) -> Result<()>,
    ) -> Result<Option<Batch<'_>>>;
}

/// Takes batches from the workers of one run of the thread pool.
///
/// Sinks can be chained, since a sink that is a filter narrows the selection for those after it.
pub trait BatchSink: Sync {
    fn writer<'w>(&'w self, worker: &'w Worker) -> Result<Box<dyn BatchWriter + 'w>>;

    fn needs_keys(&self) -> bool {
        true
    }
}

/// One worker's part of a [`BatchSink`].
pub trait BatchWriter {
    fn write(&mut self, batch: &Batch, selection: &mut BatchSelection) -> Result<()>;

    fn finish(self: Box<Self>) -> Result<()> {
        Ok(())
    }
}
