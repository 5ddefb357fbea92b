//! Scores how well a separator divides the first rows, and finds where a title ends.

use super::cells::FirstRow;
use super::trial::{SampleRow, SeparatorTrial};

#[derive(Clone, Copy)]
pub struct SeparatorFit {
    pub score: FitScore,
    /// The index of the row at which the table starts. The rows above it are a title.
    pub first_row: usize,
}

/// Greater is better. The fields are compared in order, so the strongest evidence comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct FitScore {
    quotes_enclose_fields: bool,
    has_constant_width: bool,
    /// The number of rows that are as wide as the table's first row.
    rows_of_first_width: usize,
}

impl SeparatorTrial<'_> {
    /// Returns `None` if this cannot be the separator. The header must have the columns `names`.
    pub fn fit(&self, names: &[&str], may_have_title: bool) -> Option<SeparatorFit> {
        let usual_width = self
            .rows
            .iter()
            .map(|row| row.columns)
            .max_by_key(|&width| (count_of_width(&self.rows, width), width))?;
        let first_row = if !names.is_empty() {
            self.first_row_with(names, 2)?
        } else if usual_width < 2 {
            return None;
        } else if may_have_title {
            self.first_below_title(usual_width)?
        } else {
            0
        };
        let (title, body) = self.rows.split_at(first_row);
        if names.is_empty() && !title.is_empty() {
            let divided_rows = body.iter().filter(|row| row.columns > 1).count();
            let is_mostly_divided = divided_rows * 4 >= body.len() * 3;
            // A quote that opens in the title and closes in the body shows that these rows are the
            // lines of one cell.
            let is_within_a_cell = has_irregular_row(title) && has_irregular_row(body);
            if !is_mostly_divided || is_within_a_cell {
                return None;
            }
        }
        let rows_of_first_width = count_of_width(body, body[0].columns);
        let score = FitScore {
            quotes_enclose_fields: !has_irregular_row(body),
            has_constant_width: rows_of_first_width == body.len(),
            rows_of_first_width,
        };
        Some(SeparatorFit { score, first_row })
    }

    /// The first row that is not part of a title, or `None` if the rows are really one column.
    fn first_below_title(&self, usual_width: usize) -> Option<usize> {
        let is_number = |text: &Vec<u8>| {
            str::from_utf8(text)
                .is_ok_and(|text| text.trim().parse::<f64>().is_ok_and(f64::is_finite))
        };
        let numbers = |row| self.cells(row).filter(is_number).count();
        let filled = |row| self.cells(row).filter(|text| !text.is_empty()).count();
        // Spreadsheets pad a title with separators to the width of the table.
        let is_padded_title = |row| {
            filled(row) == 1
                && self
                    .cells(row)
                    .next()
                    .is_some_and(|first| !first.is_empty())
        };
        let looks_like_header = |row| {
            numbers(row) == 0
                && filled(row) == usual_width
                && self.classify(row) != FirstRow::Record
        };
        let mut candidates =
            (0..self.rows.len()).filter(|&row| self.rows[row].columns == usual_width);
        let first = candidates.clone().next()?;
        let header = candidates
            .find(|&row| !is_padded_title(row) && (row == first || filled(row) == usual_width))
            .filter(|&row| looks_like_header(row))
            .unwrap_or(first);
        // Numbers are data, so the row above them is a header, of a ragged table or of one column.
        match header.checked_sub(1) {
            Some(above) if numbers(header) > 0 && self.rows[above].columns > 1 => Some(above),
            Some(_) if numbers(header) == usual_width => None,
            _ => Some(header),
        }
    }
}

fn count_of_width(rows: &[SampleRow], width: usize) -> usize {
    rows.iter().filter(|row| row.columns == width).count()
}

fn has_irregular_row(rows: &[SampleRow]) -> bool {
    rows.iter().any(|row| row.is_irregular)
}
