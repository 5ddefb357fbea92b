//! Worker threads that share numbered tasks.
//!
//! Tasks run in any order, and pass a [`Sequencer`](super::Sequencer) in the order of their
//! numbers. When a task fails, later tasks stop and earlier tasks finish, so the error reported is
//! the first in the input at any number of threads.

use std::cell::Cell;
use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};

use super::progress::Progress;
use crate::error::{Error, Result};
use crate::memory::MIB;
use crate::sys;

/// How often a blocked thread checks whether the job has failed or been cancelled.
pub const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// With less of the cap than this, another thread's buffers cost more than the thread gains.
const MIN_CAP_PER_THREAD: usize = 32 * MIB;

/// How many threads to work with: `wanted`, or else one for each core, as far as `cap` allows.
/// Any cap allows two.
pub fn threads(wanted: Option<NonZeroUsize>, cap: usize) -> usize {
    let wanted = wanted
        .or_else(|| thread::available_parallelism().ok())
        .map_or(1, usize::from);
    wanted.min((cap / MIN_CAP_PER_THREAD).max(2))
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
    let pool = ThreadPool::new(first_task, progress);
    let run_worker = |number| pool.run_worker(number, &work);
    thread::scope(|scope| {
        for number in 1..threads {
            let builder = sys::thread_builder().name("extdedup-worker".into());
            if let Err(error) = builder.spawn_scoped(scope, move || run_worker(number)) {
                pool.fail(0, Error::Refused(error));
            }
        }
        run_worker(0);
    });
    pool.into_result()
}

/// Runs `work` on this thread alone.
pub fn run_here(progress: &Progress, work: impl FnOnce(&Worker) -> Result<()>) -> Result<()> {
    let pool = ThreadPool::new(0, progress);
    pool.run_worker(0, work);
    pool.into_result()
}

/// What the workers of one run share.
pub(super) struct ThreadPool<'a> {
    progress: &'a Progress,
    first_task: u64,
    next_task: AtomicU64,
    /// The earliest task that has failed, or `u64::MAX`.
    failed_task: AtomicU64,
    failure: Mutex<Option<Error>>,
}

impl<'a> ThreadPool<'a> {
    pub(super) fn new(first_task: u64, progress: &'a Progress) -> Self {
        Self {
            progress,
            first_task,
            next_task: AtomicU64::new(first_task),
            failed_task: AtomicU64::new(u64::MAX),
            failure: Mutex::new(None),
        }
    }

    pub(super) fn run_worker(&self, number: usize, work: impl FnOnce(&Worker) -> Result<()>) {
        let worker = Worker {
            pool: self,
            number,
            task: Cell::new(self.first_task),
        };
        if let Err(error) = work(&worker) {
            self.fail(worker.task(), error);
        }
    }

    fn fail(&self, task: u64, error: Error) {
        let mut failure = self.failure.lock();
        if task < self.failed_task.fetch_min(task, Relaxed) {
            *failure = Some(error);
        }
    }

    #[cfg(test)]
    pub(super) fn has_failed(&self) -> bool {
        self.failure.lock().is_some()
    }

    pub(super) fn into_result(self) -> Result<()> {
        self.failure.into_inner().map_or(Ok(()), Err)
    }
}

/// One thread of a pool, and the task that it is working on.
pub struct Worker<'a> {
    pool: &'a ThreadPool<'a>,
    number: usize,
    task: Cell<u64>,
}

impl Worker<'_> {
    /// Takes the next task, and returns its index within this run.
    pub fn next_task(&self) -> Result<usize> {
        self.task.set(self.pool.next_task.fetch_add(1, Relaxed));
        self.check()?;
        Ok((self.task() - self.pool.first_task) as usize)
    }

    /// Takes the next task, unless all `count` tasks are taken.
    pub fn next_of(&self, count: usize) -> Result<Option<usize>> {
        let task = self.next_task()?;
        Ok((task < count).then_some(task))
    }

    /// Which of the pool's threads this is, from 0.
    pub fn number(&self) -> usize {
        self.number
    }

    pub fn task(&self) -> u64 {
        self.task.get()
    }

    pub fn progress(&self) -> &Progress {
        self.pool.progress
    }

    /// Records this task's failure at once, and returns an error to pass up in its place. The
    /// holder of a lock needs this, so that the next holder sees the failure.
    pub fn fail(&self, error: Error) -> Error {
        self.pool.fail(self.task(), error);
        Error::Cancelled
    }

    /// Fails if the job is cancelled, or this task or an earlier one has failed.
    pub fn check(&self) -> Result<()> {
        if self.pool.failed_task.load(Relaxed) <= self.task() {
            return Err(Error::Cancelled);
        }
        self.pool.progress.check()
    }
}

impl Drop for Worker<'_> {
    /// A panic must not leave other workers waiting for a turn that never comes.
    fn drop(&mut self) {
        if thread::panicking() {
            self.pool.fail(0, Error::Cancelled);
        }
    }
}

/// One value for each thread of a pool, such as its buffers, that lasts from run to run.
pub struct PerWorker<T>(Vec<Mutex<T>>);

impl<T> PerWorker<T> {
    pub fn new(threads: usize, make: impl Fn() -> Result<T>) -> Result<Self> {
        let values = (0..threads).map(|_| make().map(Mutex::new));
        Ok(Self(values.collect::<Result<_>>()?))
    }

    pub fn threads(&self) -> usize {
        self.0.len()
    }

    pub fn get(&self, worker: &Worker) -> MutexGuard<'_, T> {
        self.0[worker.number()].lock()
    }

    pub fn iter(&self) -> impl Iterator<Item = MutexGuard<'_, T>> {
        self.0.iter().map(Mutex::lock)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::usage;
    use crate::exec::Sequencer;

    #[test]
    fn tasks_pass_in_order_up_to_the_first_that_fails() {
        for threads in [5, 16, 64, 100] {
            let sequencer = Sequencer::default();
            let passed = Mutex::new(Vec::new());
            let outcome = run(threads, &Progress::default(), |worker| {
                while let Some(task) = worker.next_of(1000)? {
                    if task >= 700 {
                        return usage(task.to_string());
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
}
