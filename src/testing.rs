//! What the unit tests share: seeds, and I/O calls that fail on request.

use std::cell::RefCell;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use proptest::test_runner::{Config, RngSeed};

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// Counts down the spill and output calls of the jobs that one thread starts, and fails one.
#[derive(Clone, Default)]
pub struct Faults(Option<Arc<AtomicI64>>);

thread_local!(static ARMED: RefCell<Faults> = RefCell::default());

impl Faults {
    /// Makes the call after the next `calls` fail.
    pub fn arm(calls: i64) -> Self {
        ARMED.set(Self(Some(Arc::new(calls.into()))));
        Self::of_this_thread()
    }

    pub fn of_this_thread() -> Self {
        ARMED.with_borrow(Self::clone)
    }

    pub fn has_struck(&self) -> bool {
        self.0.as_ref().is_some_and(|left| left.load(Relaxed) < 0)
    }

    pub fn next_call(&self) -> io::Result<()> {
        match &self.0 {
            Some(left) if left.fetch_sub(1, Relaxed) == 0 => Err(io::ErrorKind::StorageFull.into()),
            _ => Ok(()),
        }
    }
}
