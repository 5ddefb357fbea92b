//! Worker threads that share numbered tasks.
//!
//! Tasks run in any order, and pass a [`Sequencer`] in the order of their numbers. When one
//! fails, later ones stop and earlier ones finish, so the error reported is the first in the
//! input at any number of threads.

use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::progress::Progress;
use crate::error::{Error, Result};
use crate::memory::MIB;
use crate::sys;

/// How long a blocked thread sleeps between looks at whether to give up.
pub const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// A turn usually comes sooner than a sleeping thread could be woken.
const SPIN: Duration = Duration::from_micros(100);

/// How many threads to work with: `wanted`, else one for each core, but no more than would give
/// more under `cap` than their buffers take from it.
pub fn threads(wanted: Option<NonZeroUsize>, cap: usize) -> usize {
    let wanted = wanted
        .or_else(|| thread::available_parallelism().ok())
        .map_or(1, usize::from);
    wanted.min((cap / (32 * MIB)).max(2))
}

/// Runs `work` on `threads` threads, this one included.
pub fn run(
    threads: usize,
    progress: &Progress,
    work: impl Fn(&Worker) -> Result<()> + Sync,
) -> Result<()> {
    run_from(0, threads, progress, work)
}

/// Like [`run`], but tasks are numbered from `first_task`, so that a sequencer can carry on from
/// an earlier run.
pub fn run_from(
    first_task: u64,
    threads: usize,
    progress: &Progress,
    work: impl Fn(&Worker) -> Result<()> + Sync,
) -> Result<()> {
    let crew = Pool::new(first_task, progress);
    let shift = |number| {
        let worker = Worker {
            crew: &crew,
            number,
            task: first_task.into(),
        };
        if let Err(error) = work(&worker) {
            crew.fail(worker.task(), error);
        }
    };
    thread::scope(|scope| {
        for number in 1..threads {
            if let Err(error) = sys::thread_builder().spawn_scoped(scope, move || shift(number)) {
                crew.fail(0, Error::Refused(error));
            }
        }
        shift(0);
    });
    crew.failure.into_inner().map_or(Ok(()), Err)
}

/// Runs `work` on this thread alone.
pub fn run_here(progress: &Progress, work: impl FnOnce(&Worker) -> Result<()>) -> Result<()> {
    let crew = Pool::new(0, progress);
    let outcome = work(&Worker {
        crew: &crew,
        number: 0,
        task: 0.into(),
    });
    crew.failure.into_inner().map_or(outcome, Err)
}

struct Pool<'a> {
    progress: &'a Progress,
    first_task: u64,
    next_task: AtomicU64,
    failed_task: AtomicU64,
    failure: Mutex<Option<Error>>,
}

impl<'a> Pool<'a> {
    fn new(first_task: u64, progress: &'a Progress) -> Self {
        Self {
            progress,
            first_task,
            next_task: AtomicU64::new(first_task),
            failed_task: AtomicU64::new(u64::MAX),
            failure: Mutex::new(None),
        }
    }

    fn fail(&self, task: u64, error: Error) {
        let mut failure = self.failure.lock();
        if task < self.failed_task.fetch_min(task, Ordering::Relaxed) {
            *failure = Some(error);
        }
    }
}

/// One thread of a crew, and the task it is on.
pub struct Worker<'a> {
    crew: &'a Pool<'a>,
    number: usize,
    task: std::cell::Cell<u64>,
}

impl Worker<'_> {
    /// Takes the next task, and returns its index within this run.
    pub fn next_task(&self) -> Result<usize> {
        self.task
            .set(self.crew.next_task.fetch_add(1, Ordering::Relaxed));
        self.check()?;
        Ok((self.task() - self.crew.first_task) as usize)
    }

    /// Takes the next task number, unless all `count` tasks are taken.
    pub fn next_of(&self, count: usize) -> Result<Option<usize>> {
        self.next_task().map(|task| (task < count).then_some(task))
    }

    /// Which of the crew's threads this is, from 0.
    pub fn number(&self) -> usize {
        self.number
    }

    pub fn task(&self) -> u64 {
        self.task.get()
    }

    pub fn progress(&self) -> &Progress {
        self.crew.progress
    }

    /// Reports this task's failure ahead of returning it, as a holder of a lock must.
    pub fn fail(&self, error: Error) -> Error {
        self.crew.fail(self.task(), error);
        Error::Cancelled
    }

    /// Fails if the job is cancelled or an earlier task has failed.
    pub fn check(&self) -> Result<()> {
        if self.crew.failed_task.load(Ordering::Relaxed) <= self.task() {
            return Err(Error::Cancelled);
        }
        self.crew.progress.check()
    }
}

impl Drop for Worker<'_> {
    /// A panic must not leave the others waiting for a turn that never comes.
    fn drop(&mut self) {
        if thread::panicking() {
            self.crew.fail(0, Error::Cancelled);
        }
    }
}

/// Lets tasks through one at a time, by number. Every task must pass it.
#[derive(Default)]
#[repr(align(128))]
pub struct Sequencer {
    turn: AtomicU64,
    sleepers: Mutex<()>,
    passed: Condvar,
}

impl Sequencer {
    pub fn is_open_to(&self, worker: &Worker) -> bool {
        self.is_at(worker.task())
    }

    fn is_at(&self, turn: u64) -> bool {
        self.turn.load(Ordering::Acquire) == turn
    }

    /// Readies it for another crew, whose tasks start from 0 again.
    pub fn reset(&self) {
        self.turn.store(0, Ordering::Release);
    }

    /// Returns when all earlier tasks have passed.
    pub fn wait(&self, worker: &Worker) -> Result<()> {
        self.wait_for(worker.task(), worker)
    }

    fn wait_for(&self, turn: u64, worker: &Worker) -> Result<()> {
        if self.is_at(turn) {
            return Ok(());
        }
        let began = Instant::now();
        while began.elapsed() < SPIN {
            if self.is_at(turn) {
                return Ok(());
            }
            thread::yield_now();
        }
        let mut asleep = self.sleepers.lock();
        while !self.is_at(turn) {
            worker.check()?;
            self.passed.wait_for(&mut asleep, POLL_INTERVAL);
        }
        Ok(())
    }

    /// Runs `step` in this task's turn and, if it succeeds, lets the next task through.
    pub fn pass<T>(&self, worker: &Worker, step: impl FnOnce() -> Result<T>) -> Result<T> {
        self.pass_at(worker.task(), worker, step)
    }

    /// The same for turns that are numbered on from one crew to the next.
    pub fn pass_at<T>(
        &self,
        turn: u64,
        worker: &Worker,
        step: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        self.wait_for(turn, worker)?;
        let result = step()?;
        self.turn.store(turn + 1, Ordering::Release);
        drop(self.sleepers.lock());
        self.passed.notify_all();
        Ok(result)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tasks_pass_in_order_up_to_the_first_that_fails() {
        let (sequencer, passed) = (Sequencer::default(), Mutex::new(Vec::new()));
        let outcome = run(5, &Progress::default(), |worker| {
            while let Some(task) = worker.next_of(1000)? {
                if task >= 700 {
                    return Err(Error::Usage(task.to_string().into()));
                }
                sequencer.pass(worker, || {
                    passed.lock().push(task);
                    Ok(())
                })?;
            }
            Ok(())
        });
        assert_eq!(outcome.unwrap_err().to_string(), "700");
        assert_eq!(passed.into_inner(), Vec::from_iter(0..700));
    }
}
