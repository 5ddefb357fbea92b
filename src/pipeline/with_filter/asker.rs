//! What the workers do with a chunk's keys: ask the filter, or pile the questions up for later.

use parking_lot::Mutex;

use super::{WithFilter, hash_id, push};
use crate::engine::sort::SortWriter;
use crate::error::{Error, Result};
use crate::exec::{Sequencer, Worker};
use crate::format::{BatchBuilder, KeyKind};
use crate::io::input::{Chunk, ReplayLog};
use crate::key::is_keyless;
use crate::pipeline::Context;
use crate::pipeline::delivery::{Screen, Screener};
use crate::plan::options::Recall;
use crate::spill::{PartitionWriter, Partitions, SpillQueue};
use crate::state::bloom::{Op, SliceRouter};

pub struct Round<'r, 's, 'j, 'a> {
    pub of: &'r WithFilter<'s>,
    pub job: &'j Context<'j, 'a>,
    /// The questions, and the chunks that wait for their answers.
    pub later: Option<(Partitions<'s>, ReplayLog<'j>)>,
    /// The tags of the keyless records that are to pass then.
    pub keyless: Mutex<SpillQueue<'s>>,
}

impl Screen for Round<'_, '_, '_, '_> {
    fn screener<'w>(
        &'w self,
        gate: &'w Sequencer,
        worker: &'w Worker,
    ) -> Result<Box<dyn Screener + 'w>> {
        let queues = self
            .later
            .as_ref()
            .map_or(&self.of.pending, |(questions, _)| questions);
        let (partitioner, router, last_part) = (
            PartitionWriter::new(queues, ()),
            self.of.router(0),
            queues.len() - 1,
        );
        Ok(Box::new(Asker {
            round: self,
            gate,
            worker,
            partitioner,
            router,
            last_part,
            hashes: Vec::new(),
            indexes: Vec::new(),
            present: Vec::new(),
            spare: Vec::new(),
        }))
    }
}

struct Asker<'w, 'r, 's, 'j, 'a> {
    round: &'w Round<'r, 's, 'j, 'a>,
    gate: &'w Sequencer,
    worker: &'w Worker<'w>,
    partitioner: PartitionWriter<'w, 's, ()>,
    router: SliceRouter,
    last_part: usize,
    hashes: Vec<u64>,
    /// Of the records that `hashes` are of.
    indexes: Vec<usize>,
    present: Vec<bool>,
    spare: Vec<u8>,
}

impl Asker<'_, '_, '_, '_, '_> {
    /// Hashes the keys of the records that are kept, and drops the keyless ones that cannot pass.
    fn hash(&mut self, batch: &BatchBuilder, chunk: &Chunk, counts: &mut [u64]) -> Result<()> {
        let (
            Round {
                of,
                job,
                later,
                keyless,
            },
            Self {
                hashes,
                indexes,
                spare,
                ..
            },
        ) = (self.round, self);
        let (hasher, flattening) = (of.hasher, job.spec.flattening);
        hashes.clear();
        indexes.clear();
        for (index, (key, count)) in batch
            .keys(&chunk.bytes)
            .iter()
            .zip(counts)
            .enumerate()
            .filter(|(_, (_, count))| **count > 0)
        {
            let key = key.unwrap_or_default();
            let hashed = match job.key_kind {
                KeyKind::Ids { ref domain, dotted } => {
                    hash_id(hasher, domain.value_of_bytes(key), dotted, hashes)
                }
                KeyKind::Text(_) if flattening.has_fields && is_keyless(key) => {
                    if matches!(of.recall, Recall::Known | Recall::Add | Recall::Forget) {
                        *count = 0;
                    } else if later.is_some() {
                        keyless.lock().append(&[bytemuck::bytes_of(&[
                            chunk.place.position + index as u64,
                            *count,
                        ])])?;
                    }
                    continue;
                }
                KeyKind::Text(_) => hasher.push_text(flattening.text(key, spare), hashes),
            };
            hashed.map_err(|error| {
                Error::malformed(job.place_of(batch, chunk, index), error.to_string())
            })?;
            indexes.push(index);
        }
        Ok(())
    }
}

impl Screener for Asker<'_, '_, '_, '_, '_> {
    fn screen(
        &mut self,
        batch: &BatchBuilder,
        chunk: &Chunk,
        counts: &mut [u64],
        _: Option<&mut SortWriter>,
    ) -> Result<bool> {
        self.hash(batch, chunk, counts)?;
        let Self {
            round: Round { of, later, .. },
            gate,
            worker,
            partitioner,
            router,
            last_part,
            hashes,
            indexes,
            present,
            ..
        } = self;
        let (words, recall) = (of.hasher.words(), of.recall);
        let mut pile_up = |hash: &[u64], entry: &[u64]| {
            push(
                partitioner,
                if *last_part == 0 {
                    0
                } else {
                    router.part(hash)
                },
                entry,
            )
        };
        if let Some((_, log)) = later {
            let checksum = ReplayLog::checksum(chunk);
            gate.pass(worker, || log.add(chunk, checksum))?;
            for (hash, &index) in hashes.chunks(words).zip(&*indexes) {
                let entry = [
                    hash[0],
                    hash[words - 1],
                    chunk.place.position + index as u64,
                    counts[index],
                ];
                pile_up(hash, &entry[2 - words..])?;
            }
            return Ok(false);
        }
        present.resize(indexes.len(), false);
        let mut filter = of.filter.lock();
        // Removing half of an input, and then all of it, would make a filter miss other keys.
        if recall == Recall::Forget || (recall == Recall::Add && filter.slice_bits(0)? > 0) {
            drop(filter);
            return hashes
                .chunks(words)
                .try_for_each(|hash| pile_up(hash, hash))
                .map(|()| true);
        }
        filter.apply(
            if recall == Recall::Add {
                Op::Add
            } else {
                Op::Test
            },
            hashes,
            present,
        )?;
        drop(filter);
        for ((hash, &index), &is_present) in hashes
            .chunks(words)
            .zip(&*indexes)
            .zip(&*present)
            .filter(|_| recall != Recall::Add)
        {
            if is_present != (recall == Recall::Known) {
                counts[index] = 0;
            } else if recall == Recall::New {
                pile_up(hash, hash)?;
            }
        }
        Ok(true)
    }

    fn finish(self: Box<Self>) -> Result<()> {
        self.partitioner.finish()
    }
}
