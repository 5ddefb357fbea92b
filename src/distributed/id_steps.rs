//! A sorted set of IDs on many machines: each piece sends its distinct IDs to the parts that they
//! belong to, and each part is a set of its own.

use super::shuffle::Outbox;
use super::task::{Task, file_of};
use crate::engine::ids::{IdSet, LayerRole};
use crate::error::Result;
use crate::exec::OrderedConsumer;
use crate::key::{IntKey, id_of};
use crate::pipeline::scan::{JobContext, LazyEngine};
use crate::pipeline::strategy::id_set;
use crate::plan::memory::MAX_SAMPLED_IDS;

/// A message starts with the number of its IDs' layer.
const LAYER_BYTES: usize = 8;

/// Sends the piece's distinct IDs to their parts.
pub fn send<K: IntKey>(task: &mut Task, context: &JobContext) -> Result<()> {
    let layer = id_set::layer_of(task.side, task.intersects) as u64;
    let partitioner = OrderedConsumer::new(IdPartitioner {
        starts: task.splitters.iter().map(|key| id_of(key)).collect(),
        sent: 0,
        message: layer.to_le_bytes().into(),
        outbox: task.outbox,
    });
    if let Some(set) = id_set::read_layers::<K>(context, &[file_of(context)], &[LayerRole::Main])? {
        set.for_each_partition(context.progress, &|part, worker| {
            partitioner.consume(worker, |partitioner| {
                part.for_each_batch(|ids| partitioner.push(ids))
            })?;
            partitioner.end_task(worker)
        })?;
    }
    let mut partitioner = partitioner.into_inner();
    while partitioner.sent < task.stage.messages {
        partitioner.send()?;
    }
    Ok(())
}

/// Writes the set of the IDs that the part has been sent.
pub fn write<K: IntKey>(task: &mut Task, context: &JobContext) -> Result<()> {
    let roles = id_set::roles(task.intersects, task.has_excepts);
    let pieces = task.pieces;
    let set = LazyEngine::new();
    let mut aligned: Vec<K> = Vec::new();
    task.receive(context, |message, worker| {
        let Some((&layer, ids)) = message.split_first_chunk::<LAYER_BYTES>() else {
            return Ok(());
        };
        let count = ids.len() / size_of::<K>();
        if count == 0 {
            return Ok(());
        }
        let set = set.get_or_make(|| {
            let sample = ids
                .chunks(size_of::<K>())
                .step_by(count.div_ceil(MAX_SAMPLED_IDS));
            let sample = sample
                .map(|id| bytemuck::pod_read_unaligned::<K>(id).into())
                .collect();
            IdSet::<K>::new(
                context.pool,
                context.plan.memory.ids(),
                roles.clone(),
                sample,
                Some((count * pieces) as u64),
            )
        })?;
        let mut writer = set.writer(u64::from_le_bytes(layer) as usize, worker);
        // A message may not be aligned for `K`.
        for bytes in ids.chunks(1 << 16) {
            aligned.resize(bytes.len() / size_of::<K>(), K::default());
            bytemuck::cast_slice_mut(&mut aligned).copy_from_slice(bytes);
            writer.insert(&aligned)?;
        }
        writer.finish()
    })?;
    match set.into_inner() {
        Some(set) => id_set::write(context, set),
        None => Ok(()),
    }
}

/// Cuts sorted IDs into one message for each part.
struct IdPartitioner<'p, 'o> {
    /// The least ID of each part but the first.
    starts: Vec<u64>,
    /// The number of messages sent, which is the number of the current part.
    sent: usize,
    message: Vec<u8>,
    outbox: &'p mut Outbox<'o>,
}

impl IdPartitioner<'_, '_> {
    fn push<K: IntKey>(&mut self, mut ids: &[K]) -> Result<()> {
        loop {
            let end = match self.starts.get(self.sent) {
                Some(&next_start) => ids.partition_point(|&id| id.into() < next_start),
                None => ids.len(),
            };
            self.message
                .extend_from_slice(bytemuck::cast_slice(&ids[..end]));
            ids = &ids[end..];
            if ids.is_empty() {
                return Ok(());
            }
            self.send()?;
        }
    }

    fn send(&mut self) -> Result<()> {
        (self.outbox)(&self.message)?;
        self.sent += 1;
        self.message.truncate(LAYER_BYTES);
        Ok(())
    }
}
