//! Keys that are taken and not yet remembered.

use std::sync::Arc;

use parking_lot::Mutex;

use super::open_set::{OpenSet, encode_keys};
use crate::error::Result;
use crate::key::Key;
use crate::state::seen::operation::Action;
use crate::state::seen::pending::PendingKeys;

/// Keys that only this process may work on. They are released when the claim is dropped, or when
/// the process ends for any reason.
#[must_use = "a claim that is dropped is released"]
pub struct Claim {
    set: Arc<Mutex<OpenSet>>,
    are_new: Vec<bool>,
    /// One for each batch that had a new key.
    pending: Vec<PendingKeys>,
    process_id: u32,
}

impl Claim {
    pub(super) fn new(
        set: Arc<Mutex<OpenSet>>,
        are_new: Vec<bool>,
        pending: Option<PendingKeys>,
    ) -> Self {
        let pending = pending
            .into_iter()
            .filter(|pending| pending.is_claimed)
            .collect();
        Self {
            set,
            are_new,
            pending,
            process_id: std::process::id(),
        }
    }

    /// Whether the key was new. For several keys, whether any was.
    pub fn is_new(&self) -> bool {
        self.are_new.contains(&true)
    }

    /// For each key, whether it was new and so is part of this claim.
    pub fn are_new(&self) -> &[bool] {
        &self.are_new
    }

    /// Adds the new keys among `keys` to the claim. Repeated calls can claim more keys than fit in
    /// memory, to be committed all or none. After an error, drop the claim.
    pub fn extend<'k>(&mut self, keys: impl IntoIterator<Item = impl Into<Key<'k>>>) -> Result<()> {
        let batch = encode_keys(&self.set, keys, Action::Claim)?;
        let are_new = self.set.lock().extend_claim(&batch, &mut self.pending)?;
        self.are_new.extend(are_new);
        Ok(())
    }

    /// Remembers the keys. If that fails, they are new again.
    pub fn commit(mut self) -> Result<()> {
        let pending = std::mem::take(&mut self.pending);
        self.set.lock().store.commit(&pending)
    }

    /// Makes the keys new again, as dropping the claim does, but reports a failure.
    pub fn release(mut self) -> Result<()> {
        self.release_pending()
    }

    fn release_pending(&mut self) -> Result<()> {
        let pending = std::mem::take(&mut self.pending);
        // In a forked child the claim is still the parent's, and the mutex may be locked for good.
        if pending.is_empty() || self.process_id != std::process::id() {
            return Ok(());
        }
        self.set.lock().store.release(&pending)
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let _ = self.release_pending();
    }
}

impl std::fmt::Debug for Claim {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Claim")
            .field("are_new", &self.are_new)
            .finish_non_exhaustive()
    }
}
