//! Reads a pipe without letting a silent writer hold up the end of the job.

use std::fs::File;
use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use crate::error::Error;
use crate::exec::{POLL_INTERVAL, Progress};
use crate::sys;

/// A pipe that is silent for this long is assumed to be live.
const IDLE_TIME: Duration = Duration::from_millis(500);

/// A pipe whose reads fail with [`Error::Cancelled`] once `stop` is set.
pub struct CancellablePipe {
    pub file: File,
    pub stop: Arc<AtomicBool>,
    /// A notice to give the first time that the pipe is idle, and where to send it.
    pub idle_notice: Option<(Arc<str>, Progress)>,
}

impl Read for CancellablePipe {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut silence = Duration::ZERO;
        while !self.stop.load(Relaxed) {
            if sys::wait_readable(&self.file, POLL_INTERVAL)? {
                match self.file.read(buffer) {
                    Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                    result => return result,
                }
            } else {
                silence += POLL_INTERVAL;
            }
            if silence >= IDLE_TIME
                && let Some((text, progress)) = self.idle_notice.take()
            {
                progress.notice(text.to_string());
            }
        }
        Err(io::Error::other(Error::Cancelled))
    }
}
