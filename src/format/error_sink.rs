//! What becomes of a malformed record: an error that says where it is, or a line among the rejects.

use std::ops::Range;

use super::scan;
use crate::error::{Error, Result, quoted};
use crate::io::input::ChunkPlace;

type Reject<'a> = &'a mut dyn FnMut(&[u8]) -> Result<()>;

/// Takes the complaints about one chunk.
pub struct ErrorSink<'chunk, 'a> {
    pub name: &'a str,
    pub place: &'a ChunkPlace,
    pub bytes: &'chunk [u8],
    /// What ends a line, unless the chunk is binary.
    pub line_end: Option<u8>,
    /// It is from a file to except or intersect, which other options describe.
    pub is_side: bool,
    /// Is given each malformed record. Without it the first is an error.
    pub reject: Option<Reject<'a>>,
}

impl<'chunk> ErrorSink<'chunk, '_> {
    /// For a sample of an input, whose malformed records are passed over.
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

    /// `problem` follows the record's text in the message.
    #[cold]
    pub fn malformed(
        &mut self,
        record: Range<usize>,
        problem: impl FnOnce() -> String,
    ) -> Result<()> {
        let text = &self.bytes[record.clone()];
        match &mut self.reject {
            Some(reject) => reject(text),
            None => Err(self.error(
                record.start,
                format!("{} {}", quoted(scan::without_line_end(text)), problem()),
            )),
        }
    }

    /// An error that setting the record aside would not mend.
    #[cold]
    pub fn error(&self, at: usize, problem: String) -> Error {
        Error::malformed(self.place_of(at), problem)
    }

    pub fn place_of(&self, at: usize) -> String {
        match self.line_end {
            Some(end) => format!(
                "{}:{}",
                self.name,
                self.place.line + scan::count(end, &self.bytes[..at]) as u64
            ),
            None => format!("{} at byte {}", self.name, self.place.offset + at as u64),
        }
    }
}
