//! `csv` and `tsv`.
//!
//! `infer` settles a table's [`Syntax`] and header from its first rows. [`Table::parse`] then turns
//! each chunk into keys, and has `check` stop the run at a row that contradicts what was inferred.

mod cells;
mod check;
mod comments;
mod infer;
mod layout;
mod options;
mod quoting;
mod rewrite;
mod rows;
mod syntax;

use std::ops::Range;
use std::sync::Arc;

use fearless_simd::Simd;

use self::check::{Doubts, Suspects};
pub use self::comments::declared_separator;
pub use self::infer::{SEPARATORS, key_names, open};
pub use self::layout::{ColumnOrder, Header, MAX_MATCHED_COLUMNS, OwnedHeader, loose_name};
pub use self::options::{SpecialChar, TableOptions, TableRole};
pub use self::rewrite::RowWriter;
pub use self::syntax::{NO_DELIMITER, Syntax};
use super::batch_builder::BatchBuilder;
use super::error_sink::ErrorSink;
use super::nulls::Nulls;
use crate::error::{Result, quoted};
use crate::io::input::UTF8_BOM;
use crate::key::{KeyFault, KeyRules};

#[derive(Clone, Debug, PartialEq)]
pub struct Table {
    pub syntax: Syntax,
    /// Of the first row, or 0 if there is none.
    pub columns: usize,
    /// Numbered from 0. Without any, the key is all fields.
    pub key_columns: Vec<usize>,
    /// The lines above the first row, as they stand.
    pub title: Vec<u8>,
    /// With its line end.
    pub header: Option<Arc<[u8]>>,
    /// It had a byte-order mark, or was transcoded.
    pub has_bom: bool,
    /// Where it has each of the job's columns, unless it has just those, in that order.
    pub order: Option<ColumnOrder>,
    /// Nothing shows that its header is no record.
    is_header_in_doubt: bool,
    repeats: HeaderRepeats,
    doubts: Doubts,
    nulls: Nulls,
}

/// What becomes of a later row that is like the header.
#[derive(Clone, Copy, Debug, PartialEq)]
enum HeaderRepeats {
    Keep,
    /// The same row is a header that `cat` has repeated.
    DropRow,
    /// The header may be a record, so a row with its key is a duplicate.
    DropKey,
    /// The same, in a job that needs every occurrence of a key. It cannot go on without knowing.
    RefuseKey {
        is_surely_header: bool,
    },
}

impl Table {
    fn empty(syntax: Syntax) -> Self {
        Self {
            syntax,
            columns: 0,
            key_columns: Vec::new(),
            title: Vec::new(),
            header: None,
            has_bom: false,
            order: None,
            is_header_in_doubt: false,
            repeats: HeaderRepeats::Keep,
            doubts: Doubts::default(),
            nulls: Nulls::none(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.columns == 0
    }

    pub fn header(&self) -> Option<Header<'_>> {
        let content = self.syntax.content(self.header.as_ref()?);
        Some(Header {
            syntax: self.syntax,
            content,
        })
    }

    pub fn owned_header(&self) -> Option<OwnedHeader> {
        Some(OwnedHeader {
            syntax: self.syntax,
            row: self.header.clone()?,
        })
    }

    /// Whether its rows would be read the same if quotes meant nothing, as far as is known.
    pub fn may_be_unquoted(&self) -> bool {
        self.doubts.no_quote && self.doubts.other_quote
    }

    /// The memory that its header and order take, apart from what other tables share.
    pub fn layout_bytes(&self) -> usize {
        let own_header = self
            .header
            .as_ref()
            .filter(|header| Arc::strong_count(header) == 1);
        own_header.map_or(0, |header| header.len()) + self.order.as_deref().map_or(0, size_of_val)
    }

    /// Takes the last key column out, and returns a table that reads only that, as it is written.
    pub fn split_off_last_field(&mut self) -> Self {
        let key_columns = self.key_columns.pop().into_iter().collect();
        Self {
            key_columns,
            columns: self.columns,
            doubts: self.doubts,
            ..Self::empty(self.syntax)
        }
    }

    /// `None` if rows can be written as they are. `order` says where the job's columns go, if the
    /// target has them in another order.
    pub fn row_writer(&self, to: Syntax, order: Option<&ColumnOrder>) -> Option<RowWriter<'_>> {
        let own = |column: u16| {
            self.order
                .as_ref()
                .map_or(Some(column), |own| own[usize::from(column)])
        };
        let order = match order {
            Some(order) => Some(order.iter().map(|column| column.and_then(own)).collect()),
            None => self.order.clone(),
        };
        (order.is_some() || self.syntax != to).then(|| RowWriter {
            from: self.syntax,
            columns: self.columns,
            order,
            nulls: &self.nulls,
            to,
            ranges: Vec::new(),
        })
    }

    /// What was inferred, in words.
    pub fn describe(&self) -> Vec<String> {
        let Syntax {
            delimiter,
            quote,
            escape,
            is_padded,
            line_end,
        } = self.syntax;
        let mut facts = vec![match self.columns {
            1 => "one column".into(),
            columns => {
                let separator = [delimiter, b' '];
                format!(
                    "{columns} columns separated by {}",
                    quoted(&separator[..1 + usize::from(is_padded)])
                )
            }
        }];
        match quote {
            Some(b'"') => {}
            Some(quote) => facts.push(format!("quote {}", quoted(&[quote]))),
            None => facts.push("no quoting".into()),
        }
        facts.extend(escape.map(|escape| format!("escape {}", quoted(&[escape]))));
        facts.extend((line_end == b'\r').then(|| "rows end in CR".into()));
        facts.push(self.header().map_or("no header".into(), |header| {
            format!("header {}", quoted(header.content))
        }));
        facts
    }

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
        // A pass that wants no keys follows one that has checked the rows.
        let mut suspects = Suspects::new(
            simd,
            if batch.wants_keys { text } else { &[] },
            syntax,
            self.doubts,
        );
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
                errors.malformed(row, || "opens a quote that is never closed; close it, or say how the file was written with --quote CHAR|none and --escape CHAR".into())?;
            } else if syntax.is_blank(content) {
            } else if !batch.wants_keys {
                batch.push_record(row);
            } else if is_suspect
                && let Some(problem) =
                    self.doubts
                        .contradiction(syntax, self.columns, content, rows.irregularities)
            {
                errors.malformed(row, || problem)?;
            } else if is_same_row(content, header) {
                self.drop_repeat(row, true, batch, errors)?;
            } else {
                let fields = self.add_fields(syntax, content, batch, &mut ranges);
                if header_key
                    .as_deref()
                    .is_some_and(|key| key == batch.builder.open_key())
                {
                    self.drop_repeat(row, false, batch, errors)?;
                } else {
                    batch.end_record(row, fields, !self.key_columns.is_empty(), errors)?;
                }
            }
        }
        Ok(())
    }

    /// The key of its header, if that could as well be a record.
    pub fn key_of_doubtful_header(&self, rules: KeyRules) -> Result<Option<Vec<u8>>> {
        let Some(header) = self.header.as_ref().filter(|_| self.is_header_in_doubt) else {
            return Ok(None);
        };
        let mut batch = BatchBuilder::new(rules, 1)?;
        batch.clear(Some(3 * header.len() + 32), None)?;
        Ok(self.header_key(&mut batch, &mut Vec::new()))
    }

    /// The key that the header has, if that counts as an occurrence.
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
            let problem = "this row has the same key as the first, which could be a header or a record; say --header or --no-header";
            return Err(errors.error(row.start, problem.into()));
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
        let (mut fields, mut next_column) = (syntax.fields(row), 0);
        if self.key_columns.is_empty() {
            if let Some(order) = &self.order {
                return layout::for_each_in_order(syntax, row, self.columns, order, ranges, add);
            }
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

/// Files that `cat` has joined may each have had a byte-order mark.
#[inline(always)]
fn is_same_row(content: &[u8], header: &[u8]) -> bool {
    content.last() == header.last() && content.strip_prefix(UTF8_BOM).unwrap_or(content) == header
}
