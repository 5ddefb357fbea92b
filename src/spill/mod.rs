//! Bytes that stay in memory while there is room and go to disk when there is not.
//!
//! A [`Store`] lends equal [`Block`]s from one arena and owns the temporary files. A [`Pile`] is
//! a queue of blocks, the older ones perhaps on disk. [`Partitions`] are piles that many threads
//! fill at once, each through its own [`Scatter`]. Blocks on disk link to each other, so nothing
//! resident grows with the amount spilled.

mod disk;
mod partitions;
mod pile;
mod store;
pub mod varint;

pub use partitions::{Partitions, Scatter, Shrink};
pub use pile::{Parcel, Pile};
pub use store::{Block, Store};
pub use varint::Header;
