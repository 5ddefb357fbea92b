//! All the matches of a pattern in time linear in the text.
//!
//! This is a Pike VM: it follows every path through the NFA at once, in order of priority. A match
//! is final only when all paths of higher priority have failed, which may be far past its end. The
//! next search therefore starts with those paths marked as *failed*, and drops any path that joins
//! one, so it never repeats their work.

use std::ops::Range;

use regex_automata::nfa::thompson::{NFA, State};
use regex_automata::util::primitives::StateID;

/// Stands for the start of a path that is known not to match.
const FAILED: usize = usize::MAX;

pub struct LinearMatches<'a> {
    nfa: &'a NFA,
    text: &'a [u8],
    last: Range<usize>,
    /// The states, at the end of the last match, from which no match can be reached.
    failed: Vec<StateID>,
    current: NfaPaths,
    next: NfaPaths,
}

/// The paths at one offset, the highest priority first, each as its state and its start offset.
struct NfaPaths {
    list: Vec<(StateID, usize)>,
    /// For each state, the last generation in which a path reached it.
    visited: Vec<u64>,
    generation: u64,
    stack: Vec<StateID>,
}

impl NfaPaths {
    fn new(nfa: &NFA) -> Self {
        Self {
            list: Vec::new(),
            visited: vec![0; nfa.states().len()],
            generation: 1,
            stack: Vec::new(),
        }
    }

    fn clear(&mut self) {
        self.list.clear();
        self.generation += 1;
    }

    /// Adds the states that `state` leads to at offset `at` without taking a byte.
    fn add(&mut self, nfa: &NFA, state: StateID, start: usize, text: &[u8], at: usize) {
        self.stack.push(state);
        while let Some(state) = self.stack.pop() {
            if std::mem::replace(&mut self.visited[state.as_usize()], self.generation)
                == self.generation
            {
                continue;
            }
            match nfa.state(state) {
                State::Look { look, next } if nfa.look_matcher().matches(*look, text, at) => {
                    self.stack.push(*next)
                }
                State::Union { alternates } => self.stack.extend(alternates.iter().rev()),
                State::BinaryUnion { alt1, alt2 } => self.stack.extend([alt2, alt1]),
                State::Capture { next, .. } => self.stack.push(*next),
                State::Look { .. } | State::Fail => {}
                _ => self.list.push((state, start)),
            }
        }
    }
}

impl<'a> LinearMatches<'a> {
    /// The matches that follow the match `last`.
    pub fn after(nfa: &'a NFA, text: &'a [u8], last: Range<usize>) -> Self {
        Self {
            nfa,
            text,
            last,
            failed: Vec::new(),
            current: NfaPaths::new(nfa),
            next: NfaPaths::new(nfa),
        }
    }
}

impl Iterator for LinearMatches<'_> {
    type Item = Range<usize>;

    fn next(&mut self) -> Option<Range<usize>> {
        let Self {
            nfa,
            text,
            last,
            failed,
            current,
            next,
        } = self;
        let first_start = last.end + usize::from(last.start == last.end);
        let mut found = None;
        current.clear();
        for &state in &*failed {
            current.add(nfa, state, FAILED, text, last.end);
        }
        for at in last.end..=text.len() {
            if found.is_none() && at >= first_start {
                current.add(nfa, nfa.start_anchored(), at, text, at);
            }
            next.clear();
            for (index, &(state, start)) in current.list.iter().enumerate() {
                if let State::Match { .. } = nfa.state(state) {
                    found = Some(start..at);
                    // If this match turns out to be final, all paths before it will have failed.
                    failed.clear();
                    failed.extend(current.list[..index].iter().map(|&(state, _)| state));
                    break;
                }
                if let Some(target) = text.get(at).and_then(|&byte| step(nfa.state(state), byte)) {
                    next.add(nfa, target, start, text, at + 1);
                }
            }
            std::mem::swap(current, next);
            // Failed paths come first, so the last one shows whether any other is left.
            if found.is_some()
                && current
                    .list
                    .last()
                    .is_none_or(|&(_, start)| start == FAILED)
            {
                break;
            }
        }
        *last = found?;
        Some(last.clone())
    }
}

fn step(state: &State, byte: u8) -> Option<StateID> {
    match state {
        State::ByteRange { trans } => trans.matches_byte(byte).then_some(trans.next),
        State::Sparse(transitions) => transitions.matches_byte(byte),
        State::Dense(transitions) => transitions.matches_byte(byte),
        _ => None,
    }
}
