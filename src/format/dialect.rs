//! The details of one input's format, as inferred from the start of that input.

use super::batch_builder::BatchBuilder;
use super::error_sink::ErrorSink;
use super::ids::IdDialect;
use super::json::{self, JsonLayout, JsonRecords};
use super::lines::Lines;
use super::scan::cut_terminated;
use super::table::Table;
use crate::error::option_name::{DELIMITER, QUOTE, RECORDS};
use crate::error::{Result, quoted};
use crate::io::input::{Cut, Framing};
use crate::key::KeyRules;
use crate::sys::vectorized;

/// Everything needed to divide one input into records and to find their keys.
#[derive(Debug)]
pub enum Dialect {
    Ids(IdDialect),
    Lines(Lines),
    Table(Table),
    Json(JsonRecords),
    /// Binary records of this many bytes.
    Bytes(usize),
}

impl Dialect {
    /// The byte that ends a line, unless the input is binary.
    pub fn line_end(&self) -> Option<u8> {
        self.width().is_none().then(|| self.terminator())
    }

    pub fn table(&self) -> Option<&Table> {
        if let Self::Table(table) = self {
            Some(table)
        } else {
            None
        }
    }

    /// Frees a title or wrapper that will not be written.
    pub fn drop_preamble(&mut self) {
        match self {
            Self::Ids(IdDialect::Text { title, .. }) | Self::Table(Table { title, .. }) => {
                *title = Vec::new()
            }
            Self::Json(JsonRecords {
                wrapper: Some(wrapper),
                ..
            }) => wrapper.forget_text(),
            _ => {}
        }
    }

    /// What was inferred about the input, as phrases for the user.
    pub fn describe(&self) -> Vec<String> {
        let fact = match self {
            Self::Table(table) if !table.is_empty() => return table.describe(),
            Self::Ids(IdDialect::Text { title, .. }) if !title.is_empty() => {
                format!("title {}", quoted(title.trim_ascii()))
            }
            Self::Lines(Lines { end: b'\r', .. }) => "lines end in CR".into(),
            Self::Json(JsonRecords {
                layout: JsonLayout::Values,
                ..
            }) => "values one after another".into(),
            _ => return Vec::new(),
        };
        vec![fact]
    }

    /// Fills `batch` from a chunk of any format but the ID formats.
    pub(super) fn parse(&self, batch: &mut BatchBuilder, errors: &mut ErrorSink) -> Result<()> {
        match self {
            Self::Lines(lines) => vectorized!(simd => lines.parse(simd, batch, errors)),
            Self::Table(table) => vectorized!(simd => table.parse(simd, batch, errors)),
            Self::Json(json) => vectorized!(simd => json.parse(simd, batch, errors)),
            Self::Bytes(width) => {
                for start in (0..errors.bytes.len()).step_by(*width) {
                    batch.builder.borrow(start..start + width);
                }
                Ok(())
            }
            Self::Ids(_) => unreachable!("IDs have a reader of their own"),
        }
    }

    /// Calls `visit` with the key of each of the first valid records of `text`.
    pub fn sample_keys(
        &self,
        text: &[u8],
        at_end: bool,
        max_records: usize,
        mut visit: impl FnMut(&[u8]),
    ) -> Result<()> {
        let bytes = &text[..self.cut(text, at_end, max_records).len];
        let rules = KeyRules {
            has_fields: true,
            ..KeyRules::default()
        };
        let mut batch = BatchBuilder::new(rules, max_records)?;
        batch.clear(Some(3 * bytes.len() + 32 * max_records), None)?;
        let mut errors = ErrorSink::ignored(bytes);
        // The job itself will meet any error again, and can then say where it is.
        let _ = self.parse(&mut batch, &mut errors);
        for key in batch.keys(bytes).iter().flatten() {
            visit(key);
        }
        Ok(())
    }

    /// The fields that `record` has, for the message about a missing key field.
    pub fn describe_fields(&self, record: &[u8]) -> String {
        match self {
            Self::Lines(lines) => lines.describe_fields(record),
            _ => json::describe_fields(record),
        }
    }

    /// Removes the last key field, and returns a dialect that reads only that field.
    pub fn split_off_last_field(&mut self) -> Self {
        match self {
            Self::Table(table) => Self::Table(table.split_off_last_field()),
            Self::Json(json) => Self::Json(json.split_off_last_field()),
            Self::Lines(lines) => Self::Lines(lines.split_off_last_field()),
            Self::Ids(_) | Self::Bytes(_) => unreachable!("only formats with fields take a key"),
        }
    }
}

impl Framing for Dialect {
    fn width(&self) -> Option<usize> {
        match self {
            Self::Ids(IdDialect::Raw { int, .. }) => Some(int.width),
            Self::Bytes(width) => Some(*width),
            _ => None,
        }
    }

    fn cut(&self, bytes: &[u8], at_end: bool, max_records: usize) -> Cut {
        match self {
            Self::Ids(IdDialect::Raw { int, .. }) => {
                Cut::fixed_width(int.width, bytes.len(), max_records)
            }
            Self::Ids(IdDialect::Text { text, .. }) => {
                cut_terminated(bytes, at_end, max_records, b'\n', text.delimiter)
            }
            Self::Lines(lines) => cut_terminated(bytes, at_end, max_records, lines.end, lines.end),
            Self::Table(table) => table.syntax.cut(bytes, at_end, max_records),
            Self::Json(json) => json.cut(bytes, at_end, max_records),
            Self::Bytes(width) => Cut::fixed_width(*width, bytes.len(), max_records),
        }
    }

    fn terminator(&self) -> u8 {
        match self {
            Self::Lines(lines) => lines.end,
            Self::Table(table) => table.syntax.line_end,
            _ => b'\n',
        }
    }

    fn overlong_hint(&self) -> String {
        match self {
            Self::Ids(_) => {
                format!(" (if these are many IDs, name their separator with {DELIMITER})")
            }
            Self::Table(table) if table.syntax.quote.is_some() => {
                format!(" (or a quote that is never closed; see {QUOTE})")
            }
            Self::Json(json) if json.layout != JsonLayout::Array => {
                format!(" (if it holds the array of records, name that with {RECORDS})")
            }
            _ => String::new(),
        }
    }
}
