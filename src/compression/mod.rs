//! gzip, zstd, xz and bzip2: which one a name asks for, and how much memory each takes.

mod gzip;

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use liblzma::stream as xz;

use crate::budget::{KIB, MIB};
use crate::error::{Error, display_path};
use crate::sink::Stage;

type Reader<'a> = Box<dyn Read + Send + 'a>;

/// A decoder's buffers and tables besides its window.
const DECODER_STATE: usize = 768 * KIB;
/// What one of zstd's threads takes at a time. Its tables and buffers come to under eight of these.
const ZSTD_JOB: usize = 2 * MIB;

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
            path.extension().and_then(OsStr::to_str).unwrap_or("").to_ascii_lowercase()
        };
        let compression = match extension(path).as_str() {
            "gz" => Self::Gzip,
            "zst" => Self::Zstd,
            "xz" => Self::Xz,
            "bz2" => Self::Bzip2,
            other => return (None, other.into()),
        };
        (Some(compression), extension(&path.with_extension("")))
    }

    /// What decoding the start of the file at `path` takes. A later member may want more.
    pub fn decoder_memory(self, path: &Path) -> usize {
        let window = match self {
            Self::Gzip => 0,
            Self::Bzip2 => 3600 * KIB,
            Self::Zstd | Self::Xz if !path.is_file() => 2 * MIB,
            // The libraries know their headers best: ask which limit they accept.
            Self::Zstd | Self::Xz => {
                let refuses = |window: usize| {
                    let name = display_path(path);
                    let decoder = File::open(path).and_then(|file| {
                        self.decoder(Box::new(file), window + DECODER_STATE, &name)
                    });
                    let first_byte = decoder.and_then(|mut decoder| decoder.read(&mut [0]));
                    first_byte
                        .is_err_and(|error| matches!(error.downcast(), Ok(Error::Memory { .. })))
                };
                (17..31).map(|log| 1 << log).find(|&window| !refuses(window)).unwrap_or(1 << 31)
            }
        };
        window + DECODER_STATE
    }

    /// Decodes every member of `reader` within `memory`.
    pub fn decoder<'a>(
        self,
        reader: Reader<'a>,
        memory: usize,
        name: &str,
    ) -> io::Result<Reader<'a>> {
        let reader = BufReader::with_capacity(64 * KIB, reader);
        let window = memory - DECODER_STATE;
        let decoder: Reader = match self {
            Self::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(reader)),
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
        Ok(Box::new(Explained { decoder, name: name.into(), memory }))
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
        let memory = if threads > 1 { threads * per_thread } else { alone };
        Packing { compression: self, level, threads, memory }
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
    pub fn stage<'a>(self, next: Box<dyn Stage + 'a>) -> io::Result<Box<dyn Stage + 'a>> {
        let Self { level, threads, .. } = self;
        Ok(match self.compression {
            Compression::Gzip => Box::new(gzip::Gzip::new(next, level, threads)),
            Compression::Xz => Box::new(liblzma::write::XzEncoder::new(next, level)),
            Compression::Bzip2 => {
                Box::new(bzip2::write::BzEncoder::new(next, bzip2::Compression::new(level)))
            }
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
        impl<'a> Stage for $encoder {
            fn close(self: Box<Self>) -> io::Result<()> {
                self.finish()?.close()
            }
        }
    )*};
}

encoders_are_stages!(
    zstd::Encoder<'static, Box<dyn Stage + 'a>>,
    liblzma::write::XzEncoder<Box<dyn Stage + 'a>>,
    bzip2::write::BzEncoder<Box<dyn Stage + 'a>>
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
                let what = format!("{}: a part compressed with a larger window than the first", self.name);
                Error::Memory { what, needed: self.memory as u64 * 16 }
            } else {
                Error::input(&self.name, format!("the archive is cut short or damaged, or is not what its name says ({error})"))
            })
        })
    }
}
