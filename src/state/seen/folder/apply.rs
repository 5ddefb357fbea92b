//! Applies an operation to a small batch in one step, with one append to the journal.

use std::sync::Arc;

use super::journal::{Journal, JournalPosition};
use super::open::SeenFolder;
use super::rewrite::MemtableTo;
use crate::error::{Error, Result};
use crate::state::seen::key_batch::KeyBatch;
use crate::state::seen::operation::{Action, Operation};
use crate::state::seen::owner::LiveOwners;
use crate::state::seen::segment::BlockBuilder;

impl SeenFolder {
    /// Sets `passed` for each key.
    pub fn apply(
        &mut self,
        batch: &KeyBatch,
        operation: &Operation,
        passed: &mut Vec<bool>,
    ) -> Result<()> {
        if !operation.action.writes() {
            return self.decide_without_lock(batch, operation, passed);
        }
        self.exclusively(|folder| {
            if operation.action == Action::Claim {
                folder.become_owner()?;
            }
            let is_journal_full = folder.journal.as_ref().is_some_and(Journal::is_full);
            if is_journal_full || folder.view.memtable.is_full() {
                folder.rewrite(MemtableTo::Segment, |_| ())?;
            }
            folder.decide(batch, operation, passed)?;
            let our_id = folder.our_id();
            let holds_ids = folder.holds_ids();
            let mut block = BlockBuilder::new(holds_ids);
            for (index, (key, digest)) in batch.iter().enumerate() {
                if passed[index] {
                    let old = folder.finder.entry(index);
                    block.push(key, operation.next_entry(old, digest, our_id));
                }
            }
            if let Some(journal) = &mut folder.journal
                && block.count > 0
            {
                journal.append(&block.bytes)?;
                folder.needs_sync = true;
                Arc::make_mut(&mut folder.view.memtable).insert(&block.bytes, holds_ids);
            }
            Ok(())
        })
    }

    /// An owner that seems dead may have just committed and left. So an answer that depended on
    /// other owners only stands if the journal has not changed meanwhile.
    fn decide_without_lock(
        &mut self,
        batch: &KeyBatch,
        operation: &Operation,
        passed: &mut Vec<bool>,
    ) -> Result<()> {
        loop {
            self.catch_up()?;
            let position = self.position();
            let checked_owners = self.decide(batch, operation, passed)?;
            if !checked_owners || JournalPosition::end_in(&self.directory).ok() == position {
                return Ok(());
            }
        }
    }

    /// Sets `passed`. Returns whether it had to check which other owners are running.
    fn decide(
        &mut self,
        batch: &KeyBatch,
        operation: &Operation,
        passed: &mut Vec<bool>,
    ) -> Result<bool> {
        let our_id = self.our_id();
        let mut others = None;
        let is_running = |owner| {
            if Some(owner) == our_id {
                return Ok(true);
            }
            if others.is_none() {
                let failed = |error| Error::io("use the store", &self.name, error);
                others = Some(LiveOwners::find(&self.path, false).map_err(failed)?);
            }
            Ok(others.as_ref().is_some_and(|others| others.contains(owner)))
        };
        self.finder
            .decide(&self.view, batch, operation, our_id, is_running, passed)?;
        Ok(others.is_some())
    }
}
