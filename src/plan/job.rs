//! What a caller asks for.

use std::path::PathBuf;

use super::options::Options;
use crate::exec::Progress;
use crate::io::input::Input;
use crate::io::output::Output;
use crate::memory::KIB;
use crate::state::lookup::Recall;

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
    /// Gets [`Report::to_json`](crate::Report::to_json).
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

    pub(crate) fn has_lookup(&self) -> bool {
        self.seen.is_some() || self.bloom.is_some()
    }

    /// Whether there is a store, a filter or a list to remember keys in.
    pub(crate) fn can_remember(&self) -> bool {
        self.has_lookup() || self.append_to.is_some()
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

    /// Whether the keys of the records that it writes are remembered, and so will not come again.
    pub(crate) fn remembers_output(&self) -> bool {
        self.can_remember() && self.options.recall == Recall::New
    }

    /// Whether an output file that has records may be an earlier run's, which must not be replaced.
    pub(crate) fn protects_output(&self) -> bool {
        self.can_remember()
            && !self.options.force
            && matches!(self.options.recall, Recall::New | Recall::DryRun)
    }

    pub(crate) fn outputs(&self) -> impl Iterator<Item = &Output<'a>> {
        let others = [&self.dropped, &self.rejects, &self.stats]
            .into_iter()
            .flatten();
        std::iter::once(&self.output).chain(others)
    }
}
