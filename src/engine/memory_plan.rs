//! The memory plan of the group-by and the sorter, which use the same memory one after the other.

/// Memory that is used outside the buffer pool's queues.
#[derive(Clone, Copy, Debug)]
pub struct RecordMemoryPlan {
    pub threads: usize,
    /// How many partitions keys are divided into.
    pub fan_out: usize,
    /// For each thread's table or sort buffer.
    pub work_bytes: usize,
    /// Extra work memory, for all threads together, while no input is being read.
    pub extra_work_bytes: usize,
    /// Bytes taken from the buffer pool for the in-memory hash table.
    pub hash_table_bytes: usize,
}

impl RecordMemoryPlan {
    /// How many blocks a thread holds outside the queues: one for each partition, and a few more.
    pub fn open_blocks(&self) -> usize {
        self.fan_out + 6
    }

    /// Returns how many threads can work on entries of up to `longest` bytes, and the work bytes of
    /// each.
    ///
    /// A thread needs room to hold two entries, and to reassemble one from its blocks. The first
    /// thread reassembles in the memory that held a long record while the input was read.
    pub fn threads_for(&self, longest: usize) -> (usize, usize) {
        let total = self.threads * self.work_bytes + self.extra_work_bytes;
        let threads = (total / (4 * longest + 1)).clamp(1, self.threads);
        (threads, (total - (threads - 1) * longest) / threads)
    }
}
