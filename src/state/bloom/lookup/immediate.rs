//! A round in which the filter answers for each batch at once, or has nothing to answer.

use super::{FilterLookup, push};
use crate::batch::{Batch, BatchSelection, BatchSink, BatchWriter};
use crate::error::Result;
use crate::exec::Worker;
use crate::spill::PartitionWriter;
use crate::state::bloom::cells::{Op, SliceRouter};
use crate::state::lookup::{Recall, RoundContext};

pub struct ImmediateRound<'r, 's> {
    pub lookup: &'r FilterLookup<'s>,
    pub context: RoundContext<'r>,
}

impl BatchSink for ImmediateRound<'_, '_> {
    fn writer<'w>(&'w self, _: &'w Worker) -> Result<Box<dyn BatchWriter + 'w>> {
        let pending = &self.lookup.pending;
        Ok(Box::new(BatchFilter {
            round: self,
            pending: PartitionWriter::new(pending, ()),
            router: (pending.len() > 1).then(|| self.lookup.router(0)),
            hashes: Vec::new(),
            indexes: Vec::new(),
            present: Vec::new(),
            spare: Vec::new(),
        }))
    }
}

struct BatchFilter<'w, 'r, 's> {
    round: &'w ImmediateRound<'r, 's>,
    pending: PartitionWriter<'w, 's, ()>,
    /// Unless `pending` has only one partition.
    router: Option<SliceRouter>,
    hashes: Vec<u64>,
    /// Of the records that `hashes` belong to.
    indexes: Vec<usize>,
    present: Vec<bool>,
    spare: Vec<u8>,
}

impl BatchFilter<'_, '_, '_> {
    /// Hashes the keys of the kept records, and drops keyless records if they are not to pass.
    fn hash(&mut self, batch: &Batch, is_kept: &mut [bool]) -> Result<()> {
        let ImmediateRound { lookup, context } = self.round;
        self.hashes.clear();
        self.indexes.clear();
        for (index, (key, is_kept)) in batch.keys.iter().zip(is_kept).enumerate() {
            let Some(key) = key.filter(|_| *is_kept) else {
                continue;
            };
            if context.is_keyless(key) {
                *is_kept = lookup.recall.passes_keyless();
            } else {
                lookup.hash_key(context, key, &mut self.spare, &mut self.hashes, || {
                    batch.locate(index)
                })?;
                self.indexes.push(index);
            }
        }
        Ok(())
    }
}

impl BatchWriter for BatchFilter<'_, '_, '_> {
    fn write(&mut self, batch: &Batch, selection: &mut BatchSelection) -> Result<()> {
        self.hash(batch, &mut selection.is_kept)?;
        let Self {
            round,
            pending,
            router,
            hashes,
            indexes,
            present,
            ..
        } = self;
        let FilterLookup {
            filter,
            hasher,
            recall,
            ..
        } = round.lookup;
        let mut add_pending = |hash: &[u64]| {
            push(
                pending,
                router.as_ref().map_or(0, |router| router.part(hash)),
                hash,
            )
        };
        present.resize(indexes.len(), false);
        let mut filter = filter.lock();
        // Removing half of an input, and then all of it, would make a filter miss other keys.
        if *recall == Recall::Forget || (*recall == Recall::Add && filter.slice_bits(0)? > 0) {
            drop(filter);
            return hashes.chunks(hasher.words()).try_for_each(add_pending);
        }
        if *recall == Recall::Add {
            return filter.apply(Op::Add, hashes, present);
        }
        filter.apply(Op::Test, hashes, present)?;
        drop(filter);
        for ((hash, &index), &is_present) in
            hashes.chunks(hasher.words()).zip(&*indexes).zip(&*present)
        {
            if is_present != (*recall == Recall::Known) {
                selection.is_kept[index] = false;
            } else if *recall == Recall::New {
                add_pending(hash)?;
            }
        }
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<()> {
        self.pending.finish()
    }
}
