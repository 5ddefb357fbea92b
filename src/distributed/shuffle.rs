//! The messages between tasks.

use crate::error::Result;
use crate::memory::BufferPool;
use crate::spill::{PartitionWriter, Partitions};

/// A task's messages, in any order. Each is dropped before the next is asked for.
pub type Inbox<'a> = dyn Iterator<Item = Result<Box<dyn AsRef<[u8]> + Send>>> + Send + 'a;

/// Takes a task's messages, in the order of their numbers.
pub type Outbox<'a> = dyn FnMut(&[u8]) -> Result<()> + Send + 'a;

/// Messages that are all being written at once. They are partitions, so they can spill.
pub struct Shuffle<'s>(Partitions<'s>);

impl<'s> Shuffle<'s> {
    pub fn new(pool: &'s BufferPool, count: usize) -> Self {
        Self(Partitions::new(pool, count))
    }

    /// A message is the partition of the same number.
    pub fn writer(&self) -> PartitionWriter<'_, 's, ()> {
        PartitionWriter::new(&self.0, ())
    }

    pub fn send(self, outbox: &mut Outbox) -> Result<()> {
        let mut message = Vec::new();
        for mut queue in self.0.into_queues() {
            message.clear();
            message.reserve_exact(queue.bytes() as usize);
            while let Some(block) = queue.pop()? {
                message.extend_from_slice(block.bytes());
            }
            outbox(&message)?;
        }
        Ok(())
    }
}
