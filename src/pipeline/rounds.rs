//! The job that consults a store or a filter, and has it remember what was written.
//!
//! A live pipe is taken in *rounds*, each of which is written and remembered as a whole job is.

use std::time::Instant;

use super::by_key::{SHORTEST_ROUND, next_round};
use super::with_filter::WithFilter;
use super::with_store::WithStore;
use super::{Context, by_key};
use crate::engine::RecordMemoryPlan;
use crate::error::Result;
use crate::exec::{Phase, Progress};
use crate::key::IntKey;

/// What knows the keys of earlier runs.
pub enum History<'s> {
    Store(Box<WithStore>),
    Filter(Box<WithFilter<'s>>),
}

impl History<'_> {
    /// Writes the records that pass. Returns how that was done, in words.
    pub fn write_records<'j, K: IntKey>(
        &mut self,
        job: &'j Context<'j, '_>,
        shape: RecordMemoryPlan,
    ) -> Result<&'static str> {
        let (source, mut pass, mut engine) = (job.main.source, job.pass(job.main), None);
        source.pause_after(SHORTEST_ROUND);
        loop {
            if engine.is_none() && !job.spec.takes_every_record {
                engine = Some(by_key::begin::<K>(
                    job,
                    shape,
                    job.plan.has_resident.then_some(shape.table_bytes),
                )?);
            }
            let (strategy, read_at): (_, Instant) = match self {
                Self::Store(store) => store.round::<K>(job, shape, &mut pass, &mut engine)?,
                Self::Filter(filter) => filter.round::<K>(job, shape, &mut pass, &mut engine)?,
            };
            if !source.resume() {
                return Ok(strategy);
            }
            job.outputs.end_round()?;
            self.commit(job.progress)?;
            source.pause_after(next_round(read_at));
            if let Self::Store(store) = self {
                store.compact(job.progress)?;
            }
            job.progress.begin(Phase::Read, None);
        }
    }

    /// Call once the records are safely out.
    fn commit(&mut self, progress: &Progress) -> Result<()> {
        match self {
            Self::Store(store) => store.commit(),
            Self::Filter(filter) => filter.commit(progress),
        }
    }

    /// Call once the outputs are complete and have their names. Returns a store to be compacted.
    pub fn finish(mut self, progress: &Progress) -> Result<Option<Box<WithStore>>> {
        self.commit(progress)?;
        match self {
            Self::Store(mut store) => store.sync().map(|()| Some(store)),
            Self::Filter(filter) => filter.sync().map(|()| None),
        }
    }
}
