//! What the user has said of a table.

use std::str::FromStr;

use crate::error::{Error, Result, usage};
use crate::format::nulls::Nulls;

/// A character with a meaning in a table, such as its quote.
///
/// It parses from `none`, one ASCII character, `\t` or `tab`, or a code such as `\001` or `\x01`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SpecialChar {
    /// The first rows show which it is.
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

/// What a table is to its job, which decides how a doubtful header is treated.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TableRole {
    /// An input of a job that keeps the first record of each key.
    Main,
    /// An input of a job that counts a key's records, or keeps another than the first.
    CountedMain,
    /// An input whose keys are added to a store or a filter, or taken from it.
    Stored,
    /// A file to except, intersect or append to.
    Side,
    /// The same beside IDs, where a header's text can be no key.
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
    /// What the format's name says, which a `sep=` line overrules.
    pub default_delimiter: Option<u8>,
    pub quote: SpecialChar,
    pub escape: SpecialChar,
    /// Between tabs, quotes may be characters like any other.
    pub tabs_may_be_unquoted: bool,
    pub header: Option<bool>,
    pub nulls: Nulls,
    pub role: TableRole,
}
