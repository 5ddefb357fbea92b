//! Infers a table's syntax, title, header and key columns from its first rows.
//!
//! `open` takes these steps, each in a file of its own:
//!
//! 1. `comments` sets aside a `sep=` line and `#` lines.
//! 2. `separator` reads the first rows once with each possible separator, as a `trial` with the
//!    `quoting` that suits that separator. The trial with the best `fit` wins, and shows at which
//!    row the table starts.
//! 3. `header_row` decides whether that row is a header, by comparing its `cells` with those below.
//! 4. `key_columns` looks up the key fields.

mod cells;
mod comments;
mod fit;
mod header_row;
mod key_columns;
mod open;
mod quoting;
mod sample;
mod separator;
mod trial;

pub use comments::declared_separator;
pub use open::open;
pub use sample::key_names;
