//! Positioned reads of a plain file.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use crate::error::{Error, Result};
use crate::sys;

/// A byte range of an open file.
#[derive(Clone)]
pub struct FileRange {
    pub file: Arc<File>,
    pub range: Range<u64>,
}

impl FileRange {
    pub fn len(&self) -> u64 {
        self.range.end - self.range.start
    }

    /// Removes the first `len` bytes from the range, and returns them as a range of their own.
    pub fn split_front(&mut self, len: u64) -> Self {
        let start = self.range.start;
        self.range.start += len;
        Self {
            file: self.file.clone(),
            range: start..self.range.start,
        }
    }

    /// Appends the whole range to `bytes`. `name` is the file's name, for errors.
    pub fn read(&self, bytes: &mut Vec<u8>, name: &str) -> Result<()> {
        sys::append_at(&self.file, self.range.start, self.len() as usize, bytes).map_err(|error| {
            let error = match error.kind() {
                io::ErrorKind::UnexpectedEof => truncated_error(),
                _ => error,
            };
            Error::io("read", name, error)
        })
    }
}

pub fn truncated_error() -> io::Error {
    io::Error::other("it became shorter while it was being read; run again when it is complete")
}
