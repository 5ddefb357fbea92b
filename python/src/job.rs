//! Makes a job from keywords, and runs it so that Python can watch and interrupt it.

use std::io::IsTerminal;
use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use extdedup::{Input, Job, Occurring, Output, Recall, Report};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::bars::Bars;
use crate::convert::{duration, path, paths, size, text};
use crate::errors::exception;
use crate::keywords::Keywords;
use crate::option_names::with_keywords;

const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// A report as JSON, and its notes.
pub type EncodedReport = (String, Vec<String>);

pub fn encode_report(report: &Report) -> EncodedReport {
    (
        report.to_json(),
        report.notes.iter().map(with_keywords).collect(),
    )
}

pub fn new_job<'a>(
    inputs: impl IntoIterator<Item = impl Into<Input<'a>>>,
    output: Output<'a>,
    keywords: &Bound<PyDict>,
) -> PyResult<Job<'a>> {
    let mut job = Job::new(inputs, output);
    let mut keywords = Keywords::new(keywords)?;
    for name in ["except_", "except"] {
        job.except.extend(take_inputs(&mut keywords, name)?);
    }
    job.intersect = take_inputs(&mut keywords, "intersect")?;
    job.append_to = keywords.take("append_to", path)?;
    job.seen = keywords.take("seen", path)?;
    job.bloom = keywords.take("bloom", path)?;
    job.dropped = keywords.take("dropped", path)?.map(Output::from);
    job.rejects = keywords.take("rejects", path)?.map(Output::from);
    job.stats = keywords.take("stats", path)?.map(Output::from);
    if keywords.take_flag("no_output")? && !matches!(job.output, Output::Discard) {
        return Err(PyValueError::new_err(
            "say an output or no_output, not both",
        ));
    }

    // These options are spelled as flags, or accept more types than their fields deserialize from.
    let occurring = match (
        keywords.take_flag("repeated")?,
        keywords.take_flag("singletons")?,
    ) {
        (false, false) => Occurring::AtAll,
        (true, false) => Occurring::Repeatedly,
        (false, true) => Occurring::Once,
        (true, true) => {
            return Err(PyValueError::new_err(
                "say repeated or singletons, not both",
            ));
        }
    };
    let is_dry_run = keywords.take_flag("dry_run")?;
    let mem = keywords.take("mem", size)?;
    let temp_dir = keywords.take("temp_dir", path)?;
    let ttl = keywords.take("ttl", duration)?;
    let changed = keywords.take("changed", text)?;

    job.options = keywords.into_options()?;
    job.options.occurring = occurring;
    if is_dry_run {
        job.options.recall = Recall::DryRun;
    }
    job.options.mem = mem.unwrap_or(job.options.mem);
    job.options.temp_dir = temp_dir;
    job.options.ttl = ttl;
    job.options.changed = changed;
    Ok(job)
}

fn take_inputs<'a>(keywords: &mut Keywords, name: &str) -> PyResult<Vec<Input<'a>>> {
    let files = keywords.take(name, paths)?.unwrap_or_default();
    Ok(files.into_iter().map(Input::from).collect())
}

/// Runs the job on another thread, since Python handles signals only on this one. An exception
/// from a signal handler or from `callback` cancels the job, and is raised when the job has ended.
pub fn run_interruptibly(
    py: Python,
    job: Job,
    shows_bars: bool,
    callback: Option<&Bound<PyAny>>,
) -> PyResult<Report> {
    let progress = job.progress.clone();
    let mut bars = shows_bars.then(Bars::default);
    let mut poll = || -> PyResult<()> {
        py.check_signals()?;
        let Some(snapshot) = progress.snapshot() else {
            return Ok(());
        };
        if let Some(bars) = &mut bars {
            bars.show(snapshot);
        }
        if let Some(callback) = callback {
            let phase = format!("{:?}", snapshot.phase).to_lowercase();
            let seconds = snapshot.elapsed.as_secs_f64();
            callback.call1((phase, snapshot.bytes, snapshot.fraction, seconds))?;
        }
        Ok(())
    };
    let (sender, mut receiver) = mpsc::channel();
    let mut report = std::thread::scope(|scope| {
        std::thread::Builder::new().spawn_scoped(scope, move || sender.send(job.run()))?;
        let mut interruption = None;
        loop {
            // Only a mutable reference to a receiver is `Send`.
            let receiver = &mut receiver;
            match py.detach(move || receiver.recv_timeout(POLL_INTERVAL)) {
                Ok(outcome) => return interruption.map_or_else(|| outcome.map_err(exception), Err),
                // The job has panicked, and the scope passes the panic on.
                Err(RecvTimeoutError::Disconnected) => return Ok(Report::default()),
                Err(RecvTimeoutError::Timeout) => {
                    if interruption.is_none()
                        && let Err(error) = poll()
                    {
                        progress.cancel();
                        interruption = Some(error);
                    }
                }
            }
        }
    })?;
    poll()?;
    if let Some(bars) = bars {
        bars.finish(progress.snapshot());
    }
    report.notes.extend(progress.take_notices());
    Ok(report)
}

#[pyfunction]
pub fn dedup(
    inputs: &Bound<PyAny>,
    output: Option<PathBuf>,
    options: &Bound<PyDict>,
    shows_bars: Option<bool>,
    callback: Option<&Bound<PyAny>>,
) -> PyResult<EncodedReport> {
    let output = output.map_or(Output::Discard, Output::from);
    let job = new_job(paths(inputs)?, output, options)?;
    // Bars would garble records that go to the same terminal.
    let shows_bars = shows_bars.unwrap_or_else(|| {
        std::io::stderr().is_terminal() && !matches!(job.output, Output::Stdout)
    });
    let report = run_interruptibly(inputs.py(), job, shows_bars, callback)?;
    Ok(encode_report(&report))
}
