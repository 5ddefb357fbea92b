//! Workers format their output in parallel, and write it in task order.
//!
//! For each task, a worker gets a writer from [`OrderedOutput::writer`], appends to it with
//! [`OrderedWriter::put`] or [`OrderedWriter::room`], and calls [`OrderedWriter::end_task`].

use super::sink::Sink;
use crate::error::Result;
use crate::exec::{OrderedConsumer, PerWorker, Worker};
use crate::memory::KIB;
use crate::sys::Scratch;

/// The worker whose turn it is flushes at this length, while the bytes are still in its CPU cache.
const EAGER_FLUSH_LEN: usize = 256 * KIB;

/// A sink that numbered tasks write to in turn, starting with task 0.
pub struct OrderedOutput<'s, 'a>(OrderedConsumer<&'s Sink<'a>>);

impl<'s, 'a> OrderedOutput<'s, 'a> {
    pub fn new(sink: &'s Sink<'a>) -> Self {
        Self(OrderedConsumer::new(sink))
    }

    /// Output waits in `buffer`, up to its capacity, for the worker's turn.
    pub fn writer<'w>(&'w self, worker: &'w Worker, buffer: &'w mut Vec<u8>) -> OrderedWriter<'w> {
        OrderedWriter {
            output: self,
            worker,
            buffer,
        }
    }
}

/// Hides the lifetimes of an [`OrderedOutput`] from the code that formats records.
trait WriteInTurn {
    fn is_ready_for(&self, worker: &Worker) -> bool;
    fn write(&self, worker: &Worker, bytes: &[u8]) -> Result<()>;
    fn end_task(&self, worker: &Worker) -> Result<()>;
}

impl WriteInTurn for OrderedOutput<'_, '_> {
    fn is_ready_for(&self, worker: &Worker) -> bool {
        self.0.is_ready_for(worker)
    }

    fn write(&self, worker: &Worker, bytes: &[u8]) -> Result<()> {
        self.0.consume(worker, |sink| sink.write(bytes))
    }

    fn end_task(&self, worker: &Worker) -> Result<()> {
        self.0.end_task(worker)
    }
}

/// One task's output.
pub struct OrderedWriter<'w> {
    output: &'w dyn WriteInTurn,
    worker: &'w Worker<'w>,
    buffer: &'w mut Vec<u8>,
}

impl OrderedWriter<'_> {
    /// Returns the buffer with room to append `len` bytes. `len` must not exceed its capacity.
    #[inline]
    pub fn room(&mut self, len: usize) -> Result<&mut Vec<u8>> {
        let filled = self.buffer.len();
        if filled + len > self.buffer.capacity()
            || (filled >= EAGER_FLUSH_LEN && self.output.is_ready_for(self.worker))
        {
            self.flush()?;
        }
        Ok(self.buffer)
    }

    #[inline]
    pub fn put(&mut self, bytes: &[u8]) -> Result<()> {
        if bytes.len() > self.buffer.capacity() {
            self.flush()?;
            return self.output.write(self.worker, bytes);
        }
        self.room(bytes.len())?.extend_from_slice(bytes);
        Ok(())
    }

    /// Writes what is left and lets the next task write. Every task must call this.
    pub fn end_task(&mut self) -> Result<()> {
        self.flush()?;
        self.output.end_task(self.worker)
    }

    #[inline(never)]
    fn flush(&mut self) -> Result<()> {
        self.output.write(self.worker, self.buffer)?;
        self.buffer.clear();
        Ok(())
    }
}

/// An [`OrderedOutput`] with a buffer for each worker.
pub struct BufferedOutput<'s, 'a> {
    output: OrderedOutput<'s, 'a>,
    buffers: PerWorker<Scratch<u8>>,
}

impl<'s, 'a> BufferedOutput<'s, 'a> {
    pub fn new(sink: &'s Sink<'a>, buffers: PerWorker<Scratch<u8>>) -> Self {
        Self {
            output: OrderedOutput::new(sink),
            buffers,
        }
    }

    /// Calls `write` for all the output of the worker's task, and then ends the task.
    pub fn write_task(
        &self,
        worker: &Worker,
        write: impl FnOnce(&mut OrderedWriter) -> Result<()>,
    ) -> Result<()> {
        let mut buffer = self.buffers.get(worker);
        let mut writer = self.output.writer(worker, &mut buffer);
        write(&mut writer)?;
        writer.end_task()
    }
}
