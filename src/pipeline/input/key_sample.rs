//! Compares the first keys of two files, to refuse a pair whose keys could never be equal.

use crate::error::option_name::{ENCODING, OTHER_ENCODING, OTHER_KEYS, RAW, RECORDS};
use crate::error::{InputErrorKind, Result};
use crate::format::Dialect;
use crate::key::split_fields;

/// Number styles are compared in only this many fields of a key.
const MAX_NUMBER_FIELDS: usize = 32;

/// What the first keys of a file are made of.
pub struct KeySample {
    has_byte: [bool; 256],
    keys: usize,
    /// Keys that are email addresses or URLs, which have no spaces.
    addresses: usize,
    /// Keys that start like a JSON object or array.
    containers: usize,
    /// Non-ASCII characters that are valid UTF-8.
    valid_characters: usize,
    /// Byte sequences that are not valid UTF-8.
    invalid_sequences: usize,
    /// For each key field, the style that all its values share.
    number_styles: [NumberStyle; MAX_NUMBER_FIELDS],
}

/// How a column writes whole numbers.
#[derive(Clone, Copy, PartialEq)]
enum NumberStyle {
    /// The column has been empty so far.
    Unknown,
    /// `7`
    Integer,
    /// `7.0`, as pandas writes a column of integers that has a gap.
    PointZero,
    /// The column holds something else, or both styles.
    Other,
}

impl NumberStyle {
    fn of(field: &[u8]) -> Self {
        let is_integer = |text: &[u8]| {
            let digits = text.strip_prefix(b"-").unwrap_or(text);
            !digits.is_empty() && digits.iter().all(u8::is_ascii_digit)
        };
        if is_integer(field) {
            Self::Integer
        } else if field.strip_suffix(b".0").is_some_and(is_integer) {
            Self::PointZero
        } else {
            Self::Other
        }
    }
}

impl KeySample {
    /// Samples up to `max_records` records. Returns `None` if `text` has no keys.
    pub fn of(
        dialect: &Dialect,
        text: &[u8],
        at_end: bool,
        max_records: usize,
    ) -> Result<Option<Self>> {
        let mut sample = Self {
            has_byte: [false; _],
            keys: 0,
            addresses: 0,
            containers: 0,
            valid_characters: 0,
            invalid_sequences: 0,
            number_styles: [NumberStyle::Unknown; _],
        };
        dialect.sample_keys(text, at_end, max_records, |key| sample.add(key))?;
        Ok((sample.keys > 0).then_some(sample))
    }

    fn add(&mut self, key: &[u8]) {
        for &byte in key {
            self.has_byte[usize::from(byte)] = true;
        }
        let is_address = key.contains(&b'@') || key.windows(3).any(|part| part == b"://");
        self.keys += 1;
        self.addresses += usize::from(is_address);
        self.containers += usize::from(matches!(key, [b'{' | b'[', ..]));
        for chunk in key.utf8_chunks() {
            self.valid_characters += chunk.valid().chars().filter(|c| !c.is_ascii()).count();
            self.invalid_sequences += usize::from(!chunk.invalid().is_empty());
        }
        for (field, shared) in split_fields(key).zip(&mut self.number_styles) {
            if field.is_empty() {
                continue;
            }
            *shared = match (*shared, NumberStyle::of(field)) {
                (NumberStyle::Unknown, style) => style,
                // The first key may be a header, which a side file keeps as a key.
                (_, style) if self.keys == 2 || *shared == style => style,
                _ => NumberStyle::Other,
            };
        }
    }

    pub fn has_byte(&self, byte: u8) -> bool {
        self.has_byte[usize::from(byte)]
    }

    pub fn has_only_addresses(&self) -> bool {
        self.addresses == self.keys
    }

    fn is_surely_utf8(&self) -> bool {
        self.valid_characters > 0 && self.invalid_sequences == 0
    }

    /// Text in another encoding is valid UTF-8 only here and there, by chance.
    fn is_other_encoding(&self) -> bool {
        self.invalid_sequences > 0 && self.invalid_sequences >= self.valid_characters
    }

    /// Compares these keys, which are the first input's, with those of a side file.
    pub fn check_side_file(&self, side: &Self, is_json: bool, name: &str) -> Result<()> {
        let problem = if self.is_surely_utf8() && side.is_other_encoding() {
            format!(
                "its keys are not UTF-8, and the input's are; \
                 name its encoding with {OTHER_ENCODING}, or say {RAW} to compare bytes"
            )
        } else if self.is_other_encoding() && side.is_surely_utf8() {
            format!(
                "its keys are UTF-8, and the input's are not; \
                 name the input's encoding with {ENCODING}, or say {RAW} to compare bytes"
            )
        } else if is_json && side.containers == side.keys && self.containers == 0 {
            format!(
                "its keys would be whole objects or arrays, and the input's are not; \
                 name the member that holds a key with {OTHER_KEYS}, \
                 or the array of keys with {RECORDS}"
            )
        } else {
            return self.check_numbers(side, name);
        };
        Err(InputErrorKind::Mismatch.at(name, problem))
    }

    /// Compares these keys, which are the first input's, with those of a later input.
    pub fn check_later_input(&self, later: &Self, name: &str) -> Result<()> {
        if (self.is_surely_utf8() && later.is_other_encoding())
            || (self.is_other_encoding() && later.is_surely_utf8())
        {
            let problem = format!(
                "its keys are in another encoding than the first input's; \
                 convert the one that is not UTF-8 with `iconv`, or say {RAW} to compare bytes"
            );
            return Err(InputErrorKind::Mismatch.at(name, problem));
        }
        self.check_numbers(later, name)
    }

    fn check_numbers(&self, other: &Self, name: &str) -> Result<()> {
        for styles in self.number_styles.iter().zip(&other.number_styles) {
            let (ours, theirs) = match styles {
                (NumberStyle::Integer, NumberStyle::PointZero) => ("7", "7.0"),
                (NumberStyle::PointZero, NumberStyle::Integer) => ("7.0", "7"),
                _ => continue,
            };
            let problem = format!(
                "its keys have numbers like {theirs} where the first input's have {ours}, \
                 so none would match; save both as integers (in pandas, with astype(\"Int64\")), \
                 or say {RAW} to compare bytes"
            );
            return Err(InputErrorKind::Mismatch.at(name, problem));
        }
        Ok(())
    }
}
