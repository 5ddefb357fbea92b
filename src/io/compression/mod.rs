//! gzip, zstd, xz and bzip2: recognising, reading and writing them under a memory cap.

mod codec;
mod decode;
mod encode;
mod gzip_reader;
mod gzip_writer;

pub use codec::Compression;
pub use decode::BoxedRead;
