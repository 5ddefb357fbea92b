//! The positions to keep, and their counts: collected in any order, read in position order.
//!
//! They are partitioned by range, and one range at a time is laid out in an array. A range too
//! long for that is partitioned again, so their number is not bounded by memory.

use std::ops::Range;

use crate::engine::RecordMemoryPlan;
use crate::error::Result;
use crate::memory::BufferPool;
use crate::spill::{PartitionWriter, Partitions, SpillQueue};
use crate::sys::Scratch;

/// An array of so many counts stays in the cache.
const COMFORTABLE_WINDOW: u64 = 1 << 16;

/// Verdicts being collected for a range of positions.
pub struct SelectionBuilder<'s> {
    partitions: Partitions<'s>,
    positions: Range<u64>,
    shift: u32,
    fan_out: usize,
    window_bytes: usize,
    counts: bool,
}

/// A verdict is its position's offset in its range and, if counts are wanted, its count.
#[derive(Clone, Copy)]
struct Layout {
    shift: u32,
    counts: bool,
}

impl Layout {
    fn offset_len(self) -> usize {
        if self.shift <= 32 { 4 } else { 8 }
    }

    fn len(self) -> usize {
        self.offset_len() + if self.counts { 8 } else { 0 }
    }

    fn read(
        self,
        queue: &mut SpillQueue,
        mut visit: impl FnMut(u64, u64) -> Result<()>,
    ) -> Result<()> {
        let number = |bytes: &[u8]| match *bytes {
            [a, b, c, d] => u32::from_ne_bytes([a, b, c, d]).into(),
            _ => bytes.try_into().map_or(1, u64::from_ne_bytes),
        };
        while let Some(block) = queue.pop()? {
            for verdict in block.bytes().chunks_exact(self.len()) {
                let (offset, count) = verdict.split_at(self.offset_len());
                visit(number(offset), number(count))?;
            }
        }
        Ok(())
    }
}

impl<'s> SelectionBuilder<'s> {
    /// A voter has half of a thread's open blocks, and the verdicts are read in the threads' work.
    pub fn for_shape(
        pool: &'s BufferPool,
        positions: Range<u64>,
        shape: RecordMemoryPlan,
        counts: bool,
    ) -> Self {
        Self::new(
            pool,
            positions,
            shape.fan_out / 2,
            shape.threads * shape.work_bytes,
            counts,
        )
    }

    pub fn discard(self) -> Result<()> {
        self.partitions
            .into_queues()
            .try_for_each(|mut queue| queue.discard())
    }

    fn new(
        pool: &'s BufferPool,
        positions: Range<u64>,
        fan_out: usize,
        window_bytes: usize,
        counts: bool,
    ) -> Self {
        let len = positions.end - positions.start;
        let window = COMFORTABLE_WINDOW.min(window_bytes as u64 / 16);
        let shift = len
            .div_ceil(fan_out as u64)
            .max(window)
            .next_power_of_two()
            .ilog2();
        let partitions = Partitions::new(pool, len.div_ceil(1 << shift) as usize);
        Self {
            partitions,
            positions,
            shift,
            fan_out,
            window_bytes,
            counts,
        }
    }

    pub fn voter(&self) -> SelectionWriter<'_, 's> {
        let layout = Layout {
            shift: self.shift,
            counts: self.counts,
        };
        SelectionWriter {
            partitioner: PartitionWriter::new(&self.partitions, ()),
            first: self.positions.start,
            layout,
        }
    }

    /// The first range comes last.
    fn into_ranges(self) -> impl Iterator<Item = (Range<u64>, Layout, SpillQueue<'s>)> {
        let Self {
            positions,
            shift,
            counts,
            ..
        } = self;
        self.partitions
            .into_queues()
            .enumerate()
            .rev()
            .map(move |(index, queue)| {
                let start = positions.start + ((index as u64) << shift);
                (
                    start..positions.end.min(start + (1 << shift)),
                    Layout { shift, counts },
                    queue,
                )
            })
    }
}

pub struct SelectionWriter<'b, 's> {
    partitioner: PartitionWriter<'b, 's, ()>,
    first: u64,
    layout: Layout,
}

impl SelectionWriter<'_, '_> {
    #[inline(always)]
    pub fn keep(&mut self, position: u64, count: u64) -> Result<()> {
        let (Layout { shift, counts }, from_first) = (self.layout, position - self.first);
        let (index, offset) = (
            (from_first >> shift) as usize,
            from_first & ((1 << shift) - 1),
        );
        let room = self.partitioner.claim(index, self.layout.len())?;
        if shift <= 32 {
            room[..4].copy_from_slice(&(offset as u32).to_ne_bytes());
        } else {
            room[..8].copy_from_slice(&offset.to_ne_bytes());
        }
        if let Some(last) = room.last_chunk_mut().filter(|_| counts) {
            *last = count.to_ne_bytes();
        }
        Ok(())
    }

    pub fn finish(self) -> Result<()> {
        self.partitioner.finish()
    }
}

pub struct Selection<'s> {
    /// The next range is the last.
    ranges: Vec<(Range<u64>, Layout, SpillQueue<'s>)>,
    fan_out: usize,
    window: Scratch<u64>,
    window_start: u64,
}

impl<'s> Selection<'s> {
    pub fn new(ballots: SelectionBuilder<'s>) -> Result<Self> {
        let (window, fan_out) = (Scratch::new(ballots.window_bytes / 8)?, ballots.fan_out);
        Ok(Self {
            ranges: ballots.into_ranges().collect(),
            fan_out,
            window,
            window_start: 0,
        })
    }

    /// Makes `counts` the count of each position to keep, and 0 for each other. Each call's
    /// positions come after the last one's.
    pub fn take(&mut self, mut positions: Range<u64>, counts: &mut Vec<u64>) -> Result<()> {
        counts.clear();
        while !positions.is_empty() {
            let known = self
                .window
                .get((positions.start - self.window_start) as usize..)
                .unwrap_or_default();
            let len = known.len().min((positions.end - positions.start) as usize);
            counts.extend_from_slice(&known[..len]);
            positions.start += len as u64;
            if len == 0 {
                self.next_window()?;
            }
        }
        Ok(())
    }

    fn next_window(&mut self) -> Result<()> {
        let (range, layout, mut queue) =
            self.ranges.pop().expect("the ranges cover every position");
        let (len, window) = (range.end - range.start, &mut self.window);
        window.clear();
        self.window_start = range.start;
        if len <= window.capacity() as u64 {
            window.resize(len as usize, 0);
            return layout.read(&mut queue, |offset, count| {
                window[offset as usize] = count;
                Ok(())
            });
        }
        let finer = SelectionBuilder::new(
            queue.pool(),
            range.clone(),
            self.fan_out,
            window.capacity() * 8,
            layout.counts,
        );
        let mut voter = finer.voter();
        layout.read(&mut queue, |offset, count| {
            voter.keep(range.start + offset, count)
        })?;
        voter.finish()?;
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
        let ballots = SelectionBuilder::new(&pool, 0..10_000, 3, 128, true);
        let mut voter = ballots.voter();
        (0..10_000)
            .rev()
            .filter(|position| position % 3 == 0)
            .for_each(|position| voter.keep(position, position + 1).unwrap());
        voter.finish().unwrap();
        let (mut verdicts, mut counts) = (Selection::new(ballots).unwrap(), Vec::new());
        for start in (500..9900).step_by(130) {
            verdicts.take(start..start + 100, &mut counts).unwrap();
            let expected = (start..start + 100)
                .map(|position| if position % 3 == 0 { position + 1 } else { 0 });
            assert_eq!(counts, Vec::from_iter(expected));
        }
    }
}
