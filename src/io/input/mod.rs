//! Reads inputs as numbered chunks of whole records.
//!
//! A reader thread opens the inputs in turn. It hands over a plain file (a regular file that needs
//! no decoding) as a byte range, which the workers read themselves so that the bytes land in their
//! own CPU caches. It hands over any other input as bytes, already decompressed and transcoded.
//! Workers take turns at the [`Source`] to cut the next [`Chunk`].
//!
//! ```text
//! probe -> reader (its own thread) -> stream -> chunker -> source -> workers
//! ```

mod chunk;
mod chunker;
mod container;
mod file_range;
mod framing;
mod location;
mod pause;
mod pipe;
mod prefetch;
mod probe;
mod reader;
mod replay;
mod source;
mod stream;
mod transcode;

pub use chunk::{Chunk, ChunkLimits, ChunkPlace};
pub use container::refuse_container;
pub use framing::{Cut, Framing, InputHead, PREAMBLE_LIMIT, Preamble};
pub use location::Input;
pub use probe::InputProbe;
pub use reader::{InputSpec, READER_BUFFERS, Transform};
pub use source::Source;
pub use transcode::{TextDecoding, UTF8_BOM};
