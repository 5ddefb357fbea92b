//! A file that runs add to, one run at a time.
//!
//! Records wait in a spool until [`AppendFile::commit`], which the job calls once they are safely
//! in its output.

use std::fs::{File, TryLockError};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;

use super::deferred::{Deferred, SpoolOptions};
use super::{Sink, staged};
use crate::error::{Error, Result, display_path};
use crate::exec::POLL_INTERVAL;
use crate::exec::Progress;
use crate::io::Direct;
use crate::memory::KIB;
use crate::sys;

/// Holds the file's lock from before it is read until the last record is in it.
pub struct AppendFile {
    name: String,
    file: File,
    /// What ends a record, unless they are binary.
    line_end: Option<u8>,
    spool: Spool,
}

#[derive(Clone)]
struct Spool(Arc<Mutex<Deferred>>);

impl AppendFile {
    /// Makes the file if it is absent.
    pub fn lock(
        path: &Path,
        line_end: Option<u8>,
        spooling: &SpoolOptions,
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
        let mark = byte_order_mark(&file).map_err(failed)?;
        if line_end.is_some() && mark.is_some_and(|(encoding, _)| encoding != encoding_rs::UTF_8) {
            return Err(Error::malformed(
                name,
                "it is UTF-16, and what is appended is UTF-8; save it as UTF-8",
            ));
        }
        let spool = Spool(Arc::new(Mutex::new(Deferred::new(spooling))));
        Ok(Self {
            name,
            file,
            line_end,
            spool,
        })
    }

    /// Takes the records for the next commit.
    pub fn sink<'a>(&self) -> Sink<'a> {
        Sink::new(
            self.name.clone(),
            Box::new(Direct(self.spool.clone())),
            None,
        )
    }

    /// Adds all the waiting records to the file, or none.
    pub fn commit(&self) -> Result<()> {
        self.append_spool()
            .map_err(|error| Error::io("append to", &self.name, error))
    }

    pub fn sync(&self) -> Result<()> {
        staged::sync(&self.file).map_err(|error| Error::io("append to", &self.name, error))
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
            let written = out
                .write_all(line_end)
                .and_then(|()| spool.release(&mut out));
            written.and_then(|()| out.flush())
        };
        sys::append_whole(&self.file, line_end.len() as u64 + len, write, staged::sync)
    }

    /// The line end that the file's last line lacks, if it does.
    fn missing_line_end(&self) -> io::Result<Option<u8>> {
        let len = self.file.metadata()?.len();
        let mark_len = byte_order_mark(&self.file)?.map_or(0, |(_, len)| len as u64);
        if len <= mark_len {
            return Ok(None);
        }
        let mut last = [0];
        self.file.read_exact_at(&mut last, len - 1)?;
        Ok(self.line_end.filter(|&end| last != [end]))
    }
}

fn byte_order_mark(file: &File) -> io::Result<Option<(&'static encoding_rs::Encoding, usize)>> {
    let mut start = [0; 3];
    file.read_at(&mut start, 0)?;
    Ok(encoding_rs::Encoding::for_bom(&start))
}

impl Write for Spool {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
