//! A job's rounds with a Bloom filter.
//!
//! A filter that fits is asked chunk by chunk, on the way to the output. For a larger one the
//! hashes are piled up by slice, and the input is replayed once each slice has had its say.

mod asker;
mod ids;

use std::path::Path;
use std::time::Instant;

use parking_lot::Mutex;

use self::asker::Round;
use super::pass::Pass;
use super::{Context, by_key};
use crate::engine::RecordMemoryPlan;
use crate::engine::group::GroupBy;
use crate::engine::selection::SelectionBuilder;
use crate::engine::sort::Sorter;
use crate::error::Result;
use crate::exec::{Phase, Progress};
use crate::format::{MAX_PRINTED, print_dotted};
use crate::io::input::ReplayLog;
use crate::key::IntKey;
use crate::memory::BufferPool;
use crate::plan::memory::MemoryPlan;
use crate::plan::options::{Options, Recall};
use crate::plan::spec::Spec;
use crate::spill::{EntryBuffer, PartitionWriter, Partitions, SpillQueue};
use crate::state::bloom::{BloomHasher, Filter, HashSample, Op, Slice, SliceRouter};

/// After its hash, a key that is asked about has its record's position and count.
const TAG_WORDS: usize = 2;

pub struct WithFilter<'s> {
    filter: Mutex<Filter>,
    hasher: BloomHasher,
    recall: Recall,
    store: &'s BufferPool,
    /// Hashes go into 2^so many piles at a time.
    fan_bits: u32,
    /// Those to add or remove once the records are out.
    pending: Partitions<'s>,
    /// How many new records are likely to have been dropped.
    pub mistakes: f64,
}

/// Is given the entries of one slice, a block at a time.
type Visit<'v> = dyn FnMut(Slice, &[u64]) -> Result<()> + 'v;

impl<'s> WithFilter<'s> {
    pub fn open(
        location: &Path,
        options: &Options,
        spec: &Spec,
        plan: &MemoryPlan,
        store: &'s BufferPool,
    ) -> Result<Self> {
        let mut filter = Filter::open(location, plan.window_bytes)?;
        let (hasher, recall) = (filter.hasher(options.funnel)?, options.recall);
        if recall == Recall::Forget {
            filter.check_op(Op::Remove)?;
        }
        filter.agree(spec.scheme, matches!(recall, Recall::New | Recall::Add))?;
        let (filter, pending) = (Mutex::new(filter), Partitions::new(store, 1));
        Ok(Self {
            filter,
            hasher,
            recall,
            store,
            fan_bits: plan.filter_fan_bits(),
            pending,
            mistakes: 0.0,
        })
    }

    /// Returns how it was done, and when reading ended.
    pub fn round<'j, K: IntKey>(
        &mut self,
        job: &'j Context<'j, '_>,
        shape: RecordMemoryPlan,
        pass: &mut Pass<'j, '_>,
        engine: &mut Option<GroupBy<'j>>,
    ) -> Result<(&'static str, Instant)> {
        let (source, filter) = (job.main.source, self.filter.get_mut());
        let is_sliced = filter.slice_bits(0)? > 0;
        let error_rate = if matches!(self.recall, Recall::New | Recall::DryRun) {
            filter.sampled_error_rate()?
        } else {
            0.0
        };
        self.pending = Partitions::new(
            self.store,
            if is_sliced || self.recall == Recall::Add {
                1 << self.fan_bits
            } else {
                1
            },
        );
        let asks_later = is_sliced && !matches!(self.recall, Recall::Add | Recall::Forget);
        let round = Round {
            of: self,
            job,
            later: asks_later.then(|| {
                (
                    Partitions::new(self.store, 1 << self.fan_bits),
                    ReplayLog::new(job.store),
                )
            }),
            keyless: Mutex::new(SpillQueue::new(self.store)),
        };
        let (first, written) = (source.positions(), job.tally.written.get());
        let mut sorter = (job.spec.is_sorted && !asks_later).then(|| Sorter::new(job.store, shape));
        by_key::select::<K>(job, shape, pass, engine, &mut sorter, Some(&round))?;
        let read_at = Instant::now();
        by_key::write_sorted(job, sorter)?;
        if let Some((questions, log)) = round.later {
            let ballots = SelectionBuilder::for_shape(
                job.store,
                first..source.positions(),
                shape,
                job.spec.selection.counts,
            );
            let passed = self.elect(
                questions,
                round.keyless.into_inner(),
                &ballots,
                job.progress,
            )?;
            by_key::write_elected::<K>(job, shape, &log, ballots, passed)?;
        }
        self.expect_mistakes(job.tally.written.get() - written, error_rate);
        Ok((
            if is_sliced {
                "a filter in slices"
            } else {
                "a filter"
            },
            read_at,
        ))
    }

    fn expect_mistakes(&mut self, written: u64, error_rate: f64) {
        self.mistakes += written as f64 * error_rate / (1.0 - error_rate).max(1e-9);
    }

    /// Asks the slices, and votes for the records that pass. Returns their number.
    fn elect(
        &self,
        mut questions: Partitions<'s>,
        mut keyless: SpillQueue,
        ballots: &SelectionBuilder,
        progress: &Progress,
    ) -> Result<u64> {
        let (words, wholes) = (self.hasher.words(), self.filter.lock().wholes());
        let (mut voter, mut pending, mut passed) =
            (ballots.voter(), PartitionWriter::new(&self.pending, ()), 0);
        let mut vote = |tag: &[u64]| {
            passed += 1;
            voter.keep(tag[0], tag[1])
        };
        let (mut hashes, mut present, first_router) = (Vec::new(), Vec::new(), self.router(0));
        for (number, &whole) in wholes.iter().enumerate() {
            let (undecided, is_last) = (
                Partitions::new(self.store, 1 << self.fan_bits),
                number + 1 == wholes.len(),
            );
            let (mut next, next_router) = (
                PartitionWriter::new(&undecided, ()),
                self.router((number + 1) % wholes.len()),
            );
            self.sweep(
                questions,
                whole,
                words + TAG_WORDS,
                0,
                progress,
                &mut |slice, entries| {
                    progress.check()?;
                    let entries = entries.chunks(words + TAG_WORDS);
                    hashes.clear();
                    hashes.extend(entries.clone().flat_map(|entry| &entry[..words]));
                    present.resize(entries.len(), false);
                    self.filter
                        .lock()
                        .apply_in(slice, Op::Test, &hashes, &mut present)?;
                    for (entry, &is_present) in entries.zip(&present) {
                        let (hash, tag) = entry.split_at(words);
                        if is_present && !is_last {
                            push(&mut next, next_router.part(hash), entry)?;
                        } else if is_present == (self.recall == Recall::Known) {
                            vote(tag)?;
                            if self.recall == Recall::New {
                                push(&mut pending, first_router.part(hash), hash)?;
                            }
                        }
                    }
                    Ok(())
                },
            )?;
            next.finish()?;
            questions = undecided;
        }
        while let Some(block) = keyless.pop()? {
            bytemuck::cast_slice(block.bytes())
                .chunks(TAG_WORDS)
                .try_for_each(&mut vote)?;
        }
        voter
            .finish()
            .and_then(|()| pending.finish())
            .map(|()| passed)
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
                Partitions::new(self.store, 1 << more_bits),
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
    pub fn commit(&mut self, progress: &Progress) -> Result<()> {
        let mut pending = std::mem::replace(&mut self.pending, Partitions::new(self.store, 1));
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
            let again = Partitions::new(self.store, 1 << self.fan_bits);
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

    pub fn sync(self) -> Result<()> {
        self.filter.into_inner().sync()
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
