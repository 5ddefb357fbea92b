//! The part of a file that one task reads.

use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result, usage};
use crate::io::input::Input;

/// Whole records of one file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Piece {
    /// Among the inputs, then the files to except, then those to intersect.
    pub file: usize,
    /// Empty for all of a file that cannot be cut.
    pub bytes: Range<u64>,
    /// The line of its first byte, or 0 if that is not known.
    pub line: u64,
    pub is_first: bool,
    /// Its file's length and time of change, which must stay as they are.
    pub version: [u64; 2],
}

pub fn version_of(input: &Input) -> Result<[u64; 2]> {
    let metadata = input
        .path()
        .map(Path::metadata)
        .transpose()
        .map_err(|error| Error::io("read", &input.to_string(), error))?;
    match metadata.filter(std::fs::Metadata::is_file) {
        Some(metadata) => Ok([
            metadata.len(),
            (metadata.mtime() * 1_000_000_000 + metadata.mtime_nsec()) as u64,
        ]),
        None => usage(format!(
            "{input} is no plain file, and only those can be read by many machines"
        )),
    }
}
