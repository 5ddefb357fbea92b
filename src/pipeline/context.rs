//! What a strategy works with.

use super::input::InputSet;
use super::output::{OutputRouter, RecordOutputs};
use super::report::Counters;
use crate::engine::sort::Sorter;
use crate::exec::Progress;
use crate::memory::BufferPool;
use crate::plan::Plan;

pub struct Context<'j, 'a> {
    pub plan: &'j Plan,
    pub pool: &'j BufferPool,
    pub progress: &'j Progress,
    pub counters: &'j Counters,
    pub inputs: InputSet<'j, 'a>,
    pub side_files: Option<InputSet<'j, 'a>>,
    pub outputs: RecordOutputs<'j, 'a>,
}

impl<'j, 'a> Context<'j, 'a> {
    /// A sorter for the output, if that is to be sorted.
    pub fn output_sorter(&self) -> Option<Sorter<'j>> {
        self.plan
            .spec
            .is_sorted
            .then(|| Sorter::new(self.pool, self.plan.memory.records()))
    }

    pub fn router<'r>(&'r self, sorter: Option<&'r Sorter<'j>>) -> OutputRouter<'r, 'j, 'a> {
        OutputRouter::new(&self.inputs, &self.outputs, sorter)
    }
}
