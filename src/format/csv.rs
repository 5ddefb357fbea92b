//! Rows and fields of `csv` and `tsv`.
//!
//! A quote opens a field only at its start, as in Python's `csv` and in spreadsheets; anywhere
//! else it is a character like any other, so `5" nails` does not swallow the rows below it.

use std::ops::Range;

use fearless_simd::Simd;

use super::batch::Batch;
use super::complaints::Complaints;
use super::scan::{self, Marks, without_line_end};
use crate::error::Result;
use crate::key::KeyFault;
use crate::source::Cut;
use crate::sys::vectorized;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Syntax {
    /// A newline if there is only one column.
    pub delimiter: u8,
    pub quoting: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Table {
    pub syntax: Syntax,
    /// No row has been seen, so nothing is known.
    pub is_empty: bool,
    pub columns: usize,
    /// Numbered from 0. Without any, the key is all fields.
    pub key_columns: Vec<usize>,
    /// The title and the header as they stand, for the first input that has rows.
    pub top: Vec<u8>,
    /// Stands for the header's fields when inputs are compared.
    pub header_digest: Option<u64>,
    pub marked: bool,
}

/// The end of each row of a text that has its line end.
pub struct Rows<'a, S: Simd> {
    marks: Marks<'a, S, 2>,
    text: &'a [u8],
    delimiter: u8,
    start: usize,
    /// After the last row: whether what is left ends inside quotes.
    pub in_quotes: bool,
}

impl<S: Simd> Iterator for Rows<'_, S> {
    type Item = Range<usize>;

    #[inline(always)]
    fn next(&mut self) -> Option<Range<usize>> {
        // A quote right after a closing one is an escaped quote, which reopens the field.
        let mut opens_at = self.start;
        loop {
            let at = self.marks.next()?;
            if self.text[at] == b'\n' {
                if !self.in_quotes {
                    return Some(std::mem::replace(&mut self.start, at + 1)..at + 1);
                }
            } else if self.in_quotes {
                (self.in_quotes, opens_at) = (false, at + 1);
            } else {
                self.in_quotes = at == opens_at || self.text[at - 1] == self.delimiter;
            }
        }
    }
}

impl Syntax {
    #[inline(always)]
    pub fn rows<S: Simd>(self, simd: S, text: &[u8]) -> Rows<'_, S> {
        let marks = Marks::new(simd, text, [b'\n', if self.quoting { b'"' } else { b'\n' }]);
        Rows { marks, text, delimiter: self.delimiter, start: 0, in_quotes: false }
    }

    pub fn cut(self, text: &[u8], at_end: bool, most: usize) -> Cut {
        if !self.quoting || memchr::memchr(b'"', text).is_none() {
            return scan::cut_terminated(text, at_end, most, b'\n', b'\n');
        }
        let (mut len, mut records) = (0, 0);
        vectorized!(simd => for row in self.rows(simd, text).take(most) {
            (len, records) = (row.end, records + 1);
        });
        if at_end && len < text.len() && records < most {
            (len, records) = (text.len(), records + 1);
        }
        Cut { len, records, lines: scan::count(b'\n', &text[..len]) }
    }

    /// The fields of a row without its line end, still in their quotes.
    #[inline(always)]
    pub fn fields(self, row: &[u8]) -> impl Iterator<Item = &[u8]> + Clone {
        let mut rest = Some(row);
        std::iter::from_fn(
            #[inline(always)]
            move || {
                let (row, mut at) = (rest?, 0);
                while self.quoting && row.get(at) == Some(&b'"') {
                    at = scan::find(b'"', &row[at + 1..]).map_or(row.len(), |close| at + close + 2);
                }
                let end = scan::find(self.delimiter, &row[at..]).map(|end| at + end);
                rest = end.map(|end| &row[end + 1..]);
                Some(&row[..end.unwrap_or(row.len())])
            },
        )
    }

    #[inline(always)]
    pub fn unquote(self, mut field: &[u8], text: &mut Vec<u8>) {
        let mut is_escape = false;
        while let ([b'"', inner @ ..], true) = (field, self.quoting) {
            let close = scan::find(b'"', inner).unwrap_or(inner.len());
            text.extend_from_slice(&field[usize::from(!is_escape)..=close]);
            (field, is_escape) = (inner.get(close + 1..).unwrap_or_default(), true);
        }
        text.extend_from_slice(field);
    }

    /// Spreadsheets save an empty row as its separators.
    #[inline(always)]
    pub fn is_blank(self, row: &[u8]) -> bool {
        row.iter().all(|&byte| byte == self.delimiter || byte.is_ascii_whitespace())
    }
}

impl Table {
    #[inline(always)]
    pub fn parse<S: Simd>(
        &self,
        simd: S,
        batch: &mut Batch,
        complaints: &mut Complaints,
    ) -> Result<()> {
        let text = complaints.bytes;
        let (mut rows, mut start) = (self.syntax.rows(simd, text), 0);
        while start < text.len() {
            let row = rows.next().unwrap_or(start..text.len());
            start = row.end;
            let content = without_line_end(&text[row.clone()]);
            if rows.in_quotes {
                complaints.malformed(row, || "opens a quote that is never closed; close it, or use --format tsv or lines if quotes mean nothing here".into())?;
            } else if self.syntax.is_blank(content) {
            } else if batch.wants_keys {
                let fields = self.add_fields(content, batch);
                batch.end_record(row, fields, !self.key_columns.is_empty(), complaints)?;
            } else {
                batch.push_record(row);
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn add_fields(&self, row: &[u8], batch: &mut Batch) -> Result<(), KeyFault> {
        let syntax = self.syntax;
        let mut add = std::convert::identity(
            #[inline(always)]
            |field: &[u8]| {
                batch.builder.decoded_field(
                    field.len(),
                    #[inline(always)]
                    |text| syntax.unquote(field, text),
                )
            },
        );
        let (mut fields, mut next_column) = (syntax.fields(row), 0);
        if self.key_columns.is_empty() {
            for field in fields {
                add(field)?;
            }
            return Ok(());
        }
        for &column in &self.key_columns {
            if column < next_column {
                (fields, next_column) = (syntax.fields(row), 0);
            }
            for _ in next_column..column {
                fields.next();
            }
            next_column = column + 1;
            add(fields.next().unwrap_or_default())?;
        }
        Ok(())
    }
}
