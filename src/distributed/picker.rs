//! Applies the judges' votes to a piece as it is read again.

use parking_lot::Mutex;

use super::mail::Letters;
use crate::engine::selection::Selection;
use crate::engine::sort::{self, SortWriter};
use crate::error::Result;
use crate::exec::{Sequencer, Worker};
use crate::format::BatchBuilder;
use crate::io::input::Chunk;
use crate::pipeline::delivery::{Screen, Screener};
use crate::spill::PartitionWriter;

/// Lets through the records that have votes or, if there are letters, puts them in those.
pub struct Picker<'p, 's> {
    pub verdicts: Mutex<Selection<'s>>,
    pub letters: Letters<'s>,
    pub splitters: &'p [Vec<u8>],
}

impl Screen for Picker<'_, '_> {
    /// A task has one worker, whose chunks are in order.
    fn screener<'w>(&'w self, _: &'w Sequencer, _: &'w Worker) -> Result<Box<dyn Screener + 'w>> {
        Ok(Box::new(Picking {
            picker: self,
            partitioner: PartitionWriter::new(self.letters.partitions(), ()),
            votes: Vec::new(),
        }))
    }
}

struct Picking<'w, 'p, 's> {
    picker: &'w Picker<'p, 's>,
    partitioner: PartitionWriter<'w, 's, ()>,
    votes: Vec<u64>,
}

impl Screener for Picking<'_, '_, '_> {
    fn screen(
        &mut self,
        batch: &BatchBuilder,
        chunk: &Chunk,
        counts: &mut [u64],
        _: Option<&mut SortWriter>,
    ) -> Result<bool> {
        let (
            Self {
                picker,
                partitioner,
                votes,
            },
            first,
        ) = (self, chunk.place.position);
        picker
            .verdicts
            .lock()
            .take(first..first + chunk.place.records as u64, votes)?;
        counts.copy_from_slice(&votes[..counts.len()]);
        if picker.letters.partitions().len() == 0 {
            return Ok(true);
        }
        for ((key, record), &count) in batch
            .keys(&chunk.bytes)
            .iter()
            .zip(batch.records(&chunk.bytes).iter())
            .zip(&*counts)
        {
            if let Some((key, record)) = key.zip(record).filter(|_| count > 0) {
                let part = picker.splitters.partition_point(|start| &start[..] <= key);
                sort::write_entry(key, record, count, |entry| partitioner.push(part, entry))?;
            }
        }
        Ok(false)
    }

    fn finish(self: Box<Self>) -> Result<()> {
        self.partitioner.finish()
    }
}
