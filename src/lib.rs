//! Exact de-duplication of data larger than memory, under a memory cap that holds.
//!
//! A [`Job`] does all that the `extdedup` command does, over paths or any reader and writer:
//!
//! ```
//! use extdedup::{Format, Input, Job, Output, Size};
//!
//! let ids = [7u32, 3, 7, 1].map(u32::to_le_bytes).concat();
//! let mut distinct = Vec::new();
//!
//! let mut job = Job::new([Input::reader(&ids[..])], Output::writer(&mut distinct));
//! job.options.format = Some(Format::U32);
//! job.options.mem = Size::mib(64);
//! let report = job.run()?;
//!
//! assert_eq!(distinct, [1u32, 3, 7].map(u32::to_le_bytes).concat());
//! assert_eq!((report.read, report.written), (4, 3));
//! # Ok::<(), extdedup::Error>(())
//! ```
//!
//! To watch a job or stop it, keep a clone of its [`Progress`]:
//!
//! ```no_run
//! let job = extdedup::Job::new(["input.bin"], "output.bin");
//! let progress = job.progress.clone();
//! let running = std::thread::spawn(move || job.run());
//! while !running.is_finished() {
//!     if let Some(now) = progress.snapshot() {
//!         eprintln!("{:?}: {} bytes", now.phase, now.bytes);
//!         if now.elapsed.as_secs() > 60 {
//!             progress.cancel();
//!         }
//!     }
//!     std::thread::sleep(std::time::Duration::from_millis(200));
//! }
//! ```
//!
//! The library prints nothing, and installs no signal handler but [`BloomFilter`]'s. A job's
//! buffers stay 5 MiB under [`Options::mem`], which is what the command needs for itself; what a
//! larger program has resident comes on top.

#![deny(unsafe_code)]
// Some entry points of the engines are only for cluster tasks.
#![cfg_attr(not(feature = "cluster"), allow(dead_code, unused_imports))]

mod batch;

#[cfg(feature = "cluster")]
#[path = "distributed/mod.rs"]
pub mod cluster;
mod engine;
mod error;
mod exec;
mod format;
mod generate;
mod io;
mod key;
mod memory;
mod pipeline;
mod plan;
mod spill;
mod state;
#[allow(unsafe_code)]
mod sys;
#[cfg(test)]
mod testing;

pub use error::option_name::OptionName;
pub use error::{Error, InputErrorKind, Message, Result, display_path};
pub use exec::{Phase, Progress, Snapshot};
pub use format::Format;
pub use format::table::SpecialChar;
pub use generate::{Distribution, Generator};
pub use io::input::Input;
pub use io::output::Output;
pub use key::Key;
pub use memory::Size;
pub use pipeline::Report;
pub use plan::job::Job;
pub use plan::options::{Keep, Keyless, Occurring, Options, Order};
pub use state::bloom::{
    BloomFilter, BloomInfo, BloomKind, BloomOptions, Funnel, Overlap, PendingAdd,
};
pub use state::lookup::Recall;
pub use state::seen::{Claim, FirstSeen, SeenInfo, SeenOptions, SeenSet};
