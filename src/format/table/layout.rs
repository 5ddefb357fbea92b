//! Matches the columns of tables by name.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use super::rewrite::{RowWriter, Unwritable};
use super::syntax::{NO_DELIMITER, Syntax};
use crate::format::nulls::Nulls;
use crate::io::input::PREAMBLE_LIMIT;

/// Tables with more columns must have the very same header. A spreadsheet has no more.
pub const MAX_MATCHED_COLUMNS: usize = 16_384;

/// For each column of one table, its number in another, if that has it.
pub type ColumnOrder = Vec<Option<u16>>;

/// A header row without its line end.
#[derive(Clone, Copy)]
pub struct Header<'a> {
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

impl Header<'_> {
    pub fn names(self) -> impl Iterator<Item = Vec<u8>> {
        self.syntax
            .fields(self.content)
            .map(move |field| self.syntax.decoded(field))
    }

    pub fn columns(self) -> usize {
        self.syntax.fields(self.content).count()
    }

    /// Where `other` has each of these columns. Columns of one name are matched in their order.
    pub fn order_in(self, other: Header) -> ColumnOrder {
        let names: Vec<_> = self.names().collect();
        let mut order = vec![None; names.len()];
        let mut is_taken = vec![false; other.names().count()];
        // Exact names go first, for a table that has both `id` and `ID`.
        for spelling in [<[u8]>::to_vec, loose_name] {
            let mut free = HashMap::<_, std::collections::VecDeque<_>>::new();
            for (column, name) in other
                .names()
                .enumerate()
                .filter(|(column, _)| !is_taken[*column])
            {
                free.entry(spelling(&name))
                    .or_default()
                    .push_back(column as u16);
            }
            for (name, place) in names
                .iter()
                .zip(&mut order)
                .filter(|(_, place)| place.is_none())
            {
                *place = free
                    .get_mut(&spelling(name))
                    .and_then(|columns| columns.pop_front());
                if let Some(column) = *place {
                    is_taken[usize::from(column)] = true;
                }
            }
        }
        order
    }

    /// The names of `other`'s columns that this header lacks.
    pub fn lacks(self, other: Header) -> Vec<Vec<u8>> {
        let unmatched = other
            .names()
            .zip(other.order_in(self))
            .filter(|(_, place)| place.is_none());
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
    pub fn as_header(&self) -> Header<'_> {
        Header {
            syntax: self.syntax,
            content: self.syntax.content(&self.row),
        }
    }

    /// The row as a table of another syntax has it.
    pub fn in_syntax(&self, to: Syntax, max_len: usize) -> Result<Vec<u8>, Unwritable> {
        if to == self.syntax {
            return Ok(self.row.to_vec());
        }
        let (nulls, mut row) = (&Nulls::none(), Vec::new());
        RowWriter {
            from: self.syntax,
            columns: 0,
            order: None,
            nulls,
            to,
            ranges: Vec::new(),
        }
        .rewrite(&self.row, max_len, &mut row)?;
        Ok(row)
    }

    /// Adds the columns that only `other` has.
    pub fn extend(&mut self, other: Header) -> Result<(), Unwritable> {
        let (names, content) = (self.as_header().lacks(other), self.as_header().content);
        if names.is_empty() {
            return Ok(());
        }
        let (mut row, mut syntax) = (content.to_vec(), self.syntax);
        if syntax.delimiter == NO_DELIMITER {
            syntax.delimiter = b',';
        }
        for name in names {
            row.push(syntax.delimiter);
            row.extend(syntax.is_padded.then_some(b' '));
            let start = row.len();
            row.extend(name);
            syntax.encode(&mut row, start, false, PREAMBLE_LIMIT)?;
        }
        if row.len() > PREAMBLE_LIMIT || syntax.fields(&row).count() > MAX_MATCHED_COLUMNS {
            return Err(Unwritable::TooLong);
        }
        row.extend_from_slice(&self.row[content.len()..]);
        *self = Self {
            syntax,
            row: row.into(),
        };
        Ok(())
    }
}

/// Gives `take` the fields of a row in `order`, and then any that it has past its `columns`.
#[inline(never)]
pub fn for_each_in_order<E>(
    syntax: Syntax,
    content: &[u8],
    columns: usize,
    order: &[Option<u16>],
    ranges: &mut Vec<Range<usize>>,
    mut take: impl FnMut(&[u8]) -> Result<(), E>,
) -> Result<(), E> {
    let (mut fields, mut start) = (syntax.fields(content), 0);
    ranges.clear();
    for field in fields.by_ref().take(columns) {
        ranges.push(start..start + field.len());
        start += field.len() + 1;
    }
    for column in order {
        let range = column.and_then(|column| ranges.get(usize::from(column)));
        take(range.map_or(&[], |range| &content[range.clone()]))?;
    }
    fields.try_for_each(take)
}
