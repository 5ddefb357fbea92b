//! Runs numbered tasks on a pool of threads, and puts their results back in order.

mod ordered;
mod pool;
mod progress;
mod sequencer;
#[cfg(test)]
mod sequencer_model;
mod sync;

pub use ordered::OrderedConsumer;
pub use pool::{POLL_INTERVAL, PerWorker, Worker, run, run_from, run_here, threads};
pub use progress::{Phase, Progress, Snapshot};
pub use sequencer::Sequencer;
