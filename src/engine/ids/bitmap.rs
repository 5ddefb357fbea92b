//! Bitmap slices: staged keys in, sorted keys out.

use super::span::Span;
use crate::error::Result;
use crate::key::IntKey;
use crate::spill::SpillQueue;
use crate::sys::{Scratch, vectorized};

/// How many words are extracted by one method.
const STRIDE: usize = 64;

/// Room for a stride's keys and for the overhang of the last store.
type Extracted<K> = [K; STRIDE * 64 + 64];

const BATCH: usize = 2048;

/// How many keys the buffer of [`for_each_batch`] needs room for.
pub const EXTRACTED: usize = BATCH + STRIDE * 64 + 64;

/// Makes `words` the bitmap of one layer of a partition, and empties both its piles.
pub fn load(
    span: Span,
    folded: &mut SpillQueue,
    staged: &mut SpillQueue,
    words: &mut [u64],
) -> Result<()> {
    folded.move_into(bytemuck::cast_slice_mut(words))?.fill(0);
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

/// Clears in `words` what `other` has or, if `keep_shared`, what it lacks.
pub fn combine(words: &mut [u64], other: &[u64], keep_shared: bool) {
    let flip = if keep_shared { 0 } else { u64::MAX };
    words
        .iter_mut()
        .zip(other)
        .for_each(|(word, other)| *word &= other ^ flip);
}

/// Gives `emit` the keys of `words`, whose bit 0 stands for `first`.
pub fn for_each_batch<K: IntKey>(
    first: u64,
    words: &[u64],
    buffer: &mut Scratch<K>,
    mut emit: impl FnMut(&[K]) -> Result<()>,
) -> Result<()> {
    let (keys, mut count) = (buffer.first_mut(EXTRACTED), 0);
    vectorized!(_ => { for (index, words) in words.chunks(STRIDE).enumerate() {
        let room = keys[count..].first_chunk_mut().expect("a batch is emitted before it takes the room of a stride");
        count += extract(words, first.wrapping_add((index * STRIDE * 64) as u64), room);
        if count >= BATCH {
            emit(&keys[..std::mem::take(&mut count)])?;
        }
    }
        emit(&keys[..count])
    })
}

#[inline(always)]
fn extract<K: IntKey>(words: &[u64], first: u64, keys: &mut Extracted<K>) -> usize {
    let total: u32 = words.iter().map(|word| word.count_ones()).sum();
    // The loops differ in how many keys they write per word whether it has them or not.
    match total {
        0 => 0,
        1..24 => by_bits::<K, 1>(words, first, keys),
        24..80 => by_bits::<K, 3>(words, first, keys),
        80..280 => by_bits::<K, 6>(words, first, keys),
        _ => by_bytes(words, first, keys),
    }
}

#[inline(always)]
fn by_bits<K: IntKey, const BLIND: usize>(
    words: &[u64],
    first: u64,
    keys: &mut Extracted<K>,
) -> usize {
    let (mut count, mut base) = (0, K::of(first));
    for &word in words {
        let (mut left, mut at) = (word, count);
        loop {
            for index in at..at + BLIND {
                // The remainder keeps the compiler from gathering these into a slower vector.
                keys[index % (STRIDE * 64)] = base.plus(K::of(left.trailing_zeros().into()));
                left &= left.wrapping_sub(1);
            }
            if left == 0 {
                break;
            }
            at += BLIND;
        }
        count += word.count_ones() as usize;
        base = base.plus(K::of(64));
    }
    count
}

/// The numbers of the set bits of each byte.
static BITS_OF: [[u8; 8]; 256] = {
    let (mut table, mut byte) = ([[0; 8]; 256], 0);
    while byte < 256 {
        let (mut left, mut count) = (byte as u8, 0);
        while left != 0 {
            table[byte][count] = left.trailing_zeros() as u8;
            (left, count) = (left & (left - 1), count + 1);
        }
        byte += 1;
    }
    table
};

#[inline(always)]
fn by_bytes<K: IntKey>(words: &[u64], first: u64, keys: &mut Extracted<K>) -> usize {
    let (mut count, mut base) = (0, [K::of(first); 8]);
    for word in words {
        for byte in word.to_le_bytes() {
            let bits = BITS_OF[usize::from(byte)];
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
            let words: Vec<u64> = noise.iter().map(|ands| ands[..thinning].iter().fold(!0, |a, b| a & b)).collect();
            let first = u64::from(u32::MAX) + 1 - words.len() as u64 * 64;
            let bits = (0..words.len() * 64).filter(|bit| words[bit / 64] >> (bit % 64) & 1 == 1);
            let mut keys = Vec::<u32>::new();
            let collect = |batch: &[u32]| {
                keys.extend(batch);
                Ok(())
            };
            for_each_batch(first, &words, &mut Scratch::default(), collect).unwrap();
            prop_assert!(keys.iter().map(|&key| u64::from(key)).eq(bits.map(|bit| first + bit as u64)));
        }
    }
}
