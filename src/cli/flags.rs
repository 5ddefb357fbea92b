//! The groups of flags that several commands share. `--help` follows the order of the fields.

use std::io::IsTerminal;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueEnum};
use extdedup::{Format, Funnel, Input, Job, Keyless, Options, Order, Output, Size, SpecialChar};

use super::start_up;
use super::values::{self, choice};

/// Declares flags that each set the field of [`Options`] with the same name, and the method `apply`
/// that sets those fields. `= VALUE` gives an absent flag a value that cannot be typed.
macro_rules! option_flags {
    ($(struct $group:ident {
        $($(#[$attribute:meta])* $field:ident: $type:ty $(= $absent:expr)?,)*
    })*) => {$(
        #[derive(Args)]
        pub struct $group {
            $($(#[$attribute])* $field: $type,)*
        }

        impl $group {
            pub fn apply(self, options: &mut Options) {
                $(options.$field = self.$field $(.unwrap_or($absent))?;)*
            }
        }
    )*};
}

option_flags! {
    struct InputFormatFlags {
        /// u32, u64, i32, i64, decimal, ipv4, npy, roaring, roaring64, lines, csv, tsv, jsonl, json
        /// or bytes:N [default: by extension, else lines]
        #[arg(long, value_name = "NAME", help_heading = "Input")]
        format: Option<Format>,
        /// Raw integers are big-endian, in and out
        #[arg(long, help_heading = "Input")]
        big_endian: bool,
        /// The inputs' encoding, such as gbk or windows-1252; they are written as UTF-8
        #[arg(long, value_name = "NAME", help_heading = "Input")]
        encoding: Option<String>,
        /// What separates columns, fields or decimal IDs; \t is a tab, and \001 or \x01 a code
        #[arg(short = 't', long, value_name = "CHAR", help_heading = "Input")]
        #[arg(value_parser = values::delimiter)]
        delimiter: Option<u8>,
        /// What encloses a table's fields, or none [default: inferred]
        #[arg(long, value_name = "CHAR", help_heading = "Input")]
        quote: Option<SpecialChar> = SpecialChar::Inferred,
        /// What escapes the next character in a table, or none [default: inferred]
        #[arg(long, value_name = "CHAR", help_heading = "Input")]
        escape: Option<SpecialChar> = SpecialChar::Inferred,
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
    }

    struct KeyFlags {
        /// Compare this column, JSON member, dotted path or field number; repeatable
        #[arg(short, long = "key", value_name = "FIELD", help_heading = "Keys")]
        keys: Vec<String>,
        /// Ignore letter case
        #[arg(short, long, help_heading = "Keys")]
        ignore_case: bool,
        /// Ignore white space around each key field
        #[arg(long, help_heading = "Keys")]
        trim: bool,
        /// Compare as URLs
        #[arg(long, help_heading = "Keys")]
        url: bool,
        /// This text is a missing value; repeatable
        /// [default: \N, NULL, N/A and #N/A in tables, NaN in JSON]
        #[arg(long = "null", value_name = "TEXT", help_heading = "Keys")]
        #[arg(allow_negative_numbers = true)]
        nulls: Vec<String>,
        /// What to do with records whose key fields are all absent, null or empty
        #[arg(long, value_name = "ACTION", help_heading = "Keys")]
        #[arg(value_parser = choice(&[("keep", Keyless::Keep), ("drop", Keyless::Drop)]))]
        keyless: Option<Keyless>,
    }

    struct ResourceFlags {
        /// Where to spill [default: $TMPDIR, else a temporary folder on disk]
        #[arg(short = 'T', long, value_name = "DIR", help_heading = "Resources")]
        temp_dir: Option<PathBuf>,
        /// The most threads to work with [default: the available cores]
        #[arg(short = 'j', long, value_name = "N", help_heading = "Resources")]
        #[arg(value_parser = values::threads)]
        threads: Option<NonZeroUsize>,
    }

    struct OutputFormatFlags {
        /// [default: sorted for IDs, input for all else]
        #[arg(long, help_heading = "Output")]
        #[arg(value_parser = choice(&[("sorted", Order::Sorted), ("input", Order::Input)]))]
        order: Option<Order>,
        /// Convert to this format [default: by the extension of -o, else the first input's]
        #[arg(long, value_name = "NAME", help_heading = "Output")]
        output_format: Option<Format>,
    }

    struct SideFileFlags {
        /// The key in those files, if it is not --key
        #[arg(long = "other-key", value_name = "FIELD", help_heading = "Selection")]
        other_keys: Vec<String>,
        /// The format of those files [default: by extension, else the input's]
        #[arg(long, value_name = "NAME", help_heading = "Selection")]
        other_format: Option<Format>,
        /// The encoding of those files
        #[arg(long, value_name = "NAME", help_heading = "Selection")]
        other_encoding: Option<String>,
    }

    struct FunnelFlag {
        /// How keys become bytes in a filter of Guava's: utf8, utf16, int or long
        #[arg(long, value_name = "NAME", help_heading = "Remembering")]
        funnel: Option<Funnel>,
    }

    struct TtlFlag {
        /// Keys remembered longer ago than this count as new: 90s, 12h, 7d
        #[arg(long, value_name = "DURATION", help_heading = "Remembering")]
        #[arg(value_parser = humantime::parse_duration)]
        ttl: Option<Duration>,
    }

    struct ChangeFlags {
        /// A known key counts as new when this field differs from when it last passed
        #[arg(long, value_name = "FIELD", help_heading = "Remembering")]
        changed: Option<String>,
        /// Parts of that field to ignore, such as dates; repeatable
        #[arg(long = "mask", value_name = "REGEX", help_heading = "Remembering")]
        #[arg(allow_hyphen_values = true)]
        masks: Vec<String>,
    }
}

/// The flags of every command that reads records.
#[derive(Args)]
pub struct InputFlags {
    /// Files to read in turn, as one data set; none, or -, is standard input
    #[arg(value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    #[command(flatten)]
    format: InputFormatFlags,
    /// Put malformed records here and go on
    #[arg(long, value_name = "FILE", help_heading = "Input")]
    rejects: Option<PathBuf>,
    #[command(flatten)]
    keys: KeyFlags,
    #[command(flatten)]
    cap: CapFlag,
    #[command(flatten)]
    resources: ResourceFlags,
    /// Write counts and costs here, as JSON
    #[arg(long, value_name = "FILE", help_heading = "Reporting")]
    stats: Option<PathBuf>,
    #[command(flatten)]
    display: DisplayFlags,
}

impl InputFlags {
    /// A job that discards its output, and how to show its progress.
    pub fn into_job(self) -> (Job<'static>, DisplayFlags) {
        let mut job = Job::new(self.inputs, Output::Discard);
        if job.inputs.is_empty() {
            job.inputs.push(Input::Stdin);
        }
        job.rejects = self.rejects.map(Output::from);
        job.stats = self.stats.map(Output::from);
        job.options.mem = self.cap.prepare_process();
        self.format.apply(&mut job.options);
        self.keys.apply(&mut job.options);
        self.resources.apply(&mut job.options);
        (job, self.display)
    }
}

/// The flags of every command that writes records.
#[derive(Args)]
pub struct OutputFlags {
    /// Write here, whole or not at all; it may be an input
    #[arg(short, long, value_name = "FILE", help_heading = "Output")]
    output: Option<PathBuf>,
    /// Only count, or only remember
    #[arg(long, conflicts_with = "output", help_heading = "Output")]
    no_output: bool,
    #[command(flatten)]
    format: OutputFormatFlags,
}

impl OutputFlags {
    pub fn apply(self, job: &mut Job) {
        job.output = match self.output {
            Some(path) => path.into(),
            None if self.no_output => Output::Discard,
            None => Output::Stdout,
        };
        self.format.apply(&mut job.options);
    }
}

#[derive(Args)]
pub struct CapFlag {
    /// Cap on the process's peak memory: 16M or more, 1.5G, 50% [default: 1G, at most half of all]
    #[arg(short = 'S', long, value_name = "SIZE", help_heading = "Resources")]
    #[arg(value_parser = values::cap)]
    mem: Option<Size>,
}

impl CapFlag {
    /// Prepares the process to stay under the cap, and returns the cap.
    pub fn prepare_process(&self) -> Size {
        let cap = self.mem.unwrap_or_else(Size::default_cap);
        start_up::limit_allocator(cap);
        start_up::release_code_pages(cap);
        cap
    }
}

#[derive(Args, Clone, Copy)]
pub struct DisplayFlags {
    /// When to show bars and a summary; auto is on a terminal
    #[arg(long, value_name = "WHEN", help_heading = "Reporting")]
    #[arg(default_value = "auto")]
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

impl DisplayFlags {
    /// Whether to show the bars and the summary.
    pub fn is_on(self) -> bool {
        match self.progress {
            When::Auto => !self.quiet && std::io::stderr().is_terminal(),
            When::Always => !self.quiet,
            When::Never => false,
        }
    }
}
