//! A job as tasks for many machines. Running them and carrying their messages is the caller's part.
//!
//! `split` cuts the files into pieces, and `id_steps` and `record_steps` have what each task does.
//! A task is an ordinary
//! job on one file, whose keys come from messages or go into them.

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

pub use self::shuffle::{Inbox, Outbox};
pub use self::split::Split;
pub use self::stage::{Stage, Step};
