//! Who is still running. A process with claims holds a lock on a file of its own, which the system
//! lets go of however the process ends.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use super::{id_in, names_in};
use crate::sys;

const EXTENSION: &str = "owner";

pub struct Owner {
    pub id: u64,
    path: PathBuf,
    process: u32,
    _locked: File,
}

impl Owner {
    /// Needs the store's lock, or the file could be taken for a dead process's.
    pub fn new(folder: &Path) -> io::Result<Self> {
        let id = sys::random_id();
        let path = folder.join(format!("{id:016x}.{EXTENSION}"));
        let file = File::create_new(&path)?;
        file.lock().map(|()| Self {
            id,
            path,
            process: std::process::id(),
            _locked: file,
        })
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        // A forked child has only a copy.
        if self.process == std::process::id() {
            let _ = fs::remove_file(&self.path);
        }
    }
}

/// Those that were running at one moment.
#[derive(Default)]
pub struct Owners(Vec<u64>);

impl Owners {
    /// Deleting the files of the dead needs the store's lock.
    pub fn of(folder: &Path, deletes_dead: bool) -> io::Result<Self> {
        let mut running = Vec::new();
        for name in names_in(folder)? {
            let Some(id) = id_in(&name, EXTENSION) else {
                continue;
            };
            match File::open(folder.join(&name)).map(|file| file.try_lock_shared()) {
                Ok(Err(TryLockError::WouldBlock)) => running.push(id),
                Ok(Ok(())) if deletes_dead => _ = fs::remove_file(folder.join(name)),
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
