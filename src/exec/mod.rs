//! Runs numbered tasks on a pool of threads, and puts their results back in order.

mod pool;
mod progress;

pub use pool::{POLL_INTERVAL, Sequencer, Worker, run, threads};
pub use progress::{Phase, Progress, Snapshot};
