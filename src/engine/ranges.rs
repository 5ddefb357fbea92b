//! Writes ranges of keys in order, dividing those that are too large to finish in memory.

use parking_lot::Mutex;

use crate::error::Result;
use crate::exec::Progress;
use crate::exec::{self, Worker};
use crate::io::output::{OrderedOutput, Sink};

pub trait RangeWriter<Range: Send>: Sync {
    fn is_too_large(&self, range: &Range) -> bool;

    /// Divides a range into smaller ones, in order, with all threads.
    fn split(&self, range: Range) -> Result<Vec<Range>>;

    /// Finishes a range and writes it as the worker's task.
    fn write(&self, range: &mut Range, output: &OrderedOutput, worker: &Worker) -> Result<()>;

    /// The threads share out each run of ranges that fit, up to the next that does not.
    fn write_all(
        &self,
        ranges: Vec<Range>,
        threads: usize,
        sink: &Sink,
        progress: &Progress,
    ) -> Result<()> {
        let mut ranges = ranges.into_iter().peekable();
        while ranges.peek().is_some() {
            let fitting = std::iter::from_fn(|| ranges.next_if(|range| !self.is_too_large(range)));
            let (fitting, output) = (
                Vec::from_iter(fitting.map(Mutex::new)),
                OrderedOutput::new(sink),
            );
            exec::run(threads.min(fitting.len()), progress, |worker| {
                while let Some(index) = worker.next_of(fitting.len())? {
                    self.write(&mut fitting[index].lock(), &output, worker)?;
                }
                Ok(())
            })?;
            if let Some(large) = ranges.next() {
                self.write_all(self.split(large)?, threads, sink, progress)?;
            }
        }
        Ok(())
    }
}
