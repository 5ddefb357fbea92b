//! Recognises the `sep=` line and the `#` comments above a table.

use std::ops::Range;

use crate::format::scan::without_line_end;
use crate::format::table::syntax::SEPARATORS;
use crate::io::input::InputHead;

/// The separator that a first line `sep=X` names, and that line's length.
pub fn declared_separator(text: &[u8]) -> Option<(u8, usize)> {
    let line = lines(text).next()?;
    let content = line.strip_suffix(b"\r").unwrap_or(without_line_end(line));
    let ([b'"', content @ .., b'"'] | content) = content;
    let (&separator, name) = content.split_last()?;
    (name.eq_ignore_ascii_case(b"sep=") && separator.is_ascii()).then_some((separator, line.len()))
}

/// The lines of `text` with their line ends, which are LF, CRLF or CR.
fn lines(mut text: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let end = memchr::memchr2(b'\n', b'\r', text).map_or(text.len(), |at| at + 1);
        let is_crlf = text[..end].ends_with(b"\r") && text.get(end) == Some(&b'\n');
        text.split_off(..end + usize::from(is_crlf))
            .filter(|line| !line.is_empty())
    })
}

/// The range of the last of the `#` lines from `start` on. The rows start where this range ends,
/// even if it is empty.
///
/// Colours, hashtags and order numbers start with `#` too. Such lines are rows and not comments,
/// unless the table `needs_header`, because a header would be above them.
pub fn last_comment(head: &InputHead, start: usize, needs_header: bool) -> Range<usize> {
    let is_value = |line: &[u8]| matches!(line, [b'#', next, ..] if next.is_ascii_alphanumeric());
    let is_comment = |line: &&[u8]| line.starts_with(b"#") || line.trim_ascii().is_empty();
    let all = || lines(&head.bytes[start..]);
    let mut below = all().skip_while(is_comment);
    let first_row = below.next();
    if below.any(is_value) {
        return start..start;
    }
    let width = |line: &[u8]| line.iter().filter(|byte| SEPARATORS.contains(byte)).count();
    let is_row = |line: &[u8]| {
        is_value(line)
            && first_row.map_or(head.is_final(), |row| {
                !needs_header && width(line) >= width(row)
            })
    };
    let mut last = start..start;
    let mut offset = start;
    let mut lines = all().take_while(is_comment).peekable();
    while let Some(line) = lines.next() {
        if is_row(line) && lines.peek().is_some_and(|next| is_row(next)) {
            return offset..offset;
        }
        if line.starts_with(b"#") {
            last = offset..offset + line.len();
        }
        offset += line.len();
    }
    last
}
