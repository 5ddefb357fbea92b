//! Lets tasks run one step at a time, in the order of their numbers.
//!
//! Every task calls [`Sequencer::pass`] once, perhaps after [`Sequencer::wait`]. Passing takes no
//! lock and makes no system call unless the next task's thread is asleep, and wakes only that
//! thread. (With over 64 threads, a sleeper 64 turns further on also costs a lock.)
//!
//! No wake-up is lost. A sleeper sets its bit in `sleeper_bits` and then reads `turn`, while a
//! passing task writes `turn` and then reads `sleeper_bits`. All four accesses are sequentially
//! consistent, so at least one of the two threads sees the other's write.
//!
//! A task that fails never passes. The tasks behind it notice within [`POLL_INTERVAL`].

use std::sync::PoisonError;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Instant;

use super::sync::{AtomicU64, Mutex, SPIN_TIME, thread};
use super::{POLL_INTERVAL, Worker};
use crate::error::Result;

/// Aligned so that two sequencers never share a cache line.
#[derive(Default)]
#[repr(align(128))]
pub struct Sequencer {
    turn: AtomicU64,
    /// The [`bit_of`] each sleeper's turn. Written only while `sleepers` is locked.
    sleeper_bits: AtomicU64,
    sleepers: Mutex<Vec<Sleeper>>,
}

struct Sleeper {
    turn: u64,
    thread: thread::Thread,
}

fn bit_of(turn: u64) -> u64 {
    1 << (turn % 64)
}

impl Sequencer {
    /// Whether the worker's task could pass without waiting.
    pub fn is_open_to(&self, worker: &Worker) -> bool {
        self.is_at(worker.task())
    }

    /// Prepares for another run of the thread pool, whose tasks start from 0 again.
    pub fn reset(&self) {
        self.turn.store(0, SeqCst);
    }

    /// Returns when all earlier tasks have passed.
    pub fn wait(&self, worker: &Worker) -> Result<()> {
        self.wait_for(worker.task(), worker)
    }

    /// Runs `step` in this task's turn and, if it succeeds, lets the next task through.
    pub fn pass<T>(&self, worker: &Worker, step: impl FnOnce() -> Result<T>) -> Result<T> {
        self.pass_at(worker.task(), worker, step)
    }

    /// Like [`pass`](Self::pass), for a caller that numbers the turns itself.
    pub fn pass_at<T>(
        &self,
        turn: u64,
        worker: &Worker,
        step: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        self.wait_for(turn, worker)?;
        let result = step()?;
        let next = turn + 1;
        self.turn.store(next, SeqCst);
        if self.sleeper_bits.load(SeqCst) & bit_of(next) != 0 {
            self.wake(next);
        }
        Ok(result)
    }

    fn is_at(&self, turn: u64) -> bool {
        self.turn.load(SeqCst) == turn
    }

    fn wait_for(&self, turn: u64, worker: &Worker) -> Result<()> {
        if self.is_at(turn) {
            return Ok(());
        }
        let began = Instant::now();
        while began.elapsed() < SPIN_TIME {
            if self.is_at(turn) {
                return Ok(());
            }
            thread::yield_now();
        }
        let thread = thread::current();
        self.update_sleepers(|sleepers| sleepers.push(Sleeper { turn, thread }));
        let outcome = self.sleep_until(turn, worker);
        self.update_sleepers(|sleepers| sleepers.retain(|sleeper| sleeper.turn != turn));
        outcome
    }

    fn sleep_until(&self, turn: u64, worker: &Worker) -> Result<()> {
        while !self.is_at(turn) {
            worker.check()?;
            thread::park_timeout(POLL_INTERVAL);
        }
        Ok(())
    }

    #[cold]
    fn wake(&self, turn: u64) {
        let thread = self.update_sleepers(|sleepers| {
            let index = sleepers.iter().position(|sleeper| sleeper.turn == turn)?;
            Some(sleepers.swap_remove(index).thread)
        });
        // Outside the lock, which the woken thread takes next.
        if let Some(thread) = thread {
            thread.unpark();
        }
    }

    fn update_sleepers<T>(&self, update: impl FnOnce(&mut Vec<Sleeper>) -> T) -> T {
        let mut sleepers = self.sleepers.lock().unwrap_or_else(PoisonError::into_inner);
        let result = update(&mut sleepers);
        let bits = sleepers
            .iter()
            .fold(0, |bits, sleeper| bits | bit_of(sleeper.turn));
        self.sleeper_bits.store(bits, SeqCst);
        result
    }
}
