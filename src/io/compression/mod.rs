//! gzip, zstd, xz and bzip2: which one a file has or a name asks for, and how much memory each takes.

mod gunzip;
mod gzip;

use std::ffi::OsStr;
use std::fmt;
use std::io::{self, BufReader, Read};
use std::path::Path;

use liblzma::stream as xz;

use crate::error::Error;
use crate::io::OutputStage;
use crate::memory::{KIB, MIB};

type Reader<'a> = Box<dyn Read + Send + 'a>;

/// A decoder's buffers and tables besides its window.
const DECODER_STATE: usize = 768 * KIB;
/// What one of zstd's threads takes at a time. Its tables and buffers come to under eight of these.
const ZSTD_JOB: usize = 2 * MIB;

/// From this cap up, a pipe whose start cannot be seen in advance gets room for any decoder.
const UNSEEN_PIPE_CAP: usize = 128 * MIB;

/// How each kind of data starts; `?` is any digit. zstd may start with a frame to be skipped, and
/// bzip2 may be empty.
const MAGICS: [(Compression, &[u8]); 6] = [
    (Compression::Gzip, b"\x1F\x8B\x08"),
    (Compression::Zstd, b"\x28\xB5\x2F\xFD"),
    (Compression::Zstd, b"\x50\x2A\x4D\x18"),
    (Compression::Xz, b"\xFD7zXZ\0"),
    (Compression::Bzip2, b"BZh?1AY&SY"),
    (Compression::Bzip2, b"BZh?\x17\x72\x45\x38\x50\x90"),
];

fn could_start(bytes: &[u8], magic: &[u8]) -> bool {
    bytes
        .iter()
        .zip(magic)
        .all(|(byte, &wanted)| *byte == wanted || (wanted == b'?' && byte.is_ascii_digit()))
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Compression {
    Gzip,
    Zstd,
    Xz,
    Bzip2,
}

impl Compression {
    /// The compression that `path` names, and the extension before that, in lower case.
    pub fn of(path: &Path) -> (Option<Self>, String) {
        let extension = |path: &Path| {
            path.extension()
                .and_then(OsStr::to_str)
                .unwrap_or("")
                .to_ascii_lowercase()
        };
        let compression = match extension(path).as_str() {
            "gz" | "bgz" => Self::Gzip,
            "zst" | "zstd" => Self::Zstd,
            "xz" => Self::Xz,
            "bz2" => Self::Bzip2,
            other => return (None, other.into()),
        };
        (Some(compression), extension(&path.with_extension("")))
    }

    /// The compression that data which starts with these bytes has.
    pub fn of_magic(start: &[u8]) -> Option<Self> {
        let matches = |magic: &[u8]| start.len() >= magic.len() && could_start(start, magic);
        MAGICS
            .iter()
            .find(|(_, magic)| matches(magic))
            .map(|&(compression, _)| compression)
    }

    /// Whether it takes more than these bytes to tell.
    pub fn needs_more(start: &[u8]) -> bool {
        MAGICS
            .iter()
            .any(|(_, magic)| start.len() < magic.len() && could_start(start, magic))
    }

    /// The compression of text that starts with these bytes, in a file whose name says `named`.
    ///
    /// Browsers decompress downloads and keep their names. But what is no text either is more likely
    /// cut short or damaged, which its decoder will say.
    pub fn of_text(start: &[u8], named: Option<Self>) -> Option<Self> {
        let is_control = |byte: &u8| byte.is_ascii_control() && !byte.is_ascii_whitespace();
        let is_text = encoding_rs::Encoding::for_bom(start).is_some()
            || !start.iter().take(64).any(is_control);
        Self::of_magic(start).or(named.filter(|_| !is_text || Self::needs_more(start)))
    }

    pub fn extension(self) -> &'static str {
        match self {
            Self::Gzip => "gz",
            Self::Zstd => "zst",
            Self::Xz => "xz",
            Self::Bzip2 => "bz2",
        }
    }

    /// For a pipe that may be compressed in any way: enough for gzip, and under a large cap for what
    /// `zstd -19` and plain `xz` write.
    pub fn unseen_decoder_memory(cap: usize) -> usize {
        if cap >= UNSEEN_PIPE_CAP {
            10 * MIB
        } else {
            128 * KIB
        }
    }

    /// What decoding takes for data of which only the name is known.
    pub fn usual_decoder_memory(self) -> usize {
        DECODER_STATE
            + match self {
                Self::Gzip => 0,
                Self::Bzip2 => 3600 * KIB,
                Self::Zstd | Self::Xz => 2 * MIB,
            }
    }

    fn min_decoder_memory(self) -> usize {
        if self == Self::Bzip2 {
            self.usual_decoder_memory()
        } else {
            DECODER_STATE + 128 * KIB
        }
    }

    /// What decoding the data that begins with `start` takes. A later member may want more.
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
        (17..31)
            .map(|log| 1 << log)
            .find(|&window| !refuses(window))
            .unwrap_or(1 << 31)
            + DECODER_STATE
    }

    /// Decodes every member of `reader` within `memory`.
    pub fn decoder<'a>(
        self,
        reader: Reader<'a>,
        memory: usize,
        name: &str,
    ) -> io::Result<Reader<'a>> {
        let reader = BufReader::with_capacity(64 * KIB, reader);
        if self != Self::Gzip && memory < self.min_decoder_memory() {
            let what =
                format!("{name}: decompressing {self} from a pipe that is not the first input");
            return Err(io::Error::other(Error::Memory {
                what: what.into(),
                needed: UNSEEN_PIPE_CAP as u64,
            }));
        }
        let window = memory.saturating_sub(DECODER_STATE);
        let decoder: Reader = match self {
            Self::Gzip => Box::new(gunzip::Members::new(reader)),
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
        Ok(Box::new(Explained {
            decoder,
            name: name.into(),
            memory,
        }))
    }

    /// How to write under `cap`, of which an encoder takes an eighth unless none is that small.
    pub fn packing(self, cap: usize, most_threads: usize) -> Packing {
        let levels: &[(u32, usize)] = match self {
            Self::Gzip => &[(6, gzip::MEMORY_ALONE)],
            Self::Zstd => &[(3, 4 * MIB), (1, 1536 * KIB)],
            Self::Xz => &[(3, 33 * MIB), (1, 10 * MIB), (0, 3 * MIB)],
            Self::Bzip2 => &[(9, 8 * MIB), (1, 1280 * KIB)],
        };
        let fitting = levels.iter().find(|(_, memory)| *memory <= cap / 8);
        let (level, alone) = *fitting.unwrap_or(&levels[levels.len() - 1]);
        let per_thread = match self {
            Self::Gzip => gzip::MEMORY_PER_THREAD,
            Self::Zstd => 8 * ZSTD_JOB,
            Self::Xz | Self::Bzip2 => usize::MAX,
        };
        let threads = (cap / 8 / per_thread).clamp(1, most_threads);
        let memory = if threads > 1 {
            threads * per_thread
        } else {
            alone
        };
        Packing {
            compression: self,
            level,
            threads,
            memory,
        }
    }
}

impl fmt::Display for Compression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Gzip => "gzip",
            Self::Zstd => "zstd",
            Self::Xz => "xz",
            Self::Bzip2 => "bzip2",
        })
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Packing {
    compression: Compression,
    level: u32,
    threads: usize,
    pub memory: usize,
}

impl Packing {
    pub fn stage<'a>(
        self,
        next: Box<dyn OutputStage + 'a>,
    ) -> io::Result<Box<dyn OutputStage + 'a>> {
        let Self { level, threads, .. } = self;
        Ok(match self.compression {
            Compression::Gzip => Box::new(gzip::Gzip::new(next, level, threads)),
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

/// Says what a decoder's errors mean for the user.
struct Explained<'a> {
    decoder: Reader<'a>,
    name: String,
    memory: usize,
}

impl Read for Explained<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.decoder.read(buffer).map_err(|error| {
            let inner = error.get_ref();
            if error.raw_os_error().is_some() || inner.is_some_and(|inner| inner.is::<Error>()) {
                return error;
            }
            let xz_limit = inner.and_then(|inner| inner.downcast_ref()) == Some(&xz::Error::MemLimit);
            // zstd's errors come as text alone.
            io::Error::other(if xz_limit || error.to_string().contains("too much memory") {
                // A plan gives decoders at least an eighth of the cap.
                let what = format!("{}: a part that is compressed with a large window", self.name);
                Error::Memory { what: what.into(), needed: self.memory as u64 * 16 }
            } else {
                Error::malformed(&self.name, format!("the archive is cut short or damaged, or is not what its name says ({error})"))
            })
        })
    }
}
