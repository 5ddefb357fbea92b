//! Where records come from.

use std::fmt;
use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::error::{Error, InputErrorKind, Result, display_path};
use crate::sys;

/// Something to read. Paths convert into this, and `-` is standard input.
#[non_exhaustive]
pub enum Input<'a> {
    /// A file, pipe or device. Its extension can name a format and, for binary data, a compression.
    Path(PathBuf),
    /// This process's standard input.
    Stdin,
    /// Any reader. It is read on a thread of its own. A job that fails or is cancelled waits for
    /// the current `read` call to return.
    Reader(Box<dyn Read + Send + 'a>),
}

impl<'a> Input<'a> {
    /// An input that reads from `reader`.
    pub fn reader(reader: impl Read + Send + 'a) -> Self {
        Self::Reader(Box::new(reader))
    }

    /// The path, if the input is one.
    pub fn path(&self) -> Option<&Path> {
        if let Self::Path(path) = self {
            Some(path)
        } else {
            None
        }
    }

    /// Checks that the input can be read, without opening it. Returns its size if it is a file.
    pub(crate) fn inspect(&self) -> Result<Option<u64>> {
        let metadata = match self {
            Self::Reader(_) => return Ok(None),
            Self::Stdin => stdin_file().and_then(|file| file.metadata()),
            Self::Path(path) => path.metadata().and_then(|metadata| {
                sys::check_readable(path)?;
                Ok(metadata)
            }),
        };
        let metadata = metadata.map_err(|error| Error::io("read", &self.to_string(), error))?;
        if metadata.is_dir() {
            let problem = "this is a folder; name the files in it";
            return Err(InputErrorKind::Unsupported.at(self.to_string(), problem));
        }
        Ok(metadata.is_file().then(|| known_len(&metadata)))
    }

    /// Opens a path or standard input.
    pub(super) fn open(&self) -> io::Result<File> {
        match self {
            // A blocking open of a named pipe would wait for a writer, even after the job ends.
            Self::Path(path) => sys::open_nonblocking(path),
            Self::Stdin => stdin_file(),
            Self::Reader(_) => unreachable!("a reader is open already"),
        }
    }
}

/// A file's length, or 0 if only reading the file can tell. Files under `/proc` claim to be empty
/// and files under `/sys` claim to be a page long, but neither kind has any disk blocks.
pub(super) fn known_len(metadata: &Metadata) -> u64 {
    const MAX_PAGE_SIZE: u64 = 64 << 10;
    if metadata.blocks() == 0 && metadata.len() <= MAX_PAGE_SIZE {
        0
    } else {
        metadata.len()
    }
}

fn stdin_file() -> io::Result<File> {
    io::stdin().as_fd().try_clone_to_owned().map(File::from)
}

impl<P: AsRef<Path>> From<P> for Input<'_> {
    fn from(path: P) -> Self {
        let path = path.as_ref();
        if path == "-" {
            Self::Stdin
        } else {
            Self::Path(path.into())
        }
    }
}

impl fmt::Display for Input<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Path(path) => f.write_str(&display_path(path)),
            Self::Stdin => f.write_str("(standard input)"),
            Self::Reader(_) => f.write_str("(reader)"),
        }
    }
}

impl fmt::Debug for Input<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Input({self})")
    }
}
