//! The digest that tells whether a key's content has changed.

mod linear;
mod mask;

use sha1::{Digest, Sha1};

use self::mask::Mask;
use crate::error::{Error, Result};
use crate::memory::KIB;

/// The code of the regular expression engines, and their tables.
const CODE_BYTES: usize = 768 * KIB;

/// The parts of a content that do not count.
#[derive(Default)]
pub struct Masks(Vec<Mask>);

impl Masks {
    pub fn new(patterns: &[String], cap: usize) -> Result<Self> {
        let mut masks = Self::default();
        let mut compiled_bytes = 0;
        for (index, pattern) in patterns.iter().enumerate() {
            let mask = Mask::new(pattern, cap, patterns.len())?;
            compiled_bytes += mask.shared_bytes;
            if compiled_bytes > cap / 4 {
                let what = format!("a list of {} masks", patterns.len());
                let needed = 8 * compiled_bytes / (index + 1) * patterns.len();
                return Err(Error::Memory {
                    what: what.into(),
                    needed: needed as u64,
                });
            }
            masks.0.push(mask);
        }
        Ok(masks)
    }

    /// The bytes that the masks take when `threads` use them.
    pub fn memory(&self, threads: usize) -> usize {
        let per_mask = self
            .0
            .iter()
            .map(|mask| mask.shared_bytes + threads * mask.thread_bytes);
        let parsing = self.0.iter().map(|mask| mask.parse_bytes).max();
        per_mask.sum::<usize>() + parsing.map_or(0, |bytes| CODE_BYTES + bytes)
    }

    /// The digest of `content` without the bytes that any pattern matches. Never 0.
    pub fn digest(&self, content: &[u8]) -> u64 {
        let mut matches: Vec<_> = self
            .0
            .iter()
            .map(|mask| mask.matches(content).peekable())
            .collect();
        let mut sha1 = Sha1::new();
        let mut done = 0;
        while let Some(masked) = matches
            .iter_mut()
            .filter_map(|matches| Some((matches.peek()?.start, matches)))
            .min_by_key(|&(start, _)| start)
            .and_then(|(_, matches)| matches.next())
        {
            sha1.update(&content[done..masked.start.max(done)]);
            done = done.max(masked.end);
        }
        let digest = sha1.chain_update(&content[done..]).finalize();
        u64::from_le_bytes(bytemuck::pod_read_unaligned(&digest[..8])).max(1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn masks_hide_all_that_any_of_them_matches() {
        let masks = Masks::new(&["ab+".into(), "bc".into(), "x*".into()], 1 << 24).unwrap();
        assert_eq!(masks.digest(b"1abbc2xx3"), Masks::default().digest(b"123"));
        assert_ne!(masks.digest(b"1abbc2xx4"), masks.digest(b"123"));
    }

    /// A search from per_mask match to the end of this content would take an hour.
    #[test]
    fn a_mask_that_looks_far_ahead_finishes_on_a_long_content() {
        let masks = Masks::new(&[".*[^A-Z\\n]|[A-Z]".into()], 1 << 24).unwrap();
        let content = [b"\n", &b"A".repeat(1 << 21)[..]].concat();
        assert_eq!(masks.digest(&content), Masks::default().digest(b"\n"));
    }
}
