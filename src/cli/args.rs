//! The flags, and the job that they describe.

use std::io::IsTerminal;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand, ValueEnum};
use extdedup::{
    Distribution, Format, Generator, Input, Job, Keep, Keyless, Occurring, Order, Output, Size,
};

const ABOUT: &str = "Remove duplicates from data larger than memory, exactly, under a memory cap

Examples:
  extdedup --mem 1G input.bin -o ids.bin     32-bit IDs, sorted
  extdedup urls.txt                          lines, in first-seen order
  extdedup --format decimal ids.txt          one number a line, sorted by value
  extdedup people.csv -k email -i            rows by a column, ignoring case
  extdedup new.jsonl -k id --except old.txt  records whose key a list lacks
  extdedup demo                              see it work on generated data";

#[derive(Parser)]
#[command(version, about = ABOUT, args_conflicts_with_subcommands = true, disable_help_subcommand = true, max_term_width = 100)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub run: Run,
}

#[derive(Subcommand)]
pub enum Command {
    /// Generate a temporary file, de-duplicate it, and check the result
    Demo(Demo),
    /// Write reproducible test data
    Generate(Generate),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Print the manual page; read it with `extdedup man | man -l -`
    Man,
}

#[derive(Args)]
pub struct Run {
    /// Files to read in turn, as one data set; none, or -, is standard input
    #[arg(value_name = "INPUT")]
    inputs: Vec<PathBuf>,

    /// Write here, whole or not at all; it may be an input
    #[arg(short, long, value_name = "FILE", help_heading = "Output")]
    output: Option<PathBuf>,
    /// Only count
    #[arg(long, conflicts_with = "output", help_heading = "Output")]
    no_output: bool,
    /// [default: sorted for IDs, input for all else]
    #[arg(long, help_heading = "Output", value_parser = choice(&[("sorted", Order::Sorted), ("input", Order::Input)]))]
    order: Option<Order>,
    /// Convert IDs to this format [default: by the extension of -o, else the first input's]
    #[arg(long, value_name = "NAME", help_heading = "Output")]
    output_format: Option<Format>,
    /// Write every record that was read and not written here
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    dropped: Option<PathBuf>,
    /// Put malformed records here and go on
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    rejects: Option<PathBuf>,

    /// u32, u64, i32, i64, decimal, ipv4, npy, roaring, roaring64, lines, csv, tsv, jsonl, json or bytes:N [default: by extension, else lines]
    #[arg(long, value_name = "NAME", help_heading = "Input")]
    format: Option<Format>,
    /// Raw integers are big-endian, in and out
    #[arg(long, help_heading = "Input")]
    big_endian: bool,
    /// The text's encoding, such as gbk or windows-1252; it is written as UTF-8
    #[arg(long, value_name = "NAME", help_heading = "Input")]
    encoding: Option<String>,
    /// What separates columns, fields or decimal IDs; \t is a tab
    #[arg(short = 't', long, value_name = "CHAR", help_heading = "Input", value_parser = delimiter)]
    delimiter: Option<u8>,
    /// The table has no header
    #[arg(long, help_heading = "Input")]
    no_header: bool,
    /// Lines end in NUL
    #[arg(short = 'z', long, help_heading = "Input")]
    zero_terminated: bool,
    /// Only \n ends a line, and every other byte counts
    #[arg(long, help_heading = "Input")]
    raw: bool,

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
    /// What to do with records whose key fields are all absent, null or empty
    #[arg(long, value_name = "ACTION", help_heading = "Keys", value_parser = choice(&[("keep", Keyless::Keep), ("drop", Keyless::Drop)]))]
    keyless: Option<Keyless>,

    /// Which of the records with one key to write
    #[arg(long, value_name = "WHICH", default_value = "first", help_heading = "Selection", value_parser = choice(&[("first", Keep::First), ("last", Keep::Last)]))]
    keep: Keep,
    /// Only keys that occur more than once
    #[arg(short = 'd', long, help_heading = "Selection")]
    repeated: bool,
    /// Only keys that occur exactly once
    #[arg(long, conflicts_with = "repeated", help_heading = "Selection")]
    singletons: bool,
    /// With each key's number of occurrences
    #[arg(short, long, help_heading = "Selection")]
    count: bool,
    /// Only keys that this file lacks; repeatable
    #[arg(long, value_name = "FILE", help_heading = "Selection")]
    except: Vec<PathBuf>,
    /// Only keys that this file has; repeatable
    #[arg(long, value_name = "FILE", help_heading = "Selection")]
    intersect: Vec<PathBuf>,
    /// Only keys that this file lacks, which are then added to it
    #[arg(long, value_name = "FILE", help_heading = "Selection")]
    append_to: Option<PathBuf>,
    /// The key in those files, if it is not --key
    #[arg(long, value_name = "FIELD", help_heading = "Selection")]
    other_key: Vec<String>,

    /// Cap on the process's peak memory: 16M or more, 1.5G, 50% [default: 1G, at most half of all]
    #[arg(short = 'S', long, value_name = "SIZE", help_heading = "Resources", value_parser = cap)]
    mem: Option<Size>,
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

impl Run {
    pub fn into_job(self) -> Job<'static> {
        let inputs = |paths: Vec<PathBuf>| paths.into_iter().map(Input::from).collect::<Vec<_>>();
        let main = if self.inputs.is_empty() { vec![Input::Stdin] } else { inputs(self.inputs) };
        let output = self
            .output
            .map_or(if self.no_output { Output::Discard } else { Output::Stdout }, Output::from);
        let mut job = Job::new(main, output);
        (job.except, job.intersect, job.append_to) =
            (inputs(self.except), inputs(self.intersect), self.append_to);
        [job.dropped, job.rejects, job.stats] =
            [self.dropped, self.rejects, self.stats].map(|path| path.map(Output::from));

        let options = &mut job.options;
        options.mem = self.mem.unwrap_or(options.mem);
        options.threads = self.threads;
        options.temp_dir = self.temp_dir;
        options.format = self.format;
        options.output_format = self.output_format;
        options.big_endian = self.big_endian;
        options.encoding = self.encoding;
        options.raw = self.raw;
        options.zero_terminated = self.zero_terminated;
        options.delimiter = self.delimiter;
        options.no_header = self.no_header;
        options.keys = self.key;
        options.other_keys = self.other_key;
        options.ignore_case = self.ignore_case;
        options.trim = self.trim;
        options.url = self.url;
        options.keyless = self.keyless;
        options.order = self.order;
        options.keep = self.keep;
        options.count = self.count;
        options.occurring = match (self.repeated, self.singletons) {
            (true, _) => Occurring::Repeatedly,
            (_, true) => Occurring::Once,
            _ => Occurring::AtAll,
        };
        job
    }
}

#[derive(Args, Clone)]
pub struct Display {
    /// When to show bars and a summary; auto is on a terminal
    #[arg(long, value_name = "WHEN", default_value = "auto", help_heading = "Reporting")]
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

#[derive(Args)]
pub struct Demo {
    /// How many IDs, such as 4e9 or 100M
    #[arg(long, value_name = "N", default_value = "100M", value_parser = count)]
    pub count: u64,
    /// The memory cap
    #[arg(short = 'S', long, value_name = "SIZE", default_value = "256M", value_parser = cap)]
    pub mem: Size,
}

#[derive(Args)]
pub struct Generate {
    /// How many records, such as 4e9 or 100M
    #[arg(long, value_name = "N", value_parser = count)]
    count: u64,
    /// Raw integers, decimal, ipv4, npy, lines (URLs), csv, tsv or jsonl [default: by extension, else u32]
    #[arg(long, value_name = "NAME")]
    format: Option<Format>,
    /// How the values are spread
    #[arg(long, default_value = "uniform", value_parser = choice(&[
        ("uniform", Distribution::Uniform),
        ("zipf", Distribution::Zipf),
        ("dense", Distribution::Dense),
        ("sorted", Distribution::Sorted),
        ("constant", Distribution::Constant),
        ("clustered", Distribution::Clustered),
        ("timed", Distribution::Timed),
    ]))]
    shape: Distribution,
    /// The most different values [default: the count]
    #[arg(long, value_name = "N", value_parser = count)]
    distinct: Option<u64>,
    /// Another seed gives other data
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// The file to write; - is standard output
    #[arg(short, long, value_name = "FILE")]
    pub output: PathBuf,
    #[command(flatten)]
    pub display: Display,
}

impl Generate {
    pub fn generator(&self) -> Generator {
        let mut generator = Generator::new(self.count);
        (generator.format, generator.shape) = (self.format, self.shape);
        (generator.distinct, generator.seed) = (self.distinct, self.seed);
        generator
    }
}

fn choice<T: Copy + Send + Sync>(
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

fn cap(text: &str) -> Result<Size, String> {
    match text.parse::<Size>() {
        Ok(size) if size < Size::MIN_CAP => Err(format!("the least is {}", Size::MIN_CAP)),
        parsed => parsed.map_err(|error| error.to_string()),
    }
}

fn delimiter(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"\\t" | b"tab" => Ok(b'\t'),
        &[byte] => Ok(byte),
        _ => Err("write one ASCII character, or \\t for a tab"),
    }
}

fn count(text: &str) -> Result<u64, &'static str> {
    let text = text.replace('_', "").to_ascii_uppercase();
    let scaled = [("K", "E3"), ("M", "E6"), ("G", "E9"), ("B", "E9"), ("T", "E12")]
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
