//! What a source asks of a format: where the records start, and where each ends.

use crate::memory::KIB;

/// The most bytes that a format may look at to find what stands above an input's records.
pub const PREAMBLE_LIMIT: usize = 512 * KIB;

/// How a format divides one input into records.
pub trait Framing: Send + Sync {
    /// The length of every record, if they all have one.
    fn width(&self) -> Option<usize>;

    /// The longest start of `bytes` that is at most `most` whole records. `bytes` starts at a
    /// record. `at_end` says that the input ends with it, which ends a last record too.
    fn cut(&self, bytes: &[u8], at_end: bool, most: usize) -> Cut;

    /// A byte that no record ends before the next of, to measure an over-long one by.
    fn terminator(&self) -> u8;

    /// What besides its length can make a record seem too long.
    fn overlong_hint(&self) -> &'static str;
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cut {
    pub len: usize,
    /// No fewer than there are; blank lines may be counted.
    pub records: usize,
    pub lines: usize,
}

/// The start of an input, for its format to look at.
pub struct Head<'a> {
    pub input: usize,
    pub name: &'a str,
    pub bytes: &'a [u8],
    pub at_end: bool,
    /// More can be had without waiting for a live pipe.
    pub has_more: bool,
    /// It had a byte-order mark, or was transcoded.
    pub has_bom: bool,
}

impl Head<'_> {
    /// Whether asking for more would be in vain.
    pub fn is_all_there_is(&self) -> bool {
        self.at_end || self.bytes.len() >= PREAMBLE_LIMIT
    }
}

/// What a format made of a [`Head`].
pub struct Preamble<F> {
    pub framing: F,
    /// The bytes above the first record.
    pub len: usize,
    /// How many bytes of records follow, if the preamble says.
    pub body_len: Option<u64>,
}

impl<F> Preamble<F> {
    pub fn map<G>(self, convert: impl FnOnce(F) -> G) -> Preamble<G> {
        Preamble {
            framing: convert(self.framing),
            len: self.len,
            body_len: self.body_len,
        }
    }
}
