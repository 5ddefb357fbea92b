//! An open output, and the steps that commit it.
//!
//! 1. [`Sink::with_stage`] adds stages, such as compression.
//! 2. [`Sink::write`] is called any number of times.
//! 3. [`Sink::close`] finishes the stages. A file that is being replaced is still untouched.
//! 4. [`ClosedOutput::rename`] gives the new file its name, and [`RenamedOutput::sync`] makes that
//!    durable. [`ClosedOutput::commit`] does both.

use std::fs::File;
use std::io::{self, Write};

use parking_lot::Mutex;

use super::file::sync;
use super::staged::StagedFile;
use crate::error::{Error, Result};
use crate::io::OutputStage;

/// An open output. If it is dropped before its commit, a staged file's target is untouched.
pub struct Sink<'a> {
    errors: ErrorContext,
    stage: Mutex<Box<dyn OutputStage + 'a>>,
    staged: Option<StagedFile>,
    /// A regular file that is written directly, if its contents must survive a power cut.
    file_to_sync: Option<File>,
    /// No stage has been added, so bytes reach the destination unchanged.
    is_verbatim: bool,
}

/// How an output's errors are reported.
struct ErrorContext {
    name: String,
    /// A closed pipe means that its reader wants no more, as with `head`, and is not a failure.
    reader_may_leave: bool,
}

impl ErrorContext {
    fn wrap(&self, error: io::Error) -> Error {
        match error.kind() {
            io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset if self.reader_may_leave => {
                Error::OutputClosed
            }
            _ => Error::io("write", &self.name, error),
        }
    }
}

impl<'a> Sink<'a> {
    pub fn new(name: String, stage: Box<dyn OutputStage + 'a>, staged: Option<StagedFile>) -> Self {
        let errors = ErrorContext {
            name,
            reader_may_leave: true,
        };
        Self {
            errors,
            stage: Mutex::new(stage),
            staged,
            file_to_sync: None,
            is_verbatim: true,
        }
    }

    /// Makes [`sync`](Self::sync) and [`close`](Self::close) sync `file`.
    pub(super) fn with_file_to_sync(mut self, file: File) -> Self {
        self.file_to_sync = Some(file);
        self
    }

    /// Makes a closed pipe a failure, as it should be for every output but the main one.
    pub fn secondary(mut self) -> Self {
        self.errors.reader_may_leave = false;
        self
    }

    /// Puts a stage in front of the existing stages.
    pub fn with_stage(
        self,
        wrap: impl FnOnce(Box<dyn OutputStage + 'a>) -> io::Result<Box<dyn OutputStage + 'a>>,
    ) -> Result<Self> {
        let stage = wrap(self.stage.into_inner()).map_err(|error| self.errors.wrap(error))?;
        Ok(Self {
            stage: Mutex::new(stage),
            is_verbatim: false,
            ..self
        })
    }

    /// Whether the output stays invisible until it is committed.
    pub fn is_staged(&self) -> bool {
        self.staged.is_some()
    }

    /// The file behind the sink, if what has been written to it can still be changed.
    pub fn rewritable_file(&self) -> Option<File> {
        if !self.is_verbatim {
            return None;
        }
        self.staged.as_ref()?.file().try_clone().ok()
    }

    pub fn write(&self, bytes: &[u8]) -> Result<()> {
        self.stage
            .lock()
            .write_all(bytes)
            .map_err(|error| self.errors.wrap(error))
    }

    /// For a durable sink that is not staged: returns once everything written so far is on the
    /// disk, or has been read from the pipe.
    pub fn sync(&self) -> Result<()> {
        let failed = |error| self.errors.wrap(error);
        self.stage.lock().flush().map_err(failed)?;
        if let Some(file) = &self.file_to_sync {
            sync(file).map_err(failed)?;
        }
        Ok(())
    }

    /// Does everything that can fail for lack of space.
    pub fn close(self) -> Result<ClosedOutput> {
        let failed = |error| self.errors.wrap(error);
        self.stage.into_inner().close().map_err(failed)?;
        if let Some(staged) = &self.staged {
            staged.sync().map_err(failed)?;
        }
        if let Some(file) = &self.file_to_sync {
            sync(file).map_err(failed)?;
        }
        Ok(ClosedOutput {
            errors: self.errors,
            staged: self.staged,
        })
    }
}

/// A complete output that has not been given its name yet.
pub struct ClosedOutput {
    errors: ErrorContext,
    staged: Option<StagedFile>,
}

impl ClosedOutput {
    pub fn commit(self) -> Result<()> {
        self.rename()?.sync()
    }

    /// The first half of a commit. If it fails, the old file is untouched.
    pub fn rename(self) -> Result<RenamedOutput> {
        let folder = match self.staged {
            Some(staged) => staged.rename().map_err(|error| self.errors.wrap(error))?,
            None => None,
        };
        Ok(RenamedOutput {
            folder,
            errors: self.errors,
        })
    }
}

/// An output that has its name. A power cut could still undo the rename.
pub struct RenamedOutput {
    errors: ErrorContext,
    /// The folder to sync, if the rename must be durable.
    folder: Option<File>,
}

impl RenamedOutput {
    pub fn sync(self) -> Result<()> {
        if let Some(folder) = &self.folder {
            sync(folder).map_err(|error| self.errors.wrap(error))?;
        }
        Ok(())
    }
}
