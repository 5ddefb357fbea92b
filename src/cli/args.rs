//! The flags, and the job that they describe.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};
use extdedup::{Distribution, Format, Generator, Job, Keep, Occurring, Output, Recall, Size};

use super::bloom::{Bloom, Guava};
use super::flags::{Display, Freshness, Reading, Writing, cap, choice, count, inputs};
use super::seen::Seen;

const ABOUT: &str = "Remove duplicates from data larger than memory, exactly, under a memory cap

Examples:
  extdedup --mem 1G input.bin -o ids.bin     32-bit IDs, sorted
  extdedup urls.txt                          lines, in first-seen order
  extdedup --format decimal ids.txt          one number a line, sorted by value
  extdedup people.csv -k email -i            rows by a column, ignoring case
  extdedup new.jsonl -k id --except old.txt  records whose key a list lacks
  extdedup today.txt --seen crawl.seen       lines that no earlier run wrote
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
    /// Look into a store of seen keys, or change it
    #[command(subcommand)]
    Seen(Box<Seen>),
    /// Make, fill, ask or merge Bloom filters
    #[command(subcommand)]
    Bloom(Box<Bloom>),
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
    #[command(flatten)]
    writing: Writing,
    /// Write every record that was read and not written here
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    dropped: Option<PathBuf>,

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
    /// The format of those files [default: by extension, else the input's]
    #[arg(long, value_name = "NAME", help_heading = "Selection")]
    other_format: Option<Format>,
    /// The encoding of those files
    #[arg(long, value_name = "NAME", help_heading = "Selection")]
    other_encoding: Option<String>,

    /// Only keys that no earlier run wrote; a folder, or redis://HOST:PORT/DB?key=NAME
    #[arg(long, value_name = "STORE", help_heading = "Remembering")]
    seen: Option<PathBuf>,
    /// Like --seen, but with a Bloom filter, which drops a few new records too
    #[arg(long, value_name = "FILTER", help_heading = "Remembering")]
    bloom: Option<PathBuf>,
    #[command(flatten)]
    guava: Guava,
    /// Write, but remember nothing
    #[arg(long, help_heading = "Remembering")]
    dry_run: bool,
    #[command(flatten)]
    freshness: Freshness,
    /// Replace an -o file that may hold an earlier run's records
    #[arg(long, help_heading = "Remembering")]
    force: bool,

    #[command(flatten)]
    pub reading: Reading,
}

impl Run {
    pub fn into_job(self) -> Job<'static> {
        let mut job = self.reading.into_job();
        self.writing.apply(&mut job);
        (job.except, job.intersect, job.append_to) =
            (inputs(self.except), inputs(self.intersect), self.append_to);
        (job.dropped, job.seen, job.bloom) =
            (self.dropped.map(Output::from), self.seen, self.bloom);

        let options = &mut job.options;
        self.freshness.apply(options);
        options.recall = if self.dry_run {
            Recall::DryRun
        } else {
            Recall::New
        };
        (options.force, options.funnel) = (self.force, self.guava.funnel);
        options.other_keys = self.other_key;
        options.other_format = self.other_format;
        options.other_encoding = self.other_encoding;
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
