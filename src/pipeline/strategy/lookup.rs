//! Records are grouped by their keys, and those that a store or a filter lets through are written.

use std::time::Instant;

use super::group_by::{read_side_files, write_round};
use crate::batch::TokenLog;
use crate::engine::group::GroupBy;
use crate::engine::selection::SelectionBuilder;
use crate::error::Result;
use crate::exec::Phase;
use crate::pipeline::candidates::Candidates;
use crate::pipeline::context::Context;
use crate::pipeline::rounds;
use crate::pipeline::scan::{self, Scan};
use crate::state::lookup::{DeferredLookup, Lookup, Round, RoundContext};

pub fn run(job: &Context, lookup: &mut impl Lookup) -> Result<&'static str> {
    let plan = job.plan;
    let context = RoundContext {
        pool: job.pool,
        progress: job.progress,
        memory: plan.memory.records(),
        out_bytes: plan.memory.out_bytes,
        key_kind: job.inputs.decoding.key_kind,
        flattening: plan.spec.flattening,
    };
    let mut group_by = None;
    rounds::begin(job);
    loop {
        if group_by.is_none() && !plan.spec.takes_every_record {
            group_by = Some(read_side_files(job, context.memory.table_bytes)?);
        }
        let written_before = job.counters.written.get();
        let read_at = match lookup.begin_round(context)? {
            Round::Immediate(filter) => write_round(job, &mut group_by, Some(&*filter))?.read_at,
            Round::Deferred(round) => write_deferred_round(job, &mut group_by, round)?,
        };
        lookup.end_round(job.counters.written.get() - written_before);
        if !rounds::next(job, read_at, || lookup.commit(job.progress))? {
            return Ok(lookup.method());
        }
        lookup.compact(job.progress)?;
        job.progress.begin(Phase::Read, None);
    }
}

/// Collects the candidates, looks them up, and replays the input. Returns when reading ended.
fn write_deferred_round<'j>(
    job: &Context<'j, '_>,
    group_by: &mut Option<GroupBy<'j>>,
    round: Box<dyn DeferredLookup + '_>,
) -> Result<Instant> {
    // Collect: from each batch that is selected at once, and then from the groups of the others.
    let log = TokenLog::new(job.pool);
    let mut candidates = Candidates::new(job, round);
    let read_at = rounds::read(job, group_by.as_ref(), || {
        let scan = Scan {
            group_by: group_by.as_ref(),
            sinks: &[&candidates],
            log: Some(&log),
            logs_all: true,
            preview: Some(&|keys| candidates.preview(keys)),
        };
        scan.run(job, &job.inputs)
    })?;
    if let Some(deferred) = group_by.take_if(|group_by| group_by.has_deferred()) {
        candidates.add_groups(job, deferred, &log)?;
    }

    // Look up, and select the records that pass.
    let plan = job.plan;
    let selection = SelectionBuilder::new(
        job.pool,
        log.positions(),
        plan.memory.records(),
        plan.spec.policy.counts,
    );
    let passed = candidates.select(&selection)?;
    if job.outputs.writes_nothing() {
        job.counters.written.add(passed);
        log.discard()?;
        selection.discard()?;
        return Ok(read_at);
    }

    // Replay.
    let sorter = job.output_sorter();
    scan::replay(
        job,
        &log,
        selection.build()?,
        &[&job.router(sorter.as_ref())],
    )?;
    if let Some(sorter) = sorter {
        job.outputs.write_sorted(sorter, job.progress)?;
    }
    Ok(read_at)
}
