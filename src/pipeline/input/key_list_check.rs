//! Refuses a table or JSON that is about to be read as a list of keys, and so would match nothing.
//!
//! A byte only counts as evidence if none of the input's keys has it.

use super::key_sample::KeySample;
use crate::error::option_name::{OTHER_FORMAT, OTHER_KEYS};
use crate::error::{InputErrorKind, Result, quoted};
use crate::format::LineKey;
use crate::format::table::{SEPARATORS, declared_separator};
use crate::io::input::InputHead;

const LINES_EXAMINED: usize = 20;

/// Checks a list whose lines are to be compared with `input_keys`.
pub fn check_is_key_list(
    head: &InputHead,
    line_key: &LineKey,
    input_keys: &KeySample,
) -> Result<()> {
    let list = KeyListSample {
        lines: first_lines(head),
        input_keys,
    };
    let as_csv = OTHER_FORMAT.set("csv");
    let finding = if list.looks_like_json() {
        let as_json = OTHER_FORMAT.set("json");
        format!("JSON; say {as_json}, and any member that holds the key with {OTHER_KEYS}")
    } else if let Some(separator) = list.column_separator(line_key) {
        let advice = if separator == b' ' {
            format!("the key's field with {OTHER_KEYS}")
        } else {
            format!("{as_csv} and the key's column with {OTHER_KEYS}")
        };
        format!(
            "a table, with {} between its columns; say {advice}",
            quoted(&[separator])
        )
    } else if list.most_lines_start_with(b"\"") {
        format!("a column of quoted values; say {as_csv}")
    } else {
        return Ok(());
    };
    let as_lines = OTHER_FORMAT.set("lines");
    let problem = format!("it looks like {finding}, or {as_lines} if each line is a key");
    Err(InputErrorKind::Ambiguous.at(head.name, problem))
}

/// Checks a list of keys that have several fields.
pub fn check_has_tabs(head: &InputHead) -> Result<()> {
    if let Some(line) = first_lines(head).first()
        && !line.contains(&b'\t')
    {
        let problem = format!(
            "a list of keys needs a tab between their fields; say {} if it is a table",
            OTHER_FORMAT.set("csv")
        );
        return Err(InputErrorKind::Ambiguous.at(head.name, problem));
    }
    Ok(())
}

struct KeyListSample<'a> {
    /// No line is empty.
    lines: Vec<&'a [u8]>,
    input_keys: &'a KeySample,
}

impl KeyListSample<'_> {
    /// Whether `count` is at least three quarters of the lines.
    fn is_most_lines(&self, count: usize) -> bool {
        count > 0 && count * 4 >= self.lines.len() * 3
    }

    fn looks_like_json(&self) -> bool {
        let opens_container = self
            .lines
            .first()
            .is_some_and(|line| b"{[".contains(&line[0]));
        opens_container && self.most_lines_start_with(b"{}[]\"")
    }

    fn most_lines_start_with(&self, bytes: &[u8]) -> bool {
        let matches = |line: &[u8]| bytes.contains(&line[0]) && !self.input_keys.has_byte(line[0]);
        let count = self.lines.iter().filter(|line| matches(line)).count();
        let has_header =
            matches!(self.lines[..], [first, second, ..] if !matches(first) && matches(second));
        self.is_most_lines(count + usize::from(has_header))
    }

    /// A separator that most lines have equally often, and that `line_key` would not split at.
    fn column_separator(&self, line_key: &LineKey) -> Option<u8> {
        let is_split_at = |separator: u8| match line_key {
            LineKey::Fields { delimiter, .. } => delimiter.is_some() || b"\t ".contains(&separator),
            _ => false,
        };
        let space = self.input_keys.has_only_addresses().then_some(b' ');
        SEPARATORS.into_iter().chain(space).find(|&separator| {
            !self.input_keys.has_byte(separator)
                && !is_split_at(separator)
                && self.divides_most_lines(separator)
        })
    }

    fn divides_most_lines(&self, separator: u8) -> bool {
        // A key may be a name like `Lee, Ann`, unless the input's keys are all addresses.
        let divides = |pair: &&[u8]| {
            pair[0] == separator && (self.input_keys.has_only_addresses() || *pair != b", ")
        };
        let separators = |line: &[u8]| line.windows(2).filter(divides).count();
        // The last line sets the standard, since the first may be a title.
        let usual = self.lines.last().map_or(0, |line| separators(line));
        let alike = self
            .lines
            .iter()
            .filter(|line| separators(line) == usual)
            .count();
        usual > 0 && self.is_most_lines(alike)
    }
}

/// The first lines, without indentation, blank lines, comments and `sep=`.
fn first_lines<'a>(head: &InputHead<'a>) -> Vec<&'a [u8]> {
    let is_content = |line: &&[u8]| {
        !line.trim_ascii().is_empty()
            && !line.starts_with(b"#")
            && declared_separator(line).is_none()
    };
    head.bytes
        .split_inclusive(|&byte| byte == b'\n')
        .filter(|line| head.at_end || line.ends_with(b"\n"))
        .filter(is_content)
        .map(|line| &line[line.iter().take_while(|&&byte| byte == b' ').count()..])
        .take(LINES_EXAMINED)
        .collect()
}
