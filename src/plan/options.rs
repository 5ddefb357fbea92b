//! What a caller can choose. Each field is the command-line option of the same name.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use crate::format::Format;
use crate::format::table::SpecialChar;
use crate::memory::Size;
use crate::state::bloom::Funnel;
use crate::state::lookup::Recall;
use crate::sys;

/// How a [`Job`](crate::Job) reads, compares and selects.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The cap on peak resident memory, at least 16 MiB. Default: [`Size::default_cap`].
    pub mem: Size,
    /// The most threads to work with. Default: one for each core.
    pub threads: Option<NonZeroUsize>,
    /// Where to spill. Default: [`Options::default_temp_dir`].
    pub temp_dir: Option<PathBuf>,

    /// The inputs' format. Default: what each one's extension names, or else lines. If a key is
    /// named, the contents tell JSON from a table.
    pub format: Option<Format>,
    /// The format to convert to: IDs into each other, CSV and TSV, JSON and JSON Lines. Default: what the output's extension names, or else the
    /// first input's.
    pub output_format: Option<Format>,
    /// Raw integers are big-endian, in and out.
    pub big_endian: bool,
    /// The encoding of inputs that have no byte-order mark, such as `gbk`. They are written as UTF-8.
    pub encoding: Option<String>,
    /// The same for the files to except or intersect.
    pub other_encoding: Option<String>,
    /// The format of the files to except, intersect or append to. Default: what each one's extension
    /// names, or else the inputs'.
    pub other_format: Option<Format>,
    /// Only `\n` ends a line, and every other byte counts.
    pub raw: bool,
    /// NUL ends a line.
    pub zero_terminated: bool,
    /// What separates columns, fields of lines, or decimal IDs.
    pub delimiter: Option<u8>,
    /// What encloses a table's fields.
    pub quote: SpecialChar,
    /// What takes its meaning from the next character of a table.
    pub escape: SpecialChar,
    /// A table's first row is a header, even if it looks like the rest.
    pub header: bool,
    /// A table has no header.
    pub no_header: bool,
    /// Tables may have different columns, and the output has them all.
    pub union_columns: bool,
    /// The texts that stand for a missing value. Default: `\N`, `NULL`, `N/A` and `#N/A` in a table,
    /// and `NaN` in JSON.
    pub nulls: Vec<String>,
    /// The dotted path of the array of records, within a JSON object.
    pub records: Option<String>,

    /// The fields to compare: names, dotted paths or numbers from 1, each entry one or several
    /// between commas. Default: the whole record.
    pub keys: Vec<String>,
    /// The fields to compare in the files to except, intersect or append to. Default: `keys`.
    pub other_keys: Vec<String>,
    /// Compare under Unicode case folding.
    pub ignore_case: bool,
    /// Ignore white space around each key field.
    pub trim: bool,
    /// Compare key fields as URLs.
    pub url: bool,
    /// What to do with a record whose key fields are all absent, null or empty. By default it is
    /// kept, but a field that none of an input's first 10,000 records has is an error.
    pub keyless: Option<Keyless>,

    /// The order of the output. Default: sorted for IDs, input order for all else.
    pub order: Option<Order>,
    /// Which of the records with one key is written.
    pub keep: Keep,
    /// Which keys are written, by how often they occur.
    pub occurring: Occurring,
    /// Write each record with its key's number of occurrences.
    pub count: bool,

    /// What to do with [`Job::seen`](crate::Job::seen) or [`Job::bloom`](crate::Job::bloom).
    pub recall: Recall,
    /// Keys remembered longer ago than this count as new. Folders only.
    pub ttl: Option<Duration>,
    /// A remembered key counts as new if this field differs from when it last passed. Folders only.
    pub changed: Option<String>,
    /// Regular expressions for the parts of that field to ignore.
    pub masks: Vec<String>,
    /// How keys become bytes, for a filter of Guava's.
    pub funnel: Option<Funnel>,
    /// Replace an output file that is not empty, though it may be an earlier run's only record of
    /// the keys that are now remembered.
    pub force: bool,
}

impl Options {
    /// `$TMPDIR` if it is set, or else a temporary folder that is on disk.
    pub fn default_temp_dir() -> PathBuf {
        sys::default_temp_dir()
    }
}

impl Default for Options {
    fn default() -> Self {
        Self {
            mem: Size::default_cap(),
            threads: None,
            temp_dir: None,
            format: None,
            output_format: None,
            big_endian: false,
            encoding: None,
            raw: false,
            zero_terminated: false,
            delimiter: None,
            other_encoding: None,
            other_format: None,
            quote: SpecialChar::Inferred,
            escape: SpecialChar::Inferred,
            header: false,
            no_header: false,
            union_columns: false,
            nulls: Vec::new(),
            records: None,
            keys: Vec::new(),
            other_keys: Vec::new(),
            ignore_case: false,
            trim: false,
            url: false,
            keyless: None,
            order: None,
            keep: Keep::First,
            occurring: Occurring::AtAll,
            count: false,
            recall: Recall::New,
            ttl: None,
            changed: None,
            masks: Vec::new(),
            funnel: None,
            force: false,
        }
    }
}

/// The order of the output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// IDs by value; other keys by bytes, field by field, after the keyless records.
    Sorted,
    /// Each record where it stood.
    Input,
}

/// Which of the records with one key is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keep {
    /// The one that comes first in the inputs.
    First,
    /// The one that comes last.
    Last,
}

/// Which keys are written, by how often they occur.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Occurring {
    /// Every key.
    AtAll,
    /// Those that occur exactly once.
    Once,
    /// Those that occur more than once.
    Repeatedly,
}

/// What to do with a record that has no key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keyless {
    /// Treat it as equal to no other.
    Keep,
    /// Drop it.
    Drop,
}
