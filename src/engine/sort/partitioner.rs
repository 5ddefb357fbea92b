//! Partitions entries by key range.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;

use super::entry;
use super::in_memory::COST_PER_ENTRY;
use super::splitters::Splitters;
use crate::engine::ranges::SharedQueue;
use crate::error::Result;
use crate::exec::{self, Progress};
use crate::memory::BufferPool;
use crate::spill::{EntryBuffer, PartitionWriter, Partitions, SpillQueue};

/// The entries whose keys lie between two splitters.
pub struct SortPartition<'s> {
    pub queue: SpillQueue<'s>,
    pub entries: u64,
    /// An upper bound: the longest entry in any partition of the same partitioner.
    pub longest_entry: usize,
}

impl SortPartition<'_> {
    /// The memory needed to sort the partition.
    pub fn sort_bytes(&self) -> u64 {
        self.queue.bytes() + self.entries * COST_PER_ENTRY as u64
    }
}

pub struct RangePartitioner<'s> {
    splitters: Splitters,
    partitions: Partitions<'s>,
    entry_counts: Mutex<Vec<u64>>,
    longest_entry: AtomicUsize,
}

impl<'s> RangePartitioner<'s> {
    pub fn new(pool: &'s BufferPool, splitters: Splitters) -> Self {
        Self {
            partitions: Partitions::new(pool, splitters.partitions()),
            entry_counts: Mutex::new(vec![0; splitters.partitions()]),
            longest_entry: 0.into(),
            splitters,
        }
    }

    pub fn writer(&self) -> SortWriter<'_, 's> {
        SortWriter {
            partitioner: self,
            partitions: PartitionWriter::new(&self.partitions, ()),
            entry_counts: vec![0; self.partitions.len()],
            longest_entry: 0,
        }
    }

    /// Adds every entry of `source`, on `threads` threads.
    pub fn add_all(
        &self,
        source: SortPartition<'s>,
        threads: usize,
        progress: &Progress,
    ) -> Result<()> {
        let queue = SharedQueue::new(source.queue);
        exec::run(threads, progress, |worker| {
            let mut writer = self.writer();
            let mut buffer = EntryBuffer::new(self.partitions.pool(), source.longest_entry)?;
            while queue.pop_entries(&mut buffer, worker)? {
                for entry in entry::all(buffer.bytes()) {
                    writer.add(entry.key, &[entry.encoded])?;
                }
            }
            writer.finish()
        })
    }

    pub fn bytes(&self) -> u64 {
        self.partitions.bytes()
    }

    pub fn longest_entry(&self) -> usize {
        self.longest_entry.load(Relaxed)
    }

    pub fn into_partitions(self) -> Vec<SortPartition<'s>> {
        let longest_entry = self.longest_entry.into_inner();
        self.partitions
            .into_queues()
            .zip(self.entry_counts.into_inner())
            .map(|(queue, entries)| SortPartition {
                queue,
                entries,
                longest_entry,
            })
            .collect()
    }
}

/// One thread's writer to a sorter.
pub struct SortWriter<'a, 's> {
    partitioner: &'a RangePartitioner<'s>,
    partitions: PartitionWriter<'a, 's, ()>,
    entry_counts: Vec<u64>,
    longest_entry: usize,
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

    /// Adds the encoded entry that `parts` make up.
    #[inline(always)]
    fn add(&mut self, key: &[u8], parts: &[&[u8]]) -> Result<()> {
        let index = self.partitioner.splitters.partition_of(key);
        self.entry_counts[index] += 1;
        let len = parts.iter().map(|part| part.len()).sum();
        self.longest_entry = self.longest_entry.max(len);
        self.partitions.push(index, parts)
    }

    pub fn finish(self) -> Result<()> {
        let partitioner = self.partitioner;
        for (total, count) in partitioner
            .entry_counts
            .lock()
            .iter_mut()
            .zip(self.entry_counts)
        {
            *total += count;
        }
        partitioner
            .longest_entry
            .fetch_max(self.longest_entry, Relaxed);
        self.partitions.finish()
    }
}
