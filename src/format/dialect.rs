//! What a format turns out to be in one input, once its start has been seen.

use encoding_rs::Encoding;

use super::batch_builder::BatchBuilder;
use super::error_sink::ErrorSink;
use super::id_reader::IdDialect;
use super::id_text::IdText;
use super::int::IntType;
use super::json::{JsonLayout, JsonRecords};
use super::lines::{LineKey, Lines};
use super::name::Format;
use super::scan::cut_terminated;
use super::table::{self, Syntax, Table, TableOptions};
use super::{guard, npy, roaring};
use crate::error::{Result, quoted};
use crate::io::input::{Cut, Framing, Head, Preamble, Text, Transform};
use crate::key::KeyRules;
use crate::sys::vectorized;

/// How to read one input.
#[derive(Clone, Debug)]
pub struct ReadOptions {
    pub format: Format,
    /// The format is a guess that the contents may contradict.
    pub guessed: bool,
    /// Its extension says only that it is binary.
    pub is_named_bin: bool,
    pub big_endian: bool,
    pub raw: bool,
    pub encoding: Option<&'static Encoding>,
    pub line_end: u8,
    /// For `csv`, `tsv` and JSON.
    pub keys: Vec<String>,
    pub line_key: LineKey,
    /// The path of the array within a JSON object.
    pub records: Option<String>,
    /// Its delimiter, nulls and role apply to other formats too.
    pub table: TableOptions,
}

#[derive(Debug)]
pub enum Dialect {
    Ids(IdDialect),
    Lines(Lines),
    Table(Table),
    Json(JsonRecords),
    Bytes(usize),
}

impl ReadOptions {
    pub fn text(&self) -> Option<Text> {
        let Self { raw, encoding, .. } = *self;
        self.format.is_text().then_some(Text {
            raw,
            encoding,
            is_side: self.table.role.is_side(),
        })
    }

    pub fn transform(&self) -> Option<Transform> {
        match self.format {
            Format::Roaring => Some(roaring::members::<false>),
            Format::Roaring64 => Some(roaring::members::<true>),
            _ => None,
        }
    }

    fn is_plain_text(&self) -> bool {
        self.format.is_text() && !self.raw && self.line_end == b'\n'
    }

    /// Refuses contents that are plainly something other than the format.
    fn check(&self, head: &Head) -> Result<()> {
        if self.format.is_text() && !self.raw {
            guard::check_unpacked(head)?;
        } else if self.format.is_raw_int() && self.guessed {
            guard::check_not_compressed(head)?;
        }
        match self.format {
            Format::U32 if self.guessed && self.is_named_bin => {
                guard::check_bin(head, self.big_endian)
            }
            _ if !self.is_plain_text() => Ok(()),
            Format::Lines if self.guessed => guard::check_lines(head),
            Format::Lines | Format::Json => Ok(()),
            Format::Csv | Format::Tsv => guard::check_text(head),
            _ => guard::check_text(head).and_then(|()| guard::check_line_ends(head)),
        }
    }

    /// Returns `None` to see more of the input. A table is quoted like `preferred` unless it shows
    /// otherwise.
    pub fn open(
        &self,
        head: &Head,
        preferred: Option<Syntax>,
    ) -> Result<Option<Preamble<Dialect>>> {
        self.check(head)?;
        let from = |len, framing| {
            Some(Preamble {
                framing,
                len,
                body_len: None,
            })
        };
        let nulls = self.table.nulls.clone();
        Ok(match self.format {
            Format::Npy => npy::open(head)?.map(|preamble| preamble.map(Dialect::Ids)),
            Format::Decimal | Format::Ipv4 => {
                let delimiter = self.table.delimiter.unwrap_or(b'\n');
                let text = IdText {
                    dotted: self.format == Format::Ipv4,
                    delimiter,
                    nulls,
                };
                let Some(len) = text.title_len(head) else {
                    return Ok(None);
                };
                from(
                    len,
                    Dialect::Ids(IdDialect::Text {
                        text,
                        title: head.bytes[..len].into(),
                    }),
                )
            }
            Format::Lines => {
                let end = if self.is_plain_text() {
                    guard::line_end(head)
                } else {
                    Some(self.line_end)
                };
                let Some(end) = end else { return Ok(None) };
                let crlf = self.is_plain_text() && end == b'\n';
                from(
                    0,
                    Dialect::Lines(Lines {
                        end,
                        crlf,
                        key: self.line_key.clone(),
                        nulls,
                    }),
                )
            }
            Format::Csv | Format::Tsv => table::open(head, &self.table, &self.keys, preferred)?
                .map(|preamble| preamble.map(Dialect::Table)),
            Format::Jsonl | Format::Json => {
                let lines = JsonRecords {
                    layout: JsonLayout::Lines,
                    wrapper: None,
                    paths: self.keys.clone(),
                    nulls,
                };
                if self.format == Format::Jsonl {
                    return Ok(from(0, Dialect::Json(lines)));
                }
                let preamble =
                    lines.open(head, self.records.as_deref(), self.table.role.is_side())?;
                preamble.map(|preamble| preamble.map(Dialect::Json))
            }
            Format::Bytes(width) => from(0, Dialect::Bytes(width)),
            format => {
                let int = format.int_type().unwrap_or(IntType::U64);
                from(
                    0,
                    Dialect::Ids(IdDialect::Raw {
                        int,
                        big_endian: self.big_endian && format.is_raw_int(),
                    }),
                )
            }
        })
    }
}

impl Dialect {
    /// What ends a line, unless the input is binary.
    pub fn line_end(&self) -> Option<u8> {
        self.width().is_none().then(|| self.terminator())
    }

    pub fn table(&self) -> Option<&Table> {
        if let Self::Table(table) = self {
            Some(table)
        } else {
            None
        }
    }

    /// Frees a title or wrapper that will not be written.
    pub fn drop_preamble(&mut self) {
        match self {
            Self::Ids(IdDialect::Text { title, .. }) | Self::Table(Table { title, .. }) => {
                *title = Vec::new()
            }
            Self::Json(JsonRecords {
                wrapper: Some(wrapper),
                ..
            }) => wrapper.forget_text(),
            _ => {}
        }
    }

    /// What was found out about the input, in words.
    pub fn describe(&self) -> Vec<String> {
        let fact = match self {
            Self::Table(table) if !table.is_empty() => return table.describe(),
            Self::Ids(IdDialect::Text { title, .. }) if !title.is_empty() => {
                format!("title {}", quoted(title.trim_ascii()))
            }
            Self::Lines(Lines { end: b'\r', .. }) => "lines end in CR".into(),
            Self::Json(JsonRecords {
                layout: JsonLayout::Values,
                ..
            }) => "values one after another".into(),
            _ => return Vec::new(),
        };
        vec![fact]
    }

    /// Fills `batch` from a chunk of any format but the ID formats.
    pub(super) fn parse(&self, batch: &mut BatchBuilder, errors: &mut ErrorSink) -> Result<()> {
        match self {
            Self::Lines(lines) => vectorized!(simd => lines.parse(simd, batch, errors)),
            Self::Table(table) => vectorized!(simd => table.parse(simd, batch, errors)),
            Self::Json(json) => vectorized!(simd => json.parse(simd, batch, errors)),
            Self::Bytes(width) => {
                (0..errors.bytes.len())
                    .step_by(*width)
                    .for_each(|start| batch.builder.borrow(start..start + width));
                Ok(())
            }
            Self::Ids(_) => unreachable!("IDs have a reader of their own"),
        }
    }

    /// Shows `visit` the keys of the first records of `text`, as far as they are sound.
    pub fn sample_keys(
        &self,
        text: &[u8],
        at_end: bool,
        max_records: usize,
        visit: impl FnMut(&[u8]),
    ) -> Result<()> {
        let bytes = &text[..self.cut(text, at_end, max_records).len];
        let mut batch = BatchBuilder::new(
            KeyRules {
                has_fields: true,
                ..KeyRules::default()
            },
            max_records,
        )?;
        batch.clear(Some(3 * bytes.len() + 32 * max_records), None)?;
        let mut errors = ErrorSink::ignored(bytes);
        // The job itself will come to an error, and say where it is.
        let _ = self.parse(&mut batch, &mut errors);
        batch.keys(bytes).iter().flatten().for_each(visit);
        Ok(())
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
            Cut {
                len: records * width,
                records,
                lines: 0,
            }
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
        match self {
            Self::Lines(lines) => lines.end,
            Self::Table(table) => table.syntax.line_end,
            _ => b'\n',
        }
    }

    fn overlong_hint(&self) -> &'static str {
        match self {
            Self::Ids(_) => " (if these are many IDs, name their separator with --delimiter)",
            Self::Table(table) if table.syntax.quote.is_some() => {
                " (or a quote that is never closed; see --quote)"
            }
            Self::Json(json) if json.layout != JsonLayout::Array => {
                " (if it holds the array of records, name that with --records)"
            }
            _ => "",
        }
    }
}
