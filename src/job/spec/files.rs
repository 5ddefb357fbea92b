//! How each of a job's files is read, by its name and the options.

use std::path::Path;

use encoding_rs::Encoding;

use super::Appends;
use crate::compression::Compression;
use crate::error::{Result, display_path, quoted, usage};
use crate::format::{Format, LineKey, Reading};
use crate::job::options::Options;

pub fn extension(path: Option<&Path>) -> String {
    path.map(|path| Compression::of(path).1).unwrap_or_default()
}

/// The format of one input.
pub fn format_of(options: &Options, path: Option<&Path>) -> Format {
    options.format.or_else(|| Format::of_extension(&extension(path))).unwrap_or(Format::Lines)
}

/// The ID format that a file beside IDs of format `main` has by its name.
pub fn id_format_beside(main: Format, path: Option<&Path>) -> Option<Format> {
    match extension(path).as_str() {
        "txt" => Some(if main == Format::Ipv4 { main } else { Format::Decimal }),
        "bin" if main.is_raw_int() => Some(main),
        other => Format::of_extension(other).filter(|format| format.holds_ids()),
    }
}

pub fn encoding(options: &Options) -> Result<Option<&'static Encoding>> {
    let Some(name) = &options.encoding else { return Ok(None) };
    match Encoding::for_label_no_replacement(name.as_bytes()) {
        None => usage(format!(
            "{} is no known encoding; try utf-16le, windows-1252, gbk or shift_jis",
            quoted(name.as_bytes())
        )),
        known => Ok(known),
    }
}

pub fn split_keys(keys: &[String], format: Format) -> Result<Vec<String>> {
    if let Some(range) = keys.iter().find(|key| {
        format == Format::Lines
            && key.contains(',')
            && key.starts_with(|c: char| c.is_ascii_digit())
    }) {
        return usage(format!(
            "to `sort`, -k {} is a range; here, repeat -k for each field",
            quoted(range.as_bytes())
        ));
    }
    let keys: Vec<String> = keys.iter().flat_map(|key| key.split(',')).map(Into::into).collect();
    if keys.iter().any(String::is_empty) {
        usage("a key field needs a name or a number")
    } else {
        Ok(keys)
    }
}

/// Decides how each file is read.
pub struct Reader<'a> {
    pub options: &'a Options,
    pub format: Format,
    pub keys: Vec<String>,
    /// A key can have more than one field.
    pub several: bool,
    pub encoding: Option<&'static Encoding>,
}

impl Reader<'_> {
    pub fn side(&self, path: Option<&Path>) -> Result<Reading> {
        let (extension, main) = (extension(path), self.format);
        let format = match extension.as_str() {
            "txt" | "bin" if main.holds_ids() => id_format_beside(main, path),
            "bin" if matches!(main, Format::Bytes(_)) => None,
            "txt" => Some(Format::Lines),
            other => Format::of_extension(other),
        };
        let mut format = format.unwrap_or(main);
        let other_keys = split_keys(&self.options.other_keys, format)?;
        if format.is_text() && format.holds_ids() && !other_keys.is_empty() {
            format = Format::Lines;
        }
        let name = || path.map(display_path).unwrap_or_default();
        let has_other_key = !other_keys.is_empty() && !format.holds_ids();
        let is_list = extension == "txt" && !has_other_key;
        if format != main
            && (matches!(main, Format::Bytes(_)) || (self.several && format.holds_ids()))
        {
            return usage(format!(
                "{} is {format}, which cannot hold the keys of this {main} input",
                name()
            ));
        }
        if has_other_key
            && other_keys.len() != self.keys.len().max(1)
            && !(self.several && self.keys.is_empty())
        {
            return usage("--other-key must name as many fields as the input's key has");
        }
        let keys = if is_list {
            &[][..]
        } else if has_other_key {
            &other_keys
        } else {
            &self.keys
        };
        let mut reading = self.reading(format, path, keys)?;
        if is_list && format == Format::Lines {
            reading.line_key = LineKey::Listed { several: self.several };
        }
        if format != main
            && (is_list || !has_other_key || matches!(main, Format::Csv | Format::Tsv))
        {
            reading.delimiter = None;
        }
        Ok(reading)
    }

    pub fn reading(&self, format: Format, path: Option<&Path>, keys: &[String]) -> Result<Reading> {
        let options = self.options;
        let number = |key: &String| match key.parse::<usize>() {
            Ok(number @ 1..) => Ok(number - 1),
            _ => usage(format!(
                "a line's fields are numbered from 1; for a field called {} say --format csv or jsonl",
                quoted(key.as_bytes())
            )),
        };
        let line_key = match format {
            Format::Lines if !keys.is_empty() => LineKey::Fields {
                numbers: keys.iter().map(number).collect::<Result<_>>()?,
                delimiter: options.delimiter,
            },
            _ => LineKey::Whole,
        };
        Ok(Reading {
            format,
            guessed: (options.format.is_none() || format != self.format)
                && (format == Format::Lines || extension(path) == "bin"),
            big_endian: options.big_endian,
            raw: options.raw,
            encoding: self.encoding,
            line_end: if options.zero_terminated { 0 } else { b'\n' },
            delimiter: options.delimiter,
            has_header: !options.no_header,
            keys: keys.into(),
            line_key,
        })
    }

    pub fn appends(&self, path: &Path, reading: &Reading) -> Result<Appends> {
        let is_listed = matches!(reading.line_key, LineKey::Listed { .. });
        let is_same = reading.format == self.format && (is_listed || reading.keys == self.keys);
        let why_not = match reading.format {
            _ if Compression::of(path).0.is_some() => "it is compressed; name a plain file",
            _ if self.encoding.is_some_and(|encoding| encoding != encoding_rs::UTF_8) => {
                "it would be read in the --encoding but written in UTF-8; convert the input first"
            }
            Format::Npy | Format::Roaring | Format::Roaring64 | Format::Json => {
                "its format cannot grow at the end; name a .txt list of keys"
            }
            format if format.holds_ids() && self.format.holds_ids() => {
                return Ok(Appends::Ids(format));
            }
            _ if is_same && (!is_listed || self.keys.is_empty()) => return Ok(Appends::Records),
            _ if is_listed && !self.options.zero_terminated => {
                return Ok(Appends::Keys { several: self.several });
            }
            _ => {
                "it would not be read as it is written; name a .txt list of keys or a file like the input, without --other-key"
            }
        };
        usage(format!("cannot append to {}: {why_not}", display_path(path)))
    }
}
