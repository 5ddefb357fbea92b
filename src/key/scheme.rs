//! How keys were made, as a store or a filter records it so that later runs make them alike.

use super::normalise::KeyRules;
use super::{ESCAPE, KeyFault, SEPARATOR};
use crate::error::{Error, Result, quoted};

/// What the keys are. Only IDs and the rest differ in kind; the finer difference is for export.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Spelling {
    #[default]
    Text,
    Binary,
    Decimal,
    Dotted,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Scheme {
    pub spelling: Spelling,
    pub ignore_case: bool,
    pub trim: bool,
    pub url: bool,
    /// Only with one of the first two, whose meaning it changes.
    pub raw: bool,
}

impl Scheme {
    pub fn new(spelling: Spelling, rules: KeyRules) -> Self {
        let KeyRules {
            ignore_case,
            trim,
            url,
            raw,
            ..
        } = rules;
        Self {
            spelling,
            ignore_case,
            trim,
            url,
            raw: raw && (ignore_case || trim),
        }
    }

    pub fn holds_ids(self) -> bool {
        matches!(self.spelling, Spelling::Decimal | Spelling::Dotted)
    }

    fn flags(self) -> [(bool, &'static str); 4] {
        [
            (self.ignore_case, "-i"),
            (self.trim, "--trim"),
            (self.url, "--url"),
            (self.raw, "--raw"),
        ]
    }

    /// The key options, as flags.
    pub fn options(self) -> Vec<&'static str> {
        self.flags()
            .into_iter()
            .filter_map(|(is_set, flag)| is_set.then_some(flag))
            .collect()
    }

    /// 0 stands for none yet.
    pub fn to_byte(scheme: Option<Self>) -> u8 {
        scheme.map_or(0, |scheme| {
            let flags = scheme
                .flags()
                .iter()
                .rfold(0, |bits, flag| bits << 1 | u8::from(flag.0));
            0x80 | (scheme.spelling as u8) << 4 | flags
        })
    }

    pub fn from_byte(byte: u8) -> Option<Self> {
        let [ignore_case, trim, url, raw] = [1, 2, 4, 8].map(|bit| byte & bit != 0);
        let spelling = [
            Spelling::Text,
            Spelling::Binary,
            Spelling::Decimal,
            Spelling::Dotted,
        ][usize::from(byte >> 4 & 3)];
        (byte != 0).then_some(Self {
            spelling,
            ignore_case,
            trim,
            url,
            raw,
        })
    }

    /// Refuses options other than those that `name` has `recorded`.
    pub fn check_options(self, recorded: Self, name: &str) -> Result<()> {
        if self.flags() == recorded.flags() {
            return Ok(());
        }
        let [ours, theirs] = [self, recorded].map(|scheme| match &scheme.options()[..] {
            [] => "no key options".into(),
            options => options.join(" "),
        });
        Err(Error::malformed(
            name,
            format!("its keys were made with {theirs}, and these with {ours}; use the same"),
        ))
    }

    /// Refuses another kind of key too.
    pub fn check(self, recorded: Self, name: &str) -> Result<()> {
        let problem = match (recorded.spelling, self.holds_ids()) {
            (Spelling::Decimal, false) => {
                "it holds IDs, and these keys are text; for IDs written as text say --format decimal"
            }
            (Spelling::Dotted, false) => {
                "it holds addresses as IDs, and these keys are text; say --format ipv4"
            }
            (Spelling::Text | Spelling::Binary, true) => {
                "it holds text, and these keys are IDs; read them with --format lines, or name another store"
            }
            _ => return self.check_options(recorded, name),
        };
        Err(Error::malformed(name, problem))
    }

    pub fn rewrites(self) -> bool {
        self.ignore_case || self.trim || self.url
    }

    /// Appends `text` to `key` as a job would compare it.
    pub fn normalise(self, text: &[u8], key: &mut Vec<u8>, spare: &mut Vec<u8>) -> Result<()> {
        let (
            start,
            Self {
                ignore_case,
                trim,
                url,
                raw,
                ..
            },
        ) = (key.len(), self);
        key.extend_from_slice(text);
        KeyRules {
            ignore_case,
            trim,
            url,
            raw,
            has_fields: false,
        }
        .apply(key, start, spare, isize::MAX as usize)
        .map_err(|_: KeyFault| {
            let problem = "it is not UTF-8, so its case cannot be ignored";
            Error::malformed(format!("the key {}", quoted(text)), problem)
        })
    }
}

/// How a job's keys become text that is the same whatever format they came from.
#[derive(Clone, Copy, Debug)]
pub struct Flattening {
    pub has_fields: bool,
    pub several: bool,
}

impl Flattening {
    /// One field is its bytes. Several are joined by tabs, as in a list of keys, and a tab or an
    /// escape byte within one is escaped, so that they still never run together.
    #[inline]
    pub fn text<'a>(self, key: &'a [u8], buffer: &'a mut Vec<u8>) -> &'a [u8] {
        let tab = if self.several { b'\t' } else { ESCAPE };
        if !self.has_fields || memchr::memchr3(SEPARATOR, ESCAPE, tab, key).is_none() {
            return key;
        }
        buffer.clear();
        if memchr::memchr2(ESCAPE, tab, key).is_none() {
            buffer.extend(
                key.iter()
                    .map(|&byte| if byte == SEPARATOR { b'\t' } else { byte }),
            );
            return buffer;
        }
        for (index, field) in super::fields_of(key).enumerate() {
            buffer.extend((index > 0).then_some(b'\t'));
            for byte in field {
                match byte {
                    b'\t' if self.several => buffer.extend([ESCAPE, b't']),
                    ESCAPE if self.several => buffer.extend([ESCAPE, ESCAPE]),
                    _ => buffer.push(byte),
                }
            }
        }
        buffer
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::key::KeyBuilder;
    use crate::testing::seeded;

    fn flattened(fields: &[Vec<u8>], several: bool) -> Vec<u8> {
        let rules = KeyRules {
            has_fields: true,
            ..KeyRules::default()
        };
        let mut builder = KeyBuilder::new(rules, 1).unwrap();
        builder.clear(100).unwrap();
        fields
            .iter()
            .for_each(|field| builder.field(field).unwrap());
        builder.end_key();
        let key = builder.keys(b"").get(0).unwrap();
        Flattening {
            has_fields: true,
            several,
        }
        .text(key, &mut Vec::new())
        .into()
    }

    proptest! {
        #![proptest_config(seeded(3000))]

        #[test]
        fn flattened_keys_are_equal_only_if_their_fields_are(
            [a, b] in prop::array::uniform2(prop::collection::vec(
                prop::collection::vec(prop::sample::select(&b"\x01\x02\tt"[..]), 0..3), 1..3)),
        ) {
            prop_assert_eq!(flattened(&a, true) == flattened(&b, true), a == b);
            prop_assert_eq!(&flattened(&a[..1], false), &a[0]);
        }
    }

    #[test]
    fn every_scheme_survives_its_byte() {
        for byte in (0x80..0xC0).chain([0]) {
            assert_eq!(Scheme::to_byte(Scheme::from_byte(byte)), byte);
        }
    }
}
