//! What becomes of claimed keys: they are committed, released, or merged while they wait.

use super::open::{SeenStore, StoreBackend};
use crate::error::{Error, Result};
use crate::exec::Progress;
use crate::state::seen::merge::{MergeCleanup, choose_merge, merge_segments};
use crate::state::seen::operation::{Action, Operation};
use crate::state::seen::pending::{PendingKeys, PendingStorage};

impl SeenStore {
    /// Remembers the keys that were claimed. If that fails, they are all new again.
    pub fn commit(&mut self, claims: &[PendingKeys]) -> Result<()> {
        let mut committed_batches = 0;
        let outcome = self.try_commit(claims, &mut committed_batches);
        if outcome.is_err() {
            self.roll_back(claims, committed_batches);
            let _ = self.release(claims);
        }
        outcome
    }

    /// Commits unlisted claims batch by batch, and then all listed claims in one step.
    fn try_commit(&mut self, claims: &[PendingKeys], committed_batches: &mut u64) -> Result<()> {
        let operation = Operation::new(Action::Remember, None);
        let mut passed = Vec::new();
        let mut remember = |store: &mut Self, claim: &PendingKeys| {
            claim.for_each_batch(|batch| {
                store.apply(batch, &operation, &mut passed)?;
                *committed_batches += 1;
                Ok(())
            })
        };
        let (unlisted, listed) = unlisted_and_listed(claims);
        for claim in unlisted {
            remember(self, claim)?;
        }
        let ids = Vec::from_iter(listed.iter().filter_map(|claim| claim.listed_id()));
        if let StoreBackend::Folder(folder) = &mut self.backend
            && !ids.is_empty()
            && !folder.commit(&ids)?
        {
            // A claim was abandoned, so the folder may no longer list it.
            for claim in listed {
                remember(self, claim)?;
            }
        }
        Ok(())
    }

    /// Forgets the first `batches` batches of a failed commit, as far as the store still works.
    fn roll_back(&mut self, claims: &[PendingKeys], mut batches: u64) {
        let operation = Operation::new(Action::Forget, None);
        let mut passed = Vec::new();
        let (unlisted, listed) = unlisted_and_listed(claims);
        for claim in unlisted.into_iter().chain(listed) {
            let forgotten = claim.for_each_batch(|batch| {
                // The error only ends the loop.
                batches = batches.checked_sub(1).ok_or(Error::Cancelled)?;
                self.apply(batch, &operation, &mut passed)
            });
            if forgotten.is_err() {
                break;
            }
        }
    }

    /// Makes the claimed keys new again, even if it returns an error.
    pub fn release(&mut self, claims: &[PendingKeys]) -> Result<()> {
        let operation = Operation::new(Action::Release, None);
        let mut passed = Vec::new();
        for claim in claims.iter().filter(|claim| claim.is_claimed) {
            let released = match (claim.listed_id(), &mut self.backend) {
                (Some(id), StoreBackend::Folder(folder)) => folder.release(id),
                _ => claim.for_each_batch(|batch| self.apply(batch, &operation, &mut passed)),
            };
            released.inspect_err(|_| self.abandon_claims())?;
        }
        Ok(())
    }

    /// Merges the claims' segments as compaction would, so that a growing list of them stays short.
    pub fn merge_claims(
        &mut self,
        claims: &mut Vec<PendingKeys>,
        progress: &Progress,
    ) -> Result<()> {
        let is_folder = self.folder_path().is_some();
        loop {
            // A folder's unlisted claims are in its journal, and are left there.
            let segments = Vec::from_iter(claims.iter().map(|claim| {
                let is_listed = claim.listed_id().is_some();
                claim.segment().filter(|_| is_listed == is_folder)
            }));
            let metas: Vec<_> = segments
                .iter()
                .map(|segment| segment.map(|segment| segment.meta).unwrap_or_default())
                .collect();
            let Some(run) = choose_merge(&metas, |index| segments[index].is_some()) else {
                return Ok(());
            };
            let inputs: Vec<_> = segments[run.clone()].iter().flatten().copied().collect();
            let writer = self.segment_writer(Action::Claim);
            let cleanup = MergeCleanup::default();
            let merged = merge_segments(&inputs, &cleanup, self.limits, writer, progress)?;
            let storage = if let StoreBackend::Folder(folder) = &mut self.backend {
                let ids: Vec<_> = inputs.iter().map(|input| input.meta.id).collect();
                folder
                    .replace_claims(&ids, &merged)
                    .inspect_err(|_| folder.abandon_claims())?;
                PendingStorage::Listed(merged)
            } else {
                PendingStorage::Unlisted(merged)
            };
            let claim = PendingKeys {
                storage,
                is_claimed: true,
            };
            claims.splice(run, [claim]);
        }
    }
}

fn unlisted_and_listed(claims: &[PendingKeys]) -> (Vec<&PendingKeys>, Vec<&PendingKeys>) {
    claims
        .iter()
        .filter(|claim| claim.is_claimed)
        .partition(|claim| claim.listed_id().is_none())
}
