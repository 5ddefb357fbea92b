//! How the user wants an input read, and the step from those options to the input's dialect.

use encoding_rs::Encoding;

use super::dialect::Dialect;
use super::guard;
use super::ids::{IdDialect, IdText, IntType, npy, roaring};
use super::json::{JsonLayout, JsonRecords};
use super::lines::{LineKey, Lines};
use super::name::Format;
use super::table::{self, Syntax, TableOptions};
use crate::error::Result;
use crate::io::input::{InputHead, Preamble, TextDecoding, Transform};

/// How to read one input.
#[derive(Clone, Debug)]
pub struct ReadOptions {
    pub format: Format,
    /// The format is a guess that the contents may contradict.
    pub guessed: bool,
    /// The input's extension is `.bin`, which says only that it is binary.
    pub is_named_bin: bool,
    pub big_endian: bool,
    pub raw: bool,
    pub encoding: Option<&'static Encoding>,
    pub line_end: u8,
    /// The key fields, for `csv`, `tsv` and JSON.
    pub keys: Vec<String>,
    pub line_key: LineKey,
    /// The path of the array of records within a JSON object.
    pub records: Option<String>,
    /// The delimiter, nulls and role in here apply to the other formats too.
    pub table: TableOptions,
}

impl ReadOptions {
    /// How to decode the input's characters, if the format is text.
    pub fn text(&self) -> Option<TextDecoding> {
        self.format.is_text().then_some(TextDecoding {
            raw: self.raw,
            encoding: self.encoding,
            is_side: self.table.role.is_side(),
        })
    }

    /// What turns the input into raw integers, if it cannot be cut into records as it is.
    pub fn transform(&self) -> Option<Transform> {
        match self.format {
            Format::Roaring => Some(roaring::members::<false>),
            Format::Roaring64 => Some(roaring::members::<true>),
            _ => None,
        }
    }

    /// Infers the input's dialect from its start. Returns `None` if more of the input is needed.
    ///
    /// A table gets the quoting of `preferred`, unless its rows show another.
    pub fn open(
        &self,
        head: &InputHead,
        preferred: Option<Syntax>,
    ) -> Result<Option<Preamble<Dialect>>> {
        self.check(head)?;
        Ok(match self.format {
            Format::Npy => npy::open(head)?.map(|preamble| preamble.map(Dialect::Ids)),
            Format::Decimal | Format::Ipv4 => self.open_id_text(head),
            Format::Lines => self.open_lines(head),
            Format::Csv | Format::Tsv => table::open(head, &self.table, &self.keys, preferred)?
                .map(|preamble| preamble.map(Dialect::Table)),
            Format::Jsonl => Some(Preamble::new(Dialect::Json(self.json_lines()), 0)),
            Format::Json => self
                .json_lines()
                .open(head, self.records.as_deref(), self.table.role.is_side())?
                .map(|preamble| preamble.map(Dialect::Json)),
            Format::Bytes(width) => Some(Preamble::new(Dialect::Bytes(width), 0)),
            format => {
                let ids = IdDialect::Raw {
                    int: format.int_type().unwrap_or(IntType::U64),
                    big_endian: self.big_endian && format.is_raw_int(),
                };
                Some(Preamble::new(Dialect::Ids(ids), 0))
            }
        })
    }

    fn open_id_text(&self, head: &InputHead) -> Option<Preamble<Dialect>> {
        let text = IdText {
            dotted: self.format == Format::Ipv4,
            delimiter: self.table.delimiter.unwrap_or(b'\n'),
            nulls: self.table.nulls.clone(),
        };
        let len = text.title_len(head)?;
        let title = head.bytes[..len].into();
        let ids = IdDialect::Text { text, title };
        Some(Preamble::new(Dialect::Ids(ids), len))
    }

    fn open_lines(&self, head: &InputHead) -> Option<Preamble<Dialect>> {
        let end = if self.is_plain_text() {
            guard::line_end(head)?
        } else {
            self.line_end
        };
        let lines = Lines {
            end,
            crlf: self.is_plain_text() && end == b'\n',
            key: self.line_key.clone(),
            nulls: self.table.nulls.clone(),
        };
        Some(Preamble::new(Dialect::Lines(lines), 0))
    }

    fn json_lines(&self) -> JsonRecords {
        JsonRecords {
            layout: JsonLayout::Lines,
            wrapper: None,
            paths: self.keys.clone(),
            nulls: self.table.nulls.clone(),
        }
    }

    fn is_plain_text(&self) -> bool {
        self.format.is_text() && !self.raw && self.line_end == b'\n'
    }

    /// Refuses contents that are clearly not in the format.
    fn check(&self, head: &InputHead) -> Result<()> {
        if self.format.is_text() && !self.raw {
            guard::check_unpacked(head)?;
        } else if self.format.is_raw_int() && self.guessed {
            guard::check_not_compressed(head)?;
        }
        if self.format == Format::U32 && self.guessed && self.is_named_bin {
            guard::check_bin(head, self.big_endian)?;
        }
        if !self.is_plain_text() {
            return Ok(());
        }
        match self.format {
            Format::Lines if self.guessed => guard::check_lines(head),
            Format::Lines | Format::Json => Ok(()),
            Format::Csv | Format::Tsv => guard::check_text(head),
            _ => {
                guard::check_text(head)?;
                guard::check_line_ends(head)
            }
        }
    }
}
