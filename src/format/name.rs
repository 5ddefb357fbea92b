//! The formats, their names and their extensions.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use crate::error::{Error, Result, display_path, usage};
use crate::io::compression::Compression;

/// What a record is. The formats from `U32` to `Roaring64` hold IDs, and convert into each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// Raw unsigned 32-bit integers.
    U32,
    /// Raw unsigned 64-bit integers.
    U64,
    /// Raw signed 32-bit integers.
    I32,
    /// Raw signed 64-bit integers.
    I64,
    /// Text with an integer from -2^63 to 2^64-1 on each line.
    Decimal,
    /// Text with a dotted address on each line.
    Ipv4,
    /// A NumPy array of 32- or 64-bit integers.
    Npy,
    /// A Roaring bitmap in its portable form.
    Roaring,
    /// A 64-bit Roaring bitmap in its portable form.
    Roaring64,
    /// Lines of any bytes.
    Lines,
    /// Rows of fields, whose separator and quoting are inferred.
    Csv,
    /// Rows of fields between tabs, quoted or not.
    Tsv,
    /// A JSON value on each line.
    Jsonl,
    /// The elements of a JSON array, or JSON values one after another.
    Json,
    /// Records of this many raw bytes.
    Bytes(usize),
}

const NAMES: [(&str, Format); 14] = [
    ("u32", Format::U32),
    ("u64", Format::U64),
    ("i32", Format::I32),
    ("i64", Format::I64),
    ("decimal", Format::Decimal),
    ("ipv4", Format::Ipv4),
    ("npy", Format::Npy),
    ("roaring", Format::Roaring),
    ("roaring64", Format::Roaring64),
    ("lines", Format::Lines),
    ("csv", Format::Csv),
    ("tsv", Format::Tsv),
    ("jsonl", Format::Jsonl),
    ("json", Format::Json),
];

impl Format {
    /// Whether records are integers, which are sorted by value.
    pub fn holds_ids(self) -> bool {
        self.is_raw_int()
            || matches!(
                self,
                Self::Decimal | Self::Ipv4 | Self::Npy | Self::Roaring | Self::Roaring64
            )
    }

    /// Whether the format is text, as opposed to binary.
    pub fn is_text(self) -> bool {
        matches!(
            self,
            Self::Decimal
                | Self::Ipv4
                | Self::Lines
                | Self::Csv
                | Self::Tsv
                | Self::Jsonl
                | Self::Json
        )
    }

    pub(crate) fn is_table(self) -> bool {
        matches!(self, Self::Csv | Self::Tsv)
    }

    pub(crate) fn is_json(self) -> bool {
        matches!(self, Self::Json | Self::Jsonl)
    }

    /// Whether records of this format can be written as `other`.
    pub(crate) fn converts_to(self, other: Self) -> bool {
        self == other
            || (self.holds_ids() && other.holds_ids())
            || (self.is_table() && other.is_table())
            || (self.is_json() && other.is_json())
    }

    /// `extension` is in lower case.
    pub(crate) fn of_extension(extension: &str) -> Option<Self> {
        match extension {
            "bin" => Some(Self::U32),
            "ndjson" | "jl" => Some(Self::Jsonl),
            "decimal" | "ipv4" | "lines" => None,
            _ => Self::of_name(extension),
        }
    }

    fn of_name(name: &str) -> Option<Self> {
        let (_, format) = NAMES.iter().find(|(known, _)| *known == name)?;
        Some(*format)
    }

    /// The usual extension for a file of this format.
    pub(crate) fn extension(self) -> String {
        match self {
            Self::Decimal | Self::Ipv4 | Self::Lines => "txt".into(),
            Self::Bytes(_) => "bin".into(),
            _ => self.to_string(),
        }
    }

    pub(crate) fn is_raw_int(self) -> bool {
        matches!(self, Self::U32 | Self::U64 | Self::I32 | Self::I64)
    }
}

/// Extensions of binary formats and containers that are never written.
const FOREIGN_BINARY: &str = "7z arrow avro br docx duckdb feather h5 hdf5 ipc lz lz4 lzma lzo \
    npz ods orc parquet pdf pickle pkl pq rar snappy sqlite sqlite3 sz tar tbz2 tgz txz xls xlsb \
    xlsm xlsx z zip gz bgz zst zstd xz bz2";

/// Extensions of text formats that are never written. Plain lines may still get such a name.
const FOREIGN_TEXT: &str = "htm html toml xml yaml yml";

/// Refuses to write `format` to a file whose extension names a format that is never written.
pub fn check_writable_name(path: &Path, format: Format) -> Result<()> {
    let extension = Compression::of(path).1;
    let is_among = |extensions: &str| extensions.split(' ').any(|known| known == extension);
    if is_among(FOREIGN_BINARY) || (is_among(FOREIGN_TEXT) && format != Format::Lines) {
        return usage(format!(
            "{} would be {format}, since .{extension} files cannot be written; \
             name it .{}, with .gz or .zst after that to compress it",
            display_path(path),
            format.extension()
        ));
    }
    Ok(())
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let name = name.to_ascii_lowercase();
        let width = name
            .strip_prefix("bytes:")
            .and_then(|width| width.parse().ok())
            .filter(|&width| width > 0);
        match Self::of_name(&name).or(width.map(Self::Bytes)) {
            Some(format) => Ok(format),
            None => usage(format!(
                "the formats are {} and bytes:N",
                NAMES.map(|(name, _)| name).join(", ")
            )),
        }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bytes(width) => write!(f, "bytes:{width}"),
            _ => f.write_str(
                NAMES
                    .iter()
                    .find(|(_, format)| format == self)
                    .map_or("", |(name, _)| name),
            ),
        }
    }
}
