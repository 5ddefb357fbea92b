//! Bloom filters: an approximate memory of keys. `docs/storage.md` has the layouts.
//!
//! A [`Filter`] is a `shape` of layers whose cells are in a `file` or in `redis`. It takes keys as
//! batches of `hash`es. How full a layer is, it learns from a sample of the cells themselves, so
//! there is no count for a crash or another process to put wrong.

mod blocks;
mod calls;
mod cells;
mod file;
mod filter;
mod guava;
mod hash;
mod lookup;
mod merge;
mod redis;
mod sample;
mod set;
mod shape;
mod spool;
mod stats;
#[cfg(test)]
mod tests;
mod watch;

pub use filter::Filter;
pub use hash::Funnel;
pub use lookup::{FilterLookup, FilterMemoryPlan};
pub use set::{BloomFilter, BloomOptions, PendingAdd};
pub use shape::BloomKind;
pub use stats::{BloomInfo, Overlap};
