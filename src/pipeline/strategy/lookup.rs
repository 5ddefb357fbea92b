//! Records are grouped by their keys, and those that a store or a filter lets through are written.

use std::time::Instant;

use super::group_by::{new_group_by, write_round};
use crate::batch::TokenLog;
use crate::engine::group::GroupBy;
use crate::engine::selection::SelectionBuilder;
use crate::error::Result;
use crate::exec::Phase;
use crate::pipeline::scan::{self, Candidates, JobContext, Scan, rounds};
use crate::state::lookup::{BulkLookup, Lookup, Round, RoundContext};

pub fn run(context: &JobContext, lookup: &mut impl Lookup) -> Result<&'static str> {
    let plan = context.plan;
    let round_context = RoundContext {
        pool: context.pool,
        progress: context.progress,
        memory: plan.memory.records(),
        out_bytes: plan.memory.out_bytes,
        key_kind: context.key_kind(),
        flattening: plan.spec.flattening,
    };
    let mut group_by = None;
    rounds::enable(context);
    loop {
        if group_by.is_none() && !plan.spec.takes_every_record {
            group_by = Some(new_group_by(
                context,
                round_context.memory.hash_table_bytes,
            )?);
        }
        let written_before = context.counters.written.get();
        let read_at = match lookup.begin_round(round_context)? {
            Round::Immediate(filter) => {
                write_round(context, &mut group_by, Some(&*filter))?.read_at
            }
            Round::Bulk(round) => write_bulk_round(context, &mut group_by, round)?,
        };
        lookup.end_round(context.counters.written.get() - written_before);
        if !rounds::end_and_continue(context, read_at, || lookup.commit(context.progress))? {
            return Ok(lookup.method());
        }
        lookup.compact(context.progress)?;
        context.progress.begin(Phase::Read, None);
    }
}

/// Collects the candidates, looks them up, and replays the input. Returns the time at which
/// reading ended.
fn write_bulk_round<'j>(
    context: &JobContext<'j, '_>,
    group_by: &mut Option<GroupBy<'j>>,
    round: Box<dyn BulkLookup + '_>,
) -> Result<Instant> {
    // Collect: from each batch that the hash table admits, and then from the groups of the others.
    let log = TokenLog::new(context.pool);
    let mut candidates = Candidates::new(context, round);
    let read_at = rounds::read(context, group_by.as_ref(), || {
        let scan = Scan {
            group_by: group_by.as_ref(),
            sinks: &[&candidates],
            log: Some(&log),
            logs_all: true,
            preview: Some(&|keys| candidates.preview(keys)),
        };
        scan.run(context, &context.inputs)
    })?;
    if let Some(deferred) = group_by.take_if(|group_by| group_by.has_deferred()) {
        candidates.add_groups(context, deferred, &log)?;
    }

    // Look up, and select the records that pass.
    let plan = context.plan;
    let selection = SelectionBuilder::new(
        context.pool,
        log.positions(),
        plan.memory.records(),
        plan.spec.policy.has_counts,
    );
    let passed = candidates.look_up_and_apply(&selection)?;
    if context.outputs.writes_nothing() {
        context.counters.written.add(passed);
        log.discard()?;
        selection.discard()?;
        return Ok(read_at);
    }

    // Replay.
    let sorter = context.output_sorter();
    scan::replay(
        context,
        &log,
        selection.build()?,
        &[&context.router(sorter.as_ref())],
    )?;
    if let Some(sorter) = sorter {
        // Sorted output is a single round, and the sort can use the hash table's memory.
        *group_by = None;
        context.outputs.write_sorted(sorter, context.progress)?;
    }
    Ok(read_at)
}
