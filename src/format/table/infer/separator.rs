//! Chooses a table's separator, and with it the row at which the table starts.

use super::sample::TableSample;
use super::trial::{ROWS_EXAMINED, SeparatorTrial};
use crate::error::option_name::{DELIMITER, KEYS};
use crate::error::{InputErrorKind, Result, quoted};
use crate::format::table::syntax::{NO_DELIMITER, SEPARATORS};

/// Returns the winning trial and the index of the table's first row, or `None` if more of the
/// input is needed.
pub fn choose_separator<'a>(
    sample: &TableSample<'a>,
) -> Result<Option<(SeparatorTrial<'a>, usize)>> {
    let head = sample.head;
    let options = sample.options;
    let names = &sample.key_names[..];

    // Named keys show whether a `.tsv` file without a tab has another separator.
    let default = options
        .default_delimiter
        .filter(|byte| names.is_empty() || head.bytes.contains(byte));
    let given = options.delimiter.or(sample.declared_separator).or(default);
    let separators = given.as_ref().map_or(&SEPARATORS[..], std::slice::from_ref);
    let mut trials: Vec<_> = separators
        .iter()
        .filter(|&&byte| memchr::memchr(byte, head.bytes).is_some())
        .map(|&delimiter| SeparatorTrial::new(sample, delimiter))
        .collect();

    // A live pipe need not wait for more rows once only one separator gives the named columns.
    let fitting = trials
        .iter()
        .filter(|trial| trial.fit(names, true).is_some());
    let is_decided = !names.is_empty() && fitting.count() == 1;
    // Without a header, the first row is a record, and may be as long as any record.
    let needs_a_row = options.header == Some(false) && !head.at_end;
    let has_enough_rows = |trial: &SeparatorTrial| match trial.rows.len() {
        0 if needs_a_row => false,
        rows => rows >= ROWS_EXAMINED || head.is_final() || is_decided,
    };
    if !trials.iter().all(has_enough_rows) {
        return Ok(None);
    }

    let (trial, first) = if let Some(best) = take_best(sample, &mut trials, names)? {
        best
    } else {
        // Without a separator that fits, there is one column.
        let delimiter = given.or(options.default_delimiter).unwrap_or(NO_DELIMITER);
        let one_column = SeparatorTrial::new(sample, delimiter);
        if !has_enough_rows(&one_column) {
            return Ok(None);
        }
        match one_column.first_row_with(names, 1) {
            Some(first) => (one_column, first),
            // The names are wrong. Find the header anyway, so that the error can list its columns.
            None => take_best(sample, &mut trials, &[])?.unwrap_or((one_column, 0)),
        }
    };

    if names.is_empty() && given.is_none() && could_be_prose(&trial, first) {
        let separator = quoted(&[trial.syntax.delimiter]);
        let problem = format!(
            "it could be a table under a title, or one column with {separator} in its values; \
             say {} for the first, or name the column with {KEYS}",
            DELIMITER.set(&separator)
        );
        return Err(InputErrorKind::Ambiguous.at(head.name, problem));
    }
    Ok(Some((trial, first)))
}

/// Removes the trial that fits best, and returns it with the index of the table's first row.
/// A tie is an error.
fn take_best<'a>(
    sample: &TableSample,
    trials: &mut Vec<SeparatorTrial<'a>>,
    names: &[&str],
) -> Result<Option<(SeparatorTrial<'a>, usize)>> {
    let may_have_title = sample.options.header != Some(false);
    let mut fits: Vec<_> = trials
        .iter()
        .enumerate()
        .filter_map(|(index, trial)| Some((index, trial.fit(names, may_have_title)?)))
        .collect();
    fits.sort_by_key(|(_, fit)| fit.score);
    if let [.., (one, one_fit), (other, other_fit)] = fits[..]
        && one_fit.score == other_fit.score
    {
        let [one, other] = [one, other].map(|index| quoted(&[trials[index].syntax.delimiter]));
        let problem = format!("its separator could be {one} or {other}; name it with {DELIMITER}");
        return Err(InputErrorKind::Ambiguous.at(sample.head.name, problem));
    }
    Ok(fits
        .pop()
        .map(|(index, fit)| (trials.swap_remove(index), fit.first_row)))
}

/// Whether the row `first` looks like `Lee, Ann` below a row of one column.
fn could_be_prose(trial: &SeparatorTrial, first: usize) -> bool {
    first > 0 && trial.rows[first - 1].columns == 1 && trial.is_padded(first)
}
