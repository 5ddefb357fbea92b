//! The key of a JSON record: members found by name or path, as text.

use std::ops::Range;

use fearless_simd::Simd;

use super::syntax::{Fault, Json, unescaped};
use crate::format::scan;
use crate::sys::Scratch;

/// Names that are alike for so many bytes when their case is ignored keep their order.
const MAX_FOLDED: usize = 1024;

/// Where a path leads in one record, if anywhere.
#[derive(Clone, Default)]
pub struct Found {
    pub value: Option<Range<usize>>,
    /// A member with dots in its own name wins over a path through others.
    is_literal: bool,
    /// How much of the path was left after the member that `value` lies in.
    rest_len: usize,
}

/// Checks the object at `at`, looks up each of `paths` in it, and returns where it ends.
#[inline(never)]
pub fn find<S: Simd>(
    json: Json<S>,
    at: usize,
    paths: &[impl AsRef<[u8]>],
    found: &mut [Found],
) -> Result<usize, Fault> {
    json.simd.vectorize(
        #[inline(always)]
        move || {
            json.members(
                at,
                #[inline(always)]
                |name, value| {
                    let name = &json.text[name];
                    for (path, found) in paths.iter().zip(&mut *found) {
                        let path = path.as_ref();
                        // Nearly every name is ruled out by its first byte.
                        if name[1] == path[0] || name[1] == b'\\' {
                            follow(json, name, value.clone(), path, found);
                        }
                    }
                },
            )
        },
    )
}

#[inline(always)]
fn follow<S: Simd>(
    json: Json<S>,
    name: &[u8],
    value: Range<usize>,
    path: &[u8],
    found: &mut Found,
) {
    let bare = &name[1..name.len() - 1];
    let rest = if bare.contains(&b'\\') {
        unescaped(name).try_fold(path, |path, byte| path.strip_prefix(&[byte]))
    } else {
        path.strip_prefix(bare)
    };
    match rest {
        Some([]) => {
            *found = Found {
                value: Some(value),
                is_literal: true,
                rest_len: 0,
            }
        }
        Some([b'.', rest @ ..]) if !found.is_literal && !rest.is_empty() => {
            let value = descend(json, value.start, rest);
            // A later member of the same name replaces the earlier, whatever it holds.
            if value.is_some() || found.rest_len == rest.len() {
                (found.value, found.rest_len) = (value, rest.len());
            }
        }
        _ => {}
    }
}

/// What `path` leads to from the sound value at `at`. An array's elements are numbered from 0.
#[inline(never)]
pub fn descend<S: Simd>(json: Json<S>, at: usize, path: &[u8]) -> Option<Range<usize>> {
    json.simd.vectorize(
        #[inline(always)]
        || match json.byte(at) {
            b'{' => {
                let mut found = [Found::default()];
                find(json, at, &[path], &mut found).ok()?;
                found[0].value.take()
            }
            b'[' => {
                let (number, rest) =
                    path.split_at(memchr::memchr(b'.', path).unwrap_or(path.len()));
                let mut start = json.skip_space(at + 1);
                for _ in 0..str::from_utf8(number).ok()?.parse::<usize>().ok()? {
                    let comma = json.skip_space(json.value(start).ok()?);
                    start = (json.byte(comma) == b',').then(|| json.skip_space(comma + 1))?;
                }
                if rest.len() > 1 {
                    descend(json, start, &rest[1..])
                } else {
                    Some(start..json.value(start).ok()?)
                }
            }
            _ => None,
        },
    )
}

/// Working space for putting an object's members in order.
pub struct Names {
    pub starts: Scratch<u32>,
    /// The key's case will be folded, so it must not decide that order.
    pub ignore_case: bool,
}

/// Appends a sound value's text, which is never longer than the value.
#[inline(always)]
pub fn push_text<S: Simd>(
    json: Json<S>,
    value: Range<usize>,
    names: &mut Names,
    text: &mut Vec<u8>,
) {
    match &json.text[value.clone()] {
        string @ [b'"', inner @ .., _] if scan::find(b'\\', inner).is_some() => {
            text.extend(unescaped(string))
        }
        [b'"', inner @ .., _] => text.extend_from_slice(inner),
        [b'{' | b'[', ..] => _ = push_compact(json, value.start, names, text),
        other => text.extend_from_slice(other),
    }
}

/// Appends the value at `at` without spaces, with members sorted and strings spelt one way.
#[inline(never)]
fn push_compact<S: Simd>(
    json: Json<S>,
    at: usize,
    names: &mut Names,
    text: &mut Vec<u8>,
) -> Result<usize, Fault> {
    json.simd.vectorize(
        #[inline(always)]
        || match json.byte(at) {
            b'{' => {
                let first = names.starts.len();
                let end = json.members(
                    at,
                    #[inline(always)]
                    |name, _| names.starts.push(name.start as u32),
                )?;
                names.starts[first..].sort_unstable_by(|&a, &b| {
                    compare_names(
                        &json.text[a as usize..],
                        &json.text[b as usize..],
                        names.ignore_case,
                    )
                    .then(a.cmp(&b))
                });
                text.push(b'{');
                for index in first..names.starts.len() {
                    if index > first {
                        text.push(b',');
                    }
                    let colon =
                        json.skip_space(push_string(json, names.starts[index] as usize, text)?);
                    text.push(b':');
                    push_member(json, json.skip_space(colon + 1), names, text)?;
                }
                names.starts.truncate(first);
                text.push(b'}');
                Ok(end)
            }
            _ => {
                let mut at = json.skip_space(at + 1);
                text.push(b'[');
                while json.byte(at) != b']' {
                    at = json.skip_space(push_member(json, at, names, text)?);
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
fn push_member<S: Simd>(
    json: Json<S>,
    at: usize,
    names: &mut Names,
    text: &mut Vec<u8>,
) -> Result<usize, Fault> {
    match json.byte(at) {
        b'{' | b'[' => push_compact(json, at, names, text),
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
fn push_range<S>(json: Json<S>, range: Range<usize>, text: &mut Vec<u8>) {
    match json.text[range.start..].first_chunk::<32>() {
        Some(block) if range.len() <= block.len() => {
            let end = text.len() + range.len();
            text.extend_from_slice(block);
            text.truncate(end);
        }
        _ => text.extend_from_slice(&json.text[range]),
    }
}

/// Spells the string at `at` with only the escapes that JSON requires, and returns where it ends.
#[inline(always)]
fn push_string<S: Simd>(json: Json<S>, at: usize, text: &mut Vec<u8>) -> Result<usize, Fault> {
    let mut has_escapes = false;
    let end = json.string_noting_escapes(at, || has_escapes = true)?;
    if has_escapes {
        push_respelt(&json.text[at..end], text)
    } else {
        push_range(json, at..end, text)
    }
    Ok(end)
}

fn push_respelt(string: &[u8], text: &mut Vec<u8>) {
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

/// Orders two texts that start with sound strings by what those stand for.
fn compare_names(a: &[u8], b: &[u8], ignore_case: bool) -> std::cmp::Ordering {
    let fold = |byte: &u8| {
        if ignore_case {
            byte.to_ascii_lowercase()
        } else {
            *byte
        }
    };
    let most = if ignore_case { MAX_FOLDED } else { usize::MAX };
    for (x, y) in a[1..]
        .iter()
        .map(fold)
        .zip(b[1..].iter().map(fold))
        .take(most)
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
        let json = Json {
            simd: fearless_simd::Fallback::new(),
            text,
            end: <[u8]>::len(text),
        };
        unescaped(&text[..json.string(0).unwrap_or(2)])
    };
    let folded = |text| {
        caseless::default_case_fold_str(&String::from_utf8_lossy(&Vec::from_iter(
            string(text).take(MAX_FOLDED),
        )))
    };
    if ignore_case {
        folded(a).cmp(&folded(b))
    } else {
        string(a).cmp(string(b))
    }
}
