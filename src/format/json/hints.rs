//! Advice for a user whose JSON does not have the expected records or fields.

use std::hash::{DefaultHasher, Hasher};
use std::ops::Range;

use fearless_simd::Fallback;

use super::syntax::{JsonText, unescaped};
use crate::error::option_name::RECORDS;
use crate::error::quoted;

const MAX_LISTED_NAMES: usize = 50;

/// The members that `record` has, for the message about a missing key field.
pub fn describe_fields(record: &[u8]) -> String {
    let json = JsonText::portable(record);
    let start = json.skip_space(0);
    let mut names = Vec::new();
    if json.byte(start) == b'{' {
        let _ = json.members(start, |name, _| {
            if names.len() < MAX_LISTED_NAMES {
                names.push(quoted(&record[name.start + 1..name.end - 1]));
            }
        });
    }
    let names = if names.is_empty() {
        "no members".into()
    } else {
        names.join(", ")
    };
    match wrapper_hint(record) {
        Some(hint) => format!("the first has {names}; {hint}"),
        None => format!("the first has {names}"),
    }
}

/// Advice on reading `record`, if it is an object that seems to hold many records.
pub fn wrapper_hint(record: &[u8]) -> Option<String> {
    let json = JsonText::portable(record);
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
        "if the records are in an array within it, say {}",
        RECORDS.set(&path)
    ))
}

/// The length and path of the longest array of objects at most `depth` members below `at`.
fn longest_array(json: JsonText<Fallback>, at: usize, depth: usize) -> Option<(usize, Vec<u8>)> {
    if json.byte(at) != b'{' || depth == 0 {
        return None;
    }
    let mut longest = None;
    let visit = |name: Range<usize>, value: Range<usize>| {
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
fn is_table(json: JsonText<Fallback>, at: usize) -> bool {
    if json.byte(at) != b'{' {
        return false;
    }
    let mut members = 0;
    let mut first_layout = None;
    let mut are_alike = true;
    let mut has_row_numbers = false;
    let visit = |_, value: Range<usize>| {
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
