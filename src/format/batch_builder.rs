//! Collects a chunk's records and their keys, for every record format.
//!
//! A parser calls `clear` for each chunk. For each record it then adds the key's fields to
//! `builder` and calls `end_record`, or calls only `push_record` if there is no key to build.

use std::ops::Range;

use super::error_sink::ErrorSink;
use crate::batch::{ByteColumn, NullLine, Position};
use crate::error::option_name::{ENCODING, MEM, OTHER_ENCODING, RAW};
use crate::error::{Error, InputErrorKind, Result};
use crate::key::{KeyBuilder, KeyFault, KeyRules};
use crate::sys::Scratch;

pub struct BatchBuilder {
    records: Scratch<[u32; 2]>,
    pub(super) builder: KeyBuilder,
    /// If false, records are found but not checked, since an earlier pass has checked them.
    pub(super) wants_keys: bool,
    /// The position of the first record, if keyless records are kept. The key of a keyless record
    /// is then its position.
    keyless_position: Option<Position>,
    /// For each key field, the first record that has it.
    pub first_with_field: Vec<Option<usize>>,
    /// The number of records whose key fields are all empty.
    pub keyless: u64,
    /// The null markers among IDs in text. They have no key, and are not among the records.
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

    /// Starts a chunk whose keys may take `max_key_bytes` bytes. `None` means that no keys are
    /// wanted.
    pub fn clear(
        &mut self,
        max_key_bytes: Option<usize>,
        keyless_position: Option<Position>,
    ) -> Result<()> {
        self.records.clear();
        self.first_with_field.clear();
        self.wants_keys = max_key_bytes.is_some();
        self.keyless_position = keyless_position;
        self.keyless = 0;
        self.null_lines.clear();
        self.builder.clear(max_key_bytes.unwrap_or(0))
    }

    /// Frees the memory that a long record has taken.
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

    /// Notes whether the current record has the key field number `field`.
    #[inline(always)]
    pub(super) fn note_field(&mut self, field: usize, is_present: bool) {
        if self.first_with_field.len() == field {
            self.first_with_field.push(None);
        }
        if is_present {
            self.first_with_field[field].get_or_insert(self.records.len());
        }
    }

    /// Ends a record. `added` is the result of adding its key's fields.
    ///
    /// `may_be_keyless` is false if the key is the whole record, since an empty record is a key.
    #[inline(always)]
    pub(super) fn end_record(
        &mut self,
        record: Range<usize>,
        added: Result<(), KeyFault>,
        may_be_keyless: bool,
        errors: &mut ErrorSink,
    ) -> Result<()> {
        if let Err(fault) = added {
            return Err(key_error(fault, record, errors));
        }
        if may_be_keyless && !self.builder.has_content() {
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
fn key_error(fault: KeyFault, record: Range<usize>, errors: &ErrorSink) -> Error {
    let place = errors.place_of(record.start);
    match fault {
        KeyFault::NotUtf8 => {
            let option = if errors.is_side {
                OTHER_ENCODING
            } else {
                ENCODING
            };
            let problem = format!(
                "this key is not UTF-8, so its case cannot be ignored; \
                 name the file's encoding with {option}, or say {RAW} to fold only ASCII"
            );
            Error::malformed(place, problem)
        }
        KeyFault::TooLong => {
            let problem =
                format!("this key is far longer than its record and does not fit; raise {MEM}");
            InputErrorKind::LimitReached.at(place, problem)
        }
    }
}
