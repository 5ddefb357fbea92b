//! The first rows of a table, as one separator would divide them.

use std::ops::Range;

use super::cells::{FirstRow, classify_first_row};
use super::quoting::choose_quoting;
use super::sample::TableSample;
use crate::format::table::check::SyntaxDoubts;
use crate::format::table::header::loose_name;
use crate::format::table::syntax::Syntax;
use crate::sys::vectorized;

/// The separator and the header are inferred from this many rows.
pub const ROWS_EXAMINED: usize = 20;

/// The methods take rows by their index in `rows`.
pub struct SeparatorTrial<'a> {
    pub syntax: Syntax,
    pub doubts: SyntaxDoubts,
    /// Without blank rows and comments, except for a comment that is the header.
    pub rows: Vec<SampleRow<'a>>,
}

pub struct SampleRow<'a> {
    /// The row without its line end.
    pub content: &'a [u8],
    pub columns: usize,
    /// The row has a quote where RFC 4180 allows none.
    pub is_irregular: bool,
    /// Where the row is in the input, with its line end.
    pub range: Range<usize>,
}

impl<'a> SampleRow<'a> {
    /// Returns `None` if the row is blank.
    fn new(
        syntax: Syntax,
        text: &'a [u8],
        range: Range<usize>,
        is_irregular: bool,
    ) -> Option<Self> {
        let content = syntax.content(&text[range.clone()]);
        let columns = syntax.fields(content).count();
        (!syntax.is_blank(content)).then_some(Self {
            content,
            columns,
            is_irregular,
            range,
        })
    }
}

impl<'a> SeparatorTrial<'a> {
    pub fn new(sample: &TableSample<'a>, delimiter: u8) -> Self {
        let bytes = sample.head.bytes;
        let at_end = sample.head.at_end;
        let offset = sample.rows_start;
        let text = &bytes[offset..];
        let (syntax, doubts) =
            choose_quoting(text, at_end, delimiter, sample.options, sample.preferred);
        let mut trial = Self {
            syntax,
            doubts,
            rows: Vec::new(),
        };
        vectorized!(simd => {
            let mut rows = syntax.rows(simd, text);
            let mut start = 0;
            while trial.rows.len() < ROWS_EXAMINED && start < text.len() {
                let row = match rows.next() {
                    Some(row) => row,
                    None if at_end && !rows.in_quotes => start..text.len(),
                    None => break,
                };
                start = row.end;
                let range = offset + row.start..offset + row.end;
                trial.rows.extend(SampleRow::new(syntax, bytes, range, rows.irregularities.any()));
            }
        });
        if let Some(comment) =
            SampleRow::new(syntax, bytes, sample.last_comment_start..offset, false)
        {
            trial.rows.insert(0, comment);
            if !trial.starts_with_commented_header(&sample.key_names) {
                trial.rows.remove(0);
            }
        }
        trial
    }

    /// Whether the first row, a `#` line, names the columns, as `#CHROM` does in a VCF file.
    fn starts_with_commented_header(&self, names: &[&str]) -> bool {
        if !names.is_empty() {
            return self.has_names(0, names) && !(self.rows.len() > 1 && self.has_names(1, names));
        }
        let [comment, next, ..] = &self.rows[..] else {
            return false;
        };
        let is_prose = comment.content.starts_with(b"# ") || comment.content.starts_with(b"##");
        comment.columns == next.columns && !is_prose && self.classify(1) != FirstRow::Header
    }

    /// The decoded fields of a row.
    pub fn cells(&self, row: usize) -> impl Iterator<Item = Vec<u8>> {
        self.syntax
            .fields(self.rows[row].content)
            .map(|field| self.syntax.decoded(field))
    }

    /// Whether `row` looks like a header of the rows below it.
    pub fn classify(&self, row: usize) -> FirstRow {
        let rows: Vec<_> = self.rows[row..].iter().map(|row| row.content).collect();
        classify_first_row(self.syntax, &rows)
    }

    /// The number of columns in the widest row from `first` on.
    pub fn max_columns(&self, first: usize) -> usize {
        self.rows[first..]
            .iter()
            .map(|row| row.columns)
            .max()
            .unwrap_or(0)
    }

    /// The first two columns that `name` could mean: the exact matches or, if none, the loose ones.
    pub fn columns_named(&self, row: usize, name: &str) -> Vec<usize> {
        let matching = |matches: &dyn Fn(&[u8]) -> bool| -> Vec<usize> {
            let named = self
                .cells(row)
                .enumerate()
                .filter(|(_, text)| matches(text));
            named.map(|(column, _)| column).take(2).collect()
        };
        let exact = matching(&|text| text == name.as_bytes());
        if !exact.is_empty() {
            return exact;
        }
        let name = loose_name(name.as_bytes());
        matching(&|text| loose_name(text) == name)
    }

    pub fn has_names(&self, row: usize, names: &[&str]) -> bool {
        names
            .iter()
            .all(|name| !self.columns_named(row, name).is_empty())
    }

    pub fn first_row_with(&self, names: &[&str], min_columns: usize) -> Option<usize> {
        (0..self.rows.len())
            .find(|&row| self.rows[row].columns >= min_columns && self.has_names(row, names))
    }

    /// Whether a space follows every separator from the row `first` on.
    pub fn is_padded(&self, first: usize) -> bool {
        let later_fields = |row: &SampleRow<'a>| self.syntax.fields(row.content).skip(1);
        let is_spaced =
            |row| later_fields(row).all(|field| field.is_empty() || field.starts_with(b" "));
        let has_text = later_fields(&self.rows[first]).any(|field| !field.trim_ascii().is_empty());
        has_text && self.rows[first..].iter().all(is_spaced)
    }
}
