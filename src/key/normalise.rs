//! What does not count when fields are compared.

use std::sync::LazyLock;

use caseless::Caseless;

use super::{ESCAPE, KeyFault, url};

/// How far past its room a key can get before that is noticed.
pub const OVERSHOOT: usize = 64;

const BLOCK: usize = 32;

#[derive(Clone, Copy, Debug, Default)]
pub struct KeyRules {
    pub trim: bool,
    pub url: bool,
    pub ignore_case: bool,
    /// Case and white space are ASCII's, and any bytes will do.
    pub raw: bool,
    /// A key may have several fields or none, so its low bytes are escaped.
    pub has_fields: bool,
}

impl KeyRules {
    /// Whether a key can differ from the range of its record that it comes from.
    pub fn rewrites(self) -> bool {
        self.url || self.ignore_case || self.has_fields
    }

    pub fn needs_spare(self) -> bool {
        self.url || (self.ignore_case && !self.raw)
    }

    /// What is left of `text` to compare.
    #[inline(always)]
    pub fn trimmed(self, text: &[u8]) -> std::ops::Range<usize> {
        let is_plain = |byte: Option<&u8>| byte.is_none_or(u8::is_ascii_graphic);
        if !self.trim || (is_plain(text.first()) && is_plain(text.last())) {
            return 0..text.len();
        }
        let (from_start, kept) = match str::from_utf8(text) {
            Ok(text) if !self.raw => (text.trim_start().len(), text.trim().len()),
            _ => (text.trim_ascii_start().len(), text.trim_ascii().len()),
        };
        text.len() - from_start..text.len() - from_start + kept
    }

    /// Normalises the field that `key` has from `start` on, within `room` bytes in all.
    #[inline(always)]
    pub(super) fn apply(
        self,
        key: &mut Vec<u8>,
        start: usize,
        spare: &mut Vec<u8>,
        room: usize,
    ) -> Result<(), KeyFault> {
        if self.trim {
            let kept = self.trimmed(&key[start..]);
            key.truncate(start + kept.end);
            key.drain(start..start + kept.start);
        }
        // Parameters are sorted once folded, and decoding escapes can give more to fold.
        for _ in 0..=u8::from(self.url && self.ignore_case) {
            if self.ignore_case {
                let seen = fold_blocks(
                    key,
                    start,
                    #[inline(always)]
                    |seen, byte| {
                        byte.make_ascii_lowercase();
                        seen | *byte
                    },
                );
                if !seen.is_ascii() && !self.raw {
                    fold_case(key, start, spare, room)?;
                }
            }
            if self.url {
                url::normalise(key, start, spare, room)?;
            }
        }
        if self.has_fields
            && fold_blocks(
                key,
                start,
                #[inline(always)]
                |seen, byte| seen | u8::from(*byte <= ESCAPE),
            ) != [0; BLOCK]
        {
            escape(key, start, room)?;
        }
        Ok(())
    }
}

/// Folds each lane of a field that is padded with spaces to whole vectors, since a scalar loop
/// over its last bytes would take longer than all the rest.
#[inline(always)]
fn fold_blocks(key: &mut Vec<u8>, start: usize, step: impl Fn(u8, &mut u8) -> u8) -> [u8; BLOCK] {
    let (end, mut lanes) = (key.len(), [0; BLOCK]);
    key.extend_from_slice(&[b' '; BLOCK - 1]);
    for block in key[start..].as_chunks_mut::<BLOCK>().0 {
        for (lane, byte) in lanes.iter_mut().zip(block) {
            *lane = step(*lane, byte);
        }
    }
    key.truncate(end);
    lanes
}

/// What each character of two bytes folds to if that has two as well, and else zeros.
static TWO_BYTE_FOLDS: LazyLock<Vec<[u8; 2]>> = LazyLock::new(|| {
    let fold = |character| String::from_iter(std::iter::once(character).default_case_fold());
    ('\0'..'\u{800}')
        .map(|character| fold(character).as_bytes().try_into().unwrap_or_default())
        .collect()
});

#[inline(never)]
fn fold_case(
    key: &mut Vec<u8>,
    start: usize,
    spare: &mut Vec<u8>,
    room: usize,
) -> Result<(), KeyFault> {
    spare.clear();
    spare.extend_from_slice(&key[start..]);
    key.truncate(start);
    let mut rest = &spare[..];
    loop {
        let valid = match str::from_utf8(rest) {
            Ok(text) => return push_folded(text, key, room),
            Err(error) => rest.split_off(..error.valid_up_to()).unwrap_or_default(),
        };
        push_folded(
            str::from_utf8(valid).map_err(|_| KeyFault::NotUtf8)?,
            key,
            room,
        )?;
        // Half a surrogate pair, as JSON has where an emoji was cut, has no case.
        match rest.split_off(..3) {
            _ if key.len() > room => return Err(KeyFault::TooLong),
            Some(half @ [0xED, 0xA0..=0xBF, 0x80..=0xBF]) => key.extend_from_slice(half),
            _ => return Err(KeyFault::NotUtf8),
        }
    }
}

fn push_folded(text: &str, key: &mut Vec<u8>, room: usize) -> Result<(), KeyFault> {
    let two_byte_folds = &*TWO_BYTE_FOLDS;
    for character in text.chars() {
        // Looking a character up is slow, and the scripts from Samaritan to Myanmar and CJK have no case.
        if character.is_ascii() {
            key.push(character as u8);
        } else if let Some(folded @ [1..=255, _]) = two_byte_folds.get(character as usize) {
            key.extend_from_slice(folded);
        } else if matches!(character, '\u{800}'..='\u{109F}' | '\u{2E00}'..='\u{A63F}' | '\u{AC00}'..='\u{D7FF}')
        {
            key.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
        } else {
            for folded in std::iter::once(character).default_case_fold() {
                key.extend_from_slice(folded.encode_utf8(&mut [0; 4]).as_bytes());
            }
        }
        if key.len() > room {
            return Err(KeyFault::TooLong);
        }
    }
    Ok(())
}

#[cold]
fn escape(key: &mut Vec<u8>, start: usize, room: usize) -> Result<(), KeyFault> {
    let old_end = key.len();
    let mut end = old_end + key[start..].iter().filter(|&&byte| byte <= ESCAPE).count();
    if end > room {
        return Err(KeyFault::TooLong);
    }
    key.resize(end, 0);
    for at in (start..old_end).rev() {
        let byte = key[at];
        let escaped = if byte <= ESCAPE {
            &[ESCAPE, ESCAPE + byte][..]
        } else {
            &[byte]
        };
        end -= escaped.len();
        key[end..][..escaped.len()].copy_from_slice(escaped);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_normalised_url_is_its_own_key() {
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
    fn the_shortcuts_fold_every_character_as_the_tables_do() {
        let text: String = ('\0'..=char::MAX).collect();
        let (mut key, rules) = (
            text.clone().into_bytes(),
            KeyRules {
                ignore_case: true,
                ..KeyRules::default()
            },
        );
        rules
            .apply(&mut key, 0, &mut Vec::new(), usize::MAX)
            .unwrap();
        assert!(key == caseless::default_case_fold_str(&text).into_bytes());
    }
}
