//! Lines of any bytes.

use fearless_simd::Simd;

use super::batch_builder::BatchBuilder;
use super::error_sink::ErrorSink;
use super::nulls::Nulls;
use super::scan::{BytePositions, without_line_end};
use crate::error::Result;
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
    /// Numbered from 0, and split at the delimiter or else at runs of blanks.
    Fields {
        numbers: Vec<usize>,
        delimiter: Option<u8>,
    },
    /// The line is an entry in a list of keys: all its fields, between tabs if there are several.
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
        let (text, rules, mut start) = (errors.bytes, batch.builder.rules(), 0);
        let borrows = !rules.rewrites() && !matches!(self.key, LineKey::Fields { .. });
        if self.end == b'\r'
            && let Some(at) = memchr::memchr(b'\n', text)
        {
            let problem = "this line has an LF, but those above end in a lone CR; give the file one kind of line end, or say --raw if only LF ends a line";
            return Err(errors.error(at, problem.into()));
        }
        let mut marks = BytePositions::new(simd, text, [self.end]);
        while start < text.len() {
            let (end, mut content_end) = marks
                .next()
                .map_or((text.len(), text.len()), |mark| (mark + 1, mark));
            if self.crlf {
                content_end = start + without_line_end(&text[start..end]).len();
            }
            let content = &text[start..content_end];
            if !batch.wants_keys {
                batch.push_record(start..end);
            } else if borrows {
                let kept = rules.trimmed(content);
                batch.builder.borrow(start + kept.start..start + kept.end);
                batch.push_record(start..end);
            } else {
                let fields = self.add_fields(content, batch);
                batch.end_record(
                    start..end,
                    fields,
                    matches!(self.key, LineKey::Fields { .. }),
                    errors,
                )?;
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

    /// What to say of `line` if a key field is missing.
    pub fn describe_fields(&self, line: &[u8]) -> String {
        let delimiter = if let LineKey::Fields { delimiter, .. } = self.key {
            delimiter
        } else {
            None
        };
        let count = (0..1000)
            .take_while(|&number| nth_field(without_line_end(line), number, delimiter).is_some())
            .count();
        format!(
            "the first has {count} field(s), split at {}",
            if delimiter.is_some() {
                "the --delimiter"
            } else {
                "blanks (see --delimiter)"
            }
        )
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
        (line, number) = (&line[end? + 1..], number - 1);
    }
}
