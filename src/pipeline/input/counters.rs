//! The counts of a job's records, while workers add to them.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

#[derive(Default)]
pub struct RecordCounters {
    pub valid: SharedCounter,
    pub written: SharedCounter,
    pub rejected: SharedCounter,
    pub keyless: SharedCounter,
}

#[derive(Default)]
pub struct SharedCounter(AtomicU64);

impl SharedCounter {
    pub fn add(&self, count: u64) {
        self.0.fetch_add(count, Relaxed);
    }

    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}
