//! Finds where a table's rows end.
//!
//! For as long as every quote is where RFC 4180 allows one, 64 bytes are handled at a time without
//! a branch on any quote. From the first row where that fails, quotes are followed one by one.

use std::ops::Range;

use fearless_simd::Simd;

use super::syntax::Syntax;
use crate::format::scan::{self, BlockPattern, BytePositions, search};
use crate::io::input::Cut;
use crate::sys::vectorized;

impl Syntax {
    #[inline(always)]
    pub fn rows<S: Simd>(self, simd: S, text: &[u8]) -> Rows<'_, S> {
        let regular_ends = RegularRowEnds {
            syntax: self,
            in_quotes: 0,
            may_open: 1,
            has_closed: 0,
        };
        let special = [
            self.line_end,
            self.quote.unwrap_or(self.line_end),
            self.escape.unwrap_or(self.line_end),
        ];
        Rows {
            regular_ends: BytePositions::new(simd, text, regular_ends),
            is_regular: self.escape.is_none(),
            special_bytes: BytePositions::new(simd, text, special),
            text,
            syntax: self,
            start: 0,
            in_quotes: false,
            irregularities: Irregularities::default(),
        }
    }

    pub fn cut(self, text: &[u8], at_end: bool, max_records: usize) -> Cut {
        let occurs =
            |byte: Option<u8>| byte.is_some_and(|byte| memchr::memchr(byte, text).is_some());
        if !occurs(self.quote) && !occurs(self.escape) {
            return scan::cut_terminated(text, at_end, max_records, self.line_end, self.line_end);
        }
        let mut len = 0;
        let mut records = 0;
        vectorized!(simd => for row in self.rows(simd, text).take(max_records) {
            len = row.end;
            records += 1;
        });
        let takes_rest = at_end && records < max_records;
        scan::cut_after(text, len, records, takes_rest, self.line_end)
    }
}

/// How a row's quotes depart from RFC 4180.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Irregularities {
    pub quote_in_bare_field: bool,
    pub text_after_quotes: bool,
}

impl Irregularities {
    #[inline(always)]
    pub fn any(self) -> bool {
        self.quote_in_bare_field | self.text_after_quotes
    }
}

/// Yields the range of each row of a text. A last row without a line end is not yielded.
pub struct Rows<'a, S: Simd> {
    regular_ends: BytePositions<'a, S, RegularRowEnds>,
    /// Whether `regular_ends` is still in use.
    is_regular: bool,
    /// Line ends, quotes and escapes.
    special_bytes: BytePositions<'a, S, [u8; 3]>,
    text: &'a [u8],
    syntax: Syntax,
    start: usize,
    /// After the last row: whether the rest of the text ends inside quotes.
    pub in_quotes: bool,
    /// Describes the row just returned or, after the last row, the rest of the text.
    pub irregularities: Irregularities,
}

impl<S: Simd> Iterator for Rows<'_, S> {
    type Item = Range<usize>;

    #[inline(always)]
    fn next(&mut self) -> Option<Range<usize>> {
        if self.is_regular {
            if let Some(at) = self.regular_ends.next() {
                return Some(std::mem::replace(&mut self.start, at + 1)..at + 1);
            }
            self.is_regular = false;
            self.special_bytes.start_at(self.start);
        }
        let Syntax {
            delimiter,
            escape,
            line_end,
            ..
        } = self.syntax;
        self.irregularities = Irregularities::default();
        // A quote right after a closing one is an escaped quote, which reopens the field.
        let mut opens_at = self.start;
        let mut escaped_at = usize::MAX;
        loop {
            let at = self.special_bytes.next()?;
            let byte = self.text[at];
            if at == escaped_at {
                continue;
            }
            if byte == line_end {
                if !self.in_quotes {
                    return Some(std::mem::replace(&mut self.start, at + 1)..at + 1);
                }
            } else if Some(byte) == escape {
                escaped_at = at + 1;
            } else if self.in_quotes {
                self.in_quotes = false;
                opens_at = at + 1;
                let next = self.text.get(at + 1).copied().unwrap_or(delimiter);
                let may_follow =
                    (next == delimiter) | (next == byte) | (next == b'\n') | (next == b'\r');
                self.irregularities.text_after_quotes |= !may_follow;
            } else if at == opens_at || (self.text[at - 1] == delimiter && at - 1 != escaped_at) {
                self.in_quotes = true;
            } else {
                self.in_quotes = self.follows_padding(at, escaped_at);
                self.irregularities.quote_in_bare_field |= !self.in_quotes;
            }
        }
    }
}

impl<S: Simd> Rows<'_, S> {
    /// Whether there are only spaces between the start of a field and `at`.
    #[cold]
    fn follows_padding(&self, at: usize, escaped_at: usize) -> bool {
        let before = &self.text[self.start..at];
        let is_text = |&byte: &u8| byte != b' ' || byte == self.syntax.delimiter;
        before.iter().rposition(is_text).is_none_or(|last| {
            before[last] == self.syntax.delimiter && self.start + last != escaped_at
        })
    }
}

/// Picks the line ends that are outside quotes, and stops at a block with an irregular quote.
#[derive(Clone, Copy)]
struct RegularRowEnds {
    syntax: Syntax,
    /// All ones if the last block ended inside quotes.
    in_quotes: u64,
    /// 1 if a quote may open a field at the start of the next block.
    may_open: u64,
    /// 1 if the last block ended in a closing quote.
    has_closed: u64,
}

impl BlockPattern for RegularRowEnds {
    #[inline(always)]
    fn search<S: Simd>(&mut self, simd: S, block: &[u8; 64]) -> Option<u64> {
        let Syntax {
            delimiter,
            quote,
            line_end,
            ..
        } = self.syntax;
        let line_ends = search(simd, block, [line_end]);
        let Some(quote) = quote else {
            return Some(line_ends);
        };
        let quotes = search(simd, block, [quote]);
        if quotes | self.has_closed == 0 {
            self.may_open = u64::from(block[63] == delimiter || block[63] == line_end);
            return Some(line_ends & !self.in_quotes);
        }
        // Includes each opening quote, and no closing one.
        let inside = prefix_xor(quotes) ^ self.in_quotes;
        let opening = quotes & inside;
        let closing = quotes & !inside;
        let boundaries = quotes | line_ends | search(simd, block, [delimiter]);
        let may_open = boundaries << 1 | self.may_open;
        let after_closing = closing << 1 | self.has_closed;
        let may_follow = boundaries | search(simd, block, *b"\r");
        if (opening & !may_open) | (after_closing & !may_follow) != 0 {
            return None;
        }
        self.in_quotes = (inside >> 63).wrapping_neg();
        self.may_open = boundaries >> 63;
        self.has_closed = closing >> 63;
        Some(line_ends & !inside)
    }
}

/// Each bit of the result is the parity of the bits up to and including it.
#[inline(always)]
fn prefix_xor(mut bits: u64) -> u64 {
    for shift in [1, 2, 4, 8, 16, 32] {
        bits ^= bits << shift;
    }
    bits
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    /// Reads a text byte by byte into its whole rows.
    fn plain_rows(syntax: Syntax, text: &[u8]) -> Vec<Vec<Vec<u8>>> {
        let mut rows = Vec::new();
        let mut row = Vec::new();
        let mut field = Vec::new();
        let mut bytes = text.iter().copied().peekable();
        let mut in_quotes = false;
        let mut may_open = true;
        while let Some(byte) = bytes.next() {
            if Some(byte) == syntax.escape {
                field.extend(bytes.next());
            } else if Some(byte) == syntax.quote && in_quotes {
                in_quotes = bytes
                    .next_if_eq(&byte)
                    .inspect(|&quote| field.push(quote))
                    .is_some();
            } else if Some(byte) == syntax.quote && may_open {
                field.clear();
                in_quotes = true;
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
        fn rows_and_fields_agree_with_a_plain_reader(
            text in r#"[-,"\\ \n]{0,40}"#,
            has_quote: bool,
            has_escape: bool,
        ) {
            let syntax = Syntax {
                quote: has_quote.then_some(b'"'),
                escape: has_escape.then_some(b'\\'),
                ..Syntax::rfc_4180(b',')
            };
            let text = text.as_bytes();
            let fields = |row: Range<usize>| -> Vec<_> {
                let fields = syntax.fields(syntax.content(&text[row]));
                fields.map(|field| syntax.decoded(field)).collect()
            };
            let rows: Vec<_> = vectorized!(simd => syntax.rows(simd, text).map(fields).collect());
            prop_assert_eq!(rows, plain_rows(syntax, text));
        }

        #[test]
        fn regular_rows_may_be_followed_by_irregular_ones(
            regular in r#"((-{0,9}|"([-,\n]|""){0,70}")[,\n]){0,20}"#,
            rest in r#"[-," \n]{0,40}"#,
        ) {
            let syntax = Syntax::rfc_4180(b',');
            let text = [regular, rest].concat().into_bytes();
            let read = |syntax: Syntax| vectorized!(simd => {
                let mut rows = syntax.rows(simd, &text);
                let next = || Some((rows.next()?, rows.irregularities.any()));
                std::iter::from_fn(next).collect::<Vec<_>>()
            });
            // With an escape, even one that never occurs, rows are found a quote at a time.
            prop_assert_eq!(read(syntax), read(Syntax { escape: Some(b'\\'), ..syntax }));
        }
    }
}
