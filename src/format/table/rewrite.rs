//! Rewrites a row for a table of another syntax or order of columns.

use std::ops::Range;

use super::column_order::{ColumnOrder, for_each_in_order};
use super::syntax::Syntax;
use crate::error::option_name::MEM;
use crate::format::nulls::Nulls;

/// Why a row cannot be rewritten.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RewriteError {
    TooLong,
    /// A cell has a separator or a line end, and the target has neither quotes nor escapes.
    NeedsQuotes,
}

impl RewriteError {
    pub fn explain(self) -> String {
        match self {
            Self::TooLong => {
                format!("it is too long to be rewritten in the output's layout; raise {MEM}")
            }
            Self::NeedsQuotes => "a cell has a separator or a line break, \
                which the unquoted output cannot hold; name an output that ends in .csv"
                .into(),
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
    /// Scratch space for reordering fields.
    pub ranges: Vec<Range<usize>>,
}

impl RowWriter<'_> {
    /// Replaces `out` with the row and its line end, in at most `max_len` bytes.
    pub fn rewrite(
        &mut self,
        row: &[u8],
        max_len: usize,
        out: &mut Vec<u8>,
    ) -> Result<(), RewriteError> {
        let Self {
            from, to, nulls, ..
        } = *self;
        let content = from.content(row);
        let mut is_first = true;
        out.clear();
        let mut push = |field: &[u8]| {
            if out.len() + field.len() + 4 > max_len {
                return Err(RewriteError::TooLong);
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
        // Without quotes, a row of empty cells would be skipped as blank.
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
    /// Quotes or escapes `out[start..]` in place, as far as is needed to make it one field.
    pub fn encode(
        self,
        out: &mut Vec<u8>,
        start: usize,
        must_quote: bool,
        max_len: usize,
    ) -> Result<(), RewriteError> {
        let text = &out[start..];
        // A comma is quoted even in a single column, which could otherwise be read as two columns.
        let delimiter = self.written_delimiter();
        let divides = |byte: u8| byte == delimiter || byte == b'\n' || byte == b'\r';
        let is_special = |byte: u8| Some(byte) == self.quote || Some(byte) == self.escape;
        let has_special_byte = text.iter().fold(false, |found, &byte| {
            found | divides(byte) | is_special(byte)
        });
        let looks_padded = self.is_padded && text.starts_with(b" ");
        if !has_special_byte && !must_quote && !looks_padded {
            return Ok(());
        }
        let is_escaped = |byte: u8| is_special(byte) || (self.quote.is_none() && divides(byte));
        let prefix = |byte: u8| {
            if is_escaped(byte) {
                self.escape.or(self.quote)
            } else {
                None
            }
        };
        if self.quote.is_none() && self.escape.is_none() {
            return if has_special_byte {
                Err(RewriteError::NeedsQuotes)
            } else {
                Ok(())
            };
        }
        let old_end = out.len();
        let added = text.iter().filter(|&&byte| is_escaped(byte)).count()
            + 2 * usize::from(self.quote.is_some());
        if old_end + added + 2 > max_len {
            return Err(RewriteError::TooLong);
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
            let quoted = cells.each_ref().map(|cell| format!("\"{}\"", cell.replace('"', "\"\"")));
            let row = quoted.join(",") + ",x\n";
            let escape = (has_escape || quote.is_none()).then_some(b'\\');
            let to = Syntax { quote, escape, ..Syntax::rfc_4180(b';') };
            let mut writer = RowWriter {
                from: Syntax::rfc_4180(b','),
                columns: 3,
                order: Some(vec![Some(2), None, Some(0), Some(1)]),
                nulls: &Nulls::default(),
                to,
                ranges: Vec::new(),
            };
            let mut out = Vec::new();
            writer.rewrite(row.as_bytes(), 100, &mut out).unwrap();
            prop_assert_eq!(vectorized!(simd => to.rows(simd, &out).next()), Some(0..out.len()));
            let fields = to.fields(to.content(&out));
            let read: Vec<_> = fields.map(|field| to.decoded(field)).collect();
            prop_assert_eq!(read, [&cells[2], "", &cells[0], &cells[1], "x"].map(str::as_bytes));
        }
    }
}
