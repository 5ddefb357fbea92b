//! A Bloom filter for one block. Most look-ups of absent keys then need not read the block.

const BITS_PER_KEY: usize = 16;

#[inline(always)]
pub fn hash(key: &[u8]) -> u64 {
    rapidhash::v3::rapidhash_v3(key)
}

pub fn len_for(keys: usize) -> usize {
    (keys * BITS_PER_KEY).div_ceil(64) * 8
}

/// The index of a key's word, and the six bits that the key sets in it.
#[inline(always)]
fn word_and_bits(hash: u64, words: usize) -> (usize, u64) {
    let bits = (0..6).fold(0, |bits, field| bits | 1 << (hash >> (6 * field) & 63));
    ((((hash >> 36) * words as u64) >> 28) as usize, bits)
}

#[inline(always)]
pub fn insert(filter: &mut [u8], hash: u64) {
    let words = filter.as_chunks_mut().0;
    let (index, bits) = word_and_bits(hash, words.len());
    words[index] = (u64::from_le_bytes(words[index]) | bits).to_le_bytes();
}

/// An empty filter rules nothing out.
#[inline(always)]
pub fn may_hold(filter: &[u8], hash: u64) -> bool {
    let words = filter.as_chunks().0;
    let (index, bits) = word_and_bits(hash, words.len());
    words
        .get(index)
        .is_none_or(|&word| u64::from_le_bytes(word) & bits == bits)
}
