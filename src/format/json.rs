//! Records of `jsonl` and `json`.

use std::io::{self, Write};
use std::ops::Range;

use fearless_simd::Simd;

use super::batch::Batch;
use super::complaints::Complaints;
use super::json_key::{self, Found, Names};
use super::json_syntax::{DEEPEST, Fault, Json};
use super::scan::{self, Marks};
use crate::error::{Error, Result, quoted};
use crate::sink::Stage;
use crate::source::{Cut, Head, Preamble};
use crate::sys::{Scratch, vectorized};

#[derive(Clone, Debug, PartialEq)]
pub struct JsonRecords {
    /// Each chunk then starts with the array's `[` or with a comma between its elements.
    pub is_array: bool,
    /// None of them empty. Without any, the key is the whole value.
    pub paths: Vec<String>,
}

impl JsonRecords {
    /// Opens a `.json`, which may turn out to be JSON Lines.
    pub fn open(head: &Head, paths: &[String]) -> Result<Option<Preamble<Self>>> {
        let start = head.bytes.trim_ascii_start();
        let is_array = match start.first() {
            None if !head.at_end => return Ok(None),
            None | Some(b'[') => true,
            Some(b'{') => false,
            Some(_) => {
                return Err(Error::input(
                    head.name,
                    "it starts with neither `[` nor `{`; for a value on each line say --format jsonl",
                ));
            }
        };
        let len = if is_array { head.bytes.len() - start.len() } else { 0 };
        Ok(Some(Preamble { framing: Self { is_array, paths: paths.into() }, len, body_len: None }))
    }

    pub fn cut(&self, text: &[u8], at_end: bool, most: usize) -> Cut {
        if !self.is_array {
            return scan::cut_terminated(text, at_end, most, b'\n', b'\n');
        }
        let (mut len, mut records) = (0, 0);
        vectorized!(simd => for end in ElementEnds::new(simd, text).take(most) {
            // Whatever follows the closing bracket goes with it, to be complained of.
            if text[end] == b',' {
                (len, records) = (end, records + 1);
            } else if !text[end + 1..].trim_ascii().is_empty() {
                (len, records) = (text.len(), records + 1);
            }
        });
        if at_end && len < text.len() && records < most {
            (len, records) = (text.len(), records + 1);
        }
        Cut { len, records, lines: scan::count(b'\n', &text[..len]) }
    }

    #[inline(always)]
    pub fn parse<S: Simd>(
        &self,
        simd: S,
        batch: &mut Batch,
        complaints: &mut Complaints,
    ) -> Result<()> {
        let text = complaints.bytes;
        let (mut lines, mut elements) =
            (Marks::new(simd, text, *b"\n"), ElementEnds::new(simd, text));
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
            let record = if self.is_array {
                next_element(&mut elements, &mut start, complaints)?
            } else {
                let end = lines.next().map_or(text.len(), |mark| mark + 1);
                std::mem::replace(&mut start, end)..end
            };
            let json = Json { simd, text, end: record.end };
            let value_start = json.skip_space(record.start);
            if value_start == record.end {
            } else if batch.wants_keys {
                self.add_record(json, record, value_start, &mut space, batch, complaints)?;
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
        batch: &mut Batch,
        complaints: &mut Complaints,
    ) -> Result<()> {
        let Space { found, names } = space;
        found.fill(Found::default());
        let end = if json.byte(start) == b'{' {
            json_key::find(json, start, &self.paths, found)
        } else {
            json.value(start)
        };
        let end = match end.map(|end| (end, json.skip_space(end))) {
            Ok((end, after)) if after == record.end => end,
            Ok((_, after)) => return self.complain(Fault::Unexpected(after), record, complaints),
            Err(fault) => return self.complain(fault, record, complaints),
        };
        let (mut fields, mut found) = (Ok(()), found.iter_mut());
        for index in 0..self.paths.len().max(1) {
            let mut value = Some(start..end);
            if let Some(path) = self.paths.get(index) {
                value = if json.byte(start) == b'[' {
                    json_key::descend(json, start, path.as_bytes())
                } else {
                    found.next().and_then(|found| found.value.take())
                };
                batch.note_field(index, value.is_some());
                value.take_if(|value| json.byte(value.start) == b'n');
            }
            let value = value.unwrap_or_default();
            fields = fields.and(batch.builder.decoded_field(
                value.len(),
                #[inline(always)]
                |text| json_key::push_text(json, value, names, text),
            ));
        }
        batch.end_record(record, fields, !self.paths.is_empty(), complaints)
    }

    #[cold]
    fn complain(
        &self,
        fault: Fault,
        record: Range<usize>,
        complaints: &mut Complaints,
    ) -> Result<()> {
        let (bytes, is_array) = (&complaints.bytes[record.clone()], self.is_array);
        let cause = match fault {
            Fault::TooDeep => format!("it nests deeper than the limit of {DEEPEST}"),
            _ if !is_array && matches!(bytes.trim_ascii(), b"{" | b"[") => "each value must be on one line, or in one top-level array under --format json; `jq -c` can reshape it".into(),
            Fault::Unexpected(at) if at >= record.start + bytes.trim_ascii_end().len() => "it ends too soon".into(),
            Fault::Unexpected(at) => format!("it goes wrong at its byte {}", at - record.start + 1),
        };
        complaints.malformed(record, || {
            format!("is not JSON that can be read: {cause}; --rejects FILE sets such records aside")
        })
    }

    /// What to say of `record` if a key field is missing.
    pub fn describe_fields(record: &[u8]) -> String {
        let json = Json { simd: fearless_simd::Fallback::new(), text: record, end: record.len() };
        let (start, mut names) = (json.skip_space(0), Vec::new());
        if json.byte(start) == b'{' {
            let _ = json.members(start, |name, _| {
                names.extend(
                    (names.len() < 50).then(|| quoted(&record[name.start + 1..name.end - 1])),
                )
            });
        }
        format!(
            "the first has {}",
            if names.is_empty() { "no members".into() } else { names.join(", ") }
        )
    }
}

struct Space {
    found: Vec<Found>,
    names: Names,
}

/// The element after the bracket or comma at `start`, which then moves to the next.
#[inline(always)]
fn next_element<S: Simd>(
    ends: &mut ElementEnds<S>,
    start: &mut usize,
    complaints: &Complaints,
) -> Result<Range<usize>> {
    let text = complaints.bytes;
    let end = ends.next().unwrap_or(text.len());
    let padded = &text[*start + 1..end];
    let element_start = end - padded.trim_ascii_start().len();
    let element = element_start..element_start + padded.trim_ascii().len();
    let (at, problem) = match text.get(end) {
        None if complaints.place.ends_input => {
            (element_start, "the array is never closed; the file is cut short")
        }
        Some(b']') if !text[end + 1..].trim_ascii().is_empty() => {
            (end, "more follows the end of the array; for a value on each line say --format jsonl")
        }
        Some(b'}') => (end, "this `}` closes nothing"),
        next if element.is_empty() && (text[*start], next) != (b'[', Some(&b']')) => {
            (*start, "a comma has no element on one side")
        }
        next => {
            *start = if next == Some(&b',') { end } else { text.len() };
            return Ok(element);
        }
    };
    Err(complaints.error(at, problem.into()))
}

/// The commas between an array's elements, then the bracket that closes it.
struct ElementEnds<'a, S: Simd> {
    marks: Marks<'a, S, 7>,
    text: &'a [u8],
    is_closed: bool,
}

impl<'a, S: Simd> ElementEnds<'a, S> {
    #[inline(always)]
    fn new(simd: S, text: &'a [u8]) -> Self {
        Self { marks: Marks::new(simd, text, *br#""\,[]{}"#), text, is_closed: false }
    }
}

impl<S: Simd> Iterator for ElementEnds<'_, S> {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        // The first byte is the bracket or comma that the text starts with.
        let (mut depth, mut in_string, mut escaped) = (0usize, false, 0);
        while !self.is_closed {
            let at = self.marks.next()?;
            match self.text[at] {
                _ if at == escaped => {}
                b'"' => in_string = !in_string,
                b'\\' => escaped = at + 1,
                _ if in_string => {}
                b'[' | b'{' => depth += 1,
                mark if depth == 0 => {
                    self.is_closed = mark != b',';
                    return Some(at);
                }
                mark => depth -= usize::from(mark != b','),
            }
        }
        None
    }
}

/// Makes an array of elements that are each written after a comma.
pub struct ArrayStage<'a> {
    pub next: Box<dyn Stage + 'a>,
    pub is_open: bool,
}

impl Write for ArrayStage<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if bytes.is_empty() || std::mem::replace(&mut self.is_open, true) {
            self.next.write(bytes)
        } else {
            self.next.write(b"[")
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.next.flush()
    }
}

impl Stage for ArrayStage<'_> {
    fn close(mut self: Box<Self>) -> io::Result<()> {
        self.next.write_all(if self.is_open { b"\n]\n" } else { b"[]\n" })?;
        self.next.close()
    }
}
