//! The `lines` format: each line is a record, and may hold any bytes.

use fearless_simd::Simd;

use super::batch_builder::BatchBuilder;
use super::error_sink::ErrorSink;
use super::nulls::Nulls;
use super::scan::{BytePositions, without_line_end};
use crate::error::option_name::{DELIMITER, RAW};
use crate::error::{Error, Result};
use crate::key::KeyFault;

#[derive(Clone, Debug, PartialEq)]
pub struct Lines {
    /// LF, a lone CR or NUL.
    pub end: u8,
    /// A CR before the newline belongs to the line end.
    pub crlf: bool,
    pub key: LineKey,
    pub nulls: Nulls,
}

#[derive(Clone, Debug, PartialEq)]
pub enum LineKey {
    Whole,
    /// Fields are numbered from 0, and split at the delimiter or else at runs of blanks.
    Fields {
        numbers: Vec<usize>,
        delimiter: Option<u8>,
    },
    /// The line is an entry in a list of keys. If keys have `several` fields, tabs separate them.
    Listed {
        several: bool,
    },
}

impl Lines {
    #[inline(always)]
    pub fn parse<S: Simd>(
        &self,
        simd: S,
        batch: &mut BatchBuilder,
        errors: &mut ErrorSink,
    ) -> Result<()> {
        let text = errors.bytes;
        let rules = batch.builder.rules();
        let has_key_fields = matches!(self.key, LineKey::Fields { .. });
        let is_key_borrowed = !rules.rewrites() && !has_key_fields;
        if self.end == b'\r'
            && let Some(at) = memchr::memchr(b'\n', text)
        {
            let problem = format!(
                "this line has an LF, but those above end in a lone CR; \
                 give the file one kind of line end, or say {RAW} if only LF ends a line"
            );
            return Err(Error::malformed(errors.place_of(at), problem));
        }
        let mut line_ends = BytePositions::new(simd, text, [self.end]);
        let mut start = 0;
        while start < text.len() {
            let (end, mut content_end) = line_ends
                .next()
                .map_or((text.len(), text.len()), |at| (at + 1, at));
            if self.crlf {
                content_end = start + without_line_end(&text[start..end]).len();
            }
            let content = &text[start..content_end];
            if !batch.wants_keys {
                batch.push_record(start..end);
            } else if is_key_borrowed {
                let trimmed = rules.trimmed(content);
                batch
                    .builder
                    .borrow(start + trimmed.start..start + trimmed.end);
                batch.push_record(start..end);
            } else {
                let added = self.add_fields(content, batch);
                batch.end_record(start..end, added, has_key_fields, errors)?;
            }
            start = end;
        }
        Ok(())
    }

    #[inline(always)]
    fn add_fields(&self, line: &[u8], batch: &mut BatchBuilder) -> Result<(), KeyFault> {
        match self.key {
            LineKey::Whole | LineKey::Listed { several: false } => batch.builder.field(line),
            LineKey::Listed { several: true } => line
                .split(|&byte| byte == b'\t')
                .try_for_each(|field| batch.builder.field(field)),
            LineKey::Fields {
                ref numbers,
                delimiter,
            } => {
                for (index, &number) in numbers.iter().enumerate() {
                    let field = nth_field(line, number, delimiter);
                    batch.note_field(index, field.is_some());
                    let value = field.filter(|field| self.nulls.position(field).is_none());
                    batch.builder.field(value.unwrap_or_default())?;
                }
                Ok(())
            }
        }
    }

    pub fn split_off_last_field(&mut self) -> Self {
        let LineKey::Fields { numbers, delimiter } = &mut self.key else {
            unreachable!("a job that watches a field has a key")
        };
        let key = LineKey::Fields {
            numbers: numbers.pop().into_iter().collect(),
            delimiter: *delimiter,
        };
        Self {
            key,
            nulls: Nulls::none(),
            ..*self
        }
    }

    /// The fields that `line` has, for the message about a missing key field.
    pub fn describe_fields(&self, line: &[u8]) -> String {
        let delimiter = match self.key {
            LineKey::Fields { delimiter, .. } => delimiter,
            _ => None,
        };
        let count = (0..1000)
            .take_while(|&number| nth_field(without_line_end(line), number, delimiter).is_some())
            .count();
        let separator = match delimiter {
            Some(_) => format!("the separator given with {DELIMITER}"),
            None => format!("blanks (see {DELIMITER})"),
        };
        format!("the first has {count} field(s), split at {separator}")
    }
}

#[inline(always)]
fn nth_field(mut line: &[u8], mut number: usize, delimiter: Option<u8>) -> Option<&[u8]> {
    loop {
        let end = match delimiter {
            Some(delimiter) => memchr::memchr(delimiter, line),
            None => {
                line = &line[line.iter().position(|byte| !b" \t".contains(byte))?..];
                memchr::memchr2(b' ', b'\t', line)
            }
        };
        if number == 0 {
            return Some(&line[..end.unwrap_or(line.len())]);
        }
        line = &line[end? + 1..];
        number -= 1;
    }
}
