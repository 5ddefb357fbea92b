//! Sets the bits of staged keys in a bitmap, and extracts the keys again in order.

use super::span::Span;
use crate::error::Result;
use crate::key::IntKey;
use crate::spill::SpillQueue;
use crate::sys::{Scratch, vectorized};

/// The extraction method is chosen anew, by density, for every stride of this many words.
const STRIDE: usize = 64;

/// Room for a stride's keys and for those that the last store writes past their end.
type StrideKeys<K> = [K; STRIDE * 64 + 64];

const BATCH: usize = 2048;

/// How many keys the buffer of [`for_each_batch`] needs room for.
pub const EXTRACT_BUFFER_LEN: usize = BATCH + STRIDE * 64 + 64;

/// Sets `words` to the union of a partition's slice and its staged keys, and empties both queues.
pub fn load(
    span: Span,
    slice: &mut SpillQueue,
    staged: &mut SpillQueue,
    words: &mut [u64],
) -> Result<()> {
    slice.move_into(bytemuck::cast_slice_mut(words))?.fill(0);
    while let Some(block) = staged.pop()? {
        vectorized!(_ => set_bits(span, block.bytes(), words));
    }
    Ok(())
}

#[inline(always)]
fn set_bits(span: Span, staged: &[u8], words: &mut [u64]) {
    let Some(mask) = words.len().checked_sub(1) else {
        return;
    };
    span.for_each_offset(
        staged,
        #[inline(always)]
        |offset| words[(offset >> 6) as usize & mask] |= 1 << (offset & 63),
    );
}

/// Intersects `words` with `other` if `intersect`, and otherwise subtracts `other`.
pub fn combine(words: &mut [u64], other: &[u64], intersect: bool) {
    let flip = if intersect { 0 } else { u64::MAX };
    for (word, other) in words.iter_mut().zip(other) {
        *word &= other ^ flip;
    }
}

/// Calls `emit` with the keys of `words` in order, a batch at a time. Bit 0 stands for `first`.
pub fn for_each_batch<K: IntKey>(
    first: u64,
    words: &[u64],
    buffer: &mut Scratch<K>,
    mut emit: impl FnMut(&[K]) -> Result<()>,
) -> Result<()> {
    let keys = buffer.first_mut(EXTRACT_BUFFER_LEN);
    let mut count = 0;
    vectorized!(_ => {
        for (index, words) in words.chunks(STRIDE).enumerate() {
            let room = keys[count..]
                .first_chunk_mut()
                .expect("the buffer has room for a stride after a partial batch");
            count += extract(words, first.wrapping_add((index * STRIDE * 64) as u64), room);
            if count >= BATCH {
                emit(&keys[..std::mem::take(&mut count)])?;
            }
        }
        emit(&keys[..count])
    })
}

/// Writes the keys of one stride to the start of `keys`, and returns their number.
#[inline(always)]
fn extract<K: IntKey>(words: &[u64], first: u64, keys: &mut StrideKeys<K>) -> usize {
    let total: u32 = words.iter().map(|word| word.count_ones()).sum();

    match total {
        0 => 0,
        1..24 => extract_by_bits::<K, 1>(words, first, keys),
        24..80 => extract_by_bits::<K, 3>(words, first, keys),
        80..280 => extract_by_bits::<K, 6>(words, first, keys),
        _ => extract_by_bytes(words, first, keys),
    }
}

/// For sparse words. To save branches it writes `UNROLL` keys at a time, even if the word has fewer
/// left. The next word's keys overwrite the surplus.
#[inline(always)]
fn extract_by_bits<K: IntKey, const UNROLL: usize>(
    words: &[u64],
    first: u64,
    keys: &mut StrideKeys<K>,
) -> usize {
    let mut count = 0;
    let mut base = K::of(first);
    for &word in words {
        let mut left = word;
        let mut at = count;
        loop {
            for index in at..at + UNROLL {
                // The `%` keeps the compiler from vectorizing these stores, which is slower.
                keys[index % (STRIDE * 64)] = base.plus(K::of(left.trailing_zeros().into()));
                left &= left.wrapping_sub(1);
            }
            if left == 0 {
                break;
            }
            at += UNROLL;
        }
        count += word.count_ones() as usize;
        base = base.plus(K::of(64));
    }
    count
}

/// For each byte, the positions of its set bits.
static BIT_POSITIONS: [[u8; 8]; 256] = {
    let mut table = [[0; 8]; 256];
    let mut byte = 0;
    while byte < 256 {
        let mut left = byte as u8;
        let mut count = 0;
        while left != 0 {
            table[byte][count] = left.trailing_zeros() as u8;
            left &= left - 1;
            count += 1;
        }
        byte += 1;
    }
    table
};

/// For dense words. It writes eight keys for each byte, and the next byte overwrites the surplus.
#[inline(always)]
fn extract_by_bytes<K: IntKey>(words: &[u64], first: u64, keys: &mut StrideKeys<K>) -> usize {
    let mut count = 0;
    let mut base = [K::of(first); 8];
    for word in words {
        for byte in word.to_le_bytes() {
            let bits = BIT_POSITIONS[usize::from(byte)];
            let eight: [K; 8] =
                std::array::from_fn(|lane| base[lane].plus(K::of(bits[lane].into())));
            keys[count % (STRIDE * 64)..][..8].copy_from_slice(&eight);
            count += byte.count_ones() as usize;
            base = base.map(|key| key.plus(K::of(8)));
        }
    }
    count
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded(200))]

        #[test]
        fn extraction_lists_the_set_bits_at_any_density(
            noise in prop::collection::vec(any::<[u64; 8]>(), 1..3 * STRIDE),
            thinning in 0..=8usize,
        ) {
            // Each further random word that is ANDed in halves the density.
            let thin = |random: &[u64; 8]| random[..thinning].iter().fold(!0, |a, b| a & b);
            let words: Vec<u64> = noise.iter().map(thin).collect();
            let first = u64::from(u32::MAX) + 1 - words.len() as u64 * 64;
            let bits = (0..words.len() * 64).filter(|bit| words[bit / 64] >> (bit % 64) & 1 == 1);
            let mut keys = Vec::<u32>::new();
            let collect = |batch: &[u32]| {
                keys.extend(batch);
                Ok(())
            };
            for_each_batch(first, &words, &mut Scratch::default(), collect).unwrap();
            let expected = bits.map(|bit| first + bit as u64);
            prop_assert!(keys.iter().map(|&key| u64::from(key)).eq(expected));
        }
    }
}
