//! Looks at a job's files and makes its plan. Nothing is opened for writing yet.

use std::time::Instant;

use super::input::{IdentifiedFiles, identify, survey};
use super::output::check_output_paths;
use crate::error::Result;
use crate::exec::Phase;
use crate::plan::Plan;
use crate::plan::facts::SniffedFormats;
use crate::plan::job::Job;
use crate::plan::memory::{MemoryPlan, check_file_list_fits};
use crate::plan::requirements::Requirements;
use crate::plan::spec::Spec;
use crate::plan::strategy::{Strategy, Timing};
use crate::state::seen::Masks;

pub struct PreparedJob<'a> {
    pub job: Job<'a>,
    pub files: IdentifiedFiles,
    pub plan: Plan,
    /// Compiled while planning, since only compiling shows how much memory they take.
    pub masks: Masks,
    pub began: Instant,
}

impl<'a> PreparedJob<'a> {
    pub fn new(job: Job<'a>) -> Result<Self> {
        Self::adapted(job, Spec::of, |_| ())
    }

    /// For a job that is part of a larger one. `make_spec` takes the place of [`Spec::of`], and
    /// `adapt` may change the requirements, including the strategy.
    pub fn adapted(
        mut job: Job<'a>,
        make_spec: impl FnOnce(&Job, &SniffedFormats) -> Result<Spec>,
        adapt: impl FnOnce(&mut Requirements),
    ) -> Result<Self> {
        let began = Instant::now();
        let cap = job.options.mem;
        check_file_list_fits(cap, job.file_list_bytes())?;
        job.progress.begin(Phase::Read, None);
        let mut files = identify(&mut job)?;
        let spec = make_spec(&job, &files.formats())?;
        check_output_paths(&job)?;
        let facts = survey(&mut job, &mut files, &spec)?;
        let masks = Masks::new(&job.options.masks, cap.0 as usize)?;

        let strategy = Strategy::choose(&job, &spec, &facts);
        let mut requirements = Requirements::of(&job, &spec, &facts, strategy, &masks)?;
        adapt(&mut requirements);
        let plan = Plan {
            strategy: requirements.strategy,
            timing: Timing::of(&job, &spec, &facts),
            memory: MemoryPlan::new(cap, &requirements)?,
            spec,
            facts,
        };
        Ok(Self {
            job,
            files,
            plan,
            masks,
            began,
        })
    }
}
