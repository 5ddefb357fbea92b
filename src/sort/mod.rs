//! Sorts records with distinct byte keys, however many there are.
//!
//! It is a distribution sort. A pile too large to sort in memory is dealt out by quantiles of its
//! own keys, and the parts are sorted and written side by side, so there is no merge for one
//! thread to do alone.

mod entry;
mod in_memory;
mod splitters;

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;

use self::entry::Entry;
use self::in_memory::{COST_PER_ENTRY, InMemory};
use self::splitters::Splitters;
use crate::budget::MIB;
use crate::crew;
use crate::error::Result;
use crate::progress::{Phase, Progress};
use crate::records::Shape;
use crate::sink::{Outbox, Queue, Sink};
use crate::spill::{Parcel, Partitions, Pile, Scatter, Store};
use crate::sys::Scratch;

/// A part of about this size is sorted within the cache.
const COMFORTABLE_PART: usize = 2 * MIB;

/// Puts a record, with its count, in an outbox.
type Render<'a> = dyn Fn(&[u8], u64, &mut Outbox) -> Result<()> + Sync + 'a;

pub struct Sorter<'s> {
    unsorted: Partitions<'s>,
    entries: AtomicU64,
    longest: AtomicUsize,
}

/// One thread's way into a [`Sorter`].
pub struct Inlet<'a, 's> {
    sorter: &'a Sorter<'s>,
    scatter: Scatter<'a, 's, ()>,
    entries: u64,
    longest: usize,
}

impl Inlet<'_, '_> {
    #[inline(always)]
    pub fn push(&mut self, key: &[u8], record: &[u8], count: u64) -> Result<()> {
        self.entries += 1;
        entry::write(key, record, count, |parts| {
            self.longest = self.longest.max(parts.iter().map(|part| part.len()).sum());
            self.scatter.push(0, parts)
        })
    }

    pub fn finish(self) -> Result<()> {
        self.sorter.entries.fetch_add(self.entries, Relaxed);
        self.sorter.longest.fetch_max(self.longest, Relaxed);
        self.scatter.finish()
    }
}

impl<'s> Sorter<'s> {
    pub fn new(store: &'s Store) -> Self {
        Self { unsorted: Partitions::new(store, 1), entries: 0.into(), longest: 0.into() }
    }

    pub fn inlet(&self) -> Inlet<'_, 's> {
        Inlet { sorter: self, scatter: Scatter::new(&self.unsorted, ()), entries: 0, longest: 0 }
    }

    /// Writes the records in the order of their keys, through buffers of `out_bytes`.
    pub fn write(
        self,
        shape: Shape,
        out_bytes: usize,
        render: &Render,
        sink: &Sink,
        progress: &Progress,
    ) -> Result<()> {
        let (pile, longest) = (self.unsorted.with(0, Pile::take), self.longest.into_inner());
        // The first dealing out is about as much work as all the sorting.
        progress.begin(Phase::Write, Some(2 * pile.bytes()));
        let (threads, work_bytes) = shape.crew_for(longest);
        let bench = |_| Ok(Mutex::new((InMemory::new(work_bytes)?, Scratch::new(out_bytes)?)));
        let benches = (0..threads).map(bench).collect::<Result<_>>()?;
        let run = Run {
            threads,
            work_bytes,
            fan_out: shape.fan_out,
            longest,
            benches,
            render,
            sink,
            progress,
        };
        let whole = Part { pile, entries: self.entries.into_inner() };
        let is_small =
            whole.cost() <= COMFORTABLE_PART.min(work_bytes) as u64 || whole.entries <= 1;
        run.write_parts(if is_small { vec![whole] } else { run.split(whole, 1)? })
    }
}

struct Part<'s> {
    pile: Pile<'s>,
    entries: u64,
}

impl Part<'_> {
    fn cost(&self) -> u64 {
        self.pile.bytes() + self.entries * COST_PER_ENTRY as u64
    }
}

struct Run<'a, 'o> {
    threads: usize,
    work_bytes: usize,
    fan_out: usize,
    longest: usize,
    benches: Vec<Mutex<(InMemory, Scratch<u8>)>>,
    render: &'a Render<'a>,
    sink: &'a Sink<'o>,
    progress: &'a Progress,
}

impl Run<'_, '_> {
    /// The threads share out runs of parts that fit, and work together on one that does not.
    fn write_parts(&self, parts: Vec<Part>) -> Result<()> {
        let mut fitting = Vec::new();
        for part in parts {
            if part.cost() > self.work_bytes as u64 && part.entries > 1 {
                self.write_fitting(std::mem::take(&mut fitting))?;
                self.write_parts(self.split(part, 0)?)?;
            } else {
                fitting.push(Mutex::new(part));
            }
        }
        self.write_fitting(fitting)
    }

    fn write_fitting(&self, parts: Vec<Mutex<Part>>) -> Result<()> {
        let queue = Queue::new(self.sink);
        crew::run(self.threads.min(parts.len()), self.progress, |worker| {
            let (in_memory, buffer) = &mut *self.benches[worker.number()].lock();
            let mut out = queue.outbox(worker, buffer);
            while let Some(index) = worker.next_of(parts.len())? {
                let Part { pile, entries } = &mut *parts[index].lock();
                let bytes = pile.bytes();
                for Entry { record, count, .. } in in_memory.sort(pile, *entries as usize)? {
                    (self.render)(record, count, &mut out)?;
                }
                out.end_task()?;
                self.progress.advance(bytes, bytes);
            }
            Ok(())
        })
    }

    /// Each byte dealt out counts as `weight` units of the phase's work.
    fn split<'s>(&self, part: Part<'s>, weight: u64) -> Result<Vec<Part<'s>>> {
        let store = part.pile.store();
        let wanted = part
            .cost()
            .div_ceil(COMFORTABLE_PART.min(self.work_bytes / 2) as u64)
            .clamp(2, self.fan_out as u64);
        let sample_bytes = self.sample_bytes();
        let splitters = Splitters::sample(
            &part.pile,
            part.entries,
            wanted as usize,
            sample_bytes,
            self.longest,
        )?;
        let (parts, pile) = (Partitions::new(store, splitters.parts()), Mutex::new(part.pile));
        let entries = Mutex::new(vec![0; parts.len()]);
        crew::run(self.threads, self.progress, |worker| {
            let (mut scatter, mut counted) = (Scatter::new(&parts, ()), vec![0; parts.len()]);
            let mut parcel = Parcel::new(store, self.longest)?;
            while worker.check().and_then(|()| pile.lock().pop_parcel(&mut parcel))? {
                for entry in entry::all(parcel.bytes()) {
                    let index = splitters.part_of(entry.key);
                    scatter.push(index, &[entry.whole])?;
                    counted[index] += 1;
                }
                self.progress.advance(weight * parcel.bytes().len() as u64, 0);
            }
            entries.lock().iter_mut().zip(counted).for_each(|(total, more)| *total += more);
            scatter.finish()
        })?;
        Ok(parts
            .into_piles()
            .zip(entries.into_inner())
            .map(|(pile, entries)| Part { pile, entries })
            .collect())
    }

    /// Short keys are sampled in the room that a long record had while being read, and long ones
    /// take over the sort buffers.
    fn sample_bytes(&self) -> usize {
        if self.longest < MIB / 64 {
            return MIB / 2;
        }
        self.benches.iter().for_each(|bench| bench.lock().0.release());
        self.threads * self.work_bytes
    }
}
