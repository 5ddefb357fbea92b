//! Records are grouped by their keys, and one record of each group is written.
//!
//! While the keys fit in an in-memory table, records go straight to the output. The batches after
//! that are logged, and are read again once the group-by has seen all keys.

use std::time::Instant;

use parking_lot::Mutex;

use crate::batch::{BatchSink, TokenLog};
use crate::engine::group::GroupBy;
use crate::engine::selection::Selection;
use crate::engine::sort::{Reservoir, Sorter};
use crate::error::Result;
use crate::pipeline::scan::{self, JobContext, Scan, rounds};

pub fn run(context: &JobContext) -> Result<&'static str> {
    let memory = context.plan.memory.records();
    // Nothing else needs the threads' work memory for as long as there is a table.
    let hash_table_bytes = memory.hash_table_bytes + memory.threads * memory.work_bytes;
    let mut group_by = Some(new_group_by(context, hash_table_bytes)?);
    // Only a file to append to has something to commit between rounds.
    if context.outputs.files.appended.is_some() {
        rounds::enable(context);
    }
    let round = loop {
        let round = write_round(context, &mut group_by, None)?;
        if !rounds::end_and_continue(context, round.read_at, || Ok(()))? {
            break round;
        }
    };
    Ok(match (round.was_replayed, context.plan.spec.is_sorted) {
        (false, false) => "one pass through a hash table",
        (false, true) => "one pass through a hash table, then a sort",
        (true, false) => "hash partitions and a second pass",
        (true, true) => "hash partitions, a second pass and a sort",
    })
}

/// A new group-by that has the keys of the side files. `hash_table_bytes` is for its in-memory
/// table, if the strategy has one.
pub fn new_group_by<'j>(
    context: &JobContext<'j, '_>,
    hash_table_bytes: usize,
) -> Result<GroupBy<'j>> {
    let plan = context.plan;
    let hash_table_bytes = plan.strategy.has_hash_table().then_some(hash_table_bytes);
    let group_by = GroupBy::new(
        context.pool,
        plan.memory.records(),
        plan.spec.policy,
        hash_table_bytes,
    )?;
    if let Some(side_files) = &context.side_files {
        Scan {
            group_by: Some(&group_by),
            ..Scan::default()
        }
        .run(context, side_files)?;
    }
    Ok(group_by)
}

pub struct WrittenRound {
    /// The time at which reading ended.
    pub read_at: Instant,
    pub was_replayed: bool,
}

/// Writes the records of one round that the group-by selects and `filter` lets through.
///
/// Without a group-by, all are selected. The group-by is left for the next round only if its table
/// has all the keys.
pub fn write_round<'j>(
    context: &JobContext<'j, '_>,
    group_by: &mut Option<GroupBy<'j>>,
    filter: Option<&dyn BatchSink>,
) -> Result<WrittenRound> {
    let mut sorter = context.output_sorter();
    let log = TokenLog::new(context.pool);
    let read_at = rounds::read(context, group_by.as_ref(), || {
        let router = context.router(sorter.as_ref());
        let sinks = &chain(filter, &router);
        Scan {
            group_by: group_by.as_ref(),
            sinks,
            log: Some(&log),
            ..Scan::default()
        }
        .run(context, &context.inputs)
    })?;

    let deferred = group_by.take_if(|group_by| group_by.has_deferred());
    let was_replayed = deferred.is_some();
    if let Some(deferred) = deferred {
        let selection = select(context, deferred, &log, sorter.as_mut())?;
        scan::replay(
            context,
            &log,
            selection,
            &chain(filter, &context.router(sorter.as_ref())),
        )?;
    }

    if let Some(sorter) = sorter {
        // Sorted output is a single round, and the sort needs the table's memory.
        *group_by = None;
        context.outputs.write_sorted(sorter, context.progress)?;
    }
    Ok(WrittenRound {
        read_at,
        was_replayed,
    })
}

fn chain<'s>(filter: Option<&'s dyn BatchSink>, last: &'s dyn BatchSink) -> Vec<&'s dyn BatchSink> {
    filter.into_iter().chain([last]).collect()
}

/// Selects among the logged records. A sorter gets a sample of their keys, which saves it a pass.
fn select<'j>(
    context: &JobContext,
    group_by: GroupBy<'j>,
    log: &TokenLog,
    sorter: Option<&mut Sorter>,
) -> Result<Selection<'j>> {
    let Some(sorter) = sorter else {
        return group_by.select_deferred(log.positions(), |_| (), context.progress);
    };
    let fan_out = context.plan.memory.records().fan_out;
    let sample = Mutex::new(Reservoir::new(fan_out)?);
    let offer = |key: &[u8]| match context.key_kind().sort_key(key) {
        Some(sort_key) => sample.lock().offer(&sort_key),
        None => sample.lock().offer(key),
    };
    let selection = group_by.select_deferred(log.positions(), offer, context.progress)?;
    sorter.partition_by_sample(
        sample.into_inner(),
        log.input_bytes(),
        fan_out,
        context.progress,
    )?;
    Ok(selection)
}
