//! The workers' end of the reader thread: one input after another, as bytes that can be put back.
//!
//! For each input, call [`InputStream::next_input`], and then [`InputStream::fill`] until
//! [`InputStream::at_end`]. [`InputStream::put_back`] may follow any `fill`.

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread::Scope;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};

use super::chunk::ChunkLimits;
use super::file_range::FileRange;
use super::reader::{InputSpec, READER_BUFFERS, ReaderMessage, ReaderThread};
use crate::error::{Error, Result};
use crate::exec::{POLL_INTERVAL, Progress, Worker};
use crate::sys::{self, Scratch};

const IDLE_WAIT: Duration = Duration::from_millis(5);

/// How long to wait for bytes that a pipe does not have yet.
#[derive(Clone, Copy, PartialEq)]
pub enum Wait {
    UntilFull,
    /// A moment, in case more bytes are on their way.
    Briefly,
    /// Long enough to tell an idle writer from one that is only a step behind.
    UntilIdle,
    /// Until some bytes come, and then briefly.
    ForSome,
}

pub struct InputStream {
    messages: Receiver<ReaderMessage>,
    empty_buffers: Sender<Vec<u8>>,
    /// Stops the reader thread.
    stop: Arc<AtomicBool>,
    /// The rest of the current input, if it is a plain file.
    pub unread_file: Option<FileRange>,
    /// Tells the reader thread how far the workers have come in a plain file.
    consumed_offset: Arc<AtomicU64>,
    put_back: Scratch<u8>,
    /// How many bytes of `put_back` have been taken again.
    put_back_taken: usize,
    /// A buffer from the reader thread, and its unread range.
    buffer: Option<(Vec<u8>, Range<usize>)>,
    /// The reader thread has sent the last bytes of the current input.
    received_end: bool,
}

impl InputStream {
    /// Starts the reader thread, which runs until the inputs end or the stream is dropped.
    pub fn start<'scope, 'a: 'scope>(
        scope: &'scope Scope<'scope, '_>,
        specs: Vec<InputSpec<'a>>,
        limits: &ChunkLimits,
        progress: &Progress,
    ) -> Result<Self> {
        // Besides the buffers in the channel, one is being filled and one is being emptied.
        let (message_sender, message_receiver) = crossbeam_channel::bounded(READER_BUFFERS - 2);
        let (buffer_sender, buffer_receiver) = crossbeam_channel::unbounded();
        let stream = Self {
            messages: message_receiver,
            empty_buffers: buffer_sender,
            stop: Arc::default(),
            unread_file: None,
            consumed_offset: Arc::default(),
            put_back: Scratch::new(limits.max_put_back())?,
            put_back_taken: 0,
            buffer: None,
            received_end: true,
        };
        let reader = ReaderThread {
            messages: message_sender,
            empty_buffers: buffer_receiver,
            stop: stream.stop.clone(),
            progress: progress.clone(),
            buffer_len: limits.reader_buffer_len,
            decoder_memory: limits.decoder_memory,
        };
        sys::thread_builder()
            .spawn_scoped(scope, move || reader.run(specs))
            .map_err(Error::Refused)?;
        Ok(stream)
    }

    /// Moves on to the next input. Returns whether it had a byte-order mark or was transcoded.
    pub fn next_input(&mut self, worker: &Worker) -> Result<bool> {
        match self.receive(None, worker)? {
            Some(ReaderMessage::PlainFile {
                unread,
                has_bom,
                consumed_offset,
            }) => {
                self.unread_file = Some(unread);
                self.consumed_offset = consumed_offset;
                Ok(has_bom)
            }
            Some(ReaderMessage::StreamStart { has_bom }) => {
                self.unread_file = None;
                self.received_end = false;
                Ok(has_bom)
            }
            _ => Err(reader_stopped_error()),
        }
    }

    /// Lets the reader thread read further ahead in a plain file.
    pub fn report_offset(&self) {
        if let Some(unread) = &self.unread_file {
            self.consumed_offset.store(unread.range.start, Relaxed);
        }
    }

    /// Whether all of the current input has been taken.
    pub fn at_end(&self) -> bool {
        match &self.unread_file {
            Some(unread) => unread.range.is_empty(),
            None => self.received_end && self.put_back_taken == self.put_back.len(),
        }
    }

    /// Appends to `bytes` until it has `len` bytes, the input ends, or `wait` is over.
    pub fn fill(
        &mut self,
        bytes: &mut Vec<u8>,
        len: usize,
        wait: Wait,
        name: &str,
        worker: &Worker,
    ) -> Result<()> {
        if let Some(unread) = &mut self.unread_file {
            let count = ((len - bytes.len()) as u64).min(unread.len());
            return unread.split_front(count).read(bytes, name);
        }
        let old_len = bytes.len();
        self.put_back_taken += append_up_to(bytes, len, &self.put_back[self.put_back_taken..]);
        let mut deadline = None;
        while bytes.len() < len && !self.received_end {
            if let Some((buffer, unread)) = &mut self.buffer {
                unread.start += append_up_to(bytes, len, &buffer[unread.clone()]);
                if unread.start == unread.end {
                    let _ = self.empty_buffers.send(std::mem::take(buffer));
                    self.buffer = None;
                }
                continue;
            }
            if wait == Wait::UntilIdle {
                deadline.get_or_insert_with(|| Instant::now() + IDLE_WAIT);
            } else if wait == Wait::Briefly || (wait == Wait::ForSome && bytes.len() > old_len) {
                // The caller searches all its bytes after each call, so a long record waits longer.
                let moment = Duration::from_micros(500 + old_len as u64 / 128);
                deadline.get_or_insert_with(|| Instant::now() + moment);
            }
            match self.receive(deadline, worker)? {
                Some(ReaderMessage::Bytes { buffer, len }) => self.buffer = Some((buffer, 0..len)),
                Some(_) => self.received_end = true,
                None => break,
            }
        }
        Ok(())
    }

    /// Makes the next [`fill`](Self::fill) start with `bytes`, which are the last bytes taken.
    pub fn put_back(&mut self, bytes: &[u8]) {
        if let Some(unread) = &mut self.unread_file {
            unread.range.start -= bytes.len() as u64;
        } else if self.put_back_taken < self.put_back.len() {
            self.put_back_taken -= bytes.len();
        } else {
            self.put_back.clear();
            self.put_back.extend_from_slice(bytes);
            self.put_back_taken = 0;
        }
    }

    /// Returns `None` if `deadline` passes.
    fn receive(&self, deadline: Option<Instant>, worker: &Worker) -> Result<Option<ReaderMessage>> {
        loop {
            let wake_at = deadline.unwrap_or_else(|| Instant::now() + POLL_INTERVAL);
            match self.messages.recv_deadline(wake_at) {
                Ok(ReaderMessage::Failed(error)) => return Err(error),
                Ok(message) => return Ok(Some(message)),
                Err(RecvTimeoutError::Timeout) if deadline.is_some() => return Ok(None),
                Err(RecvTimeoutError::Timeout) => worker.check()?,
                Err(RecvTimeoutError::Disconnected) => return Err(reader_stopped_error()),
            }
        }
    }
}

impl Drop for InputStream {
    fn drop(&mut self) {
        self.stop.store(true, Relaxed);
    }
}

/// Appends from `source` until `bytes` has `len` bytes. Returns how many were appended.
fn append_up_to(bytes: &mut Vec<u8>, len: usize, source: &[u8]) -> usize {
    let count = source.len().min(len - bytes.len());
    bytes.extend_from_slice(&source[..count]);
    count
}

fn reader_stopped_error() -> Error {
    Error::Refused(io::Error::other("the reader thread has stopped"))
}
