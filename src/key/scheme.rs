//! How keys were made. A store or a filter records this, so that later jobs make keys the same way.

use super::fault::KeyFault;
use super::normalise::KeyRules;
use crate::error::option_name::{FORMAT, IGNORE_CASE, OptionName, RAW, TRIM, URL};
use crate::error::{Error, InputErrorKind, Result, quoted};

/// The type of the keys. `Decimal` and `Dotted` keys are IDs, and the others are byte strings.
/// Within each pair, the difference matters only when keys are exported.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum KeyType {
    #[default]
    Text,
    Binary,
    Decimal,
    /// IPv4 addresses.
    Dotted,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct KeyScheme {
    pub spelling: KeyType,
    pub ignore_case: bool,
    pub trim: bool,
    pub url: bool,
    /// Set only together with `ignore_case` or `trim`, since it changes only those.
    pub raw: bool,
}

/// The names of the key options in messages, in the order of [`KeyScheme::option_values`].
const OPTION_NAMES: [OptionName; 4] = [IGNORE_CASE, TRIM, URL, RAW];

/// The same options as they appear in `SeenInfo::options` and `BloomInfo::options`.
const OPTION_FLAGS: [&str; 4] = ["-i", "--trim", "--url", "--raw"];

impl KeyScheme {
    pub fn new(spelling: KeyType, rules: KeyRules) -> Self {
        Self {
            spelling,
            ignore_case: rules.ignore_case,
            trim: rules.trim,
            url: rules.url,
            raw: rules.raw && (rules.ignore_case || rules.trim),
        }
    }

    pub fn holds_ids(self) -> bool {
        matches!(self.spelling, KeyType::Decimal | KeyType::Dotted)
    }

    /// The order is that of the stored bits.
    fn option_values(self) -> [bool; 4] {
        [self.ignore_case, self.trim, self.url, self.raw]
    }

    /// Those of `names` whose options are set.
    fn names_of_set_options<T>(self, names: [T; 4]) -> impl Iterator<Item = T> {
        let options = names.into_iter().zip(self.option_values());
        options.filter_map(|(name, is_set)| is_set.then_some(name))
    }

    /// The key options that are set, as command-line flags. Not for messages.
    pub fn options(self) -> Vec<&'static str> {
        self.names_of_set_options(OPTION_FLAGS).collect()
    }

    /// The key options that are set, as text for a [`Message`](crate::Message).
    fn describe_options(self) -> String {
        let names = self.names_of_set_options(OPTION_NAMES);
        let names: Vec<_> = names.map(|name| name.to_string()).collect();
        if names.is_empty() {
            "no key options".into()
        } else {
            names.join(" ")
        }
    }

    /// The stored form. Bits 0 to 3 are the options, bits 4 and 5 are the spelling, and bit 7 is
    /// set. The byte 0 means that no scheme has been recorded yet.
    pub fn to_byte(scheme: Option<Self>) -> u8 {
        let Some(scheme) = scheme else {
            return 0;
        };
        let mut byte = 0x80 | (scheme.spelling as u8) << 4;
        for (bit, is_set) in scheme.option_values().into_iter().enumerate() {
            byte |= u8::from(is_set) << bit;
        }
        byte
    }

    pub fn from_byte(byte: u8) -> Option<Self> {
        let [ignore_case, trim, url, raw] = [1, 2, 4, 8].map(|bit| byte & bit != 0);
        let spelling = match byte >> 4 & 3 {
            0 => KeyType::Text,
            1 => KeyType::Binary,
            2 => KeyType::Decimal,
            _ => KeyType::Dotted,
        };
        (byte != 0).then_some(Self {
            spelling,
            ignore_case,
            trim,
            url,
            raw,
        })
    }

    /// Fails unless the key options are those that the store or filter `name` has recorded.
    pub fn check_options(self, recorded: Self, name: &str) -> Result<()> {
        if self.option_values() == recorded.option_values() {
            return Ok(());
        }
        let problem = format!(
            "its keys were made with {}, and these with {}; use the same",
            recorded.describe_options(),
            self.describe_options()
        );
        Err(InputErrorKind::Mismatch.at(name, problem))
    }

    /// Like [`check_options`](Self::check_options), but also fails if only one scheme holds IDs.
    pub fn check(self, recorded: Self, name: &str) -> Result<()> {
        let problem = match (recorded.spelling, self.holds_ids()) {
            (KeyType::Decimal, false) => format!(
                "it holds IDs, and these keys are text; for IDs written as text say {}",
                FORMAT.set("decimal")
            ),
            (KeyType::Dotted, false) => format!(
                "it holds addresses as IDs, and these keys are text; say {}",
                FORMAT.set("ipv4")
            ),
            (KeyType::Text | KeyType::Binary, true) => format!(
                "it holds text, and these keys are IDs; read them with {}, or name another store",
                FORMAT.set("lines")
            ),
            _ => return self.check_options(recorded, name),
        };
        Err(InputErrorKind::Mismatch.at(name, problem))
    }

    /// Whether [`normalise`](Self::normalise) can change a key.
    pub fn rewrites(self) -> bool {
        self.ignore_case || self.trim || self.url
    }

    /// Appends `text` to `key`, normalised as a job would. `spare` is working space.
    pub fn normalise(self, text: &[u8], key: &mut Vec<u8>, spare: &mut Vec<u8>) -> Result<()> {
        let rules = KeyRules {
            ignore_case: self.ignore_case,
            trim: self.trim,
            url: self.url,
            raw: self.raw,
            has_fields: false,
        };
        let start = key.len();
        key.extend_from_slice(text);
        // With no limit on the length, the only possible fault is invalid UTF-8.
        rules
            .apply(key, start, spare, isize::MAX as usize)
            .map_err(|_: KeyFault| {
                let problem = "it is not UTF-8, so its case cannot be ignored";
                Error::malformed(format!("the key {}", quoted(text)), problem)
            })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_scheme_round_trips_through_its_byte() {
        for byte in (0x80..0xC0).chain([0]) {
            assert_eq!(KeyScheme::to_byte(KeyScheme::from_byte(byte)), byte);
        }
    }
}
