//! What a caller asks for.

use std::path::PathBuf;

use super::options::Options;
use crate::exec::Progress;
use crate::io::input::Input;
use crate::io::output::Output;
use crate::memory::KIB;
use crate::state::lookup::Recall;

/// One run: what to read, what to write, and how.
///
/// Make one, set its fields, and [`run`](Self::run) it.
#[derive(Debug)]
#[non_exhaustive]
pub struct Job<'a> {
    /// Read in turn, as one data set.
    pub inputs: Vec<Input<'a>>,
    /// Gets one record for each key. It may be one of the inputs.
    pub output: Output<'a>,
    /// Keys that occur in any of these files are not written.
    pub except: Vec<Input<'a>>,
    /// Only keys that occur in all of these files are written.
    pub intersect: Vec<Input<'a>>,
    /// Only keys that this file lacks are written, and they are added to it, under a lock.
    pub append_to: Option<PathBuf>,
    /// A store of the keys of earlier runs: a folder, or `redis://HOST:PORT/DB?key=NAME`.
    /// [`Options::recall`] says what to do with it.
    pub seen: Option<PathBuf>,
    /// A Bloom filter to use in place of a store: a file, or a Redis address as for `seen`.
    pub bloom: Option<PathBuf>,
    /// Gets every valid record that is not written, in input order.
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

    pub(crate) fn has_side_files(&self) -> bool {
        !self.except.is_empty() || !self.intersect.is_empty() || self.append_to.is_some()
    }

    pub(crate) fn discards_output(&self) -> bool {
        matches!(self.output, Output::Discard)
    }

    /// Whether the store or filter is asked about every record, and not only one for each key.
    pub(crate) fn looks_up_repeats(&self) -> bool {
        self.options.recall.takes_repeats(self.bloom.is_some())
    }

    /// Whether there is a store, a filter or a file to append to, in which keys are remembered.
    pub(crate) fn can_remember(&self) -> bool {
        self.has_lookup() || self.append_to.is_some()
    }

    /// The inputs, then the files to except, then the files to intersect.
    pub(crate) fn files(&self) -> impl Iterator<Item = &Input<'a>> {
        self.inputs
            .iter()
            .chain(&self.except)
            .chain(&self.intersect)
    }

    /// The memory that describes the files for the whole run, including the copies of their names.
    pub(crate) fn file_list_bytes(&self) -> usize {
        self.files()
            .map(|input| KIB + 6 * input.path().map_or(0, |path| path.as_os_str().len()))
            .sum()
    }

    /// Whether the keys of the written records are remembered, and so will not come again.
    pub(crate) fn remembers_output(&self) -> bool {
        self.can_remember() && self.options.recall == Recall::New
    }

    /// Whether to refuse to replace an output file that is not empty. The file may hold the only
    /// copy of records whose keys an earlier run remembered.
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
