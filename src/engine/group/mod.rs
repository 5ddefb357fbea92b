//! Groups records by byte keys, and decides for each key which record to keep.
//!
//! Every key has one [`KeyState`], whatever the options. If the first record of a key decides the
//! result, keys go into an in-memory hash table for as long as they fit, and records are selected
//! batch by batch.
//!
//! Otherwise keys are *deferred*: they are partitioned by hash, and each partition is reduced in a
//! hash table once the input has ended. The positions to keep become a
//! [`Selection`](super::selection::Selection), which is applied while the input is replayed.
//!
//! Hashes only place keys. Equality is always decided on whole keys.

mod entry;
mod group_by;
mod in_memory_table;
mod merger;
mod reducer;
mod state;
mod table;

pub use entry::write as write_entry;
pub use group_by::{GroupBy, GroupByWriter};
pub use state::{KeepPolicy, KeyState, Side};
pub use table::{KeyTable, SeededHasher};
