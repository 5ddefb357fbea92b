//! The primitives under the sequencer, which its model tests replace with those of `shuttle`.

pub use std::sync::Mutex;
pub use std::sync::atomic::AtomicU64;
pub use std::thread;
use std::time::Duration;

/// How long a thread waits awake. A turn usually comes sooner than a sleeper could be woken.
pub const SPIN_TIME: Duration = Duration::from_micros(100);
