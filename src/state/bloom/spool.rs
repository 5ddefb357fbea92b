//! A buffer for the hashes of a call's keys, until it is known that all of them can be applied.

use std::io::{self, Read, Seek, Write};
use std::path::Path;

use tempfile::SpooledTempFile;

use crate::error::{Error, Result, display_path};

pub struct HashSpool<'f> {
    file: SpooledTempFile,
    folder: &'f Path,
    /// The number of words in one key's hash.
    words: usize,
    pub keys: usize,
}

impl<'f> HashSpool<'f> {
    /// Past `memory` bytes, the hashes go to a file in `folder`.
    pub fn new(memory: usize, folder: &'f Path, words: usize) -> Self {
        Self {
            file: SpooledTempFile::new_in(memory, folder),
            folder,
            words,
            keys: 0,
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
        self.keys += hashes.len() / self.words;
        self.file
            .write_all(bytemuck::cast_slice(hashes))
            .map_err(|error| self.failed(error))
    }

    /// Reads the hashes of at most `max_keys` keys, from the key at index `start` on.
    pub fn read(&mut self, start: usize, max_keys: usize, hashes: &mut Vec<u64>) -> Result<()> {
        hashes.resize(max_keys.min(self.keys - start) * self.words, 0);
        let offset = io::SeekFrom::Start((8 * start * self.words) as u64);
        self.file.seek(offset).map_err(|error| self.failed(error))?;
        self.file
            .read_exact(bytemuck::cast_slice_mut(hashes))
            .map_err(|error| self.failed(error))
    }
}
