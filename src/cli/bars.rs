//! A progress bar for the current phase, and a line for each finished phase.

use std::io::IsTerminal;
use std::time::{Duration, Instant};

use extdedup::{Phase, Snapshot};
use indicatif::{BinaryBytes, ProgressBar, ProgressStyle};

use super::stdio::say;

/// A shorter run shows no bar at all.
const DELAY: Duration = Duration::from_millis(300);

/// If standard error is not a terminal, it gets a line this often in place of a bar.
const LOG_INTERVAL: Duration = Duration::from_secs(5);

const STEPS: u64 = 1000;

/// A narrower terminal shows the figures without the bar.
const MIN_COLUMNS_FOR_BAR: u16 = 64;

/// A narrower terminal shows the percentage without the bytes.
const MIN_COLUMNS_FOR_BYTES: u16 = 56;

/// Dropping it clears the bar.
pub struct Bars {
    next_draw: Instant,
    bar: Option<ProgressBar>,
    last: Option<Snapshot>,
}

impl Default for Bars {
    fn default() -> Self {
        Self {
            next_draw: Instant::now() + DELAY,
            bar: None,
            last: None,
        }
    }
}

impl Bars {
    pub fn show(&mut self, snapshot: Snapshot) {
        if let Some(last) = self.last.replace(snapshot)
            && last.phase != snapshot.phase
        {
            self.finish_phase(last);
        }
        if Instant::now() < self.next_draw {
            return;
        }
        let percent = match snapshot.fraction {
            Some(fraction) => format!("{:3.0}%", (fraction * 100.0).floor()),
            None => String::new(),
        };
        if std::io::stderr().is_terminal() {
            self.draw(snapshot, &percent);
        } else {
            self.next_draw = Instant::now() + LOG_INTERVAL;
            let label = label(snapshot.phase);
            say(&format!("{label:9} {percent} {}", figures(snapshot, true)));
        }
    }

    fn draw(&mut self, snapshot: Snapshot, percent: &str) {
        let style = |template| ProgressStyle::with_template(template).expect("a valid template");
        let terminal = console::Term::stderr();
        let (_, columns) = terminal.size();
        let template = if snapshot.fraction.is_some() && columns >= MIN_COLUMNS_FOR_BAR {
            "{prefix:9.bold} {wide_bar:.cyan/black.bright} {msg}"
        } else {
            "{prefix:9.bold} {wide_msg}"
        };
        let with_bytes = snapshot.fraction.is_none() || columns >= MIN_COLUMNS_FOR_BYTES;

        let bar = self
            .bar
            .get_or_insert_with(|| ProgressBar::new(STEPS).with_style(style("")));
        bar.set_style(style(template).progress_chars("━╸─"));
        bar.set_prefix(label(snapshot.phase));
        bar.set_message(format!("{percent} {}", figures(snapshot, with_bytes)));
        bar.set_position((snapshot.fraction.unwrap_or(0.0) * STEPS as f64) as u64);
        // At the end of the line, the echo of Ctrl-C would wrap and leave the bar behind.
        let _ = terminal.write_str("\r");
    }

    pub fn clear(&mut self) {
        // A `ProgressBar` erases itself when it is dropped.
        self.bar = None;
    }

    /// `end` is the job's final snapshot.
    pub fn finish(mut self, end: Option<Snapshot>) {
        if let Some(last) = self.last {
            self.finish_phase(end.filter(|end| end.phase == last.phase).unwrap_or(last));
        }
    }

    /// Replaces the phase's bar, if one was drawn, with a line that stays.
    fn finish_phase(&mut self, snapshot: Snapshot) {
        if self.bar.is_some() {
            self.clear();
            say(&format!(
                "{:9} {:.1} s at {}/s",
                label(snapshot.phase),
                snapshot.elapsed.as_secs_f64(),
                rate(snapshot)
            ));
        }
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

fn rate(snapshot: Snapshot) -> BinaryBytes {
    BinaryBytes((snapshot.bytes as f64 / snapshot.elapsed.as_secs_f64().max(1e-3)) as u64)
}

/// The bytes, the rate and the time left. The width is fixed, so that the bar stays still.
fn figures(snapshot: Snapshot, with_bytes: bool) -> String {
    let seconds_left = snapshot
        .fraction
        .filter(|&done| done > 0.0)
        .map(|done| (snapshot.elapsed.as_secs_f64() * (1.0 - done) / done).ceil() as u64);
    let time_left = match seconds_left {
        None => String::new(),
        Some(seconds @ ..100) => format!("{seconds} s left"),
        Some(seconds @ ..6000) => format!("{} min left", seconds / 60),
        Some(seconds) => format!("{} h left", seconds / 3600),
    };
    let bytes = if with_bytes {
        format!("{:>11} ", BinaryBytes(snapshot.bytes).to_string())
    } else {
        String::new()
    };
    format!(
        "{bytes}{:>11}/s {time_left:>11}",
        rate(snapshot).to_string()
    )
}
