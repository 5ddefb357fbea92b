//! Byte keys: one state and one verdict for each, whatever the options.
//!
//! While the first record of a key settles its fate and the keys fit, they stay in a *resident*
//! table and verdicts are given chunk by chunk. Otherwise keys are scattered to partitions by
//! hash, each partition is merged in a table of its own, and the positions to keep become
//! [`Selection`], to be applied while the input is replayed. Hashes only place keys: equality is
//! always of whole keys.

mod entry;
mod group_by;
mod resident;
mod resolve;
mod state;
mod table;

pub use entry::write as write_entry;
pub use group_by::{GroupBy, GroupByWriter};
pub use state::{KeepPolicy, KeyState, Side};
pub use table::{KeyTable, SeededHasher};
