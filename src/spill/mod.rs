//! Bytes that stay in memory while there is room and go to disk when there is not.
//!
//! A [`BufferPool`](crate::memory::BufferPool) lends equal blocks and owns the temporary files. A
//! [`SpillQueue`] is a queue of blocks, the older ones perhaps on disk. [`Partitions`] are queues
//! that many threads fill at once, each through its own [`PartitionWriter`]. Blocks on disk link to
//! each other, so memory use does not grow with the amount spilled.

mod partitions;
mod queue;
mod reader;
pub mod varint;

pub use partitions::{PartitionWriter, Partitions, Shrink};
pub use queue::{EntryBuffer, SpillQueue};
pub use reader::QueueReader;
pub use varint::VarintHeader;
