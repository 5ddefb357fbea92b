//! Estimating, in bounded memory, how many different keys of a stream a filter lacks.

use super::filter::Filter;
use super::operation::FilterOp;
use crate::error::Result;

/// Keeps only the hashes that end in at least `zero_bits` zero bits, which is one key in
/// 2^`zero_bits`. Whenever the sample gets full, `zero_bits` rises.
pub struct HashSample {
    hashes: Vec<[u64; 2]>,
    max_len: usize,
    /// The number of words in one key's hash.
    words: usize,
    zero_bits: u32,
}

impl HashSample {
    /// The estimate is exact for up to three quarters of `max_len` different keys.
    pub fn new(max_len: usize, words: usize) -> Self {
        Self {
            hashes: Vec::new(),
            max_len,
            words,
            zero_bits: 0,
        }
    }

    pub fn extend(&mut self, hashes: &[u64]) {
        for hash in hashes.chunks(self.words) {
            if hash[0].trailing_zeros() >= self.zero_bits {
                self.hashes.push([hash[0], hash[self.words - 1]]);
            }
            if self.hashes.len() == self.max_len {
                self.shrink();
            }
        }
    }

    fn shrink(&mut self) {
        self.hashes.sort_unstable();
        self.hashes.dedup();
        while self.hashes.len() > self.max_len / 4 * 3 {
            self.zero_bits += 1;
            self.hashes
                .retain(|hash| hash[0].trailing_zeros() >= self.zero_bits);
        }
    }

    pub fn estimate_absent(mut self, filter: &mut Filter) -> Result<u64> {
        self.hashes.sort_unstable();
        self.hashes.dedup();
        let mut absent = 0u64;
        for batch in self.hashes.chunks(4096) {
            let hashes = Vec::from_iter(batch.iter().flat_map(|hash| &hash[..self.words]).copied());
            let mut present = vec![false; batch.len()];
            filter.apply(FilterOp::Test, &hashes, &mut present)?;
            absent += present.iter().filter(|&&is_present| !is_present).count() as u64;
        }
        Ok(absent << self.zero_bits)
    }
}
