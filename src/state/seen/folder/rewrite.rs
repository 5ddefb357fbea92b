//! Changes the manifest, which takes a whole new journal. The order is what makes a crash safe:
//!
//! 1. Sync any new segment and its name.
//! 2. Sync the new journal, and rename it over the old one.
//! 3. Sync the folder.
//! 4. Delete the files that the new journal does not list.

use std::fs::{self, File};

use super::journal::{Journal, Manifest};
use super::open::SeenFolder;
use crate::error::Result;
use crate::io::output::{self, StagedFile};
use crate::key::KeyScheme;
use crate::state::seen::file_names::{SEGMENT_EXTENSION, id_in, names_in};
use crate::state::seen::segment::{BlockBuilder, PendingSegment, SegmentMeta, SegmentWriter};

/// Where the old journal's entries go.
#[derive(PartialEq)]
pub(super) enum MemtableTo {
    Journal,
    Segment,
}

impl SeenFolder {
    /// Records `scheme`, unless another process has recorded one first.
    pub fn record_scheme(&mut self, scheme: KeyScheme) -> Result<()> {
        self.exclusively(|folder| {
            if folder.scheme().is_some() {
                return Ok(());
            }
            folder.rewrite(MemtableTo::Journal, |manifest| {
                manifest.scheme = Some(scheme)
            })
        })
    }

    /// Makes `pending` the newest segment, without claiming it first.
    pub fn append_segment(&mut self, pending: &PendingSegment) -> Result<()> {
        let file = pending.sync()?;
        self.exclusively(|folder| {
            folder.add_segment(file, MemtableTo::Segment, |segments| {
                segments.push(pending.segment.meta)
            })
        })
    }

    /// Gives a segment's file its name, and has `place` put it in the manifest. Needs the lock.
    pub(super) fn add_segment(
        &mut self,
        file: StagedFile,
        memtable_to: MemtableTo,
        place: impl FnOnce(&mut Vec<SegmentMeta>),
    ) -> Result<()> {
        file.commit().map_err(|error| self.failed(error))?;
        self.rewrite(memtable_to, |manifest| place(&mut manifest.segments))
    }

    /// Replaces the journal and reads the new one. Needs the lock.
    pub(super) fn rewrite(
        &mut self,
        memtable_to: MemtableTo,
        change: impl FnOnce(&mut Manifest),
    ) -> Result<()> {
        self.replace_journal(memtable_to, change)?;
        self.refresh()
    }

    /// Also drops the claims that dead owners have listed. If this fails, the store is unchanged.
    pub(super) fn replace_journal(
        &mut self,
        memtable_to: MemtableTo,
        change: impl FnOnce(&mut Manifest),
    ) -> Result<()> {
        let mut manifest = self.manifest.clone();
        let owners = self.live_owners()?;
        manifest
            .segments
            .retain(|meta| meta.owner == 0 || owners.contains(meta.owner));
        let memtable = &self.view.memtable;
        let mut block = BlockBuilder::new(self.holds_ids());
        if memtable_to == MemtableTo::Journal {
            for (key, entry) in memtable.iter() {
                block.push(key, entry);
            }
        } else if !memtable.is_empty() {
            let writer = SegmentWriter::durable(&self.path, self.holds_ids());
            let pending = writer.write_all(memtable.iter())?;
            let file = pending.sync()?;
            file.commit().map_err(|error| self.failed(error))?;
            manifest.segments.push(pending.segment.meta);
        }
        change(&mut manifest);
        Journal::replace(&self.path, &manifest, &block.bytes)?;
        self.has_new_segments |= memtable_to == MemtableTo::Segment;
        // Other processes see the change already, so a failure here is for the next sync to report.
        match output::sync(&self.directory) {
            Ok(()) => self.delete_unlisted_files(&manifest),
            Err(_) => self.needs_sync = true,
        }
        Ok(())
    }

    /// `manifest` must be durable. Errors are ignored, since a file that stays only wastes space.
    fn delete_unlisted_files(&self, manifest: &Manifest) {
        for name in names_in(&self.path).unwrap_or_default() {
            let path = self.path.join(&name);
            let is_garbage = match id_in(&name, SEGMENT_EXTENSION) {
                Some(id) => manifest.segments.iter().all(|meta| meta.id != id),
                // A running process holds a lock on each temporary file that it is writing.
                None => {
                    name.starts_with(output::TEMP_PREFIX)
                        && File::open(&path).is_ok_and(|file| file.try_lock().is_ok())
                }
            };
            if is_garbage {
                let _ = fs::remove_file(path);
            }
        }
    }
}
