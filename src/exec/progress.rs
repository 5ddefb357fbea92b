//! How far a job is, and the flag that cancels it. Nothing here prints.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::error::{Error, Message, Result};

/// A part of a job. A job goes through the phases that it needs, some of them more than once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Phase {
    /// Reading the inputs. Records in input order may already be going out.
    Read,
    /// Finding the equal keys within each partition.
    Compare,
    /// Going through the input again to pick out the records to keep.
    Select,
    /// Looking the keys up in a store or a filter.
    Recall,
    /// Writing the result in sorted order.
    Write,
    /// Merging the files of a store, after the output is complete.
    Compact,
}

/// A job's state at one moment.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Snapshot {
    /// What the job is doing.
    pub phase: Phase,
    /// How long it has been doing that.
    pub elapsed: Duration,
    /// The bytes that this phase has handled.
    pub bytes: u64,
    /// The share of this phase that is done, from 0 to 1. A pipe's is unknown.
    pub fraction: Option<f64>,
    /// Records from a pipe were written as they arrived, but the keys have outgrown memory. The
    /// remaining records are written at the end of the input.
    pub output_deferred: bool,
}

/// A handle on a job for another thread: clone it, then poll it or cancel with it.
#[derive(Clone, Debug, Default)]
pub struct Progress(Arc<ProgressState>);

#[derive(Debug, Default)]
struct ProgressState {
    current: Mutex<Option<CurrentPhase>>,
    work_done: AtomicU64,
    bytes: AtomicU64,
    output_deferred: AtomicBool,
    notices: Mutex<Vec<Message>>,
    cancelled: Arc<AtomicBool>,
}

#[derive(Clone, Copy, Debug)]
struct CurrentPhase {
    phase: Phase,
    began: Instant,
    work: Option<u64>,
}

impl Progress {
    /// Where the job is, once it has begun.
    pub fn snapshot(&self) -> Option<Snapshot> {
        let current = self.0.current.lock();
        let CurrentPhase { phase, began, work } = (*current)?;
        let done = self.0.work_done.load(Relaxed);
        Some(Snapshot {
            phase,
            elapsed: began.elapsed(),
            bytes: self.0.bytes.load(Relaxed),
            fraction: work.map(|work| (done as f64 / work.max(1) as f64).min(1.0)),
            output_deferred: self.0.output_deferred.load(Relaxed),
        })
    }

    /// The job's notices since the last call, such as that it has made a new store.
    pub fn take_notices(&self) -> Vec<Message> {
        std::mem::take(&mut self.0.notices.lock())
    }

    pub(crate) fn notice(&self, text: String) {
        let text = Message::from(text);
        let mut notices = self.0.notices.lock();
        if !notices.contains(&text) {
            notices.push(text);
        }
    }

    /// Makes the job end soon with [`Error::Cancelled`], its output files untouched.
    pub fn cancel(&self) {
        self.0.cancelled.store(true, Relaxed);
    }

    /// The flag that [`cancel`](Self::cancel) sets, for a signal handler to set itself. Any delay
    /// would let a job take a pipe whose writer the same signal has killed for a complete input.
    pub fn cancel_flag(&self) -> Arc<AtomicBool> {
        self.0.cancelled.clone()
    }

    pub(crate) fn check(&self) -> Result<()> {
        if self.0.cancelled.load(Relaxed) {
            Err(Error::Cancelled)
        } else {
            Ok(())
        }
    }

    /// Starts a phase that is done after `work` units. Each phase chooses its own unit.
    pub(crate) fn begin(&self, phase: Phase, work: Option<u64>) {
        let mut current = self.0.current.lock();
        *current = Some(CurrentPhase {
            phase,
            began: Instant::now(),
            work,
        });
        self.0.work_done.store(0, Relaxed);
        self.0.bytes.store(0, Relaxed);
    }

    pub(crate) fn advance(&self, work: u64, bytes: u64) {
        self.0.work_done.fetch_add(work, Relaxed);
        self.0.bytes.fetch_add(bytes, Relaxed);
    }

    pub(crate) fn defer_output(&self) {
        self.0.output_deferred.store(true, Relaxed);
    }
}
