//! Notices a row that shows the inferred syntax to be wrong, however far down it is.
//!
//! The only rows examined are those with an irregular quote, or with a byte that is special in
//! another syntax. One vector search of each chunk finds those bytes.

use fearless_simd::Simd;

use super::rows::Irregularities;
use super::syntax::Syntax;
use crate::error::InputErrorKind;
use crate::error::option_name::{ESCAPE, QUOTE};
use crate::format::scan::{BlockPattern, BytePositions, search};

/// The questions about a syntax that neither the options nor the sample have answered.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct SyntaxDoubts {
    /// Whether the quote is the right one.
    pub quote: bool,
    /// Whether fields are in the other kind of quote, since the sample has no quoted field.
    pub other_quote: bool,
    /// Whether quotes mean anything, in a tab-separated table.
    pub no_quote: bool,
    /// Whether a backslash is an escape.
    pub escape: bool,
    /// The sample has rows with fewer fields than the header, so one more short row proves nothing.
    pub has_short_rows: bool,
}

/// How a row contradicts the inferred syntax.
pub struct Contradiction {
    pub kind: InputErrorKind,
    /// What is wrong and what to do, in words that follow the row's text.
    pub text: String,
}

/// The bytes of a chunk that another syntax would read differently.
pub struct SuspectBytes<'a, S: Simd> {
    positions: BytePositions<'a, S, NearBoundary>,
    text: &'a [u8],
    syntax: Syntax,
    next: usize,
}

impl<'a, S: Simd> SuspectBytes<'a, S> {
    #[inline(always)]
    pub fn new(simd: S, text: &'a [u8], syntax: Syntax, doubts: SyntaxDoubts) -> Self {
        let wanted = [
            doubts.escape.then_some(b'\\'),
            doubts.other_quote.then(|| other_quote(syntax)),
            syntax.quote.filter(|_| doubts.no_quote),
            (syntax.line_end == b'\r').then_some(b'\n'),
        ];
        let first = wanted.into_iter().flatten().next();
        let wanted = wanted.map(|byte| byte.or(first).unwrap_or(0));
        let text = if first.is_some() { text } else { &[] };
        let pattern = NearBoundary {
            wanted,
            delimiter: syntax.delimiter,
        };
        let positions = BytePositions::new(simd, text, pattern);
        let mut suspects = Self {
            positions,
            text,
            syntax,
            next: 0,
        };
        suspects.advance(0);
        suspects
    }

    /// Whether the row that ends at `end` has a suspect byte. Call this for each row in order.
    #[inline(always)]
    pub fn any_before(&mut self, end: usize) -> bool {
        let is_found = self.next < end;
        if is_found {
            self.advance(end);
        }
        is_found
    }

    #[inline(never)]
    fn advance(&mut self, from: usize) {
        let Self {
            positions,
            text,
            syntax,
            ..
        } = self;
        let is_boundary = |at: usize| {
            text.get(at)
                .is_none_or(|&byte| byte == syntax.delimiter || byte == b'\n' || byte == b'\r')
        };
        let is_suspect = |&at: &usize| match text[at] {
            _ if at < from => false,
            b'\n' => true,
            b'\\' => is_boundary(at + 1),
            _ => is_boundary(at + 1) || is_boundary(at.wrapping_sub(1)),
        };
        self.next = positions.find(is_suspect).unwrap_or(usize::MAX);
    }
}

/// Picks the `wanted` bytes that may start or end a field. This skips most apostrophes.
#[derive(Clone, Copy)]
struct NearBoundary {
    wanted: [u8; 4],
    delimiter: u8,
}

impl BlockPattern for NearBoundary {
    #[inline(always)]
    fn search<S: Simd>(&mut self, simd: S, block: &[u8; 64]) -> Option<u64> {
        const BLOCK_EDGES: u64 = 1 | 1 << 63;
        let wanted = search(simd, block, self.wanted);
        if wanted == 0 {
            return Some(0);
        }
        // The last block is padded with zeros.
        let boundaries = search(simd, block, [self.delimiter, b'\n', b'\r', 0]);
        Some(wanted & (boundaries | boundaries << 1 | boundaries >> 1 | BLOCK_EDGES))
    }
}

fn other_quote(syntax: Syntax) -> u8 {
    if syntax.quote == Some(b'\'') {
        b'"'
    } else {
        b'\''
    }
}

/// Whether a quoted field is plain words, which only a writer that quotes all text would quote.
pub fn has_needless_quotes(syntax: Syntax, field: &[u8]) -> bool {
    let [_, inner @ .., _] = syntax.unpadded(field) else {
        return false;
    };
    let is_plain =
        |byte: &u8| byte.is_ascii_alphanumeric() || !byte.is_ascii() || b" .-_@/:!?".contains(byte);
    !inner.is_empty() && inner.trim_ascii() == inner && inner.iter().all(is_plain)
}

impl SyntaxDoubts {
    /// Checks a row's `content` against the syntaxes that are still possible.
    #[cold]
    pub fn contradiction(
        self,
        syntax: Syntax,
        columns: usize,
        content: &[u8],
        irregular: Irregularities,
    ) -> Option<Contradiction> {
        if syntax.line_end == b'\r' && syntax.has_bare_lf(content) {
            return Some(Contradiction {
                kind: InputErrorKind::Malformed,
                text: "has an LF, but the rows above end in a lone CR; \
                       give the file one kind of line end"
                    .into(),
            });
        }
        let fields = syntax.fields(content);
        let width = fields.clone().count();
        let is_wide = width > columns;
        let is_short = width < columns && !self.has_short_rows;
        let spans_lines = content.contains(&syntax.line_end);
        let is_narrower_under = |other: Syntax| is_wide && other.fields(content).count() < width;

        let escaped = Syntax {
            escape: Some(b'\\'),
            ..syntax
        };
        let last_backslashes = content.iter().rev().take_while(|&&byte| byte == b'\\');
        let ends_in_escape = last_backslashes.count() % 2 == 1;
        let has_escaped_quote = irregular.any()
            && syntax
                .quote
                .is_some_and(|quote| content.windows(2).any(|pair| pair == [b'\\', quote]));
        let other = other_quote(syntax);
        let closes_other_quote = |field: &[u8]| field.last() == Some(&other) && field[0] != other;
        let other_quoted = Syntax {
            quote: Some(other),
            ..syntax
        };
        let unquoted = Syntax {
            quote: None,
            ..syntax
        };
        let could_be_several_rows = spans_lines
            && columns > 1
            && content
                .split(|&byte| byte == syntax.line_end)
                .all(|line| unquoted.fields(line).count() == columns);
        let is_needlessly_quoted =
            |field| syntax.is_quoted(field) && has_needless_quotes(syntax, field);

        let sign = if self.escape
            && (ends_in_escape || has_escaped_quote || is_narrower_under(escaped))
        {
            "a backslash that may be an escape"
        } else if self.quote && irregular.any() && (is_wide || is_short || spans_lines) {
            "quotes that do not enclose its fields"
        } else if self.other_quote
            && (is_narrower_under(other_quoted)
                || (is_short && fields.clone().any(closes_other_quote)))
        {
            "another kind of quote"
        } else if self.no_quote
            && (irregular.text_after_quotes
                || could_be_several_rows
                || ((is_wide || is_short) && fields.clone().any(|field| syntax.is_quoted(field)))
                || fields.clone().any(is_needlessly_quoted))
        {
            "quotes that may be part of its text"
        } else {
            return None;
        };
        Some(Contradiction {
            kind: InputErrorKind::Ambiguous,
            text: format!(
                "has {sign}, and the first rows do not settle how to read that; \
                 say how the file was written with {} and {}",
                QUOTE.set("CHAR|none"),
                ESCAPE.set("CHAR|none")
            ),
        })
    }
}
