//! Finishes ranges of keys in order, first splitting any that is too large to finish in memory.

use parking_lot::Mutex;

use crate::error::Result;
use crate::exec::{self, Progress, Worker};

pub trait RangeFinisher<Range: Send>: Sync {
    fn is_too_large(&self, range: &Range) -> bool;

    /// Divides a range into smaller ones, in order, with all threads.
    fn split(&self, range: Range) -> Result<Vec<Range>>;

    /// Sorts a range and hands on the result, as the worker's task.
    fn finish(&self, range: &mut Range, worker: &Worker) -> Result<()>;

    /// Tasks are numbered from 0, in the order of their ranges.
    fn finish_all(
        &self,
        mut ranges: Vec<Range>,
        threads: usize,
        progress: &Progress,
    ) -> Result<()> {
        // The next range is the last.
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
