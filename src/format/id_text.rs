//! IDs as text: `decimal` and `ipv4`, as people save them.

use std::ops::Range;

use fearless_simd::Simd;

use super::digits;
use super::error_sink::ErrorSink;
use super::nulls::Nulls;
use super::scan::{BytePositions, without_line_end};
use crate::batch::NullLine;
use crate::error::Result;
use crate::io::input::Head;
use crate::sys::vectorized;

const MAX_TITLE_LINES: usize = 10;

#[derive(Clone, Debug, PartialEq)]
pub struct IdText {
    pub dotted: bool,
    /// Ends an ID as a newline does; a newline if there is no other.
    pub delimiter: u8,
    /// Only the user's count here.
    pub nulls: Nulls,
}

impl IdText {
    /// Gives `accept` each ID of a chunk, and where it stands.
    #[inline(always)]
    pub fn parse<S: Simd>(
        &self,
        simd: S,
        null_lines: &mut Vec<NullLine>,
        errors: &mut ErrorSink,
        accept: &mut impl FnMut(i128, usize, &ErrorSink) -> Result<()>,
    ) -> Result<()> {
        let (text, dotted, has_nulls) = (errors.bytes, self.dotted, !self.nulls.is_default());
        let (mut start, mut ids_before) = (0, 0);
        let mut marks = BytePositions::new(simd, text, [b'\n', self.delimiter]);
        while start < text.len() {
            let end = marks.next().unwrap_or(text.len());
            let content_end = end - usize::from(end > start && text[end - 1] == b'\r');
            // A number such as 0 or -1 may be the text for a missing one.
            if has_nulls && let Some(null) = self.nulls.position(bare(&text[start..end])) {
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
            } else if let Some(id) = self.parse_loosely(start..end, errors)? {
                accept(id, start, errors)?;
                ids_before += 1;
            }
            start = end + 1;
        }
        Ok(())
    }

    #[inline(never)]
    fn parse_loosely(&self, field: Range<usize>, errors: &mut ErrorSink) -> Result<Option<i128>> {
        if let ([b'-', ..], false) = (&errors.bytes[field.clone()], self.dotted) {
            let magnitude =
                vectorized!(simd => digits::parse(simd, errors.bytes, field.start + 1, field.end));
            if let Some(magnitude) = magnitude.filter(|&magnitude| magnitude <= 1 << 63) {
                return Ok(Some(-i128::from(magnitude)));
            }
        }
        let bare = bare(&errors.bytes[field.clone()]);
        let id = self.value(bare);
        if id.is_none() && !bare.is_empty() {
            let with_line_end =
                field.end + usize::from(errors.bytes.get(field.end) == Some(&b'\n'));
            let is_side = errors.is_side;
            errors.malformed(field.start..with_line_end, || self.problem(bare, is_side))?;
        }
        Ok(id)
    }

    pub fn value(&self, bare: &[u8]) -> Option<i128> {
        if self.dotted {
            return dotted(bare).map(i128::from);
        }
        let text = str::from_utf8(bare).ok()?;
        match text.split_once('.') {
            None => text
                .parse()
                .ok()
                .filter(|id| (i64::MIN.into()..=u64::MAX.into()).contains(id)),
            // `1.000` may be a thousand, and a float past 2^53 may have been rounded.
            Some((whole, "0" | "00")) => whole
                .parse::<i128>()
                .ok()
                .filter(|id| id.unsigned_abs() < 1 << 53),
            Some(_) => None,
        }
    }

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
        let cause = if text.contains('\r') {
            "its lines end in a lone CR; convert them with `tr '\\r' '\\n'`"
        } else if self.dotted
            && digits_between(&['.'])
            && text
                .split('.')
                .any(|part| part.len() > 1 && part.starts_with('0'))
        {
            "a leading zero means octal to some programs and not to others; remove it"
        } else if is_null_marker(bare) {
            "if it stands for a missing value, say so with --null"
        } else if is_number && !self.dotted && text.contains(['e', 'E']) {
            "a spreadsheet has rounded it and lost digits; export the column as text"
        } else if digits_between(&[',', ';', '\t', ' ', '|', '"']) {
            "name the separator with --delimiter if these are several, or remove it if it groups digits"
        } else if is_number && !self.dotted && text.ends_with(".0") {
            "a float this large may have lost digits; export the column as integers"
        } else if is_number && !self.dotted && !text.contains('.') {
            "it is not between -2^63 and 2^64-1; use --format lines"
        } else if is_side {
            "correct it, or remove it"
        } else {
            "correct it, set such lines aside with --rejects FILE, or use --format lines"
        };
        format!(
            "is not {}: {cause}",
            if self.dotted {
                "an IPv4 address"
            } else {
                "an ID"
            }
        )
    }

    /// The length of the title that `head` starts with, or `None` if it takes more to tell.
    pub fn title_len(&self, head: &Head) -> Option<usize> {
        let mut title_ends = vec![0];
        let (mut end, mut in_title) = (0, true);
        for line in head.bytes.split_inclusive(|&byte| byte == b'\n') {
            end += line.len();
            let is_whole = line.ends_with(b"\n") || head.at_end;
            if in_title
                && is_whole
                && title_ends.len() <= MAX_TITLE_LINES
                && starts_like_a_title(line)
                && !self.is_value(bare(line))
            {
                title_ends.push(end);
                continue;
            }
            let mut fields = without_line_end(line)
                .split(|&byte| byte == self.delimiter)
                .map(bare);
            if fields
                .clone()
                .any(|field| self.value(field).is_some() || self.is_value(field))
            {
                return title_ends.pop();
            }
            in_title &= fields.all(<[u8]>::is_empty);
        }
        // A file of nothing but words is not one long title.
        head.is_all_there_is()
            .then(|| title_ends[(title_ends.len() - 1).min(1)])
    }

    /// Whether text that is no ID is data all the same, and so no title.
    fn is_value(&self, bare: &[u8]) -> bool {
        let is_ipv6 = str::from_utf8(bare).is_ok_and(|text| {
            text.split(['%', '/'])
                .next()
                .is_some_and(|address| address.parse::<std::net::Ipv6Addr>().is_ok())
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
    // What is no UTF-8 is taken for a letter of some older encoding.
    first.is_some_and(|chunk| {
        chunk
            .valid()
            .chars()
            .next()
            .is_none_or(|first| first.is_alphabetic() || first == '#')
    })
}

/// Without spaces and quotes around it.
fn bare(field: &[u8]) -> &[u8] {
    fn trim(bytes: &[u8]) -> &[u8] {
        str::from_utf8(bytes).map_or(bytes, |text| text.trim().as_bytes())
    }
    match trim(field) {
        [b'"', inner @ .., b'"'] | [b'\'', inner @ .., b'\''] => trim(inner),
        field => field,
    }
}

fn dotted(text: &[u8]) -> Option<u64> {
    let address: std::net::Ipv4Addr = str::from_utf8(text).ok()?.parse().ok()?;
    Some(address.to_bits().into())
}
