//! Finds where records end: the elements of an array, or values that follow each other.

use std::ops::Range;

use fearless_simd::Simd;

use super::wrapper::Wrapper;
use crate::error::option_name::FORMAT;
use crate::error::{Error, Result};
use crate::format::error_sink::ErrorSink;
use crate::format::scan::BytePositions;

/// Returns the element after the bracket or comma at `start`, and moves `start` past the element.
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
            "what follows the array is cut short, is not JSON, has a second member of its name, \
             or is longer than the limit of 256 KiB",
        ),
        Some(b']') if wrapper.is_none() && !text[end + 1..].trim_ascii().is_empty() => {
            let jsonl = FORMAT.set("jsonl");
            let problem =
                format!("more follows the end of the array; for a value on each line say {jsonl}");
            return Err(Error::malformed(errors.place_of(end), problem));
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
    Err(Error::malformed(errors.place_of(at), problem))
}

/// The brackets and commas of a text that are outside strings.
struct Punctuation<'a, S: Simd> {
    positions: BytePositions<'a, S, [u8; 7]>,
    text: &'a [u8],
}

impl<'a, S: Simd> Punctuation<'a, S> {
    #[inline(always)]
    fn new(simd: S, text: &'a [u8]) -> Self {
        Self {
            positions: BytePositions::new(simd, text, *br#""\,[]{}"#),
            text,
        }
    }

    /// The position of the next comma or closing bracket for which `is_end` is true. `is_end` gets
    /// that byte and the number of brackets open before it. The byte at `skipped` is ignored.
    #[inline(always)]
    fn find(&mut self, mut skipped: usize, is_end: impl Fn(u8, usize) -> bool) -> Option<usize> {
        let mut depth = 0usize;
        let mut in_string = false;
        loop {
            let at = self.positions.next()?;
            match self.text[at] {
                _ if at == skipped => {}
                b'"' => in_string = !in_string,
                b'\\' => skipped = at + 1,
                _ if in_string => {}
                b'[' | b'{' => depth += 1,
                byte if is_end(byte, depth) => return Some(at),
                byte => depth -= usize::from(byte != b','),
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
            .find(usize::MAX, |byte, depth| byte != b',' && depth <= 1)
            .map(|last| last + 1)
    }
}
