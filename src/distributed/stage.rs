//! The kinds of task.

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
    Reduce,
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
