//! The job on records with byte keys, which is every job but a plain set of IDs.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;

use super::Context;
use super::delivery::Delivery;
use super::pass::Pass;
use crate::crew::{self, Turnstile};
use crate::error::Result;
use crate::format::Decoder;
use crate::key::Key;
use crate::progress::Phase;
use crate::records::{Engine, Side, Verdicts};
use crate::sink::Outbox;
use crate::sort::{Reservoir, Shape, Sorter};
use crate::source::Log;

/// Returns how the job was done, in words. `K` is as wide as the job's IDs, if it has any.
pub fn run<'j, K: Key>(job: &'j Context<'j, '_>, shape: Shape) -> Result<&'static str> {
    let (mut engine, log) =
        (Engine::new(job.store, shape, job.spec.selection)?, Log::new(job.store));
    let (mut sorter, is_deferred) =
        (job.spec.is_sorted.then(|| Sorter::new(job.store, shape)), AtomicBool::new(false));
    if let Some(sides) = job.sides {
        read::<K>(job, &job.pass(sides), &engine, &log, None, &is_deferred)?;
        engine.next_source();
    }
    let pass = job.pass(job.main);
    read::<K>(job, &pass, &engine, &log, Some(&Delivery::new(job, sorter.as_ref())), &is_deferred)?;

    let is_deferred = is_deferred.into_inner();
    if is_deferred {
        let sample =
            sorter.as_ref().map(|_| Reservoir::new(shape.fan_out).map(Mutex::new)).transpose()?;
        let offer = |key: &[u8]| sample.iter().for_each(|sample| sample.lock().offer(key));
        let verdicts = engine.resolve(job.main.source.positions(), offer, job.progress)?;
        if let Some((sorter, sample)) = sorter.as_mut().zip(sample) {
            sorter.forecast(sample.into_inner(), log.chunk_bytes(), job.progress)?;
        }
        replay::<K>(job, &pass.repeat(), &log, verdicts, &Delivery::new(job, sorter.as_ref()))?;
    } else {
        engine.dismiss();
    }
    if let Some(sorter) = sorter {
        let (renderer, counts) = (job.renderers().main, job.spec.selection.counts);
        let render = |record: &[u8], count, out: &mut Outbox| {
            if counts { renderer.counted(record, count, out) } else { renderer.plain(record, out) }
        };
        sorter.write(job.plan.out_bytes, &render, &job.outputs.main, job.progress)?;
    }
    Ok(match (is_deferred, job.spec.is_sorted) {
        (false, false) => "one pass through a hash table",
        (false, true) => "one pass through a hash table, then a sort",
        (true, false) => "hash partitions and a second pass",
        (true, true) => "hash partitions, a second pass and a sort",
    })
}

/// Judges chunks as they come for as long as the engine can, and defers the rest.
fn read<K: Key>(
    job: &Context,
    pass: &Pass,
    engine: &Engine,
    log: &Log,
    delivery: Option<&Delivery>,
    is_deferred: &AtomicBool,
) -> Result<()> {
    let (source, gate, has_top) =
        (pass.inputs.source, Turnstile::default(), AtomicBool::new(false));
    crew::run(job.plan.threads(), job.progress, |worker| {
        let (mut chunk, mut decoder) =
            (source.chunk()?, Decoder::<K>::new(job.key_kind, job.plan.decoder)?);
        let (mut intake, mut counts) = (engine.intake()?, Vec::new());
        let mut courier = delivery.map(|delivery| delivery.courier(worker)).transpose()?;
        while source.next(worker, &mut chunk)? {
            pass.decode(worker, &chunk, true, |dialect, purpose, complaints| {
                decoder.decode(dialect, purpose, complaints)
            })?;
            let (batch, side) = (&decoder.batch, pass.side(&chunk));
            let keys = batch.keys(&chunk.bytes);
            intake.hash(keys);
            let is_main = side == Side::Main;
            let checksum = (is_main && is_deferred.load(Relaxed)).then(|| Log::checksum(&chunk));
            let is_admitted = gate.pass(worker, || {
                pass.check_fields(&chunk, decoder.fields_seen())?;
                // Earlier inputs had no records, so nothing has been written yet.
                if is_main
                    && job.agreement.leading.get() == Some(&chunk.place.input)
                    && !has_top.swap(true, Relaxed)
                {
                    job.write_tops(pass.dialect(&chunk))?;
                }
                let is_admitted = engine.admit(keys, worker)?;
                if !is_admitted {
                    is_deferred.store(true, Relaxed);
                }
                if !is_admitted && is_main {
                    log.add(&chunk, checksum.unwrap_or_else(|| Log::checksum(&chunk)))?;
                }
                Ok(is_admitted)
            })?;
            if is_main {
                job.tally.sound.add(keys.len() as u64);
                job.tally.keyless.add(batch.keyless);
                job.note_digits(&chunk.bytes);
            }
            if is_admitted {
                intake.judge(keys, side, &mut counts, worker)?;
                courier
                    .iter_mut()
                    .try_for_each(|courier| courier.deliver(batch, &chunk.bytes, &counts))?;
            } else {
                if is_main && job.is_live {
                    job.progress.defer_output();
                }
                intake.defer(keys, side, chunk.place.position)?;
            }
            if chunk.is_long() {
                decoder.release();
            }
        }
        intake.finish()?;
        courier.map_or(Ok(()), |courier| courier.finish())
    })
}

/// Goes through the deferred chunks again, now that each record has its verdict.
fn replay<K: Key>(
    job: &Context,
    pass: &Pass,
    log: &Log,
    verdicts: Verdicts,
    delivery: &Delivery,
) -> Result<()> {
    job.progress.begin(Phase::Select, Some(log.chunk_bytes()));
    let (source, verdicts) = (pass.inputs.source, Mutex::new(verdicts));
    crew::run(job.plan.threads(), job.progress, |worker| {
        let (mut chunk, mut decoder) =
            (source.chunk()?, Decoder::<K>::new(job.key_kind, job.plan.decoder)?);
        let (mut courier, mut counts) = (delivery.courier(worker)?, Vec::new());
        while log.next(source, worker, &mut chunk, |place| {
            verdicts.lock().take(place.position..place.position + place.records as u64, &mut counts)
        })? {
            pass.decode(worker, &chunk, delivery.needs_keys(), |dialect, purpose, complaints| {
                decoder.decode(dialect, purpose, complaints)
            })?;
            courier.deliver(&decoder.batch, &chunk.bytes, &counts)?;
            if chunk.is_long() {
                decoder.release();
            }
        }
        courier.finish()
    })
}
