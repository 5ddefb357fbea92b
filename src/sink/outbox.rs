//! Workers make their output side by side and write it in turn.

use super::Sink;
use crate::budget::KIB;
use crate::crew::{Turnstile, Worker};
use crate::error::Result;

/// The worker whose turn it is writes this much at once, while it is still in the cache.
const PROMPT_WRITE: usize = 256 * KIB;

/// The order in which one crew's tasks write to a sink.
pub struct Queue<'q, 'a> {
    sink: &'q Sink<'a>,
    turnstile: Turnstile,
}

impl<'q, 'a> Queue<'q, 'a> {
    pub fn new(sink: &'q Sink<'a>) -> Self {
        Self { sink, turnstile: Turnstile::default() }
    }

    /// Readies it for another crew.
    pub fn reset(&mut self) {
        self.turnstile.reset();
    }

    /// Output waits in `buffer`, up to its capacity, for the worker's turn.
    pub fn outbox<'o>(&'o self, worker: &'o Worker<'o>, buffer: &'o mut Vec<u8>) -> Outbox<'o, 'a> {
        Outbox { queue: self, worker, buffer }
    }
}

pub struct Outbox<'o, 'a> {
    queue: &'o Queue<'o, 'a>,
    worker: &'o Worker<'o>,
    buffer: &'o mut Vec<u8>,
}

impl<'o> Outbox<'o, '_> {
    pub fn worker(&self) -> &'o Worker<'o> {
        self.worker
    }

    /// The buffer, for the caller to append up to `len` bytes, which is at most its capacity.
    #[inline]
    pub fn room(&mut self, len: usize) -> Result<&mut Vec<u8>> {
        let filled = self.buffer.len();
        if filled + len > self.buffer.capacity()
            || (filled >= PROMPT_WRITE && self.queue.turnstile.is_open_to(self.worker))
        {
            self.flush()?;
        }
        Ok(self.buffer)
    }

    #[inline]
    pub fn put(&mut self, bytes: &[u8]) -> Result<()> {
        if bytes.len() > self.buffer.capacity() {
            self.flush()?;
            return self.queue.sink.write(bytes);
        }
        self.room(bytes.len()).map(|buffer| buffer.extend_from_slice(bytes))
    }

    /// Writes what is left and lets the next task write. Every task must call this.
    pub fn end_task(&mut self) -> Result<()> {
        self.queue.turnstile.pass(self.worker, || self.flush())
    }

    #[inline(never)]
    fn flush(&mut self) -> Result<()> {
        self.queue.turnstile.wait(self.worker)?;
        self.worker.check()?;
        self.queue.sink.write(self.buffer)?;
        self.buffer.clear();
        Ok(())
    }
}
