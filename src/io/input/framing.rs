//! What a source asks of a format: where the records start, and where each record ends.

use crate::memory::KIB;

/// How many bytes a format may look at to find the preamble: the header, comments or whatever else
/// comes before an input's first record.
pub const PREAMBLE_LIMIT: usize = 512 * KIB;

/// How a format divides one input into records.
pub trait Framing: Send + Sync {
    /// The length of every record, if the format has fixed-width records.
    fn width(&self) -> Option<usize>;

    /// The longest prefix of `bytes` that consists of at most `max_records` whole records. `bytes`
    /// starts at a record. If `at_end`, the input ends with `bytes`, and so does its last record.
    fn cut(&self, bytes: &[u8], at_end: bool, max_records: usize) -> Cut;

    /// The byte that ends a record. Used to count the preamble's lines, and to measure a record
    /// that is too long to buffer.
    fn terminator(&self) -> u8;

    /// Text for the error about a record that is too long, naming another likely cause.
    fn overlong_hint(&self) -> String;
}

/// The size of a run of whole records.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cut {
    pub len: usize,
    /// An upper bound, since blank lines may be counted.
    pub records: usize,
    pub lines: usize,
}

impl Cut {
    /// At most `max_records` records of `width` bytes each, from `available` bytes.
    pub fn fixed_width(width: usize, available: usize, max_records: usize) -> Self {
        let records = (available / width).min(max_records);
        Self {
            len: records * width,
            records,
            lines: 0,
        }
    }
}

/// The start of an input, for its format to look at.
pub struct InputHead<'a> {
    pub input: usize,
    pub name: &'a str,
    pub bytes: &'a [u8],
    /// `bytes` is the whole input.
    pub at_end: bool,
    /// More bytes can be read without waiting for a live pipe.
    pub has_more: bool,
    /// The input had a byte-order mark, or was transcoded.
    pub has_bom: bool,
}

impl InputHead<'_> {
    /// Whether the format must decide from these bytes, because it will be shown no more.
    pub fn is_final(&self) -> bool {
        self.at_end || self.bytes.len() >= PREAMBLE_LIMIT
    }
}

/// What a format found in a [`InputHead`].
pub struct Preamble<F> {
    pub framing: F,
    /// The number of bytes before the first record.
    pub len: usize,
    /// How many bytes of records follow, if the preamble says.
    pub body_len: Option<u64>,
}

impl<F> Preamble<F> {
    /// A preamble of `len` bytes, whose records go on to the end of the input.
    pub fn new(framing: F, len: usize) -> Self {
        Self {
            framing,
            len,
            body_len: None,
        }
    }

    pub fn map<G>(self, convert: impl FnOnce(F) -> G) -> Preamble<G> {
        Preamble {
            framing: convert(self.framing),
            len: self.len,
            body_len: self.body_len,
        }
    }
}
