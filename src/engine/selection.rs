//! The records to keep, and their counts: collected in any order, read in input order.
//!
//! 1. Each thread adds the positions to keep through its own [`SelectionBuilder::writer`], and
//!    finishes the writer. Positions are numbered from 0 as *ordinals*, and partitioned by range.
//! 2. [`SelectionBuilder::build`] makes the [`Selection`].
//! 3. [`Selection::take`] says, for one batch after another, which records are kept. It loads one
//!    range at a time into an array, the *window*. A range that is too long for the window is
//!    partitioned again, so memory does not limit the number of records.

use std::ops::Range;

use super::memory_plan::RecordMemoryPlan;
use crate::batch::{BatchSelection, Position, PositionIndex};
use crate::error::Result;
use crate::memory::BufferPool;
use crate::spill::{PartitionWriter, Partitions, SpillQueue};
use crate::sys::Scratch;

/// A window of this many ordinals stays in the CPU cache.
const CACHE_SIZED_WINDOW: u64 = 1 << 16;

/// The kept ordinals of a range, partitioned into shorter ranges.
struct OrdinalPartitions<'s> {
    partitions: Partitions<'s>,
    ordinals: Range<u64>,
    /// Each partition has `2^shift` ordinals.
    shift: u32,
    fan_out: usize,
    window_bytes: usize,
    has_counts: bool,
}

/// A kept ordinal is stored as its offset in its range and, if counts are wanted, its count.
#[derive(Clone, Copy)]
struct KeptRowLayout {
    shift: u32,
    has_counts: bool,
}

impl KeptRowLayout {
    fn offset_len(self) -> usize {
        if self.shift <= 32 { 4 } else { 8 }
    }

    fn len(self) -> usize {
        self.offset_len() + if self.has_counts { 8 } else { 0 }
    }

    /// Empties `queue`, and calls `visit` with each ordinal's offset and count.
    fn read(
        self,
        queue: &mut SpillQueue,
        mut visit: impl FnMut(u64, u64) -> Result<()>,
    ) -> Result<()> {
        // A count that is not stored is an empty slice, which reads as 1.
        let number = |bytes: &[u8]| match *bytes {
            [a, b, c, d] => u32::from_ne_bytes([a, b, c, d]).into(),
            _ => bytes.try_into().map_or(1, u64::from_ne_bytes),
        };
        while let Some(block) = queue.pop()? {
            for entry in block.bytes().chunks_exact(self.len()) {
                let (offset, count) = entry.split_at(self.offset_len());
                visit(number(offset), number(count))?;
            }
        }
        Ok(())
    }
}

impl<'s> OrdinalPartitions<'s> {
    fn new(
        pool: &'s BufferPool,
        ordinals: Range<u64>,
        fan_out: usize,
        window_bytes: usize,
        has_counts: bool,
    ) -> Self {
        let len = ordinals.end - ordinals.start;
        let window = CACHE_SIZED_WINDOW.min(window_bytes as u64 / 16);
        let shift = len
            .div_ceil(fan_out as u64)
            .max(window)
            .next_power_of_two()
            .ilog2();
        let partitions = Partitions::new(pool, len.div_ceil(1 << shift) as usize);
        Self {
            partitions,
            ordinals,
            shift,
            fan_out,
            window_bytes,
            has_counts,
        }
    }

    fn layout(&self) -> KeptRowLayout {
        KeptRowLayout {
            shift: self.shift,
            has_counts: self.has_counts,
        }
    }

    fn writer(&self) -> OrdinalWriter<'_, 's> {
        OrdinalWriter {
            partitions: PartitionWriter::new(&self.partitions, ()),
            layout: self.layout(),
        }
    }

    /// The ranges in reverse order, to be pushed on a stack.
    fn into_ranges(self) -> impl Iterator<Item = OrdinalRange<'s>> {
        let layout = self.layout();
        let Self {
            ordinals, shift, ..
        } = self;
        self.partitions
            .into_queues()
            .enumerate()
            .rev()
            .map(move |(index, queue)| {
                let start = ordinals.start + ((index as u64) << shift);
                OrdinalRange {
                    ordinals: start..ordinals.end.min(start + (1 << shift)),
                    layout,
                    queue,
                }
            })
    }
}

struct OrdinalRange<'s> {
    ordinals: Range<u64>,
    layout: KeptRowLayout,
    queue: SpillQueue<'s>,
}

struct OrdinalWriter<'b, 's> {
    partitions: PartitionWriter<'b, 's, ()>,
    layout: KeptRowLayout,
}

impl OrdinalWriter<'_, '_> {
    /// `ordinal` is relative to the start of the first partition.
    #[inline(always)]
    fn keep(&mut self, ordinal: u64, count: u64) -> Result<()> {
        let KeptRowLayout { shift, has_counts } = self.layout;
        let offset = ordinal & ((1 << shift) - 1);
        let room = self
            .partitions
            .claim((ordinal >> shift) as usize, self.layout.len())?;
        if shift <= 32 {
            room[..4].copy_from_slice(&(offset as u32).to_ne_bytes());
        } else {
            room[..8].copy_from_slice(&offset.to_ne_bytes());
        }
        if has_counts && let Some(last) = room.last_chunk_mut() {
            *last = count.to_ne_bytes();
        }
        Ok(())
    }
}

pub struct SelectionBuilder<'s> {
    positions: PositionIndex,
    ordinals: OrdinalPartitions<'s>,
}

impl<'s> SelectionBuilder<'s> {
    /// A thread may fill `fan_out` partitions at once. A writer uses half of them, and the group-by
    /// the other half. The window takes all threads' work memory.
    pub fn new(
        pool: &'s BufferPool,
        positions: PositionIndex,
        plan: RecordMemoryPlan,
        has_counts: bool,
    ) -> Self {
        let window_bytes = plan.threads * plan.work_bytes;
        let ordinals = OrdinalPartitions::new(
            pool,
            0..positions.len(),
            plan.fan_out / 2,
            window_bytes,
            has_counts,
        );
        Self {
            positions,
            ordinals,
        }
    }

    pub fn writer(&self) -> SelectionWriter<'_, 's> {
        SelectionWriter {
            positions: &self.positions,
            ordinals: self.ordinals.writer(),
        }
    }

    /// Drops the ordinals, so that their temporary space can be used again.
    pub fn discard(self) -> Result<()> {
        for mut queue in self.ordinals.partitions.into_queues() {
            queue.discard()?;
        }
        Ok(())
    }

    pub fn build(self) -> Result<Selection<'s>> {
        Ok(Selection {
            fan_out: self.ordinals.fan_out,
            has_counts: self.ordinals.has_counts,
            window: Scratch::new(self.ordinals.window_bytes / 8)?,
            taken: 0,
            ranges: self.ordinals.into_ranges().collect(),
        })
    }
}

pub struct SelectionWriter<'b, 's> {
    positions: &'b PositionIndex,
    ordinals: OrdinalWriter<'b, 's>,
}

impl SelectionWriter<'_, '_> {
    #[inline(always)]
    pub fn keep(&mut self, position: Position, count: u64) -> Result<()> {
        self.ordinals
            .keep(self.positions.ordinal_of(position), count)
    }

    pub fn finish(self) -> Result<()> {
        self.ordinals.partitions.finish()
    }
}

pub struct Selection<'s> {
    /// A stack, with the next range on top.
    ranges: Vec<OrdinalRange<'s>>,
    fan_out: usize,
    has_counts: bool,
    /// The count of each ordinal of one range, or 0 if the ordinal is dropped.
    window: Scratch<u64>,
    /// How many ordinals of the window have been taken.
    taken: usize,
}

impl Selection<'_> {
    /// Sets `batch` to the selection of the next `ordinals` ordinals.
    pub fn take(&mut self, mut ordinals: usize, batch: &mut BatchSelection) -> Result<()> {
        batch.keep_none(0);
        while ordinals > 0 {
            if self.taken == self.window.len() {
                self.next_window()?;
            }
            let rest = &self.window[self.taken..];
            let counts = &rest[..ordinals.min(rest.len())];
            batch.is_kept.extend(counts.iter().map(|&count| count > 0));
            if self.has_counts {
                batch.counts.extend_from_slice(counts);
            }
            self.taken += counts.len();
            ordinals -= counts.len();
        }
        Ok(())
    }

    /// Loads the next range. If the range is too long, partitions it and leaves the window empty.
    fn next_window(&mut self) -> Result<()> {
        let OrdinalRange {
            ordinals,
            layout,
            mut queue,
        } = self.ranges.pop().expect("the ranges cover every ordinal");
        let window = &mut self.window;
        window.clear();
        self.taken = 0;
        if ordinals.end - ordinals.start <= window.capacity() as u64 {
            window.resize((ordinals.end - ordinals.start) as usize, 0);
            return layout.read(&mut queue, |offset, count| {
                window[offset as usize] = count;
                Ok(())
            });
        }
        let finer = OrdinalPartitions::new(
            queue.pool(),
            ordinals,
            self.fan_out,
            window.capacity() * 8,
            layout.has_counts,
        );
        let mut writer = finer.writer();
        layout.read(&mut queue, |offset, count| writer.keep(offset, count))?;
        writer.partitions.finish()?;
        self.ranges.extend(finer.into_ranges());
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_too_long_for_the_window_are_partitioned_again() {
        let pool = BufferPool::new(256, 1024, 1 << 16, std::env::temp_dir()).unwrap();
        let mut positions = PositionIndex::default();
        positions.push(500..10_500);
        let builder = SelectionBuilder {
            positions,
            ordinals: OrdinalPartitions::new(&pool, 0..10_000, 3, 128, true),
        };
        let count_of = |position: u64| {
            if position.is_multiple_of(3) {
                position + 1
            } else {
                0
            }
        };
        let mut writer = builder.writer();
        for position in (500..10_500)
            .rev()
            .filter(|&position| count_of(position) > 0)
        {
            writer.keep(position, count_of(position)).unwrap();
        }
        writer.finish().unwrap();
        let mut selection = builder.build().unwrap();
        let mut batch = BatchSelection::default();
        for start in (500..10_500).step_by(125) {
            selection.take(125, &mut batch).unwrap();
            assert_eq!(
                batch.counts,
                Vec::from_iter((start..start + 125).map(count_of))
            );
            assert_eq!(
                batch.is_kept,
                Vec::from_iter(batch.counts.iter().map(|&count| count > 0))
            );
        }
    }
}
