//! A job as tasks for many machines. Running them and carrying their messages is the caller's part.
//!
//! `split` cuts the files into pieces, and `steps` has what each task does. A task is an ordinary
//! job on one file, whose keys come from messages or go into them.

mod cut;
mod id_dealer;
mod mail;
mod picker;
mod sample;
mod split;
mod steps;

use std::ops::Range;

pub use self::mail::{Inbox, Outbox};
pub use self::split::Split;
pub(crate) use self::steps::Task;

/// One kind of task. Task `n` of a stage gets message `n` from every task of the stage before.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Step {
    /// Samples a piece's keys, for [`Split::learn`].
    Sample,
    /// Sends a piece's distinct IDs to their parts.
    SendIds,
    /// Writes a part of the sorted IDs.
    WriteIds,
    /// Sends what a piece has of each key to the part of its hash.
    SendKeys,
    /// Tells each piece which of its records a part keeps.
    Judge,
    /// Writes a piece's kept records.
    WritePiece,
    /// Sends a piece's kept records to their parts.
    SendRecords,
    /// Writes a part of the sorted records.
    WriteSorted,
}

/// Tasks that can run side by side.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stage {
    /// What they do.
    pub step: Step,
    /// How many they are.
    pub tasks: usize,
    /// How many each one sends. With none, task `n` writes part `n` of the output.
    pub messages: usize,
}

/// Whole records of one file.
#[derive(Clone, Debug, PartialEq)]
struct Piece {
    /// Among the inputs, then the files to except, then those to intersect.
    file: usize,
    /// Empty for all of a file that cannot be cut.
    bytes: Range<u64>,
    /// Of its first byte, or 0 if that is not known.
    line: u64,
    is_first: bool,
    /// Its file's length and time of change, which must stay as they are.
    version: [u64; 2],
}
