//! Cuts a JSON input into records, checks them and builds their keys.

use std::ops::Range;

use fearless_simd::Simd;

use super::boundaries::{ElementEnds, ValueEnds, next_element};
use super::hints::wrapper_hint;
use super::key_text::{MemberSorter, push_text};
use super::layout::{JsonLayout, layout_of_objects};
use super::path::{self, PathMatch};
use super::syntax::{JsonError, JsonText, MAX_DEPTH, unescaped};
use super::wrapper::{ArrayNotFound, Wrapper};
use crate::error::option_name::{FORMAT, RECORDS, REJECTS};
use crate::error::{Error, InputErrorKind, Result, quoted};
use crate::format::batch_builder::BatchBuilder;
use crate::format::error_sink::ErrorSink;
use crate::format::nulls::Nulls;
use crate::format::scan::{self, BytePositions};
use crate::io::input::{Cut, InputHead, Preamble};
use crate::sys::{Scratch, vectorized};

/// The dialect of one JSON input.
#[derive(Clone, Debug, PartialEq)]
pub struct JsonRecords {
    pub layout: JsonLayout,
    pub wrapper: Option<Wrapper>,
    /// The path of each key field. No path is empty. Without paths, the key is the whole value.
    pub paths: Vec<String>,
    pub nulls: Nulls,
}

/// Buffers for building keys, reused for each record of a chunk.
struct JsonKeyBuffers {
    /// One for each path.
    matches: Vec<PathMatch>,
    sorter: MemberSorter,
}

impl JsonRecords {
    /// Infers the layout of a `.json` file from its start. Returns `None` if more of the input is
    /// needed. `records` is the path of the array in a wrapper, which a side file need not have.
    pub fn open(
        mut self,
        head: &InputHead,
        records: Option<&str>,
        is_side: bool,
    ) -> Result<Option<Preamble<Self>>> {
        let start = head.bytes.trim_ascii_start();
        let mut len = head.bytes.len() - start.len();
        let wrapper = records
            .filter(|_| start.starts_with(b"{"))
            .map(|path| (path, Wrapper::find(head.bytes, path)));
        self.layout = match (start.first(), wrapper) {
            (None, _) if !head.at_end => return Ok(None),
            (None | Some(b'['), _) => JsonLayout::Array,
            (_, Some((_, Ok(wrapper)))) => {
                len = wrapper.before().len();
                self.wrapper = Some(wrapper);
                JsonLayout::Array
            }
            (_, Some((_, Err(ArrayNotFound::NeedsMoreInput)))) if !head.is_final() => {
                return Ok(None);
            }
            (_, Some((path, Err(_)))) if !is_side => {
                let hint = wrapper_hint(head.bytes).unwrap_or_else(|| {
                    format!("{RECORDS} names a member, or a dotted path of members")
                });
                let path = quoted(path.as_bytes());
                let problem = format!("it has no array at {path} within its first 512 KiB; {hint}");
                return Err(InputErrorKind::MissingField.at(head.name, problem));
            }
            (Some(b'{'), _) => {
                let Some(layout) = layout_of_objects(start, head) else {
                    return Ok(None);
                };
                len = 0;
                layout
            }
            _ => {
                let problem = format!(
                    "it starts with neither `[` nor `{{`; remove what precedes its JSON or, \
                     if each line is a string or a number, say {}",
                    FORMAT.set("jsonl")
                );
                return Err(Error::malformed(head.name, problem));
            }
        };
        Ok(Some(Preamble::new(self, len)))
    }

    pub fn split_off_last_field(&mut self) -> Self {
        let paths = self.paths.pop().into_iter().collect();
        Self {
            paths,
            nulls: Nulls::none(),
            ..self.clone()
        }
    }

    pub fn cut(&self, text: &[u8], at_end: bool, max_records: usize) -> Cut {
        let mut len = 0;
        let mut records = 0;
        match self.layout {
            JsonLayout::Lines => {
                return scan::cut_terminated(text, at_end, max_records, b'\n', b'\n');
            }
            JsonLayout::Values => {
                vectorized!(simd => for end in ValueEnds::new(simd, text).take(max_records) {
                    len = end;
                    records += 1;
                })
            }
            JsonLayout::Array => {
                vectorized!(simd => for end in ElementEnds::new(simd, text).take(max_records) {
                    // The last element takes along the text after the closing bracket. The end of
                    // a wrapper waits for the end of the input. Any other text is an error, so it
                    // is passed on at once.
                    if text[end] == b',' {
                        len = end;
                        records += 1;
                    } else if self.wrapper.is_none() && !text[end + 1..].trim_ascii().is_empty() {
                        len = text.len();
                        records += 1;
                    }
                })
            }
        }
        let takes_rest = at_end && records < max_records;
        scan::cut_after(text, len, records, takes_rest, b'\n')
    }

    #[inline(always)]
    pub fn parse<S: Simd>(
        &self,
        simd: S,
        batch: &mut BatchBuilder,
        errors: &mut ErrorSink,
    ) -> Result<()> {
        let text = errors.bytes;
        let mut lines = BytePositions::new(simd, text, *b"\n");
        let mut elements = ElementEnds::new(simd, text);
        let mut values = ValueEnds::new(simd, text);
        let mut buffers = JsonKeyBuffers {
            matches: vec![PathMatch::default(); self.paths.len()],
            sorter: MemberSorter {
                // A member takes at least five bytes.
                starts: Scratch::new(if batch.wants_keys { text.len() / 5 } else { 0 })?,
                ignore_case: batch.builder.rules().ignore_case,
            },
        };
        let mut start = 0;
        while start < text.len() {
            let record = match self.layout {
                JsonLayout::Lines => {
                    let end = lines.next().map_or(text.len(), |at| at + 1);
                    std::mem::replace(&mut start, end)..end
                }
                JsonLayout::Values => {
                    let end = values.next().unwrap_or(text.len());
                    let len = text[std::mem::replace(&mut start, end)..end]
                        .trim_ascii_start()
                        .len();
                    end - len..end
                }
                JsonLayout::Array => {
                    next_element(&mut elements, self.wrapper.as_ref(), &mut start, errors)?
                }
            };
            let json = JsonText {
                simd,
                text,
                end: record.end,
            };
            let value_start = json.skip_space(record.start);
            if value_start == record.end {
                continue;
            }
            if batch.wants_keys {
                self.add_record(json, record, value_start, &mut buffers, batch, errors)?;
            } else {
                batch.push_record(record);
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn add_record<S: Simd>(
        &self,
        json: JsonText<S>,
        record: Range<usize>,
        start: usize,
        buffers: &mut JsonKeyBuffers,
        batch: &mut BatchBuilder,
        errors: &mut ErrorSink,
    ) -> Result<()> {
        let JsonKeyBuffers { matches, sorter } = buffers;
        matches.fill(PathMatch::default());
        let end = if json.byte(start) == b'{' {
            path::find(json, start, &self.paths, matches)
        } else {
            json.value(start)
        };
        let end = match end.map(|end| (end, json.skip_space(end))) {
            Ok((end, after)) if after == record.end => end,
            Ok((_, after)) => {
                return self.reject_or_fail(JsonError::Unexpected(after), record, errors);
            }
            Err(error) => return self.reject_or_fail(error, record, errors),
        };
        let mut added = Ok(());
        let mut matches = matches.iter_mut();
        for index in 0..self.paths.len().max(1) {
            let mut value = Some(start..end);
            if let Some(path) = self.paths.get(index) {
                value = if json.byte(start) == b'[' {
                    path::descend(json, start, path.as_bytes())
                } else {
                    matches.next().and_then(|matched| matched.value.take())
                };
                batch.note_field(index, value.is_some());
                value.take_if(|value| self.is_missing(&json.text[value.clone()]));
            }
            let value = value.unwrap_or_default();
            added = added.and(batch.builder.decoded_field(
                value.len(),
                #[inline(always)]
                |text| push_text(json, value, sorter, text),
            ));
        }
        batch.end_record(record, added, !self.paths.is_empty(), errors)
    }

    /// Whether `value` is `null` or a null marker. Without the user's markers, `NaN` is one.
    #[inline(always)]
    fn is_missing(&self, value: &[u8]) -> bool {
        match value {
            [b'n', ..] => true,
            _ if self.nulls.is_default() => value.first() == Some(&b'N'),
            [b'"', ..] if value.contains(&b'\\') => {
                self.nulls.contains(&Vec::from_iter(unescaped(value)))
            }
            [b'"', text @ .., b'"'] | text => self.nulls.contains(text),
        }
    }

    #[cold]
    fn reject_or_fail(
        &self,
        error: JsonError,
        record: Range<usize>,
        errors: &mut ErrorSink,
    ) -> Result<()> {
        let bytes = &errors.bytes[record.clone()];
        let is_line = self.layout == JsonLayout::Lines;
        let (kind, cause) = match error {
            JsonError::TooDeep => (
                InputErrorKind::LimitReached,
                format!("it nests deeper than the limit of {MAX_DEPTH}"),
            ),
            JsonError::Unexpected(at) => {
                let cause = if is_line && matches!(bytes.trim_ascii(), b"{" | b"[") {
                    format!(
                        "it is read as a value on each line; `jq -c .` can reshape it, \
                         and {} reads a file that is all pretty-printed",
                        FORMAT.set("json")
                    )
                } else if at >= record.start + bytes.trim_ascii_end().len() {
                    "it ends too soon".into()
                } else {
                    format!("it goes wrong at its byte {}", at - record.start + 1)
                };
                (InputErrorKind::Malformed, cause)
            }
        };
        let is_side = errors.is_side;
        errors.reject_or_fail(kind, record, || {
            let mut problem = format!("is not JSON that can be read: {cause}");
            if !is_side {
                problem += &format!("; {} sets such records aside", REJECTS.set("FILE"));
            }
            problem
        })
    }
}
