//! Finds the column that a key field's name or number means.

use super::sample::TableSample;
use super::trial::{SampleRow, SeparatorTrial};
use crate::error::option_name::{ENCODING, KEYS, OTHER_ENCODING, OTHER_KEYS};
use crate::error::{Error, InputErrorKind, Result, quoted};

const MAX_LISTED_COLUMNS: usize = 50;

/// The column of `key`, numbered from 0. `header` is the index of the header among the trial's
/// rows. A name wins over a number.
pub fn key_column(
    sample: &TableSample,
    trial: &SeparatorTrial,
    header: Option<usize>,
    max_columns: usize,
    key: &str,
) -> Result<usize> {
    let shown = quoted(key.as_bytes());
    let ambiguous = |problem| Err(InputErrorKind::Ambiguous.at(sample.head.name, problem));
    if let Some(header) = header {
        match trial.columns_named(header, key)[..] {
            [] => {}
            [_] if has_row_names(trial, header) => {
                return ambiguous(format!(
                    "its rows have one field more than its header, \
                     as if they started with R's row names; give {shown} by its number in the rows"
                ));
            }
            [column] => return Ok(column),
            [one, other, ..] => {
                return ambiguous(format!(
                    "columns {} and {} are both called {shown}; give the key by its number",
                    one + 1,
                    other + 1
                ));
            }
        }
    }
    // A side file may be a list of bare values, whatever the key is called.
    let is_list = sample.options.role.is_side()
        && header.is_none()
        && max_columns == 1
        && sample.keys.len() == 1;
    match key.parse::<usize>() {
        Ok(number) if (1..=max_columns).contains(&number) => Ok(number - 1),
        Err(_) if is_list => Ok(0),
        _ => Err(missing_column(sample, trial, header, max_columns, &shown)),
    }
}

fn missing_column(
    sample: &TableSample,
    trial: &SeparatorTrial,
    header: Option<usize>,
    max_columns: usize,
    quoted_key: &str,
) -> Error {
    let is_side = sample.options.role.is_side();
    let keys = if is_side { OTHER_KEYS } else { KEYS };
    let encoding = if is_side { OTHER_ENCODING } else { ENCODING };
    let advice = if let Some(header) = header {
        let names = trial.cells(header).take(MAX_LISTED_COLUMNS);
        let names: Vec<_> = names.map(|name| quoted(&name)).collect();
        let hint = if str::from_utf8(trial.rows[header].content).is_ok() {
            format!("give {keys} one of these, or a number if it has no header")
        } else {
            format!("they are not UTF-8, so name the file's encoding with {encoding}")
        };
        format!("its columns are {}; {hint}", names.join(", "))
    } else {
        format!("without a header the columns are 1 to {max_columns}, so give {keys} a number")
    };
    let problem = format!("it has no column {quoted_key}; {advice}");
    InputErrorKind::MissingField.at(sample.head.name, problem)
}

/// Whether every row has one more field than the header, and not just a trailing separator.
fn has_row_names(trial: &SeparatorTrial, header: usize) -> bool {
    let columns = trial.rows[header].columns;
    let below = &trial.rows[header + 1..];
    let ends_in_text = |row: &SampleRow| {
        let last = trial.syntax.fields(row.content).last();
        last.is_some_and(|last| !last.trim_ascii().is_empty())
    };
    below.len() > 1
        && below.iter().all(|row| row.columns == columns + 1)
        && below.iter().any(ends_in_text)
}
