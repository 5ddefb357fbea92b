//! IDs are counted, and those with the wanted counts are written in order.

use crate::engine::ids::IdCounts;
use crate::error::Result;
use crate::exec::Phase;
use crate::key::IntKey;
use crate::pipeline::scan::{JobContext, LazyEngine, read_ids, sample_ids};

pub fn run<K: IntKey>(context: &JobContext) -> Result<&'static str> {
    let counts = LazyEngine::new();
    read_ids::<K>(context, &context.inputs, &|batch, worker| {
        let counts = counts.get_or_make(|| {
            let sample = sample_ids(context, batch, true)?;
            IdCounts::new(
                context.pool,
                context.plan.memory.ids(),
                sample.ids,
                sample.estimated_count,
            )
        })?;
        counts.writer(worker)
    })?;
    if let Some(counts) = counts.into_inner() {
        write(context, counts)?;
    }
    Ok("counts in sorted partitions")
}

fn write<K: IntKey>(context: &JobContext, counts: IdCounts<K>) -> Result<()> {
    let policy = context.plan.spec.policy;
    let output = context.outputs.id_output(counts.bytes())?;
    let writer = context.outputs.id_writer();
    let wraps = context.key_kind().domain().wraps();
    context.progress.begin(Phase::Write, Some(counts.bytes()));
    counts.for_each_partition(wraps, context.progress, &|part, worker| {
        output.write_task(worker, |out| {
            part.for_each_batch(policy.min_count..=policy.max_count, |ids, counts| {
                let bytes = if policy.has_counts {
                    writer.encode_counted(ids, counts, out)?
                } else {
                    writer.encode(ids, out)?
                };
                context.counters.written.add(ids.len() as u64);
                context.progress.advance(0, bytes);
                Ok(())
            })
        })
    })
}
