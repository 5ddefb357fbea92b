//! Sorts records with distinct byte keys, however many there are.
//!
//! It is a distribution sort. A pile too large to sort in memory is dealt out by quantiles of its
//! own keys, and the parts are sorted and written side by side, so there is no merge for one
//! thread to do alone.

mod dealer;
mod entry;
mod in_memory;
pub mod radix;
mod reservoir;
mod shape;
mod splitters;

use parking_lot::Mutex;

pub use self::dealer::Inlet;
use self::dealer::{Dealer, Part};
pub use self::entry::{Entry, all as entries, write as write_entry};
use self::in_memory::InMemory;
pub use self::in_memory::{Sorted, order_of};
pub use self::reservoir::Reservoir;
pub use self::shape::Shape;
use self::splitters::Splitters;
use crate::budget::MIB;
use crate::crew::Worker;
use crate::error::Result;
use crate::progress::Progress;
use crate::sink::{Outbox, Queue, RangeWriter, Sink};
use crate::spill::Store;
use crate::sys::Scratch;

/// A part of about this size is sorted within the cache.
const COMFORTABLE_PART: u64 = 2 * MIB as u64;

/// Puts what is to come of a part's entries in an outbox.
type Render<'a> = dyn Fn(Sorted, &mut Outbox) -> Result<()> + Sync + 'a;

/// Deals the numbers below `count` out by their keys, to parts that can be sorted one by one.
/// Equal keys meet in one part.
pub fn parts_of<'k>(
    count: usize,
    bytes: usize,
    key: impl Fn(usize) -> &'k [u8],
) -> Result<Vec<Vec<usize>>> {
    let wanted =
        (bytes + count * size_of::<[u64; 8]>()).div_ceil(COMFORTABLE_PART as usize / 2).min(1024);
    let mut sample = Reservoir::new(wanted)?;
    (0..count).step_by(1 + count / wanted / 32).for_each(|number| sample.offer(key(number)));
    let splitters = sample.into_splitters(wanted);
    let mut parts = vec![Vec::new(); splitters.parts()];
    (0..count).for_each(|number| parts[splitters.part_of(key(number))].push(number));
    Ok(parts)
}

pub struct Sorter<'s> {
    store: &'s Store,
    shape: Shape,
    dealer: Dealer<'s>,
}

impl<'s> Sorter<'s> {
    /// Until there is a [`forecast`](Self::forecast), an inlet has one open block.
    pub fn new(store: &'s Store, shape: Shape) -> Self {
        Self { store, shape, dealer: Dealer::new(store, Splitters::default()) }
    }

    pub fn inlet(&self) -> Inlet<'_, 's> {
        self.dealer.inlet()
    }

    /// Deals out records as they come, which saves a pass. They will be at most `bytes` in all.
    pub fn forecast(&mut self, keys: Reservoir, bytes: u64, progress: &Progress) -> Result<()> {
        let splitters = keys.into_splitters(
            (bytes / self.shape.work_bytes.min(COMFORTABLE_PART as usize) as u64)
                .min(self.shape.fan_out as u64) as usize,
        );
        let earlier = std::mem::replace(&mut self.dealer, Dealer::new(self.store, splitters));
        earlier.into_parts().into_iter().try_for_each(|part| {
            let (threads, _) = self.shape.crew_for(part.longest);
            self.dealer.deal(part, threads, progress)
        })
    }

    /// Of all entries, which is the work that [`write`](Self::write) reports progress in.
    pub fn bytes(&self) -> u64 {
        self.dealer.bytes()
    }

    /// Of the longest entry.
    pub fn longest(&self) -> usize {
        self.dealer.longest()
    }

    /// Writes the records in the order of their keys, through buffers of `out_bytes`.
    pub fn write(
        self,
        most_threads: usize,
        out_bytes: usize,
        render: &Render,
        sink: &Sink,
        progress: &Progress,
    ) -> Result<()> {
        let parts = self.dealer.into_parts();
        let (threads, work_bytes) = self.shape.crew_for(parts[0].longest);
        let threads = threads.min(most_threads);
        let bench = |_| Ok(Mutex::new((InMemory::new(work_bytes)?, Scratch::new(out_bytes)?)));
        let benches = (0..threads).map(bench).collect::<Result<_>>()?;
        // One part that would fit is still split, for the other threads' sake.
        let largest = if parts.len() == 1 {
            parts[0].cost().saturating_sub(1).max(COMFORTABLE_PART)
        } else {
            u64::MAX
        };
        let largest = largest.min(work_bytes as u64);
        Run {
            store: self.store,
            threads,
            work_bytes,
            largest,
            fan_out: self.shape.fan_out,
            benches,
            render,
            progress,
        }
        .write_all(parts, threads, sink, progress)
    }
}

struct Run<'a, 's> {
    store: &'s Store,
    threads: usize,
    work_bytes: usize,
    largest: u64,
    fan_out: usize,
    benches: Vec<Mutex<(InMemory, Scratch<u8>)>>,
    render: &'a Render<'a>,
    progress: &'a Progress,
}

impl<'s> RangeWriter<Part<'s>> for Run<'_, 's> {
    fn is_too_large(&self, part: &Part) -> bool {
        part.cost() > self.largest && part.entries > 1
    }

    fn split(&self, part: Part<'s>) -> Result<Vec<Part<'s>>> {
        let wanted = part
            .cost()
            .div_ceil(COMFORTABLE_PART.min(self.work_bytes as u64 / 2))
            .clamp(2, self.fan_out as u64);
        let splitters = Splitters::sample(
            &part.pile,
            part.entries,
            wanted as usize,
            self.sample_bytes(&part),
            part.longest,
        )?;
        let dealer = Dealer::new(self.store, splitters);
        dealer.deal(part, self.threads, self.progress).map(|()| dealer.into_parts())
    }

    fn write(&self, part: &mut Part, queue: &Queue, worker: &Worker) -> Result<()> {
        let (in_memory, buffer) = &mut *self.benches[worker.number()].lock();
        let (mut out, bytes) = (queue.outbox(worker, buffer), part.pile.bytes());
        (self.render)(in_memory.sort(&mut part.pile, part.entries as usize)?, &mut out)?;
        self.progress.advance(bytes, bytes);
        out.end_task()
    }
}

impl Run<'_, '_> {
    /// Short keys are sampled in the room that a long record had while being read, and long ones
    /// take over the sort buffers.
    fn sample_bytes(&self, part: &Part) -> usize {
        if part.longest < MIB / 64 {
            return MIB / 2;
        }
        self.benches.iter().for_each(|bench| bench.lock().0.release());
        self.threads * self.work_bytes
    }
}
