//! The syntax of a table, and how a row divides into fields.
//!
//! A quote opens a field only at the field's start, or after spaces there. Anywhere else a quote is
//! an ordinary character, so `5" nails` does not swallow the rows below it.

use crate::format::scan::{self, without_line_end};

/// The delimiters that inference tries.
pub const SEPARATORS: [u8; 4] = *b",;\t|";

/// Stands for the delimiter of a table with one column.
pub const NO_DELIMITER: u8 = b'\n';

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Syntax {
    pub delimiter: u8,
    pub quote: Option<u8>,
    /// Escapes the byte after it. A doubled quote is understood whether or not there is an escape.
    pub escape: Option<u8>,
    /// Spaces follow each delimiter, and are not part of the field.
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

    /// The delimiter for adding a field to a row. A table with one column gets a comma.
    pub fn written_delimiter(self) -> u8 {
        if self.delimiter == NO_DELIMITER {
            b','
        } else {
            self.delimiter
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

    /// The number of spaces that `field` starts with, if they are only padding.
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

    /// Whether a row's content has an LF outside quotes.
    pub fn has_bare_lf(self, content: &[u8]) -> bool {
        self.fields(content)
            .any(|field| !self.is_quoted(field) && field.contains(&b'\n'))
    }

    /// Appends the text of `field` without its quotes and escapes. The text is never longer.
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
            field = inner.get(close + 1..).unwrap_or_default();
            is_doubled = true;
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

    /// Whether `row` has only white space and delimiters, as when a spreadsheet saves an empty row.
    #[inline(always)]
    pub fn is_blank(self, row: &[u8]) -> bool {
        row.iter()
            .all(|&byte| byte == self.delimiter || byte.is_ascii_whitespace())
    }
}
