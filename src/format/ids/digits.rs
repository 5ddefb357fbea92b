//! Parses and prints decimal numbers and IPv4 addresses, several digits at a time.

use fearless_simd::{Simd, i16x8, prelude::*, u8x16, u16x8};

const EIGHT_DIGITS: u64 = 100_000_000;

/// The value of `text[start..end]`, if that is plain digits that fit in 64 bits.
///
/// This loads the 16 bytes before `end`, so it also returns `None` at the very start of a text.
#[inline(always)]
pub fn parse<S: Simd>(simd: S, text: &[u8], start: usize, end: usize) -> Option<u64> {
    static LAST_LANES: [[u8; 16]; 2] = [[0; 16], [u8::MAX; 16]];
    let len = end - start;
    if !(1..=20).contains(&len) {
        return None;
    }
    let in_number = u8x16::from_slice(simd, &LAST_LANES.as_flattened()[len.min(16)..][..16]);
    let digits = (u8x16::load_array_ref(simd, text[..end].last_chunk()?) - b'0') & in_number;
    if digits.simd_gt(9).any_true() {
        return None;
    }
    let pairs: u16x8<S> = digits.bitcast();
    let pairs: i16x8<S> = ((pairs * (10 << 8 | 1)) >> 8).bitcast();
    let fours = simd.pairwise_dot_product_i16x8(
        pairs,
        i16x8::load_array(simd, [100, 1, 100, 1, 100, 1, 100, 1]),
    );
    let fours = simd.saturating_narrow_i32x4(fours, fours);
    let eights = simd.pairwise_dot_product_i16x8(
        fours,
        i16x8::load_array(simd, [10_000, 1, 10_000, 1, 0, 0, 0, 0]),
    );
    let low = eights[0] as u64 * EIGHT_DIGITS + eights[1] as u64;
    if len <= 16 {
        return Some(low);
    }
    let mut high = 0u64;
    for &digit in &text[start..end - 16] {
        high = high * 10 + u64::from(digit.is_ascii_digit().then(|| digit - b'0')?);
    }
    high.checked_mul(EIGHT_DIGITS * EIGHT_DIGITS)?
        .checked_add(low)
}

/// Like [`parse`], for an address without leading zeros.
#[inline(always)]
pub fn parse_dotted<S: Simd>(simd: S, text: &[u8], start: usize, end: usize) -> Option<u64> {
    let bytes = u8x16::load_array_ref(simd, text[..end].last_chunk()?);
    let mut octet_start = 16usize.checked_sub(end - start)?;
    let in_address = 0xFFFF << octet_start & 0xFFFF;
    let digits = bytes - b'0';
    let dots = bytes.simd_eq(b'.').to_bitmask() & in_address;
    let mut is_valid = dots.count_ones() == 3
        && (dots | digits.simd_le(9).to_bitmask()) & in_address == in_address;
    let mut ends = dots | 1 << 16;
    let mut address = 0;
    let mut padded = [0; 36];
    digits.store_slice(&mut padded[4..20]);
    for _ in 0..4 {
        let octet_end = ends.trailing_zeros() as usize % 32;
        let len = octet_end.wrapping_sub(octet_start).min(4);
        let last_four = u32::from_le_bytes(*padded[octet_end..].first_chunk()?);
        let [_, hundreds, tens, ones] = (last_four & !u32::MAX.unbounded_shr(8 * len as u32))
            .to_le_bytes()
            .map(u64::from);
        let octet = hundreds * 100 + tens * 10 + ones;
        // The minimum for each length rules out leading zeros, and lengths of 0 and 4.
        is_valid &= ([256, 0, 10, 100, 256][len]..256).contains(&octet);
        address = address << 8 | octet;
        octet_start = octet_end + 1;
        ends &= ends.wrapping_sub(1);
    }
    is_valid.then_some(address)
}

/// Writes `address` and a newline, and returns their length.
#[inline(always)]
pub fn print_dotted(address: u32, out: &mut [u8; MAX_PRINTED]) -> usize {
    let mut len = 0;
    for octet in address.to_be_bytes() {
        let zeros = usize::from(octet < 100) + usize::from(octet < 10);
        let text = u32::from_le_bytes([
            b'0' + octet / 100,
            b'0' + octet / 10 % 10,
            b'0' + octet % 10,
            b'.',
        ]);
        out[len..len + 4].copy_from_slice(&(text >> (8 * zeros)).to_le_bytes());
        len += 4 - zeros;
    }
    out[len - 1] = b'\n';
    len
}

/// The maximum number of bytes that printing one value writes, including junk after the newline.
pub const MAX_PRINTED: usize = 32;

/// Prints the low eight digits of a value in the lanes of one register, and keeps the digits above
/// them for the next value. In sorted output, the next value usually has the same high digits.
#[derive(Default)]
pub struct DecimalPrinter {
    high: u64,
    high_digits: [u8; 16],
    high_len: usize,
}

impl DecimalPrinter {
    /// Writes `value` and a newline, and returns their length.
    #[inline(always)]
    pub fn print(&mut self, value: u64, out: &mut [u8; MAX_PRINTED]) -> usize {
        let high = value / EIGHT_DIGITS;
        let mut low = eight_digits(value % EIGHT_DIGITS);
        let mut len = 8;
        if high != self.high {
            let digits = u128::from(eight_digits(high / EIGHT_DIGITS))
                | u128::from(eight_digits(high % EIGHT_DIGITS)) << 64;
            let zeros = digits.trailing_zeros() / 8;
            let text = digits.unbounded_shr(8 * zeros) | u128::from_le_bytes([b'0'; 16]);
            *self = Self {
                high,
                high_digits: text.to_le_bytes(),
                high_len: 16 - zeros as usize,
            };
        }
        if high == 0 {
            let zeros = (low.trailing_zeros() / 8).min(7);
            low >>= 8 * zeros;
            len = 8 - zeros as usize;
        }
        let at = self.high_len % 16;
        out[..16].copy_from_slice(&self.high_digits);
        out[at..at + 8].copy_from_slice(&(low | u64::from_le_bytes([b'0'; 8])).to_le_bytes());
        out[at + len] = b'\n';
        at + len + 1
    }

    /// Like [`print`](Self::print), for a value in two's complement.
    #[inline(always)]
    pub fn print_signed(&mut self, value: u64, out: &mut [u8; MAX_PRINTED]) -> usize {
        let len = self.print(value.cast_signed().unsigned_abs(), out);
        if value.cast_signed() >= 0 {
            return len;
        }
        out.copy_within(..24, 1);
        out[0] = b'-';
        len + 1
    }
}

/// Appends a count as `uniq -c` does: right-aligned in seven columns, then a space.
#[inline(always)]
pub fn push_count(count: u64, out: &mut Vec<u8>) {
    if count >= EIGHT_DIGITS / 10 {
        out.extend_from_slice(itoa::Buffer::new().format(count).as_bytes());
        out.push(b' ');
        return;
    }
    let digits = eight_digits(count) >> 8;
    let spaces_to_zeros =
        (0x0010_1010_1010_1010 << (digits.trailing_zeros() & 56)) & (u64::MAX >> 8);
    out.extend_from_slice(
        &(digits | spaces_to_zeros | u64::from_le_bytes([b' '; 8])).to_le_bytes(),
    );
}

/// The eight digits of `value`, the first in the lowest byte. Each step splits every lane in two.
#[inline(always)]
fn eight_digits(value: u64) -> u64 {
    let fours = (value / 10_000) | (value % 10_000) << 32;
    let hundreds = ((fours * 10_486) >> 20) & 0x0000_007F_0000_007F;
    let pairs = hundreds | (fours - hundreds * 100) << 16;
    let tens = ((pairs * 103) >> 10) & 0x000F_000F_000F_000F;
    tens | (pairs - tens * 10) << 8
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::sys::vectorized;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded(500))]

        #[test]
        fn numbers_print_as_in_the_standard_library(
            values in prop::collection::vec((any::<u64>(), 0..=64u32), 1..50),
        ) {
            let mut printer = DecimalPrinter::default();
            let mut out = [0; _];
            let edges = (0..20).flat_map(|power| [10u64.pow(power) - 1, 10u64.pow(power)]);
            let shifted = values.iter().map(|(value, shift)| value.unbounded_shr(*shift));
            for value in shifted.chain(edges) {
                let len = printer.print(value, &mut out);
                prop_assert_eq!(str::from_utf8(&out[..len]).unwrap(), format!("{value}\n"));
            }
        }

        #[test]
        fn addresses_parse_as_in_the_standard_library(
            address in r"((0|25[56]|[12]?[0-9]{1,2}|x?)\.){2,4}[0-9]{0,3}",
        ) {
            let text = format!("1.1.1.1.1.1.1.11{address}");
            let parsed = vectorized!(simd => parse_dotted(simd, text.as_bytes(), 16, text.len()));
            let expected = address.parse::<std::net::Ipv4Addr>().ok();
            prop_assert_eq!(parsed, expected.map(|address| address.to_bits().into()));
        }

        #[test]
        fn numbers_parse_as_in_the_standard_library(
            number in "[0-9]{0,20}|1844674407370955161[0-9]|[0-9/:]{1,20}",
        ) {
            let text = format!("9999999999999999{number}");
            let parsed = vectorized!(simd => parse(simd, text.as_bytes(), 16, text.len()));
            prop_assert_eq!(parsed, number.parse().ok());
        }
    }
}
