//! Reduces a partition to one state for each key, splitting it if its keys do not fit in memory.

use super::entry;
use super::merger::EntryMerger;
use super::table::{SeededHasher, partition_of_hash};
use crate::error::Result;
use crate::exec::Worker;
use crate::spill::{EntryBuffer, PartitionWriter, Partitions, SpillQueue};

pub struct PartitionReducer<'a, 's> {
    pub merger: EntryMerger,
    pub buffer: EntryBuffer<'s>,
    /// The maximum number of pieces in one split.
    pub fan_out: usize,
    pub worker: &'a Worker<'a>,
}

impl<'s> PartitionReducer<'_, 's> {
    /// Calls `drain` with filled mergers that together hold each key of `queue` once. `drain` must
    /// empty the merger.
    pub fn reduce(
        &mut self,
        mut queue: SpillQueue<'s>,
        drain: &mut impl FnMut(&mut EntryMerger) -> Result<()>,
    ) -> Result<()> {
        let total_bytes = queue.bytes();
        while queue.pop_entries(&mut self.buffer)? {
            self.worker.check()?;
            let mut entries = self.buffer.bytes();
            if self.merger.merge(&mut entries)? {
                continue;
            }
            // The table is full. Aim for pieces that will each fill half of it.
            let unmerged_bytes = entries.len();
            let merged_bytes = total_bytes - queue.bytes() - unmerged_bytes as u64;
            let wanted = (total_bytes * 2).div_ceil(merged_bytes.max(1)) as usize;
            let count = wanted.min(self.fan_out).max(2);
            for piece in self.split(queue, unmerged_bytes, count)?.into_queues() {
                self.reduce(piece, drain)?;
            }
            return Ok(());
        }
        drain(&mut self.merger)
    }

    /// Partitions, by a new hash, all that is left: the merger's table, the last `unmerged_bytes`
    /// of the buffer, and `queue`.
    fn split(
        &mut self,
        mut queue: SpillQueue<'s>,
        unmerged_bytes: usize,
        count: usize,
    ) -> Result<Partitions<'s>> {
        let pieces = Partitions::new(queue.pool(), count);
        let mut writer = PartitionWriter::new(&pieces, ());
        let hasher = SeededHasher::random();
        let piece_of = |key: &[u8]| partition_of_hash(hasher.hash(key), count);
        self.merger.drain(|key, state| {
            entry::write(key, state, |parts| writer.push(piece_of(key), parts))
        })?;
        let mut start = self.buffer.bytes().len() - unmerged_bytes;
        loop {
            let mut entries = &self.buffer.bytes()[start..];
            while let Some((key, encoded)) = entry::take_encoded(&mut entries) {
                writer.push(piece_of(key), &[encoded])?;
            }
            self.worker.check()?;
            if !queue.pop_entries(&mut self.buffer)? {
                break;
            }
            start = 0;
        }
        writer.finish()?;
        Ok(pieces)
    }
}
