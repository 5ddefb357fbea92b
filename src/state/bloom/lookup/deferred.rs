//! A round with a filter that is too large to map at once.

use super::{FilterLookup, push};
use crate::batch::Position;
use crate::error::Result;
use crate::spill::{PartitionWriter, Partitions};
use crate::state::bloom::cells::{Op, SliceRouter};
use crate::state::lookup::{Candidate, CandidateWriter, DeferredLookup, Recall, RoundContext};

/// After its hash, a candidate has its position and its count.
const TAG_WORDS: usize = 2;

pub struct SlicedRound<'r, 's> {
    lookup: &'r FilterLookup<'s>,
    context: RoundContext<'r>,
    /// The candidates, by the slice that they are in.
    questions: Partitions<'s>,
}

impl<'r, 's> SlicedRound<'r, 's> {
    pub fn new(lookup: &'r FilterLookup<'s>, context: RoundContext<'r>) -> Self {
        Self {
            lookup,
            context,
            questions: Partitions::new(lookup.pool, 1 << lookup.fan_bits),
        }
    }
}

impl DeferredLookup for SlicedRound<'_, '_> {
    fn check_key(&self, key: &[u8], locate: &dyn Fn() -> String) -> Result<()> {
        // Only Guava's funnels refuse keys.
        if self.lookup.hasher.words() == 1 {
            return Ok(());
        }
        self.lookup
            .hash_key(&self.context, key, &mut Vec::new(), &mut Vec::new(), locate)
    }

    fn writer(&self) -> Box<dyn CandidateWriter + '_> {
        Box::new(QuestionWriter {
            round: self,
            questions: PartitionWriter::new(&self.questions, ()),
            router: self.lookup.router(0),
            entry: Vec::new(),
            spare: Vec::new(),
        })
    }

    fn select(self: Box<Self>, keep: &mut dyn FnMut(Position, u64) -> Result<()>) -> Result<()> {
        let Self {
            lookup,
            context,
            mut questions,
        } = *self;
        let progress = context.progress;
        let words = lookup.hasher.words();
        let wholes = lookup.filter.lock().wholes();
        let mut pending = PartitionWriter::new(&lookup.pending, ());
        let (mut hashes, mut present, first_router) = (Vec::new(), Vec::new(), lookup.router(0));
        for (number, &whole) in wholes.iter().enumerate() {
            let (undecided, is_last) = (
                Partitions::new(lookup.pool, 1 << lookup.fan_bits),
                number + 1 == wholes.len(),
            );
            let (mut next, next_router) = (
                PartitionWriter::new(&undecided, ()),
                lookup.router((number + 1) % wholes.len()),
            );
            lookup.sweep(
                questions,
                whole,
                words + TAG_WORDS,
                0,
                progress,
                &mut |slice, entries| {
                    progress.check()?;
                    let entries = entries.chunks(words + TAG_WORDS);
                    hashes.clear();
                    hashes.extend(entries.clone().flat_map(|entry| &entry[..words]));
                    present.resize(entries.len(), false);
                    lookup
                        .filter
                        .lock()
                        .apply_in(slice, Op::Test, &hashes, &mut present)?;
                    for (entry, &is_present) in entries.zip(&present) {
                        let (hash, tag) = entry.split_at(words);
                        if is_present && !is_last {
                            push(&mut next, next_router.part(hash), entry)?;
                        } else if is_present == (lookup.recall == Recall::Known) {
                            keep(tag[0], tag[1])?;
                            if lookup.recall == Recall::New {
                                push(&mut pending, first_router.part(hash), hash)?;
                            }
                        }
                    }
                    Ok(())
                },
            )?;
            next.finish()?;
            questions = undecided;
        }
        pending.finish()
    }
}

struct QuestionWriter<'w, 'r, 's> {
    round: &'w SlicedRound<'r, 's>,
    questions: PartitionWriter<'w, 's, ()>,
    router: SliceRouter,
    entry: Vec<u64>,
    spare: Vec<u8>,
}

impl CandidateWriter for QuestionWriter<'_, '_, '_> {
    fn push(&mut self, candidate: Candidate) -> Result<()> {
        let SlicedRound {
            lookup, context, ..
        } = self.round;
        self.entry.clear();
        lookup.hash_key(
            context,
            candidate.key,
            &mut self.spare,
            &mut self.entry,
            String::new,
        )?;
        let part = self.router.part(&self.entry);
        self.entry.extend([candidate.position, candidate.count]);
        push(&mut self.questions, part, &self.entry)
    }

    fn finish(self: Box<Self>) -> Result<()> {
        self.questions.finish()
    }
}
