//! Bloom filters: an approximate memory of keys. `docs/storage.md` has the stored formats.
//!
//! The words that this folder uses:
//!
//! | word | meaning |
//! | --- | --- |
//! | cell | one bit, or one 4-bit counter in a counting filter; a key sets several cells |
//! | block | 512 cells; a key's cells in a layer are all in one block, except in Guava's filter |
//! | layer | one array of cells; a blocked filter grows by adding a larger layer |
//! | geometry | the sizes of all the layers that a filter may come to have |
//! | fill | the share of a layer's cells that are set |
//! | slice | the same fraction of every layer; a filter too large to map is used slice by slice |
//! | window | the bytes of one layer that are mapped: a slice, or the whole layer |
//!
//! A [`BloomFilter`] (`api`, `keyed`) or a job (`lookup`) turns keys into hashes (`hash`) and gives
//! them in batches to a [`Filter`]. The filter chooses slices and layers (`apply`), and its
//! `storage`, a `file` or `redis`, tests or changes the cells (`blocks`, `guava`).
//!
//! No key count is stored, so a crash or another process cannot leave a wrong one. A filter
//! estimates how full a layer is from a sample of the layer's cells.

mod api;
mod apply;
mod blocks;
mod change_detector;
mod count;
mod errors;
mod file;
mod filter;
mod geometry;
mod guava;
mod hash;
mod header;
mod info;
mod keyed;
mod lookup;
mod merge;
mod operation;
mod redis;
mod sample;
mod shared;
mod sizing;
mod slice;
mod spool;
mod storage;
#[cfg(test)]
mod tests;
mod window;

pub use api::{BloomFilter, BloomOptions, PendingAdd};
pub use filter::Filter;
pub use geometry::BloomKind;
pub use hash::Funnel;
pub use info::BloomInfo;
pub use lookup::{FilterLookup, FilterMemoryPlan};
pub use merge::Overlap;
