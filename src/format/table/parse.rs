//! Turns a chunk of a table into rows and their keys.

use std::ops::Range;

use fearless_simd::Simd;

use super::check::SuspectBytes;
use super::column_order::for_each_in_order;
use super::dialect::{HeaderRepeats, Table};
use super::syntax::Syntax;
use crate::error::option_name::{ESCAPE, HEADER, NO_HEADER, QUOTE};
use crate::error::{InputErrorKind, Result};
use crate::format::batch_builder::BatchBuilder;
use crate::format::error_sink::ErrorSink;
use crate::io::input::UTF8_BOM;
use crate::key::{KeyFault, KeyRules};

impl Table {
    #[inline(always)]
    pub fn parse<S: Simd>(
        &self,
        simd: S,
        batch: &mut BatchBuilder,
        errors: &mut ErrorSink,
    ) -> Result<()> {
        // The usual syntax gets a loop of its own, without the tests for the others.
        let usual = Syntax::rfc_4180(self.syntax.delimiter);
        if self.syntax == usual {
            self.parse_as(usual, simd, batch, errors)
        } else {
            self.parse_as(self.syntax, simd, batch, errors)
        }
    }

    #[inline(always)]
    fn parse_as<S: Simd>(
        &self,
        syntax: Syntax,
        simd: S,
        batch: &mut BatchBuilder,
        errors: &mut ErrorSink,
    ) -> Result<()> {
        let text = errors.bytes;
        let mut rows = syntax.rows(simd, text);
        // A pass that wants no keys comes after a pass that has checked the rows.
        let unchecked = if batch.wants_keys { text } else { &[] };
        let mut suspects = SuspectBytes::new(simd, unchecked, syntax, self.doubts);
        // Empty if rows that equal the header are kept.
        let header = self
            .header()
            .filter(|_| self.repeats != HeaderRepeats::Keep)
            .map_or(&[][..], |header| header.content);
        let mut ranges = Vec::new();
        let header_key = self.header_key(batch, &mut ranges);
        let mut start = 0;
        while start < text.len() {
            let row = rows.next().unwrap_or(start..text.len());
            start = row.end;
            let content = syntax.content(&text[row.clone()]);
            let is_suspect = suspects.any_before(row.end) | rows.irregularities.any();
            if rows.in_quotes {
                errors.reject_or_fail(InputErrorKind::Malformed, row, unclosed_quote)?;
            } else if syntax.is_blank(content) {
                // A blank row is not a record.
            } else if !batch.wants_keys {
                batch.push_record(row);
            } else if is_suspect
                && let Some(problem) =
                    self.doubts
                        .contradiction(syntax, self.columns, content, rows.irregularities)
            {
                errors.reject_or_fail(problem.kind, row, || problem.text)?;
            } else if is_same_row(content, header) {
                self.drop_repeat(row, true, batch, errors)?;
            } else {
                let added = self.add_fields(syntax, content, batch, &mut ranges);
                if header_key
                    .as_deref()
                    .is_some_and(|key| key == batch.builder.open_key())
                {
                    self.drop_repeat(row, false, batch, errors)?;
                } else {
                    batch.end_record(row, added, !self.key_columns.is_empty(), errors)?;
                }
            }
        }
        Ok(())
    }

    /// The key of the header, if the header could just as well be a record.
    pub fn key_of_doubtful_header(&self, rules: KeyRules) -> Result<Option<Vec<u8>>> {
        let Some(header) = self.header.as_ref().filter(|_| self.is_header_in_doubt) else {
            return Ok(None);
        };
        let mut batch = BatchBuilder::new(rules, 1)?;
        batch.clear(Some(3 * header.len() + 32), None)?;
        Ok(self.header_key(&mut batch, &mut Vec::new()))
    }

    /// The key of the header, if the header counts as an occurrence of that key.
    #[inline(never)]
    fn header_key(
        &self,
        batch: &mut BatchBuilder,
        ranges: &mut Vec<Range<usize>>,
    ) -> Option<Vec<u8>> {
        if matches!(self.repeats, HeaderRepeats::Keep | HeaderRepeats::DropRow) || !batch.wants_keys
        {
            return None;
        }
        let has_key = self
            .add_fields(self.syntax, self.header()?.content, batch, ranges)
            .is_ok()
            && batch.builder.has_content();
        let key = has_key.then(|| batch.builder.open_key().to_vec());
        batch.builder.discard_key();
        key
    }

    /// Drops a row that equals the header or, unless `is_same_row`, only has the header's key.
    #[cold]
    fn drop_repeat(
        &self,
        row: Range<usize>,
        is_same_row: bool,
        batch: &mut BatchBuilder,
        errors: &ErrorSink,
    ) -> Result<()> {
        if let HeaderRepeats::RefuseKey { is_surely_header } = self.repeats
            && !(is_surely_header && is_same_row)
        {
            let problem = format!(
                "this row has the same key as the first, which could be a header or a record; \
                 say {HEADER} or {NO_HEADER}"
            );
            return Err(InputErrorKind::Ambiguous.at(errors.place_of(row.start), problem));
        }
        batch.drop_record(row);
        Ok(())
    }

    #[inline(always)]
    fn add_fields(
        &self,
        syntax: Syntax,
        row: &[u8],
        batch: &mut BatchBuilder,
        ranges: &mut Vec<Range<usize>>,
    ) -> Result<(), KeyFault> {
        let trims = batch.builder.rules().trim;
        // A closure can have an attribute only if it is an argument, hence `identity`.
        let mut add = std::convert::identity(
            #[inline(always)]
            |field: &[u8]| {
                batch.builder.decoded_field(
                    field.len(),
                    #[inline(always)]
                    |text| syntax.decode(field, text),
                )
            },
        );
        let mut fields = syntax.fields(row);
        let mut next_column = 0;
        if self.key_columns.is_empty() {
            if let Some(order) = &self.order {
                return for_each_in_order(syntax, row, self.columns, order, ranges, add);
            }
            for field in fields {
                add(field)?;
            }
            return Ok(());
        }
        for &column in &self.key_columns {
            if column < next_column {
                fields = syntax.fields(row);
                next_column = 0;
            }
            for _ in next_column..column {
                fields.next();
            }
            next_column = column + 1;
            let field = fields.next().unwrap_or_default();
            let is_null = self.nulls.contains(if trims {
                field.trim_ascii()
            } else {
                syntax.unpadded(field)
            });
            add(if is_null { &[] } else { field })?;
        }
        Ok(())
    }
}

#[cold]
fn unclosed_quote() -> String {
    format!(
        "opens a quote that is never closed; \
         close it, or say how the file was written with {} and {}",
        QUOTE.set("CHAR|none"),
        ESCAPE.set("CHAR")
    )
}

/// Ignores a byte-order mark, since each of several files joined by `cat` may have had one.
#[inline(always)]
fn is_same_row(content: &[u8], header: &[u8]) -> bool {
    content.last() == header.last() && content.strip_prefix(UTF8_BOM).unwrap_or(content) == header
}
