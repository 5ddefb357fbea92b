//! `extdedup bloom …`

use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};
use extdedup::{
    BloomFilter, BloomInfo, BloomKind, BloomOptions, Funnel, Recall, Result, display_path,
};
use indicatif::{BinaryBytes, HumanCount};
use serde::Serialize;

use super::flags::{CapFlag, DisplayFlags, FunnelFlag, InputFlags, OutputFlags};
use super::run::run_job;
use super::stdio::print;
use super::values::{count, rate};

// The unused display flags and hidden `--funnel` let a script pass the same flags to each command.
#[derive(Subcommand)]
pub enum BloomCommand {
    /// Make an empty filter; one that exists is an error
    Create {
        #[command(flatten)]
        filter: FilterPath,
        /// How many keys it is to hold, such as 4e9 or 100M
        #[arg(long, value_name = "N", value_parser = count)]
        capacity: u64,
        /// The share of absent keys that it may pass
        #[arg(long, value_name = "RATE", default_value = "0.01", value_parser = rate)]
        error_rate: f64,
        /// blocked, which grows; counting, which can remove; or guava
        #[arg(long, default_value = "blocked")]
        kind: BloomKind,
        /// Ignored, since Guava's file cannot record it
        #[arg(long, hide = true)]
        funnel: Option<Funnel>,
        #[command(flatten)]
        cap: CapFlag,
        #[command(flatten)]
        _display: DisplayFlags,
    },
    /// Add the records' keys
    Add(FilterJobArgs),
    /// Take each record's key out of a counting filter once
    Remove(FilterJobArgs),
    /// Write every record whose key may be in a filter
    Check {
        #[command(flatten)]
        job: FilterJobArgs,
        /// Whose key is surely not
        #[arg(short = 'v', long)]
        invert: bool,
        #[command(flatten)]
        output: OutputFlags,
    },
    /// Write a filter with the keys of others of one shape
    Merge {
        /// The file to write, whole or not at all; it may be one of the others
        #[arg(short, long, value_name = "FILTER")]
        output: PathBuf,
        #[arg(value_name = "FILTER", required = true)]
        filters: Vec<PathBuf>,
        #[command(flatten)]
        cap: CapFlag,
        #[command(flatten)]
        _display: DisplayFlags,
    },
    /// Say what a filter is and how full; of two, also how many keys they share
    Info {
        #[command(flatten)]
        filter: FilterPath,
        /// A second one of the same shape
        other: Option<PathBuf>,
        /// As a JSON object
        #[arg(long)]
        json: bool,
        #[arg(long, hide = true)]
        funnel: Option<Funnel>,
        #[command(flatten)]
        cap: CapFlag,
        #[command(flatten)]
        _display: DisplayFlags,
    },
}

#[derive(Args)]
pub struct FilterPath {
    /// A file, or redis://HOST:PORT/DB?key=NAME
    #[arg(value_name = "FILTER")]
    path: PathBuf,
}

/// The arguments of a command that reads records.
#[derive(Args)]
pub struct FilterJobArgs {
    #[command(flatten)]
    filter: FilterPath,
    #[command(flatten)]
    funnel: FunnelFlag,
    #[command(flatten)]
    input: InputFlags,
}

impl FilterJobArgs {
    fn run(self, recall: Recall, output: Option<OutputFlags>) -> Result<()> {
        let (mut job, display) = self.input.into_job();
        job.bloom = Some(self.filter.path);
        job.options.recall = recall;
        self.funnel.apply(&mut job.options);
        if let Some(output) = output {
            output.apply(&mut job);
        }
        run_job(job, display)
    }
}

impl BloomCommand {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Create {
                filter,
                capacity,
                error_rate,
                kind,
                cap,
                ..
            } => {
                let mut options = BloomOptions::default();
                options.error_rate = error_rate;
                options.kind = kind;
                options.mem = cap.prepare_process();
                BloomFilter::create(filter.path, capacity, options)?;
                Ok(())
            }
            Self::Add(job) => job.run(Recall::Add, None),
            Self::Remove(job) => job.run(Recall::Forget, None),
            Self::Check {
                job,
                invert,
                output,
            } => {
                let recall = if invert {
                    Recall::Unknown
                } else {
                    Recall::Known
                };
                job.run(recall, Some(output))
            }
            Self::Merge {
                output,
                filters,
                cap,
                ..
            } => {
                cap.prepare_process();
                BloomFilter::merge(output, filters)
            }
            Self::Info {
                filter,
                other,
                json,
                cap,
                ..
            } => {
                cap.prepare_process();
                let text = match other {
                    Some(other) => compare(&filter.path, &other, json)?,
                    None if json => info_of(&filter.path)?.to_json(),
                    None => describe(&info_of(&filter.path)?),
                };
                print(text.as_bytes())
            }
        }
    }
}

fn info_of(filter: &Path) -> Result<BloomInfo> {
    BloomFilter::open(filter)?.info()
}

/// What `bloom info --json` prints for two filters.
#[derive(Serialize)]
struct FilterComparison {
    filters: [BloomInfo; 2],
    estimated_union: u64,
    estimated_intersection: u64,
}

fn compare(first: &Path, second: &Path, as_json: bool) -> Result<String> {
    let overlap = BloomFilter::overlap(first, second)?;
    let infos = [info_of(first)?, info_of(second)?];
    if as_json {
        let comparison = FilterComparison {
            filters: infos,
            estimated_union: overlap.union,
            estimated_intersection: overlap.intersection,
        };
        let json = serde_json::to_string_pretty(&comparison).expect("every key is a string");
        return Ok(json + "\n");
    }
    let mut text = String::new();
    for (path, info) in [first, second].into_iter().zip(infos) {
        text += &format!("{}\n{}\n", display_path(path), describe(&info));
    }
    Ok(format!(
        "{text}\
         union         about {} keys\n\
         intersection  about {} keys\n",
        HumanCount(overlap.union),
        HumanCount(overlap.intersection),
    ))
}

fn describe(info: &BloomInfo) -> String {
    let kind = info.kind.to_string();
    format!(
        "kind          {}\n\
         size          {} in {} layer(s), {} hashes\n\
         keys          about {}, made for {}\n\
         error rate    {:.2e}, made for {:.2e}\n",
        [&[kind.as_str()], &info.options[..]].concat().join(" "),
        BinaryBytes(info.bits / 8),
        info.layers,
        info.hashes,
        HumanCount(info.estimated_keys),
        HumanCount(info.capacity),
        info.error_rate,
        info.promised_error_rate,
    )
}
