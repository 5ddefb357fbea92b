//! Writes a record as it was read, with its line end and, if asked, its count.

use super::dialect::Dialect;
use super::ids::{IdWriter, MAX_PRINTED, push_count};
use super::json::ArrayStage;
use super::scan::{split_line_end, without_line_end};
use super::table::{Syntax, write_counted_row};
use crate::batch::ByteColumn;
use crate::error::Result;
use crate::io::output::{OrderedWriter, Sink};
use crate::key;

/// How the records of one output are written.
#[derive(Clone, Debug)]
pub enum Renderer {
    /// The record is a big-endian key.
    Ids(IdWriter),
    Lines {
        end: u8,
    },
    /// The rows are already in this syntax.
    Table {
        syntax: Syntax,
        columns: usize,
        /// Some rows may be unquoted TSV, in which a quote is an ordinary character.
        may_be_unquoted: bool,
    },
    /// Each value is followed by a line end.
    JsonValues,
    /// Like `JsonValues`, but line breaks within a value are removed.
    JsonLines,
    JsonArray,
    Bytes,
}

impl Renderer {
    /// Prepares `sink` for records. `leading` is the input whose wrapper goes around them.
    pub fn begin<'a>(&self, sink: Sink<'a>, leading: &Dialect) -> Result<Sink<'a>> {
        let (Self::JsonArray, Dialect::Json(json)) = (self, leading) else {
            return Ok(sink);
        };
        sink.with_stage(|next| Ok(Box::new(ArrayStage::new(next, json.wrapper.clone()))))
    }

    /// Writes each of a chunk's `records` whose entry in `is_kept` equals `kept`.
    pub fn all(
        &self,
        records: ByteColumn,
        is_kept: &[bool],
        kept: bool,
        out: &mut OrderedWriter,
    ) -> Result<()> {
        let mut selection = records
            .iter()
            .map(Option::unwrap_or_default)
            .zip(is_kept.iter().map(|&is_kept| is_kept == kept));
        let Self::Ids(writer) = self else {
            for (record, is_wanted) in selection {
                if is_wanted {
                    self.plain(record, out)?;
                }
            }
            return Ok(());
        };
        let mut ids = [0; 512];
        for _ in 0..records.len().div_ceil(ids.len()) {
            let mut len = 0;
            for (record, is_wanted) in selection.by_ref().take(ids.len()) {
                ids[len] = key::id_of(record);
                len += usize::from(is_wanted);
            }
            writer.encode(&ids[..len], out)?;
        }
        Ok(())
    }

    /// Writes one record without a count.
    #[inline(always)]
    pub fn plain(&self, record: &[u8], out: &mut OrderedWriter) -> Result<()> {
        let end = match *self {
            Self::Ids(ref writer) => {
                let key = key::id_of(record);
                writer.append(&[key], &mut [[0; _]], out.room(MAX_PRINTED)?);
                return Ok(());
            }
            Self::JsonArray => {
                out.put(b",\n")?;
                return out.put(without_line_end(record));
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
        let content = if end == b'\r' {
            without_line_end(record)
        } else {
            record
        };
        out.put(content)?;
        out.put(&[end])
    }

    /// Writes one record with its count.
    #[inline(always)]
    pub fn counted(&self, record: &[u8], count: u64, out: &mut OrderedWriter) -> Result<()> {
        if let Self::Ids(_) | Self::Lines { .. } | Self::Bytes = self {
            push_count(count, out.room(MAX_PRINTED)?);
            return self.plain(record, out);
        }
        self.counted_in_field(record, count, out)
    }

    /// Writes the count as a last column of a table, or as a member of a JSON object.
    fn counted_in_field(&self, record: &[u8], count: u64, out: &mut OrderedWriter) -> Result<()> {
        let mut digits = itoa::Buffer::new();
        let count = digits.format(count).as_bytes();
        let (content, line_end) = split_line_end(record);
        match *self {
            Self::Table {
                syntax,
                columns,
                may_be_unquoted,
            } => {
                let quote = syntax.quote.filter(|_| !may_be_unquoted);
                write_counted_row(Syntax { quote, ..syntax }, columns, record, count, out)
            }
            Self::JsonArray => put_all(
                &[b",\n{\"count\":", count, b",\"record\":", content, b"}"],
                out,
            ),
            _ => {
                put_all(&[b"{\"count\":", count, b",\"record\":"], out)?;
                if let Self::JsonLines = self {
                    put_on_one_line(content, out)?;
                } else {
                    out.put(content)?;
                }
                put_all(&[b"}", line_end], out)
            }
        }
    }
}

fn put_all(parts: &[&[u8]], out: &mut OrderedWriter) -> Result<()> {
    parts.iter().try_for_each(|part| out.put(part))
}

/// Valid JSON has line breaks only between tokens, so they and the indents after them can be
/// removed.
fn put_on_one_line(mut value: &[u8], out: &mut OrderedWriter) -> Result<()> {
    while let Some(at) = memchr::memchr2(b'\n', b'\r', value) {
        out.put(&value[..at])?;
        value = value[at..].trim_ascii_start();
    }
    out.put(value)
}
