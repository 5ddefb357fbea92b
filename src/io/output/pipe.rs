//! Output to a pipe that is known to have reached its reader.
//!
//! `head` takes a short output in one read and leaves, so an empty pipe does not show that the
//! reader wanted it all. The last record is therefore held back until the rest has been read.

use std::fs::File;
use std::io::{self, Write};
use std::time::Duration;

use crate::exec::POLL_INTERVAL;
use crate::exec::Progress;
use crate::io::OutputStage;
use crate::sys::{self, PipeState};

/// Of a longer record, or of binary output, only this many bytes are searched for a line end.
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

    /// No event tells of an empty pipe, so this polls, less and less often.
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

/// Where the last line of `bytes` starts. If they do not end in a line end, where the last byte does.
///
/// Lines stay whole, since other processes may be writing to the same pipe.
fn start_of_last_record(bytes: &[u8]) -> usize {
    let Some((&end @ (b'\n' | 0), body)) = bytes.split_last() else {
        return bytes.len().saturating_sub(1);
    };
    let searched = body.len().saturating_sub(MAX_HELD);
    searched + memchr::memrchr(end, &body[searched..]).map_or(0, |at| at + 1)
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
