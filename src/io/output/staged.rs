//! A file that is written out of sight and takes its name in one step.

use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::Access;
use tempfile::{Builder, TempPath};

use crate::sys;

pub const TEMP_PREFIX: &str = ".extdedup-";

pub struct Staged {
    file: File,
    /// Only where the system cannot make a file without a name.
    temp_name: Option<TempPath>,
    target: PathBuf,
    may_replace: bool,
    replaces: bool,
    /// Once committed, it is to survive a power cut.
    is_durable: bool,
    #[cfg(test)]
    faults: crate::testing::Faults,
}

impl Staged {
    pub fn create(path: &Path, may_replace: bool, is_durable: bool) -> io::Result<Self> {
        let target = resolve_links(path)?;
        let old = target.metadata().ok();
        if old.is_some() {
            if !may_replace {
                return Err(io::Error::new(
                    io::ErrorKind::AlreadyExists,
                    "it exists; name the output with -o",
                ));
            }
            rustix::fs::access(&target, Access::WRITE_OK)?;
        }
        let folder = folder_of(&target);
        let (file, temp_name) = match sys::create_unnamed(folder) {
            Some(file) => (file, None),
            None => {
                // The old file's readers are the only ones who may ever open the new one.
                let mode = Permissions::from_mode(if old.is_some() { 0o600 } else { 0o666 });
                let (file, name) = Builder::new()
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
            replaces: old.is_some(),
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
            will_sync: self.replaces || self.is_durable,
            unsent: 0..0,
            #[cfg(test)]
            faults: self.faults.clone(),
        })
    }

    /// A power cut must not leave the name on a file that has lost the old contents and the new.
    pub fn sync(&self) -> io::Result<()> {
        if self.replaces || self.is_durable {
            sync(&self.file)
        } else {
            Ok(())
        }
    }

    pub fn commit(self) -> io::Result<()> {
        self.rename()?.as_ref().map_or(Ok(()), sync)
    }

    /// Gives the file its name. Returns the folder if that must be synced to make the name durable.
    pub fn rename(self) -> io::Result<Option<File>> {
        let folder = self
            .is_durable
            .then(|| File::open(folder_of(&self.target)))
            .transpose()?;
        self.take_name()?;
        Ok(folder)
    }

    fn take_name(self) -> io::Result<()> {
        #[cfg(test)]
        self.faults.next_call()?;
        let temp_name = match self.temp_name {
            Some(name) => name,
            None => match sys::link_unnamed(&self.file, &self.target) {
                // A link cannot replace a file, but a rename can.
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists && self.may_replace => {
                    let link = |name: &Path| sys::link_unnamed(&self.file, name);
                    Builder::new()
                        .prefix(TEMP_PREFIX)
                        .make_in(folder_of(&self.target), link)?
                        .into_temp_path()
                }
                linked => return linked,
            },
        };
        Ok(if self.may_replace {
            temp_name.persist(&self.target)
        } else {
            temp_name.persist_noclobber(&self.target)
        }?)
    }
}

/// Every sync of a file or a folder goes through here, for the tests to fail it or note it.
pub fn sync(file: &File) -> io::Result<()> {
    #[cfg(test)]
    crate::testing::Faults::of_this_thread().next_sync(file)?;
    file.sync_all()
}

pub fn write_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    #[cfg(test)]
    if let Err(error) = crate::testing::Faults::of_this_thread().next_call() {
        // A full disk may take a part.
        return file
            .write_all_at(&bytes[..bytes.len() / 2], offset)
            .and(Err(error));
    }
    file.write_all_at(bytes, offset)
}

/// The absolute name of the file that writing to `path` would write, whether it exists or not.
pub fn resolve_links(path: &Path) -> io::Result<PathBuf> {
    match path.canonicalize() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => match path.read_link() {
            Ok(link) => resolve_links(&folder_of(path).join(link)),
            Err(_) if path.as_os_str().as_encoded_bytes().ends_with(b"/") => Err(error),
            Err(_) => Ok(folder_of(path)
                .canonicalize()?
                .join(path.file_name().ok_or(error)?)),
        },
        resolved => resolved,
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent()
        .filter(|folder| *folder != "")
        .unwrap_or(Path::new("."))
}

/// Keeps the disk busy during the job rather than after it.
struct WriteBehind {
    file: File,
    will_sync: bool,
    unsent: std::ops::Range<u64>,
    #[cfg(test)]
    faults: crate::testing::Faults,
}

impl Write for WriteBehind {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        #[cfg(test)]
        self.faults.next_call()?;
        let len = self.file.write(bytes)?;
        self.unsent.end += len as u64;
        if self.will_sync && self.unsent.end - self.unsent.start >= 1 << 25 {
            sys::start_writeback(&self.file, self.unsent.clone());
            self.unsent.start = self.unsent.end;
        }
        Ok(len)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
