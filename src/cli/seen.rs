//! `extdedup seen …`

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Subcommand};
use extdedup::{Job, Output, Recall, Result, SeenInfo, SeenOptions, SeenSet, display_path};
use indicatif::{BinaryBytes, HumanCount};

use super::flags::{CapFlag, ChangeFlags, DisplayFlags, InputFlags, OutputFlags, TtlFlag};
use super::run::run_job;
use super::stdio::print;

#[derive(Subcommand)]
pub enum SeenCommand {
    /// Say how many keys a store has, and what room they take
    Info {
        #[command(flatten)]
        store: StoreArgs,
        /// As a JSON object
        #[arg(long)]
        json: bool,
    },
    /// Read a whole store, and fail if any of it is damaged
    Verify(StoreArgs),
    /// Write every key as text, one a line; from Redis, its digest
    Export {
        #[command(flatten)]
        store: StoreArgs,
        /// Write here, whole or not at all
        #[arg(short, long, value_name = "FILE")]
        #[arg(default_value = "-", hide_default_value = true)]
        output: PathBuf,
        /// End keys with NUL, so that those with line breaks need no escapes
        #[arg(short = 'z', long)]
        zero_terminated: bool,
    },
    /// Write every record whose key is in a store
    Check {
        #[command(flatten)]
        store: StorePath,
        /// Whose key is not
        #[arg(short = 'v', long)]
        invert: bool,
        #[command(flatten)]
        output: OutputFlags,
        #[command(flatten)]
        ttl: TtlFlag,
        #[command(flatten)]
        changes: ChangeFlags,
        #[command(flatten)]
        input: InputFlags,
    },
    /// Remember the records' keys, as of now
    Add {
        #[command(flatten)]
        store: StorePath,
        #[command(flatten)]
        changes: ChangeFlags,
        #[command(flatten)]
        input: InputFlags,
    },
    /// Forget the keys that were remembered long ago, and free their room
    Prune {
        #[command(flatten)]
        store: StoreArgs,
        /// How long ago: 90s, 12h, 7d
        #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
        older_than: Duration,
    },
    /// Make the records' keys new again
    Forget {
        #[command(flatten)]
        store: StorePath,
        #[command(flatten)]
        input: InputFlags,
    },
}

#[derive(Args)]
pub struct StorePath {
    /// A folder, or redis://HOST:PORT/DB?key=NAME
    #[arg(value_name = "STORE")]
    path: PathBuf,
}

impl StorePath {
    fn into_job(self, input: InputFlags, recall: Recall) -> (Job<'static>, DisplayFlags) {
        let (mut job, display) = input.into_job();
        job.seen = Some(self.path);
        job.options.recall = recall;
        (job, display)
    }
}

/// The arguments of a command that works on a whole store and reads no records.
#[derive(Args)]
pub struct StoreArgs {
    #[command(flatten)]
    location: StorePath,
    #[command(flatten)]
    cap: CapFlag,
    #[command(flatten)]
    display: DisplayFlags,
}

impl StoreArgs {
    fn open_to_read(&self) -> Result<SeenSet> {
        self.open(true)
    }

    fn open_to_write(&self) -> Result<SeenSet> {
        // Refuses an absent store, which opening to write would create.
        self.open_to_read()?;
        self.open(false)
    }

    fn open(&self, read_only: bool) -> Result<SeenSet> {
        let mut options = SeenOptions::default();
        options.mem = self.cap.prepare_process();
        options.read_only = read_only;
        SeenSet::open_with(&self.location.path, options)
    }

    fn print_unless_quiet(&self, line: &str) -> Result<()> {
        if self.display.quiet {
            return Ok(());
        }
        print(format!("{line}\n").as_bytes())
    }
}

impl SeenCommand {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Info { store, json } => {
                let info = store.open_to_read()?.info()?;
                let text = if json {
                    info.to_json()
                } else {
                    describe(&info)
                };
                print(text.as_bytes())
            }
            Self::Verify(store) => {
                store.open_to_read()?.verify()?;
                let name = display_path(&store.location.path);
                store.print_unless_quiet(&format!("{name} is sound"))
            }
            Self::Prune { store, older_than } => {
                let count = store.open_to_write()?.prune(older_than)?;
                store.print_unless_quiet(&format!("{} keys forgotten", HumanCount(count)))
            }
            Self::Export {
                store,
                output,
                zero_terminated,
            } => {
                let terminator = if zero_terminated { 0 } else { b'\n' };
                store
                    .open_to_read()?
                    .export(Output::from(output), terminator)
            }
            Self::Check {
                store,
                invert,
                output,
                ttl,
                changes,
                input,
            } => {
                let recall = if invert {
                    Recall::Unknown
                } else {
                    Recall::Known
                };
                let (mut job, display) = store.into_job(input, recall);
                output.apply(&mut job);
                ttl.apply(&mut job.options);
                changes.apply(&mut job.options);
                run_job(job, display)
            }
            Self::Add {
                store,
                changes,
                input,
            } => {
                let (mut job, display) = store.into_job(input, Recall::Add);
                changes.apply(&mut job.options);
                run_job(job, display)
            }
            Self::Forget { store, input } => {
                let (job, display) = store.into_job(input, Recall::Forget);
                run_job(job, display)
            }
        }
    }
}

fn describe(info: &SeenInfo) -> String {
    let keys = HumanCount(info.keys);
    let size = BinaryBytes(info.bytes);
    let kind = [&[info.kind], &info.options[..]].concat().join(" ");
    format!("keys  {keys}\nsize  {size}\nkind  {kind}\n")
}
