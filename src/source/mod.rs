//! Inputs as numbered chunks of whole records.
//!
//! A reader thread opens the inputs in turn. It hands over a plain file as a range, which workers
//! read for themselves into their own caches, and anything else as bytes, already decompressed
//! and transcoded. Workers take turns at the [`Source`] to cut the next [`Chunk`].

mod chunker;
mod feed;
mod input;
mod reader;
mod replay;
mod transcode;

pub use chunker::{
    Chunk, ChunkLimits, Cut, Framing, Head, PREAMBLE_LIMIT, Place, Preamble, Source,
};
pub use input::Input;
pub use reader::{Origin, PIECES, Text, Transform};
pub use replay::Log;
pub use transcode::UTF8_MARK;
