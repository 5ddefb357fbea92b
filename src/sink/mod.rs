//! Output: in task order, and to files whole or not at all.

mod append;
mod outbox;
mod output;
mod ranges;
mod staged;

use std::fs::File;
use std::io::{self, Write};

use parking_lot::Mutex;

pub use append::AppendFile;
pub use outbox::{Outbox, Queue};
pub use output::{Output, is_written_directly};
pub use ranges::RangeWriter;
pub use staged::{Staged, TEMP_PREFIX, resolve_links, sync, write_at};

use crate::error::{Error, Result};

/// A writer that has something to do at the end, and then ends the writer behind it.
pub trait Stage: Write + Send {
    fn close(self: Box<Self>) -> io::Result<()>;
}

/// An open output. Dropped before [`Closed::commit`], it leaves a file as it was.
pub struct Sink<'a> {
    name: String,
    stage: Mutex<Box<dyn Stage + 'a>>,
    staged: Option<Staged>,
    /// A plain file that is written directly, if what is in it is to survive a power cut.
    unstaged: Option<File>,
    /// Bytes reach the last stage as they were written.
    is_plain: bool,
}

impl<'a> Sink<'a> {
    pub fn new(name: String, stage: Box<dyn Stage + 'a>, staged: Option<Staged>) -> Self {
        Self { name, stage: Mutex::new(stage), staged, unstaged: None, is_plain: true }
    }

    /// Puts another stage in front of those there are.
    pub fn through(
        self,
        wrap: impl FnOnce(Box<dyn Stage + 'a>) -> io::Result<Box<dyn Stage + 'a>>,
    ) -> Result<Self> {
        let stage =
            wrap(self.stage.into_inner()).map_err(|error| write_error(&self.name, error))?;
        Ok(Self { stage: Mutex::new(stage), is_plain: false, ..self })
    }

    /// Whether nothing shows until the job has succeeded.
    pub fn is_staged(&self) -> bool {
        self.staged.is_some()
    }

    /// The file behind the sink, if what has been written to it can still be changed.
    pub fn rewritable_file(&self) -> Option<File> {
        self.staged.as_ref().filter(|_| self.is_plain)?.file().try_clone().ok()
    }

    pub fn write(&self, bytes: &[u8]) -> Result<()> {
        self.stage.lock().write_all(bytes).map_err(|error| write_error(&self.name, error))
    }

    pub fn sync_unstaged(&self) -> Result<()> {
        self.unstaged.iter().try_for_each(sync).map_err(|error| write_error(&self.name, error))
    }

    /// Does everything that can fail for lack of space.
    pub fn close(self) -> Result<Closed> {
        let closed = self
            .stage
            .into_inner()
            .close()
            .and_then(|()| self.staged.iter().try_for_each(Staged::sync))
            .and_then(|()| self.unstaged.iter().try_for_each(sync));
        closed.map_err(|error| write_error(&self.name, error))?;
        Ok(Closed { name: self.name, staged: self.staged })
    }
}

/// A complete output that has yet to take its name.
pub struct Closed {
    name: String,
    staged: Option<Staged>,
}

impl Closed {
    pub fn commit(self) -> Result<()> {
        self.staged.map_or(Ok(()), Staged::commit).map_err(|error| write_error(&self.name, error))
    }
}

fn write_error(name: &str, error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::BrokenPipe => Error::OutputClosed,
        _ => Error::io("write", name, error),
    }
}

/// The last stage. Writes are large, and each is flushed so that a live reader gets it at once.
pub struct Direct<W>(pub W);

impl<W: Write> Write for Direct<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write_all(bytes).and_then(|()| self.flush()).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

impl<W: Write + Send> Stage for Direct<W> {
    fn close(mut self: Box<Self>) -> io::Result<()> {
        self.flush()
    }
}
