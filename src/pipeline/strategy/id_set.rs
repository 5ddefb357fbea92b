//! IDs go into a set, which is written in order. Side files are further layers of that set.

use crate::engine::group::Side;
use crate::engine::ids::{IdSet, LayerRole};
use crate::error::Result;
use crate::exec::Phase;
use crate::key::IntKey;
use crate::pipeline::input::InputSet;
use crate::pipeline::scan::{JobContext, LazyEngine, read_ids, sample_ids};

pub fn run<K: IntKey>(context: &JobContext) -> Result<&'static str> {
    let set = read_with_side_files::<K>(context)?;
    let method = method(set.as_ref());
    if let Some(set) = set {
        write(context, set)?;
    }
    Ok(method)
}

/// The set of the inputs and the side files, unless they have no IDs.
pub fn read_with_side_files<'j, K: IntKey>(
    context: &JobContext<'j, '_>,
) -> Result<Option<IdSet<'j, K>>> {
    let spec = &context.plan.spec;
    let has_excepts = spec.side_files.iter().any(|file| file.side == Side::Except);
    let mut sources = vec![&context.inputs];
    sources.extend(&context.side_files);
    let mut set = read_layers(
        context,
        &sources,
        &roles(spec.policy.intersects, has_excepts),
    )?;
    if let Some(set) = &mut set {
        set.has_negatives = context.key_kind().domain().wraps();
    }
    Ok(set)
}

/// The set of `sources`, with a layer for each of `roles`. With one role, all IDs are in one layer.
pub fn read_layers<'j, K: IntKey>(
    context: &JobContext<'j, '_>,
    sources: &[&InputSet],
    roles: &[LayerRole],
) -> Result<Option<IdSet<'j, K>>> {
    let set = LazyEngine::new();
    for inputs in sources {
        read_ids::<K>(context, inputs, &|batch, worker| {
            let set = set.get_or_make(|| {
                // Bitmap slices cover the whole range of 32-bit IDs, so any sample will do.
                let sample = sample_ids(context, batch, size_of::<K>() > 4)?;
                IdSet::new(
                    context.pool,
                    context.plan.memory.ids(),
                    roles.into(),
                    sample.ids,
                    sample.estimated_count,
                )
            })?;
            let layer = layer_of(batch.side, context.plan.spec.policy.intersects);
            Ok(set.writer(layer.min(roles.len() - 1), worker))
        })?;
    }
    Ok(set.into_inner())
}

pub fn write<K: IntKey>(context: &JobContext, set: IdSet<K>) -> Result<()> {
    let output = context.outputs.id_output(set.bytes())?;
    let writer = context.outputs.id_writer();
    context.progress.begin(Phase::Write, Some(set.bytes()));
    set.for_each_partition(context.progress, &|part, worker| {
        let mut count = 0;
        let mut bytes = 0;
        output.write_task(worker, |out| {
            part.for_each_batch(|ids| {
                count += ids.len() as u64;
                bytes += writer.encode(ids, out)?;
                Ok(())
            })
        })?;
        context.counters.written.add(count);
        context.progress.advance(0, bytes);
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
