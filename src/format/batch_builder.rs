//! A chunk's records and their keys, as every record format leaves them.

use std::ops::Range;

use super::error_sink::ErrorSink;
use crate::batch::ByteColumn;
use crate::batch::{NullLine, Position};
use crate::error::{Error, Result};
use crate::key::{KeyBuilder, KeyFault, KeyRules};
use crate::sys::Scratch;

pub struct BatchBuilder {
    records: Scratch<[u32; 2]>,
    pub(super) builder: KeyBuilder,
    /// If not, records are only found, on the word of an earlier pass that they are sound.
    pub(super) wants_keys: bool,
    /// The position of the first record, if keyless records are kept. Each gets its own for a key.
    keyless_position: Option<Position>,
    /// For each key field, the first record that has it.
    pub first_with_field: Vec<Option<usize>>,
    pub keyless: u64,
    /// The lines of an ID format that stand for no ID. They have no key, and are not among the records.
    pub null_lines: Vec<NullLine>,
}

impl BatchBuilder {
    pub fn new(rules: KeyRules, max_records: usize) -> Result<Self> {
        Ok(Self {
            records: Scratch::new(max_records)?,
            builder: KeyBuilder::new(rules, max_records)?,
            wants_keys: true,
            keyless_position: None,
            first_with_field: Vec::new(),
            keyless: 0,
            null_lines: Vec::new(),
        })
    }

    /// Starts on a chunk whose keys may take `key_room` bytes, if they are wanted.
    pub fn clear(
        &mut self,
        key_room: Option<usize>,
        keyless_position: Option<Position>,
    ) -> Result<()> {
        self.records.clear();
        self.first_with_field.clear();
        self.wants_keys = key_room.is_some();
        self.keyless_position = keyless_position;
        self.keyless = 0;
        self.null_lines.clear();
        self.builder.clear(key_room.unwrap_or(0))
    }

    /// Gives back the memory that a long record has taken.
    pub fn release(&mut self) {
        self.builder.release();
    }

    pub fn keys<'a>(&'a self, chunk: &'a [u8]) -> ByteColumn<'a> {
        self.builder.keys(chunk)
    }

    /// Each record's bytes. A record of an ID format is its key.
    #[inline(always)]
    pub fn records<'a>(&'a self, chunk: &'a [u8]) -> ByteColumn<'a> {
        if self.records.is_empty() {
            self.keys(chunk)
        } else {
            ByteColumn::new(chunk, &self.records)
        }
    }

    #[inline(always)]
    pub(super) fn push_record(&mut self, record: Range<usize>) {
        self.records.push([record.start as u32, record.end as u32]);
    }

    /// Ends a record that is dropped whatever its key.
    pub(super) fn drop_record(&mut self, record: Range<usize>) {
        self.builder.end_keyless(None);
        self.push_record(record);
    }

    /// Notes which of the key fields the record being read has.
    #[inline(always)]
    pub(super) fn note_field(&mut self, field: usize, is_present: bool) {
        if self.first_with_field.len() == field {
            self.first_with_field.push(None);
        }
        if is_present {
            self.first_with_field[field].get_or_insert(self.records.len());
        }
    }

    /// Ends a record, given how adding its key's fields went. Only chosen fields can be keyless.
    #[inline(always)]
    pub(super) fn end_record(
        &mut self,
        record: Range<usize>,
        fields: Result<(), KeyFault>,
        chosen: bool,
        errors: &mut ErrorSink,
    ) -> Result<()> {
        if let Err(fault) = fields {
            return Err(explain(fault, record, errors));
        }
        if chosen && !self.builder.has_content() {
            let index = self.records.len() as u64;
            self.builder
                .end_keyless(self.keyless_position.map(|first| first + index));
            self.keyless += 1;
        } else {
            self.builder.end_key();
        }
        self.push_record(record);
        Ok(())
    }
}

#[cold]
fn explain(fault: KeyFault, record: Range<usize>, errors: &ErrorSink) -> Error {
    match fault {
        KeyFault::NotUtf8 => {
            let option = if errors.is_side {
                "--other-encoding"
            } else {
                "--encoding"
            };
            let problem = format!(
                "this key is not UTF-8, so its case cannot be ignored; name the file's encoding with {option}, or say --raw to fold only ASCII"
            );
            errors.error(record.start, problem)
        }
        KeyFault::TooLong => errors.error(
            record.start,
            "this key is far longer than its record and does not fit; raise --mem".into(),
        ),
    }
}
