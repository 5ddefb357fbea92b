//! Options and file names to one consistent description of a job. Nothing here touches a file.

use std::path::Path;

use encoding_rs::Encoding;

use super::Job;
use super::cluster::Task;
use super::options::{Keep, Occurring, Options, Order, Recall};
use crate::compression::Compression;
use crate::error::{Result, display_path, quoted, usage};
use crate::format::{Format, LineKey, Reading};
use crate::key::{Flattening, Rules, Scheme, Spelling};
use crate::records::{Selection, Side};
use crate::remote;
use crate::sink::Output;
use crate::source::Input;

pub struct Spec {
    pub inputs: Vec<(Reading, Side)>,
    /// The file to append to comes first.
    pub sides: Vec<(Reading, Side)>,
    /// The first input's.
    pub format: Format,
    pub output_format: Format,
    pub dropped_format: Format,
    pub appends: Option<Appends>,
    pub is_sorted: bool,
    pub rules: Rules,
    pub selection: Selection,
    /// The job is a sorted set of IDs, with no need of counts or positions.
    pub is_id_set: bool,
    /// Records are only looked up, and none is a repeat of another.
    pub takes_every_record: bool,
    /// How a store is to hold the keys.
    pub scheme: Scheme,
    pub flattening: Flattening,
    /// The name of the field whose changes count.
    pub watched: Option<[String; 1]>,
    /// For each input, a reading whose last key field is that one.
    pub watched_readings: Vec<Reading>,
}

/// What is added to the file to append to.
#[derive(Clone, Copy, PartialEq)]
pub enum Appends {
    Records,
    Ids(Format),
    Keys { several: bool },
}

fn extension(path: Option<&Path>) -> String {
    path.map(|path| Compression::of(path).1).unwrap_or_default()
}

/// The format of one input.
fn format_of(options: &Options, path: Option<&Path>) -> Format {
    options.format.or_else(|| Format::of_extension(&extension(path))).unwrap_or(Format::Lines)
}

/// The ID format that a file beside IDs of format `main` has by its name.
fn id_format_beside(main: Format, path: Option<&Path>) -> Option<Format> {
    match extension(path).as_str() {
        "txt" => Some(if main == Format::Ipv4 { main } else { Format::Decimal }),
        "bin" if main.is_raw_int() => Some(main),
        other => Format::of_extension(other).filter(|format| format.holds_ids()),
    }
}

impl Job<'_> {
    /// The format that the output will have.
    pub fn output_format(&self) -> Format {
        let main = format_of(&self.options, self.inputs.first().and_then(|input| input.path()));
        let named = || id_format_beside(main, self.output.path()).filter(|_| main.holds_ids());
        self.options.output_format.or_else(named).unwrap_or(main)
    }
}

impl Spec {
    pub fn of(job: &Job) -> Result<Self> {
        Self::of_share(job, None)
    }

    /// The options of a task have been checked as those of the whole job.
    pub fn of_share(job: &Job, task: Option<&Task>) -> Result<Self> {
        if task.is_none()
            && let Some(first) = job.inputs.first()
        {
            check_options_suit(format_of(&job.options, first.path()), job)?;
            check_store_options(job)?;
        }
        let mut spec = Self::unchecked(job)?;
        task.iter().for_each(|task| task.adapt(&mut spec));
        Ok(spec)
    }

    fn unchecked(job: &Job) -> Result<Self> {
        let options = &job.options;
        let Some(first) = job.inputs.first() else { return usage("a job needs an input") };
        let (format, output_format) = (format_of(options, first.path()), job.output_format());

        let keys = split_keys(&options.keys, format)?;
        let has_fields = !keys.is_empty() || matches!(format, Format::Csv | Format::Tsv);
        let several = keys.len() > 1 || (has_fields && keys.is_empty());
        let reader = Reader { options, format, keys, several, encoding: encoding(options)? };

        let (mut inputs, mut watched_readings) = (Vec::new(), Vec::new());
        for input in &job.inputs {
            let other = format_of(options, input.path());
            let is_json = |format| matches!(format, Format::Json | Format::Jsonl);
            if other != format
                && !(other.holds_ids() && format.holds_ids())
                && !(is_json(other) && is_json(format))
            {
                return usage(format!(
                    "{first} is {format} but {input} is {other}; say --format if they are of one kind"
                ));
            }
            inputs.push((reader.reading(other, input.path(), &reader.keys)?, Side::Main));
            if let Some(field) = &options.changed {
                let fields = [&reader.keys[..], std::slice::from_ref(field)].concat();
                watched_readings.push(reader.reading(other, input.path(), &fields)?);
            }
        }
        let excepts = job
            .append_to
            .as_deref()
            .map(Some)
            .into_iter()
            .chain(job.except.iter().map(|input| input.path()));
        let intersects = job
            .intersect
            .iter()
            .enumerate()
            .map(|(number, input)| (input.path(), Side::Intersect(number)));
        let sides = excepts.map(|path| (path, Side::Except)).chain(intersects);
        let sides: Vec<_> =
            sides.map(|(path, side)| Ok((reader.side(path)?, side))).collect::<Result<_>>()?;

        let dropped_path = job.dropped.as_ref().and_then(|dropped| dropped.path());
        let dropped_format = id_format_beside(format, dropped_path)
            .filter(|_| format.holds_ids())
            .unwrap_or(output_format);
        let is_bitmap = |format| matches!(format, Format::Roaring | Format::Roaring64);
        let is_check = options.recall.takes_repeats(job.bloom.is_some());
        let is_discarded = matches!(job.output, Output::Discard);
        let sorts_by_default =
            format.holds_ids() && (!is_check || (is_bitmap(output_format) && !is_discarded));
        let is_sorted = options.order.map_or(sorts_by_default, |order| order == Order::Sorted);
        if (is_bitmap(output_format) && !is_sorted && !is_discarded)
            || (is_bitmap(dropped_format) && job.dropped.is_some())
        {
            return usage(
                "a Roaring bitmap is sorted and has no repeats, so it suits neither --order input nor --dropped; name a .txt or .u64 file",
            );
        }
        let (fewest, most) = match options.occurring {
            Occurring::AtAll => (1, u64::MAX),
            Occurring::Once => (1, 1),
            Occurring::Repeatedly => (2, u64::MAX),
        };
        let needs_records = options.count
            || options.occurring != Occurring::AtAll
            || job.dropped.is_some()
            || job.append_to.is_some()
            || job.bloom.is_some();
        let Options { trim, url, ignore_case, raw, .. } = *options;
        let rules = Rules { trim, url, ignore_case, raw, has_fields };
        let spelling = match format {
            Format::Ipv4 => Spelling::Dotted,
            Format::Bytes(_) => Spelling::Binary,
            _ if format.holds_ids() => Spelling::Decimal,
            _ => Spelling::Text,
        };
        Ok(Self {
            appends: job
                .append_to
                .as_deref()
                .map(|path| reader.appends(path, &sides[0].0))
                .transpose()?,
            inputs,
            sides,
            format,
            output_format,
            dropped_format,
            is_sorted,
            rules,
            takes_every_record: is_check && !is_sorted,
            scheme: Scheme::new(spelling, rules),
            flattening: Flattening { has_fields, several },
            watched: options.changed.clone().map(|field| [field]),
            watched_readings,
            selection: Selection {
                keep_last: options.keep == Keep::Last,
                fewest,
                most,
                intersects: job.intersect.len(),
                counts: options.count,
            },
            is_id_set: format.holds_ids() && is_sorted && !needs_records,
        })
    }

    pub fn readings(&self) -> impl Iterator<Item = &Reading> {
        self.inputs.iter().chain(&self.sides).map(|(reading, _)| reading)
    }
}

/// An option that would silently do nothing is refused.
fn check_options_suit(format: Format, job: &Job) -> Result<()> {
    let (options, output_format) = (&job.options, job.output_format());
    let has_sides = !job.except.is_empty() || !job.intersect.is_empty() || job.append_to.is_some();
    let is_text_records = format.is_text() && !format.holds_ids();
    let is_table = matches!(format, Format::Csv | Format::Tsv);
    let has_delimiters = format.is_text() && !matches!(format, Format::Json | Format::Jsonl);
    for (name, is_given, applies) in [
        ("--key", !options.keys.is_empty(), is_text_records),
        ("--ignore-case", options.ignore_case, is_text_records),
        ("--trim", options.trim, is_text_records),
        ("--url", options.url, is_text_records),
        ("-z", options.zero_terminated, format == Format::Lines),
        ("--raw", options.raw, format.is_text()),
        ("--encoding", options.encoding.is_some(), format.is_text() || has_sides),
        ("--delimiter", options.delimiter.is_some(), has_delimiters || has_sides),
        ("--no-header", options.no_header, is_table || has_sides),
        (
            "--big-endian",
            options.big_endian,
            format.is_raw_int() || output_format.is_raw_int() || has_sides,
        ),
    ] {
        if is_given && !applies {
            return usage(format!(
                "{name} does not apply to {format} input; say --format if it is something else"
            ));
        }
    }
    let named_ids = Format::of_extension(&extension(job.output.path()))
        .filter(|named| named.holds_ids() && extension(job.output.path()) != "bin");
    let converted = if format.holds_ids() {
        Some(output_format).filter(|format| !format.holds_ids())
    } else {
        options.output_format.or(named_ids)
    };
    let is_stdin = |input: &&Input| matches!(input, Input::Stdin);
    let readers_of_stdin = job
        .inputs
        .iter()
        .filter(is_stdin)
        .take(1)
        .chain(job.except.iter().chain(&job.intersect).filter(is_stdin))
        .count();
    let problem = match converted {
        Some(other) if other != format => format!(
            "{format} cannot become {other}: only ID formats convert, so text IDs need --format decimal"
        ),
        _ if options.count && !output_format.is_text() => format!(
            "counts cannot be written as {output_format}{}",
            if format.holds_ids() { "; say --output-format decimal" } else { "" }
        ),
        _ if options.raw && options.encoding.is_some() => {
            "--raw turns decoding off, so it does not go with --encoding".into()
        }
        _ if options
            .delimiter
            .is_some_and(|byte| b"\n\r\"".contains(&byte) || !byte.is_ascii()) =>
        {
            "the delimiter must be an ASCII character other than a quote or a line end".into()
        }
        _ if !options.other_keys.is_empty() && !has_sides => {
            "--other-key needs --except, --intersect or --append-to".into()
        }
        _ if readers_of_stdin > 1 => {
            "standard input is named twice, and can be read only once; is an INPUT missing?".into()
        }
        _ if job.intersect.len() > Side::MOST_INTERSECTS => {
            format!("at most {} files can be intersected in one run", Side::MOST_INTERSECTS)
        }
        _ => return Ok(()),
    };
    usage(problem)
}

fn check_store_options(job: &Job) -> Result<()> {
    let options = &job.options;
    let is_remote = job.seen.as_deref().map(remote::is_remote).transpose()?;
    let selects = options.count
        || options.occurring != Occurring::AtAll
        || options.keep != Keep::First
        || !(job.except.is_empty() && job.intersect.is_empty() && job.append_to.is_none());
    let needs_folder = options.ttl.is_some() || options.changed.is_some();
    usage(match options.recall {
        _ if job.seen.is_some() && job.bloom.is_some() => "say --seen or --bloom, not both",
        _ if options.funnel.is_some() && job.bloom.is_none() => "--funnel needs --bloom",
        _ if needs_folder && job.seen.is_none() => "--ttl and --changed need --seen",
        recall if !job.has_history() && (options.force || recall != Recall::New) => {
            "--dry-run and --force need --seen or --bloom"
        }
        Recall::DryRun if job.append_to.is_some() => {
            "--append-to would remember what --dry-run is not to; say --except"
        }
        _ if is_remote == Some(true) && needs_folder => {
            "a Redis set keeps only digests of keys, so --ttl and --changed need a folder"
        }
        _ if options.changed.is_none() && !options.masks.is_empty() => "--mask needs --changed",
        _ if options.changed.is_some() && options.keys.is_empty() => {
            "--changed needs --key: a changed record is a new key otherwise"
        }
        _ if options.changed.as_deref() == Some("") => "--changed needs a field's name or number",
        recall if recall.takes_repeats(job.bloom.is_some()) && selects => {
            "this takes every record, so it goes with no other selection"
        }
        _ => return Ok(()),
    })
}

fn encoding(options: &Options) -> Result<Option<&'static Encoding>> {
    let Some(name) = &options.encoding else { return Ok(None) };
    match Encoding::for_label_no_replacement(name.as_bytes()) {
        None => usage(format!(
            "{} is no known encoding; try utf-16le, windows-1252, gbk or shift_jis",
            quoted(name.as_bytes())
        )),
        known => Ok(known),
    }
}

fn split_keys(keys: &[String], format: Format) -> Result<Vec<String>> {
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
struct Reader<'a> {
    options: &'a Options,
    format: Format,
    keys: Vec<String>,
    /// A key can have more than one field.
    several: bool,
    encoding: Option<&'static Encoding>,
}

impl Reader<'_> {
    fn side(&self, path: Option<&Path>) -> Result<Reading> {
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

    fn reading(&self, format: Format, path: Option<&Path>, keys: &[String]) -> Result<Reading> {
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

    fn appends(&self, path: &Path, reading: &Reading) -> Result<Appends> {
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
