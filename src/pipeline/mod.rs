//! A job from its options to its report.
//!
//! `spec` settles what the options mean, `survey` looks at the files, `plan` shares out the
//! memory, and `start` opens everything and hands it to `id_set` or `by_key`, through `rounds` if
//! there is a store or a filter.

pub mod by_key;
pub mod context;
pub mod delivery;
pub mod field_check;
pub mod header_check;
pub mod id_set;
pub mod identify;
pub mod key_sample;
pub mod list_check;
pub mod nominees;
pub mod outputs;
pub mod pass;
pub mod renderers;
pub mod report;
pub mod rounds;
pub mod sample;
pub mod schema;
pub mod schema_check;

pub mod start;
pub mod survey;
#[cfg(test)]
mod tests;
pub mod with_filter;
pub mod with_store;

use std::path::PathBuf;

pub use self::context::Context;
pub use self::report::Report;
use crate::error::Result;
use crate::exec::Progress;
use crate::io::input::Input;
use crate::io::output::Output;
use crate::memory::KIB;
pub use crate::plan::options::{Keep, Keyless, Occurring, Options, Order, Recall};

/// One run: what to read, what to write, and how. Make one, set its fields, and [`run`](Self::run) it.
#[derive(Debug)]
#[non_exhaustive]
pub struct Job<'a> {
    /// Read in turn, as one data set.
    pub inputs: Vec<Input<'a>>,
    /// Gets one record for each key. It may be one of the inputs.
    pub output: Output<'a>,
    /// Only keys that none of these has are written.
    pub except: Vec<Input<'a>>,
    /// Only keys that each of these has are written.
    pub intersect: Vec<Input<'a>>,
    /// Only keys that this file lacks are written, and they are added to it, under a lock.
    pub append_to: Option<PathBuf>,
    /// A store of the keys of earlier runs: a folder, or `redis://HOST:PORT/DB?key=NAME`.
    /// [`Options::recall`] says what to do with it.
    pub seen: Option<PathBuf>,
    /// A Bloom filter to use in place of a store: a file, or an address like that.
    pub bloom: Option<PathBuf>,
    /// Gets every sound record that is not written, in input order.
    pub dropped: Option<Output<'a>>,
    /// Gets the malformed records. Without it the first one is an error.
    pub rejects: Option<Output<'a>>,
    /// Gets [`Report::to_json`].
    pub stats: Option<Output<'a>>,
    /// Everything else that can be chosen.
    pub options: Options,
    /// Clone this before the run to watch it or cancel it from another thread.
    pub progress: Progress,
}

impl<'a> Job<'a> {
    /// A job with the default options.
    pub fn new(
        inputs: impl IntoIterator<Item = impl Into<Input<'a>>>,
        output: impl Into<Output<'a>>,
    ) -> Self {
        Self {
            inputs: inputs.into_iter().map(Into::into).collect(),
            output: output.into(),
            except: Vec::new(),
            intersect: Vec::new(),
            append_to: None,
            seen: None,
            bloom: None,
            dropped: None,
            rejects: None,
            stats: None,
            options: Options::default(),
            progress: Progress::default(),
        }
    }

    pub(crate) fn has_history(&self) -> bool {
        self.seen.is_some() || self.bloom.is_some()
    }

    /// Whether there is a store, a filter or a list to remember keys in.
    pub(crate) fn can_remember(&self) -> bool {
        self.has_history() || self.append_to.is_some()
    }

    /// The memory that is spent on each file for the whole run, with the copies of its name.
    pub(crate) fn list_bytes(&self) -> usize {
        let files = self
            .inputs
            .iter()
            .chain(&self.except)
            .chain(&self.intersect);
        files
            .map(|input| KIB + 6 * input.path().map_or(0, |path| path.as_os_str().len()))
            .sum()
    }

    /// Does the job on this thread and others of its own.
    ///
    /// # Errors
    /// After any [`Error`](crate::Error) but [`NotRemembered`](crate::Error::NotRemembered), the
    /// output file is as it was. No temporary file is left. A pipe or a writer may have been given
    /// some of the output.
    pub fn run(self) -> Result<Report> {
        start::run(self, crate::plan::memory::MemoryPlan::new, None)
    }
}
