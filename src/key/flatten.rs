//! Turns encoded keys into text that is the same whatever format the keys came from.

use super::encoding::{ESCAPE, SEPARATOR, fields_of, is_keyless};

/// How a job's keys are converted for a store or a filter.
#[derive(Clone, Copy, Debug)]
pub struct Flattening {
    /// Keys are encoded as fields. Other keys are left as they are.
    pub has_fields: bool,
    /// A key has more than one field.
    pub several: bool,
}

impl Flattening {
    /// Whether `key` stands for a record without a key. Only keys of fields can.
    #[inline(always)]
    pub fn is_keyless(self, key: &[u8]) -> bool {
        self.has_fields && is_keyless(key)
    }

    /// No less than the length of [`text`](Self::text), which has two bytes for a tab in a field.
    pub fn max_len(self, key: &[u8]) -> usize {
        let tabs = if self.several {
            memchr::memchr_iter(b'\t', key).count()
        } else {
            0
        };
        key.len() + tabs
    }

    /// A single field becomes its own bytes. Several fields are joined by tabs, as in a list of
    /// keys. Tabs and escape bytes within them are escaped, so that different keys stay different.
    #[inline]
    pub fn text<'a>(self, key: &'a [u8], buffer: &'a mut Vec<u8>) -> &'a [u8] {
        // A tab in a single field needs no escape, so search for `ESCAPE` twice instead.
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
        for (index, field) in fields_of(key).enumerate() {
            if index > 0 {
                buffer.push(b'\t');
            }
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
    use crate::key::builder::KeyBuilder;
    use crate::key::normalise::KeyRules;
    use crate::testing::seeded;

    fn flattened(fields: &[Vec<u8>], several: bool) -> Vec<u8> {
        let rules = KeyRules {
            has_fields: true,
            ..KeyRules::default()
        };
        let mut builder = KeyBuilder::new(rules, 1).unwrap();
        builder.clear(100).unwrap();
        for field in fields {
            builder.field(field).unwrap();
        }
        builder.end_key();
        let key = builder.keys(b"").get(0).unwrap();
        let flattening = Flattening {
            has_fields: true,
            several,
        };
        flattening.text(key, &mut Vec::new()).into()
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
}
