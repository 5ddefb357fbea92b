//! Matches the columns of tables by name, and rewrites a row for a table of another layout.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use super::syntax::{NO_DELIMITER, Syntax};
use crate::format::nulls::Nulls;
use crate::source::PREAMBLE_LIMIT;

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
    let Ok(name) = str::from_utf8(name) else { return name.trim_ascii().to_ascii_lowercase() };
    let name = name.trim().trim_matches('"');
    let uncommented = name.strip_prefix('#').map(str::trim).filter(|rest| !rest.is_empty());
    caseless::default_case_fold_str(uncommented.unwrap_or(name)).into()
}

impl Header<'_> {
    pub fn names(self) -> impl Iterator<Item = Vec<u8>> {
        self.syntax.fields(self.content).map(move |field| self.syntax.decoded(field))
    }

    /// Where `other` has each of these columns. Columns of one name are matched in their order.
    pub fn order_in(self, other: Header) -> ColumnOrder {
        let names: Vec<_> = self.names().collect();
        let mut order = vec![None; names.len()];
        let mut is_taken = vec![false; other.names().count()];
        // Exact names go first, for a table that has both `id` and `ID`.
        for spelling in [<[u8]>::to_vec, loose_name] {
            let mut free = HashMap::<_, std::collections::VecDeque<_>>::new();
            for (column, name) in other.names().enumerate().filter(|(column, _)| !is_taken[*column])
            {
                free.entry(spelling(&name)).or_default().push_back(column as u16);
            }
            for (name, place) in names.iter().zip(&mut order).filter(|(_, place)| place.is_none()) {
                *place = free.get_mut(&spelling(name)).and_then(|columns| columns.pop_front());
                if let Some(column) = *place {
                    is_taken[usize::from(column)] = true;
                }
            }
        }
        order
    }

    /// The names of `other`'s columns that this header lacks.
    pub fn lacks(self, other: Header) -> Vec<Vec<u8>> {
        let unmatched =
            other.names().zip(other.order_in(self)).filter(|(_, place)| place.is_none());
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
        Header { syntax: self.syntax, content: self.syntax.content(&self.row) }
    }

    /// The row as a table of another syntax has it.
    pub fn in_syntax(&self, to: Syntax, max_len: usize) -> Result<Vec<u8>, Unwritable> {
        if to == self.syntax {
            return Ok(self.row.to_vec());
        }
        let (nulls, mut row) = (&Nulls::none(), Vec::new());
        RowWriter { from: self.syntax, columns: 0, order: None, nulls, to, ranges: Vec::new() }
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
        *self = Self { syntax, row: row.into() };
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

/// Why a row cannot be rewritten.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unwritable {
    TooLong,
    /// A cell has a separator or a line end, and the target has neither quotes nor escapes.
    NeedsQuotes,
}

impl Unwritable {
    pub fn explain(self) -> &'static str {
        match self {
            Self::TooLong => "it is too long to be rewritten in the output's layout; raise --mem",
            Self::NeedsQuotes => {
                "a cell has a separator or a line break, which the unquoted output cannot hold; name an output that ends in .csv"
            }
        }
    }
}

/// Rewrites rows in another syntax, or with their columns in another order.
pub struct RowWriter<'a> {
    pub from: Syntax,
    pub columns: usize,
    pub order: Option<ColumnOrder>,
    pub nulls: &'a Nulls,
    pub to: Syntax,
    pub ranges: Vec<Range<usize>>,
}

impl RowWriter<'_> {
    /// Replaces `out` with the row and its line end, in at most `max_len` bytes.
    pub fn rewrite(
        &mut self,
        row: &[u8],
        max_len: usize,
        out: &mut Vec<u8>,
    ) -> Result<(), Unwritable> {
        let Self { from, to, nulls, .. } = *self;
        let content = from.content(row);
        let mut is_first = true;
        out.clear();
        let mut push = |field: &[u8]| {
            if out.len() + field.len() + 4 > max_len {
                return Err(Unwritable::TooLong);
            }
            if !std::mem::take(&mut is_first) {
                out.push(to.delimiter);
                out.extend(to.is_padded.then_some(b' '));
            }
            if nulls.contains(from.unpadded(field)) {
                out.extend_from_slice(from.unpadded(field));
                return Ok(());
            }
            let start = out.len();
            from.decode(field, out);
            let is_literal_null = nulls.contains(&out[start..]);
            to.encode(out, start, is_literal_null, max_len)
        };
        match &self.order {
            Some(order) => {
                for_each_in_order(from, content, self.columns, order, &mut self.ranges, push)?
            }
            None => from.fields(content).try_for_each(&mut push)?,
        }
        // Without quotes, a row of empty cells would be taken for no row.
        if let Some(quote) = to.quote.filter(|_| to.is_blank(out)) {
            let first_len = to.fields(out).next().map_or(0, <[u8]>::len);
            out.insert(first_len, quote);
            out.insert(0, quote);
        }
        if to.line_end == b'\n' && row.ends_with(b"\r\n") {
            out.push(b'\r');
        }
        out.push(to.line_end);
        Ok(())
    }
}

impl Syntax {
    /// Turns the text that `out` has from `start` on into a field.
    pub fn encode(
        self,
        out: &mut Vec<u8>,
        start: usize,
        must_quote: bool,
        max_len: usize,
    ) -> Result<(), Unwritable> {
        let text = &out[start..];
        // A comma in a single column would make a reader doubt that it is one.
        let delimiter = if self.delimiter == NO_DELIMITER { b',' } else { self.delimiter };
        let divides = |byte: u8| byte == delimiter || byte == b'\n' || byte == b'\r';
        let is_special = |byte: u8| Some(byte) == self.quote || Some(byte) == self.escape;
        let needs_care =
            text.iter().fold(false, |found, &byte| found | divides(byte) | is_special(byte));
        let looks_padded = self.is_padded && text.starts_with(b" ");
        if !needs_care && !must_quote && !looks_padded {
            return Ok(());
        }
        let is_escaped = |byte: u8| is_special(byte) || (self.quote.is_none() && divides(byte));
        let prefix = |byte: u8| if is_escaped(byte) { self.escape.or(self.quote) } else { None };
        if self.quote.is_none() && self.escape.is_none() {
            return if needs_care { Err(Unwritable::NeedsQuotes) } else { Ok(()) };
        }
        let old_end = out.len();
        let added = text.iter().filter(|&&byte| is_escaped(byte)).count()
            + 2 * usize::from(self.quote.is_some());
        if old_end + added + 2 > max_len {
            return Err(Unwritable::TooLong);
        }
        // Moving the bytes from the end needs no second buffer.
        out.resize(old_end + added, self.quote.unwrap_or(0));
        let mut end = out.len() - usize::from(self.quote.is_some());
        for at in (start..old_end).rev() {
            let byte = out[at];
            for written in std::iter::once(byte).chain(prefix(byte)) {
                end -= 1;
                out[end] = written;
            }
        }
        if let Some(quote) = self.quote {
            out[start] = quote;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::sys::vectorized;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded(3000))]

        #[test]
        fn a_rewritten_row_reads_back_as_the_same_cells(
            cells in prop::array::uniform3(r#"[n;,"'\\ \r\n]{0,4}"#),
            quote in prop::sample::select(&[Some(b'"'), Some(b'\''), None][..]),
            has_escape: bool,
        ) {
            let row = cells.each_ref().map(|cell| format!("\"{}\"", cell.replace('"', "\"\""))).join(",") + ",x\n";
            let escape = (has_escape || quote.is_none()).then_some(b'\\');
            let to = Syntax { quote, escape, ..Syntax::rfc_4180(b';') };
            let (order, mut out) = (Some(vec![Some(2), None, Some(0), Some(1)]), Vec::new());
            let mut writer = RowWriter { from: Syntax::rfc_4180(b','), columns: 3, order, nulls: &Nulls::default(), to, ranges: Vec::new() };
            writer.rewrite(row.as_bytes(), 100, &mut out).unwrap();
            prop_assert_eq!(vectorized!(simd => to.rows(simd, &out).next()), Some(0..out.len()));
            let read: Vec<_> = to.fields(to.content(&out)).map(|field| to.decoded(field)).collect();
            prop_assert_eq!(read, [&cells[2], "", &cells[0], &cells[1], "x"].map(str::as_bytes));
        }
    }
}
