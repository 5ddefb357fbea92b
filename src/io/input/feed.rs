//! The workers' end of the reader thread: one input after another, as bytes that can be put back.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread::Scope;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};

use super::chunk::ChunkLimits;
use super::reader::{Origin, PIECES, Piece, ReaderThread, StopOnDrop, thread_ended};
use crate::error::{Error, Result};
use crate::exec::Progress;
use crate::exec::{POLL_INTERVAL, Worker};
use crate::sys::{self, Scratch};

const LULL: Duration = Duration::from_millis(5);

/// How long to wait for bytes that a pipe does not have yet.
#[derive(Clone, Copy, PartialEq)]
pub enum Wait {
    UntilFull,
    /// A moment, in case they are on their way.
    Briefly,
    /// Long enough to tell a lull from a writer that is only a step behind.
    ForALull,
    /// Until some come, and then a moment.
    ForSome,
}

pub struct Feed {
    pieces: Receiver<Piece>,
    spent: Sender<Vec<u8>>,
    _stop: StopOnDrop,
    /// What is left of the current input if it is a plain file.
    pub file: Option<(Arc<File>, Range<u64>)>,
    file_taken: Arc<AtomicU64>,
    put_back: Scratch<u8>,
    put_back_taken: usize,
    piece: Option<(Vec<u8>, Range<usize>)>,
    stream_ended: bool,
}

impl Feed {
    pub fn start<'scope, 'a: 'scope>(
        scope: &'scope Scope<'scope, '_>,
        origins: Vec<Origin<'a>>,
        limits: &ChunkLimits,
        progress: &Progress,
    ) -> Result<Self> {
        // One more is being filled and one emptied.
        let (to_workers, pieces) = crossbeam_channel::bounded(PIECES - 2);
        let (spent, from_workers) = crossbeam_channel::unbounded();
        let stop = StopOnDrop(Arc::default());
        let reader = ReaderThread {
            pieces: to_workers,
            spent: from_workers,
            stop: stop.0.clone(),
            progress: progress.clone(),
            piece_len: limits.piece,
            decoder_memory: limits.decoder_memory,
        };
        crate::sys::thread_builder()
            .spawn_scoped(scope, move || reader.run(origins))
            .map_err(Error::Refused)?;
        let put_back = Scratch::new(limits.max_put_back())?;
        Ok(Self {
            pieces,
            spent,
            _stop: stop,
            file: None,
            file_taken: Arc::default(),
            put_back,
            put_back_taken: 0,
            piece: None,
            stream_ended: true,
        })
    }

    /// Moves on to the next input. Returns whether it had a byte-order mark or was transcoded.
    pub fn next_input(&mut self, worker: &Worker) -> Result<bool> {
        match self.receive(None, worker)? {
            Some(Piece::File {
                file,
                range,
                has_bom,
                taken,
            }) => {
                (self.file, self.file_taken) = (Some((file, range)), taken);
                Ok(has_bom)
            }
            Some(Piece::Stream { has_bom }) => {
                (self.file, self.stream_ended) = (None, false);
                Ok(has_bom)
            }
            _ => thread_ended(),
        }
    }

    /// Lets the reader thread read further ahead in a plain file.
    pub fn report_taken(&self) {
        self.file
            .iter()
            .for_each(|(_, left)| self.file_taken.store(left.start, Relaxed));
    }

    pub fn at_end(&self) -> bool {
        match &self.file {
            Some((_, left)) => left.is_empty(),
            None => self.stream_ended && self.put_back_taken == self.put_back.len(),
        }
    }

    /// Appends to `bytes` until there are `len`, the input ends, or `wait` is over.
    pub fn fill(
        &mut self,
        bytes: &mut Vec<u8>,
        len: usize,
        wait: Wait,
        name: &str,
        worker: &Worker,
    ) -> Result<()> {
        if let Some((file, left)) = &mut self.file {
            let count = ((len - bytes.len()) as u64).min(left.end - left.start);
            left.start += count;
            return read_range(file, left.start - count..left.start, bytes, name);
        }
        let before = bytes.len();
        let mut take = |from: &[u8]| {
            let count = from.len().min(len - bytes.len());
            bytes.extend_from_slice(&from[..count]);
            (count, bytes.len())
        };
        let (count, mut filled) = take(&self.put_back[self.put_back_taken..]);
        self.put_back_taken += count;
        let mut deadline = None;
        while filled < len && !self.stream_ended {
            let Some((buffer, left)) = &mut self.piece else {
                if wait == Wait::ForALull {
                    deadline.get_or_insert_with(|| Instant::now() + LULL);
                } else if wait == Wait::Briefly || (wait == Wait::ForSome && filled > before) {
                    // The caller searches all it has after each call, so a long record waits longer.
                    let moment = Duration::from_micros(500 + before as u64 / 128);
                    deadline.get_or_insert_with(|| Instant::now() + moment);
                }
                match self.receive(deadline, worker)? {
                    Some(Piece::Bytes(buffer, len)) => self.piece = Some((buffer, 0..len)),
                    Some(_) => self.stream_ended = true,
                    None => break,
                }
                continue;
            };
            let count;
            (count, filled) = take(&buffer[left.clone()]);
            left.start += count;
            if let Some((buffer, _)) = self.piece.take_if(|(_, left)| left.start == left.end) {
                let _ = self.spent.send(buffer);
            }
        }
        Ok(())
    }

    /// Has the next [`fill`](Self::fill) start with `bytes`, the end of what was last taken.
    pub fn put_back(&mut self, bytes: &[u8]) {
        if let Some((_, left)) = &mut self.file {
            left.start -= bytes.len() as u64;
        } else if self.put_back_taken < self.put_back.len() {
            self.put_back_taken -= bytes.len();
        } else {
            self.put_back.clear();
            self.put_back.extend_from_slice(bytes);
            self.put_back_taken = 0;
        }
    }

    fn receive(&self, deadline: Option<Instant>, worker: &Worker) -> Result<Option<Piece>> {
        loop {
            match self
                .pieces
                .recv_deadline(deadline.unwrap_or_else(|| Instant::now() + POLL_INTERVAL))
            {
                Ok(Piece::Failed(error)) => return Err(error),
                Ok(piece) => return Ok(Some(piece)),
                Err(RecvTimeoutError::Timeout) if deadline.is_some() => return Ok(None),
                Err(RecvTimeoutError::Timeout) => worker.check()?,
                Err(RecvTimeoutError::Disconnected) => return thread_ended(),
            }
        }
    }
}

pub fn read_range(file: &File, range: Range<u64>, bytes: &mut Vec<u8>, name: &str) -> Result<()> {
    sys::append_at(file, range.start, (range.end - range.start) as usize, bytes).map_err(|error| {
        Error::io(
            "read",
            name,
            if error.kind() == io::ErrorKind::UnexpectedEof {
                shrank()
            } else {
                error
            },
        )
    })
}

pub fn shrank() -> io::Error {
    io::Error::other("it became shorter while it was being read; run again when it is complete")
}
