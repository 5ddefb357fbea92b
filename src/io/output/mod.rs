//! Output: in task order, and to files whole or not at all.

mod append;
mod deferred;
mod destination;
mod ordered;
mod pipe;
mod staged;

use std::fs::File;
use std::io::{self, Write};

use parking_lot::Mutex;

pub use append::AppendFile;
pub use deferred::{Deferred, SpoolOptions};
pub use destination::{Durability, Output, is_written_directly};
pub use ordered::{BufferedOutput, OrderedOutput, OrderedWriter};
pub use staged::{Staged, TEMP_PREFIX, resolve_links, sync, write_at};

use crate::error::{Error, Result};

use crate::io::OutputStage;

/// An open output. Dropped before [`Closed::commit`], it leaves a file as it was.
pub struct Sink<'a> {
    label: Label,
    stage: Mutex<Box<dyn OutputStage + 'a>>,
    staged: Option<Staged>,
    /// A plain file that is written directly, if what is in it is to survive a power cut.
    unstaged: Option<File>,
    /// Bytes reach the last stage as they were written.
    is_plain: bool,
}

/// How an output's errors are reported.
struct Label {
    name: String,
    /// A reader that leaves has had all that it wants from the job.
    reader_may_leave: bool,
}

impl Label {
    fn error(&self, error: io::Error) -> Error {
        match error.kind() {
            io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset if self.reader_may_leave => {
                Error::OutputClosed
            }
            _ => Error::io("write", &self.name, error),
        }
    }
}

impl<'a> Sink<'a> {
    pub fn new(name: String, stage: Box<dyn OutputStage + 'a>, staged: Option<Staged>) -> Self {
        let label = Label {
            name,
            reader_may_leave: true,
        };
        Self {
            label,
            stage: Mutex::new(stage),
            staged,
            unstaged: None,
            is_plain: true,
        }
    }

    /// Makes a reader's leaving a failure, as it is for any output but the main one.
    pub fn secondary(mut self) -> Self {
        self.label.reader_may_leave = false;
        self
    }

    /// Puts another stage in front of those there are.
    pub fn through(
        self,
        wrap: impl FnOnce(Box<dyn OutputStage + 'a>) -> io::Result<Box<dyn OutputStage + 'a>>,
    ) -> Result<Self> {
        let stage = wrap(self.stage.into_inner()).map_err(|error| self.label.error(error))?;
        Ok(Self {
            stage: Mutex::new(stage),
            is_plain: false,
            ..self
        })
    }

    /// Whether nothing shows until the job has succeeded.
    pub fn is_staged(&self) -> bool {
        self.staged.is_some()
    }

    /// The file behind the sink, if what has been written to it can still be changed.
    pub fn rewritable_file(&self) -> Option<File> {
        self.staged
            .as_ref()
            .filter(|_| self.is_plain)?
            .file()
            .try_clone()
            .ok()
    }

    pub fn write(&self, bytes: &[u8]) -> Result<()> {
        self.stage
            .lock()
            .write_all(bytes)
            .map_err(|error| self.label.error(error))
    }

    /// For a durable sink that is not staged: returns once all that was written is on the disk, or
    /// has been taken by the pipe's reader.
    pub fn sync(&self) -> Result<()> {
        let failed = |error| self.label.error(error);
        self.stage.lock().flush().map_err(failed)?;
        self.unstaged.as_ref().map_or(Ok(()), sync).map_err(failed)
    }

    /// Does everything that can fail for lack of space.
    pub fn close(self) -> Result<Closed> {
        let failed = |error| self.label.error(error);
        self.stage.into_inner().close().map_err(failed)?;
        self.staged
            .as_ref()
            .map_or(Ok(()), Staged::sync)
            .map_err(failed)?;
        self.unstaged
            .as_ref()
            .map_or(Ok(()), sync)
            .map_err(failed)?;
        Ok(Closed {
            label: self.label,
            staged: self.staged,
        })
    }
}

/// A complete output that has yet to take its name.
pub struct Closed {
    label: Label,
    staged: Option<Staged>,
}

impl Closed {
    pub fn commit(self) -> Result<()> {
        self.rename()?.sync()
    }

    /// The first half of a commit. If it fails, the old file is as it was.
    pub fn rename(self) -> Result<Renamed> {
        let folder = self.staged.map_or(Ok(None), Staged::rename);
        Ok(Renamed {
            folder: folder.map_err(|error| self.label.error(error))?,
            label: self.label,
        })
    }
}

/// An output under its name, which a power cut could still take from it.
pub struct Renamed {
    label: Label,
    folder: Option<File>,
}

impl Renamed {
    pub fn sync(self) -> Result<()> {
        self.folder
            .as_ref()
            .map_or(Ok(()), sync)
            .map_err(|error| self.label.error(error))
    }
}
