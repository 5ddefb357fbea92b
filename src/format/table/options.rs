//! The user's options for reading a table.

use std::str::FromStr;

use crate::error::{Error, Result, usage};
use crate::format::nulls::Nulls;

/// A character with a meaning in a table, such as its quote.
///
/// It parses from `none`, one ASCII character, `\t` or `tab`, or a code such as `\001` or `\x01`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SpecialChar {
    /// The character is inferred from the first rows.
    #[default]
    Inferred,
    /// The table has none.
    None,
    /// This ASCII character.
    Is(u8),
}

impl SpecialChar {
    pub(crate) fn is_inferred(self) -> bool {
        self == Self::Inferred
    }

    pub(crate) fn or_inferred(self, inferred: Option<u8>) -> Option<u8> {
        match self {
            Self::Inferred => inferred,
            Self::None => None,
            Self::Is(byte) => Some(byte),
        }
    }
}

impl FromStr for SpecialChar {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let byte = match text.as_bytes() {
            b"none" => return Ok(Self::None),
            b"\\t" | b"tab" => Some(b'\t'),
            b"\\\\" => Some(b'\\'),
            &[byte] => Some(byte),
            [b'\\', b'x', ..] => u8::from_str_radix(&text[2..], 16).ok(),
            [b'\\', ..] => u8::from_str_radix(&text[1..], 8).ok(),
            _ => None,
        };
        match byte {
            Some(byte) if byte.is_ascii() => Ok(Self::Is(byte)),
            _ => {
                usage("write one ASCII character, \\t for a tab, or a code such as \\001 or \\x01")
            }
        }
    }
}

/// A table's role in its job, which decides how a doubtful header is treated.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TableRole {
    /// An input of a job that keeps the first record of each key.
    Main,
    /// An input of a job that counts a key's records, or keeps a record other than the first.
    CountedMain,
    /// An input whose keys are added to a store or a filter, or removed from it.
    Stored,
    /// A file to except, intersect or append to.
    Side,
    /// A side file in a job on IDs, where the text of a header cannot be a key.
    SideOfIds,
}

impl TableRole {
    pub fn is_side(self) -> bool {
        matches!(self, Self::Side | Self::SideOfIds)
    }
}

#[derive(Clone, Debug)]
pub struct TableOptions {
    pub delimiter: Option<u8>,
    /// The delimiter that the format implies. A `sep=` line overrides it.
    pub default_delimiter: Option<u8>,
    pub quote: SpecialChar,
    pub escape: SpecialChar,
    /// If the delimiter is a tab, quotes may be ordinary characters.
    pub tabs_may_be_unquoted: bool,
    /// Whether the first row is a header, or `None` to infer that.
    pub header: Option<bool>,
    pub nulls: Nulls,
    pub role: TableRole,
}
