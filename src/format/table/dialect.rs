//! What has been inferred about one table.

use std::sync::Arc;

use super::check::SyntaxDoubts;
use super::column_order::ColumnOrder;
use super::header::{HeaderRow, OwnedHeader};
use super::rewrite::RowWriter;
use super::syntax::Syntax;
use crate::error::quoted;
use crate::format::nulls::Nulls;

/// The dialect of one CSV or TSV input.
#[derive(Clone, Debug, PartialEq)]
pub struct Table {
    pub syntax: Syntax,
    /// The number of fields in the first row, or 0 if there is no row.
    pub columns: usize,
    /// Numbered from 0. If empty, the key is all fields.
    pub key_columns: Vec<usize>,
    /// The lines above the first row, unchanged.
    pub title: Vec<u8>,
    /// The header row, with its line end.
    pub header: Option<Arc<[u8]>>,
    /// The input had a byte-order mark, or was transcoded.
    pub has_bom: bool,
    /// Where this table has each of the job's columns. `None` if it has exactly the job's columns,
    /// in the same order.
    pub order: Option<ColumnOrder>,
    /// The header could just as well be a record.
    pub(super) is_header_in_doubt: bool,
    pub(super) repeats: HeaderRepeats,
    pub(super) doubts: SyntaxDoubts,
    pub(super) nulls: Nulls,
}

/// What to do with a later row that looks like the header.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum HeaderRepeats {
    Keep,
    /// Drop a row that equals the header. It comes from joining files with `cat`.
    DropRow,
    /// Drop a row with the header's key. The header may be a record, so that row is a duplicate.
    DropKey,
    /// Fail at a row with the header's key. The job needs every occurrence of a key, so it must
    /// know whether the header is a record.
    RefuseKey {
        /// A row that equals the header is then dropped.
        is_surely_header: bool,
    },
}

impl Table {
    pub(super) fn empty(syntax: Syntax) -> Self {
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
            doubts: SyntaxDoubts::default(),
            nulls: Nulls::none(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.columns == 0
    }

    pub fn header(&self) -> Option<HeaderRow<'_>> {
        let content = self.syntax.content(self.header.as_ref()?);
        Some(HeaderRow {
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

    /// Whether the sampled rows would be read the same if quotes were ordinary characters.
    pub fn may_be_unquoted(&self) -> bool {
        self.doubts.no_quote && self.doubts.other_quote
    }

    /// The memory of the header and the column order, not counting a header shared with others.
    pub fn header_memory(&self) -> usize {
        let own_header = self
            .header
            .as_ref()
            .filter(|header| Arc::strong_count(header) == 1);
        own_header.map_or(0, |header| header.len()) + self.order.as_deref().map_or(0, size_of_val)
    }

    /// Removes the last key column, and returns a table that reads only that column, with no nulls.
    pub fn split_off_last_field(&mut self) -> Self {
        let key_columns = self.key_columns.pop().into_iter().collect();
        Self {
            key_columns,
            columns: self.columns,
            doubts: self.doubts,
            ..Self::empty(self.syntax)
        }
    }

    /// A writer for an output in the syntax `to`, or `None` if rows can be written as they are.
    /// `order` gives the job's column for each of the output's, if the two differ.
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

    /// What was inferred, as phrases for the user.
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
        if let Some(escape) = escape {
            facts.push(format!("escape {}", quoted(&[escape])));
        }
        if line_end == b'\r' {
            facts.push("rows end in CR".into());
        }
        facts.push(self.header().map_or("no header".into(), |header| {
            format!("header {}", quoted(header.content))
        }));
        facts
    }
}
