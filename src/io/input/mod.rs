//! Inputs as numbered chunks of whole records.
//!
//! A reader thread opens the inputs in turn. It hands over a plain file as a range, which workers
//! read for themselves into their own caches, and anything else as bytes, already decompressed
//! and transcoded. Workers take turns at the [`Source`] to cut the next [`Chunk`].

mod chunk;
mod chunker;
mod container;
mod feed;
mod forecast;
mod framing;
mod location;
mod probe;
mod reader;
mod replay;
mod transcode;

pub use chunk::{Chunk, ChunkLimits, ChunkPlace};
pub use chunker::Source;
pub use container::refuse_container;
pub use framing::{Cut, Framing, Head, PREAMBLE_LIMIT, Preamble};
pub use location::Input;
pub use probe::InputProbe;
pub use reader::{Origin, PIECES, Text, Transform};

pub use transcode::UTF8_BOM;
