//! A place for output to wait: a body for its header, or appended records for the job to succeed.

use std::io::{self, Seek, Write};
use std::path::PathBuf;

use tempfile::SpooledTempFile;

use crate::error::{Error, display_path};

#[derive(Clone, Debug)]
pub struct SpoolOptions {
    pub folder: PathBuf,
    /// A body longer than this waits on disk.
    pub in_memory: usize,
}

pub struct Deferred {
    spooling: SpoolOptions,
    body: SpooledTempFile,
}

impl Deferred {
    pub fn new(spooling: &SpoolOptions) -> Self {
        Self {
            spooling: spooling.clone(),
            body: tempfile::spooled_tempfile_in(spooling.in_memory, &spooling.folder),
        }
    }

    pub fn len(&mut self) -> io::Result<u64> {
        self.body.stream_position()
    }

    /// Writes all that has been held back, and starts anew.
    pub fn release(&mut self, out: &mut dyn Write) -> io::Result<()> {
        let body = &mut self.body;
        body.rewind()?;
        if body.is_rolled() {
            io::copy(&mut io::BufReader::with_capacity(1 << 16, body), out)?;
            *self = Self::new(&self.spooling);
            return Ok(());
        }
        io::copy(body, out)?;
        body.set_len(0).and_then(|()| body.rewind())
    }
}

impl Write for Deferred {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.body.write(bytes).map_err(|source| {
            io::Error::other(Error::Spill {
                folder: display_path(&self.spooling.folder),
                source,
            })
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
