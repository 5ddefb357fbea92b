//! What a strategy works with.

use crate::engine::sort::Sorter;
use crate::exec::Progress;
use crate::format::KeyKind;
use crate::memory::BufferPool;
use crate::pipeline::input::{InputSet, RecordCounters};
use crate::pipeline::output::{OutputRouter, RecordOutputs};
use crate::plan::Plan;

/// A running job. `'j` is the run, and `'a` is what the caller's readers and writers borrow.
pub struct JobContext<'j, 'a> {
    pub plan: &'j Plan,
    pub pool: &'j BufferPool,
    pub progress: &'j Progress,
    pub counters: &'j RecordCounters,
    pub inputs: InputSet<'j, 'a>,
    pub side_files: Option<InputSet<'j, 'a>>,
    pub outputs: RecordOutputs<'j, 'a>,
}

impl<'j, 'a> JobContext<'j, 'a> {
    pub fn key_kind(&self) -> &'j KeyKind {
        self.inputs.decoding.key_kind
    }

    /// A sorter for the output, if that is to be sorted.
    pub fn output_sorter(&self) -> Option<Sorter<'j>> {
        self.plan
            .spec
            .is_sorted
            .then(|| Sorter::new(self.pool, self.plan.memory.records()))
    }

    /// The sink that writes to the outputs. A `sorter` takes the main output's records instead.
    pub fn router<'r>(&'r self, sorter: Option<&'r Sorter<'j>>) -> OutputRouter<'r, 'j, 'a> {
        OutputRouter::new(&self.inputs, &self.outputs, sorter)
    }
}
