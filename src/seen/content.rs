//! The digest that tells whether a key's content has changed.

use regex::bytes::{Regex, RegexBuilder};
use sha1::{Digest, Sha1};

use crate::budget::KIB;
use crate::error::{Result, quoted, usage};

/// The parts of a content that do not count.
#[derive(Default)]
pub struct Masks(Vec<Regex>);

impl Masks {
    /// What one pattern may compile to, in each direction, and what each thread may cache for it.
    fn limit(cap: usize) -> usize {
        (cap / 256).clamp(128 * KIB, 4096 * KIB)
    }

    pub fn memory(patterns: usize, cap: usize, threads: usize) -> usize {
        const CODE: usize = 768 * KIB;
        if patterns == 0 { 0 } else { CODE + patterns * (2 + threads) * Self::limit(cap) }
    }

    pub fn new(patterns: &[String], cap: usize) -> Result<Self> {
        let compile = |pattern: &String| {
            let (limit, shown) = (Self::limit(cap), quoted(pattern.as_bytes()));
            let regex =
                RegexBuilder::new(pattern).size_limit(limit).dfa_size_limit(limit / 2).build();
            regex.or_else(|error| match error {
                regex::Error::CompiledTooBig(_) => usage(format!(
                    "--mask {shown} is too large once compiled; raise --mem, or start it with (?-u) to match only ASCII"
                )),
                _ => {
                    let text = error.to_string();
                    let cause = text.rsplit("error: ").next().unwrap_or_default();
                    usage(format!("--mask {shown} is no regular expression: {cause}"))
                }
            })
        };
        patterns.iter().map(compile).collect::<Result<_>>().map(Self)
    }

    /// Of `content` without the bytes that any pattern matches. Never 0.
    pub fn digest(&self, content: &[u8]) -> u64 {
        let mut matches: Vec<_> =
            self.0.iter().map(|mask| mask.find_iter(content).peekable()).collect();
        let (mut sha1, mut done) = (Sha1::new(), 0);
        while let Some(masked) = matches
            .iter_mut()
            .filter_map(|matches| Some((matches.peek()?.start(), matches)))
            .min_by_key(|&(start, _)| start)
            .and_then(|(_, matches)| matches.next())
        {
            sha1.update(&content[done..masked.start().max(done)]);
            done = done.max(masked.end());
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
}
