//! Which compression a file's name or first bytes indicate.

use std::ffi::OsStr;
use std::fmt;
use std::path::Path;

/// The magic bytes of each compression, where `?` is any digit. zstd may start with a skippable
/// frame, and bzip2 may be empty.
const MAGICS: [(Compression, &[u8]); 6] = [
    (Compression::Gzip, b"\x1F\x8B\x08"),
    (Compression::Zstd, b"\x28\xB5\x2F\xFD"),
    (Compression::Zstd, b"\x50\x2A\x4D\x18"),
    (Compression::Xz, b"\xFD7zXZ\0"),
    (Compression::Bzip2, b"BZh?1AY&SY"),
    (Compression::Bzip2, b"BZh?\x17\x72\x45\x38\x50\x90"),
];

/// Whether `bytes` and `magic` agree for as long as both last.
fn matches_so_far(bytes: &[u8], magic: &[u8]) -> bool {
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
        let matches = |magic: &[u8]| start.len() >= magic.len() && matches_so_far(start, magic);
        MAGICS
            .iter()
            .find(|(_, magic)| matches(magic))
            .map(|&(compression, _)| compression)
    }

    /// Whether more bytes than these are needed to recognise the compression.
    pub fn needs_more(start: &[u8]) -> bool {
        MAGICS
            .iter()
            .any(|(_, magic)| start.len() < magic.len() && matches_so_far(start, magic))
    }

    /// The compression of text that starts with these bytes, in a file whose name says `named`.
    ///
    /// Browsers decompress downloads and keep their names. But a file that does not look like text
    /// either is more likely cut short or damaged, which its decoder will report.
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
