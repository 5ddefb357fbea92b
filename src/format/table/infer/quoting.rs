//! Chooses a table's quote, escape and line end from a sample, once a delimiter is given.
//!
//! The whole sample is read with each candidate syntax. The usual syntax wins unless another reads
//! the sample without an irregular quote, and with fewer bytes in rows of an unusual width.

use std::collections::BTreeMap;

use crate::format::table::check::{SyntaxDoubts, has_needless_quotes};
use crate::format::table::options::TableOptions;
use crate::format::table::syntax::Syntax;
use crate::sys::vectorized;

/// What reading the sample with one syntax shows.
#[derive(Clone, Copy)]
struct QuotingEvidence {
    syntax: Syntax,
    irregular_rows: usize,
    /// The bytes in rows that are irregular, or not of the usual width.
    defective_bytes: usize,
    has_quoted_fields: bool,
    has_needless_quotes: bool,
    /// The program that wrote the table seems to quote all text, whether or not that is needed.
    quotes_all_text: bool,
    /// A quoted field contains a doubled or escaped quote, which only a CSV writer would produce.
    has_inner_quotes: bool,
}

/// Returns the best syntax, and the questions that the sample leaves open. `preferred` wins a tie.
pub fn choose_quoting(
    sample: &[u8],
    at_end: bool,
    delimiter: u8,
    options: &TableOptions,
    preferred: Option<Syntax>,
) -> (Syntax, SyntaxDoubts) {
    let may_be_unquoted = options.tabs_may_be_unquoted && delimiter == b'\t';
    let all: Vec<_> = candidates(sample, delimiter, options, may_be_unquoted, preferred)
        .into_iter()
        .map(|syntax| examine(sample, at_end, syntax))
        .collect();
    let mut best = &all[0];
    for other in &all[1..] {
        if other.beats(best) {
            best = other;
        }
    }

    let is_ruled_out = |is_rival: &dyn Fn(Syntax) -> bool| {
        let mut rivals = all.iter().filter(|other| is_rival(other.syntax)).peekable();
        rivals.peek().is_some() && rivals.all(|rival| rival.defective_bytes > best.defective_bytes)
    };
    let doubts_quote = options.quote.is_inferred() && best.syntax.quote.is_some();
    let doubts = SyntaxDoubts {
        quote: doubts_quote,
        other_quote: doubts_quote && !best.has_quoted_fields,
        no_quote: doubts_quote
            && may_be_unquoted
            && !best.is_surely_quoted()
            && !is_ruled_out(&|other| other.quote.is_none()),
        escape: options.escape.is_inferred()
            && best.syntax.escape.is_none()
            && !is_ruled_out(&|other| other.escape.is_some())
            && !has_plain_backslash(sample),
        has_short_rows: false,
    };
    (best.syntax, doubts)
}

/// The syntaxes that the options and the sample allow, with the one that wins a tie first.
fn candidates(
    sample: &[u8],
    delimiter: u8,
    options: &TableOptions,
    may_be_unquoted: bool,
    preferred: Option<Syntax>,
) -> Vec<Syntax> {
    let contains = |byte| memchr::memchr(byte, sample).is_some();
    let starts_a_field = |quote| {
        memchr::memchr_iter(quote, sample)
            .any(|at| at == 0 || [delimiter, b' ', b'\n', b'\r'].contains(&sample[at - 1]))
    };
    let mut quotes = vec![options.quote.or_inferred(Some(b'"'))];
    if options.quote.is_inferred() {
        if starts_a_field(b'\'') {
            quotes.push(Some(b'\''));
        }
        if may_be_unquoted && contains(b'"') {
            quotes.push(None);
        }
    }
    let mut escapes = vec![options.escape.or_inferred(None)];
    if options.escape.is_inferred() && contains(b'\\') {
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
    let mut candidates = Vec::new();
    if let Some(preferred) = preferred {
        let has_other_quote =
            preferred.quote.is_some_and(|quote| !starts_a_field(quote)) && starts_a_field(b'"');
        let has_wrong_escape = preferred.escape.is_some() && has_plain_backslash(sample);
        if preferred.delimiter == delimiter && !has_other_quote && !has_wrong_escape {
            candidates.push(syntax(preferred.quote, preferred.escape));
        }
    }
    for &quote in &quotes {
        candidates.extend(escapes.iter().map(|&escape| syntax(quote, escape)));
    }
    candidates.dedup();
    candidates
}

/// CR if some rows end in a lone CR and no row but the last ends in an LF. Otherwise LF.
fn line_end(sample: &[u8], syntax: Syntax) -> u8 {
    let sample = sample.trim_ascii_end();
    if memchr::memchr(b'\r', sample).is_none() {
        return b'\n';
    }
    let syntax = Syntax {
        line_end: b'\r',
        ..syntax
    };

    let mut end = 0;
    for row in syntax.rows(fearless_simd::Fallback::new(), sample) {
        end = row.end;
        if syntax.has_bare_lf(&sample[row]) {
            return b'\n';
        }
    }
    if end == 0 || syntax.has_bare_lf(&sample[end..]) {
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

fn examine(sample: &[u8], at_end: bool, syntax: Syntax) -> QuotingEvidence {
    let mut evidence = QuotingEvidence {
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
    let mut start = 0;
    let mut has_bare_text = false;
    vectorized!(simd => {
        let mut rows = syntax.rows(simd, sample);
        while start < sample.len() {
            let Some(row) = rows.next().or(at_end.then_some(start..sample.len())) else {
                // The sample may end within a cell, but many lines there suggest a stray quote.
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
                let mut width = 0;
                let mut quoted = 0;
                for field in syntax.fields(content) {
                    width += 1;
                    if syntax.is_quoted(field) {
                        quoted += 1;
                        let quotes = field.iter().filter(|&&byte| Some(byte) == syntax.quote);
                        evidence.has_inner_quotes |= quotes.count() > 2;
                        evidence.has_needless_quotes |= has_needless_quotes(syntax, field);
                    }
                    let is_letter = |byte: &u8| byte.is_ascii_alphabetic() || !byte.is_ascii();
                    has_bare_text |= field.first().is_some_and(is_letter);
                }
                evidence.has_quoted_fields |= quoted > 0;
                evidence.quotes_all_text |= widths.is_empty() && quoted == width;
                let (count, bytes) = widths.entry(width).or_default();
                *count += 1;
                *bytes += row.len();
            }
        }
    });
    let usual_bytes = widths.values().max().map_or(0, |&(_, bytes)| bytes);
    evidence.defective_bytes +=
        widths.values().map(|&(_, bytes)| bytes).sum::<usize>() - usual_bytes;
    evidence.quotes_all_text |= evidence.has_quoted_fields && !has_bare_text;
    evidence
}

impl QuotingEvidence {
    fn is_surely_quoted(&self) -> bool {
        self.quotes_all_text || (self.has_inner_quotes && self.irregular_rows == 0)
    }

    fn beats(&self, best: &Self) -> bool {
        if self.irregular_rows > 0 || self.defective_bytes != best.defective_bytes {
            return self.irregular_rows == 0 && self.defective_bytes < best.defective_bytes;
        }
        if self.syntax.quote == best.syntax.quote {
            return false;
        }
        // Both divide the rows equally well. Reading quotes as text cannot merge two values, so
        // that is the safe choice unless the quotes are used as a CSV writer would use them.
        match self.syntax.quote {
            Some(_) => self.quotes_all_text && !best.has_quoted_fields,
            None => best.has_needless_quotes && !best.is_surely_quoted(),
        }
    }
}
