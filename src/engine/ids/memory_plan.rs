//! The memory plan of ID sets and ID counts.

use super::pack::GROUP;
use super::recent;

#[derive(Clone, Copy, Debug)]
pub struct IdMemoryPlan {
    pub threads: usize,
    /// How many partitions keys are routed to, not counting two for outliers. A power of two.
    pub fan_out: usize,
    /// A span of at most this many bits can be a bitmap slice.
    pub slice_bits: u32,
    /// Each thread's buffer for sorting, or for one slice (two if there are several layers).
    pub work_bytes: usize,
    /// How much of the buffer pool all slices together may take. Staged keys need the rest.
    pub slice_memory: usize,
}

impl IdMemoryPlan {
    /// How many blocks a thread holds outside the queues: one for each partition, and a few more.
    pub fn open_blocks(&self) -> usize {
        self.fan_out + 6
    }

    /// The bookkeeping for one layer's queues, allowing for a few levels of splitting.
    pub fn layer_bytes(&self) -> usize {
        self.fan_out * 512
    }

    /// A thread's memory besides its blocks.
    pub fn worker_bytes(&self) -> usize {
        self.work_bytes + self.work_bytes / 64 + (self.fan_out + 2) * GROUP * 8 + recent::MEMORY
    }
}
