//! Deals entries out to parts by their keys.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;

use super::entry;
use super::in_memory::COST_PER_ENTRY;
use super::splitters::Splitters;
use crate::error::Result;
use crate::exec;
use crate::exec::Progress;
use crate::memory::BufferPool;
use crate::spill::{EntryBuffer, PartitionWriter, Partitions, SpillQueue};

/// Entries whose keys lie between two splitters.
pub struct Part<'s> {
    pub queue: SpillQueue<'s>,
    pub entries: u64,
    pub longest: usize,
}

impl Part<'_> {
    /// The memory that sorting it takes.
    pub fn cost(&self) -> u64 {
        self.queue.bytes() + self.entries * COST_PER_ENTRY as u64
    }
}

pub struct RangePartitioner<'s> {
    splitters: Splitters,
    parts: Partitions<'s>,
    entries: Mutex<Vec<u64>>,
    longest: AtomicUsize,
}

impl<'s> RangePartitioner<'s> {
    pub fn new(pool: &'s BufferPool, splitters: Splitters) -> Self {
        let (parts, entries) = (
            Partitions::new(pool, splitters.parts()),
            Mutex::new(vec![0; splitters.parts()]),
        );
        Self {
            splitters,
            parts,
            entries,
            longest: 0.into(),
        }
    }

    pub fn writer(&self) -> SortWriter<'_, 's> {
        SortWriter {
            partitioner: self,
            parts: PartitionWriter::new(&self.parts, ()),
            entries: vec![0; self.parts.len()],
            longest: 0,
        }
    }

    /// Deals out all of `part`.
    pub fn deal(&self, part: Part<'s>, threads: usize, progress: &Progress) -> Result<()> {
        let queue = Mutex::new(part.queue);
        exec::run(threads, progress, |worker| {
            let (mut writer, mut parcel) = (
                self.writer(),
                EntryBuffer::new(self.parts.pool(), part.longest)?,
            );
            while worker
                .check()
                .and_then(|()| queue.lock().pop_entries(&mut parcel))?
            {
                entry::all(parcel.bytes())
                    .try_for_each(|entry| writer.add(entry.key, &[entry.whole]))?;
            }
            writer.finish()
        })
    }

    pub fn bytes(&self) -> u64 {
        self.parts.bytes()
    }

    pub fn longest(&self) -> usize {
        self.longest.load(Relaxed)
    }

    pub fn into_parts(self) -> Vec<Part<'s>> {
        let (queues, longest) = (self.parts.into_queues(), self.longest.into_inner());
        queues
            .zip(self.entries.into_inner())
            .map(|(queue, entries)| Part {
                queue,
                entries,
                longest,
            })
            .collect()
    }
}

/// One thread's way into a sorter.
pub struct SortWriter<'d, 's> {
    partitioner: &'d RangePartitioner<'s>,
    parts: PartitionWriter<'d, 's, ()>,
    entries: Vec<u64>,
    longest: usize,
}

impl SortWriter<'_, '_> {
    #[inline(always)]
    pub fn push(&mut self, key: &[u8], record: &[u8], count: u64) -> Result<()> {
        entry::write(
            key,
            record,
            count,
            #[inline(always)]
            |parts| self.add(key, parts),
        )
    }

    #[inline(always)]
    fn add(&mut self, key: &[u8], entry: &[&[u8]]) -> Result<()> {
        let index = self.partitioner.splitters.part_of(key);
        self.entries[index] += 1;
        self.longest = self
            .longest
            .max(entry.iter().map(|piece| piece.len()).sum());
        self.parts.push(index, entry)
    }

    pub fn finish(self) -> Result<()> {
        self.partitioner
            .entries
            .lock()
            .iter_mut()
            .zip(self.entries)
            .for_each(|(total, more)| *total += more);
        self.partitioner.longest.fetch_max(self.longest, Relaxed);
        self.parts.finish()
    }
}
