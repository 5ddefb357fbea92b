//! The groups of flags that several commands share, and the parsers of their values.

use std::io::IsTerminal;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, ValueEnum};
use extdedup::{Format, Input, Job, Keyless, Options, Order, Output, Size, SpecialChar};

use super::start_up;

/// What every command that reads records takes.
#[derive(Args)]
pub struct Reading {
    /// Files to read in turn, as one data set; none, or -, is standard input
    #[arg(value_name = "INPUT")]
    inputs: Vec<PathBuf>,

    /// u32, u64, i32, i64, decimal, ipv4, npy, roaring, roaring64, lines, csv, tsv, jsonl, json or bytes:N [default: by extension, else lines]
    #[arg(long, value_name = "NAME", help_heading = "Input")]
    format: Option<Format>,
    /// Raw integers are big-endian, in and out
    #[arg(long, help_heading = "Input")]
    big_endian: bool,
    /// The inputs' encoding, such as gbk or windows-1252; they are written as UTF-8
    #[arg(long, value_name = "NAME", help_heading = "Input")]
    encoding: Option<String>,
    /// What separates columns, fields or decimal IDs; \t is a tab, and \001 or \x01 a code
    #[arg(short = 't', long, value_name = "CHAR", help_heading = "Input", value_parser = delimiter)]
    delimiter: Option<u8>,
    /// What encloses a table's fields, or none [default: inferred]
    #[arg(long, value_name = "CHAR", help_heading = "Input")]
    quote: Option<SpecialChar>,
    /// What escapes the next character in a table, or none [default: inferred]
    #[arg(long, value_name = "CHAR", help_heading = "Input")]
    escape: Option<SpecialChar>,
    /// The table's first row is a header, even if it looks like the rest
    #[arg(long, help_heading = "Input")]
    header: bool,
    /// The table has no header
    #[arg(long, help_heading = "Input")]
    no_header: bool,
    /// Tables may have different columns; write them all
    #[arg(long, help_heading = "Input")]
    union_columns: bool,
    /// The records are the array at this path within a JSON object
    #[arg(long, value_name = "PATH", help_heading = "Input")]
    records: Option<String>,
    /// Lines end in NUL
    #[arg(short = 'z', long, help_heading = "Input")]
    zero_terminated: bool,
    /// Only \n ends a line, and every other byte counts
    #[arg(long, help_heading = "Input")]
    raw: bool,
    /// Put malformed records here and go on
    #[arg(long, value_name = "FILE", help_heading = "Input")]
    rejects: Option<PathBuf>,

    /// Compare this column, JSON member, dotted path or field number; repeatable
    #[arg(short, long, value_name = "FIELD", help_heading = "Keys")]
    key: Vec<String>,
    /// Ignore letter case
    #[arg(short, long, help_heading = "Keys")]
    ignore_case: bool,
    /// Ignore white space around each key field
    #[arg(long, help_heading = "Keys")]
    trim: bool,
    /// Compare as URLs
    #[arg(long, help_heading = "Keys")]
    url: bool,
    /// This text is a missing value; repeatable [default: \N, NULL, N/A and #N/A in tables, NaN in JSON]
    #[arg(
        long,
        value_name = "TEXT",
        help_heading = "Keys",
        allow_negative_numbers = true
    )]
    null: Vec<String>,
    /// What to do with records whose key fields are all absent, null or empty
    #[arg(long, value_name = "ACTION", help_heading = "Keys", value_parser = choice(&[("keep", Keyless::Keep), ("drop", Keyless::Drop)]))]
    keyless: Option<Keyless>,

    #[command(flatten)]
    cap: Cap,
    /// Where to spill [default: $TMPDIR, else a temporary folder on disk]
    #[arg(short = 'T', long, value_name = "DIR", help_heading = "Resources")]
    temp_dir: Option<PathBuf>,
    /// The most threads to work with [default: the available cores]
    #[arg(short = 'j', long, value_name = "N", help_heading = "Resources", value_parser = |text: &str| text.parse::<NonZeroUsize>().or(Err("write a number from 1 up")))]
    threads: Option<NonZeroUsize>,

    /// Write counts and costs here, as JSON
    #[arg(long, value_name = "FILE", help_heading = "Reporting")]
    stats: Option<PathBuf>,
    #[command(flatten)]
    pub display: Display,
}

impl Reading {
    /// A job that writes nothing yet.
    pub fn into_job(self) -> Job<'static> {
        let inputs = if self.inputs.is_empty() {
            vec![Input::Stdin]
        } else {
            inputs(self.inputs)
        };
        let mut job = Job::new(inputs, Output::Discard);
        [job.rejects, job.stats] = [self.rejects, self.stats].map(|path| path.map(Output::from));
        let options = &mut job.options;
        options.mem = self.cap.adopt();
        options.threads = self.threads;
        options.temp_dir = self.temp_dir;
        options.format = self.format;
        options.big_endian = self.big_endian;
        options.encoding = self.encoding;
        options.raw = self.raw;
        options.zero_terminated = self.zero_terminated;
        options.delimiter = self.delimiter;
        options.quote = self.quote.unwrap_or_default();
        options.escape = self.escape.unwrap_or_default();
        options.header = self.header;
        options.no_header = self.no_header;
        options.union_columns = self.union_columns;
        options.records = self.records;
        options.nulls = self.null;
        options.keys = self.key;
        options.ignore_case = self.ignore_case;
        options.trim = self.trim;
        options.url = self.url;
        options.keyless = self.keyless;
        job
    }
}

pub fn inputs(paths: Vec<PathBuf>) -> Vec<Input<'static>> {
    paths.into_iter().map(Input::from).collect()
}

#[derive(Args)]
pub struct Cap {
    /// Cap on the process's peak memory: 16M or more, 1.5G, 50% [default: 1G, at most half of all]
    #[arg(short = 'S', long, value_name = "SIZE", help_heading = "Resources", value_parser = cap)]
    mem: Option<Size>,
}

impl Cap {
    /// Readies the process to stay under it.
    pub fn adopt(&self) -> Size {
        let cap = self.mem.unwrap_or_else(Size::default_cap);
        start_up::limit_allocator(cap);
        start_up::make_room(cap);
        cap
    }
}

/// What every command that writes records takes.
#[derive(Args)]
pub struct Writing {
    /// Write here, whole or not at all; it may be an input
    #[arg(short, long, value_name = "FILE", help_heading = "Output")]
    output: Option<PathBuf>,
    /// Only count, or only remember
    #[arg(long, conflicts_with = "output", help_heading = "Output")]
    no_output: bool,
    /// [default: sorted for IDs, input for all else]
    #[arg(long, help_heading = "Output", value_parser = choice(&[("sorted", Order::Sorted), ("input", Order::Input)]))]
    order: Option<Order>,
    /// Convert to this format [default: by the extension of -o, else the first input's]
    #[arg(long, value_name = "NAME", help_heading = "Output")]
    output_format: Option<Format>,
}

impl Writing {
    pub fn apply(self, job: &mut Job) {
        let unnamed = if self.no_output {
            Output::Discard
        } else {
            Output::Stdout
        };
        job.output = self.output.map_or(unnamed, Output::from);
        (job.options.order, job.options.output_format) = (self.order, self.output_format);
    }
}

/// When a known key counts as new.
#[derive(Args)]
pub struct Freshness {
    /// Keys remembered longer ago than this count as new: 90s, 12h, 7d
    #[arg(long, value_name = "DURATION", help_heading = "Remembering", value_parser = humantime::parse_duration)]
    ttl: Option<Duration>,
    #[command(flatten)]
    changes: Changes,
}

impl Freshness {
    pub fn apply(self, options: &mut Options) {
        options.ttl = self.ttl;
        self.changes.apply(options);
    }
}

#[derive(Args)]
pub struct Changes {
    /// A known key counts as new when this field differs from when it last passed
    #[arg(long, value_name = "FIELD", help_heading = "Remembering")]
    changed: Option<String>,
    /// Parts of that field to ignore, such as dates; repeatable
    #[arg(
        long,
        value_name = "REGEX",
        help_heading = "Remembering",
        allow_hyphen_values = true
    )]
    mask: Vec<String>,
}

impl Changes {
    pub fn apply(self, options: &mut Options) {
        (options.changed, options.masks) = (self.changed, self.mask);
    }
}

#[derive(Args, Clone)]
pub struct Display {
    /// When to show bars and a summary; auto is on a terminal
    #[arg(
        long,
        value_name = "WHEN",
        default_value = "auto",
        help_heading = "Reporting"
    )]
    pub progress: When,
    /// Show nothing but errors
    #[arg(short, long, help_heading = "Reporting")]
    pub quiet: bool,
}

#[derive(ValueEnum, Clone, Copy, PartialEq)]
pub enum When {
    Auto,
    Always,
    Never,
}

impl Display {
    pub fn is_on(&self) -> bool {
        !self.quiet
            && (self.progress == When::Always
                || (self.progress == When::Auto && std::io::stderr().is_terminal()))
    }
}

pub fn choice<T: Copy + Send + Sync>(
    choices: &'static [(&str, T)],
) -> impl TypedValueParser<Value = T> {
    let value = |chosen: String| {
        choices
            .iter()
            .find(|(name, _)| *name == chosen)
            .map(|&(_, value)| value)
            .ok_or("no such choice")
    };
    PossibleValuesParser::new(choices.iter().map(|(name, _)| name)).try_map(value)
}

pub fn cap(text: &str) -> Result<Size, String> {
    match text.parse::<Size>() {
        Ok(size) if size < Size::MIN_CAP => Err(format!("the least is {}", Size::MIN_CAP)),
        parsed => parsed.map_err(|error| error.to_string()),
    }
}

fn delimiter(text: &str) -> Result<u8, String> {
    match text
        .parse()
        .map_err(|error: extdedup::Error| error.to_string())?
    {
        SpecialChar::Is(byte) => Ok(byte),
        _ => Err("write one character; for whole lines say --format lines".into()),
    }
}

pub fn count(text: &str) -> Result<u64, &'static str> {
    let text = text.replace('_', "").to_ascii_uppercase();
    let scaled = [
        ("K", "E3"),
        ("M", "E6"),
        ("G", "E9"),
        ("B", "E9"),
        ("T", "E12"),
    ]
    .iter()
    .find_map(|(unit, power)| Some(format!("{}{power}", text.strip_suffix(unit)?)));
    let whole = || {
        scaled
            .as_ref()
            .unwrap_or(&text)
            .parse::<f64>()
            .ok()
            .filter(|n| n.fract() == 0.0 && (0.0..1e19).contains(n))
    };
    text.parse()
        .ok()
        .or_else(|| whole().map(|n| n as u64))
        .ok_or("write a whole number such as 1000, 100M or 4e9")
}
