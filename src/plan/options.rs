//! The options of a job.
//!
//! The command and the Python package set these fields by name. So a new option needs its field
//! here, its flag in `cli/flags.rs`, and its type hint in `python/extdedup/_dedup.py`.

use std::fmt::Display;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

use crate::format::Format;
use crate::format::table::SpecialChar;
use crate::memory::Size;
use crate::state::bloom::Funnel;
use crate::state::lookup::Recall;
use crate::sys;

/// How a [`Job`](crate::Job) reads, compares and selects.
///
/// Options can be deserialized from a map of the fields that differ from the default, except for
/// [`recall`](Self::recall). Sizes, formats and characters are given as text.
///
/// ```
/// use extdedup::{Keep, Options, Size};
///
/// let options: Options = serde_json::from_str(r#"{"mem": "64M", "keep": "last"}"#)?;
/// assert_eq!((options.mem, options.keep), (Size::mib(64), Keep::Last));
/// # Ok::<(), serde_json::Error>(())
/// ```
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Options {
    /// The cap on peak resident memory, at least 16 MiB. Default: [`Size::default_cap`].
    #[serde(deserialize_with = "parsed")]
    pub mem: Size,
    /// The maximum number of threads. Default: one for each core.
    pub threads: Option<NonZeroUsize>,
    /// Where to spill. Default: [`Options::default_temp_dir`].
    pub temp_dir: Option<PathBuf>,

    /// The inputs' format. Default: the format that each file's extension names, or else lines.
    /// If `keys` is set, the contents decide between JSON and a table.
    #[serde(deserialize_with = "parsed_option")]
    pub format: Option<Format>,
    /// The format to convert to: between ID formats, CSV and TSV, or JSON and JSON Lines.
    /// Default: the format that the output's extension names, or else the first input's.
    #[serde(deserialize_with = "parsed_option")]
    pub output_format: Option<Format>,
    /// Raw integers are big-endian, in and out.
    pub big_endian: bool,
    /// The encoding of inputs that have no byte-order mark, such as `gbk`. The output is UTF-8.
    pub encoding: Option<String>,
    /// The encoding of the files to except or intersect.
    pub other_encoding: Option<String>,
    /// The format of the files to except, intersect or append to. Default: the format that each
    /// file's extension names, or else the inputs' format.
    #[serde(deserialize_with = "parsed_option")]
    pub other_format: Option<Format>,
    /// Only `\n` ends a line, and every other byte counts.
    pub raw: bool,
    /// NUL ends a line.
    pub zero_terminated: bool,
    /// The character that separates columns, fields of lines, or decimal IDs.
    #[serde(deserialize_with = "delimiter")]
    pub delimiter: Option<u8>,
    /// The character that encloses a table's fields.
    #[serde(deserialize_with = "parsed")]
    pub quote: SpecialChar,
    /// The character that escapes the next character in a table.
    #[serde(deserialize_with = "parsed")]
    pub escape: SpecialChar,
    /// A table's first row is a header, even if it looks like the rest.
    pub header: bool,
    /// A table has no header.
    pub no_header: bool,
    /// Tables may have different columns, and the output has them all.
    pub union_columns: bool,
    /// The texts that stand for a missing value. Default: `\N`, `NULL`, `N/A` and `#N/A` in a
    /// table, and `NaN` in JSON.
    pub nulls: Vec<String>,
    /// The dotted path of the array of records, within a JSON object.
    pub records: Option<String>,

    /// The fields to compare: names, dotted paths or numbers from 1. An entry may list several,
    /// separated by commas. Default: the whole record.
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
    #[serde(skip)]
    pub recall: Recall,
    /// Keys remembered longer ago than this count as new. Needs a store in a folder.
    pub ttl: Option<Duration>,
    /// A remembered key counts as new if this field has changed since the key was last written.
    /// Needs a store in a folder.
    pub changed: Option<String>,
    /// Regular expressions for the parts of the `changed` field to ignore.
    pub masks: Vec<String>,
    /// How keys become bytes, for a Guava filter.
    #[serde(deserialize_with = "parsed_option")]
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

/// Deserializes a value from the text that its `FromStr` takes.
fn parsed<'de, D: Deserializer<'de>, T: FromStr<Err: Display>>(input: D) -> Result<T, D::Error> {
    String::deserialize(input)?
        .parse()
        .map_err(D::Error::custom)
}

fn parsed_option<'de, D: Deserializer<'de>, T: FromStr<Err: Display>>(
    input: D,
) -> Result<Option<T>, D::Error> {
    let text = Option::<String>::deserialize(input)?;
    text.map(|text| text.parse().map_err(D::Error::custom))
        .transpose()
}

fn delimiter<'de, D: Deserializer<'de>>(input: D) -> Result<Option<u8>, D::Error> {
    match parsed_option(input)? {
        None => Ok(None),
        Some(SpecialChar::Is(byte)) => Ok(Some(byte)),
        Some(_) => Err(D::Error::custom("a delimiter is one character")),
    }
}

/// The order of the output.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    /// IDs by value; other keys by bytes, field by field, after the keyless records.
    Sorted,
    /// The order of the inputs.
    Input,
}

/// Which of the records with one key is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Keep {
    /// The first record in the inputs.
    First,
    /// The last record in the inputs.
    Last,
}

/// Which keys are written, by how often they occur.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Occurring {
    /// Every key.
    AtAll,
    /// Keys that occur exactly once.
    Once,
    /// Keys that occur more than once.
    Repeatedly,
}

/// What to do with a record that has no key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Keyless {
    /// Treat the record as unique.
    Keep,
    /// Drop the record.
    Drop,
}
