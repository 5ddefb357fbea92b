//! IDs are counted, and those with the wanted counts are written in order.

use crate::engine::ids::IdCounts;
use crate::error::Result;
use crate::exec::Phase;
use crate::key::IntKey;
use crate::pipeline::context::Context;
use crate::pipeline::id_scan::{LazyEngine, forecast, read_ids};

pub fn run<K: IntKey>(job: &Context) -> Result<&'static str> {
    let counts = LazyEngine::new();
    read_ids::<K>(job, &job.inputs, &|batch, worker| {
        let counts = counts.get_or_make(|| {
            let (sample, count) = forecast(job, batch, true)?;
            IdCounts::new(job.pool, job.plan.memory.ids(), sample, count)
        })?;
        counts.counter(worker)
    })?;
    if let Some(counts) = counts.into_inner() {
        write(job, counts)?;
    }
    Ok("counts in sorted partitions")
}

fn write<K: IntKey>(job: &Context, counts: IdCounts<K>) -> Result<()> {
    let policy = job.plan.spec.policy;
    let output = job.outputs.id_output(counts.bytes())?;
    let writer = job.outputs.id_writer();
    let wraps = job.inputs.decoding.key_kind.domain().wraps();
    job.progress.begin(Phase::Write, Some(counts.bytes()));
    counts.for_each_part(wraps, job.progress, &|part, worker| {
        output.write_task(worker, |out| {
            part.for_each_batch(policy.min_count..=policy.max_count, |ids, counts| {
                let bytes = if policy.counts {
                    writer.encode_counted(ids, counts, out)?
                } else {
                    writer.encode(ids, out)?
                };
                job.counters.written.add(ids.len() as u64);
                job.progress.advance(0, bytes);
                Ok(())
            })
        })
    })
}
