//! `extdedup bloom …`

use std::path::PathBuf;

use clap::{Args, Subcommand};
use extdedup::{
    BloomFilter, BloomInfo, BloomKind, BloomOptions, Funnel, Recall, Result, display_path,
};
use indicatif::{BinaryBytes, HumanCount};
use serde_json::{Value, json};

use super::flags::{Cap, Display, Reading, Writing, count};
use super::{print, run};

#[derive(Subcommand)]
pub enum Bloom {
    /// Make an empty filter; one that exists is an error
    Create {
        #[command(flatten)]
        filter: Location,
        /// How many keys it is to hold, such as 4e9 or 100M
        #[arg(long, value_name = "N", value_parser = count)]
        capacity: u64,
        /// The share of absent keys that it may pass
        #[arg(long, value_name = "RATE", default_value = "0.01", value_parser = rate)]
        error_rate: f64,
        /// blocked, which grows; counting, which can remove; or guava
        #[arg(long, default_value = "blocked")]
        kind: BloomKind,
        /// Taken as everywhere, but Guava's file cannot record it
        #[arg(long, hide = true)]
        funnel: Option<Funnel>,
        #[command(flatten)]
        cap: Cap,
        #[command(flatten)]
        _display: Display,
    },
    /// Add the records' keys
    Add(Records),
    /// Take each record's key out of a counting filter once
    Remove(Records),
    /// Write every record whose key may be in a filter
    Check {
        #[command(flatten)]
        records: Records,
        /// Whose key is surely not
        #[arg(short = 'v', long)]
        invert: bool,
        #[command(flatten)]
        writing: Writing,
    },
    /// Write a filter with the keys of others of one shape
    Merge {
        /// The file to write, whole or not at all; it may be one of the others
        #[arg(short, long, value_name = "FILTER")]
        output: PathBuf,
        #[arg(value_name = "FILTER", required = true)]
        filters: Vec<PathBuf>,
        #[command(flatten)]
        cap: Cap,
        #[command(flatten)]
        _display: Display,
    },
    /// Say what a filter is and how full; of two, also how many keys they share
    Info {
        #[command(flatten)]
        filter: Location,
        /// A second one of the same shape
        other: Option<PathBuf>,
        /// As a JSON object
        #[arg(long)]
        json: bool,
        #[arg(long, hide = true)]
        funnel: Option<Funnel>,
        #[command(flatten)]
        cap: Cap,
        #[command(flatten)]
        _display: Display,
    },
}

#[derive(Args)]
pub struct Location {
    /// A file, or redis://HOST:PORT/DB?key=NAME
    #[arg(value_name = "FILTER")]
    path: PathBuf,
}

#[derive(Args)]
pub struct Guava {
    /// How keys become bytes in a filter of Guava's: utf8, utf16, int or long
    #[arg(long, value_name = "NAME", help_heading = "Remembering")]
    pub funnel: Option<Funnel>,
}

#[derive(Args)]
pub struct Records {
    #[command(flatten)]
    filter: Location,
    #[command(flatten)]
    guava: Guava,
    #[command(flatten)]
    reading: Reading,
}

impl Records {
    fn run(self, recall: Recall, writing: Option<Writing>) -> Result<()> {
        let (display, mut job) = (self.reading.display.clone(), self.reading.into_job());
        (job.bloom, job.options.recall, job.options.funnel) =
            (Some(self.filter.path), recall, self.guava.funnel);
        writing
            .into_iter()
            .for_each(|writing| writing.apply(&mut job));
        run(job, &display).map(drop)
    }
}

impl Bloom {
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
                (options.error_rate, options.kind, options.mem) = (error_rate, kind, cap.adopt());
                BloomFilter::create(filter.path, capacity, options).map(drop)
            }
            Self::Add(records) => records.run(Recall::Add, None),
            Self::Remove(records) => records.run(Recall::Forget, None),
            Self::Check {
                records,
                invert,
                writing,
            } => records.run(
                if invert {
                    Recall::Unknown
                } else {
                    Recall::Known
                },
                Some(writing),
            ),
            Self::Merge {
                output,
                filters,
                cap,
                ..
            } => {
                cap.adopt();
                BloomFilter::merge(output, filters)
            }
            Self::Info {
                filter,
                other,
                json,
                cap,
                ..
            } => {
                cap.adopt();
                print(info(filter.path, other, json)?.as_bytes())
            }
        }
    }
}

fn info(filter: PathBuf, other: Option<PathBuf>, as_json: bool) -> Result<String> {
    let of = |filter: &PathBuf| BloomFilter::open(filter)?.info();
    let Some(other) = other else {
        return of(&filter).map(|info| {
            if as_json {
                info.to_json()
            } else {
                describe(&info)
            }
        });
    };
    let (overlap, infos) = (
        BloomFilter::overlap(&filter, &other)?,
        [of(&filter)?, of(&other)?],
    );
    if as_json {
        let filters = infos.map(|info| info.to_json().parse::<Value>().unwrap_or_default());
        let object = json!({ "filters": filters, "estimated_union": overlap.union, "estimated_intersection": overlap.intersection });
        return Ok(format!("{object:#}\n"));
    }
    let each = [filter, other]
        .into_iter()
        .zip(infos)
        .map(|(path, info)| format!("{}\n{}\n", display_path(&path), describe(&info)));
    let [union, intersection] = [overlap.union, overlap.intersection].map(HumanCount);
    Ok(format!(
        "{}union         about {union} keys\nintersection  about {intersection} keys\n",
        String::from_iter(each)
    ))
}

fn describe(info: &BloomInfo) -> String {
    let kind = [&[&*info.kind.to_string()], &info.options[..]]
        .concat()
        .join(" ");
    let (size, layers, hashes) = (BinaryBytes(info.bits / 8), info.layers, info.hashes);
    let [keys, capacity] = [info.estimated_keys, info.capacity].map(HumanCount);
    format!(
        "kind          {kind}\nsize          {size} in {layers} layer(s), {hashes} hashes\nkeys          about {keys}, made for {capacity}\nerror rate    {:.2e}, made for {:.2e}\n",
        info.error_rate, info.promised_error_rate
    )
}

fn rate(text: &str) -> Result<f64, &'static str> {
    let (number, scale) = text
        .strip_suffix('%')
        .map_or((text, 1.0), |percent| (percent, 100.0));
    number
        .parse::<f64>()
        .map(|number| number / scale)
        .or(Err("write a share such as 0.01, 1e-6 or 1%"))
}
