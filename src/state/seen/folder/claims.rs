//! Claims on whole segments, which the manifest lists with their owner.

use super::journal::JournalPosition;
use super::open::SeenFolder;
use super::rewrite::MemtableTo;
use crate::error::Result;
use crate::io::output::StagedFile;
use crate::state::seen::operation::{Action, now_millis};
use crate::state::seen::owner::{LiveOwners, OwnerLock};
use crate::state::seen::segment::{PendingSegment, SegmentMeta};
use crate::state::seen::view::StoreView;

/// The store at one moment, to look keys up in without its lock.
#[derive(Default)]
pub struct FolderSnapshot {
    pub view: StoreView,
    pub owners: LiveOwners,
    position: Option<JournalPosition>,
}

impl SeenFolder {
    /// Returns this handle's owner ID, and takes one if it has none. Needs the lock.
    pub(super) fn become_owner(&mut self) -> Result<u64> {
        if let Some(id) = self.our_id() {
            return Ok(id);
        }
        let owners = self.live_owners()?;
        let claims = &self.view.claims;
        if claims
            .iter()
            .any(|claim| !owners.contains(claim.meta.owner))
        {
            // Any rewrite drops the claims of dead owners.
            self.rewrite(MemtableTo::Journal, |_| ())?;
        }
        let owner = OwnerLock::new(&self.path).map_err(|error| self.failed(error))?;
        Ok(self.owner.insert(owner).id)
    }

    pub fn snapshot(&mut self, action: Action) -> Result<FolderSnapshot> {
        self.exclusively(|folder| {
            if action == Action::Claim {
                folder.become_owner()?;
            }
            Ok(FolderSnapshot {
                view: folder.view.clone(),
                owners: folder.live_owners()?,
                position: folder.position(),
            })
        })
    }

    /// Claims the keys of `pending`, which were probed against `snapshot`. Returns the part of the
    /// store that has changed since, if any. The caller must give up the keys that are taken there.
    pub fn claim_segment(
        &mut self,
        pending: &PendingSegment,
        snapshot: FolderSnapshot,
    ) -> Result<Option<FolderSnapshot>> {
        let file = pending.sync()?;
        let probed_ids = snapshot.view.segment_ids();
        let probed_position = snapshot.position;
        drop(snapshot);
        self.exclusively(|folder| {
            let has_changed = folder.position() != probed_position;
            let changes = has_changed.then(|| folder.view.changes_since(&probed_ids));
            let owners = folder.live_owners()?;
            folder.list_claim(file, pending, &[])?;
            Ok(changes.map(|view| FolderSnapshot {
                view,
                owners,
                position: None,
            }))
        })
    }

    /// Replaces the claims `ids` with one claim on the keys of `pending`.
    pub fn replace_claims(&mut self, ids: &[u64], pending: &PendingSegment) -> Result<()> {
        let file = pending.sync()?;
        self.exclusively(|folder| folder.list_claim(file, pending, ids))
    }

    /// Lists `pending`, whose synced file is `file`, in place of any claims `replaced_ids`. Needs
    /// the lock.
    fn list_claim(
        &mut self,
        file: StagedFile,
        pending: &PendingSegment,
        replaced_ids: &[u64],
    ) -> Result<()> {
        let claim = SegmentMeta {
            owner: self.become_owner()?,
            ..pending.segment.meta
        };
        self.add_segment(file, MemtableTo::Journal, |segments| {
            segments.retain(|meta| !replaced_ids.contains(&meta.id));
            segments.push(claim);
        })
    }

    pub fn release(&mut self, id: u64) -> Result<()> {
        self.exclusively(|folder| {
            folder.rewrite(MemtableTo::Journal, |manifest| {
                manifest.segments.retain(|meta| meta.id != id)
            })
        })
    }

    /// Ends all of this handle's claims at once. Unlike a release, this needs no disk space.
    pub fn abandon_claims(&mut self) {
        self.owner = None;
    }

    /// Makes the claims `ids` the newest segments, all or none. Returns false, and commits none, if
    /// one has been abandoned.
    pub fn commit(&mut self, ids: &[u64]) -> Result<bool> {
        self.exclusively(|folder| {
            let mut claims = folder.manifest.segments.clone();
            claims.retain(|meta| ids.contains(&meta.id) && Some(meta.owner) == folder.our_id());
            if claims.len() < ids.len() {
                return Ok(false);
            }
            let timestamp = now_millis();
            for claim in &mut claims {
                claim.owner = 0;
                claim.timestamp = timestamp;
            }
            // Not `rewrite`: a failure to read the new journal must not look like a failed commit.
            folder.replace_journal(MemtableTo::Segment, |manifest| {
                manifest.segments.retain(|meta| !ids.contains(&meta.id));
                manifest.segments.extend(claims);
            })?;
            Ok(true)
        })
    }
}
