//! One regular expression: compiled within a share of the cap, and searched in linear time.

use std::ops::Range;
use std::time::{Duration, Instant};

use regex_automata::nfa::thompson::{self, NFA, WhichCaptures};
use regex_automata::util::syntax;
use regex_automata::{Input, meta};

use super::linear::LinearMatches;
use crate::error::option_name::{MASKS, MEM};
use crate::error::{Error, Result, quoted, usage};
use crate::memory::KIB;

/// A content up to this long is searched quickly by any pattern.
const SHORT_CONTENT: usize = 4 * KIB;

/// The search switches to the linear algorithm once it has taken this long for each byte.
const TIME_LIMIT_PER_BYTE: Duration = Duration::from_nanos(50);

/// The clock is read once in this many matches.
const MATCHES_PER_CHECK: usize = 16;

pub struct Mask {
    regex: meta::Regex,
    nfa: NFA,
    /// The memory that parsing the pattern took, which the allocator may keep.
    pub parse_bytes: usize,
    pub shared_bytes: usize,
    pub thread_bytes: usize,
}

impl Mask {
    /// `count` is the number of masks that share the memory for caches.
    pub fn new(pattern: &str, cap: usize, count: usize) -> Result<Self> {
        let shown = quoted(pattern.as_bytes());
        let parse_bytes = parse_bytes(pattern);
        if parse_bytes > cap / 4 {
            return Err(Error::Memory {
                what: format!("{MASKS} {shown}").into(),
                needed: 4 * parse_bytes as u64,
            });
        }
        let hir =
            syntax::parse_with(pattern, &syntax::Config::new().utf8(false)).or_else(|error| {
                let text = error.to_string();
                let cause = text.rsplit("error: ").next().unwrap_or_default();
                usage(format!("{MASKS} {shown} is no regular expression: {cause}"))
            })?;
        let too_large = || {
            Error::Usage(format!(
                "{MASKS} {shown} is too large once compiled; raise {MEM}, or start it with (?-u) to match only ASCII"
            ).into())
        };
        let size_limit = (cap / 256).clamp(128 * KIB, 4096 * KIB);
        let config = thompson::Config::new()
            .utf8(false)
            .which_captures(WhichCaptures::None)
            .nfa_size_limit(Some(size_limit));
        let nfa = thompson::Compiler::new()
            .configure(config)
            .build_from_hir(&hir)
            .map_err(|_| too_large())?;
        let cache_bytes = (size_limit / 2 / count)
            .max(8 * KIB + 4 * nfa.memory_usage())
            .min(size_limit / 2);
        let config = meta::Config::new()
            .utf8_empty(false)
            .which_captures(WhichCaptures::Implicit)
            .nfa_size_limit(Some(size_limit))
            .hybrid_cache_capacity(cache_bytes);
        let regex = meta::Builder::new()
            .configure(config)
            .build_from_hir(&hir)
            .map_err(|_| too_large())?;
        Ok(Self {
            parse_bytes,
            shared_bytes: 8 * KIB + regex.memory_usage() + nfa.memory_usage(),
            // A cache for each direction, and the lists of states of two simulations.
            thread_bytes: 2 * cache_bytes + 160 * nfa.states().len(),
            regex,
            nfa,
        })
    }

    /// The non-empty matches from left to right, as `Regex::find_iter` gives them.
    ///
    /// Each search takes linear time, but may look far past its match, so all of them together can
    /// be quadratic. A search that proves slow goes on with [`LinearMatches`], which finds the
    /// same.
    pub fn matches<'a>(&'a self, content: &'a [u8]) -> impl Iterator<Item = Range<usize>> {
        let deadline = (content.len() > SHORT_CONTENT).then(|| {
            Instant::now() + TIME_LIMIT_PER_BYTE * content.len().try_into().unwrap_or(u32::MAX)
        });
        let mut fast = self.regex.find_iter(Input::new(content)).enumerate();
        let mut linear: Option<LinearMatches> = None;
        let all = std::iter::from_fn(move || {
            if let Some(linear) = &mut linear {
                return linear.next();
            }
            let (index, found) = fast.next()?;
            if (index + 1).is_multiple_of(MATCHES_PER_CHECK)
                && deadline.is_some_and(|deadline| Instant::now() > deadline)
            {
                linear = Some(LinearMatches::after(&self.nfa, content, found.range()));
            }
            Some(found.range())
        });
        all.filter(|found| !found.is_empty())
    }
}

/// An upper bound on the memory of the parser's trees. A Unicode class has hundreds of ranges.
fn parse_bytes(pattern: &str) -> usize {
    let count = |texts: &[&str]| {
        texts
            .iter()
            .map(|text| pattern.matches(text).count())
            .sum::<usize>()
    };
    let mut large_classes = count(&["\\w", "\\W", "\\p", "\\P"]);
    // A flag such as (?i) can make any bracketed class large.
    if pattern.contains("(?") {
        large_classes += count(&["["]);
    }
    256 * pattern.len() + KIB * count(&["\\d", "\\D"]) + 16 * KIB * large_classes
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    const PARTS: [&str; 16] = [
        "a", "b", "é", ".", "[^a]", "a*", "b+?", ".*", ".*?", "(ab)?", "(..)*", "|", "|", r"\b",
        "$", "(a|ab)+",
    ];

    proptest! {
        #![proptest_config(seeded(2000))]

        #[test]
        fn the_linear_search_finds_what_the_library_does(
            parts in prop::collection::vec(prop::sample::select(&PARTS[..]), 1..7),
            content in "[ab é\n]{0,24}",
        ) {
            let mask = Mask::new(&parts.concat(), 1 << 24, 1).unwrap();
            let all: Vec<_> = mask.regex.find_iter(&content).map(|found| found.range()).collect();
            for (index, found) in all.iter().enumerate() {
                let rest = LinearMatches::after(&mask.nfa, content.as_bytes(), found.clone());
                prop_assert_eq!(
                    Vec::from_iter(rest.filter(|found| !found.is_empty())),
                    Vec::from_iter(all[index + 1..].iter().filter(|found| !found.is_empty()).cloned())
                );
            }
        }
    }
}
