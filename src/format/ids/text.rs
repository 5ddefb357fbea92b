//! Parses the `decimal` and `ipv4` formats. Titles, spaces, quotes and null markers are allowed,
//! since exported files have them.

use std::net::{Ipv4Addr, Ipv6Addr};
use std::ops::Range;

use fearless_simd::Simd;

use super::digits;
use super::int::DECIMAL_VALUES;
use crate::batch::NullLine;
use crate::error::option_name::{DELIMITER, FORMAT, NULLS, REJECTS};
use crate::error::{InputErrorKind, Result};
use crate::format::error_sink::ErrorSink;
use crate::format::nulls::Nulls;
use crate::format::scan::{BytePositions, without_line_end};
use crate::io::input::InputHead;
use crate::sys::vectorized;

const MAX_TITLE_LINES: usize = 10;

#[derive(Clone, Debug, PartialEq)]
pub struct IdText {
    /// The IDs are IPv4 addresses.
    pub dotted: bool,
    /// Ends an ID, as a newline does. Is a newline itself if the user gave no delimiter.
    pub delimiter: u8,
    /// Only the user's null markers apply to IDs, not the default ones.
    pub nulls: Nulls,
}

impl IdText {
    /// Calls `accept` with each ID of a chunk and its offset.
    #[inline(always)]
    pub fn parse<S: Simd>(
        &self,
        simd: S,
        null_lines: &mut Vec<NullLine>,
        errors: &mut ErrorSink,
        accept: &mut impl FnMut(i128, usize, &ErrorSink) -> Result<()>,
    ) -> Result<()> {
        let text = errors.bytes;
        let dotted = self.dotted;
        let has_nulls = !self.nulls.is_default();
        let mut start = 0;
        let mut ids_before = 0;
        let mut ends = BytePositions::new(simd, text, [b'\n', self.delimiter]);
        while start < text.len() {
            let end = ends.next().unwrap_or(text.len());
            let content_end = end - usize::from(end > start && text[end - 1] == b'\r');
            // A number such as 0 or -1 may be a null marker, so markers are checked first.
            if has_nulls && let Some(null) = self.nulls.position(unquoted(&text[start..end])) {
                null_lines.push(NullLine {
                    ids_before,
                    text: null as u32,
                });
                start = end + 1;
                continue;
            }
            let plain = if dotted {
                digits::parse_dotted(simd, text, start, content_end)
            } else {
                digits::parse(simd, text, start, content_end)
            };
            if let Some(id) = plain {
                accept(id.into(), start, errors)?;
                ids_before += 1;
            } else if let Some(id) = self.parse_leniently(start..end, errors)? {
                accept(id, start, errors)?;
                ids_before += 1;
            }
            start = end + 1;
        }
        Ok(())
    }

    /// The slow path, for anything but plain digits. Returns `None` for a blank or rejected field.
    #[inline(never)]
    fn parse_leniently(&self, field: Range<usize>, errors: &mut ErrorSink) -> Result<Option<i128>> {
        if !self.dotted && errors.bytes[field.clone()].starts_with(b"-") {
            let magnitude =
                vectorized!(simd => digits::parse(simd, errors.bytes, field.start + 1, field.end));
            if let Some(magnitude) = magnitude.filter(|&magnitude| magnitude <= 1 << 63) {
                return Ok(Some(-i128::from(magnitude)));
            }
        }
        let bare = unquoted(&errors.bytes[field.clone()]);
        let id = self.value(bare);
        if id.is_none() && !bare.is_empty() {
            let with_line_end =
                field.end + usize::from(errors.bytes.get(field.end) == Some(&b'\n'));
            let is_side = errors.is_side;
            let problem = || self.problem(bare, is_side);
            errors.reject_or_fail(
                InputErrorKind::Malformed,
                field.start..with_line_end,
                problem,
            )?;
        }
        Ok(id)
    }

    /// The ID in a field that has no spaces or quotes around it.
    pub fn value(&self, bare: &[u8]) -> Option<i128> {
        let text = str::from_utf8(bare).ok()?;
        if self.dotted {
            return Some(text.parse::<Ipv4Addr>().ok()?.to_bits().into());
        }
        match text.split_once('.') {
            None => text.parse().ok().filter(|id| DECIMAL_VALUES.contains(id)),
            // `1.000` may be a thousand, and a float past 2^53 may have been rounded.
            Some((whole, "0" | "00")) => whole
                .parse::<i128>()
                .ok()
                .filter(|id| id.unsigned_abs() < 1 << 53),
            Some(_) => None,
        }
    }

    /// Why `bare` is not an ID and what to do, in words that follow its text.
    fn problem(&self, bare: &[u8], is_side: bool) -> String {
        let text = String::from_utf8_lossy(&bare[..bare.len().min(200)]);
        let is_number = text.parse::<f64>().is_ok_and(f64::is_finite)
            || text
                .replacen(',', ".", 1)
                .parse::<f64>()
                .is_ok_and(|n| n > 1e10);
        let digits_between = |others: &[char]| {
            text.contains(others)
                && text
                    .chars()
                    .all(|c| c.is_ascii_digit() || c == '.' || others.contains(&c))
        };
        let has_leading_zero = |part: &str| part.len() > 1 && part.starts_with('0');
        let as_lines = FORMAT.set("lines");
        let cause = if text.contains('\r') {
            "its lines end in a lone CR; convert them with `tr '\\r' '\\n'`"
        } else if self.dotted && digits_between(&['.']) && text.split('.').any(has_leading_zero) {
            "a leading zero means octal to some programs and not to others; remove it"
        } else if is_null_marker(bare) {
            &format!("if it stands for a missing value, say so with {NULLS}")
        } else if is_number && !self.dotted && text.contains(['e', 'E']) {
            "a spreadsheet has rounded it and lost digits; export the column as text"
        } else if digits_between(&[',', ';', '\t', ' ', '|', '"']) {
            &format!(
                "name the separator with {DELIMITER} if these are several, \
                 or remove it if it groups digits"
            )
        } else if is_number && !self.dotted && text.ends_with(".0") {
            "a float this large may have lost digits; export the column as integers"
        } else if is_number && !self.dotted && !text.contains('.') {
            &format!("it is not between -2^63 and 2^64-1; use {as_lines}")
        } else if is_side {
            "correct it, or remove it"
        } else {
            let rejects = REJECTS.set("FILE");
            &format!("correct it, set such lines aside with {rejects}, or use {as_lines}")
        };
        let expected = if self.dotted {
            "an IPv4 address"
        } else {
            "an ID"
        };
        format!("is not {expected}: {cause}")
    }

    /// The length of the title that `head` starts with, or `None` if more of the input is needed.
    pub fn title_len(&self, head: &InputHead) -> Option<usize> {
        let mut title_ends = vec![0];
        let mut end = 0;
        let mut in_title = true;
        for line in head.bytes.split_inclusive(|&byte| byte == b'\n') {
            end += line.len();
            let is_whole = line.ends_with(b"\n") || head.at_end;
            if in_title
                && is_whole
                && title_ends.len() <= MAX_TITLE_LINES
                && starts_like_a_title(line)
                && !self.is_other_data(unquoted(line))
            {
                title_ends.push(end);
                continue;
            }
            let mut fields = without_line_end(line)
                .split(|&byte| byte == self.delimiter)
                .map(unquoted);
            if fields
                .clone()
                .any(|field| self.value(field).is_some() || self.is_other_data(field))
            {
                return title_ends.pop();
            }
            in_title &= fields.all(<[u8]>::is_empty);
        }
        // A file of nothing but words is not one long title.
        head.is_final()
            .then(|| title_ends[(title_ends.len() - 1).min(1)])
    }

    /// Whether text that is not an ID is still data, and so cannot be a title.
    fn is_other_data(&self, bare: &[u8]) -> bool {
        let is_ipv6 = str::from_utf8(bare).is_ok_and(|text| {
            text.split(['%', '/'])
                .next()
                .is_some_and(|address| address.parse::<Ipv6Addr>().is_ok())
        });
        is_ipv6 || is_null_marker(bare) || self.nulls.position(bare).is_some()
    }
}

fn is_null_marker(bare: &[u8]) -> bool {
    let others = ["null", "nan", "na", "none", "nil", "undefined", "n/a"];
    Nulls::default().contains(bare)
        || others
            .iter()
            .any(|marker| bare.eq_ignore_ascii_case(marker.as_bytes()))
}

fn starts_like_a_title(line: &[u8]) -> bool {
    let line = line.trim_ascii_start();
    let first = line
        .strip_prefix(b"\"")
        .unwrap_or(line)
        .utf8_chunks()
        .next();
    // Invalid UTF-8 is taken for a letter in some older encoding.
    first.is_some_and(|chunk| {
        chunk
            .valid()
            .chars()
            .next()
            .is_none_or(|first| first.is_alphabetic() || first == '#')
    })
}

/// A field without the spaces and quotes around it.
fn unquoted(field: &[u8]) -> &[u8] {
    fn trim(bytes: &[u8]) -> &[u8] {
        str::from_utf8(bytes).map_or(bytes, |text| text.trim().as_bytes())
    }
    match trim(field) {
        [b'"', inner @ .., b'"'] | [b'\'', inner @ .., b'\''] => trim(inner),
        field => field,
    }
}
