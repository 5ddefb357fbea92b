//! The job on records with byte keys, which is every job but a plain set of IDs.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::Context;
use super::delivery::{Delivery, Screen};
use super::header_check::HeaderCheck;
use super::pass::{Inputs, Pass};
use crate::engine::RecordMemoryPlan;
use crate::engine::group::{GroupBy, Side};
use crate::engine::selection::Selection;
use crate::engine::selection::SelectionBuilder;
use crate::engine::sort::{Reservoir, Sorted, Sorter};
use crate::error::Result;
use crate::exec::Phase;
use crate::exec::{self, Sequencer};
use crate::format::Decoder;
use crate::io::input::ReplayLog;
use crate::io::output::OrderedWriter;
use crate::key::IntKey;

pub const SHORTEST_ROUND: Duration = Duration::from_millis(200);
const LONGEST_ROUND: Duration = Duration::from_secs(60);

/// While records keep coming from a live pipe, a round reads for three times as long as the last
/// one took to finish after `read_at`, so that a large store is not searched for every few records.
pub fn next_round(read_at: Instant) -> Duration {
    (3 * read_at.elapsed()).clamp(SHORTEST_ROUND, LONGEST_ROUND)
}

/// Returns how the job was done, in words. `K` is as wide as the job's IDs, if it has any.
pub fn run<'j, K: IntKey>(
    job: &'j Context<'j, '_>,
    shape: RecordMemoryPlan,
) -> Result<&'static str> {
    let resident_bytes = shape.table_bytes + shape.threads * shape.work_bytes;
    let mut engine = Some(begin::<K>(
        job,
        shape,
        job.spec.selection.can_stream().then_some(resident_bytes),
    )?);
    let mut sorter = job.spec.is_sorted.then(|| Sorter::new(job.store, shape));
    let (source, mut pass) = (job.main.source, job.pass(job.main));
    if job.outputs.appended.is_some() {
        source.pause_after(SHORTEST_ROUND);
    }
    loop {
        select::<K>(job, shape, &mut pass, &mut engine, &mut sorter, None)?;
        if !source.resume() {
            break;
        }
        let read_at = Instant::now();
        job.outputs.end_round()?;
        source.pause_after(next_round(read_at));
    }
    let is_deferred = engine.map(GroupBy::dismiss).is_none();
    write_sorted(job, sorter)?;
    Ok(match (is_deferred, job.spec.is_sorted) {
        (false, false) => "one pass through a hash table",
        (false, true) => "one pass through a hash table, then a sort",
        (true, false) => "hash partitions and a second pass",
        (true, true) => "hash partitions, a second pass and a sort",
    })
}

/// An engine that has the keys of the side files.
pub fn begin<'j, K: IntKey>(
    job: &'j Context<'j, '_>,
    shape: RecordMemoryPlan,
    resident_bytes: Option<usize>,
) -> Result<GroupBy<'j>> {
    let mut engine = GroupBy::new(job.store, shape, job.spec.selection, resident_bytes)?;
    if let Some(sides) = job.sides {
        read::<K>(job, &job.pass(sides), Some(&engine), None, None)?;
        engine.next_source();
    }
    Ok(engine)
}

/// An engine that has the keys of `inputs`, and has judged none.
pub fn defer_all<'j, K: IntKey>(
    job: &'j Context<'j, '_>,
    shape: RecordMemoryPlan,
    inputs: Inputs<'j>,
) -> Result<GroupBy<'j>> {
    let engine = GroupBy::new(job.store, shape, job.spec.selection, None)?;
    read::<K>(job, &job.pass(inputs), Some(&engine), None, None).map(|()| engine)
}

/// Reads the inputs up to their next pause and delivers each record with its verdict. Without an
/// engine all are kept. The engine is left only if it has judged every chunk as it came.
pub fn select<'j, K: IntKey>(
    job: &'j Context<'j, '_>,
    shape: RecordMemoryPlan,
    pass: &mut Pass<'j, '_>,
    engine: &mut Option<GroupBy<'j>>,
    sorter: &mut Option<Sorter<'j>>,
    screen: Option<&dyn Screen>,
) -> Result<()> {
    let (log, source) = (ReplayLog::new(job.store), job.main.source);
    let first = source.positions();
    loop {
        read::<K>(
            job,
            pass,
            engine.as_ref(),
            Some(&log),
            Some(&Delivery::new(job, sorter.as_ref(), screen)),
        )?;
        pass.restart();
        engine.iter_mut().for_each(GroupBy::next_source);
        // A table that has overflowed cannot be emptied for a pause and still know its keys.
        if !(engine.as_ref().is_some_and(GroupBy::has_overflowed) && source.resume()) {
            break;
        }
    }
    let Some(deferring) = engine.take_if(|engine| engine.has_deferred()) else {
        return Ok(());
    };
    let sample = sorter
        .as_ref()
        .map(|_| Reservoir::new(shape.fan_out).map(Mutex::new))
        .transpose()?;
    let offer = |key: &[u8]| {
        let Some(sample) = &sample else { return };
        let form = screen
            .and_then(|screen| screen.sorted_form(key))
            .or_else(|| job.sort_key(key).map(Vec::from));
        sample.lock().offer(form.as_deref().unwrap_or(key));
    };
    let verdicts = deferring.resolve(first..source.positions(), offer, job.progress)?;
    if let Some((sorter, sample)) = sorter.as_mut().zip(sample) {
        sorter.forecast(sample.into_inner(), log.chunk_bytes(), job.progress)?;
    }
    replay::<K>(
        job,
        &log,
        verdicts,
        &Delivery::new(job, sorter.as_ref(), screen),
    )
}

/// Writes the records of `log` that have votes, of which there are `count`.
pub fn write_elected<'j, K: IntKey>(
    job: &'j Context<'j, '_>,
    shape: RecordMemoryPlan,
    log: &ReplayLog,
    ballots: SelectionBuilder,
    count: u64,
) -> Result<()> {
    if job.writes_nothing() {
        job.tally.written.add(count);
        return log.discard().and_then(|()| ballots.discard());
    }
    let sorter = job.spec.is_sorted.then(|| Sorter::new(job.store, shape));
    replay::<K>(
        job,
        log,
        Selection::new(ballots)?,
        &Delivery::new(job, sorter.as_ref(), None),
    )?;
    write_sorted(job, sorter)
}

pub fn write_sorted(job: &Context, sorter: Option<Sorter>) -> Result<()> {
    let Some(sorter) = sorter else { return Ok(()) };
    let (renderer, counts) = (&job.renderers.main, job.spec.selection.counts);
    let render = |mut part: Sorted, out: &mut OrderedWriter| {
        if counts {
            part.try_for_each(|entry| renderer.counted(entry.record, entry.count, out))
        } else {
            part.try_for_each(|entry| renderer.plain(entry.record, out))
        }
    };
    job.progress.begin(Phase::Write, Some(sorter.bytes()));
    sorter.write(
        job.plan.threads(),
        job.plan.out_bytes,
        &render,
        &job.outputs.main,
        job.progress,
    )
}

/// Judges chunks as they come for as long as the engine can, and defers the rest.
fn read<K: IntKey>(
    job: &Context,
    pass: &Pass,
    engine: Option<&GroupBy>,
    log: Option<&ReplayLog>,
    delivery: Option<&Delivery>,
) -> Result<()> {
    let (source, gate, is_deferring) = (
        pass.inputs.source,
        Sequencer::default(),
        AtomicBool::new(false),
    );
    let is_side = pass.inputs.readings[0].1 != Side::Main;
    let header_check = if is_side {
        HeaderCheck::new(job.leading, job.spec.rules)?
    } else {
        None
    };
    exec::run(job.plan.threads(), job.progress, |worker| {
        let (mut chunk, mut decoder) = (
            source.chunk()?,
            Decoder::<K>::new(&job.key_kind, job.plan.decoder)?,
        );
        let (mut intake, mut counts) = (engine.map(GroupBy::intake).transpose()?, Vec::new());
        let mut courier = delivery
            .map(|delivery| delivery.courier(worker))
            .transpose()?;
        while source.next(worker, &mut chunk)? {
            pass.decode(worker, &chunk, true, |dialect, purpose, errors| {
                decoder.decode(dialect, purpose, errors)
            })?;
            let (batch, side) = (&decoder.batch, pass.side(&chunk));
            let keys = batch.keys(&chunk.bytes);
            if let Some(check) = &header_check {
                check.see(source.name(chunk.place.input), pass.dialect(&chunk), keys)?;
            }
            intake.iter_mut().for_each(|intake| intake.hash(keys));
            let is_main = side == Side::Main;
            let checksum = is_deferring
                .load(Relaxed)
                .then(|| ReplayLog::checksum(&chunk));
            let is_admitted = gate.pass(worker, || {
                pass.check_fields(&chunk, decoder.fields_seen())?;
                if is_main {
                    job.write_headers()?;
                }
                let is_admitted = engine.map_or(Ok(true), |engine| engine.admit(keys, worker))?;
                if let Some(log) = log.filter(|_| !is_admitted) {
                    is_deferring.store(true, Relaxed);
                    log.add(
                        &chunk,
                        checksum.unwrap_or_else(|| ReplayLog::checksum(&chunk)),
                    )?;
                }
                Ok(is_admitted)
            })?;
            if is_main {
                job.tally.sound.add(keys.len() as u64);
                job.tally.keyless.add(batch.keyless);
                job.tally_null_lines(&batch.null_lines);
                job.note_digits(&chunk.bytes);
                job.note_wrapper(batch, &chunk);
            }
            match &mut intake {
                Some(intake) if is_admitted => intake.judge(keys, side, &mut counts, worker)?,
                Some(intake) => intake.defer(keys, side, chunk.place.position)?,
                None => {
                    counts.clear();
                    counts.extend(keys.iter().map(|key| u64::from(key.is_some())));
                }
            }
            if is_admitted {
                courier
                    .iter_mut()
                    .try_for_each(|courier| courier.deliver(batch, &chunk, &mut counts))?;
            } else if is_main && job.is_live && engine.is_some_and(GroupBy::has_overflowed) {
                job.progress.defer_output();
            }
            if chunk.is_long() {
                decoder.release();
            }
        }
        intake.map_or(Ok(()), |intake| intake.finish())?;
        courier.map_or(Ok(()), |courier| courier.finish())
    })
}

/// Goes through the logged chunks again, now that each record has its verdict.
fn replay<'j, K: IntKey>(
    job: &'j Context<'j, '_>,
    log: &ReplayLog,
    verdicts: Selection,
    delivery: &Delivery,
) -> Result<()> {
    job.progress.begin(Phase::Select, Some(log.chunk_bytes()));
    let (pass, source, verdicts) = (
        job.pass(job.main).repeat(),
        job.main.source,
        Mutex::new(verdicts),
    );
    exec::run(job.plan.threads(), job.progress, |worker| {
        let (mut chunk, mut decoder) = (
            source.chunk()?,
            Decoder::<K>::new(&job.key_kind, job.plan.decoder)?,
        );
        let (mut courier, mut counts) = (delivery.courier(worker)?, Vec::new());
        while log.next(source, worker, &mut chunk, |place| {
            verdicts.lock().take(
                place.position..place.position + place.records as u64,
                &mut counts,
            )
        })? {
            pass.decode(
                worker,
                &chunk,
                delivery.needs_keys(),
                |dialect, purpose, errors| decoder.decode(dialect, purpose, errors),
            )?;
            courier.deliver(&decoder.batch, &chunk, &mut counts)?;
            if chunk.is_long() {
                decoder.release();
            }
        }
        courier.finish()
    })
}
