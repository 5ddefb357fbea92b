//! The range of a file that one task reads.

use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result, usage};
use crate::io::input::Input;

/// Whole records of one file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FilePiece {
    /// The file's number among the inputs, then the files to except, then the files to intersect.
    pub file: usize,
    /// Empty if the file cannot be cut, and the piece is all of it.
    pub bytes: Range<u64>,
    /// The line of the piece's first byte, if that is known.
    pub line: Option<u64>,
    /// The piece is the first of its file.
    pub is_first: bool,
    pub version: FileVersion,
}

impl FilePiece {
    pub fn is_uncut(&self) -> bool {
        self.bytes.is_empty()
    }
}

/// Shows whether a file has changed since it was cut.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileVersion {
    pub len: u64,
    modified_nanos: u64,
}

impl FileVersion {
    /// Refuses anything but a regular file.
    pub fn of(input: &Input) -> Result<Self> {
        let metadata = path_of(input)?
            .metadata()
            .map_err(|error| Error::io("read", &input.to_string(), error))?;
        if !metadata.is_file() {
            return refuse_stream(input);
        }
        Ok(Self {
            len: metadata.len(),
            modified_nanos: (metadata.mtime() * 1_000_000_000 + metadata.mtime_nsec()) as u64,
        })
    }
}

pub fn path_of<'i>(input: &'i Input) -> Result<&'i Path> {
    match input.path() {
        Some(path) => Ok(path),
        None => refuse_stream(input),
    }
}

fn refuse_stream<T>(input: &Input) -> Result<T> {
    usage(format!(
        "{input} is no plain file, and only those can be read by many machines"
    ))
}
