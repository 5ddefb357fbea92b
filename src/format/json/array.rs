//! Finds the elements of an array, or values that follow each other, and writes an array again.

use std::io::{self, Write};
use std::ops::Range;

use fearless_simd::Simd;

use super::wrapper::Wrapper;
use crate::error::Result;
use crate::format::error_sink::ErrorSink;
use crate::format::scan::BytePositions;
use crate::io::OutputStage;

/// The element after the bracket or comma at `start`, which then moves to the next.
#[inline(always)]
pub fn next_element<S: Simd>(
    ends: &mut ElementEnds<S>,
    wrapper: Option<&Wrapper>,
    start: &mut usize,
    errors: &ErrorSink,
) -> Result<Range<usize>> {
    let text = errors.bytes;
    let end = ends.next().unwrap_or(text.len());
    let padded = &text[*start + 1..end];
    let element_start = end - padded.trim_ascii_start().len();
    let element = element_start..element_start + padded.trim_ascii().len();
    let (at, problem) = match text.get(end) {
        None if errors.place.ends_input => (
            element_start,
            "the array is never closed; the file is cut short",
        ),
        Some(b']') if wrapper.is_some_and(|wrapper| !wrapper.close(&text[end + 1..])) => (
            end,
            "what follows the array is cut short, is not JSON, has a second member of its name, or is longer than the limit of 256 KiB",
        ),
        Some(b']') if wrapper.is_none() && !text[end + 1..].trim_ascii().is_empty() => (
            end,
            "more follows the end of the array; for a value on each line say --format jsonl",
        ),
        Some(b'}') => (end, "this `}` closes nothing"),
        next if element.is_empty() && (text[*start], next) != (b'[', Some(&b']')) => {
            (*start, "a comma has no element on one side")
        }
        next => {
            *start = if next == Some(&b',') { end } else { text.len() };
            return Ok(element);
        }
    };
    Err(errors.error(at, problem.into()))
}

/// The brackets and commas of a text that are in no string.
struct Punctuation<'a, S: Simd> {
    marks: BytePositions<'a, S, [u8; 7]>,
    text: &'a [u8],
}

impl<'a, S: Simd> Punctuation<'a, S> {
    #[inline(always)]
    fn new(simd: S, text: &'a [u8]) -> Self {
        Self {
            marks: BytePositions::new(simd, text, *br#""\,[]{}"#),
            text,
        }
    }

    /// The first at which `is_end` holds, given the mark and how many brackets are open before it.
    /// The byte at `skipped` is passed over.
    #[inline(always)]
    fn find(&mut self, mut skipped: usize, is_end: impl Fn(u8, usize) -> bool) -> Option<usize> {
        let (mut depth, mut in_string) = (0usize, false);
        loop {
            let at = self.marks.next()?;
            match self.text[at] {
                _ if at == skipped => {}
                b'"' => in_string = !in_string,
                b'\\' => skipped = at + 1,
                _ if in_string => {}
                b'[' | b'{' => depth += 1,
                mark if is_end(mark, depth) => return Some(at),
                mark => depth -= usize::from(mark != b','),
            }
        }
    }
}

/// The commas between an array's elements, then the bracket that closes it.
pub struct ElementEnds<'a, S: Simd> {
    punctuation: Punctuation<'a, S>,
    is_closed: bool,
}

impl<'a, S: Simd> ElementEnds<'a, S> {
    #[inline(always)]
    pub fn new(simd: S, text: &'a [u8]) -> Self {
        Self {
            punctuation: Punctuation::new(simd, text),
            is_closed: false,
        }
    }
}

impl<S: Simd> Iterator for ElementEnds<'_, S> {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        if self.is_closed {
            return None;
        }
        // The first byte is the bracket or comma that the text starts with.
        let end = self.punctuation.find(0, |_, depth| depth == 0)?;
        self.is_closed = self.punctuation.text[end] != b',';
        Some(end)
    }
}

/// Where each of the objects or arrays that follow each other in a text ends.
pub struct ValueEnds<'a, S: Simd>(Punctuation<'a, S>);

impl<'a, S: Simd> ValueEnds<'a, S> {
    #[inline(always)]
    pub fn new(simd: S, text: &'a [u8]) -> Self {
        Self(Punctuation::new(simd, text))
    }
}

impl<S: Simd> Iterator for ValueEnds<'_, S> {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        self.0
            .find(usize::MAX, |mark, depth| mark != b',' && depth <= 1)
            .map(|last| last + 1)
    }
}

/// Makes an array of elements that are each written after a comma.
pub struct ArrayStage<'a> {
    next: Box<dyn OutputStage + 'a>,
    wrapper: Option<Wrapper>,
    is_open: bool,
}

impl<'a> ArrayStage<'a> {
    pub fn new(next: Box<dyn OutputStage + 'a>, wrapper: Option<Wrapper>) -> Self {
        Self {
            next,
            wrapper,
            is_open: false,
        }
    }

    fn open(&mut self) -> io::Result<()> {
        self.is_open = true;
        self.next
            .write_all(self.wrapper.as_ref().map_or(&[], Wrapper::before))?;
        self.next.write_all(b"[")
    }
}

impl Write for ArrayStage<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if bytes.is_empty() || self.is_open {
            return self.next.write(bytes);
        }
        // The bracket takes the place of the first comma.
        self.open()?;
        Ok(1)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.next.flush()
    }
}

impl OutputStage for ArrayStage<'_> {
    fn close(mut self: Box<Self>) -> io::Result<()> {
        if self.is_open {
            self.next.write_all(b"\n")
        } else {
            self.open()
        }?;
        let after = self.wrapper.as_ref().map_or(&[][..], Wrapper::after);
        self.next
            .write_all(&[b"]", after.trim_ascii_end(), b"\n"].concat())?;
        self.next.close()
    }
}
