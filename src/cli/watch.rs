//! Keeps an eye on a running job: draws its progress, and turns a signal into a tidy stop.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use crossbeam_channel::RecvTimeoutError;
use extdedup::{Error, Output, Progress, Result};
use parking_lot::Mutex;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};

use super::bars::Bars;
use super::flags::{Display, When};
use super::say;

const TICK: Duration = Duration::from_millis(50);

/// A job that is stuck in a write gets so long to stop by itself.
const GRACE: Duration = Duration::from_secs(1);

/// The signal that has arrived, or 0.
static SIGNAL: LazyLock<Arc<AtomicUsize>> = LazyLock::new(|| {
    let arrived = Arc::default();
    for signal in stop_signals() {
        let _ = signal_hook::flag::register_usize(signal, Arc::clone(&arrived), signal as usize);
    }
    // With a handler, a write past the file size limit is an error and not a death.
    let _ = signal_hook::flag::register(SIGXFSZ, Arc::default());
    arrived
});

fn stop_signals() -> impl Iterator<Item = i32> {
    [SIGINT, SIGTERM, SIGHUP]
        .into_iter()
        .filter(|&signal| !is_ignored(signal))
}

/// `nohup`, and a shell that starts a job in the background, ignore signals on our behalf.
fn is_ignored(signal: i32) -> bool {
    static IGNORED: LazyLock<Option<u64>> = LazyLock::new(|| {
        let status = std::fs::read_to_string("/proc/self/status").ok()?;
        u64::from_str_radix(
            status
                .lines()
                .find_map(|line| line.strip_prefix("SigIgn:"))?
                .trim(),
            16,
        )
        .ok()
    });
    IGNORED.map_or(signal == SIGHUP, |mask| mask >> (signal - 1) & 1 == 1)
}

/// Ends the process as the signal would have, which is how a shell knows to stop a loop.
pub fn die_of_signal() -> ! {
    let signal = SIGNAL.load(Relaxed) as i32;
    let _ = signal_hook::low_level::emulate_default_handler(signal);
    std::process::exit(128 + signal)
}

pub fn check_signal() -> Result<()> {
    if SIGNAL.load(Relaxed) == 0 {
        Ok(())
    } else {
        Err(Error::Cancelled)
    }
}

pub struct Watch {
    progress: Progress,
    bars: Arc<Mutex<Option<Bars>>>,
    gives_notices: bool,
}

impl Watch {
    pub fn new(display: &Display, progress: &Progress) -> Self {
        let gives_notices = !display.quiet && display.progress != When::Never;
        Self {
            progress: progress.clone(),
            bars: Arc::new(Mutex::new(display.is_on().then(Bars::default))),
            gives_notices,
        }
    }

    pub fn hide_bars(&mut self) {
        self.bars.lock().take();
    }

    pub fn notice(&self, text: &str) {
        if self.gives_notices {
            let mut bars = self.bars.lock();
            bars.iter_mut().for_each(Bars::clear);
            say(&format!("extdedup: {text}"));
        }
    }

    /// Standard output that may end up on the bars' terminal. They make way for the first record.
    pub fn shared_terminal(&self) -> Output<'static> {
        let bars = self.bars.clone();
        Output::StdoutAfter(Box::new(move || drop(bars.lock().take())))
    }

    pub fn during<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        LazyLock::force(&SIGNAL);
        for signal in stop_signals() {
            let _ = signal_hook::flag::register(signal, self.progress.cancel_flag());
        }
        check_signal()?;
        let (working, ended) = crossbeam_channel::bounded::<()>(0);
        let outcome = std::thread::scope(|scope| {
            let watcher = std::thread::Builder::new()
                .stack_size(1 << 18)
                .spawn_scoped(scope, || {
                    let (mut cancelled, mut has_deferred) = (None, false);
                    while ended.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                        self.tick(&mut cancelled, &mut has_deferred);
                    }
                });
            let _working = working;
            watcher.map_err(Error::Refused).and_then(|_| work())
        });
        self.pass_on_notices();
        if let Some(bars) = self.bars.lock().take().filter(|_| outcome.is_ok()) {
            bars.finish(self.progress.snapshot());
        }
        // What else went wrong after a signal, such as a writer killed with us, follows from it.
        outcome.map_err(|error| check_signal().err().unwrap_or(error))
    }

    fn pass_on_notices(&self) {
        self.progress
            .take_notices()
            .iter()
            .for_each(|text| self.notice(&super::option_names::with_flags(text)));
    }

    fn tick(&self, cancelled: &mut Option<Instant>, has_deferred: &mut bool) {
        if check_signal().is_err() {
            self.bars.lock().take();
            if cancelled.get_or_insert_with(Instant::now).elapsed() > GRACE {
                die_of_signal();
            }
        }
        self.pass_on_notices();
        let Some(snapshot) = self.progress.snapshot() else {
            return;
        };
        if snapshot.output_deferred && !std::mem::replace(has_deferred, true) {
            self.notice(
                "the keys have outgrown --mem; the remaining records follow at the end of input",
            );
        }
        self.bars
            .lock()
            .iter_mut()
            .for_each(|bars| bars.show(snapshot));
    }
}
