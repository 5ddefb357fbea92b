//! Sorted sets of integer keys, and their counts.
//!
//! Keys are routed by value to partitions, each of which covers one *span* of the key range. They
//! are *staged* there: queued in any order, without the high bytes that the span implies.
//!
//! A partition with a short span can be held as a bitmap, called a *slice*. Its staged keys are
//! *folded* into the slice whenever they outgrow the slice, so the partition never needs much more
//! room than that. Any other partition is sorted, or split again if it is too large to sort.
//! Partitions are written in order, so no merge is needed.
//!
//! Keys to exclude or to intersect with go into further *layers* with the same partitions.
//!
//! [`IdCounts`] uses the same routing for jobs that need to know how often each key occurs.

mod bitmap;
mod count_finisher;
mod count_writer;
mod counts;
mod id_count;
mod insert;
mod layer;
mod layer_writer;
mod memory_plan;
mod pack;
mod partition;
mod recent;
mod router;
mod set;
mod set_buffers;
mod set_finisher;
mod span;

pub use counts::IdCounts;
pub use insert::InsertIds;
pub use layer::LayerRole;
pub use memory_plan::IdMemoryPlan;
pub use set::IdSet;
