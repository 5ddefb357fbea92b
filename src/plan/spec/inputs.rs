//! How each of a job's files is read, by its name and the options.

use std::path::Path;

use encoding_rs::Encoding;

use crate::engine::group::Side;
use crate::error::option_name::{FORMAT, KEYS, OTHER_KEYS};
use crate::error::{Result, display_path, quoted, usage};
use crate::format::table::{TableOptions, TableRole};
use crate::format::{Format, LineKey, Nulls, ReadOptions};
use crate::io::input::Input;
use crate::key::Flattening;
use crate::plan::facts::SniffedFormats;
use crate::plan::job::Job;
use crate::plan::naming::{encoding, extension, id_format_by_name, named_format};
use crate::plan::options::{Keep, Occurring, Options};
use crate::state::lookup::Recall;

/// An input or a side file.
pub struct FileSpec {
    pub options: ReadOptions,
    pub side: Side,
}

pub fn input_format(options: &Options, input: &Input, sniffed: Option<Format>) -> Format {
    named_format(options, input.path())
        .or(sniffed)
        .unwrap_or(Format::Lines)
}

/// Works out each file's [`ReadOptions`] from the job's options.
pub struct ReadOptionsResolver<'a> {
    options: &'a Options,
    /// The first input's format.
    pub format: Format,
    /// The inputs' key fields, one in each entry.
    pub keys: Vec<String>,
    pub flattening: Flattening,
    encoding: Option<&'static Encoding>,
    pub other_encoding: Option<&'static Encoding>,
}

impl<'a> ReadOptionsResolver<'a> {
    /// `format` is the first input's.
    pub fn new(options: &'a Options, format: Format) -> Result<Self> {
        let keys = split_keys(&options.keys, format)?;
        let is_whole_row = format.is_table() && keys.is_empty();
        Ok(Self {
            options,
            format,
            flattening: Flattening {
                has_fields: is_whole_row || !keys.is_empty(),
                several: is_whole_row || keys.len() > 1,
            },
            keys,
            encoding: encoding(options.encoding.as_deref())?,
            other_encoding: encoding(options.other_encoding.as_deref())?,
        })
    }

    /// The inputs, with `keys` as their key fields.
    pub fn inputs(
        &self,
        job: &Job,
        sniffed: &SniffedFormats,
        keys: &[String],
    ) -> Result<Vec<FileSpec>> {
        let mut files = Vec::new();
        for (input, &sniffed) in job.inputs.iter().zip(&sniffed.inputs) {
            let format = input_format(self.options, input, sniffed);
            if !format.converts_to(self.format) {
                return usage(format!(
                    "{} is {} but {input} is {format}; say {FORMAT} if they are of one kind",
                    job.inputs[0], self.format
                ));
            }
            files.push(FileSpec {
                options: self.read_options(format, input.path(), keys, sniffed.is_some())?,
                side: Side::Main,
            });
        }
        Ok(files)
    }

    /// The file to append to, then the files to except, then the files to intersect.
    pub fn side_files(&self, job: &Job, sniffed: &SniffedFormats) -> Result<Vec<FileSpec>> {
        let appended = job.append_to.iter().map(|path| Some(path.as_path()));
        let excepted = appended
            .chain(job.except.iter().map(Input::path))
            .map(|path| (path, Side::Except));
        let intersected = job
            .intersect
            .iter()
            .enumerate()
            .map(|(number, input)| (input.path(), Side::Intersect(number)));
        let mut files = Vec::new();
        for ((path, side), &sniffed) in excepted.chain(intersected).zip(&sniffed.side_files) {
            let options = self.side_file_options(path, sniffed)?;
            files.push(FileSpec { options, side });
        }
        Ok(files)
    }

    fn side_file_options(
        &self,
        path: Option<&Path>,
        sniffed: Option<Format>,
    ) -> Result<ReadOptions> {
        let options = self.options;
        let mut format = self.side_file_format(path, sniffed);
        let other_keys = split_keys(&options.other_keys, format)?;
        if format.is_text() && format.holds_ids() && !other_keys.is_empty() {
            format = Format::Lines;
        }
        self.check_can_hold_keys(format, path)?;
        let has_other_keys = !other_keys.is_empty() && !format.holds_ids();
        let key_is_whole_row = self.format.is_table() && self.keys.is_empty();
        if has_other_keys && other_keys.len() != self.keys.len().max(1) && !key_is_whole_row {
            return usage(format!(
                "{OTHER_KEYS} must name as many fields as the input's key has"
            ));
        }

        // In a key list, each line is a whole key, whatever format the inputs have.
        let is_plain_text = match options.other_format {
            Some(_) => format == Format::Lines,
            None => extension(path) == "txt" && sniffed.is_none(),
        };
        let is_key_list = is_plain_text && !has_other_keys;
        let keys = if is_key_list {
            &[][..]
        } else if has_other_keys {
            &other_keys
        } else {
            &self.keys
        };

        let mut read = self.read_options(format, path, keys, sniffed.is_some())?;
        let differs_from_inputs = format != self.format;
        read.guessed =
            options.other_format.is_none() && (options.format.is_none() || differs_from_inputs);
        // Transcoded inputs have UTF-8 keys, which a side file in another encoding would not match.
        read.encoding = self
            .other_encoding
            .or(self.encoding.map(|_| encoding_rs::UTF_8));
        read.table.role = if self.format.holds_ids() {
            TableRole::SideOfIds
        } else {
            TableRole::Side
        };
        if is_key_list && format == Format::Lines {
            read.line_key = LineKey::Listed {
                several: self.flattening.several,
            };
        }
        // Syntax options that describe the inputs do not apply to a file of another format.
        if differs_from_inputs && (!has_other_keys || self.format.is_table()) {
            read.table.delimiter = None;
        }
        if differs_from_inputs && self.format.is_table() {
            read.table.quote = Default::default();
            read.table.escape = Default::default();
        }
        Ok(read)
    }

    fn side_file_format(&self, path: Option<&Path>, sniffed: Option<Format>) -> Format {
        let named = match extension(path).as_str() {
            "txt" | "bin" if self.format.holds_ids() => id_format_by_name(path, self.format),
            "bin" if matches!(self.format, Format::Bytes(_)) => None,
            "txt" => Some(Format::Lines),
            other => Format::of_extension(other),
        };
        let given = self.options.other_format;
        given.or(sniffed).or(named).unwrap_or(self.format)
    }

    fn check_can_hold_keys(&self, format: Format, path: Option<&Path>) -> Result<()> {
        let is_bytes = |format| matches!(format, Format::Bytes(_));
        let is_unsuitable = is_bytes(self.format)
            || is_bytes(format)
            || (self.flattening.several && format.holds_ids());
        if format != self.format && is_unsuitable {
            return usage(format!(
                "{} is {format}, which cannot hold the keys of this {} input",
                path.map(display_path).unwrap_or_default(),
                self.format
            ));
        }
        Ok(())
    }

    /// The options for an input. `is_sniffed` says that `format` was inferred from the contents.
    fn read_options(
        &self,
        format: Format,
        path: Option<&Path>,
        keys: &[String],
        is_sniffed: bool,
    ) -> Result<ReadOptions> {
        let options = self.options;
        let line_key = if format == Format::Lines && !keys.is_empty() {
            let indexes = keys.iter().map(|key| line_field_index(key));
            LineKey::Fields {
                numbers: indexes.collect::<Result<_>>()?,
                delimiter: options.delimiter,
            }
        } else {
            LineKey::Whole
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
            role: input_table_role(options),
        };
        Ok(ReadOptions {
            // Text that starts with `{` may have any of a `.json` file's layouts.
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
}

fn input_table_role(options: &Options) -> TableRole {
    if options.count || options.occurring != Occurring::AtAll || options.keep != Keep::First {
        TableRole::CountedMain
    } else if matches!(options.recall, Recall::Add | Recall::Forget) {
        TableRole::Stored
    } else {
        TableRole::Main
    }
}

/// Splits each entry of `keys` at its commas.
fn split_keys(keys: &[String], format: Format) -> Result<Vec<String>> {
    let is_range = |key: &str| key.contains(',') && key.starts_with(|c: char| c.is_ascii_digit());
    if format == Format::Lines
        && let Some(range) = keys.iter().find(|key| is_range(key))
    {
        return usage(format!(
            "to `sort`, {KEYS} {} is a range; here, repeat {KEYS} for each field",
            quoted(range.as_bytes())
        ));
    }
    let fields: Vec<String> = keys
        .iter()
        .flat_map(|key| key.split(','))
        .map(Into::into)
        .collect();
    if fields.iter().any(String::is_empty) {
        return usage("a key field needs a name or a number");
    }
    Ok(fields)
}

fn line_field_index(key: &str) -> Result<usize> {
    match key.parse::<usize>() {
        Ok(0) => usage("a line's fields are numbered from 1"),
        Ok(number) => Ok(number - 1),
        Err(_) => usage(format!(
            "a line's fields are numbered from 1; for a field called {} say {} or jsonl",
            quoted(key.as_bytes()),
            FORMAT.set("csv")
        )),
    }
}
