//! A table's header row, and matching the columns of two tables by name.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use super::column_order::{ColumnOrder, MAX_MATCHED_COLUMNS};
use super::rewrite::{RewriteError, RowWriter};
use super::syntax::Syntax;
use crate::format::nulls::Nulls;
use crate::io::input::PREAMBLE_LIMIT;

/// A header row without its line end.
#[derive(Clone, Copy)]
pub struct HeaderRow<'a> {
    pub syntax: Syntax,
    pub content: &'a [u8],
}

/// A column's name without its case, outer spaces and quotes, or the `#` of a commented header.
pub fn loose_name(name: &[u8]) -> Vec<u8> {
    let Ok(name) = str::from_utf8(name) else {
        return name.trim_ascii().to_ascii_lowercase();
    };
    let name = name.trim().trim_matches('"');
    let uncommented = name
        .strip_prefix('#')
        .map(str::trim)
        .filter(|rest| !rest.is_empty());
    caseless::default_case_fold_str(uncommented.unwrap_or(name)).into()
}

impl HeaderRow<'_> {
    pub fn names(self) -> impl Iterator<Item = Vec<u8>> {
        self.syntax
            .fields(self.content)
            .map(move |field| self.syntax.decoded(field))
    }

    pub fn columns(self) -> usize {
        self.syntax.fields(self.content).count()
    }

    /// Where `other` has each of these columns. Columns with the same name are matched in order.
    pub fn order_in(self, other: HeaderRow) -> ColumnOrder {
        let names: Vec<_> = self.names().collect();
        let mut order = vec![None; names.len()];
        let mut is_matched = vec![false; other.columns()];
        // Exact names go first, for a table that has both `id` and `ID`.
        for spelling in [<[u8]>::to_vec, loose_name] {
            let mut unmatched = HashMap::<_, VecDeque<_>>::new();
            for (column, name) in other.names().enumerate() {
                if !is_matched[column] {
                    let columns = unmatched.entry(spelling(&name)).or_default();
                    columns.push_back(column as u16);
                }
            }
            for (name, other_column) in names.iter().zip(&mut order) {
                if other_column.is_none()
                    && let Some(columns) = unmatched.get_mut(&spelling(name))
                    && let Some(column) = columns.pop_front()
                {
                    *other_column = Some(column);
                    is_matched[usize::from(column)] = true;
                }
            }
        }
        order
    }

    /// The names of `other`'s columns that this header lacks.
    pub fn missing_names(self, other: HeaderRow) -> Vec<Vec<u8>> {
        let unmatched = other
            .names()
            .zip(other.order_in(self))
            .filter(|(_, column)| column.is_none());
        unmatched.map(|(name, _)| name).collect()
    }
}

/// A header that can gain columns.
#[derive(Clone)]
pub struct OwnedHeader {
    pub syntax: Syntax,
    /// With its line end.
    pub row: Arc<[u8]>,
}

impl OwnedHeader {
    pub fn as_header(&self) -> HeaderRow<'_> {
        HeaderRow {
            syntax: self.syntax,
            content: self.syntax.content(&self.row),
        }
    }

    /// The row, rewritten in the syntax `to`.
    pub fn in_syntax(&self, to: Syntax, max_len: usize) -> Result<Vec<u8>, RewriteError> {
        if to == self.syntax {
            return Ok(self.row.to_vec());
        }
        let mut writer = RowWriter {
            from: self.syntax,
            columns: 0,
            order: None,
            nulls: &Nulls::none(),
            to,
            ranges: Vec::new(),
        };
        let mut row = Vec::new();
        writer.rewrite(&self.row, max_len, &mut row)?;
        Ok(row)
    }

    /// Adds the columns that only `other` has.
    pub fn extend(&mut self, other: HeaderRow) -> Result<(), RewriteError> {
        let names = self.as_header().missing_names(other);
        if names.is_empty() {
            return Ok(());
        }
        let content = self.as_header().content;
        let mut row = content.to_vec();
        let syntax = Syntax {
            delimiter: self.syntax.written_delimiter(),
            ..self.syntax
        };
        for name in names {
            row.push(syntax.delimiter);
            row.extend(syntax.is_padded.then_some(b' '));
            let start = row.len();
            row.extend(name);
            syntax.encode(&mut row, start, false, PREAMBLE_LIMIT)?;
        }
        if row.len() > PREAMBLE_LIMIT || syntax.fields(&row).count() > MAX_MATCHED_COLUMNS {
            return Err(RewriteError::TooLong);
        }
        row.extend_from_slice(&self.row[content.len()..]);
        *self = Self {
            syntax,
            row: row.into(),
        };
        Ok(())
    }
}
