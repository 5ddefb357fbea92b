//! The table that gives verdicts as chunks arrive, for as long as the keys fit.
//!
//! It is in shards, each behind a turnstile. A chunk visits them all in one order, so chunks
//! follow each other through like a pipeline and each shard meets its keys in input order.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;

use super::state::{KeepPolicy, KeyState, SETTLED, Side};
use super::table::{COST_PER_KEY, KeyTable, MAX_BYTES, group_of};
use crate::batch::ByteColumn;
use crate::error::Result;
use crate::exec::{Sequencer, Worker};
use crate::memory::MIB;
use crate::sys::HUGE_PAGE;

pub struct Resident {
    shards: Vec<(Sequencer, Mutex<Option<KeyTable>>)>,
    /// What is left, if every key of every admitted chunk turns out to be new.
    room: AtomicUsize,
    closed: AtomicBool,
    shards_left: AtomicUsize,
}

fn cost(keys: ByteColumn) -> usize {
    keys.total_bytes() + keys.len() * COST_PER_KEY
}

impl Resident {
    pub fn new(bytes: usize, threads: usize) -> Result<Self> {
        let count = (threads * 2).clamp(4, 64);
        let uses_huge_pages = bytes / count >= 16 * MIB;
        // A shard also holds its old slots for a moment while they grow.
        let slack = bytes / count / 4
            + if uses_huge_pages {
                count * HUGE_PAGE
            } else {
                0
            };
        let (room, small) = (
            (bytes - slack).min(MAX_BYTES),
            if uses_huge_pages { MIB } else { usize::MAX },
        );
        // Long keys can overfill a shard, which then moves to a larger allocation.
        let shard = |_| {
            Ok((
                Sequencer::default(),
                Mutex::new(Some(KeyTable::new(room / count, small)?)),
            ))
        };
        let shards = (0..count).map(shard).collect::<Result<_>>()?;
        Ok(Self {
            shards,
            room: room.into(),
            closed: false.into(),
            shards_left: count.into(),
        })
    }

    pub fn shards(&self) -> usize {
        self.shards.len()
    }

    pub fn reset_turns(&self) {
        self.shards
            .iter()
            .for_each(|(sequencer, _)| sequencer.reset());
    }

    pub fn is_gone(&self) -> bool {
        self.shards_left.load(Relaxed) == 0
    }

    /// Asked for each chunk in order. After the first no, which waits for earlier chunks to leave
    /// the table, all answers are no.
    pub fn admit(&self, keys: ByteColumn, worker: &Worker) -> Result<bool> {
        let take_room = || {
            self.room
                .fetch_update(Relaxed, Relaxed, |room| room.checked_sub(cost(keys)))
                .is_ok()
        };
        if self.closed.load(Relaxed) {
            return Ok(false);
        }
        if take_room() {
            return Ok(true);
        }
        self.shards[self.shards.len() - 1].0.wait(worker)?;
        let admitted = take_room();
        self.closed.store(!admitted, Relaxed);
        Ok(admitted)
    }

    /// Sets `is_kept` for each record of an admitted chunk that is to be written.
    pub fn judge(
        &self,
        policy: &KeepPolicy,
        chunk: Admitted,
        visits: &mut Visits,
        is_kept: &mut [bool],
        worker: &Worker,
    ) -> Result<()> {
        let Admitted { keys, hashes, side } = chunk;
        visits.sort(keys, hashes, self.shards.len());
        let mut unused = cost(keys);
        for (shard, (sequencer, table)) in self.shards.iter().enumerate() {
            let (hashes, indexes) = visits.of(shard);
            sequencer.pass(worker, || {
                let mut table = table.lock();
                let table = table
                    .as_mut()
                    .expect("shards go only after the last admitted chunk");
                let before = table.cost();
                // Positions are of no use for a key that is judged at once.
                let entry = |at: usize| {
                    (
                        keys.get(indexes[at] as usize).unwrap_or_default(),
                        side.state(0, 0),
                    )
                };
                table.reserve(cost(keys), (0..indexes.len()).map(|at| entry(at).0.len()))?;
                table.merge_all(policy, hashes, entry, |at, count_before, state| {
                    is_kept[indexes[at] as usize] = count_before == 0 && policy.keeps(state);
                })?;
                unused -= table.cost() - before;
                if shard + 1 == self.shards.len() {
                    self.room.fetch_add(unused, Relaxed);
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    /// Empties a shard that nobody else has taken, and returns whether there was one.
    pub fn give_up_shard(
        &self,
        mut take: impl FnMut(&[u8], KeyState) -> Result<()>,
    ) -> Result<bool> {
        let Some(table) = self
            .shards
            .iter()
            .find_map(|(_, table)| table.lock().take())
        else {
            return Ok(false);
        };
        for (key, state) in table.iter() {
            take(
                key,
                if state.count > 0 {
                    KeyState {
                        marks: SETTLED,
                        ..KeyState::NONE
                    }
                } else {
                    state
                },
            )?;
        }
        drop(table);
        self.shards_left.fetch_sub(1, Relaxed);
        Ok(true)
    }
}

pub struct Admitted<'a> {
    pub keys: ByteColumn<'a>,
    pub hashes: &'a [u64],
    pub side: Side,
}

/// A chunk's hashes and the indexes of their keys, grouped by shard.
#[derive(Default)]
pub struct Visits {
    hashes: Vec<u64>,
    indexes: Vec<u32>,
    ends: Vec<usize>,
}

impl Visits {
    fn sort(&mut self, keys: ByteColumn, hashes: &[u64], shards: usize) {
        let present = || {
            hashes
                .iter()
                .zip(keys.iter())
                .enumerate()
                .filter(|(_, (_, key))| key.is_some())
                .map(|(index, (&hash, _))| (index, hash))
        };
        self.hashes.resize(hashes.len(), 0);
        self.indexes.resize(hashes.len(), 0);
        self.ends.clear();
        self.ends.resize(shards, 0);
        present().for_each(|(_, hash)| self.ends[group_of(hash, shards)] += 1);
        self.ends
            .iter_mut()
            .fold(0, |start, count| start + std::mem::replace(count, start));
        for (index, hash) in present() {
            let at = &mut self.ends[group_of(hash, shards)];
            (self.hashes[*at], self.indexes[*at]) = (hash, index as u32);
            *at += 1;
        }
    }

    fn of(&self, shard: usize) -> (&[u64], &[u32]) {
        let range = shard.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[shard];
        (&self.hashes[range.clone()], &self.indexes[range])
    }
}
