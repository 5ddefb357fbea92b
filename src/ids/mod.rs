//! Sorted sets of integers.
//!
//! Keys are routed by value to partitions, each a span of the key range, and staged there without
//! the high bytes that the span implies. A partition with a short span is a bitmap slice: its
//! staged keys are folded into the slice whenever they outweigh it, so it never needs much more
//! room than the slice. Any other partition is sorted, or split again if it is too large for that.
//! Partitions are written in order, which is all the merging there is to do.
//!
//! Keys to exclude or to intersect with go into further *layers* with the same partitions.

mod bitmap;
mod pack;
mod recent;
mod resolve;
mod router;
mod set;
mod span;
mod writer;

pub use set::{IdSet, Role, Shape};
pub use writer::Writer;
