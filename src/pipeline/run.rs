//! Runs a prepared job: opens its outputs and its store or filter, runs its strategy, and commits.

use super::open_job::OpenJob;
use super::prepare::PreparedJob;
use super::report::Report;
use super::scan::JobContext;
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
        // Compaction fails only if it is cancelled, and the job has succeeded by now.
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
        let (report, _) = run_with_lookup(job, &pool, filter)?;
        report
    } else {
        job.process(&pool, run_without_lookup)?.commit(|| Ok(()))?
    };
    report.measure(began);
    Ok(report)
}

fn run_without_lookup(context: &JobContext) -> Result<&'static str> {
    let has_32_bit_ids = context.key_kind().has_32_bit_ids();
    match context.plan.strategy {
        Strategy::IdSet if has_32_bit_ids => id_set::run::<u32>(context),
        Strategy::IdSet => id_set::run::<u64>(context),
        Strategy::IdCounts if has_32_bit_ids => id_counts::run::<u32>(context),
        Strategy::IdCounts => id_counts::run::<u64>(context),
        Strategy::GroupBy { .. } => group_by::run(context),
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
    let takes_every_record = job.plan.spec.takes_every_record;
    let mut processed = job.process(pool, |context| match context.plan.strategy {
        Strategy::IdLookup if context.key_kind().has_32_bit_ids() => {
            id_lookup::run::<u32>(context, &mut state)
        }
        Strategy::IdLookup => id_lookup::run::<u64>(context, &mut state),
        _ => lookup::run(context, &mut state),
    })?;
    if !takes_every_record && let Some(mistakes) = state.expected_mistakes() {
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
