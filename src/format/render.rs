//! Writes a kept record as it came, with its line end and, if asked, its count.

use super::dialect::Dialect;
use super::digits::{MAX_PRINTED, push_count};
use super::id_writer::IdWriter;
use super::json::ArrayStage;
use super::scan::without_line_end;
use super::table::{self, NO_DELIMITER, Syntax, Table};
use crate::batch::ByteColumn;
use crate::error::{Error, Result, quoted};
use crate::io::input::UTF8_BOM;
use crate::io::output::{OrderedWriter, Sink};
use crate::key::{self};

#[derive(Clone, Debug)]
pub enum Renderer {
    /// The record is a big-endian key.
    Ids(IdWriter),
    Lines {
        end: u8,
    },
    /// Rows come in this syntax already.
    Table {
        syntax: Syntax,
        columns: usize,
        /// Rows of unquoted TSV may come too, as they are.
        may_be_unquoted: bool,
    },
    /// Each value ends a line.
    JsonValues,
    /// The same for values that may have line breaks, which are left out.
    JsonLines,
    JsonArray,
    Bytes,
}

impl Renderer {
    /// Readies `sink` for records. `leading` is the input whose wrapper goes around them.
    pub fn begin<'a>(&self, sink: Sink<'a>, leading: &Dialect) -> Result<Sink<'a>> {
        let (Self::JsonArray, Dialect::Json(json)) = (self, leading) else {
            return Ok(sink);
        };
        sink.through(|next| Ok(Box::new(ArrayStage::new(next, json.wrapper.clone()))))
    }

    /// Writes those of a chunk's `records` whose `is_kept` equals `kept`.
    pub fn all(
        &self,
        records: ByteColumn,
        is_kept: &[bool],
        kept: bool,
        out: &mut OrderedWriter,
    ) -> Result<()> {
        let mut verdicts = records
            .iter()
            .map(Option::unwrap_or_default)
            .zip(is_kept.iter().map(|&is_kept| is_kept == kept));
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
    pub fn plain(&self, record: &[u8], out: &mut OrderedWriter) -> Result<()> {
        let end = match *self {
            Self::Ids(ref writer) => {
                let key = key::id_of(record);
                return out
                    .room(MAX_PRINTED)
                    .map(|out| writer.append(&[key], &mut [[0; _]], out));
            }
            Self::JsonArray => {
                return out
                    .put(b",\n")
                    .and_then(|()| out.put(without_line_end(record)));
            }
            Self::Bytes => return out.put(record),
            Self::JsonLines => {
                let (content, line_end) = split_line_end(record);
                put_on_one_line(content, out)?;
                return out.put(line_end);
            }
            Self::Lines { end } => end,
            Self::Table { syntax, .. } => syntax.line_end,
            Self::JsonValues => b'\n',
        };
        if record.last() == Some(&end) {
            return out.put(record);
        }
        // The record is a file's last, or from a file with another line end.
        out.put(if end == b'\r' {
            without_line_end(record)
        } else {
            record
        })?;
        out.put(&[end])
    }

    #[inline(always)]
    pub fn counted(&self, record: &[u8], count: u64, out: &mut OrderedWriter) -> Result<()> {
        if let Self::Ids(_) | Self::Lines { .. } | Self::Bytes = self {
            push_count(count, out.room(MAX_PRINTED)?);
            return self.plain(record, out);
        }
        self.counted_within(record, count, out)
    }

    /// The count becomes a column or a member.
    fn counted_within(&self, record: &[u8], count: u64, out: &mut OrderedWriter) -> Result<()> {
        let mut digits = itoa::Buffer::new();
        let count = digits.format(count).as_bytes();
        let (content, line_end) = split_line_end(record);
        match *self {
            Self::Table {
                syntax,
                columns,
                may_be_unquoted,
            } => {
                let (content, line_end) = split_row(syntax, record);
                let delimiter = count_delimiter(syntax);
                out.put(content)?;
                // A short row is filled up, so that its count is in the right column.
                let syntax = Syntax {
                    quote: syntax.quote.filter(|_| !may_be_unquoted),
                    ..syntax
                };
                for _ in syntax.fields(content).take(columns).count()..columns {
                    out.put(delimiter.as_bytes())?;
                }
                put_all(&[delimiter.as_bytes(), count, line_end], out)
            }
            Self::JsonArray => put_all(
                &[b",\n{\"count\":", count, b",\"record\":", content, b"}"],
                out,
            ),
            _ => {
                put_all(&[b"{\"count\":", count, b",\"record\":"], out)?;
                if let Self::JsonLines = self {
                    put_on_one_line(content, out)
                } else {
                    out.put(content)
                }?;
                put_all(&[b"}", line_end], out)
            }
        }
    }
}

fn put_all(parts: &[&[u8]], out: &mut OrderedWriter) -> Result<()> {
    parts.iter().try_for_each(|part| out.put(part))
}

/// Sound JSON has line breaks only between its tokens, where they and their indents can go.
fn put_on_one_line(mut value: &[u8], out: &mut OrderedWriter) -> Result<()> {
    while let Some(at) = memchr::memchr2(b'\n', b'\r', value) {
        out.put(&value[..at])?;
        value = value[at..].trim_ascii_start();
    }
    out.put(value)
}

/// Writes a key as a line of a list of keys, its fields between tabs.
pub fn list_key(
    key: &[u8],
    has_fields: bool,
    several: bool,
    out: &mut OrderedWriter,
) -> Result<()> {
    if key.contains(&b'\n') || key.ends_with(b"\r") || (several && key.contains(&b'\t')) {
        let problem = "it has a line break or a tab, so it cannot go into a list; append to a file of the input's format";
        return Err(Error::malformed(
            format!("the key {}", quoted(key)),
            problem,
        ));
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

/// Writes a table's title, and `header`, which is in the syntax `to`.
pub fn write_header(
    table: &Table,
    header: &[u8],
    to: Syntax,
    counted: bool,
    sink: &Sink,
) -> Result<()> {
    let mut top = Vec::new();
    // Without it a spreadsheet takes UTF-8 for the local encoding.
    top.extend_from_slice(if table.has_bom && sink.is_staged() {
        UTF8_BOM
    } else {
        b""
    });
    let mut title = &table.title[..];
    if let Some((_, len)) =
        table::declared_separator(title).filter(|_| to.delimiter != table.syntax.delimiter)
    {
        title = &title[len..];
    }
    for line in title.split_inclusive(|&byte| byte == table.syntax.line_end) {
        top.extend_from_slice(line);
        if top.last() != Some(&to.line_end) {
            top.push(to.line_end);
        }
    }
    if !header.is_empty() {
        let (content, line_end) = split_row(to, header);
        top.extend_from_slice(content);
        if counted {
            top.extend_from_slice(count_delimiter(to).as_bytes());
            top.extend_from_slice(b"count");
        }
        top.extend_from_slice(line_end);
    }
    sink.write(&top)
}

fn count_delimiter(syntax: Syntax) -> Delimiter {
    let byte = if syntax.delimiter == NO_DELIMITER {
        b','
    } else {
        syntax.delimiter
    };
    Delimiter {
        bytes: [byte, b' '],
        len: 1 + usize::from(syntax.is_padded),
    }
}

/// A delimiter, with the space after it if the table has those.
struct Delimiter {
    bytes: [u8; 2],
    len: usize,
}

impl Delimiter {
    fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.len]
    }
}

fn split_row(syntax: Syntax, row: &[u8]) -> (&[u8], &[u8]) {
    if syntax.line_end == b'\r' {
        (syntax.content(row), b"\r")
    } else {
        split_line_end(row)
    }
}

fn split_line_end(record: &[u8]) -> (&[u8], &[u8]) {
    let (content, line_end) = record.split_at(without_line_end(record).len());
    (content, if line_end.is_empty() { b"\n" } else { line_end })
}
