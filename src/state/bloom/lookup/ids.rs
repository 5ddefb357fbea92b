//! Asks a filter that fits in memory about a sorted set of IDs, as they leave the set.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::{FilterLookup, hash_id};
use crate::engine::ids::IdSet;
use crate::error::Result;
use crate::exec::Phase;
use crate::io::output::OrderedWriter;
use crate::key::IntKey;
use crate::state::bloom::cells::Op;
use crate::state::lookup::{IdContext, Recall};

const BATCH: usize = 2048;

/// Writes the IDs of `set` that the filter lacks, and returns their number.
pub fn write_new<K: IntKey>(
    lookup: &FilterLookup,
    set: IdSet<K>,
    context: IdContext,
) -> Result<u64> {
    let written = AtomicU64::new(0);
    let write_batch = |ids: &[K], hashes: &mut Vec<u64>, out: &mut OrderedWriter| {
        hashes.clear();
        for &id in ids {
            hash_id(
                lookup.hasher,
                context.domain.value_of(id.into()),
                context.dotted,
                hashes,
            )?;
        }
        let present = &mut [false; BATCH][..ids.len()];
        lookup.filter.lock().apply(Op::Test, hashes, present)?;
        let mut new = [K::of(0); BATCH];
        let mut len = 0;
        for (index, &is_present) in present.iter().enumerate() {
            new[len] = ids[index];
            hashes[len] = hashes[index];
            len += usize::from(!is_present);
        }
        if lookup.recall == Recall::New {
            lookup.pending.with(0, |queue| {
                hashes[..len]
                    .chunks(32)
                    .try_for_each(|some| queue.append(&[bytemuck::cast_slice(some)]))
            })?;
        }
        written.fetch_add(len as u64, Relaxed);
        context
            .progress
            .advance(0, context.writer.encode(&new[..len], out)?);
        Ok(())
    };
    context.progress.begin(Phase::Write, Some(set.bytes()));
    set.for_each_part(context.progress, &|part, worker| {
        let mut hashes = Vec::with_capacity(BATCH);
        context.output.write_task(worker, |out| {
            part.for_each_batch(|ids| {
                ids.chunks(BATCH)
                    .try_for_each(|ids| write_batch(ids, &mut hashes, out))
            })
        })
    })?;
    Ok(written.into_inner())
}
