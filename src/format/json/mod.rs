//! Records of `jsonl` and `json`.

mod array;
mod key;
mod syntax;
mod wrapper;

use std::ops::Range;

use fearless_simd::{Fallback, Simd};

pub use self::array::ArrayStage;
use self::array::{ElementEnds, ValueEnds, next_element};
use self::key::{Found, Names};
use self::syntax::{DEEPEST, Fault, Json};
pub use self::wrapper::wrapper_hint;
use self::wrapper::{NotFound, Wrapper};
use super::batch_builder::BatchBuilder;
use super::error_sink::ErrorSink;
use super::nulls::Nulls;
use super::scan::{self, BytePositions};
use crate::error::{Error, Result, quoted};
use crate::io::input::{Cut, Head, Preamble};
use crate::sys::{Scratch, vectorized};

/// How the records lie in a file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum JsonLayout {
    Lines,
    /// Objects or arrays one after another, each on any number of lines.
    Values,
    /// Each chunk starts with the array's `[`, or with a comma between its elements.
    Array,
}

#[derive(Clone, Debug, PartialEq)]
pub struct JsonRecords {
    pub layout: JsonLayout,
    pub wrapper: Option<Wrapper>,
    /// None of them empty. Without any, the key is the whole value.
    pub paths: Vec<String>,
    pub nulls: Nulls,
}

impl JsonRecords {
    /// Opens a `.json`, whose start shows its layout. `records` is the path of the array in a
    /// wrapper, which a side file need not have.
    pub fn open(
        mut self,
        head: &Head,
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
            (_, Some((_, Err(NotFound::Yet)))) if !head.is_all_there_is() => return Ok(None),
            (_, Some((path, Err(_)))) if !is_side => {
                let hint = wrapper_hint(head.bytes).unwrap_or_else(|| {
                    "--records names a member, or a dotted path of members".into()
                });
                let problem = format!(
                    "it has no array at {} within its first 512 KiB; {hint}",
                    quoted(path.as_bytes())
                );
                return Err(Error::malformed(head.name, problem));
            }
            (Some(b'{'), _) => {
                let Some(layout) = layout_of_objects(start, head) else {
                    return Ok(None);
                };
                len = 0;
                layout
            }
            _ => {
                let problem = "it starts with neither `[` nor `{`; remove what precedes its JSON or, if each line is a string or a number, say --format jsonl";
                return Err(Error::malformed(head.name, problem));
            }
        };
        Ok(Some(Preamble {
            framing: self,
            len,
            body_len: None,
        }))
    }

    pub fn split_off_last_field(&mut self) -> Self {
        let paths = self.paths.pop().into_iter().collect();
        Self {
            paths,
            nulls: Nulls::none(),
            ..self.clone()
        }
    }

    pub fn cut(&self, text: &[u8], at_end: bool, most: usize) -> Cut {
        let (mut len, mut records) = (0, 0);
        match self.layout {
            JsonLayout::Lines => return scan::cut_terminated(text, at_end, most, b'\n', b'\n'),
            JsonLayout::Values => {
                vectorized!(simd => for end in ValueEnds::new(simd, text).take(most) {
                    (len, records) = (end, records + 1);
                })
            }
            JsonLayout::Array => {
                vectorized!(simd => for end in ElementEnds::new(simd, text).take(most) {
                    // Whatever follows the closing bracket goes with it: a wrapper's end once that is
                    // whole, and anything else at once, to be complained of.
                    if text[end] == b',' {
                        (len, records) = (end, records + 1);
                    } else if self.wrapper.is_none() && !text[end + 1..].trim_ascii().is_empty() {
                        (len, records) = (text.len(), records + 1);
                    }
                })
            }
        }
        if at_end && len < text.len() && records < most {
            (len, records) = (text.len(), records + 1);
        }
        Cut {
            len,
            records,
            lines: scan::count(b'\n', &text[..len]),
        }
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
        let (mut elements, mut values) = (ElementEnds::new(simd, text), ValueEnds::new(simd, text));
        // An object has at most one member in five bytes.
        let mut space = Space {
            found: vec![Found::default(); self.paths.len()],
            names: Names {
                starts: Scratch::new(if batch.wants_keys { text.len() / 5 } else { 0 })?,
                ignore_case: batch.builder.rules().ignore_case,
            },
        };
        let mut start = 0;
        while start < text.len() {
            let record = match self.layout {
                JsonLayout::Lines => {
                    let end = lines.next().map_or(text.len(), |mark| mark + 1);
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
            let json = Json {
                simd,
                text,
                end: record.end,
            };
            let value_start = json.skip_space(record.start);
            if value_start == record.end {
            } else if batch.wants_keys {
                self.add_record(json, record, value_start, &mut space, batch, errors)?;
            } else {
                batch.push_record(record);
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn add_record<S: Simd>(
        &self,
        json: Json<S>,
        record: Range<usize>,
        start: usize,
        space: &mut Space,
        batch: &mut BatchBuilder,
        errors: &mut ErrorSink,
    ) -> Result<()> {
        let Space { found, names } = space;
        found.fill(Found::default());
        let end = if json.byte(start) == b'{' {
            key::find(json, start, &self.paths, found)
        } else {
            json.value(start)
        };
        let end = match end.map(|end| (end, json.skip_space(end))) {
            Ok((end, after)) if after == record.end => end,
            Ok((_, after)) => return self.complain(Fault::Unexpected(after), record, errors),
            Err(fault) => return self.complain(fault, record, errors),
        };
        let (mut fields, mut found) = (Ok(()), found.iter_mut());
        for index in 0..self.paths.len().max(1) {
            let mut value = Some(start..end);
            if let Some(path) = self.paths.get(index) {
                value = if json.byte(start) == b'[' {
                    key::descend(json, start, path.as_bytes())
                } else {
                    found.next().and_then(|found| found.value.take())
                };
                batch.note_field(index, value.is_some());
                value.take_if(|value| self.is_missing(&json.text[value.clone()]));
            }
            let value = value.unwrap_or_default();
            fields = fields.and(batch.builder.decoded_field(
                value.len(),
                #[inline(always)]
                |text| key::push_text(json, value, names, text),
            ));
        }
        batch.end_record(record, fields, !self.paths.is_empty(), errors)
    }

    #[inline(always)]
    fn is_missing(&self, value: &[u8]) -> bool {
        match value {
            [b'n', ..] => true,
            _ if self.nulls.is_default() => value.first() == Some(&b'N'),
            [b'"', ..] if value.contains(&b'\\') => self
                .nulls
                .contains(&Vec::from_iter(syntax::unescaped(value))),
            [b'"', text @ .., b'"'] | text => self.nulls.contains(text),
        }
    }

    #[cold]
    fn complain(&self, fault: Fault, record: Range<usize>, errors: &mut ErrorSink) -> Result<()> {
        let bytes = &errors.bytes[record.clone()];
        let is_line = self.layout == JsonLayout::Lines;
        let cause = match fault {
            Fault::TooDeep => format!("it nests deeper than the limit of {DEEPEST}"),
            _ if is_line && matches!(bytes.trim_ascii(), b"{" | b"[") => "it is read as a value on each line; `jq -c .` can reshape it, and --format json reads a file that is all pretty-printed".into(),
            Fault::Unexpected(at) if at >= record.start + bytes.trim_ascii_end().len() => "it ends too soon".into(),
            Fault::Unexpected(at) => format!("it goes wrong at its byte {}", at - record.start + 1),
        };
        let advice = if errors.is_side {
            ""
        } else {
            "; --rejects FILE sets such records aside"
        };
        errors.malformed(record, || {
            format!("is not JSON that can be read: {cause}{advice}")
        })
    }

    /// What to say of `record` if a key field is missing.
    pub fn describe_fields(record: &[u8]) -> String {
        let json = Json {
            simd: Fallback::new(),
            text: record,
            end: record.len(),
        };
        let (start, mut names) = (json.skip_space(0), Vec::new());
        if json.byte(start) == b'{' {
            let _ = json.members(start, |name, _| {
                names.extend(
                    (names.len() < 50).then(|| quoted(&record[name.start + 1..name.end - 1])),
                )
            });
        }
        let names = if names.is_empty() {
            "no members".into()
        } else {
            names.join(", ")
        };
        let hint = wrapper_hint(record)
            .map(|hint| format!("; {hint}"))
            .unwrap_or_default();
        format!("the first has {names}{hint}")
    }
}

/// Whether the objects that `text` starts with are one to a line. `None` if it takes more to tell.
///
/// A malformed line proves nothing, since JSON Lines may have some to be rejected.
fn layout_of_objects(text: &[u8], head: &Head) -> Option<JsonLayout> {
    let json = Json {
        simd: Fallback::new(),
        text,
        end: text.len(),
    };
    let (mut start, mut has_whole_line) = (0, false);
    while let Ok(end) = json.value(start) {
        let next = json.skip_space(end);
        let ends_line = text[end..next].contains(&b'\n') || (next == text.len() && head.at_end);
        if text[start..end].contains(&b'\n') || (!ends_line && json.byte(next) == b'{') {
            return Some(JsonLayout::Values);
        }
        (start, has_whole_line) = (next, has_whole_line || ends_line);
    }
    let is_first_line_malformed = match json.value(0) {
        Err(Fault::Unexpected(at)) => at + "-Infinity".len() < text.len() && text.contains(&b'\n'),
        _ => head.at_end,
    };
    let is_pretty = text.starts_with(b"{\n") || text.starts_with(b"{\r\n");
    if has_whole_line || (is_first_line_malformed && !is_pretty) {
        Some(JsonLayout::Lines)
    } else {
        // This layout reads lines too, only slower.
        (head.has_more || head.at_end || is_pretty).then_some(JsonLayout::Values)
    }
}

struct Space {
    found: Vec<Found>,
    names: Names,
}
