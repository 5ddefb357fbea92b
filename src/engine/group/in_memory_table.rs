//! The in-memory hash table, which selects records as batches arrive, for as long as the keys fit.
//!
//! The table has shards, each behind a sequencer. Every batch visits the shards in the same order,
//! so batches follow each other as in a pipeline, and each shard meets its keys in input order.
//!
//! The order of calls:
//!
//! 1. [`InMemoryTable::admit`] for each batch, in batch order.
//! 2. [`InMemoryTable::select`] for each admitted batch, on any thread.
//! 3. Once a batch has been refused, [`InMemoryTable::drain_next_shard`] until no shard is left.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;

use super::state::{ALREADY_DECIDED, KeepPolicy, KeyState, Side};
use super::table::{COST_PER_KEY, KeyTable, MAX_BYTES, partition_of_hash};
use crate::batch::ByteColumn;
use crate::error::Result;
use crate::exec::{Sequencer, Worker};
use crate::memory::MIB;
use crate::sys::HUGE_PAGE;

/// More shards let more threads into the table at once, but every batch must visit them all, and
/// each visit moves a few cache lines between cores. Threads spend much of their time outside the
/// table, decoding and writing.
const MAX_SHARDS: usize = 32;

pub struct InMemoryTable {
    shards: Vec<TableShard>,
    /// The bytes left, if every key of every admitted batch turns out to be new.
    room: AtomicUsize,
    is_closed: AtomicBool,
    shards_left: AtomicUsize,
}

struct TableShard {
    sequencer: Sequencer,
    /// `None` once the shard has been given up. Until then the sequencer admits one thread at a
    /// time, so no thread waits for this lock.
    table: Mutex<Option<KeyTable>>,
}

/// The bytes that `keys` take in the table if they are all new.
fn max_cost(keys: ByteColumn) -> usize {
    keys.total_bytes() + keys.len() * COST_PER_KEY
}

impl InMemoryTable {
    pub fn new(bytes: usize, threads: usize) -> Result<Self> {
        let count = (threads * 2).clamp(4, MAX_SHARDS);
        // A shard also holds its old slots for a moment while they grow.
        let mut slack = bytes / count / 4;
        let mut small_page_bytes = usize::MAX;
        if bytes / count >= 16 * MIB {
            slack += count * HUGE_PAGE;
            small_page_bytes = MIB;
        }
        let room = (bytes - slack).min(MAX_BYTES);
        let new_shard = |_| {
            // Long keys can overfill a shard, which then moves to a larger allocation.
            let table = KeyTable::new(room / count, small_page_bytes)?;
            Ok(TableShard {
                sequencer: Sequencer::default(),
                table: Mutex::new(Some(table)),
            })
        };
        Ok(Self {
            shards: (0..count).map(new_shard).collect::<Result<_>>()?,
            room: room.into(),
            is_closed: false.into(),
            shards_left: count.into(),
        })
    }

    pub fn shards(&self) -> usize {
        self.shards.len()
    }

    /// Prepares for another run of the thread pool, whose tasks start from 0 again.
    pub fn reset_sequencers(&self) {
        for shard in &self.shards {
            shard.sequencer.reset();
        }
    }

    /// Whether every shard has been given up and freed.
    pub fn is_drained(&self) -> bool {
        self.shards_left.load(Relaxed) == 0
    }

    /// Reserves room for a batch's keys. After the first refusal, every batch is refused.
    pub fn admit(&self, keys: ByteColumn, worker: &Worker) -> Result<bool> {
        let take_room = || {
            self.room
                .fetch_update(Relaxed, Relaxed, |room| room.checked_sub(max_cost(keys)))
                .is_ok()
        };
        if self.is_closed.load(Relaxed) {
            return Ok(false);
        }
        if take_room() {
            return Ok(true);
        }
        // Earlier batches give back the room that they did not use when they leave the last shard.
        self.shards[self.shards.len() - 1].sequencer.wait(worker)?;
        let is_admitted = take_room();
        self.is_closed.store(!is_admitted, Relaxed);
        Ok(is_admitted)
    }

    /// Adds an admitted batch's keys, and sets `is_kept` for each record that is to be written.
    pub fn select(
        &self,
        policy: &KeepPolicy,
        batch: AdmittedBatch,
        by_shard: &mut KeysByShard,
        is_kept: &mut [bool],
        worker: &Worker,
    ) -> Result<()> {
        let AdmittedBatch { keys, hashes, side } = batch;
        by_shard.fill(keys, hashes, self.shards.len());
        let mut unused_room = max_cost(keys);
        for (number, shard) in self.shards.iter().enumerate() {
            let (hashes, indexes) = by_shard.of_shard(number);
            let key = |at: usize| keys.get(indexes[at] as usize).unwrap_or_default();
            // A record that is selected at once needs no position.
            let entry = |at: usize| (key(at), side.state(0, 0));
            shard.sequencer.pass(worker, || {
                let mut table = shard.table.lock();
                let table = table
                    .as_mut()
                    .expect("shards are given up only after the last admitted batch");
                let cost_before = table.cost();
                table.reserve(max_cost(keys), (0..indexes.len()).map(|at| key(at).len()))?;
                table.merge_all(policy, hashes, entry, |at, count_before, state| {
                    is_kept[indexes[at] as usize] = count_before == 0 && policy.keeps(state);
                })?;
                unused_room -= table.cost() - cost_before;
                if number + 1 == self.shards.len() {
                    self.room.fetch_add(unused_room, Relaxed);
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    /// Gives `take` the entries of a shard that no other thread has taken, and frees the shard.
    /// Returns false if there is no such shard.
    pub fn drain_next_shard(
        &self,
        mut take: impl FnMut(&[u8], KeyState) -> Result<()>,
    ) -> Result<bool> {
        let mut shards = self.shards.iter();
        let Some(table) = shards.find_map(|shard| shard.table.lock().take()) else {
            return Ok(false);
        };
        let already_decided = KeyState {
            flags: ALREADY_DECIDED,
            ..KeyState::NONE
        };
        for (key, state) in table.iter() {
            let is_decided = state.count > 0;
            take(key, if is_decided { already_decided } else { state })?;
        }
        drop(table);
        self.shards_left.fetch_sub(1, Relaxed);
        Ok(true)
    }
}

/// A batch for which the table has reserved room.
pub struct AdmittedBatch<'a> {
    pub keys: ByteColumn<'a>,
    pub hashes: &'a [u64],
    pub side: Side,
}

/// A batch's hashes and the indexes of their keys, grouped by shard.
#[derive(Default)]
pub struct KeysByShard {
    hashes: Vec<u64>,
    indexes: Vec<u32>,
    /// Where each shard's group ends.
    ends: Vec<usize>,
}

impl KeysByShard {
    /// A counting sort, which leaves out the records that have no key.
    fn fill(&mut self, keys: ByteColumn, hashes: &[u64], shards: usize) {
        let keyed_records = || {
            hashes
                .iter()
                .zip(keys.iter())
                .enumerate()
                .filter(|(_, (_, key))| key.is_some())
                .map(|(index, (&hash, _))| (index, hash))
        };
        self.hashes.resize(hashes.len(), 0);
        self.indexes.resize(hashes.len(), 0);
        // Each item is first a shard's count, then its start, and at last its end.
        self.ends.clear();
        self.ends.resize(shards, 0);
        for (_, hash) in keyed_records() {
            self.ends[partition_of_hash(hash, shards)] += 1;
        }
        let mut start = 0;
        for item in &mut self.ends {
            let count = *item;
            *item = start;
            start += count;
        }
        for (index, hash) in keyed_records() {
            let at = &mut self.ends[partition_of_hash(hash, shards)];
            self.hashes[*at] = hash;
            self.indexes[*at] = index as u32;
            *at += 1;
        }
    }

    fn of_shard(&self, shard: usize) -> (&[u64], &[u32]) {
        let start = if shard == 0 { 0 } else { self.ends[shard - 1] };
        let end = self.ends[shard];
        (&self.hashes[start..end], &self.indexes[start..end])
    }
}
