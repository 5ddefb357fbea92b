//! Portable Roaring bitmaps, read and written a container at a time.
//!
//! The `roaring` crate holds a whole bitmap in memory, up to 512 MiB for 32 bits, so only the tests
//! use it, as a reference.

mod layout;
mod reader;
mod writer;

pub use layout::MEMORY;
pub use reader::members;
pub use writer::stage;
