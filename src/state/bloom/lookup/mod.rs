//! A Bloom filter as a job's [`Lookup`].
//!
//! A filter that fits in memory is asked batch by batch, on the way to the output (`immediate`), or
//! as IDs leave their set (`ids`). For a larger one the hashes are partitioned by slice, and each
//! slice is asked in turn (`deferred`). Either way, the hashes to add or remove wait for the commit.

mod deferred;
mod ids;
mod immediate;

use std::path::Path;

use parking_lot::Mutex;

use self::deferred::SlicedRound;
use self::immediate::ImmediateRound;
use super::cells::{Op, Slice, SliceRouter};
use super::filter::Filter;
use super::hash::{BloomHasher, Funnel};
use super::sample::HashSample;
use crate::engine::ids::IdSet;
use crate::error::{Error, Result};
use crate::exec::{Phase, Progress};
use crate::format::{KeyKind, MAX_PRINTED, print_dotted};
use crate::key::{IntKey, Scheme};
use crate::memory::BufferPool;
use crate::spill::{EntryBuffer, PartitionWriter, Partitions};
use crate::state::lookup::{IdContext, Lookup, Recall, Round, RoundContext};

/// A filter's part of a job's memory plan.
#[derive(Clone, Copy, Debug, Default)]
pub struct FilterMemoryPlan {
    /// The most of the filter to have mapped.
    pub window_bytes: usize,
    /// Hashes go into 2^so many partitions at a time.
    pub fan_bits: u32,
}

impl FilterMemoryPlan {
    /// A worker's memory for each record of a batch: its hash, its index and its answer.
    pub const BYTES_PER_RECORD: usize = 32;
}

pub struct FilterLookup<'s> {
    filter: Mutex<Filter>,
    hasher: BloomHasher,
    recall: Recall,
    pool: &'s BufferPool,
    fan_bits: u32,
    /// The hashes to add or remove once the records are out.
    pending: Partitions<'s>,
    /// Whether the filter was too large to map at once, in the last round.
    is_sliced: bool,
    /// The chance that a new key is taken for a known one, in the current round.
    error_rate: f64,
    mistakes: f64,
}

/// Is given the entries of one slice, a block at a time.
type Visit<'v> = dyn FnMut(Slice, &[u64]) -> Result<()> + 'v;

impl Lookup for FilterLookup<'_> {
    fn begin_round<'r>(&'r mut self, context: RoundContext<'r>) -> Result<Round<'r>> {
        let filter = self.filter.get_mut();
        self.is_sliced = filter.slice_bits(0)? > 0;
        if matches!(self.recall, Recall::New | Recall::DryRun) {
            self.error_rate = filter.sampled_error_rate()?;
        }
        let is_partitioned = self.is_sliced || self.recall == Recall::Add;
        self.pending = Partitions::new(
            self.pool,
            if is_partitioned {
                1 << self.fan_bits
            } else {
                1
            },
        );
        let asks = !matches!(self.recall, Recall::Add | Recall::Forget);
        Ok(if self.is_sliced && asks {
            Round::Deferred(Box::new(SlicedRound::new(self, context)))
        } else {
            Round::Immediate(Box::new(ImmediateRound {
                lookup: self,
                context,
            }))
        })
    }

    fn write_ids<K: IntKey>(&mut self, set: IdSet<K>, context: IdContext) -> Result<u64> {
        self.error_rate = self.filter.get_mut().sampled_error_rate()?;
        ids::write_new(self, set, context)
    }

    fn end_round(&mut self, written: u64) {
        self.mistakes += written as f64 * self.error_rate / (1.0 - self.error_rate).max(1e-9);
    }

    fn commit(&mut self, progress: &Progress) -> Result<()> {
        self.apply_pending(progress)
    }

    fn sync(&mut self) -> Result<()> {
        self.filter.get_mut().sync()
    }

    fn method(&self) -> &'static str {
        if self.is_sliced {
            "a filter in slices"
        } else {
            "a filter"
        }
    }

    fn expected_mistakes(&self) -> Option<f64> {
        Some(self.mistakes)
    }
}

impl<'s> FilterLookup<'s> {
    pub fn open(
        location: &Path,
        recall: Recall,
        funnel: Option<Funnel>,
        scheme: Scheme,
        memory: FilterMemoryPlan,
        pool: &'s BufferPool,
    ) -> Result<Self> {
        let mut filter = Filter::open(location, memory.window_bytes)?;
        let hasher = filter.hasher(funnel)?;
        if recall == Recall::Forget {
            filter.check_op(Op::Remove)?;
        }
        filter.agree(scheme, matches!(recall, Recall::New | Recall::Add))?;
        Ok(Self {
            filter: Mutex::new(filter),
            hasher,
            recall,
            pool,
            fan_bits: memory.fan_bits,
            pending: Partitions::new(pool, 1),
            is_sliced: false,
            error_rate: 0.0,
            mistakes: 0.0,
        })
    }

    /// Appends the hash of one of the job's keys. `locate` says where its record is.
    #[inline(always)]
    fn hash_key(
        &self,
        context: &RoundContext,
        key: &[u8],
        spare: &mut Vec<u8>,
        hashes: &mut Vec<u64>,
        locate: impl FnOnce() -> String,
    ) -> Result<()> {
        let hashed = match context.key_kind {
            KeyKind::Ids { domain, dotted } => {
                hash_id(self.hasher, domain.value_of_bytes(key), *dotted, hashes)
            }
            KeyKind::Text(_) => self
                .hasher
                .push_text(context.flattening.text(key, spare), hashes),
        };
        hashed.map_err(|error| Error::malformed(locate(), error.message()))
    }

    /// Says which pile a hash goes in first, for the whole that has this number.
    fn router(&self, whole: usize) -> SliceRouter {
        let filter = self.filter.lock();
        filter.router(filter.wholes()[whole], self.fan_bits)
    }

    /// Shows `visit` the entries of `queues`, in slices that fit even once they have `more_keys`.
    fn sweep(
        &self,
        queues: Partitions<'s>,
        whole: Slice,
        words: usize,
        more_keys: u64,
        progress: &Progress,
        visit: &mut Visit,
    ) -> Result<()> {
        progress.begin(Phase::Recall, Some(queues.bytes()));
        let bits = self.filter.lock().slice_bits(more_keys)?;
        self.sweep_parts(queues, whole, words, bits, &mut |slice, entries| {
            progress.advance(size_of_val(entries) as u64, size_of_val(entries) as u64);
            visit(slice, entries)
        })
    }

    fn sweep_parts(
        &self,
        queues: Partitions<'s>,
        whole: Slice,
        words: usize,
        bits: u32,
        visit: &mut Visit,
    ) -> Result<()> {
        let part_bits = queues.len().ilog2();
        for (index, mut queue) in queues
            .into_queues()
            .enumerate()
            .filter(|(_, queue)| queue.blocks() > 0)
        {
            let slice = whole.part(part_bits, index as u64);
            if slice.bits >= bits {
                while let Some(block) = queue.pop()? {
                    visit(slice, bytemuck::cast_slice(block.bytes()))?;
                }
                continue;
            }
            let more_bits = (bits - slice.bits).min(self.fan_bits);
            let (finer, router) = (
                Partitions::new(self.pool, 1 << more_bits),
                self.filter.lock().router(slice, more_bits),
            );
            let mut partitioner = PartitionWriter::new(&finer, ());
            while let Some(block) = queue.pop()? {
                bytemuck::cast_slice(block.bytes())
                    .chunks(words)
                    .try_for_each(|entry| push(&mut partitioner, router.part(entry), entry))?;
            }
            partitioner
                .finish()
                .and_then(|()| self.sweep_parts(finer, slice, words, bits, visit))?;
        }
        Ok(())
    }

    /// Adds or removes the pending keys.
    fn apply_pending(&mut self, progress: &Progress) -> Result<()> {
        let mut pending = std::mem::replace(&mut self.pending, Partitions::new(self.pool, 1));
        let (words, mut present) = (self.hasher.words(), Vec::new());
        let (op, keys) = (
            if self.recall == Recall::Forget {
                Op::Remove
            } else {
                Op::Add
            },
            pending.bytes() / 8 / words as u64,
        );
        if keys == 0 {
            return Ok(());
        }
        let filter = self.filter.get_mut();
        // To fill up half-way through the slices would leave neither these keys nor room for others.
        if let Some(room) = filter.room()?.filter(|&room| op == Op::Add && keys > room)
            && estimate_new(filter, &pending, words)? > room / 20 * 19
        {
            return Err(filter.full());
        }
        let wholes = if pending.len() > 1 || filter.slice_bits(0)? > 0 {
            filter.wholes()
        } else {
            vec![Slice::default()]
        };
        for (number, &whole) in wholes.iter().enumerate() {
            let again = Partitions::new(self.pool, 1 << self.fan_bits);
            let mut next = (number + 1 < wholes.len())
                .then(|| (PartitionWriter::new(&again, ()), self.router(number + 1)));
            self.sweep(
                pending,
                whole,
                words,
                if op == Op::Add { keys } else { 0 },
                progress,
                &mut |slice, hashes| {
                    if self.recall == Recall::Add {
                        progress.check()?;
                    }
                    present.resize(hashes.len() / words, false);
                    self.filter
                        .lock()
                        .apply_in(slice, op, hashes, &mut present)?;
                    next.iter_mut().try_for_each(|(next, router)| {
                        hashes
                            .chunks(words)
                            .try_for_each(|hash| push(next, router.part(hash), hash))
                    })
                },
            )?;
            next.map_or(Ok(()), |(next, _)| next.finish())?;
            pending = again;
        }
        Ok(())
    }
}

/// About how many different hashes of `queues` the filter lacks.
fn estimate_new(filter: &mut Filter, queues: &Partitions, words: usize) -> Result<u64> {
    let (mut sample, mut parcel) = (
        HashSample::new(1 << 15, words),
        EntryBuffer::new(queues.pool(), 0)?,
    );
    let mut take = |bytes: &[u8]| sample.extend(bytemuck::cast_slice(bytes));
    for index in 0..queues.len() {
        queues.with(index, |queue| {
            queue.sample(usize::MAX, &mut parcel, &mut take)
        })?;
    }
    sample.estimate_absent(filter)
}

/// An address is the key that its text is.
#[inline(always)]
fn hash_id(hasher: BloomHasher, id: i128, dotted: bool, hashes: &mut Vec<u64>) -> Result<()> {
    if !dotted {
        return hasher.push_id(id, hashes);
    }
    let mut text = [0; MAX_PRINTED];
    let len = print_dotted(id as u32, &mut text) - 1;
    hasher.push_text(&text[..len], hashes)
}

#[inline(always)]
fn push(partitioner: &mut PartitionWriter<()>, part: usize, words: &[u64]) -> Result<()> {
    let room = partitioner.claim(part, size_of_val(words))?;
    room.as_chunks_mut()
        .0
        .iter_mut()
        .zip(words)
        .for_each(|(room, word)| *room = word.to_ne_bytes());
    Ok(())
}
