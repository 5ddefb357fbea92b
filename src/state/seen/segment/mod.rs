//! An immutable file of entries in key order: compressed blocks under a tree of index nodes.
//!
//! Blocks and nodes are both *pages*. Each pointer has the checksum of its page, and the root's
//! pointer is in the journal, so every byte that is read is checked. Reading and writing hold only
//! one path of the tree at a time.
//!
//! To write a segment:
//!
//! 1. Push sorted entries into a [`BlockPacker`], one for each thread, and flush it.
//! 2. Put the packed blocks into the [`SegmentWriter`] in order, and finish it.
//! 3. The [`PendingSegment`] can now be read. To keep it, sync it and commit its file.

mod abbreviate;
mod block;
mod buffer;
mod file;
mod filter;
mod meta;
mod packer;
mod page;
mod ranges;
mod reader;
mod scan;
mod verify;
mod writer;

pub use block::{BlockBuilder, BlockCursor};
pub use buffer::{BlockBuffer, OrderedSegmentWriter};
pub use file::{Segment, damaged};
pub use filter::hash as filter_hash;
pub use meta::SegmentMeta;
pub use packer::BlockPacker;
pub use ranges::RangeSplitter;
pub use reader::SegmentReader;
pub use scan::{MergedScan, SegmentScan};
pub use writer::{PendingSegment, SegmentWriter};
