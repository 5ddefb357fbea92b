//! How the records are arranged in a JSON file.

use super::syntax::{JsonError, JsonText, LONGEST_WORD};
use crate::io::input::InputHead;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum JsonLayout {
    /// One value on each line.
    Lines,
    /// Objects or arrays one after another, each on any number of lines.
    Values,
    /// The elements of an array. Each chunk starts with the array's `[`, or with a comma between
    /// two elements.
    Array,
}

/// Whether the objects that `text` starts with are `Lines` or `Values`. Returns `None` if more of
/// the input is needed.
///
/// A malformed line proves nothing, since JSON Lines may have lines that are to be rejected.
pub fn layout_of_objects(text: &[u8], head: &InputHead) -> Option<JsonLayout> {
    let json = JsonText::portable(text);
    let mut start = 0;
    let mut has_whole_line = false;
    while let Ok(end) = json.value(start) {
        let next = json.skip_space(end);
        let ends_line = text[end..next].contains(&b'\n') || (next == text.len() && head.at_end);
        if text[start..end].contains(&b'\n') || (!ends_line && json.byte(next) == b'{') {
            return Some(JsonLayout::Values);
        }
        has_whole_line |= ends_line;
        start = next;
    }
    let is_first_line_malformed = match json.value(0) {
        Err(JsonError::Unexpected(at)) => at + LONGEST_WORD < text.len() && text.contains(&b'\n'),
        _ => head.at_end,
    };
    let is_pretty = text.starts_with(b"{\n") || text.starts_with(b"{\r\n");
    if has_whole_line || (is_first_line_malformed && !is_pretty) {
        Some(JsonLayout::Lines)
    } else {
        // This layout reads lines too, only more slowly.
        (head.has_more || head.at_end || is_pretty).then_some(JsonLayout::Values)
    }
}
