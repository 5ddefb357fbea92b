//! Holds output back, in memory or on disk: a body until its header is known, or records to append
//! until the job has succeeded.

use std::io::{self, Seek, Write};
use std::path::PathBuf;

use tempfile::SpooledTempFile;

use crate::error::{Error, display_path};

#[derive(Clone, Debug)]
pub struct SpoolOptions {
    pub folder: PathBuf,
    /// Output of more than this many bytes moves to a temporary file in `folder`.
    pub in_memory: usize,
}

pub struct OutputSpool {
    options: SpoolOptions,
    body: SpooledTempFile,
}

impl OutputSpool {
    pub fn new(options: &SpoolOptions) -> Self {
        Self {
            options: options.clone(),
            body: tempfile::spooled_tempfile_in(options.in_memory, &options.folder),
        }
    }

    pub fn len(&mut self) -> io::Result<u64> {
        self.body.stream_position()
    }

    /// Writes everything that has been held back to `out`, and empties the spool.
    pub fn release(&mut self, out: &mut dyn Write) -> io::Result<()> {
        let body = &mut self.body;
        body.rewind()?;
        if body.is_rolled() {
            io::copy(&mut io::BufReader::with_capacity(1 << 16, body), out)?;
            *self = Self::new(&self.options);
            return Ok(());
        }
        io::copy(body, out)?;
        body.set_len(0)?;
        body.rewind()
    }
}

impl Write for OutputSpool {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.body.write(bytes).map_err(|source| {
            io::Error::other(Error::Spill {
                folder: display_path(&self.options.folder),
                source,
            })
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
