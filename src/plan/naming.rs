//! What the names of files and of encodings say.

use std::path::Path;

use super::options::Options;
use crate::error::{Result, quoted, usage};
use crate::format::Format;
use crate::io::compression::Compression;

/// In lower case, and without that of a compression.
pub fn extension(path: Option<&Path>) -> String {
    path.map(|path| Compression::of(path).1).unwrap_or_default()
}

/// The format that the options or its name give an input.
pub fn named_format(options: &Options, path: Option<&Path>) -> Option<Format> {
    match options
        .format
        .or_else(|| Format::of_extension(&extension(path)))
    {
        None | Some(Format::Jsonl) if options.records.is_some() && extension(path) != "txt" => {
            Some(Format::Json)
        }
        named => named,
    }
}

pub fn encoding(name: Option<&String>) -> Result<Option<&'static encoding_rs::Encoding>> {
    let Some(name) = name else { return Ok(None) };
    match encoding_rs::Encoding::for_label_no_replacement(name.as_bytes()) {
        None => usage(format!(
            "{} is no known encoding; try utf-16le, windows-1252, gbk or shift_jis",
            quoted(name.as_bytes())
        )),
        known => Ok(known),
    }
}
