//! A thread beside the job, which draws the job's progress and prints its notices.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError};
use extdedup::{Error, Output, Progress, Result};
use parking_lot::Mutex;

use super::bars::Bars;
use super::flags::{DisplayFlags, When};
use super::option_names::with_flags;
use super::signals::{cancel_on_signal, check_signal, die_of_signal};
use super::stdio::say;

const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// How long a job may take to stop after a signal. It may be stuck in a write.
const GRACE_PERIOD: Duration = Duration::from_secs(1);

pub struct Monitor {
    progress: Progress,
    /// `None` once no more bars are to be drawn.
    bars: Arc<Mutex<Option<Bars>>>,
    shows_notices: bool,
}

impl Monitor {
    pub fn new(display: DisplayFlags, progress: &Progress) -> Self {
        Self {
            progress: progress.clone(),
            bars: Arc::new(Mutex::new(display.is_on().then(Bars::default))),
            shows_notices: !display.quiet && display.progress != When::Never,
        }
    }

    pub fn hide_bars(&self) {
        self.bars.lock().take();
    }

    pub fn notice(&self, text: &str) {
        if !self.shows_notices {
            return;
        }
        // The lock is held until the line is out, so that no bar is drawn into the line.
        let mut bars = self.bars.lock();
        if let Some(bars) = &mut *bars {
            bars.clear();
        }
        say(&format!("extdedup: {text}"));
    }

    /// Standard output that removes the bars before its first record.
    pub fn stdout_after_bars(&self) -> Output<'static> {
        let bars = self.bars.clone();
        Output::StdoutAfter(Box::new(move || drop(bars.lock().take())))
    }

    /// Does `work` on this thread, and monitors it from another.
    pub fn during<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        cancel_on_signal(&self.progress);
        check_signal()?;
        let outcome = std::thread::scope(|scope| {
            // Dropping the sender stops the thread, after a panic too.
            let (_sender, receiver) = crossbeam_channel::bounded(0);
            std::thread::Builder::new()
                .stack_size(1 << 18)
                .spawn_scoped(scope, move || self.poll_until_closed(&receiver))
                .map_err(Error::Refused)?;
            work()
        });
        self.print_job_notices();
        if let Some(bars) = self.bars.lock().take()
            && outcome.is_ok()
        {
            bars.finish(self.progress.snapshot());
        }
        if outcome.is_err() {
            // An error after a signal is its consequence, such as a pipe's writer that was killed.
            check_signal()?;
        }
        outcome
    }

    fn poll_until_closed(&self, channel: &Receiver<()>) {
        let mut signalled_at = None;
        let mut has_explained_deferral = false;
        while channel.recv_timeout(POLL_INTERVAL) == Err(RecvTimeoutError::Timeout) {
            if check_signal().is_err() {
                self.hide_bars();
                if signalled_at.get_or_insert_with(Instant::now).elapsed() > GRACE_PERIOD {
                    die_of_signal();
                }
            }
            self.print_job_notices();
            let Some(snapshot) = self.progress.snapshot() else {
                continue;
            };
            if snapshot.output_deferred && !has_explained_deferral {
                has_explained_deferral = true;
                self.notice(
                    "the keys have outgrown --mem; \
                     the remaining records follow at the end of input",
                );
            }
            if let Some(bars) = &mut *self.bars.lock() {
                bars.show(snapshot);
            }
        }
    }

    fn print_job_notices(&self) {
        for notice in self.progress.take_notices() {
            self.notice(&with_flags(&notice));
        }
    }
}
