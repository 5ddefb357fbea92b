//! A live pipe is taken in *rounds*, each of which is written and remembered as a whole job is.

use std::time::{Duration, Instant};

use super::context::Context;
use crate::engine::group::GroupBy;
use crate::error::Result;

const SHORTEST_ROUND: Duration = Duration::from_millis(200);
const LONGEST_ROUND: Duration = Duration::from_secs(60);

/// Has a live pipe pause at the end of each round. Other inputs are one round.
pub fn begin(job: &Context) {
    job.inputs.source.pause_after(SHORTEST_ROUND);
}

/// Has `scan` read the inputs to the end of the round, and returns when that was.
///
/// A table that has overflowed cannot be emptied for a pause and still know its keys, so the round
/// then lasts until the inputs end.
pub fn read(
    job: &Context,
    group_by: Option<&GroupBy>,
    mut scan: impl FnMut() -> Result<()>,
) -> Result<Instant> {
    scan()?;
    while group_by.is_some_and(GroupBy::has_overflowed) && job.inputs.source.resume() {
        scan()?;
    }
    Ok(Instant::now())
}

/// Ends a round whose reading ended at `read_at`. Returns false if it was the last, which ends with
/// the job. Otherwise `commit` is called once the round's records have arrived.
pub fn next(job: &Context, read_at: Instant, commit: impl FnOnce() -> Result<()>) -> Result<bool> {
    if !job.inputs.source.resume() {
        return Ok(false);
    }
    job.outputs.files.end_round()?;
    commit()?;
    // Reading for longer than a round takes to finish keeps a large store from being searched for
    // every few records.
    let length = (3 * read_at.elapsed()).clamp(SHORTEST_ROUND, LONGEST_ROUND);
    job.inputs.source.pause_after(length);
    Ok(true)
}
