//! How a table's bytes divide into rows and fields.
//!
//! A quote opens a field only at its start, or after spaces there. Anywhere else it is a character
//! like any other, so `5" nails` does not swallow the rows below it.

use fearless_simd::Simd;

use super::rows::Rows;
use crate::format::scan::{self, without_line_end};
use crate::io::input::Cut;
use crate::sys::vectorized;

/// Stands for the delimiter of a table with one column.
pub const NO_DELIMITER: u8 = b'\n';

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Syntax {
    pub delimiter: u8,
    pub quote: Option<u8>,
    /// Takes its meaning from the next byte. A doubled quote is understood with or without one.
    pub escape: Option<u8>,
    /// Spaces follow each delimiter, and are no part of the field.
    pub is_padded: bool,
    /// LF, which may have a CR before it, or a lone CR.
    pub line_end: u8,
}

impl Syntax {
    pub const fn rfc_4180(delimiter: u8) -> Self {
        Self {
            delimiter,
            quote: Some(b'"'),
            escape: None,
            is_padded: false,
            line_end: b'\n',
        }
    }

    #[inline(always)]
    pub fn rows<S: Simd>(self, simd: S, text: &[u8]) -> Rows<'_, S> {
        Rows::new(simd, text, self)
    }

    pub fn cut(self, text: &[u8], at_end: bool, most: usize) -> Cut {
        let occurs =
            |byte: Option<u8>| byte.is_some_and(|byte| memchr::memchr(byte, text).is_some());
        if !occurs(self.quote) && !occurs(self.escape) {
            return scan::cut_terminated(text, at_end, most, self.line_end, self.line_end);
        }
        let (mut len, mut records) = (0, 0);
        vectorized!(simd => for row in self.rows(simd, text).take(most) {
            (len, records) = (row.end, records + 1);
        });
        if at_end && len < text.len() && records < most {
            (len, records) = (text.len(), records + 1);
        }
        Cut {
            len,
            records,
            lines: scan::count(self.line_end, &text[..len]),
        }
    }

    /// A row without its line end.
    #[inline(always)]
    pub fn content(self, row: &[u8]) -> &[u8] {
        match row {
            [content @ .., b'\r'] if self.line_end == b'\r' => content,
            _ => without_line_end(row),
        }
    }

    /// The fields of a row's content, still in their quotes.
    #[inline(always)]
    pub fn fields(self, content: &[u8]) -> impl Iterator<Item = &[u8]> + Clone {
        let mut rest = Some(content);
        std::iter::from_fn(
            #[inline(always)]
            move || {
                let row = rest?;
                let end = self.field_end(row);
                rest = end.map(|end| &row[end + 1..]);
                Some(&row[..end.unwrap_or(row.len())])
            },
        )
    }

    /// Where the delimiter after the first field of `row` is.
    #[inline(always)]
    fn field_end(self, row: &[u8]) -> Option<usize> {
        let mut at = self.padding(row);
        if let Some(escape) = self.escape {
            return self.escaped_field_end(row, at, escape);
        }
        while let Some(quote) = self.quote
            && row.get(at) == Some(&quote)
        {
            at = scan::find(quote, &row[at + 1..]).map_or(row.len(), |close| at + close + 2);
        }
        scan::find(self.delimiter, &row[at..]).map(|end| at + end)
    }

    #[inline(never)]
    fn escaped_field_end(self, row: &[u8], mut at: usize, escape: u8) -> Option<usize> {
        let find = |wanted: u8, mut at: usize| loop {
            at += memchr::memchr2(wanted, escape, row.get(at..)?)?;
            if row[at] == wanted {
                return Some(at);
            }
            at += 2;
        };
        while let Some(quote) = self.quote
            && row.get(at) == Some(&quote)
        {
            at = find(quote, at + 1)? + 1;
        }
        find(self.delimiter, at)
    }

    /// The number of spaces that `field` starts with, if they are no part of it.
    #[inline(always)]
    fn padding(self, field: &[u8]) -> usize {
        if field.first() != Some(&b' ') || self.delimiter == b' ' {
            return 0;
        }
        let spaces = field.iter().take_while(|&&byte| byte == b' ').count();
        let is_quoted = self.quote.is_some() && field.get(spaces) == self.quote.as_ref();
        if is_quoted || self.is_padded {
            spaces
        } else {
            0
        }
    }

    #[inline(always)]
    pub fn unpadded(self, field: &[u8]) -> &[u8] {
        &field[self.padding(field)..]
    }

    pub fn is_quoted(self, field: &[u8]) -> bool {
        self.quote.is_some() && self.unpadded(field).first() == self.quote.as_ref()
    }

    /// Appends the text that `field` stands for, which is never longer.
    #[inline(always)]
    pub fn decode(self, field: &[u8], text: &mut Vec<u8>) {
        let mut field = self.unpadded(field);
        if let Some(escape) = self
            .escape
            .filter(|&escape| scan::find(escape, field).is_some())
        {
            return self.decode_escaped(field, escape, text);
        }
        let mut is_doubled = false;
        while let Some(quote) = self.quote
            && let Some(inner) = field.strip_prefix(&[quote])
        {
            let close = scan::find(quote, inner).unwrap_or(inner.len());
            text.extend_from_slice(&field[usize::from(!is_doubled)..=close]);
            (field, is_doubled) = (inner.get(close + 1..).unwrap_or_default(), true);
        }
        text.extend_from_slice(field);
    }

    #[inline(never)]
    fn decode_escaped(self, field: &[u8], escape: u8, text: &mut Vec<u8>) {
        let mut bytes = field.iter().copied().peekable();
        let mut in_quotes = bytes.next_if(|&byte| Some(byte) == self.quote).is_some();
        while let Some(byte) = bytes.next() {
            if byte == escape {
                match bytes.next() {
                    Some(b'n') => text.push(b'\n'),
                    Some(b'r') => text.push(b'\r'),
                    Some(b't') => text.push(b'\t'),
                    Some(b'0') => text.push(0),
                    Some(other) if other.is_ascii_alphanumeric() => text.extend([escape, other]),
                    other => text.push(other.unwrap_or(escape)),
                }
            } else if in_quotes && Some(byte) == self.quote {
                let doubled = bytes.next_if_eq(&byte);
                in_quotes = doubled.is_some();
                text.extend(doubled);
            } else {
                text.push(byte);
            }
        }
    }

    pub fn decoded(self, field: &[u8]) -> Vec<u8> {
        let mut text = Vec::new();
        self.decode(field, &mut text);
        text
    }

    /// Spreadsheets save an empty row as its separators.
    #[inline(always)]
    pub fn is_blank(self, row: &[u8]) -> bool {
        row.iter()
            .all(|&byte| byte == self.delimiter || byte.is_ascii_whitespace())
    }
}

#[cfg(test)]
mod tests {
    use std::ops::Range;

    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    /// Reads a text byte by byte into its whole rows.
    fn plain_rows(syntax: Syntax, text: &[u8]) -> Vec<Vec<Vec<u8>>> {
        let (mut rows, mut row, mut field) = (Vec::new(), Vec::new(), Vec::new());
        let (mut bytes, mut in_quotes, mut may_open) =
            (text.iter().copied().peekable(), false, true);
        while let Some(byte) = bytes.next() {
            if Some(byte) == syntax.escape {
                field.extend(bytes.next());
            } else if Some(byte) == syntax.quote && in_quotes {
                in_quotes = bytes
                    .next_if_eq(&byte)
                    .inspect(|&quote| field.push(quote))
                    .is_some();
            } else if Some(byte) == syntax.quote && may_open {
                (field, in_quotes) = (Vec::new(), true);
            } else if !in_quotes && [syntax.delimiter, syntax.line_end].contains(&byte) {
                row.push(std::mem::take(&mut field));
                if byte == syntax.line_end {
                    rows.push(std::mem::take(&mut row));
                }
                may_open = true;
                continue;
            } else {
                field.push(byte);
            }
            may_open &= byte == b' ';
        }
        rows
    }

    proptest! {
        #![proptest_config(seeded(5000))]

        #[test]
        fn rows_and_fields_agree_with_a_plain_reader(text in r#"[-,"\\ \n]{0,40}"#, has_quote: bool, has_escape: bool) {
            let (quote, escape) = (has_quote.then_some(b'"'), has_escape.then_some(b'\\'));
            let (syntax, text) = (Syntax { quote, escape, ..Syntax::rfc_4180(b',') }, text.as_bytes());
            let fields = |row: Range<usize>| Vec::from_iter(syntax.fields(syntax.content(&text[row])).map(|field| syntax.decoded(field)));
            let rows: Vec<_> = vectorized!(simd => syntax.rows(simd, text).map(fields).collect());
            prop_assert_eq!(rows, plain_rows(syntax, text));
        }

        #[test]
        fn regular_rows_may_be_followed_by_irregular_ones(
            regular in r#"((-{0,9}|"([-,\n]|""){0,70}")[,\n]){0,20}"#,
            rest in r#"[-," \n]{0,40}"#,
        ) {
            let (syntax, text) = (Syntax::rfc_4180(b','), [regular, rest].concat().into_bytes());
            let read = |syntax: Syntax| vectorized!(simd => {
                let mut rows = syntax.rows(simd, &text);
                Vec::from_iter(std::iter::from_fn(|| Some((rows.next()?, rows.irregularities.any()))))
            });
            // With an escape, even one that never occurs, rows are found a quote at a time.
            prop_assert_eq!(read(syntax), read(Syntax { escape: Some(b'\\'), ..syntax }));
        }
    }
}
