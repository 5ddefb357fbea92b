//! Turns a malformed record into an error that says where it is, or hands it to the rejects file.

use std::ops::Range;

use super::scan;
use crate::error::{InputErrorKind, Result, quoted};
use crate::io::input::ChunkPlace;

type Reject<'a> = &'a mut dyn FnMut(&[u8]) -> Result<()>;

/// One chunk's bytes, and what to do with the errors in them.
pub struct ErrorSink<'chunk, 'a> {
    /// The input's name.
    pub name: &'a str,
    pub place: &'a ChunkPlace,
    pub bytes: &'chunk [u8],
    /// The byte that ends a line, unless the chunk is binary.
    pub line_end: Option<u8>,
    /// The chunk is from a side file, so messages must name the options for side files.
    pub is_side: bool,
    /// Receives each malformed record. If `None`, the first malformed record is an error.
    pub reject: Option<Reject<'a>>,
}

impl<'chunk> ErrorSink<'chunk, '_> {
    /// Skips malformed records, as for a sample of an input.
    pub fn ignored(bytes: &'chunk [u8]) -> Self {
        const NOWHERE: ChunkPlace = ChunkPlace {
            input: 0,
            offset: 0,
            line: 0,
            row: 0,
            records: 0,
            ends_input: false,
            file_offset: None,
        };
        // A closure without state takes no memory, so none is leaked.
        let reject = Box::leak(Box::new(|_: &[u8]| Ok(())));
        Self {
            name: "",
            place: &NOWHERE,
            bytes,
            line_end: None,
            is_side: true,
            reject: Some(reject),
        }
    }

    /// Rejects the record, or fails if there is no rejects file. In the message, `problem` follows
    /// the record's text.
    #[cold]
    pub fn reject_or_fail(
        &mut self,
        kind: InputErrorKind,
        record: Range<usize>,
        problem: impl FnOnce() -> String,
    ) -> Result<()> {
        let text = &self.bytes[record.clone()];
        if let Some(reject) = &mut self.reject {
            return reject(text);
        }
        let text = quoted(scan::without_line_end(text));
        Err(kind.at(self.place_of(record.start), format!("{text} {}", problem())))
    }

    /// The input's name with the line, or the offset if it is binary, of the chunk's byte `at`.
    #[cold]
    pub fn place_of(&self, at: usize) -> String {
        match self.line_end {
            Some(end) => {
                let line = self.place.line + scan::count(end, &self.bytes[..at]) as u64;
                format!("{}:{line}", self.name)
            }
            None => format!("{} at byte {}", self.name, self.place.offset + at as u64),
        }
    }
}
