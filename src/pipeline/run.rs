//! Runs a prepared job: opens its outputs and its store or filter, runs its strategy, and commits.

use super::context::Context;
use super::open_job::OpenJob;
use super::prepare::PreparedJob;
use super::report::Report;
use super::strategy::{group_by, id_counts, id_lookup, id_set, lookup};
use crate::error::Result;
use crate::memory::BufferPool;
use crate::plan::strategy::Strategy;
use crate::state::bloom::FilterLookup;
use crate::state::lookup::{Lookup, Recall};
use crate::state::seen::StoreLookup;

pub fn run(prepared: PreparedJob) -> Result<Report> {
    let began = prepared.began;
    let seen = prepared.job.seen.clone();
    let bloom = prepared.job.bloom.clone();
    let options = prepared.job.options.clone();
    let job = OpenJob::new(prepared)?;
    let pool = job.buffer_pool()?;
    let plan = &job.plan;
    let scheme = plan.spec.scheme;
    let mut report = if let Some(location) = seen {
        let limits = plan.memory.store_limits();
        let store = StoreLookup::open(
            &location,
            options.recall,
            options.ttl,
            scheme,
            limits,
            job.temp_dir(),
            &job.progress,
        )?;
        let progress = job.progress.clone();
        let (report, mut store) = run_with_lookup(job, &pool, store)?;
        drop(pool);
        // It can only be cancelled, and the job is done.
        let _ = store.compact(&progress);
        if options.recall == Recall::Forget && report.written == 0 && report.read > 0 {
            progress.notice(
                "the store had none of these keys; are they made as they were then?".into(),
            );
        }
        report
    } else if let Some(location) = bloom {
        let filter = FilterLookup::open(
            &location,
            options.recall,
            options.funnel,
            scheme,
            plan.memory.filter(),
            &pool,
        )?;
        run_with_lookup(job, &pool, filter)?.0
    } else {
        job.process(&pool, run_strategy)?.commit(|| Ok(()))?
    };
    report.measure(began);
    Ok(report)
}

fn run_strategy(job: &Context) -> Result<&'static str> {
    let is_narrow = job.inputs.decoding.key_kind.has_32_bit_ids();
    match job.plan.strategy {
        Strategy::IdSet if is_narrow => id_set::run::<u32>(job),
        Strategy::IdSet => id_set::run::<u64>(job),
        Strategy::IdCounts if is_narrow => id_counts::run::<u32>(job),
        Strategy::IdCounts => id_counts::run::<u64>(job),
        Strategy::GroupBy { .. } => group_by::run(job),
        Strategy::IdLookup | Strategy::Lookup { .. } => {
            unreachable!("the job has no store or filter")
        }
    }
}

/// Also returns the store or filter, which has committed the job's keys.
fn run_with_lookup<L: Lookup>(
    job: OpenJob,
    pool: &BufferPool,
    mut state: L,
) -> Result<(Report, L)> {
    let progress = job.progress.clone();
    let asks_only = job.plan.spec.takes_every_record;
    let mut processed = job.process(pool, |job| match job.plan.strategy {
        Strategy::IdLookup if job.inputs.decoding.key_kind.has_32_bit_ids() => {
            id_lookup::run::<u32>(job, &mut state)
        }
        Strategy::IdLookup => id_lookup::run::<u64>(job, &mut state),
        _ => lookup::run(job, &mut state),
    })?;
    if !asks_only && let Some(mistakes) = state.expected_mistakes() {
        let note =
            format!("about {mistakes:.0} new records are likely to have been dropped by mistake");
        processed.report.notes.push(note.into());
    }
    let report = processed.commit(|| {
        state.commit(&progress)?;
        state.sync()
    })?;
    Ok((report, state))
}
