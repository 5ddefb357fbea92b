//! Merges each partition's keys, and collects the positions to keep.

use std::sync::atomic::Ordering::Relaxed;

use super::entry;
use super::group_by::GroupBy;
use super::state::{KeepPolicy, KeyState};
use super::table::{KeyTable, SeededHasher, group_of};
use crate::batch::PositionIndex;
use crate::engine::selection::{Selection, SelectionBuilder, SelectionWriter};
use crate::error::Result;
use crate::exec::{self, Worker};
use crate::exec::{Phase, Progress};
use crate::memory::MIB;
use crate::spill::{EntryBuffer, PartitionWriter, Partitions, SpillQueue};
use crate::sys::HUGE_PAGE;

/// Entries go into the table this many at a time.
const BATCH: usize = 512;

/// A table of limited size for entries from a pile.
pub struct Merger {
    policy: KeepPolicy,
    table: KeyTable,
    hasher: SeededHasher,
    limit: usize,
}

impl Merger {
    pub fn new(policy: KeepPolicy, bytes: usize) -> Result<Self> {
        let (limit, small) = if bytes >= 8 * MIB {
            (bytes - HUGE_PAGE, MIB / 4)
        } else {
            (bytes, usize::MAX)
        };
        Ok(Self {
            policy,
            table: KeyTable::new(bytes, small)?.with_payloads(policy.has_payload),
            hasher: SeededHasher::random(),
            limit,
        })
    }

    /// Takes entries off `entries`. Returns false if the table is full before they end.
    pub fn merge(&mut self, entries: &mut &[u8]) -> Result<bool> {
        let mut hashes = [0; BATCH];
        let mut batch = [(&[][..], KeyState::NONE); BATCH];
        while !entries.is_empty() {
            let (mut rest, mut len) = (*entries, 0);
            while len < BATCH
                && let Some((key, state)) = entry::take(&mut rest)
            {
                (hashes[len], batch[len]) = (self.hasher.hash(key), (key, state));
                len += 1;
            }
            // No split can part a key from its repeats, and the plan has room for any two.
            if !self
                .table
                .has_room(len, entries.len() - rest.len(), self.limit)
                && self.table.len() > 1
            {
                return Ok(false);
            }
            self.table.merge_all(
                &self.policy,
                &hashes[..len],
                |index| batch[index],
                |_, _, _| (),
            )?;
            *entries = rest;
        }
        Ok(true)
    }

    /// Empties the table into `take`.
    #[inline(always)]
    pub fn drain(&mut self, mut take: impl FnMut(&[u8], KeyState) -> Result<()>) -> Result<()> {
        for (key, state) in self.table.iter() {
            take(key, state)?;
        }
        self.table.clear();
        Ok(())
    }
}

impl<'s> GroupBy<'s> {
    /// Gives the deferred keys their verdicts. Their records are among `positions`.
    /// `sample` is shown a random few of the keys that are kept.
    pub fn resolve(
        self,
        positions: PositionIndex,
        sample: impl Fn(&[u8]) + Sync,
        progress: &Progress,
    ) -> Result<Selection<'s>> {
        let (pool, policy) = (self.partitions.pool(), self.policy);
        let ballots = SelectionBuilder::new(pool, positions, self.shape, policy.counts);
        self.for_each_group(
            progress,
            || ballots.writer(),
            #[inline(always)]
            |voter, partition, key, state| {
                if !policy.keeps(state) {
                    return Ok(());
                }
                if partition.is_multiple_of(32) {
                    sample(key);
                }
                voter.keep(state.position, state.count)
            },
            SelectionWriter::finish,
        )?;
        ballots.build()
    }

    /// Shows `visit` each deferred key once, with its partition and its whole state. Each thread has
    /// a `V` of its own, from `begin` to `end`.
    pub fn for_each_group<V>(
        self,
        progress: &Progress,
        begin: impl Fn() -> V + Sync,
        visit: impl Fn(&mut V, usize, &[u8], KeyState) -> Result<()> + Sync,
        end: impl Fn(V) -> Result<()> + Sync,
    ) -> Result<()> {
        let GroupBy {
            shape,
            policy,
            ref partitions,
            ..
        } = self;
        let (pool, longest) = (
            partitions.pool(),
            self.longest_key.load(Relaxed) + entry::OVERHEAD,
        );
        progress.begin(Phase::Compare, Some(partitions.bytes()));
        let (threads, work_bytes) = shape.threads_for(longest);
        exec::run(threads, progress, |worker| {
            let (mut visitor, mut parcel) = (begin(), EntryBuffer::new(pool, longest)?);
            // A thread's open blocks are half for verdicts and half for splitting.
            let (merger, fan_out) = (Merger::new(policy, work_bytes)?, shape.fan_out / 2);
            let mut resolver = Resolver {
                merger,
                parcel: &mut parcel,
                fan_out,
                worker,
            };
            while let Some(index) = worker.next_of(partitions.len())? {
                let queue = partitions.with(index, SpillQueue::take);
                let bytes = queue.bytes();
                resolver.resolve(queue, &mut |merger: &mut Merger| {
                    merger.drain(|key, state| visit(&mut visitor, index, key, state))
                })?;
                progress.advance(bytes, bytes);
            }
            end(visitor)
        })
    }
}

struct Resolver<'a, 's> {
    merger: Merger,
    parcel: &'a mut EntryBuffer<'s>,
    fan_out: usize,
    worker: &'a Worker<'a>,
}

impl<'s> Resolver<'_, 's> {
    /// Calls `judge` with tables that together hold each key of `queue` once.
    fn resolve(
        &mut self,
        mut queue: SpillQueue<'s>,
        judge: &mut impl FnMut(&mut Merger) -> Result<()>,
    ) -> Result<()> {
        let total = queue.bytes();
        while queue.pop_entries(self.parcel)? {
            self.worker.check()?;
            let mut entries = self.parcel.bytes();
            if !self.merger.merge(&mut entries)? {
                let (unmerged, merged) =
                    (entries.len(), total - queue.bytes() - entries.len() as u64);
                let count = ((total * 2).div_ceil(merged.max(1)) as usize)
                    .min(self.fan_out)
                    .max(2);
                return self
                    .split(queue, unmerged, count)?
                    .into_queues()
                    .try_for_each(|queue| self.resolve(queue, judge));
            }
        }
        judge(&mut self.merger)
    }

    /// Deals out the table, the last `unmerged` bytes of the parcel and `queue`, by a fresh hash.
    fn split(
        &mut self,
        mut queue: SpillQueue<'s>,
        unmerged: usize,
        count: usize,
    ) -> Result<Partitions<'s>> {
        let (parts, hasher) = (Partitions::new(queue.pool(), count), SeededHasher::random());
        let mut partitioner = PartitionWriter::new(&parts, ());
        let group = |key: &[u8]| group_of(hasher.hash(key), count);
        self.merger.drain(|key, state| {
            entry::write(key, state, |parts| partitioner.push(group(key), parts))
        })?;
        let mut skip = self.parcel.bytes().len() - unmerged;
        loop {
            let mut entries = &self.parcel.bytes()[std::mem::take(&mut skip)..];
            let mut before = entries;
            while let Some((key, _)) = entry::take(&mut entries) {
                partitioner.push(group(key), &[&before[..before.len() - entries.len()]])?;
                before = entries;
            }
            self.worker.check()?;
            if !queue.pop_entries(self.parcel)? {
                return partitioner.finish().map(|()| parts);
            }
        }
    }
}
