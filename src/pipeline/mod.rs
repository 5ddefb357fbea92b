//! Runs a job: inputs -> batches -> keys -> engine -> selection -> (store or filter) -> outputs.
//!
//! `prepare` makes the plan, and `run` carries it out with one of the files in `strategy`. Those
//! are built from the scan drivers, `scan` and `id_scan`, which lead from `input` to `output`.

mod candidates;
pub mod context;
pub mod id_scan;
pub mod input;
pub mod open_job;
mod output;
pub mod prepare;
mod report;
mod rounds;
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
    /// Does the job on this thread and others of its own.
    ///
    /// # Errors
    /// After any [`Error`](crate::Error) but [`NotRemembered`](crate::Error::NotRemembered), the
    /// output file is as it was. No temporary file is left. A pipe or a writer may have been given
    /// some of the output.
    pub fn run(self) -> Result<Report> {
        run::run(prepare::PreparedJob::new(self)?)
    }
}
