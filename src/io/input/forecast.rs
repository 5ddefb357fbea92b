//! Lets a worker read its chunk of a plain file before its turn to cut it.
//!
//! Where a chunk starts is known only when those before it are cut, but is easy to guess. A wrong
//! guess costs a second read and changes nothing else.

use std::fs::File;
use std::ops::Range;
use std::sync::Arc;

use super::framing::Cut;
use crate::sys;

#[derive(Default)]
pub struct Forecast {
    tickets_given: u64,
    tickets_done: u64,
    trend: Option<Trend>,
}

/// How things stood after the last cut.
pub struct Trend {
    pub input: usize,
    pub file: Arc<File>,
    pub left: Range<u64>,
    pub read_len: usize,
    pub cut: Cut,
}

/// Bytes that are likely to hold a ticket's chunk.
pub struct Guess {
    input: usize,
    file: Arc<File>,
    range: Range<u64>,
}

impl Forecast {
    /// The next place in the queue to cut, and a guess of at most `room` bytes.
    pub fn ticket(&mut self, room: usize) -> (u64, Option<Guess>) {
        let (ticket, ahead) = (self.tickets_given, self.tickets_given - self.tickets_done);
        self.tickets_given += 1;
        let guess = self.trend.as_ref().map(
            |Trend {
                 input,
                 file,
                 left,
                 read_len,
                 cut,
             }| {
                // Each of the cuts ahead may fall a record or two from where the last did.
                let slack =
                    (ahead * 2 * (cut.len / cut.records.max(1)) as u64).min(cut.len as u64 / 8);
                let start = left.start + ahead * cut.len as u64 - slack;
                let end = left
                    .end
                    .min(start + (*read_len as u64 + 2 * slack).min(room as u64));
                Guess {
                    input: *input,
                    file: file.clone(),
                    range: start..end.max(start),
                }
            },
        );
        (ticket, guess)
    }

    pub fn done(&mut self, trend: Option<Trend>) {
        (self.tickets_done, self.trend) = (self.tickets_done + 1, trend);
    }
}

impl Guess {
    /// Fills `bytes`, which is empty. An error will come again when it is read in turn.
    pub fn read(&self, bytes: &mut Vec<u8>) {
        let len = (self.range.end - self.range.start) as usize;
        if sys::append_at(&self.file, self.range.start, len, bytes).is_err() {
            bytes.clear();
        }
    }

    /// Leaves in `bytes` what it has of the start of `wanted`, which is a range of `input`.
    pub fn keep(&self, input: usize, wanted: Range<u64>, bytes: &mut Vec<u8>) {
        if input != self.input || !self.range.contains(&wanted.start) {
            return bytes.clear();
        }
        bytes.truncate((wanted.end - self.range.start) as usize);
        bytes.drain(..bytes.len().min((wanted.start - self.range.start) as usize));
    }
}
