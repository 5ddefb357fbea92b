//! Chooses a table's quote, escape and line end from a sample, once a delimiter is given.
//!
//! Each candidate reads the whole sample. The usual one stands unless another reads it without an
//! irregular quote, and with fewer bytes in rows of an odd width.

use std::collections::BTreeMap;

use super::TableOptions;
use super::check::{Doubts, has_needless_quotes};
use super::syntax::Syntax;
use crate::sys::vectorized;

/// What reading the sample with one syntax shows.
#[derive(Clone, Copy)]
struct Evidence {
    syntax: Syntax,
    irregular_rows: usize,
    /// In rows that are irregular, or not of the usual width.
    defective_bytes: usize,
    has_quoted_fields: bool,
    has_needless_quotes: bool,
    /// Its writer seems to quote all text, and not only what needs it.
    quotes_all_text: bool,
    /// A quoted field has a quote in it, doubled or escaped, as only a writer would do it.
    has_inner_quotes: bool,
}

/// Also returns what the sample leaves open. `preferred` wins a tie.
pub fn choose(
    sample: &[u8],
    at_end: bool,
    delimiter: u8,
    options: &TableOptions,
    preferred: Option<Syntax>,
) -> (Syntax, Doubts) {
    let has = |byte| memchr::memchr(byte, sample).is_some();
    let may_be_unquoted = options.tabs_may_be_unquoted && delimiter == b'\t';
    let starts_a_field =
        |at: usize| at == 0 || [delimiter, b' ', b'\n', b'\r'].contains(&sample[at - 1]);
    let mut quotes = vec![options.quote.or_inferred(Some(b'"'))];
    if options.quote.is_inferred() {
        if memchr::memchr_iter(b'\'', sample).any(starts_a_field) {
            quotes.push(Some(b'\''));
        }
        if may_be_unquoted && has(b'"') {
            quotes.push(None);
        }
    }
    let mut escapes = vec![options.escape.or_inferred(None)];
    if options.escape.is_inferred() && has(b'\\') {
        escapes.push(Some(b'\\'));
    }

    let usual = Syntax {
        quote: quotes[0],
        ..Syntax::rfc_4180(delimiter)
    };
    let line_end = line_end(sample, usual);
    let syntax = |quote: Option<u8>, escape: Option<u8>| Syntax {
        quote,
        escape: escape.filter(|_| escape != quote),
        line_end,
        ..usual
    };
    let is_used = |quote| memchr::memchr_iter(quote, sample).any(starts_a_field);
    let is_plausible = |other: &Syntax| {
        let has_other_quote = other.quote.is_some_and(|quote| !is_used(quote)) && is_used(b'"');
        other.delimiter == delimiter
            && !has_other_quote
            && !(other.escape.is_some() && has_plain_backslash(sample))
    };
    let preferred = preferred.filter(is_plausible);
    let mut candidates: Vec<_> = preferred
        .map(|other| syntax(other.quote, other.escape))
        .into_iter()
        .collect();
    for &quote in &quotes {
        candidates.extend(escapes.iter().map(|&escape| syntax(quote, escape)));
    }
    candidates.dedup();
    let all: Vec<_> = candidates
        .into_iter()
        .map(|syntax| examine(sample, at_end, syntax))
        .collect();
    let best = all.iter().fold(
        &all[0],
        |best, other| if other.beats(best) { other } else { best },
    );

    let is_beaten = |is_rival: &dyn Fn(Syntax) -> bool| {
        let mut rivals = all.iter().filter(|other| is_rival(other.syntax)).peekable();
        rivals.peek().is_some() && rivals.all(|rival| rival.defective_bytes > best.defective_bytes)
    };
    let doubts_quote = options.quote.is_inferred() && best.syntax.quote.is_some();
    let doubts = Doubts {
        quote: doubts_quote,
        other_quote: doubts_quote && !best.has_quoted_fields,
        no_quote: doubts_quote
            && may_be_unquoted
            && !best.is_surely_quoted()
            && !is_beaten(&|other| other.quote.is_none()),
        escape: options.escape.is_inferred()
            && best.syntax.escape.is_none()
            && !is_beaten(&|other| other.escape.is_some())
            && !has_plain_backslash(sample),
        has_short_rows: false,
    };
    (best.syntax, doubts)
}

/// A lone CR if some rows end in that and none in an LF, apart from the last.
fn line_end(sample: &[u8], syntax: Syntax) -> u8 {
    let sample = sample.trim_ascii_end();
    if memchr::memchr(b'\r', sample).is_none() {
        return b'\n';
    }
    let syntax = Syntax {
        line_end: b'\r',
        ..syntax
    };
    let has_bare_lf = |row| {
        syntax
            .fields(row)
            .any(|field| !syntax.is_quoted(field) && field.contains(&b'\n'))
    };
    let (mut end, mut rows) = (0, syntax.rows(fearless_simd::Fallback::new(), sample));
    for row in rows.by_ref() {
        end = row.end;
        if has_bare_lf(&sample[row]) {
            return b'\n';
        }
    }
    if end == 0 || has_bare_lf(&sample[end..]) {
        b'\n'
    } else {
        b'\r'
    }
}

/// Whether a backslash comes before a letter that no writer escapes, as in `C:\Users`.
fn has_plain_backslash(sample: &[u8]) -> bool {
    let mut rest = sample;
    while let Some(at) = memchr::memchr(b'\\', rest) {
        if rest
            .get(at + 1)
            .is_some_and(|next| next.is_ascii_alphabetic() && !b"bfnrtuvNZ".contains(next))
        {
            return true;
        }
        rest = rest.get(at + 2..).unwrap_or_default();
    }
    false
}

fn examine(sample: &[u8], at_end: bool, syntax: Syntax) -> Evidence {
    let mut evidence = Evidence {
        syntax,
        irregular_rows: 0,
        defective_bytes: 0,
        has_quoted_fields: false,
        has_needless_quotes: false,
        quotes_all_text: false,
        has_inner_quotes: false,
    };
    // For each width, the number of regular rows and their bytes.
    let mut widths = BTreeMap::<usize, (usize, usize)>::new();
    let (mut start, mut has_bare_text) = (0, false);
    vectorized!(simd => {
        let mut rows = syntax.rows(simd, sample);
        while start < sample.len() {
            let Some(row) = rows.next().or(at_end.then_some(start..sample.len())) else {
                // The sample may end within a cell, but many lines there are a sign of a stray quote.
                let lines = sample[start..].splitn(3, |&byte| byte == syntax.line_end);
                evidence.defective_bytes += lines.skip(2).map(<[u8]>::len).sum::<usize>();
                break;
            };
            start = row.end;
            let content = syntax.content(&sample[row.clone()]);
            if rows.in_quotes || rows.irregularities.any() {
                evidence.irregular_rows += 1;
                evidence.defective_bytes += row.len();
            } else if !syntax.is_blank(content) {
                let (mut width, mut quoted) = (0, 0);
                for field in syntax.fields(content) {
                    width += 1;
                    if syntax.is_quoted(field) {
                        quoted += 1;
                        evidence.has_inner_quotes |= field.iter().filter(|&&byte| Some(byte) == syntax.quote).count() > 2;
                        evidence.has_needless_quotes |= has_needless_quotes(syntax, field);
                    }
                    has_bare_text |= field.first().is_some_and(|byte| byte.is_ascii_alphabetic() || !byte.is_ascii());
                }
                evidence.has_quoted_fields |= quoted > 0;
                evidence.quotes_all_text |= widths.is_empty() && quoted == width;
                let (count, bytes) = widths.entry(width).or_default();
                (*count, *bytes) = (*count + 1, *bytes + row.len());
            }
        }
    });
    let usual_bytes = widths.values().max().map_or(0, |&(_, bytes)| bytes);
    evidence.defective_bytes +=
        widths.values().map(|&(_, bytes)| bytes).sum::<usize>() - usual_bytes;
    evidence.quotes_all_text |= evidence.has_quoted_fields && !has_bare_text;
    evidence
}

impl Evidence {
    fn is_surely_quoted(&self) -> bool {
        self.quotes_all_text || (self.has_inner_quotes && self.irregular_rows == 0)
    }

    fn beats(&self, best: &Self) -> bool {
        if self.irregular_rows > 0 || self.defective_bytes != best.defective_bytes {
            return self.irregular_rows == 0 && self.defective_bytes < best.defective_bytes;
        }
        // Both divide the rows equally well. Taking quotes for text merges no two values, so that
        // is right unless they are used as a writer would.
        match self.syntax.quote {
            _ if self.syntax.quote == best.syntax.quote => false,
            Some(_) => self.quotes_all_text && !best.has_quoted_fields,
            None => best.has_needless_quotes && !best.is_surely_quoted(),
        }
    }
}
