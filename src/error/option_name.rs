//! The options that messages mention, without any one interface's spelling.

use std::fmt;

/// In the text of a [`Message`](super::Message), these enclose an option's name. A user's text
/// cannot contain them, since it is escaped before it goes into a message.
pub(super) const START: char = '\u{1}';
pub(super) const END: char = '\u{2}';

/// An option that a [`Message`](super::Message) mentions, perhaps with a value to give it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct OptionName<'a> {
    /// The field of [`Options`](crate::Options) or [`Job`](crate::Job), such as `no_header`.
    pub field: &'a str,
    /// A value, or a placeholder such as `CHAR`.
    pub value: Option<&'a str>,
}

impl OptionName<'static> {
    const fn new(field: &'static str) -> Self {
        Self { field, value: None }
    }

    pub(crate) const fn set(self, value: &str) -> OptionName<'_> {
        OptionName {
            field: self.field,
            value: Some(value),
        }
    }
}

/// Only for text that becomes a [`Message`](super::Message).
impl fmt::Display for OptionName<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.value {
            Some(value) => write!(f, "{START}{}={value}{END}", self.field),
            None => write!(f, "{START}{}{END}", self.field),
        }
    }
}

pub const APPEND_TO: OptionName = OptionName::new("append_to");
pub const BIG_ENDIAN: OptionName = OptionName::new("big_endian");
pub const BLOOM: OptionName = OptionName::new("bloom");
pub const CHANGED: OptionName = OptionName::new("changed");
pub const COUNT: OptionName = OptionName::new("count");
pub const DELIMITER: OptionName = OptionName::new("delimiter");
pub const DROPPED: OptionName = OptionName::new("dropped");
pub const ENCODING: OptionName = OptionName::new("encoding");
pub const ESCAPE: OptionName = OptionName::new("escape");
pub const EXCEPT: OptionName = OptionName::new("except");
pub const FORCE: OptionName = OptionName::new("force");
pub const FORMAT: OptionName = OptionName::new("format");
pub const FUNNEL: OptionName = OptionName::new("funnel");
pub const HEADER: OptionName = OptionName::new("header");
pub const IGNORE_CASE: OptionName = OptionName::new("ignore_case");
pub const INTERSECT: OptionName = OptionName::new("intersect");
pub const KEEP: OptionName = OptionName::new("keep");
pub const KEYLESS: OptionName = OptionName::new("keyless");
pub const KEYS: OptionName = OptionName::new("keys");
pub const KIND: OptionName = OptionName::new("kind");
pub const MASKS: OptionName = OptionName::new("masks");
pub const MEM: OptionName = OptionName::new("mem");
pub const NO_HEADER: OptionName = OptionName::new("no_header");
pub const NO_OUTPUT: OptionName = OptionName::new("no_output");
pub const NULLS: OptionName = OptionName::new("nulls");
pub const OCCURRING: OptionName = OptionName::new("occurring");
pub const ORDER: OptionName = OptionName::new("order");
pub const OTHER_ENCODING: OptionName = OptionName::new("other_encoding");
pub const OTHER_FORMAT: OptionName = OptionName::new("other_format");
pub const OTHER_KEYS: OptionName = OptionName::new("other_keys");
pub const OUTPUT: OptionName = OptionName::new("output");
pub const OUTPUT_FORMAT: OptionName = OptionName::new("output_format");
pub const QUOTE: OptionName = OptionName::new("quote");
pub const RAW: OptionName = OptionName::new("raw");
pub const RECALL: OptionName = OptionName::new("recall");
pub const RECORDS: OptionName = OptionName::new("records");
pub const REJECTS: OptionName = OptionName::new("rejects");
pub const SEEN: OptionName = OptionName::new("seen");
pub const STATS: OptionName = OptionName::new("stats");
pub const TEMP_DIR: OptionName = OptionName::new("temp_dir");
pub const THREADS: OptionName = OptionName::new("threads");
pub const TRIM: OptionName = OptionName::new("trim");
pub const TTL: OptionName = OptionName::new("ttl");
pub const UNION_COLUMNS: OptionName = OptionName::new("union_columns");
pub const URL: OptionName = OptionName::new("url");
pub const ZERO_TERMINATED: OptionName = OptionName::new("zero_terminated");
