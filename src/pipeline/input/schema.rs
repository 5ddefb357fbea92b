//! The columns of a job on tables, and how each table's own columns map to them.

use crate::error::option_name::{DELIMITER, HEADER, KEYS, NO_HEADER, OTHER_KEYS, UNION_COLUMNS};
use crate::error::{Error, InputErrorKind, Result, quoted};
use crate::format::table::{
    ColumnOrder, HeaderRow, MAX_MATCHED_COLUMNS, OwnedHeader, Syntax, Table,
};

/// The columns of the first input that has rows. With `union_columns`, those of all inputs.
pub struct Schema {
    /// The number of that first input.
    pub input: usize,
    input_name: String,
    pub syntax: Syntax,
    /// Nothing in that input has shown whether it uses quoting.
    pub may_be_unquoted: bool,
    pub header: Option<OwnedHeader>,
    pub columns: usize,
    key_columns: Vec<usize>,
    is_union: bool,
}

/// How a table's header differs from the schema's.
#[derive(Default)]
struct HeaderDiff {
    /// `None` if both have the same columns in the same order.
    order: Option<ColumnOrder>,
    /// The columns that only the schema has.
    missing: Vec<Vec<u8>>,
    /// The columns that only the table has.
    extra: Vec<Vec<u8>>,
}

impl Schema {
    /// `later_columns` are those of the later inputs, for a job with `union_columns`.
    pub fn new(
        input: usize,
        name: &str,
        table: &Table,
        later_columns: Option<&OwnedHeader>,
    ) -> Result<Self> {
        let mut header = table.owned_header();
        if let (Some(header), Some(later)) = (&mut header, later_columns) {
            join_headers(header, later.as_header(), name)?;
        }
        Ok(Self {
            input,
            input_name: name.into(),
            syntax: header.as_ref().map_or(table.syntax, |header| header.syntax),
            may_be_unquoted: table.may_be_unquoted(),
            columns: header
                .as_ref()
                .map_or(table.columns, |header| header.as_header().columns()),
            header,
            key_columns: table.key_columns.clone(),
            is_union: later_columns.is_some(),
        })
    }

    /// Maps an input's columns to the schema's, or refuses the input.
    pub fn map_input(&self, table: &mut Table, name: &str) -> Result<()> {
        let Some(diff) = self.diff(table, name)? else {
            return self.check_input_by_position(table, name);
        };
        if !self.accepts(&diff) {
            let is_non_ascii = |names: &[Vec<u8>]| names.iter().any(|name| !name.is_ascii());
            let advice = if is_non_ascii(&diff.extra) && is_non_ascii(&diff.missing) {
                format!(
                    "if the two are in different encodings, convert one with `iconv`; \
                     otherwise say {UNION_COLUMNS} to keep all columns"
                )
            } else {
                format!(
                    "say {UNION_COLUMNS} to keep all columns, or {NO_HEADER} if these are records"
                )
            };
            return Err(self.mismatch(&diff, name, &advice));
        }
        // Inputs with equal headers share one copy.
        if let Some(header) = &self.header
            && table.header.as_ref() == Some(&header.row)
        {
            table.header = Some(header.row.clone());
        }
        self.reorder(table, diff.order);
        Ok(())
    }

    /// For an input whose columns cannot be matched by name, since a header is missing.
    fn check_input_by_position(&self, table: &Table, name: &str) -> Result<()> {
        if table.header.is_some() {
            let problem = format!(
                "it seems to have a header, and {} none; say {HEADER} or {NO_HEADER}",
                self.input_name
            );
            return Err(InputErrorKind::Ambiguous.at(name, problem));
        }
        // The rows of tables without headers may differ in width.
        if self.header.is_none() && table.syntax.delimiter == self.syntax.delimiter {
            return Ok(());
        }
        // The `split` command leaves a header on its first part only.
        let advice = format!("give both the same columns, or name the separator with {DELIMITER}");
        self.check_column_count(table, name, &advice)
    }

    /// Maps the columns of a side file that has the inputs' key fields: by name if the headers
    /// match, and otherwise by position.
    pub fn map_side_file(&self, table: &mut Table, name: &str) -> Result<()> {
        let diff = match self.diff(table, name)? {
            Some(diff) if self.accepts(&diff) => {
                self.reorder(table, diff.order);
                return Ok(());
            }
            diff => diff,
        };
        // The other columns matter only if the key is the whole row.
        if !table.key_columns.is_empty() {
            return Ok(());
        }
        let advice = format!(
            "give both the same columns, \
             or name the columns to compare with {KEYS} and {OTHER_KEYS}"
        );
        match diff {
            // Some names match, so the columns were not meant to be matched by position.
            Some(diff) if diff.extra.len() < table.columns => {
                Err(self.mismatch(&diff, name, &advice))
            }
            _ => self.check_column_count(table, name, &advice),
        }
    }

    /// The schema's column for each column of the table to append to. `None` if they are in order.
    pub fn order_for_append(&self, table: &Table, name: &str) -> Result<Option<ColumnOrder>> {
        let advice = "append to a table with the same columns, or to a .txt list of keys";
        let Some(diff) = self.diff(table, name)? else {
            self.check_column_count(table, name, advice)?;
            return Ok(None);
        };
        if !diff.extra.is_empty() || !diff.missing.is_empty() {
            return Err(self.mismatch(&diff, name, advice));
        }
        Ok(match (diff.order, table.header(), &self.header) {
            (Some(_), Some(theirs), Some(ours)) => Some(theirs.order_in(ours.as_header())),
            _ => None,
        })
    }

    /// `None` unless both the schema and the table have a header.
    fn diff(&self, table: &Table, name: &str) -> Result<Option<HeaderDiff>> {
        let (Some(ours), Some(theirs)) = (&self.header, table.header()) else {
            return Ok(None);
        };
        let ours = ours.as_header();
        if ours.names().eq(theirs.names()) {
            return Ok(Some(HeaderDiff::default()));
        }
        check_can_match(theirs, name)?;
        check_can_match(ours, &self.input_name)?;
        let order = ours.order_in(theirs);
        let is_in_order = order
            .iter()
            .enumerate()
            .all(|(ours, &theirs)| theirs == Some(ours as u16));
        Ok(Some(HeaderDiff {
            order: (!is_in_order).then_some(order),
            missing: theirs.missing_names(ours),
            extra: ours.missing_names(theirs),
        }))
    }

    fn accepts(&self, diff: &HeaderDiff) -> bool {
        diff.extra.is_empty() && (self.is_union || diff.missing.is_empty())
    }

    fn mismatch(&self, diff: &HeaderDiff, name: &str, advice: &str) -> Error {
        let mut differences = Vec::new();
        for (verb, columns) in [("has", &diff.extra), ("lacks", &diff.missing)] {
            let shown: Vec<_> = columns.iter().take(10).map(|name| quoted(name)).collect();
            if !shown.is_empty() {
                differences.push(format!("{verb} {}", shown.join(", ")));
            }
        }
        let problem = format!(
            "its header differs from that of {}: it {}; {advice}",
            self.input_name,
            differences.join(" and ")
        );
        InputErrorKind::Mismatch.at(name, problem)
    }

    fn check_column_count(&self, table: &Table, name: &str, advice: &str) -> Result<()> {
        if table.columns == self.columns {
            return Ok(());
        }
        let problem = format!(
            "it has {} column(s), and {} has {}; {advice}",
            table.columns, self.input_name, self.columns
        );
        Err(InputErrorKind::Mismatch.at(name, problem))
    }

    /// Gives the table its `order`, and makes its key columns those that match the schema's.
    fn reorder(&self, table: &mut Table, order: Option<ColumnOrder>) {
        if let Some(order) = &order {
            for (own, &column) in table.key_columns.iter_mut().zip(&self.key_columns) {
                *own = match order.get(column) {
                    Some(&Some(place)) => place.into(),
                    // The table lacks the column, and a column past its last is always empty.
                    Some(None) => table.columns,
                    None => column,
                };
            }
        }
        table.order = order;
    }
}

/// Adds to `header` the columns that only `other` has. `name` is the file to blame for an error.
pub fn join_headers(header: &mut OwnedHeader, other: HeaderRow, name: &str) -> Result<()> {
    check_can_match(header.as_header(), name)?;
    check_can_match(other, name)?;
    header.extend(other).map_err(|_| {
        let problem = format!(
            "the columns of all inputs do not fit in one header of \
             {MAX_MATCHED_COLUMNS} columns and 512 KiB"
        );
        InputErrorKind::LimitReached.at(name, problem)
    })
}

fn check_can_match(header: HeaderRow, name: &str) -> Result<()> {
    if header.columns() <= MAX_MATCHED_COLUMNS {
        return Ok(());
    }
    let problem =
        format!("tables of over {MAX_MATCHED_COLUMNS} columns must have the very same header");
    Err(InputErrorKind::LimitReached.at(name, problem))
}
