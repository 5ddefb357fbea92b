//! Runs a job: inputs -> batches -> keys -> engine -> selection -> (store or filter) -> outputs.
//!
//! `prepare` makes the plan, and `run` carries it out: it opens the files with `open_job`, and
//! calls one of the files in `strategy`. A strategy is built from the loops in `scan`, which lead
//! from `input` to `output`.
//!
//! The folders import in one direction: `input`, `output`, `scan`, `strategy`, then the files here.

pub mod input;
pub mod open_job;
mod output;
pub mod prepare;
mod report;
mod run;
pub mod scan;
pub mod strategy;
mod summary;
#[cfg(test)]
mod tests;

pub use report::Report;

use crate::error::Result;
use crate::plan::job::Job;

impl Job<'_> {
    /// Does the job, on this thread and on threads that it starts.
    ///
    /// # Errors
    /// After any [`Error`](crate::Error) but [`NotRemembered`](crate::Error::NotRemembered), the
    /// output file is as it was. No temporary file is left. A pipe or a writer may have been given
    /// some of the output.
    pub fn run(self) -> Result<Report> {
        run::run(prepare::PreparedJob::new(self)?)
    }
}
