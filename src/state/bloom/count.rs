//! Counting the cells that are set.

use super::geometry::BloomKind;
use crate::sys::vectorized;

pub fn count_set_cells(kind: BloomKind, bytes: &[u8]) -> u64 {
    vectorized!(_ => count_set_cells_inline(kind, bytes))
}

/// For use within `vectorized!`, where it is compiled for the CPU's own instructions.
#[inline(always)]
pub fn count_set_cells_inline(kind: BloomKind, bytes: &[u8]) -> u64 {
    let mut count = 0;
    for &word in bytes.as_chunks().0 {
        let mut word = u64::from_ne_bytes(word);
        if kind == BloomKind::Counting {
            // Leaves one bit for each counter that is not zero.
            word = (word | word >> 1 | word >> 2 | word >> 3) & 0x1111_1111_1111_1111;
        }
        count += u64::from(word.count_ones());
    }
    count
}
