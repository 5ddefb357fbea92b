//! What a format turns out to be in one input, once its start has been seen.

use encoding_rs::Encoding;

use super::batch::Batch;
use super::complaints::Complaints;
use super::csv::Table;
use super::id_reader::IdDialect;
use super::id_text::IdText;
use super::int::IntType;
use super::json::{ArrayStage, JsonRecords};
use super::lines::{LineKey, Lines};
use super::name::Format;
use super::render::Renderer;
use super::scan::cut_terminated;
use super::{csv_header, guard, npy, roaring};
use crate::error::{Result, quoted};
use crate::sink::Sink;
use crate::source::{Cut, Framing, Head, Preamble, Text, Transform};
use crate::sys::vectorized;

/// How to read one input.
#[derive(Clone, Debug)]
pub struct Reading {
    pub format: Format,
    /// The format is a guess that the contents may contradict.
    pub guessed: bool,
    pub big_endian: bool,
    pub raw: bool,
    pub encoding: Option<&'static Encoding>,
    pub line_end: u8,
    pub delimiter: Option<u8>,
    pub has_header: bool,
    /// For `csv`, `tsv` and JSON.
    pub keys: Vec<String>,
    pub line_key: LineKey,
}

#[derive(Debug)]
pub enum Dialect {
    Ids(IdDialect),
    Lines(Lines),
    Table(Table),
    Json(JsonRecords),
    Bytes(usize),
}

impl Reading {
    pub fn text(&self) -> Option<Text> {
        (self.format.is_text() && !self.raw).then_some(Text { encoding: self.encoding })
    }

    pub fn transform(&self) -> Option<Transform> {
        match self.format {
            Format::Roaring => Some(roaring::members::<false>),
            Format::Roaring64 => Some(roaring::members::<true>),
            _ => None,
        }
    }

    /// Returns `None` to see more of the input.
    pub fn open(&self, head: &Head) -> Result<Option<Preamble<Dialect>>> {
        let is_plain_text = self.format.is_text() && !self.raw && self.line_end == b'\n';
        match self.format {
            Format::U32 if self.guessed => guard::check_bin(head, self.big_endian)?,
            Format::Lines if self.guessed && is_plain_text => guard::check_lines(head)?,
            Format::Lines | Format::Json => {}
            _ if is_plain_text => guard::check_text(head)?,
            _ => {}
        }
        let from = |len, framing| Some(Preamble { framing, len, body_len: None });
        Ok(match self.format {
            Format::Npy => npy::open(head)?.map(|preamble| preamble.map(Dialect::Ids)),
            Format::Decimal | Format::Ipv4 => {
                let text = IdText {
                    dotted: self.format == Format::Ipv4,
                    delimiter: self.delimiter.unwrap_or(b'\n'),
                };
                text.title_len(head).and_then(|len| {
                    from(
                        len,
                        Dialect::Ids(IdDialect::Text { text, title: head.bytes[..len].into() }),
                    )
                })
            }
            Format::Lines => from(
                0,
                Dialect::Lines(Lines {
                    end: self.line_end,
                    crlf: is_plain_text,
                    key: self.line_key.clone(),
                }),
            ),
            Format::Csv | Format::Tsv => {
                let quoting = self.format == Format::Csv;
                let delimiter = self.delimiter.or((!quoting).then_some(b'\t'));
                let wanted = csv_header::Wanted {
                    delimiter,
                    quoting,
                    has_header: self.has_header,
                    keys: &self.keys,
                };
                csv_header::open(head, &wanted)?.map(|preamble| preamble.map(Dialect::Table))
            }
            Format::Jsonl => {
                from(0, Dialect::Json(JsonRecords { is_array: false, paths: self.keys.clone() }))
            }
            Format::Json => {
                JsonRecords::open(head, &self.keys)?.map(|preamble| preamble.map(Dialect::Json))
            }
            Format::Bytes(width) => from(0, Dialect::Bytes(width)),
            format => {
                let (int, big_endian) = (
                    format.int_type().unwrap_or(IntType::U64),
                    self.big_endian && format.is_raw_int(),
                );
                from(0, Dialect::Ids(IdDialect::Raw { int, big_endian }))
            }
        })
    }
}

impl Dialect {
    /// What ends a line, unless the input is binary.
    pub fn line_end(&self) -> Option<u8> {
        self.width().is_none().then(|| self.terminator())
    }

    /// Frees a title or header that will not be written.
    pub fn forget_top(&mut self) {
        if let Self::Ids(IdDialect::Text { title: top, .. }) | Self::Table(Table { top, .. }) = self
        {
            *top = Vec::new();
        }
    }

    /// What was found out about the input, in words.
    pub fn describe(&self) -> Option<String> {
        match self {
            Self::Table(table) if !table.is_empty => {
                let columns = match table.syntax.delimiter {
                    b'\n' => "one column".into(),
                    delimiter => {
                        format!("{} columns separated by {}", table.columns, quoted(&[delimiter]))
                    }
                };
                let header = table
                    .top
                    .trim_ascii_end()
                    .rsplit(|&byte| byte == b'\n')
                    .next()
                    .filter(|_| table.header_digest.is_some());
                Some(header.map_or(format!("{columns}, no header"), |header| {
                    format!("{columns}, header {}", quoted(header))
                }))
            }
            Self::Ids(IdDialect::Text { title, .. }) if !title.is_empty() => {
                Some(format!("title {}", quoted(title.trim_ascii())))
            }
            _ => None,
        }
    }

    /// Fills `batch` from a chunk of any format but the ID formats.
    pub(super) fn parse(&self, batch: &mut Batch, complaints: &mut Complaints) -> Result<()> {
        match self {
            Self::Lines(lines) => vectorized!(simd => lines.parse(simd, batch, complaints)),
            Self::Table(table) => vectorized!(simd => table.parse(simd, batch, complaints)),
            Self::Json(json) => vectorized!(simd => json.parse(simd, batch, complaints)),
            Self::Bytes(width) => {
                (0..complaints.bytes.len())
                    .step_by(*width)
                    .for_each(|start| batch.builder.borrow(start..start + width));
                Ok(())
            }
            Self::Ids(_) => unreachable!("IDs have a reader of their own"),
        }
    }

    /// How its records are written, unless they are IDs, for which the output decides.
    pub fn renderer(&self) -> Renderer {
        match self {
            Self::Lines(lines) => Renderer::Lines { end: lines.end },
            Self::Table(table) => Renderer::Table { syntax: table.syntax, columns: table.columns },
            Self::Json(json) if json.is_array => Renderer::JsonArray,
            Self::Json(_) => Renderer::JsonLines,
            Self::Bytes(_) | Self::Ids(_) => Renderer::Bytes,
        }
    }

    /// Readies `sink` for what this dialect's renderer writes.
    pub fn begin<'a>(&self, sink: Sink<'a>) -> Result<Sink<'a>> {
        match self.renderer() {
            Renderer::JsonArray => {
                sink.through(|next| Ok(Box::new(ArrayStage { next, is_open: false })))
            }
            _ => Ok(sink),
        }
    }

    /// What to say of `record` if a key field is missing.
    pub fn describe_fields(&self, record: &[u8]) -> String {
        match self {
            Self::Lines(lines) => lines.describe_fields(record),
            _ => JsonRecords::describe_fields(record),
        }
    }
}

impl Framing for Dialect {
    fn width(&self) -> Option<usize> {
        match self {
            Self::Ids(IdDialect::Raw { int, .. }) => Some(int.width),
            Self::Bytes(width) => Some(*width),
            _ => None,
        }
    }

    fn cut(&self, bytes: &[u8], at_end: bool, most: usize) -> Cut {
        let fixed = |width: usize| {
            let records = (bytes.len() / width).min(most);
            Cut { len: records * width, records, lines: 0 }
        };
        match self {
            Self::Ids(IdDialect::Raw { int, .. }) => fixed(int.width),
            Self::Ids(IdDialect::Text { text, .. }) => {
                cut_terminated(bytes, at_end, most, b'\n', text.delimiter)
            }
            Self::Lines(lines) => cut_terminated(bytes, at_end, most, lines.end, lines.end),
            Self::Table(table) => table.syntax.cut(bytes, at_end, most),
            Self::Json(json) => json.cut(bytes, at_end, most),
            Self::Bytes(width) => fixed(*width),
        }
    }

    fn terminator(&self) -> u8 {
        if let Self::Lines(lines) = self { lines.end } else { b'\n' }
    }

    fn overlong_hint(&self) -> &'static str {
        match self {
            Self::Ids(_) => " (if these are many IDs, name their separator with --delimiter)",
            Self::Table(table) if table.syntax.quoting => " (or a quote that is never closed)",
            _ => "",
        }
    }
}
