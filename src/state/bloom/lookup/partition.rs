//! Partitioning entries by the slice of the filter that they need, and reading them back by slice.
//!
//! An entry is a fixed number of words, and starts with a key's hash.

use super::job_filter::JobFilter;
use crate::error::Result;
use crate::exec::{Phase, Progress};
use crate::spill::{PartitionWriter, Partitions};
use crate::state::bloom::geometry::Geometry;
use crate::state::bloom::slice::{FilterSlice, SliceRouter};

/// Writes each entry to the partition for its part of a slice.
pub struct SliceWriter<'w, 's> {
    writer: PartitionWriter<'w, 's, ()>,
    router: SliceRouter,
}

impl<'w, 's> SliceWriter<'w, 's> {
    /// `partitions` are equal parts of `slice`.
    fn new(geometry: &Geometry, partitions: &'w Partitions<'s>, slice: FilterSlice) -> Self {
        Self {
            writer: PartitionWriter::new(partitions, ()),
            router: SliceRouter::new(geometry, slice, partitions.len().ilog2()),
        }
    }

    /// For the first of the [`FilterSlice::passes`].
    pub fn first_pass(geometry: &Geometry, partitions: &'w Partitions<'s>) -> Self {
        // With one partition, there is no need to work out any of Guava's probes.
        let pass = if partitions.len() > 1 {
            FilterSlice::passes(geometry)[0]
        } else {
            FilterSlice::WHOLE
        };
        Self::new(geometry, partitions, pass)
    }

    #[inline(always)]
    pub fn push(&mut self, entry: &[u64]) -> Result<()> {
        let partition = self.router.part_of(entry);
        let room = self.writer.claim(partition, size_of_val(entry))?;
        for (bytes, word) in room.as_chunks_mut().0.iter_mut().zip(entry) {
            *bytes = word.to_ne_bytes();
        }
        Ok(())
    }

    pub fn finish(self) -> Result<()> {
        self.writer.finish()
    }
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
    /// In each of `passes`, gives `visit` each block of entries with its slice. In all but the last
    /// pass, `visit` also gets a writer for the entries that go on to the next.
    ///
    /// `partitions` are equal parts of the first pass.
    pub fn run(
        &self,
        mut partitions: Partitions<'s>,
        passes: &[FilterSlice],
        mut visit: impl FnMut(FilterSlice, &[u64], Option<&mut SliceWriter>) -> Result<()>,
    ) -> Result<()> {
        for (index, &pass) in passes.iter().enumerate() {
            let next_partitions = self.job.new_partitions();
            let mut next_writer = passes
                .get(index + 1)
                .map(|&next| SliceWriter::new(&self.job.geometry, &next_partitions, next));
            self.progress.begin(Phase::Recall, Some(partitions.bytes()));
            let slice_bits = self.job.filter.write().slice_bits_after(self.keys_to_add)?;
            self.visit_parts(partitions, pass, slice_bits, &mut |slice, entries| {
                visit(slice, entries, next_writer.as_mut())
            })?;
            next_writer.map_or(Ok(()), SliceWriter::finish)?;
            partitions = next_partitions;
        }
        Ok(())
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
            let parts = Partitions::new(self.job.pool, 1 << split_bits);
            let mut writer = SliceWriter::new(&self.job.geometry, &parts, slice);
            while let Some(block) = queue.pop()? {
                for entry in bytemuck::cast_slice(block.bytes()).chunks(self.entry_words) {
                    writer.push(entry)?;
                }
            }
            writer.finish()?;
            self.visit_parts(parts, slice, slice_bits, visit)?;
        }
        Ok(())
    }
}
