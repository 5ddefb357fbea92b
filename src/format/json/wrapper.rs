//! An object around the array of records, as in the answer of a web service.

use std::hash::{DefaultHasher, Hasher};
use std::sync::{Arc, OnceLock};

use fearless_simd::Fallback;

use super::syntax::{Fault, Json, unescaped};
use crate::error::quoted;
use crate::memory::KIB;

const MAX_AFTER: usize = 256 * KIB;

/// Stands for the start of an object that is open at the array.
const OPENING: &[u8] = br#"{"":"#;

/// The text on either side of the array.
#[derive(Clone, Debug, PartialEq)]
pub struct Wrapper {
    before: Arc<[u8]>,
    /// The name of each member that is open at the array, from the outside in.
    names: Vec<Vec<u8>>,
    /// Known once the input has been read to its end, if it is to be written.
    after: Option<Arc<OnceLock<Vec<u8>>>>,
}

/// Why a text does not lead to the array.
pub enum NotFound {
    /// It may, further on.
    Yet,
    Never,
}

impl Wrapper {
    /// Follows a dotted `path` through the objects that `text` starts with.
    pub fn find(text: &[u8], path: &str) -> Result<Self, NotFound> {
        let json = Json {
            simd: Fallback::new(),
            text,
            end: text.len(),
        };
        // A word or an escape that is cut off shows as a fault at its start.
        let fault_at = |at: usize| {
            if at + "-Infinity".len() >= text.len() {
                NotFound::Yet
            } else {
                NotFound::Never
            }
        };
        let stopped = |fault| {
            if let Fault::Unexpected(at) = fault {
                fault_at(at)
            } else {
                NotFound::Never
            }
        };
        let (mut path, mut at, mut names) = (path.as_bytes(), json.skip_space(0), Vec::new());
        if json.byte(at) != b'{' {
            return Err(fault_at(at));
        }
        loop {
            let name_start = json.skip_space(at + 1);
            let (name_end, value) = json.name(name_start).map_err(stopped)?;
            let rest = unescaped(&text[name_start..name_end])
                .try_fold(path, |path, byte| path.strip_prefix(&[byte]));
            match (rest, json.byte(value)) {
                (Some([]), b'[') => {
                    names.push(path.into());
                    return Ok(Self {
                        before: text[..value].into(),
                        names,
                        after: Some(Arc::default()),
                    });
                }
                (Some([b'.', rest @ ..]), b'{') => {
                    names.push(path[..path.len() - rest.len() - 1].into());
                    (path, at) = (rest, value);
                }
                _ => {
                    at = json.skip_space(json.value(value).map_err(stopped)?);
                    if json.byte(at) != b',' {
                        return Err(fault_at(at));
                    }
                }
            }
        }
    }

    pub fn before(&self) -> &[u8] {
        &self.before
    }

    pub fn after(&self) -> &[u8] {
        self.after
            .as_ref()
            .and_then(|after| after.get())
            .map_or(&[], Vec::as_slice)
    }

    /// Frees the text of a wrapper that will not be written.
    pub fn forget_text(&mut self) {
        (self.before, self.after) = (Arc::new([]), None);
    }

    /// Takes the text that follows the array. Returns whether it properly ends the wrapper,
    /// without a second member of a name in the path, which other readers would take instead.
    #[cold]
    pub fn close(&self, after: &[u8]) -> bool {
        if after.len() > MAX_AFTER {
            return false;
        }
        let text = [&OPENING.repeat(self.names.len()), &b"[]"[..], after].concat();
        let json = Json {
            simd: Fallback::new(),
            text: &text,
            end: text.len(),
        };
        if let Some(kept) = &self.after {
            kept.get_or_init(|| after.into());
        }
        let is_unique = |(depth, name): (usize, &Vec<u8>)| {
            let mut is_repeated = false;
            let _ = json.members(depth * OPENING.len(), |other, _| {
                is_repeated |= unescaped(&text[other]).eq(name.iter().copied())
            });
            !is_repeated
        };
        json.value(0)
            .is_ok_and(|end| json.skip_space(end) == text.len())
            && self.names.iter().enumerate().all(is_unique)
    }
}

/// Advice on reading `record`, if it is an object that seems to hold many records.
pub fn wrapper_hint(record: &[u8]) -> Option<String> {
    let json = Json {
        simd: Fallback::new(),
        text: record,
        end: record.len(),
    };
    let start = json.skip_space(0);
    let Some((_, path)) = longest_array(json, start, 3) else {
        let hint =
            "if it is a table, save it as an array of objects (in pandas, with orient=\"records\")";
        return is_table(json, start).then(|| hint.into());
    };
    let is_plain = path
        .iter()
        .all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(byte));
    let path = if is_plain {
        String::from_utf8_lossy(&path).into()
    } else {
        quoted(&path)
    };
    Some(format!(
        "if the records are in an array within it, say --records {path}"
    ))
}

/// The length and path of the longest array of objects at most `depth` members below `at`.
fn longest_array(json: Json<Fallback>, at: usize, depth: usize) -> Option<(usize, Vec<u8>)> {
    if json.byte(at) != b'{' || depth == 0 {
        return None;
    }
    let mut longest = None;
    let visit = |name: std::ops::Range<usize>, value: std::ops::Range<usize>| {
        let name = || Vec::from_iter(unescaped(&json.text[name.clone()]).take(200));
        let found = if json.byte(value.start) == b'['
            && json.byte(json.skip_space(value.start + 1)) == b'{'
        {
            Some((value.len(), name()))
        } else {
            longest_array(json, value.start, depth - 1)
                .map(|(len, rest)| (len, [name(), b".".into(), rest].concat()))
        };
        longest = longest.take().max(found);
    };
    json.members(at, visit).ok()?;
    longest
}

/// Whether the value at `at` is a whole table in one object, as pandas writes by default: its
/// members are all arrays, or all objects with the same members.
fn is_table(json: Json<Fallback>, at: usize) -> bool {
    if json.byte(at) != b'{' {
        return false;
    }
    let (mut members, mut first_layout, mut are_alike) = (0, None, true);
    let mut has_row_numbers = false;
    let visit = |_, value: std::ops::Range<usize>| {
        // The names are hashed, since a list of them could be as large as the record.
        let mut names = DefaultHasher::new();
        let kind = json.byte(value.start);
        if kind == b'{' {
            let _ = json.members(value.start, |name, _| names.write(&json.text[name]));
            has_row_numbers |= json.text[json.skip_space(value.start + 1)..].starts_with(b"\"0\"");
        }
        let layout = (kind, names.finish());
        are_alike &= b"{[".contains(&kind) && *first_layout.get_or_insert(layout) == layout;
        members += 1;
    };
    json.members(at, visit).is_ok() && are_alike && (members > 1 || has_row_numbers)
}
