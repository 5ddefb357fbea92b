//! Testing a sorted set of IDs, as they leave the set, against a filter that fits in memory.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::job_filter::JobFilter;
use crate::engine::ids::IdSet;
use crate::error::Result;
use crate::exec::Phase;
use crate::io::output::OrderedWriter;
use crate::key::IntKey;
use crate::state::lookup::{IdContext, Recall};

const BATCH_LEN: usize = 2048;

/// Few enough to fit in any block of a spill queue.
const HASHES_PER_APPEND: usize = 32;

/// Writes the IDs of `set` that the filter lacks, and returns their number. The filter is not
/// Guava's, so each hash is one word.
pub fn write_new<K: IntKey>(job: &JobFilter, set: IdSet<K>, context: IdContext) -> Result<u64> {
    let written = AtomicU64::new(0);
    let write_batch = |ids: &[K], hashes: &mut Vec<u64>, out: &mut OrderedWriter| {
        hashes.clear();
        for &id in ids {
            job.hash_id(context.domain.value_of(id.into()), context.dotted, hashes)?;
        }
        let present = &mut [false; BATCH_LEN][..ids.len()];
        job.filter.contains(hashes, present)?;

        // Moves the new IDs and their hashes to the front, without a branch.
        let mut new_ids = [K::of(0); BATCH_LEN];
        let mut new_count = 0;
        for (index, &is_present) in present.iter().enumerate() {
            new_ids[new_count] = ids[index];
            hashes[new_count] = hashes[index];
            new_count += usize::from(!is_present);
        }
        if job.recall == Recall::New {
            job.pending.with(0, |queue| {
                hashes[..new_count]
                    .chunks(HASHES_PER_APPEND)
                    .try_for_each(|group| queue.append(&[bytemuck::cast_slice(group)]))
            })?;
        }
        written.fetch_add(new_count as u64, Relaxed);
        let bytes = context.writer.encode(&new_ids[..new_count], out)?;
        context.progress.advance(0, bytes);
        Ok(())
    };
    context.progress.begin(Phase::Write, Some(set.bytes()));
    set.for_each_partition(context.progress, &|part, worker| {
        let mut hashes = Vec::with_capacity(BATCH_LEN);
        context.output.write_task(worker, |out| {
            part.for_each_batch(|ids| {
                ids.chunks(BATCH_LEN)
                    .try_for_each(|ids| write_batch(ids, &mut hashes, out))
            })
        })
    })?;
    Ok(written.into_inner())
}
