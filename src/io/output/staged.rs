//! A file that is written under no name or a temporary one, and then renamed atomically.
//!
//! Call [`StagedFile::create`], write to [`StagedFile::writer`] or [`StagedFile::file`], and then
//! call [`StagedFile::sync`] and [`StagedFile::commit`]. Dropping the file before the commit
//! deletes it.

use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use super::file::{folder_of, resolve_links, sync};
use crate::error::Message;
use crate::error::option_name::OUTPUT;
use crate::sys;

pub const TEMP_PREFIX: &str = ".extdedup-";

/// How many bytes are written between requests to start writing them to the disk.
const WRITEBACK_STEP: u64 = 32 << 20;

pub struct StagedFile {
    file: File,
    /// Set only if the system cannot make an unnamed file.
    temp_name: Option<TempPath>,
    target: PathBuf,
    may_replace: bool,
    /// The file is durable or replaces another. Without a sync, a power cut after replacing a file
    /// could lose both the old and new contents.
    needs_sync: bool,
    /// Once committed, the file must survive a power cut.
    is_durable: bool,
    #[cfg(test)]
    faults: crate::testing::Faults,
}

impl StagedFile {
    pub fn create(path: &Path, may_replace: bool, is_durable: bool) -> io::Result<Self> {
        let target = resolve_links(path)?;
        let old = target.metadata().ok();
        if old.is_some() {
            if !may_replace {
                return Err(io::Error::new(
                    io::ErrorKind::AlreadyExists,
                    Message::from(format!("it exists; name the output with {OUTPUT}")),
                ));
            }
            sys::check_writable(&target)?;
        }
        let folder = folder_of(&target);
        let (file, temp_name) = match sys::create_unnamed(folder) {
            Some(file) => (file, None),
            None => {
                // Nobody who cannot read the old file may get a chance to open the new one.
                let mode = Permissions::from_mode(if old.is_some() { 0o600 } else { 0o666 });
                let (file, name) = tempfile::Builder::new()
                    .prefix(TEMP_PREFIX)
                    .permissions(mode)
                    .tempfile_in(folder)?
                    .into_parts();
                (file, Some(name))
            }
        };
        if let Some(old) = &old {
            sys::copy_attributes(&target, old, &file)?;
        }
        Ok(Self {
            file,
            temp_name,
            target,
            may_replace,
            needs_sync: is_durable || old.is_some(),
            is_durable,
            #[cfg(test)]
            faults: crate::testing::Faults::of_this_thread(),
        })
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    pub fn writer(&self) -> io::Result<impl Write + Send + use<>> {
        Ok(WriteBehind {
            file: self.file.try_clone()?,
            will_sync: self.needs_sync,
            dirty: 0..0,
            #[cfg(test)]
            faults: self.faults.clone(),
        })
    }

    /// Syncs the contents, if they must be durable or will replace a file.
    pub fn sync(&self) -> io::Result<()> {
        if self.needs_sync {
            sync(&self.file)?;
        }
        Ok(())
    }

    pub fn commit(self) -> io::Result<()> {
        if let Some(folder) = self.rename()? {
            sync(&folder)?;
        }
        Ok(())
    }

    /// Gives the file its name. Returns the folder to sync, if the name must be durable.
    pub fn rename(self) -> io::Result<Option<File>> {
        let folder = if self.is_durable {
            Some(File::open(folder_of(&self.target))?)
        } else {
            None
        };
        self.move_to_target()?;
        Ok(folder)
    }

    fn move_to_target(self) -> io::Result<()> {
        #[cfg(test)]
        self.faults.next_call()?;
        let temp_name = match self.temp_name {
            Some(name) => name,
            None => match sys::link_unnamed(&self.file, &self.target) {
                // A link cannot replace a file, but a rename can.
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists && self.may_replace => {
                    let link = |name: &Path| sys::link_unnamed(&self.file, name);
                    tempfile::Builder::new()
                        .prefix(TEMP_PREFIX)
                        .make_in(folder_of(&self.target), link)?
                        .into_temp_path()
                }
                linked => return linked,
            },
        };
        if self.may_replace {
            temp_name.persist(&self.target)?;
        } else {
            temp_name.persist_noclobber(&self.target)?;
        }
        Ok(())
    }
}

/// Starts writing to the disk during the job, so that the final sync has little left to do.
struct WriteBehind {
    file: File,
    will_sync: bool,
    /// The bytes for which writeback has not been started.
    dirty: Range<u64>,
    #[cfg(test)]
    faults: crate::testing::Faults,
}

impl Write for WriteBehind {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        #[cfg(test)]
        self.faults.next_call()?;
        let len = self.file.write(bytes)?;
        self.dirty.end += len as u64;
        if self.will_sync && self.dirty.end - self.dirty.start >= WRITEBACK_STEP {
            sys::start_writeback(&self.file, self.dirty.clone());
            self.dirty.start = self.dirty.end;
        }
        Ok(len)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
