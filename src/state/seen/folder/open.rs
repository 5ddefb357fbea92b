//! An open folder: its lock, and this process's copy of its journal.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::journal::{JOURNAL_NAME, Journal, JournalPosition, Manifest};
use crate::error::{Error, InputErrorKind, Result, display_path};
use crate::io::output;
use crate::key::KeyScheme;
use crate::state::seen::access::StoreAccess;
use crate::state::seen::file_names::{SEGMENT_EXTENSION, id_in, names_in};
use crate::state::seen::finder::KeyFinder;
use crate::state::seen::limits::StoreLimits;
use crate::state::seen::owner::{LiveOwners, OwnerLock};
use crate::state::seen::segment::{Segment, damaged};
use crate::state::seen::view::StoreView;

pub struct SeenFolder {
    pub path: PathBuf,
    pub(super) name: String,
    /// The store's lock is on this descriptor.
    pub(super) directory: File,
    is_writable: bool,
    pub(super) limits: StoreLimits,
    /// `None` if the journal is to be read from its start.
    pub(super) journal: Option<Journal>,
    pub(super) manifest: Manifest,
    pub(super) view: StoreView,
    /// Taken at the first claim.
    pub(super) owner: Option<OwnerLock>,
    pub(super) finder: KeyFinder,
    pub(super) needs_sync: bool,
    /// This process has added a segment, so a merge may be due.
    pub(super) has_new_segments: bool,
}

impl SeenFolder {
    /// Also returns whether it made the store. `None` if the store is absent and stays so.
    pub fn open(
        path: &Path,
        access: StoreAccess,
        scheme: Option<KeyScheme>,
        limits: StoreLimits,
    ) -> Result<Option<(Self, bool)>> {
        let name = display_path(path);
        let failed = |error| Error::io("open the store", &name, error);
        if path.metadata().is_ok_and(|metadata| !metadata.is_dir()) {
            let problem = "it is a file, and a store is a folder; name another";
            return Err(InputErrorKind::Unsupported.at(name, problem));
        }
        let may_create = access == StoreAccess::Create;
        if may_create {
            fs::create_dir_all(path).map_err(failed)?;
        }
        let directory = match File::open(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            opened => opened.map_err(failed)?,
        };
        let mut folder = Self {
            path: path.canonicalize().map_err(failed)?,
            name,
            directory,
            is_writable: access != StoreAccess::Read,
            limits,
            journal: None,
            manifest: Manifest::default(),
            view: StoreView::default(),
            owner: None,
            finder: KeyFinder::new(limits.cache_bytes)?,
            needs_sync: false,
            has_new_segments: false,
        };
        let was_empty = folder.with_lock(|folder| {
            let is_empty = folder.is_empty()?;
            if is_empty && may_create {
                folder.create_journal(scheme)?;
            }
            Ok(is_empty)
        })?;
        if was_empty && !may_create {
            return Ok(None);
        }
        folder.catch_up()?;
        Ok(Some((folder, was_empty)))
    }

    /// Refuses a folder that is neither empty nor a store.
    fn is_empty(&self) -> Result<bool> {
        if self.path.join(JOURNAL_NAME).exists() {
            return Ok(false);
        }
        let names = names_in(&self.path).map_err(|error| self.failed(error))?;
        let is_segment = |name: &String| id_in(name, SEGMENT_EXTENSION).is_some();
        let is_temporary = |name: &String| name.starts_with(output::TEMP_PREFIX);
        if names.iter().any(is_segment) {
            Err(damaged(&self.name, "its journal is missing"))
        } else if names.iter().all(is_temporary) {
            Ok(true)
        } else {
            Err(InputErrorKind::Unsupported.at(
                &self.name,
                "this folder holds other files and is no store; name an empty or a new folder",
            ))
        }
    }

    /// Makes the folder's own name durable, and then its first journal. Needs the lock.
    fn create_journal(&self, scheme: Option<KeyScheme>) -> Result<()> {
        let failed = |error| self.failed(error);
        let parent = File::open(self.path.join("..")).map_err(failed)?;
        output::sync(&parent).map_err(failed)?;
        let manifest = Manifest {
            scheme,
            segments: Vec::new(),
        };
        Journal::replace(&self.path, &manifest, &[])?;
        output::sync(&self.directory).map_err(failed)
    }

    pub(super) fn failed(&self, error: io::Error) -> Error {
        Error::io("use the store", &self.name, error)
    }

    fn with_lock<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        while let Err(error) = self.directory.lock() {
            if error.kind() != io::ErrorKind::Interrupted {
                return Err(self.failed(error));
            }
        }
        let result = work(self);
        // Unlocking cannot fail on a descriptor that holds the lock.
        let _ = self.directory.unlock();
        result
    }

    /// Takes the lock, catches up with the journal, and runs `work`.
    pub(super) fn exclusively<T>(
        &mut self,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        self.with_lock(|folder| {
            folder.refresh()?;
            work(folder)
        })
    }

    /// How far this process has read the journal.
    pub(super) fn position(&self) -> Option<JournalPosition> {
        self.journal.as_ref().map(|journal| journal.position)
    }

    fn journal_end(&self) -> Result<JournalPosition> {
        JournalPosition::end_in(&self.directory).map_err(|error| self.failed(error))
    }

    /// Reads what other processes have changed. Takes the lock only if there is a change.
    pub fn catch_up(&mut self) -> Result<()> {
        if self.position() == Some(self.journal_end()?) {
            return Ok(());
        }
        self.with_lock(Self::refresh)
    }

    /// Reads the journal to its end. Needs the lock. A failure leaves `journal` as `None`, so the
    /// next call starts afresh.
    pub(super) fn refresh(&mut self) -> Result<()> {
        let end = self.journal_end()?;
        if self.position() == Some(end) {
            return Ok(());
        }
        let mut journal = match self.journal.take().filter(|old| old.can_read_to(end)) {
            Some(journal) => journal,
            None => {
                let (journal, manifest) = Journal::open(&self.path, &self.name, self.is_writable)?;
                self.view = self.open_segments(&manifest)?;
                self.manifest = manifest;
                journal
            }
        };
        let holds_ids = self.holds_ids();
        let memtable = Arc::make_mut(&mut self.view.memtable);
        journal.read_to(end, |block| memtable.insert(block, holds_ids))?;
        self.journal = Some(journal);
        Ok(())
    }

    /// A view with the segments of `manifest` and an empty memtable. Reuses open segments.
    fn open_segments(&self, manifest: &Manifest) -> Result<StoreView> {
        let holds_ids = manifest.scheme.is_some_and(KeyScheme::holds_ids);
        let max_key_len = self.limits.longest_stored_key();
        let mut view = StoreView::default();
        for &meta in &manifest.segments {
            let segment = match self.view.all_segments().find(|open| open.meta == meta) {
                Some(open) => open.clone(),
                None => Segment::open(&self.path, meta, holds_ids, max_key_len)?.into(),
            };
            if meta.owner == 0 {
                view.segments.push(segment);
            } else {
                view.claims.push(segment);
            }
        }
        Ok(view)
    }

    pub fn scheme(&self) -> Option<KeyScheme> {
        self.manifest.scheme
    }

    pub(super) fn holds_ids(&self) -> bool {
        self.manifest.scheme.is_some_and(KeyScheme::holds_ids)
    }

    /// The ID under which this handle has claims, if it has taken one.
    pub(super) fn our_id(&self) -> Option<u64> {
        self.owner.as_ref().map(|owner| owner.id)
    }

    /// Needs the lock, since it also deletes the files of dead owners.
    pub(super) fn live_owners(&self) -> Result<LiveOwners> {
        LiveOwners::find(&self.path, self.is_writable).map_err(|error| self.failed(error))
    }

    /// Makes all that this process has remembered safe from a power cut.
    pub fn sync(&mut self) -> Result<()> {
        if !self.needs_sync {
            return Ok(());
        }
        self.catch_up()?;
        if let Some(journal) = &self.journal {
            journal.sync()?;
        }
        // The process that last replaced the journal may have been killed before this step.
        output::sync(&self.directory).map_err(|error| self.failed(error))?;
        self.with_lock(|folder| match &folder.journal {
            Some(journal) => journal.record_synced_len(),
            None => Ok(()),
        })?;
        self.needs_sync = false;
        Ok(())
    }

    /// The store as it is now, and the size of its files in bytes.
    pub fn contents(&mut self) -> Result<(&StoreView, u64)> {
        self.catch_up()?;
        let segment_bytes: u64 = self.manifest.segments.iter().map(|meta| meta.len).sum();
        let journal_bytes = self.position().map_or(0, |position| position.len);
        Ok((&self.view, segment_bytes + journal_bytes))
    }

    /// Drops what was read, so that the next call reads and checks it again.
    pub fn reload(&mut self) {
        self.journal = None;
        self.view = StoreView::default();
    }
}
