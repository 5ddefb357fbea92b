//! Packed blocks that wait for their worker's turn at the segment's writer.

use super::packer::{BlockInfo, PackedBlock};
use super::writer::SegmentWriter;
use crate::error::Result;
use crate::exec::{OrderedConsumer, Worker};
use crate::sys::Scratch;

/// A segment's writer, for tasks that pack blocks side by side.
pub type OrderedSegmentWriter = OrderedConsumer<SegmentWriter>;

pub struct BlockBuffer {
    bytes: Scratch<u8>,
    /// Each block, and its length in `bytes`.
    blocks: Vec<(BlockInfo, usize)>,
    /// The bytes that are still free. The items of `blocks` count too.
    room: usize,
}

impl BlockBuffer {
    pub fn new(capacity: usize) -> Result<Self> {
        Ok(Self {
            bytes: Scratch::new(capacity)?,
            blocks: Vec::new(),
            room: capacity,
        })
    }

    /// Waits for the worker's turn if the buffer is full.
    pub fn put(
        &mut self,
        block: PackedBlock,
        writer: &OrderedSegmentWriter,
        worker: &Worker,
    ) -> Result<()> {
        let cost = block.bytes.len() + 2 * size_of::<(BlockInfo, usize)>();
        if cost > self.room || writer.is_ready_for(worker) {
            self.flush(writer, worker)?;
            return writer.consume(worker, |writer| writer.put(block));
        }
        self.room -= cost;
        self.bytes.extend_from_slice(block.bytes);
        self.blocks.push((block.info, block.bytes.len()));
        Ok(())
    }

    pub fn end_task(&mut self, writer: &OrderedSegmentWriter, worker: &Worker) -> Result<()> {
        self.flush(writer, worker)?;
        writer.end_task(worker)
    }

    fn flush(&mut self, writer: &OrderedSegmentWriter, worker: &Worker) -> Result<()> {
        writer.consume(worker, |writer| {
            let mut rest = &self.bytes[..];
            for (info, len) in self.blocks.drain(..) {
                let bytes;
                (bytes, rest) = rest.split_at(len);
                writer.put(PackedBlock { bytes, info })?;
            }
            Ok(())
        })?;
        self.bytes.clear();
        self.room = self.bytes.capacity();
        Ok(())
    }
}
