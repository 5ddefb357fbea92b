//! `extdedup seen …`

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Subcommand};
use extdedup::{Output, Recall, Result, SeenOptions, SeenSet, display_path};
use indicatif::{BinaryBytes, HumanCount};

use super::flags::{Cap, Changes, Display, Freshness, Reading, Writing};
use super::{print, run};

#[derive(Subcommand)]
pub enum Seen {
    /// Say how many keys a store has, and what room they take
    Info {
        #[command(flatten)]
        store: Whole,
        /// As a JSON object
        #[arg(long)]
        json: bool,
    },
    /// Read a whole store, and fail if any of it is damaged
    Verify(Whole),
    /// Write every key as text, one a line; from Redis, its digest
    Export {
        #[command(flatten)]
        store: Whole,
        /// Write here, whole or not at all
        #[arg(
            short,
            long,
            value_name = "FILE",
            default_value = "-",
            hide_default_value = true
        )]
        output: PathBuf,
        /// End keys with NUL, so that those with line breaks need no escapes
        #[arg(short = 'z', long)]
        zero_terminated: bool,
    },
    /// Write every record whose key is in a store
    Check {
        #[command(flatten)]
        store: Location,
        /// Whose key is not
        #[arg(short = 'v', long)]
        invert: bool,
        #[command(flatten)]
        writing: Writing,
        #[command(flatten)]
        freshness: Freshness,
        #[command(flatten)]
        reading: Reading,
    },
    /// Remember the records' keys, as of now
    Add {
        #[command(flatten)]
        store: Location,
        #[command(flatten)]
        changes: Changes,
        #[command(flatten)]
        reading: Reading,
    },
    /// Forget the keys that were remembered long ago, and free their room
    Prune {
        #[command(flatten)]
        store: Whole,
        /// How long ago: 90s, 12h, 7d
        #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
        older_than: Duration,
    },
    /// Make the records' keys new again
    Forget {
        #[command(flatten)]
        store: Location,
        #[command(flatten)]
        reading: Reading,
    },
}

#[derive(Args)]
pub struct Location {
    /// A folder, or redis://HOST:PORT/DB?key=NAME
    #[arg(value_name = "STORE")]
    path: PathBuf,
}

#[derive(Args)]
pub struct Whole {
    #[command(flatten)]
    location: Location,
    #[command(flatten)]
    cap: Cap,
    #[command(flatten)]
    display: Display,
}

impl Whole {
    fn open(&self) -> Result<SeenSet> {
        self.open_with(true)
    }

    /// Opening a store to write would make one that is absent, so it is first opened to read.
    fn open_to_write(&self) -> Result<SeenSet> {
        self.open()?;
        self.open_with(false)
    }

    /// Prints how a command went, unless it is to be quiet.
    fn report(&self, line: &str) -> Result<()> {
        if self.display.quiet {
            Ok(())
        } else {
            print(format!("{line}\n").as_bytes())
        }
    }

    fn open_with(&self, read_only: bool) -> Result<SeenSet> {
        let mut options = SeenOptions::default();
        (options.mem, options.read_only) = (self.cap.adopt(), read_only);
        SeenSet::open_with(&self.location.path, options)
    }
}

impl Seen {
    pub fn run(self) -> Result<()> {
        let job_on = |store: Location, reading: Reading, recall| {
            let (display, mut job) = (reading.display.clone(), reading.into_job());
            (job.seen, job.options.recall) = (Some(store.path), recall);
            (job, display)
        };
        let (job, display) = match self {
            Self::Info { store, json } => {
                let info = store.open()?.info()?;
                if json {
                    return print(info.to_json().as_bytes());
                }
                let kind = [&[info.kind], &info.options[..]].concat().join(" ");
                let (keys, bytes) = (HumanCount(info.keys), BinaryBytes(info.bytes));
                return print(format!("keys  {keys}\nsize  {bytes}\nkind  {kind}\n").as_bytes());
            }
            Self::Verify(store) => {
                store.open()?.verify()?;
                return store.report(&format!("{} is sound", display_path(&store.location.path)));
            }
            Self::Prune { store, older_than } => {
                let count = store.open_to_write()?.prune(older_than)?;
                return store.report(&format!("{} keys forgotten", HumanCount(count)));
            }
            Self::Export {
                store,
                output,
                zero_terminated,
            } => {
                return store.open()?.export(
                    Output::from(output),
                    if zero_terminated { 0 } else { b'\n' },
                );
            }
            Self::Check {
                store,
                invert,
                writing,
                freshness,
                reading,
            } => {
                let (mut job, display) = job_on(
                    store,
                    reading,
                    if invert {
                        Recall::Unknown
                    } else {
                        Recall::Known
                    },
                );
                writing.apply(&mut job);
                freshness.apply(&mut job.options);
                (job, display)
            }
            Self::Add {
                store,
                changes,
                reading,
            } => {
                let (mut job, display) = job_on(store, reading, Recall::Add);
                changes.apply(&mut job.options);
                (job, display)
            }
            Self::Forget { store, reading } => job_on(store, reading, Recall::Forget),
        };
        run(job, &display).map(drop)
    }
}
