//! The columns of a job on tables, and how each table's own relate to them.

use crate::error::{Error, Result, quoted};
use crate::format::table::{ColumnOrder, Header, MAX_MATCHED_COLUMNS, OwnedHeader, Syntax, Table};

/// Those of the first input that has rows and, under `--union-columns`, of all later ones too.
pub struct Schema {
    /// The number and name of that first input.
    pub input: usize,
    name: String,
    pub syntax: Syntax,
    /// Nothing has shown that its quotes mean anything.
    pub may_be_unquoted: bool,
    pub header: Option<OwnedHeader>,
    pub columns: usize,
    key_columns: Vec<usize>,
    is_union: bool,
}

/// How a table's header compares with the schema's.
struct Comparison {
    /// `None` if they have the same columns in the same order.
    order: Option<ColumnOrder>,
    missing: Vec<Vec<u8>>,
    extra: Vec<Vec<u8>>,
}

impl Schema {
    /// `union` has the later inputs' columns, if there are any and they are wanted.
    pub fn new(
        input: usize,
        name: &str,
        table: &Table,
        union: Option<&OwnedHeader>,
    ) -> Result<Self> {
        let mut header = table.owned_header();
        if let Some((header, later)) = header.as_mut().zip(union) {
            join_headers(header, later.as_header(), name)?;
        }
        Ok(Self {
            input,
            name: name.into(),
            syntax: header.as_ref().map_or(table.syntax, |header| header.syntax),
            may_be_unquoted: table.may_be_unquoted(),
            columns: header
                .as_ref()
                .map_or(table.columns, |header| header.as_header().columns()),
            header,
            key_columns: table.key_columns.clone(),
            is_union: union.is_some(),
        })
    }

    /// `None` unless both have a header.
    fn compare(&self, table: &Table, name: &str) -> Result<Option<Comparison>> {
        let Some((ours, theirs)) = self
            .header
            .as_ref()
            .map(OwnedHeader::as_header)
            .zip(table.header())
        else {
            return Ok(None);
        };
        if ours.names().eq(theirs.names()) {
            return Ok(Some(Comparison {
                order: None,
                missing: Vec::new(),
                extra: Vec::new(),
            }));
        }
        check_width(theirs, name)?;
        check_width(ours, &self.name)?;
        let order = ours.order_in(theirs);
        let is_same = order
            .iter()
            .enumerate()
            .all(|(ours, &theirs)| theirs == Some(ours as u16));
        Ok(Some(Comparison {
            order: (!is_same).then_some(order),
            missing: theirs.lacks(ours),
            extra: ours.lacks(theirs),
        }))
    }

    fn accepts(&self, comparison: &Comparison) -> bool {
        comparison.extra.is_empty() && (self.is_union || comparison.missing.is_empty())
    }

    fn mismatch(&self, comparison: &Comparison, name: &str, advice: &str) -> Error {
        let list = |names: &[Vec<u8>]| {
            Vec::from_iter(names.iter().take(10).map(|name| quoted(name))).join(", ")
        };
        let has =
            (!comparison.extra.is_empty()).then(|| format!("has {}", list(&comparison.extra)));
        let lacks = (!comparison.missing.is_empty())
            .then(|| format!("lacks {}", list(&comparison.missing)));
        let differences = Vec::from_iter(has.into_iter().chain(lacks)).join(" and ");
        Error::malformed(
            name,
            format!(
                "its header differs from that of {}: it {differences}; {advice}",
                self.name
            ),
        )
    }

    fn check_columns(&self, table: &Table, name: &str, advice: &str) -> Result<()> {
        if table.columns == self.columns {
            return Ok(());
        }
        Err(Error::malformed(
            name,
            format!(
                "it has {} column(s), and {} has {}; {advice}",
                table.columns, self.name, self.columns
            ),
        ))
    }

    /// Gives the table its `order`. Key numbers refer to the first input's columns, so they move too.
    fn reorder(&self, table: &mut Table, order: Option<ColumnOrder>) {
        if let Some(order) = &order {
            for (own, &column) in table.key_columns.iter_mut().zip(&self.key_columns) {
                *own = order
                    .get(column)
                    .map_or(column, |place| place.map_or(table.columns, usize::from));
            }
        }
        table.order = order;
    }

    /// Fits a main input to the schema, or refuses it.
    pub fn adopt_input(&self, table: &mut Table, name: &str) -> Result<()> {
        let Some(comparison) = self.compare(table, name)? else {
            if table.header.is_some() {
                let problem = format!(
                    "it seems to have a header, and {} none; say --header or --no-header",
                    self.name
                );
                return Err(Error::malformed(name, problem));
            }
            // `split` leaves a header on its first part only, and rows may differ in width.
            let is_alike = self.header.is_none() && table.syntax.delimiter == self.syntax.delimiter;
            return if is_alike {
                Ok(())
            } else {
                self.check_columns(
                    table,
                    name,
                    "give both the same columns, or name the separator with -t",
                )
            };
        };
        if !self.accepts(&comparison) {
            let is_non_ascii = |names: &[Vec<u8>]| names.iter().any(|name| !name.is_ascii());
            let advice = if is_non_ascii(&comparison.extra) && is_non_ascii(&comparison.missing) {
                "if the two are in different encodings, convert one with `iconv`; otherwise say --union-columns to keep all columns"
            } else {
                "say --union-columns to keep all columns, or --no-header if these are records"
            };
            return Err(self.mismatch(&comparison, name, advice));
        }
        // Many inputs then share one copy.
        if let Some(header) = self
            .header
            .as_ref()
            .filter(|header| table.header.as_ref() == Some(&header.row))
        {
            table.header = Some(header.row.clone());
        }
        self.reorder(table, comparison.order);
        Ok(())
    }

    /// Fits a side file whose key is the inputs' own. Columns that no name ties count by position.
    pub fn adopt_side(&self, table: &mut Table, name: &str) -> Result<()> {
        let advice =
            "give both the same columns, or name the columns to compare with -k and --other-key";
        let is_whole_row = table.key_columns.is_empty();
        match self.compare(table, name)? {
            Some(comparison) if self.accepts(&comparison) => {
                self.reorder(table, comparison.order);
                Ok(())
            }
            _ if !is_whole_row => Ok(()),
            Some(comparison) if comparison.extra.len() < table.columns => {
                Err(self.mismatch(&comparison, name, advice))
            }
            _ => self.check_columns(table, name, advice),
        }
    }

    /// For each column of the table to append to, which of the schema's it is, unless the same.
    pub fn order_for_list(&self, table: &Table, name: &str) -> Result<Option<ColumnOrder>> {
        let advice = "append to a table with the same columns, or to a .txt list of keys";
        let Some(comparison) = self.compare(table, name)? else {
            self.check_columns(table, name, advice)?;
            return Ok(None);
        };
        if !comparison.extra.is_empty() || !comparison.missing.is_empty() {
            return Err(self.mismatch(&comparison, name, advice));
        }
        let headers = table
            .header()
            .zip(self.header.as_ref())
            .filter(|_| comparison.order.is_some());
        Ok(headers.map(|(theirs, ours)| theirs.order_in(ours.as_header())))
    }
}

/// Adds to `header` the columns that only `other` has. `name` is of either's file.
pub fn join_headers(header: &mut OwnedHeader, other: Header, name: &str) -> Result<()> {
    check_width(header.as_header(), name)?;
    check_width(other, name)?;
    header.extend(other).map_err(|_| {
        Error::malformed(name, format!("the columns of all inputs do not fit in one header of {MAX_MATCHED_COLUMNS} columns and 512 KiB"))
    })
}

fn check_width(header: Header, name: &str) -> Result<()> {
    if header.columns() <= MAX_MATCHED_COLUMNS {
        return Ok(());
    }
    Err(Error::malformed(
        name,
        format!("tables of over {MAX_MATCHED_COLUMNS} columns must have the very same header"),
    ))
}
