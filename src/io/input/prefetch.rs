//! Lets a worker read its chunk of a plain file before its turn to cut the chunk.
//!
//! A chunk's start is known only when the chunks before it have been cut, but it is easy to
//! predict. A wrong prediction costs a second read and changes nothing else.

use std::ops::Range;

use super::file_range::FileRange;
use super::framing::Cut;

/// Numbers the workers' turns at the chunker, and predicts which bytes each turn will need.
#[derive(Default)]
pub struct PrefetchPlanner {
    turns_taken: u64,
    turns_ended: u64,
    last_cut: Option<LastCut>,
}

/// The chunker's state after its latest cut.
pub struct LastCut {
    pub input: usize,
    pub unread: FileRange,
    pub read_len: usize,
    pub cut: Cut,
}

/// A range of an input that is likely to hold a turn's chunk.
pub struct Prefetch {
    input: usize,
    predicted: FileRange,
}

impl PrefetchPlanner {
    /// Returns the next turn's number, and a range of at most `max_len` bytes to read for it.
    pub fn take_turn(&mut self, max_len: usize) -> (u64, Option<Prefetch>) {
        let turn = self.turns_taken;
        self.turns_taken += 1;
        let cuts_before = turn - self.turns_ended;
        let last_cut = self.last_cut.as_ref();
        (
            turn,
            last_cut.map(|last| last.predict(cuts_before, max_len)),
        )
    }

    pub fn end_turn(&mut self, last_cut: Option<LastCut>) {
        self.turns_ended += 1;
        self.last_cut = last_cut;
    }
}

impl LastCut {
    /// Predicts the chunk that follows `cuts_before` more chunks like this one.
    fn predict(&self, cuts_before: u64, max_len: usize) -> Prefetch {
        let chunk_len = self.cut.len as u64;
        let record_len = chunk_len / self.cut.records.max(1) as u64;
        // Each of those chunks may be a record or two longer or shorter than this one.
        let slack = (cuts_before * 2 * record_len).min(chunk_len / 8);
        let start = self.unread.range.start + cuts_before * chunk_len - slack;
        let len = (self.read_len as u64 + 2 * slack).min(max_len as u64);
        let end = self.unread.range.end.min(start + len);
        Prefetch {
            input: self.input,
            predicted: FileRange {
                file: self.unread.file.clone(),
                range: start..end.max(start),
            },
        }
    }
}

impl Prefetch {
    /// Fills `bytes`, which is empty. Ignores an error, since the chunker's read will repeat it.
    pub fn read(&self, bytes: &mut Vec<u8>) {
        if self.predicted.read(bytes, "").is_err() {
            bytes.clear();
        }
    }

    /// Trims the prefetched `bytes` to a prefix of `wanted`, which is a range of `input`.
    pub fn trim_to(&self, input: usize, wanted: Range<u64>, bytes: &mut Vec<u8>) {
        let range = &self.predicted.range;
        if input != self.input || !range.contains(&wanted.start) {
            bytes.clear();
            return;
        }
        bytes.truncate((wanted.end - range.start) as usize);
        bytes.drain(..bytes.len().min((wanted.start - range.start) as usize));
    }
}
