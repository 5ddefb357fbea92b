//! Workers make their output side by side and write it in turn.

use super::Sink;
use crate::error::Result;
use crate::exec::{Sequencer, Worker};
use crate::memory::KIB;

/// The worker whose turn it is writes this much at once, while it is still in the cache.
const PROMPT_WRITE: usize = 256 * KIB;

/// The order in which one crew's tasks write to a sink.
pub struct OrderedOutput<'q, 'a> {
    sink: &'q Sink<'a>,
    sequencer: Sequencer,
}

impl<'q, 'a> OrderedOutput<'q, 'a> {
    pub fn new(sink: &'q Sink<'a>) -> Self {
        Self {
            sink,
            sequencer: Sequencer::default(),
        }
    }

    /// Readies it for another crew.
    pub fn reset(&mut self) {
        self.sequencer.reset();
    }

    /// Output waits in `buffer`, up to its capacity, for the worker's turn.
    pub fn writer<'o>(
        &'o self,
        worker: &'o Worker<'o>,
        buffer: &'o mut Vec<u8>,
    ) -> OrderedWriter<'o, 'a> {
        OrderedWriter {
            output: self,
            worker,
            buffer,
        }
    }
}

pub struct OrderedWriter<'o, 'a> {
    output: &'o OrderedOutput<'o, 'a>,
    worker: &'o Worker<'o>,
    buffer: &'o mut Vec<u8>,
}

impl<'o> OrderedWriter<'o, '_> {
    pub fn worker(&self) -> &'o Worker<'o> {
        self.worker
    }

    /// The buffer, for the caller to append up to `len` bytes, which is at most its capacity.
    #[inline]
    pub fn room(&mut self, len: usize) -> Result<&mut Vec<u8>> {
        let filled = self.buffer.len();
        if filled + len > self.buffer.capacity()
            || (filled >= PROMPT_WRITE && self.output.sequencer.is_open_to(self.worker))
        {
            self.flush()?;
        }
        Ok(self.buffer)
    }

    #[inline]
    pub fn put(&mut self, bytes: &[u8]) -> Result<()> {
        if bytes.len() > self.buffer.capacity() {
            self.flush()?;
            return self.output.sink.write(bytes);
        }
        self.room(bytes.len())
            .map(|buffer| buffer.extend_from_slice(bytes))
    }

    /// Writes what is left and lets the next task write. Every task must call this.
    pub fn end_task(&mut self) -> Result<()> {
        self.output.sequencer.pass(self.worker, || self.flush())
    }

    #[inline(never)]
    fn flush(&mut self) -> Result<()> {
        self.output.sequencer.wait(self.worker)?;
        self.worker.check()?;
        self.output.sink.write(self.buffer)?;
        self.buffer.clear();
        Ok(())
    }
}
