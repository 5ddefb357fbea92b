//! Where records go.

use std::fmt;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use super::staged::Staged;
use super::{Direct, Sink};
use crate::compression::Compression;
use crate::error::{Error, Result, display_path};
use crate::sys;

/// Something to write. Paths convert into this, and `-` is standard output.
#[non_exhaustive]
pub enum Output<'a> {
    /// A file, which appears whole or not at all, or a pipe or device, which is written directly.
    /// Its extension can name a format and a compression.
    Path(PathBuf),
    /// Like `Path`, but an existing file is an error.
    NewFile(PathBuf),
    /// This process's standard output.
    Stdout,
    /// Any writer. It is flushed after each write, and those are large unless the input is slow.
    Writer(Box<dyn Write + Send + 'a>),
    /// Nowhere: records are only counted.
    Discard,
}

impl<'a> Output<'a> {
    /// An output that writes to `writer`.
    pub fn writer(writer: impl Write + Send + 'a) -> Self {
        Self::Writer(Box::new(writer))
    }

    /// The path, if this is one.
    pub fn path(&self) -> Option<&Path> {
        if let Self::Path(path) | Self::NewFile(path) = self { Some(path) } else { None }
    }

    pub(crate) fn compression(&self) -> Option<Compression> {
        Compression::of(self.path()?).0
    }

    /// A compression must suit the memory cap, and use no more than `threads`.
    pub(crate) fn open(self, cap: usize, threads: usize) -> Result<Sink<'a>> {
        self.open_with(cap, threads, false)
    }

    /// A file that `is_durable` survives a power cut once it is committed.
    pub(crate) fn open_with(
        self,
        cap: usize,
        threads: usize,
        is_durable: bool,
    ) -> Result<Sink<'a>> {
        let (name, compression) = (self.to_string(), self.compression());
        let sink = self
            .last_stage(name.clone(), is_durable)
            .map_err(|error| Error::io("write", &name, error))?;
        match compression {
            Some(compression) => sink.through(|next| compression.packing(cap, threads).stage(next)),
            None => Ok(sink),
        }
    }

    fn last_stage(self, name: String, is_durable: bool) -> io::Result<Sink<'a>> {
        let file: File = match self {
            Self::Discard => return Ok(Sink::new(name, Box::new(Direct(io::sink())), None)),
            Self::Writer(writer) => return Ok(Sink::new(name, Box::new(Direct(writer)), None)),
            Self::Stdout => io::stdout().as_fd().try_clone_to_owned()?.into(),
            Self::Path(path) if is_written_directly(&path) => {
                File::options().append(true).open(path)?
            }
            Self::Path(ref path) | Self::NewFile(ref path) => {
                let staged = Staged::create(path, matches!(self, Self::Path(_)), is_durable)?;
                return Ok(Sink::new(name, Box::new(Direct(staged.writer()?)), Some(staged)));
            }
        };
        sys::widen_pipe(&file);
        let unstaged =
            (is_durable && file.metadata()?.is_file()).then(|| file.try_clone()).transpose()?;
        Ok(Sink { unstaged, ..Sink::new(name, Box::new(Direct(file)), None) })
    }
}

/// A pipe, a device, or a name for one of this process's descriptors.
pub fn is_written_directly(path: &Path) -> bool {
    let descriptors = ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc/self/fd"];
    descriptors.iter().any(|name| path.starts_with(name))
        || path.metadata().is_ok_and(|metadata| !metadata.is_file())
}

impl<P: AsRef<Path>> From<P> for Output<'_> {
    fn from(path: P) -> Self {
        let path = path.as_ref();
        if path == "-" { Self::Stdout } else { Self::Path(path.into()) }
    }
}

impl fmt::Display for Output<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Path(path) | Self::NewFile(path) => f.write_str(&display_path(path)),
            Self::Stdout => f.write_str("standard output"),
            Self::Writer(_) => f.write_str("the output"),
            Self::Discard => f.write_str("nowhere"),
        }
    }
}

impl fmt::Debug for Output<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Output({self})")
    }
}
