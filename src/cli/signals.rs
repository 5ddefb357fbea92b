//! Turns SIGINT, SIGTERM and SIGHUP into a cancelled job, so that the job can clean up.
//!
//! Call `cancel_on_signal` before the work, `check_signal` during it, and `die_of_signal` once the
//! work has ended with `Error::Cancelled`.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};

use extdedup::{Error, Progress, Result};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};

/// The signal that has arrived, or 0. The first use installs the handlers.
static SIGNAL: LazyLock<Arc<AtomicUsize>> = LazyLock::new(|| {
    let arrived = Arc::default();
    for signal in stop_signals() {
        let _ = signal_hook::flag::register_usize(signal, Arc::clone(&arrived), signal as usize);
    }
    // With a handler, a write past the file size limit fails and does not kill the process.
    let _ = signal_hook::flag::register(SIGXFSZ, Arc::default());
    arrived
});

pub fn cancel_on_signal(progress: &Progress) {
    LazyLock::force(&SIGNAL);
    for signal in stop_signals() {
        let _ = signal_hook::flag::register(signal, progress.cancel_flag());
    }
}

pub fn check_signal() -> Result<()> {
    if SIGNAL.load(Relaxed) == 0 {
        Ok(())
    } else {
        Err(Error::Cancelled)
    }
}

/// Ends the process as the signal would have, which is how a shell knows to stop a loop.
pub fn die_of_signal() -> ! {
    let signal = SIGNAL.load(Relaxed) as i32;
    let _ = signal_hook::low_level::emulate_default_handler(signal);
    std::process::exit(128 + signal)
}

fn stop_signals() -> impl Iterator<Item = i32> {
    [SIGINT, SIGTERM, SIGHUP]
        .into_iter()
        .filter(|&signal| !is_ignored(signal))
}

/// Whether the process was started with the signal ignored, as by `nohup` or in the background.
/// Without `/proc`, SIGHUP is assumed to be ignored.
fn is_ignored(signal: i32) -> bool {
    static IGNORED_MASK: LazyLock<Option<u64>> = LazyLock::new(|| {
        let status = std::fs::read_to_string("/proc/self/status").ok()?;
        let mask = status
            .lines()
            .find_map(|line| line.strip_prefix("SigIgn:"))?;
        u64::from_str_radix(mask.trim(), 16).ok()
    });
    IGNORED_MASK.map_or(signal == SIGHUP, |mask| mask >> (signal - 1) & 1 == 1)
}
