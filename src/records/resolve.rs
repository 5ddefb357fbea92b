//! Merges each partition's keys, and collects the positions to keep.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use super::engine::Engine;
use super::entry;
use super::state::{Selection, State};
use super::table::{Hasher, Table, group_of};
use super::verdicts::{Ballots, Verdicts, Voter};
use crate::budget::MIB;
use crate::crew::{self, Worker};
use crate::error::Result;
use crate::progress::{Phase, Progress};
use crate::spill::{Parcel, Partitions, Pile, Scatter};
use crate::sys::HUGE_PAGE;

/// Entries go into the table this many at a time.
const BATCH: usize = 512;

/// A table of limited size for entries from a pile.
pub struct Merger {
    selection: Selection,
    table: Table,
    hasher: Hasher,
    limit: usize,
}

impl Merger {
    pub fn new(selection: Selection, bytes: usize) -> Result<Self> {
        let (limit, small) =
            if bytes >= 8 * MIB { (bytes - HUGE_PAGE, MIB / 4) } else { (bytes, usize::MAX) };
        Ok(Self { selection, table: Table::new(bytes, small)?, hasher: Hasher::random(), limit })
    }

    /// Takes entries off `entries`. Returns false if the table is full before they end.
    pub fn merge(&mut self, entries: &mut &[u8]) -> Result<bool> {
        let mut hashes = [0; BATCH];
        let mut batch = [(&[][..], State { position: 0, count: 0, marks: 0 }); BATCH];
        while !entries.is_empty() {
            let (mut rest, mut len) = (*entries, 0);
            while len < BATCH
                && let Some((key, state)) = entry::take(&mut rest)
            {
                (hashes[len], batch[len]) = (self.hasher.hash(key), (key, state));
                len += 1;
            }
            // No split can part a key from its repeats, and the plan has room for any two.
            if !self.table.has_room(len, entries.len() - rest.len(), self.limit)
                && self.table.len() > 1
            {
                return Ok(false);
            }
            self.table.merge_all(
                &self.selection,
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
    pub fn drain(&mut self, mut take: impl FnMut(&[u8], State) -> Result<()>) -> Result<()> {
        for (key, state) in self.table.iter() {
            take(key, state)?;
        }
        self.table.clear();
        Ok(())
    }
}

impl<'s> Engine<'s> {
    /// Gives the deferred keys their verdicts. Their records are among `positions`.
    /// `sample` is shown a random few of the keys that are kept.
    pub fn resolve(
        self,
        positions: Range<u64>,
        sample: impl Fn(&[u8]) + Sync,
        progress: &Progress,
    ) -> Result<Verdicts<'s>> {
        let (store, selection) = (self.partitions.store(), self.selection);
        let ballots = Ballots::for_shape(store, positions, self.shape, selection.counts);
        self.merge(
            progress,
            || ballots.voter(),
            #[inline(always)]
            |voter, partition, key, state| {
                if !selection.keeps(state) {
                    return Ok(());
                }
                if partition.is_multiple_of(32) {
                    sample(key);
                }
                voter.keep(state.position, state.count)
            },
            Voter::finish,
        )?;
        Verdicts::new(ballots)
    }

    /// Shows `visit` each deferred key once, with its partition and its whole state. Each thread has
    /// a `V` of its own, from `begin` to `end`.
    pub fn merge<V>(
        self,
        progress: &Progress,
        begin: impl Fn() -> V + Sync,
        visit: impl Fn(&mut V, usize, &[u8], State) -> Result<()> + Sync,
        end: impl Fn(V) -> Result<()> + Sync,
    ) -> Result<()> {
        let Engine { shape, selection, ref partitions, .. } = self;
        let (store, longest) =
            (partitions.store(), self.longest_key.load(Relaxed) + entry::OVERHEAD);
        progress.begin(Phase::Compare, Some(partitions.bytes()));
        let (threads, work_bytes) = shape.crew_for(longest);
        crew::run(threads, progress, |worker| {
            let (mut visitor, mut parcel) = (begin(), Parcel::new(store, longest)?);
            // A thread's open blocks are half for verdicts and half for splitting.
            let (merger, fan_out) = (Merger::new(selection, work_bytes)?, shape.fan_out / 2);
            let mut resolver = Resolver { merger, parcel: &mut parcel, fan_out, worker };
            while let Some(index) = worker.next_of(partitions.len())? {
                let pile = partitions.with(index, Pile::take);
                let bytes = pile.bytes();
                resolver.resolve(pile, &mut |merger: &mut Merger| {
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
    parcel: &'a mut Parcel<'s>,
    fan_out: usize,
    worker: &'a Worker<'a>,
}

impl<'s> Resolver<'_, 's> {
    /// Calls `judge` with tables that together hold each key of `pile` once.
    fn resolve(
        &mut self,
        mut pile: Pile<'s>,
        judge: &mut impl FnMut(&mut Merger) -> Result<()>,
    ) -> Result<()> {
        let total = pile.bytes();
        while pile.pop_parcel(self.parcel)? {
            self.worker.check()?;
            let mut entries = self.parcel.bytes();
            if !self.merger.merge(&mut entries)? {
                let (unmerged, merged) =
                    (entries.len(), total - pile.bytes() - entries.len() as u64);
                let count = ((total * 2).div_ceil(merged.max(1)) as usize).min(self.fan_out).max(2);
                return self
                    .split(pile, unmerged, count)?
                    .into_piles()
                    .try_for_each(|pile| self.resolve(pile, judge));
            }
        }
        judge(&mut self.merger)
    }

    /// Deals out the table, the last `unmerged` bytes of the parcel and `pile`, by a fresh hash.
    fn split(
        &mut self,
        mut pile: Pile<'s>,
        unmerged: usize,
        count: usize,
    ) -> Result<Partitions<'s>> {
        let (parts, hasher) = (Partitions::new(pile.store(), count), Hasher::random());
        let mut scatter = Scatter::new(&parts, ());
        let group = |key: &[u8]| group_of(hasher.hash(key), count);
        self.merger.drain(|key, state| {
            entry::write(key, state, |parts| scatter.push(group(key), parts))
        })?;
        let mut skip = self.parcel.bytes().len() - unmerged;
        loop {
            let mut entries = &self.parcel.bytes()[std::mem::take(&mut skip)..];
            let mut before = entries;
            while let Some((key, _)) = entry::take(&mut entries) {
                scatter.push(group(key), &[&before[..before.len() - entries.len()]])?;
                before = entries;
            }
            self.worker.check()?;
            if !pile.pop_parcel(self.parcel)? {
                return scatter.finish().map(|()| parts);
            }
        }
    }
}
