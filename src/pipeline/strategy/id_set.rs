//! IDs go into a set, which is written in order. Side files are further layers of that set.

use crate::engine::group::Side;
use crate::engine::ids::{IdSet, LayerRole};
use crate::error::Result;
use crate::exec::Phase;
use crate::key::IntKey;
use crate::pipeline::context::Context;
use crate::pipeline::id_scan::{LazyEngine, forecast, read_ids};
use crate::pipeline::input::InputSet;

pub fn run<K: IntKey>(job: &Context) -> Result<&'static str> {
    let set = read_all::<K>(job)?;
    let method = method(set.as_ref());
    if let Some(set) = set {
        write(job, set)?;
    }
    Ok(method)
}

/// The set of the inputs and the side files, unless they have no IDs.
pub fn read_all<'j, K: IntKey>(job: &Context<'j, '_>) -> Result<Option<IdSet<'j, K>>> {
    let spec = &job.plan.spec;
    let has_excepts = spec.sides.iter().any(|(_, side)| *side == Side::Except);
    let inputs = [&job.inputs].into_iter().chain(&job.side_files);
    let mut set = read(
        job,
        &Vec::from_iter(inputs),
        &roles(spec.policy.intersects, has_excepts),
    )?;
    if let Some(set) = &mut set {
        set.wraps = job.inputs.decoding.key_kind.domain().wraps();
    }
    Ok(set)
}

/// The set of `sources`, with a layer for each of `roles`. With one role, all IDs are in one layer.
pub fn read<'j, K: IntKey>(
    job: &Context<'j, '_>,
    sources: &[&InputSet],
    roles: &[LayerRole],
) -> Result<Option<IdSet<'j, K>>> {
    let set = LazyEngine::new();
    for inputs in sources {
        read_ids::<K>(job, inputs, &|batch, worker| {
            let set = set.get_or_make(|| {
                // Slices cover all 32-bit IDs, wherever those lie, so they need no better sample.
                let (sample, count) = forecast(job, batch, size_of::<K>() > 4)?;
                IdSet::new(job.pool, job.plan.memory.ids(), roles.into(), sample, count)
            })?;
            let layer = layer_of(batch.side, job.plan.spec.policy.intersects);
            Ok(set.writer(layer.min(roles.len() - 1), worker))
        })?;
    }
    Ok(set.into_inner())
}

pub fn write<K: IntKey>(job: &Context, set: IdSet<K>) -> Result<()> {
    let output = job.outputs.id_output(set.bytes())?;
    let writer = job.outputs.id_writer();
    job.progress.begin(Phase::Write, Some(set.bytes()));
    set.for_each_part(job.progress, &|part, worker| {
        let mut count = 0;
        let mut bytes = 0;
        output.write_task(worker, |out| {
            part.for_each_batch(|ids| {
                count += ids.len() as u64;
                bytes += writer.encode(ids, out)?;
                Ok(())
            })
        })?;
        job.counters.written.add(count);
        job.progress.advance(0, bytes);
        Ok(())
    })
}

pub fn method<K: IntKey>(set: Option<&IdSet<K>>) -> &'static str {
    if set.is_some_and(IdSet::has_slices) {
        "bitmap slices"
    } else {
        "sorted partitions"
    }
}

/// The role of each layer, in the order of [`layer_of`].
pub fn roles(intersects: usize, has_excepts: bool) -> Vec<LayerRole> {
    let mut roles = vec![LayerRole::Main];
    roles.extend(std::iter::repeat_n(LayerRole::Intersect, intersects));
    roles.extend(has_excepts.then_some(LayerRole::Except));
    roles
}

/// All files to except share a layer, which is the last.
pub fn layer_of(side: Side, intersects: usize) -> usize {
    match side {
        Side::Main => 0,
        Side::Intersect(number) => 1 + number,
        Side::Except => 1 + intersects,
    }
}
