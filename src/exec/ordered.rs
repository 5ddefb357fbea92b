//! Hands the results of parallel tasks to one consumer, in task order.

use parking_lot::Mutex;

use super::pool::Worker;
use super::sequencer::Sequencer;
use crate::error::Result;

/// A consumer that each task has to itself in turn.
///
/// A task calls [`consume`](Self::consume) any number of times, and then
/// [`end_task`](Self::end_task) once.
pub struct OrderedConsumer<C> {
    sequencer: Sequencer,
    consumer: Mutex<C>,
}

impl<C> OrderedConsumer<C> {
    pub fn new(consumer: C) -> Self {
        Self {
            sequencer: Sequencer::default(),
            consumer: Mutex::new(consumer),
        }
    }

    /// Whether `consume` would run without waiting.
    pub fn is_ready_for(&self, worker: &Worker) -> bool {
        self.sequencer.is_open_to(worker)
    }

    /// Waits until all earlier tasks have ended, and then runs `step`.
    pub fn consume(&self, worker: &Worker, step: impl FnOnce(&mut C) -> Result<()>) -> Result<()> {
        self.sequencer.wait(worker)?;
        worker.check()?;
        step(&mut self.consumer.lock())
    }

    /// Lets the next task have the consumer.
    pub fn end_task(&self, worker: &Worker) -> Result<()> {
        self.sequencer.pass(worker, || Ok(()))
    }

    pub fn into_inner(self) -> C {
        self.consumer.into_inner()
    }
}
