//! Adding or removing a round's pending hashes.

use super::job_filter::JobFilter;
use super::partition::SliceScan;
use crate::error::Result;
use crate::exec::Progress;
use crate::spill::{EntryBuffer, Partitions};
use crate::state::bloom::filter::Filter;
use crate::state::bloom::operation::FilterOp;
use crate::state::bloom::sample::HashSample;
use crate::state::bloom::slice::FilterSlice;
use crate::state::lookup::Recall;

/// How many hashes are sampled to estimate the number of new keys.
const SAMPLE_LEN: usize = 1 << 15;

pub fn apply_pending(job: &mut JobFilter, progress: &Progress) -> Result<()> {
    let pending = std::mem::replace(&mut job.pending, Partitions::new(job.pool, 1));
    let words = job.hasher.words();
    let keys = pending.bytes() / 8 / words as u64;
    if keys == 0 {
        return Ok(());
    }
    let op = if job.recall == Recall::Forget {
        FilterOp::Remove
    } else {
        check_room(&mut job.filter.write(), &pending, keys)?;
        FilterOp::Add
    };
    let passes = if pending.len() > 1 || job.filter.needs_slices()? {
        FilterSlice::passes(&job.geometry)
    } else {
        vec![FilterSlice::WHOLE]
    };
    let scan = SliceScan {
        job,
        progress,
        entry_words: words,
        keys_to_add: if op == FilterOp::Add { keys } else { 0 },
    };

    let mut present = Vec::new();
    scan.run(pending, &passes, |slice, hashes, next_pass| {
        // Only a plain add may be cancelled half-way, because it can simply be run again.
        if job.recall == Recall::Add {
            progress.check()?;
        }
        present.resize(hashes.len() / words, false);
        job.filter
            .write()
            .apply_in_slice(slice, op, hashes, &mut present)?;
        if let Some(next_pass) = next_pass {
            for hash in hashes.chunks(words) {
                next_pass.push(hash)?;
            }
        }
        Ok(())
    })
}

/// Fails if a filter that does not grow lacks room for `pending`, which has `keys` hashes. Filling
/// up half-way through the slices would leave it with neither all these keys nor room for others.
fn check_room(filter: &mut Filter, pending: &Partitions, keys: u64) -> Result<()> {
    if filter.can_grow() {
        return Ok(());
    }
    let room = filter.room_in_layer(0)?;
    if keys > room && estimate_new_keys(filter, pending)? > room / 20 * 19 {
        return Err(filter.full_error());
    }
    Ok(())
}

/// Estimates how many different hashes of `pending` the filter lacks.
fn estimate_new_keys(filter: &mut Filter, pending: &Partitions) -> Result<u64> {
    let mut sample = HashSample::new(SAMPLE_LEN, filter.geometry.hash_words());
    let mut buffer = EntryBuffer::new(pending.pool(), 0)?;
    let mut add_to_sample = |bytes: &[u8]| sample.extend(bytemuck::cast_slice(bytes));
    for index in 0..pending.len() {
        pending.with(index, |queue| {
            queue.sample(usize::MAX, &mut buffer, &mut add_to_sample)
        })?;
    }
    sample.estimate_absent(filter)
}
