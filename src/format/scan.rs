//! Finds the bytes that end records and fields, 64 bytes at a time.

use std::ops::Range;

use fearless_simd::{Simd, prelude::*, u8x64};

use crate::io::input::Cut;

/// Picks bytes from each block of a text in turn. An array picks the bytes that it lists.
pub trait BlockPattern: Copy {
    /// Returns a bit for each byte that is picked, or `None` to end the search before this block.
    fn search<S: Simd>(&mut self, simd: S, block: &[u8; 64]) -> Option<u64>;
}

impl<const N: usize> BlockPattern for [u8; N] {
    #[inline(always)]
    fn search<S: Simd>(&mut self, simd: S, block: &[u8; 64]) -> Option<u64> {
        Some(search(simd, block, *self))
    }
}

/// The positions in a text of the bytes that a pattern picks.
pub struct BytePositions<'a, S: Simd, P> {
    simd: S,
    text: &'a [u8],
    pattern: P,
    scanned: usize,
    /// Positions found in advance. Taking them block by block would need a branch that is hard to
    /// predict.
    found: [u32; 256],
    /// The part of `found` that has not been returned yet.
    unread: Range<usize>,
}

impl<'a, S: Simd, P: BlockPattern> BytePositions<'a, S, P> {
    #[inline(always)]
    pub fn new(simd: S, text: &'a [u8], pattern: P) -> Self {
        Self {
            simd,
            text,
            pattern,
            scanned: 0,
            found: [0; _],
            unread: 0..0,
        }
    }

    /// Skips the text before `start`. Call it before the first `next`.
    #[inline(always)]
    pub fn start_at(&mut self, start: usize) {
        self.scanned = start;
    }

    #[inline(never)]
    fn find_more(&mut self) {
        self.simd.vectorize(
            #[inline(always)]
            || {
                let mut count = 0;
                let mut scanned = self.scanned;
                let mut pattern = self.pattern;
                while count < 128
                    && let Some(block) = self.text[scanned..].first_chunk()
                {
                    let Some(bits) = pattern.search(self.simd, block) else {
                        scanned = self.text.len();
                        break;
                    };
                    count = push_positions(bits, scanned, &mut self.found, count);
                    scanned += 64;
                }
                let rest = &self.text[scanned..];
                if count == 0 && !rest.is_empty() {
                    let mut block = [0; 64];
                    block[..rest.len()].copy_from_slice(rest);
                    let bits = pattern.search(self.simd, &block).unwrap_or(0);
                    count =
                        push_positions(bits & ((1 << rest.len()) - 1), scanned, &mut self.found, 0);
                    scanned += rest.len();
                }
                self.scanned = scanned;
                self.unread = 0..count;
                self.pattern = pattern;
            },
        );
    }
}

impl<S: Simd, P: BlockPattern> Iterator for BytePositions<'_, S, P> {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        if self.unread.is_empty() {
            self.find_more();
        }
        self.unread
            .next()
            .map(|index| self.found[index % 256] as usize)
    }
}

/// A bit for each byte of `block` that is one of `wanted`.
#[inline(always)]
pub fn search<S: Simd, const N: usize>(simd: S, block: &[u8; 64], wanted: [u8; N]) -> u64 {
    let block = u8x64::load_array_ref(simd, block);
    let mut found = block.simd_eq(wanted[0]);
    for &byte in &wanted[1..] {
        found |= block.simd_eq(byte);
    }
    found.to_bitmask()
}

/// Writes the positions of the set `bits` from `found[count]` on, and returns the new count.
///
/// Positions are written in groups of fixed size to save branches, so junk may follow the last.
#[inline(always)]
fn push_positions(mut bits: u64, start: usize, found: &mut [u32; 256], count: usize) -> usize {
    let room = &mut found[count % 128..];
    let end = count + bits.count_ones() as usize;
    let mut take = |positions: &mut [u32]| {
        for position in positions {
            *position = start as u32 + bits.trailing_zeros();
            bits &= bits.wrapping_sub(1);
        }
    };
    take(&mut room[..2]);
    let mut taken = 2;
    while taken < end - count {
        take(&mut room[taken..taken + 8]);
        taken += 8;
    }
    end
}

/// Like `memchr`, without the cost of a call for a byte that is near.
#[inline(always)]
pub fn find(byte: u8, text: &[u8]) -> Option<usize> {
    const ONES: u64 = u64::from_ne_bytes([1; 8]);
    let Some((near, far)) = text.split_first_chunk::<16>() else {
        return text.iter().position(|&other| other == byte);
    };
    for (index, &word) in near.as_chunks().0.iter().enumerate() {
        let word = u64::from_le_bytes(word) ^ (ONES * u64::from(byte));
        let zero_bytes = word.wrapping_sub(ONES) & !word & (ONES << 7);
        if zero_bytes != 0 {
            return Some(index * 8 + zero_bytes.trailing_zeros() as usize / 8);
        }
    }
    memchr::memchr(byte, far).map(|at| at + near.len())
}

pub fn count(byte: u8, text: &[u8]) -> usize {
    memchr::memchr_iter(byte, text).count()
}

/// The cut of `records` whole records, which are the first `len` bytes of `text`. If `takes_rest`,
/// any bytes after them are one more record, which lacks its line end.
pub fn cut_after(text: &[u8], len: usize, records: usize, takes_rest: bool, line_end: u8) -> Cut {
    let end = if takes_rest { text.len() } else { len };
    Cut {
        len: end,
        records: records + usize::from(end > len),
        lines: count(line_end, &text[..end]),
    }
}

/// Cuts records that end in `line_end` or `delimiter`, which may be the same.
pub fn cut_terminated(
    text: &[u8],
    at_end: bool,
    max_records: usize,
    line_end: u8,
    delimiter: u8,
) -> Cut {
    let terminated_len = memchr::memrchr2(line_end, delimiter, text).map_or(0, |last| last + 1);
    let len = if at_end { text.len() } else { terminated_len };
    let lines = count(line_end, &text[..len]);
    let mut records = lines + usize::from(len > terminated_len);
    if delimiter != line_end {
        records += count(delimiter, &text[..len]);
    }
    if records <= max_records {
        return Cut {
            len,
            records,
            lines,
        };
    }
    // Counting is much faster than finding the nth record, so try a prefix of about the right size.
    let prefix = &text[..(len as u64 * max_records as u64 / records as u64) as usize];
    let shorter = cut_terminated(prefix, false, max_records, line_end, delimiter);
    match memchr::memchr2(line_end, delimiter, text) {
        Some(first) if shorter.len == 0 => {
            cut_terminated(&text[..=first], false, max_records, line_end, delimiter)
        }
        _ => shorter,
    }
}

/// A line without its `\n` or `\r\n`.
#[inline(always)]
pub fn without_line_end(line: &[u8]) -> &[u8] {
    match line {
        [content @ .., b'\r', b'\n'] | [content @ .., b'\n'] => content,
        _ => line,
    }
}

/// Splits a line into its content and its line end. A missing line end is given as `\n`.
pub fn split_line_end(line: &[u8]) -> (&[u8], &[u8]) {
    let (content, line_end) = line.split_at(without_line_end(line).len());
    (content, if line_end.is_empty() { b"\n" } else { line_end })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::sys::vectorized;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded(300))]

        #[test]
        fn positions_and_cuts_agree_with_a_plain_search(
            text in prop::collection::vec(prop::sample::select(&b"\0,aaaaaa"[..]), 0..300),
            max_records in 1..40usize,
            at_end: bool,
        ) {
            let ends: Vec<_> = (0..text.len()).filter(|&at| text[at] != b'a').collect();
            let found: Vec<_> =
                vectorized!(simd => BytePositions::new(simd, &text, [0, b',']).collect());
            prop_assert_eq!(&found, &ends);

            let cut = cut_terminated(&text, at_end, max_records, 0, b',');
            let records = text[..cut.len].split_inclusive(|&byte| byte != b'a').count();
            prop_assert!(records == cut.records && records <= max_records);
            let is_whole_text = at_end && cut.len == text.len();
            prop_assert!(cut.len == 0 || ends.contains(&(cut.len - 1)) || is_whole_text);
            prop_assert_eq!(cut.len == 0, text.is_empty() || (ends.is_empty() && !at_end));
        }
    }
}
