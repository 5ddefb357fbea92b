//! What each kind of task does, with the engines of a job on one machine.

use std::ops::Range;

use parking_lot::Mutex;

use super::id_dealer::IdDealer;
use super::mail::{Inbox, Letters, Outbox};
use super::picker::Picker;
use super::sample::Sample;
use super::{Piece, Split, Stage, Step};
use crate::engine::RecordMemoryPlan;
use crate::engine::group::{self, GroupBy, Side};
use crate::engine::ids::{IdMemoryPlan, IdSet};
use crate::engine::selection::Selection;
use crate::engine::selection::SelectionBuilder;
use crate::engine::sort::{self, SortWriter, Sorter};
use crate::error::Result;
use crate::exec::{self, Worker};
use crate::format::{Decoder, Renderer};
use crate::io::Direct;
use crate::io::input::Framing;
use crate::io::output::Sink;
use crate::key::{IntKey, id_of};
use crate::pipeline::{Context, by_key, id_set};
use crate::plan::memory::{EnginePlan, Requirements};
use crate::plan::spec::Spec;
use crate::spill::PartitionWriter;

/// Of records of one width, only one chunk in so many is sampled.
const SAMPLED_CHUNKS: u64 = 16;

pub struct Task<'t, 'i, 'o> {
    pub split: &'t Split,
    pub stage: Stage,
    pub number: usize,
    pub(super) piece: Option<&'t Piece>,
    /// Of the piece.
    pub side: Side,
    pub has_excepts: bool,
    pub intersects: usize,
    pub inbox: &'t mut Inbox<'i>,
    pub outbox: &'t mut Outbox<'o>,
}

impl Task<'_, '_, '_> {
    /// Makes the spec of a job on one file that of its share in the whole.
    pub fn adapt(&self, spec: &mut Spec) {
        spec.selection.intersects = self.intersects;
        spec.sides
            .iter_mut()
            .for_each(|(_, side)| *side = self.side);
        spec.counts_ids = false;
        spec.is_id_set &= self.stage.step != Step::Sample;
    }

    pub fn add_needs(&self, needs: &mut Requirements) {
        (needs.sides, needs.messages, needs.input_bytes) = (
            self.intersects + usize::from(self.has_excepts),
            self.stage.messages,
            None,
        );
        needs.engine = needs.engine.deferring();
    }

    /// Whether its part starts with the title and the header.
    pub fn writes_header(&self) -> bool {
        self.number == 0
    }

    pub fn work<'j, K: IntKey>(&mut self, job: &'j Context<'j, '_>) -> Result<&'static str> {
        let inputs = job.sides.unwrap_or(job.main);
        let first = if self.side == Side::Main {
            (self.number as u64) << self.split.position_shift()
        } else {
            0
        };
        if let Some(piece) = self.piece {
            inputs.source.open_first(|_| false, job.progress)?;
            inputs
                .source
                .narrow(piece.bytes.clone(), piece.line.max(1), first);
        }
        match (self.stage.step, job.plan.engine) {
            (Step::SendIds, EnginePlan::IdSet(shape)) => self.send_ids::<K>(job, shape),
            (Step::WriteIds, EnginePlan::IdSet(shape)) => self.write_ids::<K>(job, shape),
            (Step::Sample, _) => self.sample::<K>(job),
            (Step::SendKeys, EnginePlan::Records(shape)) => self.send_keys::<K>(job, shape),
            (Step::Judge, EnginePlan::Records(shape)) => self.judge(job, shape),
            (Step::WritePiece | Step::SendRecords, EnginePlan::Records(shape)) => {
                self.pick::<K>(job, shape, first)
            }
            (Step::WriteSorted, EnginePlan::Records(shape)) => self.write_sorted(job, shape),
            _ => unreachable!("a task has the engine of the job that was split"),
        }
        .map(|()| "one task of many")
    }

    fn sample<'j, K: IntKey>(&mut self, job: &'j Context<'j, '_>) -> Result<()> {
        let (source, pass, sample) = (
            job.main.source,
            job.pass(job.main),
            Mutex::new(Sample::new(self.split.parts)),
        );
        exec::run(1, job.progress, |worker| {
            let (mut chunk, mut decoder, mut sample) = (
                source.chunk()?,
                Decoder::<K>::new(&job.key_kind, job.plan.decoder)?,
                sample.lock(),
            );
            while source.next(worker, &mut chunk)? {
                pass.decode(worker, &chunk, true, |dialect, purpose, errors| {
                    decoder.decode(dialect, purpose, errors)
                })?;
                decoder
                    .batch
                    .keys(&chunk.bytes)
                    .iter()
                    .flatten()
                    .for_each(|key| sample.offer(key));
                if let Some((unread, line)) = source
                    .unread()
                    .filter(|_| pass.dialect(&chunk).width().is_some())
                {
                    let skipped = (SAMPLED_CHUNKS - 1) * chunk.bytes.len() as u64;
                    if unread.end - unread.start > SAMPLED_CHUNKS * skipped {
                        source.narrow(unread.start + skipped..unread.end, line, 0);
                    }
                }
            }
            Ok(())
        })?;
        (self.outbox)(&sample.into_inner().to_bytes())
    }

    fn send_ids<'j, K: IntKey>(
        &mut self,
        job: &'j Context<'j, '_>,
        shape: IdMemoryPlan,
    ) -> Result<()> {
        let starts = self.split.splitters.iter().map(|key| id_of(key)).collect();
        let layer = id_set::layer_of(self.side, self.intersects) as u64;
        let mut dealer = IdDealer {
            width: size_of::<K>(),
            starts,
            sent: 0,
            message: layer.to_le_bytes().into(),
            outbox: self.outbox,
        };
        if let Some(set) = id_set::collect::<K>(
            job,
            shape,
            id_set::roles(0, false),
            [job.sides.or(Some(job.main)), None],
        )? {
            let sink = Sink::new("another task".into(), Box::new(Direct(&mut dealer)), None);
            let put = |keys: &[K], out: &mut crate::io::output::OrderedWriter| {
                out.put(bytemuck::cast_slice(keys))
                    .map(|()| size_of_val(keys) as u64)
            };
            set.write(&put, &|_| Ok(()), &sink, job.progress)?;
        }
        (dealer.sent..self.stage.messages).try_for_each(|_| dealer.send())
    }

    fn write_ids<K: IntKey>(&mut self, job: &Context, shape: IdMemoryPlan) -> Result<()> {
        let (set, roles) = (
            std::sync::OnceLock::new(),
            id_set::roles(self.intersects, self.has_excepts),
        );
        let insert = |keys: &mut Vec<K>, message: &[u8], worker: &Worker| {
            let Some((&layer, ids)) = message
                .split_first_chunk()
                .filter(|(_, ids)| !ids.is_empty())
            else {
                return Ok(());
            };
            if set.get().is_none() {
                let step = (ids.len() / size_of::<K>()).div_ceil(1 << 14);
                let sample = ids
                    .chunks(size_of::<K>())
                    .step_by(step)
                    .map(|id| bytemuck::pod_read_unaligned::<K>(id).into());
                let count = (ids.len() / size_of::<K>() * self.split.pieces.len()) as u64;
                let _ = set.set(IdSet::<K>::new(
                    job.store,
                    shape,
                    roles.clone(),
                    sample.collect(),
                    Some(count),
                )?);
            }
            let mut writer = set
                .get()
                .expect("it was just made")
                .writer(u64::from_le_bytes(layer) as usize, worker);
            for some in ids.chunks(1 << 16) {
                keys.resize(some.len() / size_of::<K>(), K::default());
                bytemuck::cast_slice_mut(keys).copy_from_slice(some);
                writer.insert(keys)?;
            }
            writer.finish()
        };
        receive(self.inbox, job, |_| Ok(Vec::new()), insert, |_| Ok(()))?;
        match (set.into_inner(), &job.renderers.main) {
            (None, _) => Ok(()),
            (Some(set), Renderer::Ids(writer)) => id_set::write(job, set, writer),
            (Some(_), _) => unreachable!("a job on IDs writes IDs"),
        }
    }

    fn send_keys<'j, K: IntKey>(
        &mut self,
        job: &'j Context<'j, '_>,
        shape: RecordMemoryPlan,
    ) -> Result<()> {
        let (engine, parts) = (
            by_key::defer_all::<K>(job, shape, job.sides.unwrap_or(job.main))?,
            self.stage.messages,
        );
        let letters = Letters::new(job.store, parts);
        // Every machine must place a key alike, so this hash has no seed.
        let send = |partitioner: &mut PartitionWriter<()>, _, key: &[u8], state| {
            let part = (u128::from(rapidhash::v3::rapidhash_v3(key)) * parts as u128) >> 64;
            group::write_entry(key, state, |entry| partitioner.push(part as usize, entry))
        };
        engine.merge(
            job.progress,
            || PartitionWriter::new(letters.partitions(), ()),
            send,
            PartitionWriter::finish,
        )?;
        letters.send(self.outbox)
    }

    fn judge(&mut self, job: &Context, shape: RecordMemoryPlan) -> Result<()> {
        let (selection, shift) = (job.spec.selection, self.split.position_shift());
        let engine = GroupBy::new(job.store, shape, selection, None)?;
        receive(
            self.inbox,
            job,
            |_| engine.intake(),
            |intake, entries, _| intake.defer_entries(entries),
            |intake| intake.finish(),
        )?;
        let letters = Letters::new(job.store, self.stage.messages);
        let vote = |partitioner: &mut PartitionWriter<()>, _, _: &[u8], state: group::KeyState| {
            match selection.keeps(state) {
                true => partitioner.push(
                    (state.position >> shift) as usize,
                    &[bytemuck::bytes_of(&[state.position, state.count])],
                ),
                false => Ok(()),
            }
        };
        engine.merge(
            job.progress,
            || PartitionWriter::new(letters.partitions(), ()),
            vote,
            PartitionWriter::finish,
        )?;
        letters.send(self.outbox)
    }

    fn pick<'j, K: IntKey>(
        &mut self,
        job: &'j Context<'j, '_>,
        shape: RecordMemoryPlan,
        first: u64,
    ) -> Result<()> {
        // No record is shorter than a byte.
        let most = self
            .piece
            .map(|piece| piece.bytes.end - piece.bytes.start)
            .filter(|&len| len > 0);
        let positions: Range<u64> =
            first..first + most.map_or(1 << self.split.position_shift(), |len| len + 1);
        let ballots =
            SelectionBuilder::for_shape(job.store, positions, shape, job.spec.selection.counts);
        receive(
            self.inbox,
            job,
            |_| Ok(ballots.voter()),
            |voter, votes, _| {
                votes
                    .chunks(16)
                    .map(bytemuck::pod_read_unaligned)
                    .try_for_each(|[position, count]: [u64; 2]| voter.keep(position, count))
            },
            |voter| voter.finish(),
        )?;
        let picker = Picker {
            verdicts: Mutex::new(Selection::new(ballots)?),
            letters: Letters::new(job.store, self.stage.messages),
            splitters: &self.split.splitters,
        };
        by_key::select::<K>(
            job,
            shape,
            &mut job.pass(job.main),
            &mut None,
            &mut None,
            Some(&picker),
        )?;
        picker.letters.send(self.outbox)
    }

    fn write_sorted(&mut self, job: &Context, shape: RecordMemoryPlan) -> Result<()> {
        let sorter = Sorter::new(job.store, shape);
        let push = |inlet: &mut SortWriter, entries: &[u8], _: &Worker| {
            sort::entries(entries).try_for_each(|entry| {
                inlet
                    .push(entry.key, entry.record, entry.count)
                    .map(|()| job.tally.written.add(1))
            })
        };
        receive(
            self.inbox,
            job,
            |_| Ok(sorter.writer()),
            push,
            SortWriter::finish,
        )?;
        job.write_headers()?;
        by_key::write_sorted(job, Some(sorter))
    }
}

/// Gives `take` each message, on a worker.
fn receive<T>(
    inbox: &mut Inbox,
    job: &Context,
    begin: impl Fn(&Worker) -> Result<T> + Sync,
    take: impl Fn(&mut T, &[u8], &Worker) -> Result<()> + Sync,
    end: impl Fn(T) -> Result<()> + Sync,
) -> Result<()> {
    let inbox = Mutex::new(inbox);
    exec::run(1, job.progress, |worker| {
        let mut state = begin(worker)?;
        for message in &mut **inbox.lock() {
            worker.check()?;
            take(&mut state, (*message?).as_ref(), worker)?;
        }
        end(state)
    })
}
