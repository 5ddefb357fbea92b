//! Keys that are taken and not yet remembered.

use super::SeenSet;
use crate::error::Result;
use crate::seen::store::Pending;

/// Keys that are this process's to work on. Dropping it releases them, and so does the end of the
/// process, however that comes.
#[must_use = "a claim that is dropped is released"]
pub struct Claim {
    set: SeenSet,
    are_new: Vec<bool>,
    pending: Option<Pending>,
    process: u32,
}

impl Claim {
    pub(super) fn new(set: SeenSet, are_new: Vec<bool>, pending: Option<Pending>) -> Self {
        Self { set, are_new, pending, process: std::process::id() }
    }

    /// Whether the key was new or, of several, any was.
    pub fn is_new(&self) -> bool {
        self.are_new.contains(&true)
    }

    /// For each key, whether it was new and so is part of this claim.
    pub fn are_new(&self) -> &[bool] {
        &self.are_new
    }

    /// Remembers the keys.
    pub fn commit(mut self) -> Result<()> {
        self.pending.take().map_or(Ok(()), |pending| self.set.lock().store.commit(pending))
    }

    /// Makes the keys new again, as dropping it does, but tells of a failure.
    pub fn release(mut self) -> Result<()> {
        self.give_up()
    }

    fn give_up(&mut self) -> Result<()> {
        let Some(pending) = self.pending.take().filter(Pending::is_claimed) else { return Ok(()) };
        // A forked child has only a copy, and the lock may be held by a thread that it lacks.
        if self.process == std::process::id() {
            self.set.lock().store.release(pending)
        } else {
            Ok(())
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let _ = self.give_up();
    }
}

impl std::fmt::Debug for Claim {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Claim").field("are_new", &self.are_new).finish_non_exhaustive()
    }
}
