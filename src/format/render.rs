//! Writes a kept record as it came, with its line end and, if asked, its count.

use std::io::Write;

use super::csv::{Syntax, Table};
use super::digits::{MOST_PRINTED, push_count};
use super::id_writer::IdWriter;
use super::scan::without_line_end;
use crate::error::{Error, Result, quoted};
use crate::key::{self, Keys};
use crate::sink::{Outbox, Sink};
use crate::source::UTF8_MARK;

#[derive(Clone, Copy, Debug)]
pub enum Renderer {
    /// The record is a big-endian key.
    Ids(IdWriter),
    Lines {
        end: u8,
    },
    Table {
        syntax: Syntax,
        columns: usize,
    },
    JsonLines,
    JsonArray,
    Bytes,
}

impl Renderer {
    /// Writes those of a chunk's `records` whose counts are 0 if `dropped`, and else the others.
    pub fn all(
        &self,
        records: Keys,
        counts: &[u64],
        dropped: bool,
        out: &mut Outbox,
    ) -> Result<()> {
        let mut verdicts = records
            .iter()
            .map(Option::unwrap_or_default)
            .zip(counts.iter().map(|&count| (count == 0) == dropped));
        let Self::Ids(writer) = self else {
            return verdicts
                .filter(|(_, is_wanted)| *is_wanted)
                .try_for_each(|(record, _)| self.plain(record, out));
        };
        let mut ids = [0; 512];
        for _ in 0..records.len().div_ceil(ids.len()) {
            let mut len = 0;
            for (record, is_wanted) in verdicts.by_ref().take(ids.len()) {
                ids[len] = key::id_of(record);
                len += usize::from(is_wanted);
            }
            writer.encode(&ids[..len], out)?;
        }
        Ok(())
    }

    #[inline(always)]
    pub fn plain(&self, record: &[u8], out: &mut Outbox) -> Result<()> {
        let end = match *self {
            Self::Ids(writer) => {
                let key = key::id_of(record);
                return out.room(MOST_PRINTED).map(|out| writer.append(&[key], &mut [[0; _]], out));
            }
            Self::JsonArray => return out.put(b",\n").and_then(|()| out.put(record)),
            Self::Bytes => return out.put(record),
            Self::Lines { end } => end,
            Self::Table { .. } | Self::JsonLines => b'\n',
        };
        out.put(record)?;
        if record.last() == Some(&end) { Ok(()) } else { out.put(&[end]) }
    }

    #[inline(always)]
    pub fn counted(&self, record: &[u8], count: u64, out: &mut Outbox) -> Result<()> {
        if let Self::Ids(_) | Self::Lines { .. } | Self::Bytes = self {
            push_count(count, out.room(MOST_PRINTED)?);
            return self.plain(record, out);
        }
        self.counted_within(record, count, out)
    }

    /// The count becomes a column or a member.
    fn counted_within(&self, record: &[u8], count: u64, out: &mut Outbox) -> Result<()> {
        let mut digits = itoa::Buffer::new();
        let count = digits.format(count).as_bytes();
        let (content, line_end) = split_line_end(record);
        let mut put_all = |parts: &[&[u8]]| parts.iter().try_for_each(|part| out.put(part));
        match *self {
            Self::Table { syntax, columns } => {
                let delimiter = &[count_delimiter(syntax)];
                put_all(&[content])?;
                // A short row is filled up, so that its count is in the right column.
                (syntax.fields(content).take(columns).count()..columns)
                    .try_for_each(|_| put_all(&[delimiter]))?;
                put_all(&[delimiter, count, line_end])
            }
            Self::JsonLines => {
                put_all(&[b"{\"count\":", count, b",\"record\":", content, b"}", line_end])
            }
            _ => put_all(&[b",\n{\"count\":", count, b",\"record\":", record, b"}"]),
        }
    }
}

/// Writes a key as a line of a list of keys, its fields between tabs.
pub fn list_key(key: &[u8], has_fields: bool, several: bool, out: &mut Outbox) -> Result<()> {
    if key.contains(&b'\n') || key.ends_with(b"\r") || (several && key.contains(&b'\t')) {
        let problem = "it has a line break or a tab, so it cannot go into a list; append to a file of the input's format";
        return Err(Error::input(format!("the key {}", quoted(key)), problem));
    }
    if !has_fields {
        return out.put(key).and_then(|()| out.put(b"\n"));
    }
    for (index, mut field) in key::fields_of(key).enumerate() {
        out.put(if index > 0 { b"\t" } else { b"" })?;
        field.try_for_each(|byte| out.put(&[byte]))?;
    }
    out.put(b"\n")
}

/// Writes a table's title and header.
pub fn write_top(table: &Table, counted: bool, sink: &Sink) -> Result<()> {
    let mut top = Vec::new();
    // Without it a spreadsheet takes UTF-8 for the local encoding.
    top.extend_from_slice(if table.marked && sink.is_staged() { UTF8_MARK } else { b"" });
    let (syntax, kept, mut end) = (table.syntax, &mut Vec::new(), 0);
    for row in syntax.rows(fearless_simd::Fallback::new(), &table.top) {
        end = row.end;
        kept.extend_from_slice(
            Some(&table.top[row]).filter(|row| !syntax.is_blank(row)).unwrap_or_default(),
        );
    }
    kept.extend_from_slice(&table.top[end..]);
    if !kept.is_empty() {
        let (content, line_end) = split_line_end(kept);
        top.extend_from_slice(content);
        if counted {
            let _ = write!(top, "{}count", char::from(count_delimiter(table.syntax)));
        }
        top.extend_from_slice(line_end);
    }
    sink.write(&top)
}

fn count_delimiter(syntax: Syntax) -> u8 {
    if syntax.delimiter == b'\n' { b',' } else { syntax.delimiter }
}

fn split_line_end(record: &[u8]) -> (&[u8], &[u8]) {
    let (content, line_end) = record.split_at(without_line_end(record).len());
    (content, if line_end.is_empty() { b"\n" } else { line_end })
}
