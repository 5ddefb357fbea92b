//! The memory that the sorter works in, and before it the engine for byte keys.

/// What is used besides the store's piles.
#[derive(Clone, Copy, Debug)]
pub struct RecordMemoryPlan {
    pub threads: usize,
    pub fan_out: usize,
    /// For each thread's table or sort buffer.
    pub work_bytes: usize,
    /// What the threads' work has in addition while no input is being read.
    pub late_bytes: usize,
    /// What the store does without, besides the threads' work, while there is a resident table.
    pub table_bytes: usize,
}

impl RecordMemoryPlan {
    /// A thread's blocks outside piles.
    pub fn open_blocks(&self) -> usize {
        self.fan_out + 6
    }

    /// The threads that can each join up an entry of `longest` bytes and hold two, and the work
    /// bytes of each. The first joins in the room that a long record had while being read.
    pub fn threads_for(&self, longest: usize) -> (usize, usize) {
        let total = self.threads * self.work_bytes + self.late_bytes;
        let threads = (total / (4 * longest + 1)).clamp(1, self.threads);
        (threads, (total - (threads - 1) * longest) / threads)
    }
}
