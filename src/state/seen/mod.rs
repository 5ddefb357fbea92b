//! Remembers keys exactly between runs. `docs/storage.md` has the layouts and the crash cases.
//!
//! A `store` is a `folder` or a `redis` set. It applies an `operation` to sorted keys, and says
//! which keys *pass*: for a claim, those that are new. The `store` module gives the order of calls.
//!
//! A folder is a log-structured merge tree: a journal of the latest entries, which each process
//! holds in a `memtable`, over immutable `segment` files that `merge` keeps few.
//!
//! A job uses a store through [`StoreLookup`], and a program through [`SeenSet`]. [`FirstSeen`]
//! has no store, and only spills to segments.

mod access;
mod content;
mod entry;
mod file_names;
mod finder;
mod first_seen;
mod folder;
mod key_batch;
mod keys;
mod limits;
mod lookup;
mod memtable;
mod merge;
mod operation;
mod owner;
mod pending;
mod probe;
mod redis;
mod segment;
mod set;
mod store;
#[cfg(test)]
mod tests;
mod view;

pub use content::Masks;
pub use first_seen::FirstSeen;
pub use limits::StoreLimits;
pub use lookup::StoreLookup;
pub use set::{Claim, SeenOptions, SeenSet};
pub use store::SeenInfo;
