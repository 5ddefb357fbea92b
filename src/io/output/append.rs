//! A file that jobs append to, one job at a time.
//!
//! 1. [`AppendFile::lock`] waits for other jobs, and rolls back an append that a crash cut short.
//! 2. Records written to [`AppendFile::sink`] wait in a spool.
//! 3. Once those records are safely in its output, the job calls [`AppendFile::commit`]. Steps 2
//!    and 3 may repeat.

use std::fs::{File, TryLockError};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use encoding_rs::{Encoding, UTF_8};
use parking_lot::Mutex;

use super::deferred::{OutputSpool, SpoolOptions};
use super::file::sync;
use super::sink::Sink;
use crate::error::{Error, InputErrorKind, Result, display_path};
use crate::exec::{POLL_INTERVAL, Progress};
use crate::io::FlushingStage;
use crate::memory::KIB;
use crate::sys;

/// Holds the file's lock from before the job reads the file until its last record is appended.
pub struct AppendFile {
    name: String,
    file: File,
    /// The byte that ends a record, or `None` for binary records.
    line_end: Option<u8>,
    spool: SharedSpool,
}

#[derive(Clone)]
struct SharedSpool(Arc<Mutex<OutputSpool>>);

impl AppendFile {
    /// Creates the file if it does not exist.
    pub fn lock(
        path: &Path,
        line_end: Option<u8>,
        spool_options: &SpoolOptions,
        progress: &Progress,
    ) -> Result<Self> {
        let name = display_path(path);
        let failed = |error| Error::io("append to", &name, error);
        let file = File::options()
            .read(true)
            .append(true)
            .create(true)
            .open(path)
            .map_err(failed)?;
        while let Err(error) = file.try_lock() {
            let TryLockError::WouldBlock = error else {
                return Err(failed(error.into()));
            };
            progress.check()?;
            std::thread::sleep(POLL_INTERVAL);
        }
        sys::undo_torn_append(&file).map_err(failed)?;
        let bom = read_bom(&file).map_err(failed)?;
        if line_end.is_some() && bom.is_some_and(|(encoding, _)| encoding != UTF_8) {
            let problem = "it is UTF-16, and what is appended is UTF-8; save it as UTF-8";
            return Err(InputErrorKind::Unsupported.at(name, problem));
        }
        let spool = SharedSpool(Arc::new(Mutex::new(OutputSpool::new(spool_options))));
        Ok(Self {
            name,
            file,
            line_end,
            spool,
        })
    }

    /// A sink that collects the records for the next commit.
    pub fn sink<'a>(&self) -> Sink<'a> {
        let stage = Box::new(FlushingStage(self.spool.clone()));
        Sink::new(self.name.clone(), stage, None)
    }

    /// Adds all the waiting records to the file, or none.
    pub fn commit(&self) -> Result<()> {
        self.append_spool()
            .map_err(|error| Error::io("append to", &self.name, error))
    }

    pub fn sync(&self) -> Result<()> {
        sync(&self.file).map_err(|error| Error::io("append to", &self.name, error))
    }

    fn append_spool(&self) -> io::Result<()> {
        let mut spool = self.spool.0.lock();
        let len = spool.len()?;
        if len == 0 {
            return Ok(());
        }
        let line_end = self.missing_line_end()?;
        let line_end = line_end.as_slice();
        let write = || {
            // The buffer makes a short append one write.
            let mut out = BufWriter::with_capacity(64 * KIB, &self.file);
            out.write_all(line_end)?;
            spool.release(&mut out)?;
            out.flush()
        };
        sys::append_whole(&self.file, line_end.len() as u64 + len, write, sync)
    }

    /// The line end to write first, if the file's last line has none.
    fn missing_line_end(&self) -> io::Result<Option<u8>> {
        let len = self.file.metadata()?.len();
        let bom_len = read_bom(&self.file)?.map_or(0, |(_, len)| len as u64);
        if len <= bom_len {
            return Ok(None);
        }
        let mut last = [0];
        self.file.read_exact_at(&mut last, len - 1)?;
        Ok(self.line_end.filter(|&end| last != [end]))
    }
}

/// The encoding that the file's byte-order mark names, and the length of the mark.
fn read_bom(file: &File) -> io::Result<Option<(&'static Encoding, usize)>> {
    let mut start = [0; 3];
    file.read_at(&mut start, 0)?;
    Ok(Encoding::for_bom(&start))
}

impl Write for SharedSpool {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
