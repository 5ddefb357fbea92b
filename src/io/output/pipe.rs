//! Writes to a pipe, and confirms that the reader has taken everything.
//!
//! `head` takes a short output in one read and leaves, so an empty pipe does not show that the
//! reader wanted every record. The last record is therefore held back until the rest has been read.

use std::fs::File;
use std::io::{self, Write};
use std::time::Duration;

use crate::exec::{POLL_INTERVAL, Progress};
use crate::io::OutputStage;
use crate::sys::{self, PipeState};

/// How far back to search for the start of the last record. Bounds the bytes that are held back.
const MAX_HELD: usize = 4096;

pub struct ConfirmedPipe {
    pipe: File,
    held: Vec<u8>,
    progress: Progress,
}

impl ConfirmedPipe {
    pub fn new(pipe: File, progress: &Progress) -> Self {
        Self {
            pipe,
            held: Vec::new(),
            progress: progress.clone(),
        }
    }

    fn write_held(&mut self) -> io::Result<()> {
        self.pipe.write_all(&self.held)?;
        self.held.clear();
        Ok(())
    }

    /// The system has no event for an empty pipe, so this polls with backoff.
    fn wait_until_read(&self) -> io::Result<()> {
        let mut pause = Duration::ZERO;
        loop {
            match sys::pipe_state(&self.pipe, pause)? {
                PipeState::Drained => return Ok(()),
                PipeState::Abandoned => return Err(io::ErrorKind::BrokenPipe.into()),
                PipeState::Unread => self.progress.check().map_err(io::Error::other)?,
            }
            pause = (pause * 3 / 2).clamp(Duration::from_micros(20), POLL_INTERVAL);
        }
    }
}

/// The offset of the last line, or of the last byte if `bytes` does not end with a line end.
///
/// Lines stay whole, since other processes may be writing to the same pipe.
fn start_of_last_record(bytes: &[u8]) -> usize {
    let Some((&end @ (b'\n' | 0), body)) = bytes.split_last() else {
        return bytes.len().saturating_sub(1);
    };
    let search_start = body.len().saturating_sub(MAX_HELD);
    search_start + memchr::memrchr(end, &body[search_start..]).map_or(0, |at| at + 1)
}

impl Write for ConfirmedPipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if !bytes.is_empty() {
            let (body, last) = bytes.split_at(start_of_last_record(bytes));
            self.write_held()?;
            self.pipe.write_all(body)?;
            self.held.extend_from_slice(last);
        }
        Ok(bytes.len())
    }

    /// Returns once the reader has taken everything.
    fn flush(&mut self) -> io::Result<()> {
        if self.held.is_empty() {
            return Ok(());
        }
        self.wait_until_read()?;
        self.write_held()?;
        self.wait_until_read()
    }
}

impl OutputStage for ConfirmedPipe {
    fn close(mut self: Box<Self>) -> io::Result<()> {
        self.flush()
    }
}
