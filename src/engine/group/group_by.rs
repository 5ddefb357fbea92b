//! The engine while keys are going in.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use super::entry;
use super::resident::{Admitted, Resident, Visits};
use super::resolve::Merger;
use super::state::{KeepPolicy, Side};
use super::table::{SeededHasher, group_of};
use crate::batch::{Batch, BatchSelection, ByteColumn};
use crate::engine::RecordMemoryPlan;
use crate::error::Result;
use crate::exec::Worker;
use crate::memory::{BufferPool, Reservation};
use crate::spill::{PartitionWriter, Partitions, Shrink, SpillQueue};

pub struct GroupBy<'s> {
    pub(super) shape: RecordMemoryPlan,
    pub(super) policy: KeepPolicy,
    pub(super) partitions: Partitions<'s>,
    pub(super) longest_key: AtomicUsize,
    hasher: SeededHasher,
    resident: Option<Resident>,
    /// Follows the table, so that the table is freed before its memory is given back.
    table_memory: Reservation<'s>,
    has_deferred: AtomicBool,
}

impl<'s> GroupBy<'s> {
    /// With `resident_bytes`, which needs a selection that can stream, it judges keys as they come.
    pub fn new(
        pool: &'s BufferPool,
        shape: RecordMemoryPlan,
        policy: KeepPolicy,
        resident_bytes: Option<usize>,
    ) -> Result<Self> {
        Ok(Self {
            shape,
            policy,
            partitions: Partitions::new(pool, shape.fan_out),
            longest_key: AtomicUsize::new(0),
            hasher: SeededHasher::random(),
            table_memory: pool.reserve(resident_bytes.map_or(0, |_| shape.table_bytes)),
            resident: resident_bytes
                .map(|bytes| Resident::new(bytes, shape.threads))
                .transpose()?,
            has_deferred: false.into(),
        })
    }

    pub fn writer(&self) -> Result<GroupByWriter<'_, 's>> {
        let compactor = Compactor {
            engine: self,
            merger: Merger::new(self.policy, self.shape.work_bytes)?,
        };
        Ok(GroupByWriter {
            engine: self,
            hashes: Vec::new(),
            visits: Visits::default(),
            partitioner: PartitionWriter::new(&self.partitions, compactor),
        })
    }

    /// Whether a chunk is for [`GroupByWriter::judge`] and not [`GroupByWriter::defer`]. Ask in chunk order.
    pub fn admit(&self, keys: ByteColumn, worker: &Worker) -> Result<bool> {
        let is_admitted = self
            .resident
            .as_ref()
            .map_or(Ok(false), |resident| resident.admit(keys, worker))?;
        self.has_deferred.fetch_or(!is_admitted, Relaxed);
        Ok(is_admitted)
    }

    pub fn has_deferred(&self) -> bool {
        self.has_deferred.load(Relaxed)
    }

    /// Whether it judged keys as they came until they no longer fitted.
    pub fn has_overflowed(&self) -> bool {
        self.resident.is_some() && self.has_deferred()
    }

    /// Readies it for another run of the thread pool, whose tasks are numbered from 0 again.
    pub fn end_run(&self) {
        if let Some(resident) = &self.resident {
            resident.reset_turns();
        }
    }
}

/// One thread's way into the engine.
pub struct GroupByWriter<'e, 's> {
    engine: &'e GroupBy<'s>,
    hashes: Vec<u64>,
    visits: Visits,
    partitioner: PartitionWriter<'e, 's, Compactor<'e, 's>>,
}

impl GroupByWriter<'_, '_> {
    /// Its memory for each record of a batch: a hash, and the hash and an index again by shard.
    pub const BYTES_PER_RECORD: usize = 20;

    /// Comes first for every chunk, before it waits for any turn.
    pub fn hash(&mut self, keys: ByteColumn) {
        self.hashes.clear();
        self.hashes.extend(
            keys.iter()
                .map(|key| self.engine.hasher.hash(key.unwrap_or_default())),
        );
    }

    /// Selects the records to write, of a batch that was admitted.
    pub fn select(
        &mut self,
        keys: ByteColumn,
        side: Side,
        selection: &mut BatchSelection,
        worker: &Worker,
    ) -> Result<()> {
        selection.keep_none(keys.len());
        let (engine, chunk) = (
            self.engine,
            Admitted {
                keys,
                hashes: &self.hashes,
                side,
            },
        );
        engine.resident.as_ref().map_or(Ok(()), |resident| {
            resident.judge(
                &engine.policy,
                chunk,
                &mut self.visits,
                &mut selection.is_kept,
                worker,
            )
        })
    }

    /// Keeps the keys until the input has ended.
    pub fn defer(&mut self, batch: &Batch, side: Side) -> Result<()> {
        let Self {
            engine,
            partitioner,
            ..
        } = self;
        let mut longest = 0;
        let mut stage = std::convert::identity(
            #[inline(always)]
            |hash, key: &[u8], state| {
                longest = longest.max(key.len());
                let index = group_of(hash, engine.shape.fan_out);
                entry::write(
                    key,
                    state,
                    #[inline(always)]
                    |parts| partitioner.push(index, parts),
                )
            },
        );
        if let Some(resident) = engine
            .resident
            .as_ref()
            .filter(|resident| !resident.is_gone())
        {
            while resident.give_up_shard(|key, state| stage(engine.hasher.hash(key), key, state))? {
                engine
                    .table_memory
                    .release(engine.shape.table_bytes / resident.shards());
            }
        }
        for (index, (key, &hash)) in batch.keys.iter().zip(&self.hashes).enumerate() {
            if let Some(key) = key {
                stage(
                    hash,
                    key,
                    side.state(batch.position + index as u64, batch.payload(index)),
                )?;
            }
        }
        engine.longest_key.fetch_max(longest, Relaxed);
        Ok(())
    }

    /// Like [`defer`](Self::defer), for the entries that another engine has merged.
    pub fn defer_entries(&mut self, mut entries: &[u8]) -> Result<()> {
        let (
            Self {
                engine,
                partitioner,
                ..
            },
            mut before,
            mut longest,
        ) = (self, entries, 0);
        while let Some((key, _)) = entry::take(&mut entries) {
            let index = group_of(engine.hasher.hash(key), engine.shape.fan_out);
            partitioner.push(index, &[&before[..before.len() - entries.len()]])?;
            (before, longest) = (entries, longest.max(key.len()));
        }
        engine.longest_key.fetch_max(longest, Relaxed);
        Ok(())
    }

    pub fn finish(self) -> Result<()> {
        self.partitioner.finish().map(drop)
    }
}

/// Merges a partition's repeats instead of spilling them.
struct Compactor<'e, 's> {
    engine: &'e GroupBy<'s>,
    merger: Merger,
}

impl Shrink for Compactor<'_, '_> {
    fn shrink(&mut self, index: usize) -> Result<bool> {
        let Self { engine, merger } = self;
        // Until then the resident table has the merger's memory.
        if engine
            .resident
            .as_ref()
            .is_some_and(|resident| !resident.is_gone())
        {
            return Ok(false);
        }
        engine.partitions.merge_repeats(index, |mut queue| {
            let mut merged = SpillQueue::new(engine.partitions.pool());
            let pool = |merger: &mut Merger, merged: &mut SpillQueue| {
                merger.drain(|key, state| {
                    entry::write(key, state, |parts| {
                        merged.append_spilling_if(parts, |_| false)
                    })
                })
            };
            let mut in_long_entry = false;
            while let Some(block) = queue.pop()? {
                if std::mem::replace(&mut in_long_entry, block.continues()) || in_long_entry {
                    merged.keep(block);
                    continue;
                }
                let mut entries = block.bytes();
                while !merger.merge(&mut entries)? {
                    pool(merger, &mut merged)?;
                }
            }
            pool(merger, &mut merged).map(|()| merged)
        })
    }
}
