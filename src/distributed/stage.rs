//! The kinds of task.

/// One kind of task. Task `n` of a stage gets message `n` from every task of the stage before.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Step {
    /// Samples a piece's keys, for [`Split::learn`](super::Split::learn).
    Sample,
    /// Sends a piece's distinct IDs to their parts.
    SendIds,
    /// Writes a part of the sorted IDs.
    WriteIds,
    /// Sends a piece's distinct keys, with their positions and counts, to parts chosen by hash.
    SendKeys,
    /// Tells each piece which of its records a part keeps.
    Reduce,
    /// Writes a piece's kept records.
    WritePiece,
    /// Sends a piece's kept records to their parts.
    SendRecords,
    /// Writes a part of the sorted records.
    WriteSorted,
}

impl Step {
    /// Whether task `n` reads piece `n`. Otherwise it reads only messages.
    pub(super) fn reads_piece(self) -> bool {
        !matches!(self, Self::WriteIds | Self::Reduce | Self::WriteSorted)
    }
}

/// Tasks that can run side by side.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stage {
    /// What the tasks do.
    pub step: Step,
    /// The number of tasks.
    pub tasks: usize,
    /// How many messages each task sends. With none, task `n` writes part `n` of the output.
    pub messages: usize,
}
