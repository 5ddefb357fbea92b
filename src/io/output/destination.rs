//! Where records go.

use std::fmt;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use super::pipe::ConfirmedPipe;
use super::sink::Sink;
use super::staged::StagedFile;
use crate::error::option_name::{NO_OUTPUT, OUTPUT};
use crate::error::{Error, Message, Result, display_path};
use crate::exec::Progress;
use crate::io::compression::Compression;
use crate::io::{FlushingStage, OutputStage};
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
    /// Standard output, with a function to call before its first byte, such as one that clears a
    /// progress bar from the same terminal.
    StdoutAfter(Box<dyn FnOnce() + Send + 'a>),
    /// Any writer. It is flushed after each write. Writes are large unless the input is slow.
    /// A record counts as delivered once that flush has returned.
    Writer(Box<dyn Write + Send + 'a>),
    /// Nowhere: records are only counted.
    Discard,
}

impl<'a> Output<'a> {
    /// An output that writes to `writer`.
    pub fn writer(writer: impl Write + Send + 'a) -> Self {
        Self::Writer(Box::new(writer))
    }

    /// The path, if the output is one.
    pub fn path(&self) -> Option<&Path> {
        if let Self::Path(path) | Self::NewFile(path) = self {
            Some(path)
        } else {
            None
        }
    }

    pub(crate) fn compression(&self) -> Option<Compression> {
        Compression::of(self.path()?).0
    }

    /// If the output is compressed, the compressor is sized for the memory `cap` and `threads`.
    pub(crate) fn open(self, cap: usize, threads: usize) -> Result<Sink<'a>> {
        self.open_with(cap, threads, Durability::Normal)
    }

    pub(crate) fn open_with(
        self,
        cap: usize,
        threads: usize,
        durability: Durability,
    ) -> Result<Sink<'a>> {
        let name = self.to_string();
        let compression = self.compression();
        let sink = self
            .open_uncompressed(name.clone(), durability)
            .map_err(|error| Error::io("write", &name, error))?;
        match compression {
            Some(compression) => {
                sink.with_stage(|next| compression.encoder_plan(cap, threads).stage(next))
            }
            None => Ok(sink),
        }
    }

    fn open_uncompressed(self, name: String, durability: Durability) -> io::Result<Sink<'a>> {
        match self {
            Self::Discard => Ok(Sink::new(name, Box::new(FlushingStage(io::sink())), None)),
            Self::Writer(writer) => Ok(Sink::new(name, Box::new(FlushingStage(writer)), None)),
            Self::Stdout => direct_sink(name, stdout_file()?, durability),
            Self::StdoutAfter(hook) => {
                let sink = direct_sink(name, stdout_file()?, durability)?;
                let hook = Some(hook);
                sink.with_stage(|next| Ok(Box::new(FirstWriteHook { hook, next })))
                    .map_err(io::Error::other)
            }
            Self::Path(path) if is_written_directly(&path) => {
                direct_sink(name, File::options().append(true).open(path)?, durability)
            }
            Self::Path(ref path) | Self::NewFile(ref path) => {
                let is_durable = matches!(durability, Durability::Confirmed(_));
                let may_replace = matches!(self, Self::Path(_));
                let staged = StagedFile::create(path, may_replace, is_durable)?;
                let stage = Box::new(FlushingStage(staged.writer()?));
                Ok(Sink::new(name, stage, Some(staged)))
            }
        }
    }
}

/// How sure a job must be that its output has arrived.
#[derive(Clone, Copy)]
pub enum Durability<'p> {
    Normal,
    /// The job syncs a file, and waits until a pipe has been read or the job is cancelled.
    Confirmed(&'p Progress),
}

fn stdout_file() -> io::Result<File> {
    let file = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    if !sys::is_open_for_writing(&file)? {
        let problem = format!("it is closed; name a file with {OUTPUT}, or say {NO_OUTPUT}");
        return Err(io::Error::other(Message::from(problem)));
    }
    Ok(file)
}

/// A sink that writes straight to `file`, without staging.
fn direct_sink<'a>(name: String, file: File, durability: Durability) -> io::Result<Sink<'a>> {
    sys::widen_pipe(&file);
    let kind = file.metadata()?.file_type();
    Ok(match durability {
        Durability::Confirmed(progress) if kind.is_fifo() || kind.is_socket() => {
            Sink::new(name, Box::new(ConfirmedPipe::new(file, progress)), None)
        }
        Durability::Confirmed(_) if kind.is_file() => {
            Sink::new(name, Box::new(FlushingStage(file.try_clone()?)), None)
                .with_file_to_sync(file)
        }
        _ => Sink::new(name, Box::new(FlushingStage(file)), None),
    })
}

/// Calls a function before the first byte is written.
struct FirstWriteHook<'a> {
    hook: Option<Box<dyn FnOnce() + Send + 'a>>,
    next: Box<dyn OutputStage + 'a>,
}

impl Write for FirstWriteHook<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if !bytes.is_empty()
            && let Some(hook) = self.hook.take()
        {
            hook();
        }
        self.next.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.next.flush()
    }
}

impl OutputStage for FirstWriteHook<'_> {
    fn close(self: Box<Self>) -> io::Result<()> {
        self.next.close()
    }
}

/// Whether `path` is a pipe, a device or one of this process's descriptors. These cannot be staged.
pub fn is_written_directly(path: &Path) -> bool {
    let descriptors = ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc/self/fd"];
    descriptors.iter().any(|name| path.starts_with(name))
        || path.metadata().is_ok_and(|metadata| !metadata.is_file())
}

impl<P: AsRef<Path>> From<P> for Output<'_> {
    fn from(path: P) -> Self {
        let path = path.as_ref();
        if path == "-" {
            Self::Stdout
        } else {
            Self::Path(path.into())
        }
    }
}

impl fmt::Display for Output<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Path(path) | Self::NewFile(path) => f.write_str(&display_path(path)),
            Self::Stdout | Self::StdoutAfter(_) => f.write_str("standard output"),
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
