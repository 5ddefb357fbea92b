//! A bar for the phase under way, and a line for each that is done.

use std::io::IsTerminal;
use std::time::{Duration, Instant};

use extdedup::{Phase, Snapshot};
use indicatif::{BinaryBytes, ProgressBar, ProgressStyle};

use super::say;

/// A shorter run shows no bar at all.
const DELAY: Duration = Duration::from_millis(300);

/// A log gets a line this often in place of a bar.
const LOG_INTERVAL: Duration = Duration::from_secs(5);

const STEPS: u64 = 1000;

/// Dropping it clears the bar.
pub struct Bars {
    due: Instant,
    bar: Option<ProgressBar>,
    last: Option<Snapshot>,
}

impl Default for Bars {
    fn default() -> Self {
        Self {
            due: Instant::now() + DELAY,
            bar: None,
            last: None,
        }
    }
}

impl Bars {
    pub fn show(&mut self, now: Snapshot) {
        if let Some(last) = self.last.filter(|last| last.phase != now.phase) {
            self.conclude(last);
        }
        self.last = Some(now);
        if Instant::now() < self.due {
            return;
        }
        let percent = now
            .fraction
            .map(|fraction| format!("{:3.0}%", (fraction * 100.0).floor()))
            .unwrap_or_default();
        if !std::io::stderr().is_terminal() {
            self.due = Instant::now() + LOG_INTERVAL;
            return say(&format!(
                "{:9} {percent} {}",
                label(now.phase),
                figures(now, true)
            ));
        }
        let width = usize::from(console::Term::stderr().size().1);
        let template = match (now.fraction, width) {
            (Some(_), 64..) => "{prefix:9.bold} {wide_bar:.cyan/black.bright} {msg}",
            _ => "{prefix:9.bold} {wide_msg}",
        };
        let bar = self.bar.get_or_insert_with(|| {
            ProgressBar::new(STEPS)
                .with_style(ProgressStyle::with_template("").expect("an empty template is sound"))
        });
        bar.set_style(
            ProgressStyle::with_template(template)
                .expect("both templates are sound")
                .progress_chars("━╸─"),
        );
        bar.set_prefix(label(now.phase));
        bar.set_message(format!(
            "{percent} {}",
            figures(now, width >= 56 || now.fraction.is_none())
        ));
        bar.set_position((now.fraction.unwrap_or(0.0) * STEPS as f64) as u64);
        // At the end of the line, the echo of Ctrl-C would wrap and leave the bar behind.
        let _ = console::Term::stderr().write_str("\r");
    }

    pub fn clear(&mut self) {
        if let Some(bar) = self.bar.take() {
            bar.finish_and_clear();
        }
    }

    /// `end` is the job's last state.
    pub fn finish(mut self, end: Option<Snapshot>) {
        let last = self.last;
        end.filter(|end| last.is_some_and(|last| last.phase == end.phase))
            .or(last)
            .into_iter()
            .for_each(|phase| self.conclude(phase));
    }

    /// Replaces a phase's bar, if it has had one, with a line that stays.
    fn conclude(&mut self, phase: Snapshot) {
        if self.bar.is_some() {
            self.clear();
            say(&format!(
                "{:9} {:.1} s at {}/s",
                label(phase.phase),
                phase.elapsed.as_secs_f64(),
                rate(phase)
            ));
        }
    }
}

impl Drop for Bars {
    fn drop(&mut self) {
        self.clear();
    }
}

fn label(phase: Phase) -> &'static str {
    match phase {
        Phase::Read => "Reading",
        Phase::Compare => "Comparing",
        Phase::Select => "Selecting",
        Phase::Recall => "Recalling",
        Phase::Compact => "Merging",
        _ => "Writing",
    }
}

fn rate(now: Snapshot) -> BinaryBytes {
    BinaryBytes((now.bytes as f64 / now.elapsed.as_secs_f64().max(1e-3)) as u64)
}

/// Of one width, so that the bar beside it stays still.
fn figures(now: Snapshot, with_bytes: bool) -> String {
    let left = now
        .fraction
        .filter(|&done| done > 0.0)
        .map(|done| (now.elapsed.as_secs_f64() * (1.0 - done) / done).ceil() as u64);
    let left = match left {
        None => String::new(),
        Some(seconds @ ..100) => format!("{seconds} s left"),
        Some(seconds @ ..6000) => format!("{} min left", seconds / 60),
        Some(seconds) => format!("{} h left", seconds / 3600),
    };
    let bytes = if with_bytes {
        format!("{:>11} ", BinaryBytes(now.bytes).to_string())
    } else {
        String::new()
    };
    format!("{bytes}{:>11}/s {left:>11}", rate(now).to_string())
}
