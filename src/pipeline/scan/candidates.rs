//! Collects *candidates*, the records that a job would write, for a store or a filter that looks
//! them all up at once.
//!
//! A first pass adds the batches that the hash table admits, as a [`BatchSink`]. Then come
//! [`Candidates::add_groups`] for the deferred batches, and [`Candidates::look_up_and_apply`].

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

use super::context::JobContext;
use crate::batch::{
    Batch, BatchSelection, BatchSink, BatchSource, BatchWriter, ByteColumn, Position, TokenLog,
};
use crate::engine::group::GroupBy;
use crate::engine::selection::SelectionBuilder;
use crate::error::Result;
use crate::exec::{self, Worker};
use crate::pipeline::input::DecodingSource;
use crate::plan::spec::Spec;
use crate::spill::{QueueReader, SpillQueue};
use crate::state::lookup::{BulkLookup, Candidate, CandidateWriter};

pub struct Candidates<'r, 'j> {
    lookup: Box<dyn BulkLookup + 'r>,
    spec: &'j Spec,
    /// The position and count of each keyless record that is to pass. These are not looked up.
    keyless: Mutex<SpillQueue<'j>>,
}

impl<'r, 'j> Candidates<'r, 'j> {
    pub fn new(context: &JobContext<'j, '_>, lookup: Box<dyn BulkLookup + 'r>) -> Self {
        Self {
            lookup,
            spec: &context.plan.spec,
            keyless: Mutex::new(SpillQueue::new(context.pool)),
        }
    }

    pub fn preview(&self, keys: ByteColumn) {
        self.lookup.preview(keys);
    }

    /// Adds the record that each group keeps. `log` has all those records.
    pub fn add_groups(
        &mut self,
        context: &JobContext,
        group_by: GroupBy,
        log: &TokenLog,
    ) -> Result<()> {
        self.lookup.prepare(log.input_bytes())?;
        let first_refused = AtomicU64::new(Position::MAX);
        group_by.for_each_group(
            context.progress,
            || self.lookup.writer(),
            |writer, _, key, state| {
                if !self.spec.policy.keeps(state) {
                    return Ok(());
                }
                // This message is discarded, and `fail_at` makes one with the line.
                if self.check_key(key, &String::new).is_err() {
                    first_refused.fetch_min(state.position, Relaxed);
                    return Ok(());
                }
                let candidate = Candidate {
                    key,
                    position: state.position,
                    count: state.count,
                    payload: state.payload,
                };
                self.push(&mut **writer, candidate)
            },
            CandidateWriter::finish,
        )?;
        match first_refused.into_inner() {
            Position::MAX => Ok(()),
            position => self.fail_at(context, log, position),
        }
    }

    /// Returns the error for a refused key. A group does not know its record's line, so this reads
    /// the record again.
    #[cold]
    fn fail_at(&self, context: &JobContext, log: &TokenLog, position: Position) -> Result<()> {
        let source = DecodingSource::new(&context.inputs);
        exec::run_here(context.progress, |worker| {
            let mut reader = source.reader(worker)?;
            while let Some(batch) = reader.next_logged(log, true, &mut |_| Ok(()))? {
                if batch.positions().contains(&position) {
                    let index = (position - batch.position) as usize;
                    self.check_key(batch.keys.get(index).unwrap_or_default(), &|| {
                        batch.locate(index)
                    })?;
                }
            }
            unreachable!("the log has the record whose key was refused")
        })
    }

    /// Adds the candidates that pass to `selection`, and returns their number.
    pub fn look_up_and_apply(self, selection: &SelectionBuilder) -> Result<u64> {
        let mut writer = selection.writer();
        let mut passed = 0;
        let mut keep = |position, count| {
            passed += 1;
            writer.keep(position, count)
        };
        self.lookup.look_up_and_apply(&mut keep)?;
        let mut keyless = QueueReader::new(self.keyless.into_inner());
        while let Some([position, count]) = keyless.read_value::<[u64; 2]>()? {
            keep(position, count)?;
        }
        writer.finish()?;
        Ok(passed)
    }

    #[inline(always)]
    fn check_key(&self, key: &[u8], locate: &dyn Fn() -> String) -> Result<()> {
        if self.spec.flattening.is_keyless(key) {
            Ok(())
        } else {
            self.lookup.check_key(key, locate)
        }
    }

    #[inline(always)]
    fn push(&self, writer: &mut dyn CandidateWriter, candidate: Candidate) -> Result<()> {
        if !self.spec.flattening.is_keyless(candidate.key) {
            writer.push(candidate)
        } else if self.spec.recall.passes_keyless() {
            self.keyless
                .lock()
                .append(&[bytemuck::bytes_of(&[candidate.position, candidate.count])])
        } else {
            Ok(())
        }
    }
}

impl BatchSink for Candidates<'_, '_> {
    fn writer<'w>(&'w self, _: &'w Worker) -> Result<Box<dyn BatchWriter + 'w>> {
        Ok(Box::new(BatchCollector {
            candidates: self,
            writer: self.lookup.writer(),
        }))
    }
}

struct BatchCollector<'w, 'r, 'j> {
    candidates: &'w Candidates<'r, 'j>,
    writer: Box<dyn CandidateWriter + 'w>,
}

impl BatchWriter for BatchCollector<'_, '_, '_> {
    fn write(&mut self, batch: &Batch, selection: &mut BatchSelection) -> Result<()> {
        for (index, key) in selection.filter(batch.keys, true) {
            self.candidates.check_key(key, &|| batch.locate(index))?;
            let candidate = Candidate {
                key,
                position: batch.position + index as u64,
                count: selection.count(index),
                payload: batch.payload(index),
            };
            self.candidates.push(&mut *self.writer, candidate)?;
        }
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<()> {
        self.writer.finish()
    }
}
