//! The command's arguments, and the job that they describe.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};
use extdedup::{
    Distribution, Format, Generator, Input, Keep, Occurring, Output, Recall, Result, Size,
};

use super::bloom::BloomCommand;
use super::flags::{
    ChangeFlags, DisplayFlags, FunnelFlag, InputFlags, OutputFlags, SideFileFlags, TtlFlag,
};
use super::monitor::Monitor;
use super::run::run_job;
use super::seen::SeenCommand;
use super::values::{cap, choice, count};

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
#[command(version, about = ABOUT, max_term_width = 100)]
#[command(args_conflicts_with_subcommands = true, disable_help_subcommand = true)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub dedup: DedupArgs,
}

#[derive(Subcommand)]
pub enum Command {
    /// Look into a store of seen keys, or change it
    #[command(subcommand)]
    Seen(Box<SeenCommand>),
    /// Make, fill, ask or merge Bloom filters
    #[command(subcommand)]
    Bloom(Box<BloomCommand>),
    /// Generate a temporary file, de-duplicate it, and check the result
    Demo(DemoArgs),
    /// Write reproducible test data
    Generate(GenerateArgs),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Print the manual page; read it with `extdedup man | man -l -`
    Man,
}

#[derive(Args)]
pub struct DedupArgs {
    #[command(flatten)]
    output: OutputFlags,
    /// Write every record that was read and not written here
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    dropped: Option<PathBuf>,

    /// Which of the records with one key to write
    #[arg(long, value_name = "WHICH", help_heading = "Selection")]
    #[arg(default_value = "first")]
    #[arg(value_parser = choice(&[("first", Keep::First), ("last", Keep::Last)]))]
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
    #[command(flatten)]
    side_files: SideFileFlags,

    /// Only keys that no earlier run wrote; a folder, or redis://HOST:PORT/DB?key=NAME
    #[arg(long, value_name = "STORE", help_heading = "Remembering")]
    seen: Option<PathBuf>,
    /// Like --seen, but with a Bloom filter, which drops a few new records too
    #[arg(long, value_name = "FILTER", help_heading = "Remembering")]
    bloom: Option<PathBuf>,
    #[command(flatten)]
    funnel: FunnelFlag,
    /// Write, but remember nothing
    #[arg(long, help_heading = "Remembering")]
    dry_run: bool,
    #[command(flatten)]
    ttl: TtlFlag,
    #[command(flatten)]
    changes: ChangeFlags,
    /// Replace an -o file that may hold an earlier run's records
    #[arg(long, help_heading = "Remembering")]
    force: bool,

    #[command(flatten)]
    input: InputFlags,
}

impl DedupArgs {
    pub fn run(self) -> Result<()> {
        let (mut job, display) = self.input.into_job();
        self.output.apply(&mut job);
        job.dropped = self.dropped.map(Output::from);
        job.except = self.except.into_iter().map(Input::from).collect();
        job.intersect = self.intersect.into_iter().map(Input::from).collect();
        job.append_to = self.append_to;
        job.seen = self.seen;
        job.bloom = self.bloom;

        let options = &mut job.options;
        self.side_files.apply(options);
        self.funnel.apply(options);
        self.ttl.apply(options);
        self.changes.apply(options);
        options.keep = self.keep;
        options.count = self.count;
        options.force = self.force;
        if self.repeated {
            options.occurring = Occurring::Repeatedly;
        } else if self.singletons {
            options.occurring = Occurring::Once;
        }
        if self.dry_run {
            options.recall = Recall::DryRun;
        }
        run_job(job, display)
    }
}

#[derive(Args)]
pub struct DemoArgs {
    /// How many IDs, such as 4e9 or 100M
    #[arg(long, value_name = "N", default_value = "100M", value_parser = count)]
    pub count: u64,
    /// The memory cap
    #[arg(short = 'S', long, value_name = "SIZE", default_value = "256M", value_parser = cap)]
    pub mem: Size,
}

#[derive(Args)]
pub struct GenerateArgs {
    /// How many records, such as 4e9 or 100M
    #[arg(long, value_name = "N", value_parser = count)]
    count: u64,
    /// Raw integers, decimal, ipv4, npy, lines (URLs), csv, tsv or jsonl
    /// [default: by extension, else u32]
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
    output: PathBuf,
    #[command(flatten)]
    display: DisplayFlags,
}

impl GenerateArgs {
    pub fn run(self) -> Result<()> {
        let mut generator = Generator::new(self.count);
        generator.format = self.format;
        generator.shape = self.shape;
        generator.distinct = self.distinct;
        generator.seed = self.seed;
        let monitor = Monitor::new(self.display, &generator.progress);
        monitor.during(|| generator.write(self.output.into()))
    }
}
