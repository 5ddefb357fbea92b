//! How each of a job's files is read, by its name and the options.

use std::path::Path;

use encoding_rs::Encoding;

use super::Appends;
use crate::error::{Result, display_path, quoted, usage};
use crate::format::table::{TableOptions, TableRole};
use crate::format::{Format, LineKey, Nulls, ReadOptions, check_writable_name};
use crate::plan::naming::extension;
use crate::plan::options::Options;

/// The ID format that a file beside IDs of format `main` has by its name.
fn id_format_beside(main: Format, path: Option<&Path>) -> Option<Format> {
    match extension(path).as_str() {
        "txt" | "csv" | "tsv" => Some(if main == Format::Ipv4 {
            main
        } else {
            Format::Decimal
        }),
        "bin" if main.is_raw_int() => Some(main),
        other => Format::of_extension(other).filter(|format| format.holds_ids()),
    }
}

/// The format of an output.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Written {
    pub format: Format,
    /// Its name or an option asks for that format.
    pub is_named: bool,
}

/// What an output called `path` gets from inputs of format `main`, the first of which is `first`.
pub fn written(
    main: Format,
    first: Option<&Path>,
    path: Option<&Path>,
    given: Option<Format>,
) -> Option<Written> {
    let named = match main {
        _ if main.holds_ids() => id_format_beside(main, path),
        // `--format` has said what this extension means.
        _ if extension(path) == extension(first) => None,
        _ => Format::of_extension(&extension(path)).filter(|&named| main.converts_to(named)),
    };
    given.or(named).map(|format| Written {
        format,
        is_named: true,
    })
}

/// Refuses to write `format` under a name that promises something else.
pub fn check_name(format: Format, first: Option<&Path>, path: &Path, has_keys: bool) -> Result<()> {
    check_writable_name(path, format)?;
    let own = extension(Some(path));
    let Some(named) = Format::of_extension(&own).filter(|_| own != "bin") else {
        return Ok(());
    };
    let is_text_of_ids = format.holds_ids() && format.is_text() && named.is_table();
    let keeps_name = own == extension(first) && !(format.holds_ids() && named.holds_ids());
    if named == format
        || is_text_of_ids
        || keeps_name
        || (format == Format::Lines && named.is_text())
    {
        return Ok(());
    }
    let advice = if format == Format::Lines && !has_keys {
        ", or say --format decimal if each line is an ID"
    } else {
        ""
    };
    usage(format!(
        "{} would be {format}, which cannot become {named}; name it .{}{advice}",
        display_path(path),
        format.extension()
    ))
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
    let keys: Vec<String> = keys
        .iter()
        .flat_map(|key| key.split(','))
        .map(Into::into)
        .collect();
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
    pub other_encoding: Option<&'static Encoding>,
    /// Of the inputs.
    pub role: TableRole,
}

impl Reader<'_> {
    pub fn side(&self, path: Option<&Path>, sniffed: Option<Format>) -> Result<ReadOptions> {
        let (options, extension, main) = (self.options, extension(path), self.format);
        let named = match extension.as_str() {
            "txt" | "bin" if main.holds_ids() => id_format_beside(main, path),
            "bin" if matches!(main, Format::Bytes(_)) => None,
            "txt" => Some(Format::Lines),
            other => Format::of_extension(other),
        };
        let mut format = options.other_format.or(sniffed).or(named).unwrap_or(main);
        let other_keys = split_keys(&options.other_keys, format)?;
        if format.is_text() && format.holds_ids() && !other_keys.is_empty() {
            format = Format::Lines;
        }
        let name = || path.map(display_path).unwrap_or_default();
        let has_other_key = !other_keys.is_empty() && !format.holds_ids();
        let is_plain_list = options
            .other_format
            .map_or(extension == "txt" && sniffed.is_none(), |_| {
                format == Format::Lines
            });
        let is_list = is_plain_list && !has_other_key;
        let is_bytes = |format| matches!(format, Format::Bytes(_));
        if format != main
            && (is_bytes(main) || is_bytes(format) || (self.several && format.holds_ids()))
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
        let mut reading = self.reading(format, path, keys, sniffed.is_some())?;
        reading.guessed =
            options.other_format.is_none() && (options.format.is_none() || format != main);
        // Beside a transcoded input, any other bytes than UTF-8 would quietly match nothing.
        reading.encoding = self
            .other_encoding
            .or(self.encoding.map(|_| encoding_rs::UTF_8));
        reading.table.role = if main.holds_ids() {
            TableRole::SideOfIds
        } else {
            TableRole::Side
        };
        if is_list && format == Format::Lines {
            reading.line_key = LineKey::Listed {
                several: self.several,
            };
        }
        if format != main && (is_list || !has_other_key || main.is_table()) {
            reading.table.delimiter = None;
        }
        if format != main && main.is_table() {
            (reading.table.quote, reading.table.escape) = Default::default();
        }
        Ok(reading)
    }

    /// A format that `is_sniffed` was inferred from the contents.
    pub fn reading(
        &self,
        format: Format,
        path: Option<&Path>,
        keys: &[String],
        is_sniffed: bool,
    ) -> Result<ReadOptions> {
        let options = self.options;
        let number = |key: &String| match key.parse::<usize>() {
            Ok(number @ 1..) => Ok(number - 1),
            Ok(0) => usage("a line's fields are numbered from 1"),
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
        let table = TableOptions {
            delimiter: options.delimiter,
            default_delimiter: (format == Format::Tsv).then_some(b'\t'),
            quote: options.quote,
            escape: options.escape,
            tabs_may_be_unquoted: format == Format::Tsv || is_sniffed,
            header: if options.no_header {
                Some(false)
            } else {
                (options.header || options.union_columns).then_some(true)
            },
            nulls: Nulls::new(&options.nulls),
            role: self.role,
        };
        Ok(ReadOptions {
            // Text that starts with `{` may have any of a `.json`'s layouts.
            format: if is_sniffed && format.is_json() {
                Format::Json
            } else {
                format
            },
            guessed: options.format.is_none(),
            is_named_bin: extension(path) == "bin",
            big_endian: options.big_endian,
            raw: options.raw,
            encoding: self.encoding,
            line_end: if options.zero_terminated { 0 } else { b'\n' },
            keys: keys.into(),
            line_key,
            records: options.records.clone(),
            table,
        })
    }

    pub fn appends(
        &self,
        path: &Path,
        reading: &ReadOptions,
        sniffed: Option<Format>,
    ) -> Result<Appends> {
        check_writable_name(path, reading.format)?;
        let is_listed = matches!(reading.line_key, LineKey::Listed { .. });
        let is_same =
            self.format.converts_to(reading.format) && (is_listed || reading.keys == self.keys);
        let why_not = match sniffed.unwrap_or(reading.format) {
            _ if crate::io::compression::Compression::of(path).0.is_some() => {
                "it is compressed; name a plain file"
            }
            _ if self
                .other_encoding
                .is_some_and(|encoding| encoding != encoding_rs::UTF_8) =>
            {
                "it would be read in the --other-encoding but written in UTF-8; convert it first"
            }
            Format::Npy | Format::Roaring | Format::Roaring64 | Format::Json => {
                "its format cannot grow at the end; name a .txt list of keys"
            }
            format if format.holds_ids() && self.format.holds_ids() => {
                return Ok(Appends::Ids(format));
            }
            _ if is_same && (!is_listed || self.keys.is_empty()) => return Ok(Appends::Records),
            _ if is_listed && !self.options.zero_terminated => {
                return Ok(Appends::Keys {
                    several: self.several,
                });
            }
            _ if !self.options.other_keys.is_empty() => {
                "with --other-key, it would not be read as it is written; leave that out"
            }
            _ => {
                "it would not be read as it is written; name a .txt list of keys or a file like the input"
            }
        };
        usage(format!(
            "cannot append to {}: {why_not}",
            display_path(path)
        ))
    }
}
