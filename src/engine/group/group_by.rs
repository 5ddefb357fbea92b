//! The group-by and its writers.
//!
//! 1. Each thread takes a [`GroupBy::writer`].
//! 2. For each batch, the thread calls [`GroupByWriter::hash`], and then [`GroupBy::admit`] in
//!    batch order. An admitted batch goes to [`GroupByWriter::select`], and any other batch to
//!    [`GroupByWriter::defer`].
//! 3. Each thread finishes its writer. [`GroupBy::end_run`] allows another run from step 1.
//! 4. If any batch was deferred, [`GroupBy::select_deferred`] or [`GroupBy::for_each_group`]
//!    reduces the partitions.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use super::entry;
use super::in_memory_table::{AdmittedBatch, InMemoryTable, KeysByShard};
use super::merger::EntryMerger;
use super::reducer::PartitionReducer;
use super::state::{KeepPolicy, KeyState, Side};
use super::table::{SeededHasher, partition_of_hash};
use crate::batch::{Batch, BatchSelection, ByteColumn, PositionIndex};
use crate::engine::memory_plan::RecordMemoryPlan;
use crate::engine::selection::{Selection, SelectionBuilder, SelectionWriter};
use crate::error::Result;
use crate::exec::{self, Phase, Progress, Worker};
use crate::memory::{BufferPool, Reservation};
use crate::spill::{EntryBuffer, PartitionWriter, Partitions, Shrink, SpillQueue};

pub struct GroupBy<'s> {
    plan: RecordMemoryPlan,
    policy: KeepPolicy,
    partitions: Partitions<'s>,
    longest_key: AtomicUsize,
    hasher: SeededHasher,
    table: Option<InMemoryTable>,
    /// Declared after `table`, so that the table is freed before its memory is given back.
    table_memory: Reservation<'s>,
    has_deferred: AtomicBool,
}

impl<'s> GroupBy<'s> {
    /// With `hash_table_bytes`, records are selected as they arrive, by an in-memory hash table of
    /// that size. That needs a policy that can stream.
    pub fn new(
        pool: &'s BufferPool,
        plan: RecordMemoryPlan,
        policy: KeepPolicy,
        hash_table_bytes: Option<usize>,
    ) -> Result<Self> {
        Ok(Self {
            plan,
            policy,
            partitions: Partitions::new(pool, plan.fan_out),
            longest_key: AtomicUsize::new(0),
            hasher: SeededHasher::random(),
            table_memory: pool.reserve(hash_table_bytes.map_or(0, |_| plan.hash_table_bytes)),
            table: hash_table_bytes
                .map(|bytes| InMemoryTable::new(bytes, plan.threads))
                .transpose()?,
            has_deferred: false.into(),
        })
    }

    pub fn writer(&self) -> Result<GroupByWriter<'_, 's>> {
        let compactor = GroupByCompactor {
            group_by: self,
            merger: EntryMerger::new(self.policy, self.plan.work_bytes)?,
        };
        Ok(GroupByWriter {
            group_by: self,
            hashes: Vec::new(),
            keys_by_shard: KeysByShard::default(),
            partitions: PartitionWriter::new(&self.partitions, compactor),
        })
    }

    /// Whether the in-memory table takes a batch. Must be called in batch order.
    pub fn admit(&self, keys: ByteColumn, worker: &Worker) -> Result<bool> {
        let is_admitted = match &self.table {
            Some(table) => table.admit(keys, worker)?,
            None => false,
        };
        self.has_deferred.fetch_or(!is_admitted, Relaxed);
        Ok(is_admitted)
    }

    pub fn has_deferred(&self) -> bool {
        self.has_deferred.load(Relaxed)
    }

    /// Whether there was an in-memory table and the keys outgrew it.
    pub fn has_overflowed(&self) -> bool {
        self.table.is_some() && self.has_deferred()
    }

    /// Prepares for another run of the thread pool, whose tasks are numbered from 0 again.
    pub fn end_run(&self) {
        if let Some(table) = &self.table {
            table.reset_sequencers();
        }
    }

    /// The in-memory table, until all of its keys have moved to the partitions.
    fn live_table(&self) -> Option<&InMemoryTable> {
        self.table.as_ref().filter(|table| !table.is_drained())
    }

    /// Selects the records to keep among the deferred ones, which are all in `positions`.
    /// `sample` is called with a random few of the kept keys.
    pub fn select_deferred(
        self,
        positions: PositionIndex,
        sample: impl Fn(&[u8]) + Sync,
        progress: &Progress,
    ) -> Result<Selection<'s>> {
        let policy = self.policy;
        let pool = self.partitions.pool();
        let selection = SelectionBuilder::new(pool, positions, self.plan, policy.has_counts);
        self.for_each_group(
            progress,
            || selection.writer(),
            #[inline(always)]
            |writer, partition, key, state| {
                if !policy.keeps(state) {
                    return Ok(());
                }
                if partition.is_multiple_of(32) {
                    sample(key);
                }
                writer.keep(state.position, state.count)
            },
            SelectionWriter::finish,
        )?;
        selection.build()
    }

    /// Calls `visit` once for each deferred key, with the key's partition and its merged state.
    /// Each thread makes its own `V` with `begin`, and finally passes it to `end`.
    pub fn for_each_group<V>(
        self,
        progress: &Progress,
        begin: impl Fn() -> V + Sync,
        visit: impl Fn(&mut V, usize, &[u8], KeyState) -> Result<()> + Sync,
        end: impl Fn(V) -> Result<()> + Sync,
    ) -> Result<()> {
        let partitions = &self.partitions;
        let longest_entry = self.longest_key.load(Relaxed) + entry::OVERHEAD;
        let (threads, work_bytes) = self.plan.threads_for(longest_entry);
        progress.begin(Phase::Compare, Some(partitions.bytes()));
        exec::run(threads, progress, |worker| {
            let mut visitor = begin();
            let mut reducer = PartitionReducer {
                buffer: EntryBuffer::new(partitions.pool(), longest_entry)?,
                merger: EntryMerger::new(self.policy, work_bytes)?,
                // The other half of the thread's open blocks is for the selection.
                fan_out: self.plan.fan_out / 2,
                worker,
            };
            while let Some(index) = worker.next_of(partitions.len())? {
                let queue = partitions.with(index, SpillQueue::take);
                let bytes = queue.bytes();
                reducer.reduce(queue, &mut |merger: &mut EntryMerger| {
                    merger.drain(|key, state| visit(&mut visitor, index, key, state))
                })?;
                progress.advance(bytes, bytes);
            }
            end(visitor)
        })
    }
}

/// One thread's writer to a [`GroupBy`].
pub struct GroupByWriter<'g, 's> {
    group_by: &'g GroupBy<'s>,
    hashes: Vec<u64>,
    keys_by_shard: KeysByShard,
    partitions: PartitionWriter<'g, 's, GroupByCompactor<'g, 's>>,
}

impl GroupByWriter<'_, '_> {
    /// A writer's memory for each record of a batch: the hash, and a copy of the hash with the
    /// record's index, grouped by shard.
    pub const BYTES_PER_RECORD: usize = 20;

    /// Hashes a batch's keys. This is a separate step so that it runs before any wait for a turn.
    #[inline(never)]
    pub fn hash(&mut self, keys: ByteColumn) {
        self.hashes.clear();
        self.hashes.extend(
            keys.iter()
                .map(|key| self.group_by.hasher.hash(key.unwrap_or_default())),
        );
    }

    /// Selects the records to keep from an admitted batch.
    #[inline(never)]
    pub fn select(
        &mut self,
        keys: ByteColumn,
        side: Side,
        selection: &mut BatchSelection,
        worker: &Worker,
    ) -> Result<()> {
        selection.keep_none(keys.len());
        let Some(table) = &self.group_by.table else {
            return Ok(());
        };
        let batch = AdmittedBatch {
            keys,
            hashes: &self.hashes,
            side,
        };
        table.select(
            &self.group_by.policy,
            batch,
            &mut self.keys_by_shard,
            &mut selection.is_kept,
            worker,
        )
    }

    /// Adds a batch's keys to the partitions, after any keys still in the in-memory table.
    #[inline(never)]
    pub fn defer(&mut self, batch: &Batch, side: Side) -> Result<()> {
        let Self {
            group_by,
            partitions,
            ..
        } = self;
        let mut longest = 0;
        // `identity` only provides a place for the closure's attribute.
        let mut add_entry = std::convert::identity(
            #[inline(always)]
            |hash, key: &[u8], state| {
                longest = longest.max(key.len());
                let index = partition_of_hash(hash, group_by.plan.fan_out);
                entry::write(
                    key,
                    state,
                    #[inline(always)]
                    |parts| partitions.push(index, parts),
                )
            },
        );
        if let Some(table) = group_by.live_table() {
            while table
                .drain_next_shard(|key, state| add_entry(group_by.hasher.hash(key), key, state))?
            {
                group_by
                    .table_memory
                    .release(group_by.plan.hash_table_bytes / table.shards());
            }
        }
        for (index, (key, &hash)) in batch.keys.iter().zip(&self.hashes).enumerate() {
            if let Some(key) = key {
                let state = side.state(batch.position + index as u64, batch.payload(index));
                add_entry(hash, key, state)?;
            }
        }
        group_by.longest_key.fetch_max(longest, Relaxed);
        Ok(())
    }

    /// Like [`defer`](Self::defer), for encoded entries from another group-by.
    pub fn defer_entries(&mut self, mut entries: &[u8]) -> Result<()> {
        let group_by = self.group_by;
        let mut longest = 0;
        while let Some((key, encoded)) = entry::take_encoded(&mut entries) {
            let index = partition_of_hash(group_by.hasher.hash(key), group_by.plan.fan_out);
            self.partitions.push(index, &[encoded])?;
            longest = longest.max(key.len());
        }
        group_by.longest_key.fetch_max(longest, Relaxed);
        Ok(())
    }

    pub fn finish(self) -> Result<()> {
        self.partitions.finish()?;
        Ok(())
    }
}

/// Shrinks a partition by merging the entries of equal keys.
struct GroupByCompactor<'g, 's> {
    group_by: &'g GroupBy<'s>,
    merger: EntryMerger,
}

impl Shrink for GroupByCompactor<'_, '_> {
    fn shrink(&mut self, index: usize) -> Result<bool> {
        let Self { group_by, merger } = self;
        // The in-memory table uses the merger's memory for as long as the table exists.
        if group_by.live_table().is_some() {
            return Ok(false);
        }
        group_by.partitions.merge_repeats(index, |mut queue| {
            let mut merged = SpillQueue::new(queue.pool());
            let mut previous_continues = false;
            while let Some(block) = queue.pop()? {
                // An entry that spans several blocks is passed on unmerged.
                let is_in_long_entry = previous_continues || block.continues();
                previous_continues = block.continues();
                if is_in_long_entry {
                    merged.push_in_memory(block);
                    continue;
                }
                let mut entries = block.bytes();
                while !merger.merge(&mut entries)? {
                    drain_into(merger, &mut merged)?;
                }
            }
            drain_into(merger, &mut merged)?;
            Ok(merged)
        })
    }
}

fn drain_into(merger: &mut EntryMerger, queue: &mut SpillQueue) -> Result<()> {
    merger.drain(|key, state| {
        entry::write(key, state, |parts| {
            queue.append_spilling_if(parts, |_| false)
        })
    })
}
