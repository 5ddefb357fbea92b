//! A job as tasks for many machines. The caller runs the tasks and carries their messages.
//!
//! The files are cut into *pieces*, each of which one task reads. The keys are divided among
//! *parts*, each of which one task reduces or sorts. The order of calls is:
//!
//! 1. [`Split::new`], on one machine;
//! 2. [`Split::run`] for each task of [`Split::sampling`], and [`Split::learn`] with the results;
//! 3. [`Split::run`] for each task of each of [`Split::stages`], stage by stage.

mod boundaries;
mod checks;
mod cut;
mod id_steps;
mod piece;
mod record_steps;
mod run;
mod sample;
mod shuffle;
mod split;
mod stage;
mod task;

pub use shuffle::{Inbox, Outbox};
pub use split::Split;
pub use stage::{Stage, Step};
