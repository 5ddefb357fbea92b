//! An open store, and the calls that only go to its backend.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::error::option_name::SEEN;
use crate::error::{Error, Message, Result, display_path, usage};
use crate::exec::Progress;
use crate::key::KeyScheme;
use crate::state::redis::Address;
use crate::state::seen::access::StoreAccess;
use crate::state::seen::folder::SeenFolder;
use crate::state::seen::key_batch::KeyBatch;
use crate::state::seen::limits::StoreLimits;
use crate::state::seen::operation::{Action, Operation};
use crate::state::seen::redis::RedisSet;
use crate::state::seen::segment::SegmentWriter;

pub(super) enum StoreBackend {
    Folder(Box<SeenFolder>),
    Redis(Box<RedisSet>),
    /// A folder that does not exist, which a dry run takes for an empty one.
    Absent,
}

pub struct SeenStore {
    pub(super) backend: StoreBackend,
    pub name: String,
    /// This run made the store.
    pub is_new: bool,
    /// The Redis set had no members, which may mean that its name is misspelt.
    pub is_empty_set: bool,
    pub limits: StoreLimits,
    /// How this run makes keys, once that is known.
    pub scheme: Option<KeyScheme>,
    temp_dir: PathBuf,
}

impl SeenStore {
    /// Refuses a store whose keys were made in another way than `scheme`.
    pub fn open(
        location: &Path,
        access: StoreAccess,
        scheme: Option<KeyScheme>,
        limits: StoreLimits,
        temp_dir: PathBuf,
    ) -> Result<Self> {
        let mut store = Self {
            backend: StoreBackend::Absent,
            name: display_path(location),
            is_new: false,
            is_empty_set: false,
            limits,
            scheme: None,
            temp_dir,
        };
        if let Some(address) = Address::parse(location)? {
            let mut set = RedisSet::open(address)?;
            store.is_empty_set = set.len()? == 0;
            store.is_new = store.is_empty_set && access == StoreAccess::Create;
            store.backend = StoreBackend::Redis(set.into());
        } else if let Some((folder, is_new)) = SeenFolder::open(location, access, scheme, limits)? {
            store.is_new = is_new;
            store.backend = StoreBackend::Folder(folder.into());
        }
        if let Some(scheme) = scheme {
            store.use_scheme(scheme, access != StoreAccess::Read)?;
        }
        Ok(store)
    }

    /// Refuses a folder that does not exist.
    pub fn existing(self) -> Result<Self> {
        if let StoreBackend::Absent = self.backend {
            let absent = io::Error::new(
                io::ErrorKind::NotFound,
                Message::from(format!("there is none; a run with {SEEN} makes one")),
            );
            return Err(Error::io("open the store", &self.name, absent));
        }
        Ok(self)
    }

    pub fn is_redis(&self) -> bool {
        matches!(self.backend, StoreBackend::Redis(_))
    }

    /// The canonical path of a store that is a folder.
    pub fn folder_path(&self) -> Option<&Path> {
        match &self.backend {
            StoreBackend::Folder(folder) => Some(&folder.path),
            _ => None,
        }
    }

    /// The scheme that a folder has recorded. For Redis, the scheme that this run has used.
    pub fn recorded_scheme(&mut self) -> Result<Option<KeyScheme>> {
        let StoreBackend::Folder(folder) = &mut self.backend else {
            return Ok(self.scheme);
        };
        if folder.scheme().is_none() {
            folder.catch_up()?;
        }
        Ok(folder.scheme())
    }

    /// Refuses `scheme` if a folder has recorded another. A folder that has none records this one
    /// if the caller `will_write`.
    pub fn use_scheme(&mut self, scheme: KeyScheme, will_write: bool) -> Result<()> {
        if let StoreBackend::Folder(folder) = &mut self.backend {
            if will_write && folder.scheme().is_none() {
                folder.record_scheme(scheme)?;
            }
            if let Some(recorded) = folder.scheme() {
                scheme.check(recorded, &self.name)?;
            }
        }
        self.scheme = Some(scheme);
        Ok(())
    }

    /// A writer for the keys that pass `action`. It writes in the store if the store may list it.
    pub(super) fn segment_writer(&self, action: Action) -> SegmentWriter {
        let holds_ids = self.scheme.is_some_and(KeyScheme::holds_ids);
        match self.folder_path() {
            Some(path) if action.writes() => SegmentWriter::durable(path, holds_ids),
            _ => SegmentWriter::temporary(&self.temp_dir, holds_ids),
        }
    }

    /// Applies `operation` to a small batch of sorted, distinct keys, and sets `passed` for each.
    pub fn apply(
        &mut self,
        batch: &KeyBatch,
        operation: &Operation,
        passed: &mut Vec<bool>,
    ) -> Result<()> {
        match &mut self.backend {
            StoreBackend::Folder(folder) => folder.apply(batch, operation, passed),
            StoreBackend::Redis(set) => {
                let scheme = self.scheme.unwrap_or_default();
                set.apply(batch, operation.action, scheme, passed)
            }
            StoreBackend::Absent => unreachable!("a dry run only probes"),
        }
    }

    /// Lets every claim of this handle lapse. A lapsed claim can still be committed, but until
    /// then another process may take its keys too.
    pub(super) fn abandon_claims(&mut self) {
        match &mut self.backend {
            StoreBackend::Folder(folder) => folder.abandon_claims(),
            StoreBackend::Redis(set) => set.abandon_claims(),
            StoreBackend::Absent => {}
        }
    }

    /// Forgets the keys that are older than `age`, frees their space, and returns their number.
    pub fn prune(&mut self, age: Duration, progress: &Progress) -> Result<u64> {
        let StoreBackend::Folder(folder) = &mut self.backend else {
            return usage(
                "a Redis set does not know when its keys were added, so only a folder can be pruned",
            );
        };
        folder.prune(Operation::new(Action::AskKnown, Some(age)), progress)
    }

    /// Does the merges that are due. Nothing is lost if this fails.
    pub fn compact(&mut self, progress: &Progress) -> Result<()> {
        match &mut self.backend {
            StoreBackend::Folder(folder) => folder.compact(progress),
            _ => Ok(()),
        }
    }

    pub fn sync(&mut self) -> Result<()> {
        match &mut self.backend {
            StoreBackend::Folder(folder) => folder.sync(),
            _ => Ok(()),
        }
    }
}
