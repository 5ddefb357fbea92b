//! Encoders, and the level and threads that the memory cap allows them.

use std::io;

use super::codec::Compression;
use super::gzip_writer::{self, GzipWriter};
use crate::io::OutputStage;
use crate::memory::{KIB, MIB};

/// The bytes that one of zstd's threads compresses at a time. The thread's tables and buffers come
/// to less than eight times this.
const ZSTD_JOB: usize = 2 * MIB;

impl Compression {
    /// Plans an encoder that takes at most an eighth of `cap`, or else the smallest encoder.
    pub fn encoder_plan(self, cap: usize, max_threads: usize) -> EncoderPlan {
        // Each level with its memory on one thread, the strongest first.
        let levels: &[(u32, usize)] = match self {
            Self::Gzip => &[(6, gzip_writer::SINGLE_THREAD_MEMORY)],
            Self::Zstd => &[(3, 4 * MIB), (1, 1536 * KIB)],
            Self::Xz => &[(3, 33 * MIB), (1, 10 * MIB), (0, 3 * MIB)],
            Self::Bzip2 => &[(9, 8 * MIB), (1, 1280 * KIB)],
        };
        let fitting = levels.iter().find(|(_, memory)| *memory <= cap / 8);
        let (level, single_thread_memory) = *fitting.unwrap_or(&levels[levels.len() - 1]);
        let per_thread = match self {
            Self::Gzip => gzip_writer::MEMORY_PER_THREAD,
            Self::Zstd => 8 * ZSTD_JOB,
            Self::Xz | Self::Bzip2 => usize::MAX,
        };
        let threads = (cap / 8 / per_thread).clamp(1, max_threads);
        let memory = if threads > 1 {
            threads * per_thread
        } else {
            single_thread_memory
        };
        EncoderPlan {
            compression: self,
            level,
            threads,
            memory,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct EncoderPlan {
    compression: Compression,
    level: u32,
    threads: usize,
    pub memory: usize,
}

impl EncoderPlan {
    /// Makes the encoder, whose threads last until it is closed. gzip starts its threads here. zstd
    /// starts its threads with the first bytes, and ignores an empty write before that.
    pub fn stage<'a>(
        self,
        next: Box<dyn OutputStage + 'a>,
    ) -> io::Result<Box<dyn OutputStage + 'a>> {
        let Self { level, threads, .. } = self;
        Ok(match self.compression {
            Compression::Gzip => Box::new(GzipWriter::new(next, level, threads)?),
            Compression::Xz => Box::new(liblzma::write::XzEncoder::new(next, level)),
            Compression::Bzip2 => Box::new(bzip2::write::BzEncoder::new(
                next,
                bzip2::Compression::new(level),
            )),
            Compression::Zstd => {
                let mut encoder = zstd::Encoder::new(next, level as i32)?;
                encoder.include_checksum(true)?;
                if threads > 1 {
                    encoder.multithread(threads as u32)?;
                    encoder
                        .set_parameter(zstd::stream::raw::CParameter::JobSize(ZSTD_JOB as u32))?;
                }
                Box::new(encoder)
            }
        })
    }
}

macro_rules! encoders_are_stages {
    ($($encoder:ty),*) => {$(
        impl<'a> OutputStage for $encoder {
            fn close(self: Box<Self>) -> io::Result<()> {
                self.finish()?.close()
            }
        }
    )*};
}

encoders_are_stages!(
    zstd::Encoder<'static, Box<dyn OutputStage + 'a>>,
    liblzma::write::XzEncoder<Box<dyn OutputStage + 'a>>,
    bzip2::write::BzEncoder<Box<dyn OutputStage + 'a>>
);
