//! The `csv` and `tsv` formats.
//!
//! 1. [`open`] infers a [`Table`] from the first rows: its [`Syntax`], header and key columns.
//! 2. [`Table::parse`] turns each chunk into keys. It uses `check` to stop at a row that
//!    contradicts what was inferred.
//! 3. A [`RowWriter`] rewrites rows for an output with another syntax or order of columns.

mod check;
mod column_order;
mod dialect;
mod header;
mod infer;
mod options;
mod parse;
mod rewrite;
mod rows;
mod syntax;
mod write;

pub use column_order::{ColumnOrder, MAX_MATCHED_COLUMNS};
pub use dialect::Table;
pub use header::{HeaderRow, OwnedHeader, loose_name};
pub use infer::{declared_separator, key_names, open};
pub use options::{SpecialChar, TableOptions, TableRole};
pub use rewrite::RowWriter;
pub use syntax::{SEPARATORS, Syntax};
pub use write::{write_counted_row, write_header};
