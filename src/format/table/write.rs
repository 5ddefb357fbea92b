//! Writes the parts of a table that are not copied from the input as they are: the title and
//! header, and rows with a count.

use super::dialect::Table;
use super::infer::declared_separator;
use super::syntax::Syntax;
use crate::error::Result;
use crate::format::scan::split_line_end;
use crate::io::input::UTF8_BOM;
use crate::io::output::{OrderedWriter, Sink};

/// Writes the title of `table`, and then `header`, which is already in the syntax `to`. If
/// `is_counted`, the header gains a column named `count`.
pub fn write_header(
    table: &Table,
    header: &[u8],
    to: Syntax,
    is_counted: bool,
    sink: &Sink,
) -> Result<()> {
    let mut text = Vec::new();
    // Without a byte-order mark, a spreadsheet takes UTF-8 for the local encoding.
    if table.has_bom && sink.is_staged() {
        text.extend_from_slice(UTF8_BOM);
    }
    let mut title = &table.title[..];
    // A `sep=` line would be wrong above rows with another delimiter.
    if to.delimiter != table.syntax.delimiter
        && let Some((_, len)) = declared_separator(title)
    {
        title = &title[len..];
    }
    for line in title.split_inclusive(|&byte| byte == table.syntax.line_end) {
        text.extend_from_slice(line);
        if text.last() != Some(&to.line_end) {
            text.push(to.line_end);
        }
    }
    if !header.is_empty() {
        let (content, line_end) = split_row(to, header);
        text.extend_from_slice(content);
        if is_counted {
            text.push(to.written_delimiter());
            text.extend(to.is_padded.then_some(b' '));
            text.extend_from_slice(b"count");
        }
        text.extend_from_slice(line_end);
    }
    sink.write(&text)
}

/// Writes `row` with `count` as one more field after the table's `columns`.
pub fn write_counted_row(
    syntax: Syntax,
    columns: usize,
    row: &[u8],
    count: &[u8],
    out: &mut OrderedWriter,
) -> Result<()> {
    let (content, line_end) = split_row(syntax, row);
    let padded_delimiter = [syntax.written_delimiter(), b' '];
    let delimiter = &padded_delimiter[..1 + usize::from(syntax.is_padded)];
    out.put(content)?;
    // A short row is filled up with empty fields, so that its count is in the right column.
    for _ in syntax.fields(content).take(columns).count()..columns {
        out.put(delimiter)?;
    }
    out.put(delimiter)?;
    out.put(count)?;
    out.put(line_end)
}

/// Splits a row into its content and the line end to write after it.
fn split_row(syntax: Syntax, row: &[u8]) -> (&[u8], &[u8]) {
    if syntax.line_end == b'\r' {
        (syntax.content(row), b"\r")
    } else {
        split_line_end(row)
    }
}
