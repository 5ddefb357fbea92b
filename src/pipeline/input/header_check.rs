//! Refuses a side file that has the key of the input's first row, where that row may be a record.
//!
//! The row is written as a header, whatever the side file says about its key.

use crate::batch::ByteColumn;
use crate::error::option_name::{HEADER, NO_HEADER};
use crate::error::{InputErrorKind, Result};
use crate::format::Dialect;
use crate::format::table::{MAX_MATCHED_COLUMNS, Table};
use crate::key::KeyRules;

pub struct HeaderCheck<'j> {
    table: &'j Table,
    key: Vec<u8>,
}

impl<'j> HeaderCheck<'j> {
    /// Returns `None` unless the input is a table whose header could be a record.
    pub fn new(input: &'j Dialect, rules: KeyRules) -> Result<Option<Self>> {
        let Some(table) = input.table() else {
            return Ok(None);
        };
        Ok(table
            .key_of_doubtful_header(rules)?
            .map(|key| Self { table, key }))
    }

    /// Checks the `keys` of a chunk of the side file `name`.
    pub fn check(&self, name: &str, side: &Dialect, keys: ByteColumn) -> Result<()> {
        if !keys.iter().any(|key| key == Some(&self.key)) || self.shares_header_with(side) {
            return Ok(());
        }
        let problem = format!(
            "it has the key of the input's first row, which could be a header or a record; \
             say {HEADER} or {NO_HEADER}"
        );
        Err(InputErrorKind::Ambiguous.at(name, problem))
    }

    fn shares_header_with(&self, side: &Dialect) -> bool {
        let theirs = side.table().and_then(Table::header);
        let (Some(theirs), Some(ours)) = (theirs, self.table.header()) else {
            return false;
        };
        // Matching names takes memory for each column, so very wide headers must be equal.
        let can_match = ours.columns().max(theirs.columns()) <= MAX_MATCHED_COLUMNS;
        theirs.names().eq(ours.names()) || (can_match && theirs.missing_names(ours).is_empty())
    }
}
