//! Decoders, and the memory that they need.

use std::io::{self, BufReader, Read};

use liblzma::stream as xz;

use super::codec::Compression;
use super::gzip_reader::GzipReader;
use crate::error::Error;
use crate::memory::{KIB, MIB};

pub type BoxedRead<'a> = Box<dyn Read + Send + 'a>;

/// A decoder's buffers and tables besides its window.
const DECODER_STATE: usize = 768 * KIB;

/// From this cap up, a pipe whose start cannot be seen in advance gets room for any decoder.
const UNSEEN_PIPE_CAP: usize = 128 * MIB;

impl Compression {
    /// The memory for a pipe that may have any compression: enough for gzip and, under a large
    /// cap, for what `zstd -19` and plain `xz` write.
    pub fn unseen_decoder_memory(cap: usize) -> usize {
        if cap >= UNSEEN_PIPE_CAP {
            10 * MIB
        } else {
            128 * KIB
        }
    }

    /// The memory to decode a file of which only the name is known.
    pub fn usual_decoder_memory(self) -> usize {
        let window = match self {
            Self::Gzip => 0,
            Self::Bzip2 => 3600 * KIB,
            Self::Zstd | Self::Xz => 2 * MIB,
        };
        DECODER_STATE + window
    }

    fn min_decoder_memory(self) -> usize {
        match self {
            Self::Gzip => 0,
            Self::Bzip2 => self.usual_decoder_memory(),
            Self::Zstd | Self::Xz => DECODER_STATE + 128 * KIB,
        }
    }

    /// The memory to decode data that begins with `start`. A later member may need more.
    pub fn decoder_memory(self, start: &[u8]) -> usize {
        if matches!(self, Self::Gzip | Self::Bzip2) {
            return self.usual_decoder_memory();
        }
        // The libraries know their headers best: ask which limit they accept.
        let refuses = |window: usize| {
            let decoder = self.decoder(Box::new(start), window + DECODER_STATE, "");
            let first_byte = decoder.and_then(|mut decoder| decoder.read(&mut [0]));
            first_byte.is_err_and(|error| matches!(error.downcast(), Ok(Error::Memory { .. })))
        };
        let window = (17..31)
            .map(|log| 1 << log)
            .find(|&window| !refuses(window));
        DECODER_STATE + window.unwrap_or(1 << 31)
    }

    /// Decodes every member of `reader` within `memory`.
    pub fn decoder<'a>(
        self,
        reader: BoxedRead<'a>,
        memory: usize,
        name: &str,
    ) -> io::Result<BoxedRead<'a>> {
        let reader = BufReader::with_capacity(64 * KIB, reader);
        if memory < self.min_decoder_memory() {
            let what =
                format!("{name}: decompressing {self} from a pipe that is not the first input");
            return Err(io::Error::other(Error::Memory {
                what: what.into(),
                needed: UNSEEN_PIPE_CAP as u64,
            }));
        }
        let window = memory.saturating_sub(DECODER_STATE);
        let decoder: BoxedRead = match self {
            Self::Gzip => Box::new(GzipReader::new(reader)),
            Self::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(reader)),
            Self::Zstd => {
                let mut decoder = zstd::Decoder::with_buffer(reader)?;
                decoder.window_log_max(window.ilog2().min(31))?;
                Box::new(decoder)
            }
            Self::Xz => {
                let stream =
                    xz::Stream::new_stream_decoder((window + 128 * KIB) as u64, xz::CONCATENATED)?;
                Box::new(liblzma::bufread::XzDecoder::new_stream(reader, stream))
            }
        };
        Ok(Box::new(ExplainedDecoder {
            decoder,
            name: name.into(),
            memory,
        }))
    }
}

/// A decoder whose errors say what they mean for the user.
struct ExplainedDecoder<'a> {
    decoder: BoxedRead<'a>,
    name: String,
    memory: usize,
}

impl ExplainedDecoder<'_> {
    fn explain(&self, error: io::Error) -> io::Error {
        let inner = error.get_ref();
        if error.raw_os_error().is_some() || inner.is_some_and(|inner| inner.is::<Error>()) {
            return error;
        }
        let is_over_xz_limit =
            inner.and_then(|inner| inner.downcast_ref()) == Some(&xz::Error::MemLimit);
        // zstd's errors come as text alone.
        let is_over_zstd_limit = error.to_string().contains("too much memory");
        let name = &self.name;
        if is_over_xz_limit || is_over_zstd_limit {
            return io::Error::other(Error::Memory {
                what: format!("{name}: a part that is compressed with a large window").into(),
                // A plan gives decoders at least an eighth of the cap, so this doubles the window.
                needed: self.memory as u64 * 16,
            });
        }
        let problem =
            format!("the archive is cut short or damaged, or is not what its name says ({error})");
        io::Error::other(Error::malformed(name, problem))
    }
}

impl Read for ExplainedDecoder<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.decoder
            .read(buffer)
            .map_err(|error| self.explain(error))
    }
}
