//! Reads a chunk a second time.
//!
//! 1. In the first pass, [`Chunk::token`] gives a token, and the bytes that the caller must keep
//!    because they cannot be read again.
//! 2. Later, [`Source::begin_reload`] prepares a worker's buffer for the token's chunk.
//! 3. The caller appends the bytes that it kept.
//! 4. [`Source::finish_reload`] reads the chunk if it is in a plain file, and checks its checksum.

use std::fs::File;
use std::sync::Arc;

use super::chunk::{Chunk, ChunkPlace};
use super::file_range::FileRange;
use super::framing::Framing;
use super::source::Source;
use crate::error::{Error, InputErrorKind, Result};

/// A chunk's place, length and checksum.
pub type ChunkToken = [u64; 9];

/// Stands for the file offset of a chunk that is not in a plain file.
const NO_FILE_OFFSET: u64 = u64::MAX;

impl Chunk<'_> {
    /// Returns the chunk's token, and the bytes that the caller must keep.
    pub fn token(&self) -> (ChunkToken, &[u8]) {
        let place = &self.place;
        let token = [
            place.input as u64,
            place.offset,
            place.line,
            place.row,
            place.records as u64,
            place.ends_input.into(),
            place.file_offset.unwrap_or(NO_FILE_OFFSET),
            self.bytes.len() as u64,
            self.checksum(),
        ];
        match place.file_offset {
            Some(_) => (token, &[]),
            None => (token, &self.bytes),
        }
    }

    fn checksum(&self) -> u64 {
        match self.place.file_offset {
            Some(_) => rapidhash::v3::rapidhash_v3(&self.bytes),
            None => 0,
        }
    }
}

impl<F: Framing> Source<'_, F> {
    /// `chunk` must have been cleared. Call this in task order, since a long chunk waits until no
    /// other worker holds one.
    pub fn begin_reload<'s>(&'s self, token: &ChunkToken, chunk: &mut Chunk<'s>) -> Result<()> {
        let [
            input,
            offset,
            line,
            row,
            records,
            ends_input,
            file_offset,
            len,
            _,
        ] = *token;
        chunk.place = ChunkPlace {
            input: input as usize,
            offset,
            line,
            row,
            records: records as usize,
            ends_input: ends_input != 0,
            file_offset: (file_offset != NO_FILE_OFFSET).then_some(file_offset),
        };
        self.context.reserve(chunk, len as usize)
    }

    pub fn finish_reload(&self, token: &ChunkToken, chunk: &mut Chunk) -> Result<()> {
        let [.., len, checksum] = *token;
        let Some(start) = chunk.place.file_offset else {
            return Ok(());
        };
        let name = self.name(chunk.place.input);
        let stored = FileRange {
            file: self.reopen(chunk.place.input)?,
            range: start..start + len,
        };
        stored.read(&mut chunk.bytes, name)?;
        if chunk.checksum() != checksum {
            let problem = "it changed while it was being read; run again when nothing writes to it";
            return Err(InputErrorKind::Changed.at(name, problem));
        }
        Ok(())
    }

    fn reopen(&self, input: usize) -> Result<Arc<File>> {
        let info = &self.context.inputs[input];
        if let Some(file) = info.kept_open.get() {
            return Ok(file.clone());
        }
        let mut last = self.last_reopened.lock();
        if let Some((last_input, file)) = &*last
            && *last_input == input
        {
            return Ok(file.clone());
        }
        let file = File::open(info.path.clone().unwrap_or_default())
            .map_err(|error| Error::io("read", &info.name, error))?;
        let file = Arc::new(file);
        *last = Some((input, file.clone()));
        Ok(file)
    }
}
