//! Partitioning entries by the slice of the filter that they need, and reading them back by slice.
//!
//! An entry is a fixed number of words, and starts with a key's hash.

use super::job_filter::JobFilter;
use crate::error::Result;
use crate::exec::{Phase, Progress};
use crate::spill::{PartitionWriter, Partitions};
use crate::state::bloom::slice::{FilterSlice, SliceRouter};

#[inline(always)]
pub fn push_entry(writer: &mut PartitionWriter<()>, partition: usize, entry: &[u64]) -> Result<()> {
    let (room, _) = writer.claim(partition, size_of_val(entry))?.as_chunks_mut();
    for (bytes, word) in room.iter_mut().zip(entry) {
        *bytes = word.to_ne_bytes();
    }
    Ok(())
}

/// Reads partitions back in slices that fit in memory. A partition whose slice is too large is
/// partitioned again.
pub struct SliceScan<'a, 's> {
    pub job: &'a JobFilter<'s>,
    pub progress: &'a Progress,
    pub entry_words: usize,
    /// The slices must still fit after this many keys have been added.
    pub keys_to_add: u64,
}

impl<'s> SliceScan<'_, 's> {
    /// Gives `visit` each block of entries with its slice. `partitions` are equal parts of `pass`.
    pub fn run(
        &self,
        partitions: Partitions<'s>,
        pass: FilterSlice,
        mut visit: impl FnMut(FilterSlice, &[u64]) -> Result<()>,
    ) -> Result<()> {
        self.progress.begin(Phase::Recall, Some(partitions.bytes()));
        let slice_bits = self.job.filter.write().slice_bits_after(self.keys_to_add)?;
        self.visit_parts(partitions, pass, slice_bits, &mut visit)
    }

    fn visit_parts(
        &self,
        partitions: Partitions<'s>,
        parent: FilterSlice,
        slice_bits: u32,
        visit: &mut impl FnMut(FilterSlice, &[u64]) -> Result<()>,
    ) -> Result<()> {
        let partition_bits = partitions.len().ilog2();
        for (index, mut queue) in partitions.into_queues().enumerate() {
            if queue.blocks() == 0 {
                continue;
            }
            let slice = parent.part(partition_bits, index as u64);
            if slice.bits >= slice_bits {
                while let Some(block) = queue.pop()? {
                    let len = block.bytes().len() as u64;
                    self.progress.advance(len, len);
                    visit(slice, bytemuck::cast_slice(block.bytes()))?;
                }
                continue;
            }

            let split_bits = (slice_bits - slice.bits).min(self.job.fan_bits);
            let router = SliceRouter::new(&self.job.geometry, slice, split_bits);
            let parts = Partitions::new(self.job.pool, 1 << split_bits);
            let mut writer = PartitionWriter::new(&parts, ());
            while let Some(block) = queue.pop()? {
                for entry in bytemuck::cast_slice(block.bytes()).chunks(self.entry_words) {
                    push_entry(&mut writer, router.part_of(entry), entry)?;
                }
            }
            writer.finish()?;
            self.visit_parts(parts, slice, slice_bits, visit)?;
        }
        Ok(())
    }
}
