//! Reads a chunk a second time.
//!
//! [`Chunk::token`] describes a chunk. Later, [`Source::begin_reload`] readies a worker's chunk for
//! it, the caller appends any bytes that it had to keep, and [`Source::finish_reload`] reads the
//! rest from the file.

use std::fs::File;
use std::sync::Arc;

use super::chunk::{Chunk, ChunkPlace};
use super::chunker::Source;
use super::feed::read_range;
use super::framing::Framing;
use crate::error::{Error, InputErrorKind, Result};

/// A chunk's place, length and checksum.
pub type ChunkToken = [u64; 9];

/// Stands for the file offset of a chunk that is not in a plain file.
const SPOOLED: u64 = u64::MAX;

impl Chunk<'_> {
    /// Also returns the bytes that the caller must keep, since they cannot be read again.
    pub fn token(&self) -> (ChunkToken, &[u8]) {
        let place = &self.place;
        let token = [
            place.input as u64,
            place.offset,
            place.line,
            place.row,
            place.records as u64,
            place.ends_input.into(),
            place.file_offset.unwrap_or(SPOOLED),
            self.bytes.len() as u64,
            self.checksum(),
        ];
        (
            token,
            if place.file_offset.is_none() {
                &self.bytes
            } else {
                &[]
            },
        )
    }

    fn checksum(&self) -> u64 {
        match self.place.file_offset {
            Some(_) => rapidhash::v3::rapidhash_v3(&self.bytes),
            None => 0,
        }
    }
}

impl<F: Framing> Source<'_, F> {
    /// `chunk` must have been cleared. Call this in task order, since a long chunk waits for room.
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
            file_offset: (file_offset != SPOOLED).then_some(file_offset),
        };
        self.make_room(chunk, len as usize)
    }

    pub fn finish_reload(&self, token: &ChunkToken, chunk: &mut Chunk) -> Result<()> {
        let [.., len, checksum] = *token;
        let Some(start) = chunk.place.file_offset else {
            return Ok(());
        };
        let name = self.name(chunk.place.input);
        read_range(
            &*self.reopen(chunk.place.input)?,
            start..start + len,
            &mut chunk.bytes,
            name,
        )?;
        if chunk.checksum() != checksum {
            let problem = "it changed while it was being read; run again when nothing writes to it";
            return Err(InputErrorKind::Changed.at(name, problem));
        }
        Ok(())
    }

    fn reopen(&self, input: usize) -> Result<Arc<File>> {
        let record = &self.inputs[input];
        if let Some(file) = record.kept_open.get() {
            return Ok(file.clone());
        }
        let mut last = self.reopened.lock();
        if let Some((open, file)) = &*last
            && *open == input
        {
            return Ok(file.clone());
        }
        let file = File::open(record.path.clone().unwrap_or_default())
            .map_err(|error| Error::io("read", &record.name, error))?;
        Ok(last.insert((input, file.into())).1.clone())
    }
}
