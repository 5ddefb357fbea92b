//! File operations that outputs, stores and filters share.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

/// Every sync of a file or a folder goes through here, so that tests can record it or fail it.
pub fn sync(file: &File) -> io::Result<()> {
    #[cfg(test)]
    crate::testing::Faults::of_this_thread().next_sync(file)?;
    file.sync_all()
}

/// A positioned write that tests can make fail.
pub fn write_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    #[cfg(test)]
    if let Err(error) = crate::testing::Faults::of_this_thread().next_call() {
        // A full disk may accept part of a write.
        return file
            .write_all_at(&bytes[..bytes.len() / 2], offset)
            .and(Err(error));
    }
    file.write_all_at(bytes, offset)
}

/// The absolute path of the file that writing to `path` would write, whether it exists or not.
pub fn resolve_links(path: &Path) -> io::Result<PathBuf> {
    match path.canonicalize() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => match path.read_link() {
            Ok(link) => resolve_links(&folder_of(path).join(link)),
            Err(_) if path.as_os_str().as_encoded_bytes().ends_with(b"/") => Err(error),
            Err(_) => {
                let folder = folder_of(path).canonicalize()?;
                Ok(folder.join(path.file_name().ok_or(error)?))
            }
        },
        resolved => resolved,
    }
}

pub fn folder_of(path: &Path) -> &Path {
    path.parent()
        .filter(|folder| *folder != "")
        .unwrap_or(Path::new("."))
}
