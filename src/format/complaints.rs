//! What becomes of a malformed record: an error that says where it is, or a line among the rejects.

use std::ops::Range;

use super::scan;
use crate::error::{Error, Result, quoted};
use crate::source::Place;

type Reject<'a> = &'a mut dyn FnMut(&[u8]) -> Result<()>;

/// Takes the complaints about one chunk.
pub struct Complaints<'chunk, 'a> {
    pub name: &'a str,
    pub place: &'a Place,
    pub bytes: &'chunk [u8],
    /// What ends a line, unless the chunk is binary.
    pub line_end: Option<u8>,
    /// Is given each malformed record. Without it the first is an error.
    pub reject: Option<Reject<'a>>,
}

impl Complaints<'_, '_> {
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
        Error::input(self.place_of(at), problem)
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
