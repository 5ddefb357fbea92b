//! The hashes of a call's keys, kept until it is known that all of them can be applied.

use std::io::{self, Read, Seek, Write};
use std::path::Path;

use tempfile::SpooledTempFile;

use crate::error::{Error, Result, display_path};

pub struct HashSpool<'f> {
    file: SpooledTempFile,
    folder: &'f Path,
    /// In words.
    len: usize,
}

impl<'f> HashSpool<'f> {
    /// Past `memory` bytes, they go to a file in `folder`.
    pub fn new(memory: usize, folder: &'f Path) -> Self {
        Self {
            file: SpooledTempFile::new_in(memory, folder),
            folder,
            len: 0,
        }
    }

    fn failed(&self, error: io::Error) -> Error {
        let problem = format!("{error}; set TMPDIR, or pass fewer keys in one call");
        Error::io(
            "spill to",
            &display_path(self.folder),
            io::Error::new(error.kind(), problem),
        )
    }

    pub fn push(&mut self, hashes: &[u64]) -> Result<()> {
        self.len += hashes.len();
        self.file
            .write_all(bytemuck::cast_slice(hashes))
            .map_err(|error| self.failed(error))
    }

    /// Reads the words from `start` on into `hashes`, at most `max_len` of them.
    pub fn read(&mut self, start: usize, max_len: usize, hashes: &mut Vec<u64>) -> Result<()> {
        hashes.resize(max_len.min(self.len - start), 0);
        self.file
            .seek(io::SeekFrom::Start(8 * start as u64))
            .and_then(|_| self.file.read_exact(bytemuck::cast_slice_mut(hashes)))
            .map_err(|error| self.failed(error))
    }
}
