//! Keys that are taken and not yet remembered.

use super::SeenSet;
use crate::error::Result;
use crate::key::Key;
use crate::state::seen::pending::PendingKeys;
use crate::state::seen::rule::Action;

/// Keys that are this process's to work on. Dropping it releases them, and so does the end of the
/// process, however that comes.
#[must_use = "a claim that is dropped is released"]
pub struct Claim {
    set: SeenSet,
    are_new: Vec<bool>,
    /// One for each batch that had a new key.
    pending: Vec<PendingKeys>,
    process: u32,
}

impl Claim {
    pub(super) fn new(set: SeenSet, are_new: Vec<bool>, pending: Option<PendingKeys>) -> Self {
        let pending = pending
            .into_iter()
            .filter(|pending| pending.is_claimed)
            .collect();
        Self {
            set,
            are_new,
            pending,
            process: std::process::id(),
        }
    }

    /// Whether the key was new or, of several, any was.
    pub fn is_new(&self) -> bool {
        self.are_new.contains(&true)
    }

    /// For each key, whether it was new and so is part of this claim.
    pub fn are_new(&self) -> &[bool] {
        &self.are_new
    }

    /// Claims those of `keys` that are new too. This takes more keys than fit in memory a batch at
    /// a time, to be committed all or none. After an error, drop the claim.
    pub fn extend<'k>(&mut self, keys: impl IntoIterator<Item = impl Into<Key<'k>>>) -> Result<()> {
        let batch = self.set.encode(keys, Action::Claim)?;
        let are_new = self.set.lock().extend_claim(&batch, &mut self.pending)?;
        self.are_new.extend(are_new);
        Ok(())
    }

    /// Remembers the keys. If that fails, they are new again.
    pub fn commit(mut self) -> Result<()> {
        let pending = std::mem::take(&mut self.pending);
        self.set.lock().store.commit(&pending)
    }

    /// Makes the keys new again, as dropping it does, but tells of a failure.
    pub fn release(mut self) -> Result<()> {
        self.give_up()
    }

    fn give_up(&mut self) -> Result<()> {
        let pending = std::mem::take(&mut self.pending);
        // A forked child has only a copy, and the lock may be held by a thread that it lacks.
        if pending.is_empty() || self.process != std::process::id() {
            return Ok(());
        }
        self.set.lock().store.release(&pending)
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let _ = self.give_up();
    }
}

impl std::fmt::Debug for Claim {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Claim")
            .field("are_new", &self.are_new)
            .finish_non_exhaustive()
    }
}
