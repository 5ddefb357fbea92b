//! Normalises a key's field: trims white space, folds case and rewrites URLs.

use std::ops::Range;
use std::sync::LazyLock;

use caseless::Caseless;

use super::encoding::{ESCAPE, escape};
use super::fault::KeyFault;
use super::url;

/// How many bytes a key may grow past its limit before the limit is checked.
pub const MAX_OVERSHOOT: usize = 64;

/// The number of bytes that [`reduce_lanes`] handles at once.
const LANES: usize = 32;

#[derive(Clone, Copy, Debug, Default)]
pub struct KeyRules {
    pub trim: bool,
    pub url: bool,
    pub ignore_case: bool,
    /// Only ASCII letters are folded and ASCII white space trimmed, so keys need not be UTF-8.
    pub raw: bool,
    /// A key may have several fields or none, so bytes 0 to 2 in a field are escaped.
    pub has_fields: bool,
}

impl KeyRules {
    /// Whether keys must be copied and changed, rather than borrowed from their records.
    pub fn rewrites(self) -> bool {
        self.url || self.ignore_case || self.has_fields
    }

    /// Whether normalising needs a second buffer.
    pub fn needs_spare(self) -> bool {
        self.url || (self.ignore_case && !self.raw)
    }

    /// The range of `text` that is left after trimming.
    #[inline(always)]
    pub fn trimmed(self, text: &[u8]) -> Range<usize> {
        let is_plain = |byte: Option<&u8>| byte.is_none_or(u8::is_ascii_graphic);
        if !self.trim || (is_plain(text.first()) && is_plain(text.last())) {
            return 0..text.len();
        }
        let (len_from_start, kept_len) = match str::from_utf8(text) {
            Ok(text) if !self.raw => (text.trim_start().len(), text.trim().len()),
            _ => (text.trim_ascii_start().len(), text.trim_ascii().len()),
        };
        let start = text.len() - len_from_start;
        start..start + kept_len
    }

    /// Normalises the field `key[start..]` in place. `key` may grow to `max_len` bytes.
    #[inline(always)]
    pub(super) fn apply(
        self,
        key: &mut Vec<u8>,
        start: usize,
        spare: &mut Vec<u8>,
        max_len: usize,
    ) -> Result<(), KeyFault> {
        if self.trim {
            let kept = self.trimmed(&key[start..]);
            key.truncate(start + kept.end);
            key.drain(start..start + kept.start);
        }
        // A URL's parameters must be folded before they are sorted, but decoding its escapes can
        // give more letters to fold. So the two options together take a second pass.
        let passes = 1 + u8::from(self.url && self.ignore_case);
        for _ in 0..passes {
            if self.ignore_case {
                let bits = reduce_lanes(
                    key,
                    start,
                    #[inline(always)]
                    |bits, byte| {
                        byte.make_ascii_lowercase();
                        bits | *byte
                    },
                );
                if !bits.is_ascii() && !self.raw {
                    fold_case(key, start, spare, max_len)?;
                }
            }
            if self.url {
                url::normalise(key, start, spare, max_len)?;
            }
        }
        if self.has_fields {
            let needs_escape = reduce_lanes(
                key,
                start,
                #[inline(always)]
                |found, byte| found | u8::from(*byte <= ESCAPE),
            );
            if needs_escape != [0; LANES] {
                escape(key, start, max_len)?;
            }
        }
        Ok(())
    }
}

/// Runs `step` over the bytes of `key[start..]`, with one accumulator for each vector lane.
///
/// The field is padded with spaces to whole vectors, since a scalar loop over its last bytes would
/// take longer than all the rest.
#[inline(always)]
fn reduce_lanes(key: &mut Vec<u8>, start: usize, step: impl Fn(u8, &mut u8) -> u8) -> [u8; LANES] {
    let end = key.len();
    let mut lanes = [0; LANES];
    key.extend_from_slice(&[b' '; LANES - 1]);
    for block in key[start..].as_chunks_mut::<LANES>().0 {
        for (lane, byte) in lanes.iter_mut().zip(block) {
            *lane = step(*lane, byte);
        }
    }
    key.truncate(end);
    lanes
}

/// For each character below U+0800: its case folding if that is two bytes of UTF-8, or else zeros.
static TWO_BYTE_FOLDS: LazyLock<Vec<[u8; 2]>> = LazyLock::new(|| {
    let fold = |character| String::from_iter(std::iter::once(character).default_case_fold());
    ('\0'..'\u{800}')
        .map(|character| fold(character).as_bytes().try_into().unwrap_or_default())
        .collect()
});

/// Applies Unicode case folding to `key[start..]`, whose ASCII letters are lower case already.
#[inline(never)]
fn fold_case(
    key: &mut Vec<u8>,
    start: usize,
    spare: &mut Vec<u8>,
    max_len: usize,
) -> Result<(), KeyFault> {
    spare.clear();
    spare.extend_from_slice(&key[start..]);
    key.truncate(start);
    let mut rest = &spare[..];
    loop {
        let valid = match str::from_utf8(rest) {
            Ok(text) => return push_folded(text, key, max_len),
            Err(error) => rest.split_off(..error.valid_up_to()).unwrap_or_default(),
        };
        let valid = str::from_utf8(valid).map_err(|_| KeyFault::NotUtf8)?;
        push_folded(valid, key, max_len)?;
        if key.len() > max_len {
            return Err(KeyFault::TooLong);
        }
        // JSON has a lone surrogate where an emoji was cut in half. It has no case, so keep it.
        match rest.split_off(..3) {
            Some(surrogate @ [0xED, 0xA0..=0xBF, 0x80..=0xBF]) => key.extend_from_slice(surrogate),
            _ => return Err(KeyFault::NotUtf8),
        }
    }
}

fn push_folded(text: &str, key: &mut Vec<u8>, max_len: usize) -> Result<(), KeyFault> {
    let two_byte_folds = &*TWO_BYTE_FOLDS;
    for character in text.chars() {
        // The full Unicode look-up is slow, so it comes last.
        if character.is_ascii() {
            key.push(character as u8);
        } else if let Some(folded @ [1..=255, _]) = two_byte_folds.get(character as usize) {
            key.extend_from_slice(folded);
        } else if is_in_caseless_script(character) {
            key.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
        } else {
            for folded in std::iter::once(character).default_case_fold() {
                key.extend_from_slice(folded.encode_utf8(&mut [0; 4]).as_bytes());
            }
        }
        if key.len() > max_len {
            return Err(KeyFault::TooLong);
        }
    }
    Ok(())
}

/// The scripts from Samaritan to Myanmar, and those of Chinese, Japanese and Korean, have no case.
#[inline(always)]
fn is_in_caseless_script(character: char) -> bool {
    matches!(
        character,
        '\u{800}'..='\u{109F}' | '\u{2E00}'..='\u{A63F}' | '\u{AC00}'..='\u{D7FF}'
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn normalising_a_url_twice_changes_nothing() {
        let rules = KeyRules {
            ignore_case: true,
            url: true,
            trim: true,
            ..KeyRules::default()
        };
        for (url, expected) in [
            ("HTTP://h/?B=1&%41=2", "http://h/?a=2&b=1"),
            (" http://h/%20x%C2%A0 ", "http://h/ x%C2%A0"),
        ] {
            let mut key = url.as_bytes().to_vec();
            for _ in 0..2 {
                rules
                    .apply(&mut key, 0, &mut Vec::new(), usize::MAX)
                    .unwrap();
                assert_eq!(str::from_utf8(&key).unwrap(), expected);
            }
        }
    }

    #[test]
    fn the_fast_paths_agree_with_unicode_case_folding() {
        let text: String = ('\0'..=char::MAX).collect();
        let mut key = text.clone().into_bytes();
        let rules = KeyRules {
            ignore_case: true,
            ..KeyRules::default()
        };
        rules
            .apply(&mut key, 0, &mut Vec::new(), usize::MAX)
            .unwrap();
        assert!(key == caseless::default_case_fold_str(&text).into_bytes());
    }
}
