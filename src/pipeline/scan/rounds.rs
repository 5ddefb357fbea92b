//! A live pipe is taken in *rounds*, each of which is written and remembered as a whole job is.
//!
//! Call [`enable`] once, and then [`read`] and [`end_and_continue`] for each round.

use std::time::{Duration, Instant};

use super::context::JobContext;
use crate::engine::group::GroupBy;
use crate::error::Result;

const SHORTEST_ROUND: Duration = Duration::from_millis(200);
const LONGEST_ROUND: Duration = Duration::from_secs(60);

/// Makes a live pipe pause at the end of each round. Other inputs are one round.
pub fn enable(context: &JobContext) {
    context.inputs.chunks.pause_after(SHORTEST_ROUND);
}

/// Calls `scan` to read the inputs to the end of the round, and returns the time at which it ended.
///
/// Once the in-memory table has overflowed, ending the round would lose the group-by's keys. The
/// round then lasts until the inputs end.
pub fn read(
    context: &JobContext,
    group_by: Option<&GroupBy>,
    mut scan: impl FnMut() -> Result<()>,
) -> Result<Instant> {
    scan()?;
    while group_by.is_some_and(GroupBy::has_overflowed) && context.inputs.chunks.resume() {
        scan()?;
    }
    Ok(Instant::now())
}

/// Ends a round whose reading ended at `read_at`, and returns whether another follows. If so,
/// `commit` is called once the round's records have arrived. The last round commits with the job.
pub fn end_and_continue(
    context: &JobContext,
    read_at: Instant,
    commit: impl FnOnce() -> Result<()>,
) -> Result<bool> {
    if !context.inputs.chunks.resume() {
        return Ok(false);
    }
    context.outputs.files.end_round()?;
    commit()?;
    // Read for longer than the last round took to finish, so that a large store is not searched
    // for every few records.
    let length = (3 * read_at.elapsed()).clamp(SHORTEST_ROUND, LONGEST_ROUND);
    context.inputs.chunks.pause_after(length);
    Ok(true)
}
