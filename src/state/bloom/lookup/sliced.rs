//! A round with a filter that is too large to map at once.
//!
//! The workers partition their candidates by slice. Then one thread tests them, a slice at a time.
//! Guava's filter takes several passes, and a candidate goes on to the next pass only while all its
//! bits so far are set.

use super::job_filter::JobFilter;
use super::partition::{SliceScan, SliceWriter};
use crate::batch::Position;
use crate::error::Result;
use crate::spill::Partitions;
use crate::state::bloom::hash::BloomHasher;
use crate::state::bloom::operation::FilterOp;
use crate::state::bloom::slice::FilterSlice;
use crate::state::lookup::{BulkLookup, Candidate, CandidateWriter, Recall, RoundContext};

/// After its hash, a candidate's entry has its position and its count.
const WORDS_AFTER_HASH: usize = 2;

pub struct SlicedRound<'r, 's> {
    job: &'r JobFilter<'s>,
    context: RoundContext<'r>,
    candidates: Partitions<'s>,
}

impl<'r, 's> SlicedRound<'r, 's> {
    pub fn new(job: &'r JobFilter<'s>, context: RoundContext<'r>) -> Self {
        Self {
            job,
            context,
            candidates: job.new_partitions(),
        }
    }
}

impl BulkLookup for SlicedRound<'_, '_> {
    fn check_key(&self, key: &[u8], locate: &dyn Fn() -> String) -> Result<()> {
        if self.job.hasher == BloomHasher::Native {
            return Ok(());
        }
        self.job
            .hash_key(&self.context, key, &mut Vec::new(), &mut Vec::new(), locate)
    }

    fn writer(&self) -> Box<dyn CandidateWriter + '_> {
        Box::new(SlicedCandidateWriter {
            round: self,
            candidates: SliceWriter::first_pass(&self.job.geometry, &self.candidates),
            entry: Vec::new(),
            scratch: Vec::new(),
        })
    }

    fn look_up_and_apply(
        self: Box<Self>,
        keep: &mut dyn FnMut(Position, u64) -> Result<()>,
    ) -> Result<()> {
        let Self {
            job,
            context,
            candidates,
        } = *self;
        let hash_words = job.hasher.words();
        let scan = SliceScan {
            job,
            progress: context.progress,
            entry_words: hash_words + WORDS_AFTER_HASH,
            keys_to_add: 0,
        };
        let mut pending = SliceWriter::first_pass(&job.geometry, &job.pending);
        let mut hashes = Vec::new();
        let mut present = Vec::new();

        let passes = FilterSlice::passes(&job.geometry);
        scan.run(candidates, &passes, |slice, entries, mut next_pass| {
            context.progress.check()?;
            let entries = entries.chunks(scan.entry_words);
            hashes.clear();
            hashes.extend(entries.clone().flat_map(|entry| &entry[..hash_words]));
            present.resize(entries.len(), false);
            job.filter
                .write()
                .apply_in_slice(slice, FilterOp::Test, &hashes, &mut present)?;
            for (entry, &is_present) in entries.zip(&present) {
                if is_present && let Some(next_pass) = &mut next_pass {
                    next_pass.push(entry)?;
                } else if is_present == (job.recall == Recall::Known) {
                    let position = entry[hash_words];
                    let count = entry[hash_words + 1];
                    keep(position, count)?;
                    if job.recall == Recall::New {
                        pending.push(&entry[..hash_words])?;
                    }
                }
            }
            Ok(())
        })?;
        pending.finish()
    }
}

struct SlicedCandidateWriter<'w, 'r, 's> {
    round: &'w SlicedRound<'r, 's>,
    candidates: SliceWriter<'w, 's>,
    entry: Vec<u64>,
    scratch: Vec<u8>,
}

impl CandidateWriter for SlicedCandidateWriter<'_, '_, '_> {
    fn push(&mut self, candidate: Candidate) -> Result<()> {
        let SlicedRound { job, context, .. } = self.round;
        let entry = &mut self.entry;
        entry.clear();
        // The key has passed `check_key`, so no error will need its location.
        job.hash_key(
            context,
            candidate.key,
            &mut self.scratch,
            entry,
            String::new,
        )?;
        entry.extend([candidate.position, candidate.count]);
        self.candidates.push(entry)
    }

    fn finish(self: Box<Self>) -> Result<()> {
        self.candidates.finish()
    }
}
