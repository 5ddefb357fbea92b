//! What the names of files and of encodings say.

use std::path::Path;

use super::options::Options;
use crate::error::{Result, quoted, usage};
use crate::format::Format;
use crate::io::compression::Compression;

/// In lower case, and ignoring a compression suffix: `csv` for `a.CSV.gz`.
pub fn extension(path: Option<&Path>) -> String {
    path.map(|path| Compression::of(path).1).unwrap_or_default()
}

/// An input's format, if the options or the input's name give one.
pub fn named_format(options: &Options, path: Option<&Path>) -> Option<Format> {
    let extension = extension(path);
    let named = options.format.or_else(|| Format::of_extension(&extension));
    match named {
        None | Some(Format::Jsonl) if options.records.is_some() && extension != "txt" => {
            Some(Format::Json)
        }
        _ => named,
    }
}

/// The ID format that a side file or an output has by its name, if the inputs hold IDs.
pub fn id_format_by_name(path: Option<&Path>, input_format: Format) -> Option<Format> {
    match extension(path).as_str() {
        "txt" | "csv" | "tsv" if input_format == Format::Ipv4 => Some(Format::Ipv4),
        "txt" | "csv" | "tsv" => Some(Format::Decimal),
        "bin" if input_format.is_raw_int() => Some(input_format),
        other => Format::of_extension(other).filter(|format| format.holds_ids()),
    }
}

pub fn encoding(name: Option<&str>) -> Result<Option<&'static encoding_rs::Encoding>> {
    let Some(name) = name else { return Ok(None) };
    match encoding_rs::Encoding::for_label_no_replacement(name.as_bytes()) {
        None => usage(format!(
            "{} is no known encoding; try utf-16le, windows-1252, gbk or shift_jis",
            quoted(name.as_bytes())
        )),
        known => Ok(known),
    }
}
