//! Checks JSON and finds its parts, without building anything.
//!
//! A parser that builds values takes many times a record's size and rounds its numbers, so it
//! would exceed the memory cap and corrupt 64-bit IDs. Python's `NaN` and `Infinity` are accepted.

use std::ops::Range;

use fearless_simd::{Fallback, Simd, prelude::*, u8x32};

pub const MAX_DEPTH: usize = 512;

/// An error this close to the end of a text may just be a word that is cut off.
pub const LONGEST_WORD: usize = "-Infinity".len();

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum JsonError {
    /// The byte at this offset is not allowed there.
    Unexpected(usize),
    TooDeep,
}

/// The JSON in `text[..end]`. Vector loads may read the bytes after `end`, which are ignored.
#[derive(Clone, Copy)]
pub struct JsonText<'a, S> {
    pub simd: S,
    pub text: &'a [u8],
    pub end: usize,
}

impl<'a> JsonText<'a, Fallback> {
    /// All of `text`, read without vector instructions. For code that is not hot.
    pub fn portable(text: &'a [u8]) -> Self {
        Self {
            simd: Fallback::new(),
            text,
            end: text.len(),
        }
    }
}

impl<S: Simd> JsonText<'_, S> {
    /// The byte at `at`, or 0 past the end.
    #[inline(always)]
    pub fn byte(self, at: usize) -> u8 {
        if at < self.end { self.text[at] } else { 0 }
    }

    #[inline(always)]
    pub fn skip_space(self, mut at: usize) -> usize {
        while matches!(self.byte(at), b' ' | b'\t' | b'\n' | b'\r') {
            at += 1;
        }
        at
    }

    /// Calls `visit` with the quoted name and the value of each member of the object at `at`.
    /// Returns where the object ends.
    #[inline(always)]
    pub fn members(
        self,
        at: usize,
        mut visit: impl FnMut(Range<usize>, Range<usize>),
    ) -> Result<usize, JsonError> {
        let mut at = self.skip_space(at + 1);
        if self.byte(at) == b'}' {
            return Ok(at + 1);
        }
        loop {
            let (name_end, start) = self.name(at)?;
            let end = self.value(start)?;
            visit(at..name_end, start..end);
            at = self.skip_space(end);
            match self.byte(at) {
                b',' => at = self.skip_space(at + 1),
                b'}' => return Ok(at + 1),
                _ => return Err(JsonError::Unexpected(at)),
            }
        }
    }

    /// Where the member name at `at` ends, and where its value starts.
    #[inline(always)]
    pub fn name(self, at: usize) -> Result<(usize, usize), JsonError> {
        if self.byte(at) != b'"' {
            return Err(JsonError::Unexpected(at));
        }
        let end = self.string(at)?;
        let colon = self.skip_space(end);
        if self.byte(colon) == b':' {
            Ok((end, self.skip_space(colon + 1)))
        } else {
            Err(JsonError::Unexpected(colon))
        }
    }

    /// Where the value at `at` ends.
    #[inline(always)]
    pub fn value(self, at: usize) -> Result<usize, JsonError> {
        match self.byte(at) {
            b'{' | b'[' => self.simd.vectorize(
                #[inline(always)]
                || self.nested(at),
            ),
            _ => self.scalar(at),
        }
    }

    /// Where the object or array at `at` ends. A stack of bits takes the place of recursion.
    #[inline(always)]
    fn nested(self, mut at: usize) -> Result<usize, JsonError> {
        let mut is_object = [0u64; MAX_DEPTH / 64];
        let mut depth = 0;
        loop {
            match self.byte(at) {
                open @ (b'{' | b'[') => {
                    let word = is_object.get_mut(depth / 64).ok_or(JsonError::TooDeep)?;
                    *word = *word & !(1 << (depth % 64)) | u64::from(open == b'{') << (depth % 64);
                    depth += 1;
                    at = self.skip_space(at + 1);
                    // In ASCII each closing bracket is two after its opening one.
                    if self.byte(at) != open + 2 {
                        at = if open == b'{' { self.name(at)?.1 } else { at };
                        continue;
                    }
                }
                _ => at = self.scalar(at)?,
            }
            loop {
                at = self.skip_space(at);
                let in_object = is_object[(depth - 1) / 64] >> ((depth - 1) % 64) & 1 == 1;
                match (self.byte(at), in_object) {
                    (b',', true) => at = self.name(self.skip_space(at + 1))?.1,
                    (b',', false) => at = self.skip_space(at + 1),
                    (b'}', true) | (b']', false) if depth == 1 => return Ok(at + 1),
                    (b'}', true) | (b']', false) => {
                        depth -= 1;
                        at += 1;
                        continue;
                    }
                    _ => return Err(JsonError::Unexpected(at)),
                }
                break;
            }
        }
    }

    #[inline(always)]
    fn scalar(self, at: usize) -> Result<usize, JsonError> {
        let word = |word: &[u8]| {
            self.text[at..self.end]
                .starts_with(word)
                .then_some(at + word.len())
        };
        match self.byte(at) {
            b'"' => return self.string(at),
            b't' => word(b"true"),
            b'f' => word(b"false"),
            b'n' => word(b"null"),
            b'N' => word(b"NaN"),
            b'I' => word(b"Infinity"),
            _ => self.number(at).or_else(|| word(b"-Infinity")),
        }
        .ok_or(JsonError::Unexpected(at))
    }

    #[inline(always)]
    fn number(self, at: usize) -> Option<usize> {
        let start = at + usize::from(self.byte(at) == b'-');
        let mut at = if self.byte(start) == b'0' {
            start + 1
        } else {
            self.digits(start)?
        };
        if self.byte(at) == b'.' {
            at = self.digits(at + 1)?;
        }
        if matches!(self.byte(at), b'e' | b'E') {
            at = self.digits(at + 1 + usize::from(matches!(self.byte(at + 1), b'+' | b'-')))?;
        }
        Some(at)
    }

    #[inline(always)]
    fn digits(self, start: usize) -> Option<usize> {
        let mut at = start;
        if let Some(block) = self.text.get(at..).and_then(<[u8]>::first_chunk) {
            let digits = (u8x32::load_array_ref(self.simd, block) - b'0')
                .simd_le(9)
                .to_bitmask();
            at = (at + digits.trailing_ones() as usize).min(self.end);
        }
        while self.byte(at).is_ascii_digit() {
            at += 1;
        }
        (at > start).then_some(at)
    }

    /// Where the string that opens at `at` ends.
    #[inline(always)]
    pub fn string(self, at: usize) -> Result<usize, JsonError> {
        self.string_noting_escapes(at, || ())
    }

    #[inline(always)]
    pub fn string_noting_escapes(
        self,
        mut at: usize,
        mut on_escape: impl FnMut(),
    ) -> Result<usize, JsonError> {
        at += 1;
        // Blocks start at fixed steps regardless of escapes, so that no load waits for another.
        let mut start = at;
        loop {
            let (mut special, len) = match self.text.get(start..).and_then(<[u8]>::first_chunk) {
                Some(block) => {
                    let block = u8x32::load_array_ref(self.simd, block);
                    let special = block.simd_eq(b'"') | block.simd_eq(b'\\') | block.simd_le(0x1F);
                    (special.to_bitmask(), 32)
                }
                None => (1, 1),
            };
            while special != 0 {
                let found = start + special.trailing_zeros() as usize;
                special &= special - 1;
                match self.byte(found) {
                    _ if found < at => {}
                    b'"' => return Ok(found + 1),
                    b'\\' => {
                        on_escape();
                        at = self.escape(found)?;
                    }
                    0..0x20 => return Err(JsonError::Unexpected(found.min(self.end))),
                    _ => {}
                }
            }
            start += len;
        }
    }

    /// Where the escape at `at` ends.
    #[inline(always)]
    fn escape(self, at: usize) -> Result<usize, JsonError> {
        match self.byte(at + 1) {
            b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't' => Ok(at + 2),
            b'u' if (2..6).all(|digit| self.byte(at + digit).is_ascii_hexdigit()) => Ok(at + 6),
            _ => Err(JsonError::Unexpected(at)),
        }
    }
}

/// What is left of `path` after the member `name`, which is still in its quotes.
#[inline(always)]
pub fn strip_name<'p>(path: &'p [u8], name: &[u8]) -> Option<&'p [u8]> {
    let bare = &name[1..name.len() - 1];
    if bare.contains(&b'\\') {
        unescaped(name).try_fold(path, |path, byte| path.strip_prefix(&[byte]))
    } else {
        path.strip_prefix(bare)
    }
}

/// The decoded bytes of a valid string, given with its quotes. A lone surrogate is encoded like a
/// character, so that different lone surrogates stay different.
pub fn unescaped(string: &[u8]) -> impl Iterator<Item = u8> {
    let mut rest = &string[1..string.len() - 1];
    let unit = |escape: &[u8]| {
        escape.get(2..6)?.iter().try_fold(0, |unit, &digit| {
            Some(unit * 16 + char::from(digit).to_digit(16)?)
        })
    };
    let next = move || {
        let (code, len) = match *rest {
            [b'\\', b'u', ..] => {
                let first = unit(rest)?;
                let second = if rest[6..].starts_with(b"\\u") {
                    unit(&rest[6..])
                } else {
                    None
                };
                match (first, second) {
                    (high @ 0xD800..0xDC00, Some(low @ 0xDC00..0xE000)) => {
                        (0x10000 + ((high - 0xD800) << 10) + low - 0xDC00, 12)
                    }
                    _ => (first, 6),
                }
            }
            [b'\\', letter, ..] => {
                let index = b"bfnrt".iter().position(|&named| named == letter);
                let byte = index.map_or(letter, |index| b"\x08\x0C\n\r\t"[index]);
                (byte.into(), 2)
            }
            _ => {
                return rest
                    .split_off_first()
                    .map(|&byte| [byte, 0, 0, 0].into_iter().take(1));
            }
        };
        rest = &rest[len..];
        // These bytes encode a lone surrogate. A character overwrites them.
        let mut bytes = [
            0xED,
            0x80 | (code >> 6 & 0x3F) as u8,
            0x80 | (code & 0x3F) as u8,
            0,
        ];
        let len =
            char::from_u32(code).map_or(3, |character| character.encode_utf8(&mut bytes).len());
        Some(bytes.into_iter().take(len))
    };
    std::iter::from_fn(next).flatten()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::sys::vectorized;
    use crate::testing::seeded;

    fn is_valid(text: &[u8]) -> bool {
        vectorized!(simd => {
            let json = JsonText { simd, text, end: text.len() };
            json.value(json.skip_space(0)).is_ok_and(|end| json.skip_space(end) == text.len())
        })
    }

    proptest! {
        #![proptest_config(seeded(5000))]

        #[test]
        fn agrees_with_serde_on_damaged_documents(
            at in 0..130usize,
            cut in 0..3usize,
            insert in r#"[\[\]{}",:\\0-9eu. -]{0,2}"#,
        ) {
            let mut text = Vec::from(concat!(
                r#"{"a": [1, -0.5e+3, true, {}, [], null], "#,
                r#""a long name with \"quotes\" and \u00e9": {"b": [{"c": ""}, false]}, "#,
                r#""d": 12345678901234567890}"#,
            ));
            text.splice(at..at + cut, insert.bytes());
            let expected = serde_json::from_slice::<&serde_json::value::RawValue>(&text).is_ok();
            prop_assert_eq!(is_valid(&text), expected);
        }

        #[test]
        fn strings_decode_as_in_serde(
            string in r#""(\\u00[0-9a-f]{2}|\\ud83d\\ude0[0-9]|\\u4e2D|\\["\\/bfnrt]|[a-zé]){0,20}""#,
        ) {
            let expected: String = serde_json::from_str(&string).unwrap();
            prop_assert!(unescaped(string.as_bytes()).eq(expected.bytes()));
        }
    }

    #[test]
    fn depth_is_limited() {
        let nested = |depth| [b"[".repeat(depth), b"]".repeat(depth)].concat();
        assert!(is_valid(&nested(MAX_DEPTH)) && !is_valid(&nested(MAX_DEPTH + 1)));
    }
}
