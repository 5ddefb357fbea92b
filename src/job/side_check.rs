//! Refuses a side file whose keys would quietly fail to match the input's.

use crate::error::{Error, Result, quoted};
use crate::format::table::{SEPARATORS, Table, declared_separator};
use crate::format::{Dialect, LineKey};
use crate::key::{Keys, Rules};
use crate::source::Head;

/// What the first keys of a file are made of.
pub struct KeySample {
    has_byte: [bool; 256],
    keys: usize,
    /// Email addresses and URLs, which have no spaces.
    addresses: usize,
    /// Keys that start like a JSON object or array.
    containers: usize,
    /// Characters beyond ASCII that are sound UTF-8, and sequences that are not.
    utf8: usize,
    malformed: usize,
}

impl KeySample {
    /// `None` if `text` has no keys.
    pub fn of(dialect: &Dialect, text: &[u8], at_end: bool) -> Result<Option<Self>> {
        let mut sample = Self {
            has_byte: [false; _],
            keys: 0,
            addresses: 0,
            containers: 0,
            utf8: 0,
            malformed: 0,
        };
        dialect.sample_keys(text, at_end, |key| sample.add(key))?;
        Ok((sample.keys > 0).then_some(sample))
    }

    fn add(&mut self, key: &[u8]) {
        key.iter().for_each(|&byte| self.has_byte[usize::from(byte)] = true);
        self.keys += 1;
        self.addresses +=
            usize::from(key.contains(&b'@') || key.windows(3).any(|part| part == b"://"));
        self.containers += usize::from(matches!(key, [b'{' | b'[', ..]));
        for chunk in key.utf8_chunks() {
            self.utf8 += chunk.valid().chars().filter(|c| !c.is_ascii()).count();
            self.malformed += usize::from(!chunk.invalid().is_empty());
        }
    }

    fn lacks(&self, byte: u8) -> bool {
        !self.has_byte[usize::from(byte)]
    }

    fn is_surely_utf8(&self) -> bool {
        self.utf8 > 0 && self.malformed == 0
    }

    /// Text in another encoding is UTF-8 only here and there, by chance.
    fn is_other_encoding(&self) -> bool {
        self.malformed > 0 && self.malformed >= self.utf8
    }

    /// Compares these keys of the input with those of a `side` file.
    pub fn check_side(&self, side: &Self, is_json: bool, name: &str) -> Result<()> {
        let problem = if self.is_surely_utf8() && side.is_other_encoding() {
            "its keys are not UTF-8, and the input's are; name its encoding with --other-encoding, or say --raw to compare bytes"
        } else if self.is_other_encoding() && side.is_surely_utf8() {
            "its keys are UTF-8, and the input's are not; name the input's encoding with --encoding, or say --raw to compare bytes"
        } else if is_json && side.containers == side.keys && self.containers == 0 {
            "its keys would be whole objects or arrays, and the input's are not; name the member that holds a key with --other-key, or the array of keys with --records"
        } else {
            return Ok(());
        };
        Err(Error::input(name, problem))
    }

    /// Refuses a table or JSON that is about to be read as a list of keys like these.
    pub fn check_list(&self, head: &Head, line_key: &LineKey) -> Result<()> {
        let lines = first_lines(head);
        let is_usual = |count: usize| count > 0 && count * 4 >= lines.len() * 3;
        let are_addresses = self.addresses == self.keys;
        let is_split_at = |separator: u8| match line_key {
            LineKey::Fields { delimiter, .. } => delimiter.is_some() || b"\t ".contains(&separator),
            _ => false,
        };
        // A name may be `Lee, Ann`, and a first line may be a header.
        let divides_most_lines = |&separator: &u8| {
            let count = |line: &[u8]| {
                line.windows(2)
                    .filter(|pair| pair[0] == separator && (are_addresses || pair != b", "))
                    .count()
            };
            let last = lines.last().map_or(0, |line| count(line));
            last > 0
                && self.lacks(separator)
                && !is_split_at(separator)
                && is_usual(lines.iter().filter(|line| count(line) == last).count())
        };
        let starts_most_lines = |marks: &[u8]| {
            let starts = |line: &[u8]| marks.contains(&line[0]) && self.lacks(line[0]);
            is_usual(
                lines.iter().filter(|line| starts(line)).count()
                    + usize::from(lines.len() > 1 && !starts(lines[0]) && starts(lines[1])),
            )
        };
        let mut separators = SEPARATORS.into_iter().chain(are_addresses.then_some(b' '));
        let (looks, advice) = if lines.first().is_some_and(|line| b"{[".contains(&line[0]))
            && starts_most_lines(b"{}[]\"")
        {
            (
                "JSON".into(),
                "--other-format json, and any member that holds the key with --other-key",
            )
        } else if let Some(separator) = separators.find(divides_most_lines) {
            let advice = match separator {
                b' ' => "the key's field with --other-key",
                _ => "--other-format csv and the key's column with --other-key",
            };
            (format!("a table, with {} between its columns", quoted(&[separator])), advice)
        } else if starts_most_lines(b"\"") {
            ("a column of quoted values".into(), "--other-format csv")
        } else {
            return Ok(());
        };
        let problem = format!(
            "it looks like {looks}; say {advice}, or --other-format lines if each line is a key"
        );
        Err(Error::input(head.name, problem))
    }
}

/// Notices a side file that has the key of the input's first row, where that may be a record.
///
/// The row is written as a header, so it would escape suppression.
pub struct HeaderCheck<'j> {
    table: &'j Table,
    key: Vec<u8>,
}

impl<'j> HeaderCheck<'j> {
    pub fn new(input: &'j Dialect, rules: Rules) -> Result<Option<Self>> {
        let Some(table) = input.table() else { return Ok(None) };
        Ok(table.key_of_doubtful_header(rules)?.map(|key| Self { table, key }))
    }

    /// Sees the `keys` of a chunk of the side file `name`.
    pub fn see(&self, name: &str, side: &Dialect, keys: Keys) -> Result<()> {
        if !keys.iter().any(|key| key == Some(&self.key)) || self.shares_header_with(side) {
            return Ok(());
        }
        let problem = "it has the key of the input's first row, which could be a header or a record; say --header or --no-header";
        Err(Error::input(name, problem))
    }

    fn shares_header_with(&self, side: &Dialect) -> bool {
        let headers = side.table().and_then(Table::header).zip(self.table.header());
        // Matching names takes memory for each column, which equal headers can do without.
        headers.is_some_and(|(theirs, ours)| {
            theirs.names().eq(ours.names()) || theirs.lacks(ours).is_empty()
        })
    }
}

/// For a list of keys that have several fields.
pub fn check_list_fields(head: &Head) -> Result<()> {
    if first_lines(head).first().is_some_and(|line| !line.contains(&b'\t')) {
        let problem = "a list of keys needs a tab between their fields; say --other-format csv if it is a table";
        return Err(Error::input(head.name, problem));
    }
    Ok(())
}

/// Without blank lines and those that could be above a table.
fn first_lines<'a>(head: &Head<'a>) -> Vec<&'a [u8]> {
    let lines = head.bytes.split_inclusive(|&byte| byte == b'\n');
    let whole = lines.filter(|line| head.at_end || line.ends_with(b"\n"));
    let is_content = |line: &&[u8]| {
        !line.trim_ascii().is_empty()
            && !line.starts_with(b"#")
            && declared_separator(line).is_none()
    };
    whole
        .filter(is_content)
        .map(|line| &line[line.iter().take_while(|&&byte| byte == b' ').count()..])
        .take(20)
        .collect()
}
