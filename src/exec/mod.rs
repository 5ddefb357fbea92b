//! Runs numbered tasks on a pool of threads, and puts their results back in order.

mod ordered;
mod pool;
mod progress;

pub use ordered::{OrderedConsumer, PerWorker};
pub use pool::{POLL_INTERVAL, Sequencer, Worker, run, run_from, run_here, threads};
pub use progress::{Phase, Progress, Snapshot};
