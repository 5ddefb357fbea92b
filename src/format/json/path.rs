//! Looks up a key field in a JSON record, by a member's name or by a dotted path.

use std::ops::Range;

use fearless_simd::Simd;

use super::syntax::{JsonError, JsonText, strip_name};

/// Where a path leads in one record, if anywhere.
#[derive(Clone, Default)]
pub struct PathMatch {
    pub value: Option<Range<usize>>,
    /// A member with dots in its own name wins over a path through nested members.
    is_literal: bool,
    /// The length of the rest of the path, after the name of the member that contains `value`.
    rest_len: usize,
}

/// Checks the object at `at`, looks up each of `paths` in it, and returns where it ends.
#[inline(never)]
pub fn find<S: Simd>(
    json: JsonText<S>,
    at: usize,
    paths: &[impl AsRef<[u8]>],
    matches: &mut [PathMatch],
) -> Result<usize, JsonError> {
    json.simd.vectorize(
        #[inline(always)]
        move || {
            json.members(
                at,
                #[inline(always)]
                |name, value| {
                    let name = &json.text[name];
                    for (path, matched) in paths.iter().zip(&mut *matches) {
                        let path = path.as_ref();
                        // Nearly every name is ruled out by its first byte.
                        if name[1] == path[0] || name[1] == b'\\' {
                            follow(json, name, value.clone(), path, matched);
                        }
                    }
                },
            )
        },
    )
}

/// Updates `matched` if `path` starts with the member `name`, which is still in its quotes.
#[inline(always)]
fn follow<S: Simd>(
    json: JsonText<S>,
    name: &[u8],
    value: Range<usize>,
    path: &[u8],
    matched: &mut PathMatch,
) {
    match strip_name(path, name) {
        Some([]) => {
            *matched = PathMatch {
                value: Some(value),
                is_literal: true,
                rest_len: 0,
            }
        }
        Some([b'.', rest @ ..]) if !matched.is_literal && !rest.is_empty() => {
            let value = descend(json, value.start, rest);
            // A later member of the same name replaces the earlier one, whatever it holds.
            if value.is_some() || matched.rest_len == rest.len() {
                matched.value = value;
                matched.rest_len = rest.len();
            }
        }
        _ => {}
    }
}

/// Follows `path` from the valid value at `at`. An array's elements are numbered from 0.
#[inline(never)]
pub fn descend<S: Simd>(json: JsonText<S>, at: usize, path: &[u8]) -> Option<Range<usize>> {
    json.simd.vectorize(
        #[inline(always)]
        || match json.byte(at) {
            b'{' => {
                let mut matched = [PathMatch::default()];
                find(json, at, &[path], &mut matched).ok()?;
                matched[0].value.take()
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
