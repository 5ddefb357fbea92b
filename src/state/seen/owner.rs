//! Tells which owners of claims are still running. Each owner holds a lock on a file of its own,
//! which the system releases however the process ends.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use super::file_names::{OWNER_EXTENSION, id_in, names_in, path_of};
use crate::sys;

/// While this exists, the claims under `id` count.
pub struct OwnerLock {
    pub id: u64,
    path: PathBuf,
    process_id: u32,
    _locked: File,
}

impl OwnerLock {
    /// Needs the store's lock, or the new file could be taken for a dead owner's and deleted.
    pub fn new(folder: &Path) -> io::Result<Self> {
        let id = sys::random_id();
        let path = path_of(folder, id, OWNER_EXTENSION);
        let file = File::create_new(&path)?;
        file.lock()?;
        Ok(Self {
            id,
            path,
            process_id: std::process::id(),
            _locked: file,
        })
    }
}

impl Drop for OwnerLock {
    fn drop(&mut self) {
        // A forked child must leave its parent's file alone.
        if self.process_id == std::process::id() {
            let _ = fs::remove_file(&self.path);
        }
    }
}

/// The IDs of the owners that were running at one moment.
#[derive(Default)]
pub struct LiveOwners(Vec<u64>);

impl LiveOwners {
    /// `deletes_dead` also deletes the files of dead owners, which needs the store's lock.
    pub fn find(folder: &Path, deletes_dead: bool) -> io::Result<Self> {
        let mut running = Vec::new();
        for name in names_in(folder)? {
            let Some(id) = id_in(&name, OWNER_EXTENSION) else {
                continue;
            };
            let path = folder.join(name);
            match File::open(&path).map(|file| file.try_lock_shared()) {
                Ok(Err(TryLockError::WouldBlock)) => running.push(id),
                Ok(Ok(())) if deletes_dead => _ = fs::remove_file(path),
                Ok(Err(TryLockError::Error(error))) | Err(error)
                    if error.kind() != io::ErrorKind::NotFound =>
                {
                    return Err(error);
                }
                _ => {}
            }
        }
        Ok(Self(running))
    }

    pub fn contains(&self, owner: u64) -> bool {
        self.0.contains(&owner)
    }
}
