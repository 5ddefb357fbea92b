//! Compiles the sequencer's source a second time, on `shuttle`'s primitives, and runs it under
//! many schedules.
//!
//! `shuttle` models only sequentially consistent atomics, which are all that the sequencer uses.
//! Its sleeps never time out, so a lost wake-up is reported as a deadlock.

#[allow(clippy::duplicate_mod, dead_code)]
#[path = "sequencer.rs"]
mod sequencer;

mod sync {
    use std::time::Duration;

    pub use shuttle::sync::Mutex;
    pub use shuttle::sync::atomic::AtomicU64;
    pub use shuttle::thread;

    /// A schedule must not depend on the clock.
    pub const SPIN_TIME: Duration = Duration::ZERO;
}

use parking_lot::Mutex;
use shuttle::thread;

use self::sequencer::Sequencer;
use super::pool::ThreadPool;
use super::{POLL_INTERVAL, Progress, Worker};
use crate::error::{Result, usage};

fn check_schedules(scenario: fn()) {
    shuttle::check_random(scenario, 3000);
    shuttle::check_pct(scenario, 3000, 3);
}

/// Like [`super::run`], on modelled threads.
fn run(threads: usize, work: impl Fn(&Worker) -> Result<()> + Sync) -> Result<()> {
    let progress = Progress::default();
    let pool = ThreadPool::new(0, &progress);
    let started = Mutex::new(Vec::new());
    let run_worker = |number| {
        started.lock().push(thread::current());
        pool.run_worker(number, &work);
        if pool.has_failed() {
            // Stands in for the timeout, by which sleepers learn of a failure.
            let started = started.lock().clone();
            for thread in started {
                thread.unpark();
            }
        }
    };
    thread::scope(|scope| {
        for number in 0..threads {
            scope.spawn(move || run_worker(number));
        }
    });
    pool.into_result()
}

/// A step that logs `task`, and lets other threads run in the middle.
fn log_step(log: &Mutex<Vec<usize>>, task: usize) -> Result<()> {
    assert_eq!(log.lock().len(), task);
    thread::yield_now();
    log.lock().push(task);
    Ok(())
}

#[test]
fn tasks_pass_two_sequencers_in_order_and_no_wake_up_is_lost() {
    check_schedules(|| {
        let stages: [(Sequencer, Mutex<Vec<usize>>); 2] = Default::default();
        let outcome = run(3, |worker| {
            while let Some(task) = worker.next_of(5)? {
                stages[0].0.wait(worker)?;
                for (sequencer, log) in &stages {
                    sequencer.pass(worker, || log_step(log, task))?;
                }
            }
            Ok(())
        });
        outcome.unwrap();
        assert_eq!(*stages[1].1.lock(), [0, 1, 2, 3, 4]);
    });
}

#[test]
fn sleepers_that_share_a_bit_are_both_woken() {
    check_schedules(|| {
        let sequencer = Sequencer::default();
        let turns = [0..1, 1..65, 65..66];
        let outcome = run(turns.len(), |worker| {
            for turn in turns[worker.number()].clone() {
                sequencer.pass_at(turn, worker, || Ok(()))?;
            }
            Ok(())
        });
        outcome.unwrap();
    });
}

#[test]
fn the_earliest_failure_is_reported_and_no_later_task_passes() {
    check_schedules(|| {
        let sequencer = Sequencer::default();
        let log = Mutex::default();
        let outcome = run(4, |worker| {
            while let Some(task) = worker.next_of(6)? {
                if task == 4 {
                    return usage("before the turn");
                }
                sequencer.pass(worker, || {
                    if task == 2 {
                        return usage("in the turn");
                    }
                    log_step(&log, task)
                })?;
            }
            Ok(())
        });
        assert_eq!(outcome.unwrap_err().to_string(), "in the turn");
        assert_eq!(log.into_inner(), [0, 1]);
    });
}
