//! Turns a JSON value into the text of a key, so that equal values get equal text.

use std::cmp::Ordering;
use std::ops::Range;

use fearless_simd::Simd;

use super::syntax::{JsonError, JsonText, unescaped};
use crate::format::scan;
use crate::sys::Scratch;

/// When case is ignored, only this many bytes of two names are compared. Names that tie keep their
/// order.
const MAX_FOLDED_LEN: usize = 1024;

/// Working space for putting an object's members in order.
pub struct MemberSorter {
    /// A stack with the offset of each member name of the objects being written.
    pub starts: Scratch<u32>,
    /// The key's case will be folded, so case must not affect the order.
    pub ignore_case: bool,
}

/// Appends the key text of a valid value. The text is never longer than the value.
#[inline(always)]
pub fn push_text<S: Simd>(
    json: JsonText<S>,
    value: Range<usize>,
    sorter: &mut MemberSorter,
    text: &mut Vec<u8>,
) {
    match &json.text[value.clone()] {
        string @ [b'"', inner @ .., _] if scan::find(b'\\', inner).is_some() => {
            text.extend(unescaped(string))
        }
        [b'"', inner @ .., _] => text.extend_from_slice(inner),
        [b'{' | b'[', ..] => _ = push_compact(json, value.start, sorter, text),
        other => text.extend_from_slice(other),
    }
}

/// Appends the object or array at `at` without spaces, with its members sorted and its strings in
/// canonical form. Returns where the value ends.
#[inline(never)]
fn push_compact<S: Simd>(
    json: JsonText<S>,
    at: usize,
    sorter: &mut MemberSorter,
    text: &mut Vec<u8>,
) -> Result<usize, JsonError> {
    json.simd.vectorize(
        #[inline(always)]
        || match json.byte(at) {
            b'{' => {
                let first = sorter.starts.len();
                let end = json.members(
                    at,
                    #[inline(always)]
                    |name, _| sorter.starts.push(name.start as u32),
                )?;
                sorter.starts[first..].sort_unstable_by(|&a, &b| {
                    compare_names(
                        &json.text[a as usize..],
                        &json.text[b as usize..],
                        sorter.ignore_case,
                    )
                    .then(a.cmp(&b))
                });
                text.push(b'{');
                for index in first..sorter.starts.len() {
                    if index > first {
                        text.push(b',');
                    }
                    let colon =
                        json.skip_space(push_string(json, sorter.starts[index] as usize, text)?);
                    text.push(b':');
                    push_nested(json, json.skip_space(colon + 1), sorter, text)?;
                }
                sorter.starts.truncate(first);
                text.push(b'}');
                Ok(end)
            }
            _ => {
                let mut at = json.skip_space(at + 1);
                text.push(b'[');
                while json.byte(at) != b']' {
                    at = json.skip_space(push_nested(json, at, sorter, text)?);
                    if json.byte(at) == b',' {
                        text.push(b',');
                        at = json.skip_space(at + 1);
                    }
                }
                text.push(b']');
                Ok(at + 1)
            }
        },
    )
}

#[inline(always)]
fn push_nested<S: Simd>(
    json: JsonText<S>,
    at: usize,
    sorter: &mut MemberSorter,
    text: &mut Vec<u8>,
) -> Result<usize, JsonError> {
    match json.byte(at) {
        b'{' | b'[' => push_compact(json, at, sorter, text),
        b'"' => push_string(json, at, text),
        _ => {
            let end = json.value(at)?;
            push_range(json, at..end, text);
            Ok(end)
        }
    }
}

/// Most parts are short, and a copy of fixed length needs no call.
#[inline(always)]
fn push_range<S>(json: JsonText<S>, range: Range<usize>, text: &mut Vec<u8>) {
    match json.text[range.start..].first_chunk::<32>() {
        Some(block) if range.len() <= block.len() => {
            let end = text.len() + range.len();
            text.extend_from_slice(block);
            text.truncate(end);
        }
        _ => text.extend_from_slice(&json.text[range]),
    }
}

/// Appends the string at `at` with only the escapes that JSON requires, and returns where it ends.
#[inline(always)]
fn push_string<S: Simd>(
    json: JsonText<S>,
    at: usize,
    text: &mut Vec<u8>,
) -> Result<usize, JsonError> {
    let mut has_escapes = false;
    let end = json.string_noting_escapes(at, || has_escapes = true)?;
    if has_escapes {
        push_reescaped(&json.text[at..end], text)
    } else {
        push_range(json, at..end, text)
    }
    Ok(end)
}

fn push_reescaped(string: &[u8], text: &mut Vec<u8>) {
    text.push(b'"');
    for byte in unescaped(string) {
        match b"\"\\\x08\x0C\n\r\t"
            .iter()
            .position(|&named| named == byte)
        {
            Some(index) => text.extend([b'\\', b"\"\\bfnrt"[index]]),
            None if byte < 0x20 => text.extend(format!("\\u{byte:04x}").bytes()),
            None => text.push(byte),
        }
    }
    text.push(b'"');
}

/// Compares the decoded values of the valid strings that `a` and `b` start with.
fn compare_names(a: &[u8], b: &[u8], ignore_case: bool) -> Ordering {
    let fold = |byte: &u8| {
        if ignore_case {
            byte.to_ascii_lowercase()
        } else {
            *byte
        }
    };
    let max_len = if ignore_case {
        MAX_FOLDED_LEN
    } else {
        usize::MAX
    };
    // The fast path compares raw bytes, until it meets one that needs decoding or folding.
    for (x, y) in a[1..]
        .iter()
        .map(fold)
        .zip(b[1..].iter().map(fold))
        .take(max_len)
    {
        match (x, y) {
            (0x80.., _) | (_, 0x80..) if ignore_case => break,
            (b'\\', _) | (_, b'\\') => break,
            (b'"', _) | (_, b'"') => return (x != b'"').cmp(&(y != b'"')),
            _ if x != y => return x.cmp(&y),
            _ => {}
        }
    }
    let string = |text| {
        let json = JsonText::portable(text);
        unescaped(&text[..json.string(0).unwrap_or(2)])
    };
    let folded = |text| {
        let prefix: Vec<u8> = string(text).take(MAX_FOLDED_LEN).collect();
        caseless::default_case_fold_str(&String::from_utf8_lossy(&prefix))
    };
    if ignore_case {
        folded(a).cmp(&folded(b))
    } else {
        string(a).cmp(string(b))
    }
}
