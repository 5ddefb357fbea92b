//! Sorts any number of records with distinct byte keys.
//!
//! This is a distribution sort. A partition that is too large to sort in memory is split at
//! quantiles of its own keys. Partitions are sorted in parallel and written in order, so there is
//! no single-threaded merge.

mod entry;
mod in_memory;
mod indexes;
mod partitioner;
pub mod radix;
mod reservoir;
mod sorter;
mod splitters;

pub use entry::{all as entries, write as write_entry};
pub use indexes::{partition_indexes, sorted_indexes};
pub use partitioner::SortWriter;
pub use reservoir::Reservoir;
pub use sorter::Sorter;
