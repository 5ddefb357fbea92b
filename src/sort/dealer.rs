//! Deals entries out to parts by their keys.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;

use super::entry;
use super::in_memory::COST_PER_ENTRY;
use super::splitters::Splitters;
use crate::crew;
use crate::error::Result;
use crate::progress::Progress;
use crate::spill::{Parcel, Partitions, Pile, Scatter, Store};

/// Entries whose keys lie between two splitters.
pub struct Part<'s> {
    pub pile: Pile<'s>,
    pub entries: u64,
    pub longest: usize,
}

impl Part<'_> {
    /// The memory that sorting it takes.
    pub fn cost(&self) -> u64 {
        self.pile.bytes() + self.entries * COST_PER_ENTRY as u64
    }
}

pub struct Dealer<'s> {
    splitters: Splitters,
    parts: Partitions<'s>,
    entries: Mutex<Vec<u64>>,
    longest: AtomicUsize,
}

impl<'s> Dealer<'s> {
    pub fn new(store: &'s Store, splitters: Splitters) -> Self {
        let (parts, entries) =
            (Partitions::new(store, splitters.parts()), Mutex::new(vec![0; splitters.parts()]));
        Self { splitters, parts, entries, longest: 0.into() }
    }

    pub fn inlet(&self) -> Inlet<'_, 's> {
        Inlet {
            dealer: self,
            scatter: Scatter::new(&self.parts, ()),
            entries: vec![0; self.parts.len()],
            longest: 0,
        }
    }

    /// Deals out all of `part`.
    pub fn deal(&self, part: Part<'s>, threads: usize, progress: &Progress) -> Result<()> {
        let pile = Mutex::new(part.pile);
        crew::run(threads, progress, |worker| {
            let (mut inlet, mut parcel) =
                (self.inlet(), Parcel::new(self.parts.store(), part.longest)?);
            while worker.check().and_then(|()| pile.lock().pop_parcel(&mut parcel))? {
                entry::all(parcel.bytes())
                    .try_for_each(|entry| inlet.add(entry.key, &[entry.whole]))?;
            }
            inlet.finish()
        })
    }

    pub fn bytes(&self) -> u64 {
        self.parts.bytes()
    }

    pub fn longest(&self) -> usize {
        self.longest.load(Relaxed)
    }

    pub fn into_parts(self) -> Vec<Part<'s>> {
        let (piles, longest) = (self.parts.into_piles(), self.longest.into_inner());
        piles
            .zip(self.entries.into_inner())
            .map(|(pile, entries)| Part { pile, entries, longest })
            .collect()
    }
}

/// One thread's way into a sorter.
pub struct Inlet<'d, 's> {
    dealer: &'d Dealer<'s>,
    scatter: Scatter<'d, 's, ()>,
    entries: Vec<u64>,
    longest: usize,
}

impl Inlet<'_, '_> {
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
        let index = self.dealer.splitters.part_of(key);
        self.entries[index] += 1;
        self.longest = self.longest.max(entry.iter().map(|piece| piece.len()).sum());
        self.scatter.push(index, entry)
    }

    pub fn finish(self) -> Result<()> {
        self.dealer
            .entries
            .lock()
            .iter_mut()
            .zip(self.entries)
            .for_each(|(total, more)| *total += more);
        self.dealer.longest.fetch_max(self.longest, Relaxed);
        self.scatter.finish()
    }
}
