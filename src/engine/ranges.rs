//! Finishes ranges of keys in order, first splitting any range that does not fit in memory.

use parking_lot::Mutex;

use crate::error::Result;
use crate::exec::{self, Progress, Worker};
use crate::spill::{EntryBuffer, SpillQueue};
use crate::sys::Block;

pub trait RangeFinisher<Range: Send>: Sync {
    fn is_too_large(&self, range: &Range) -> bool;

    /// Divides a range into smaller ones, in order, using all threads.
    fn split(&self, range: Range) -> Result<Vec<Range>>;

    /// Sorts a range and passes on the result, as the worker's current task.
    fn finish(&self, range: &mut Range, worker: &Worker) -> Result<()>;

    /// Finishes each range as one task. Tasks are numbered from 0, in the order of their ranges.
    fn finish_all(
        &self,
        mut ranges: Vec<Range>,
        threads: usize,
        progress: &Progress,
    ) -> Result<()> {
        // Used as a stack, with the next range on top.
        ranges.reverse();
        let mut first_task = 0;
        while !ranges.is_empty() {
            let fitting = std::iter::from_fn(|| ranges.pop_if(|range| !self.is_too_large(range)));
            let fitting = Vec::from_iter(fitting.map(Mutex::new));
            exec::run_from(first_task, threads.min(fitting.len()), progress, |worker| {
                while let Some(index) = worker.next_of(fitting.len())? {
                    self.finish(&mut fitting[index].lock(), worker)?;
                }
                Ok(())
            })?;
            first_task += fitting.len() as u64;
            if let Some(large) = ranges.pop() {
                ranges.extend(self.split(large)?.into_iter().rev());
            }
        }
        Ok(())
    }
}

/// The queue of a range that is being split, which all threads empty together.
///
/// The lock is held only while popping. Popping fails once the job is cancelled or has failed.
pub struct SharedQueue<'s>(Mutex<SpillQueue<'s>>);

impl<'s> SharedQueue<'s> {
    pub fn new(queue: SpillQueue<'s>) -> Self {
        Self(Mutex::new(queue))
    }

    pub fn pop(&self, worker: &Worker) -> Result<Option<Block<'s>>> {
        worker.check()?;
        self.0.lock().pop()
    }

    pub fn pop_entries(&self, buffer: &mut EntryBuffer<'s>, worker: &Worker) -> Result<bool> {
        worker.check()?;
        self.0.lock().pop_entries(buffer)
    }
}
