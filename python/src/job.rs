//! Keywords to a job, and a job that Python can watch and interrupt.

use std::io::IsTerminal;
use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use extdedup::{Input, Job, Keep, Keyless, Occurring, Order, Output, Recall, Report, SpecialChar};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::bars::Bars;
use crate::convert::{choice, duration, exception, parsed, paths, size, texts};

const TICK: Duration = Duration::from_millis(50);

fn set_option(job: &mut Job, name: &str, value: &Bound<PyAny>) -> PyResult<()> {
    let (inputs, options) = (
        || Ok::<_, PyErr>(paths(value)?.into_iter().map(Input::from).collect()),
        &mut job.options,
    );
    let output = || {
        value
            .extract::<PathBuf>()
            .map(|path| Some(Output::from(path)))
    };
    match name {
        "except_" | "except" => job.except = inputs()?,
        "intersect" => job.intersect = inputs()?,
        "append_to" => job.append_to = value.extract()?,
        "seen" => job.seen = value.extract()?,
        "bloom" => job.bloom = value.extract()?,
        "dropped" => job.dropped = output()?,
        "rejects" => job.rejects = output()?,
        "stats" => job.stats = output()?,
        "mem" => options.mem = size(value)?,
        "threads" => options.threads = value.extract()?,
        "temp_dir" => options.temp_dir = value.extract()?,
        "format" => options.format = Some(parsed(value)?),
        "output_format" => options.output_format = Some(parsed(value)?),
        "big_endian" => options.big_endian = value.extract()?,
        "encoding" => options.encoding = value.extract()?,
        "raw" => options.raw = value.extract()?,
        "zero_terminated" => options.zero_terminated = value.extract()?,
        "other_encoding" => options.other_encoding = value.extract()?,
        "other_format" => options.other_format = Some(parsed(value)?),
        "delimiter" => match parsed(value)? {
            SpecialChar::Is(byte) => options.delimiter = Some(byte),
            _ => return Err(PyValueError::new_err("a delimiter is one character")),
        },
        "quote" => options.quote = parsed(value)?,
        "escape" => options.escape = parsed(value)?,
        "header" => options.header = value.extract()?,
        "union_columns" => options.union_columns = value.extract()?,
        "null" => options.nulls = texts(value)?,
        "records" => options.records = value.extract()?,
        "no_header" => options.no_header = value.extract()?,
        "key" => options.keys = texts(value)?,
        "other_key" => options.other_keys = texts(value)?,
        "ignore_case" => options.ignore_case = value.extract()?,
        "trim" => options.trim = value.extract()?,
        "url" => options.url = value.extract()?,
        "keyless" => {
            options.keyless = Some(choice(
                value,
                [("keep", Keyless::Keep), ("drop", Keyless::Drop)],
            )?)
        }
        "order" => {
            options.order = Some(choice(
                value,
                [("sorted", Order::Sorted), ("input", Order::Input)],
            )?)
        }
        "keep" => options.keep = choice(value, [("first", Keep::First), ("last", Keep::Last)])?,
        "count" => options.count = value.extract()?,
        "ttl" => options.ttl = Some(duration(value)?),
        "changed" => options.changed = Some(value.str()?.extract()?),
        "mask" => options.masks = texts(value)?,
        "funnel" => options.funnel = Some(parsed(value)?),
        "force" => options.force = value.extract()?,
        "repeated" | "singletons" | "dry_run" | "no_output" if !value.extract::<bool>()? => {}
        "repeated" | "singletons" if options.occurring != Occurring::AtAll => {
            return Err(PyValueError::new_err(
                "say repeated or singletons, not both",
            ));
        }
        "repeated" => options.occurring = Occurring::Repeatedly,
        "singletons" => options.occurring = Occurring::Once,
        "dry_run" => options.recall = Recall::DryRun,
        "no_output" if matches!(job.output, Output::Discard) => {}
        "no_output" => {
            return Err(PyValueError::new_err(
                "say an output or no_output, not both",
            ));
        }
        _ => {
            return Err(PyTypeError::new_err(format!(
                "dedup() got an unexpected keyword argument {name:?}"
            )));
        }
    }
    Ok(())
}

/// An option that is `None` has its default.
pub fn set_options(job: &mut Job, options: &Bound<PyDict>) -> PyResult<()> {
    for (name, value) in options.iter().filter(|(_, value)| !value.is_none()) {
        let name = name.extract::<&str>()?;
        set_option(job, name, &value).inspect_err(|error| {
            _ = error.add_note(value.py(), format!("while taking the option {name}"))
        })?;
    }
    Ok(())
}

/// Runs the job on another thread, since only this one hears of signals. `shows_bars` is by default
/// whether there is a terminal.
pub fn watch(
    py: Python,
    job: Job,
    shows_bars: Option<bool>,
    callback: Option<&Bound<PyAny>>,
) -> PyResult<Report> {
    let (progress, (done, mut ended)) = (job.progress.clone(), mpsc::channel());
    let mut bars = shows_bars
        .unwrap_or_else(|| std::io::stderr().is_terminal())
        .then(Bars::default);
    let mut tick = || {
        py.check_signals()?;
        let Some(now) = progress.snapshot() else {
            return Ok(());
        };
        bars.iter_mut().for_each(|bars| bars.show(now));
        let phase = format!("{:?}", now.phase).to_lowercase();
        callback.map_or(Ok(()), |callback| {
            callback
                .call1((phase, now.bytes, now.fraction, now.elapsed.as_secs_f64()))
                .map(drop)
        })
    };
    let mut report = std::thread::scope(|scope| {
        std::thread::Builder::new().spawn_scoped(scope, move || done.send(job.run()))?;
        let mut interruption = None;
        loop {
            let waiting = &mut ended;
            match py.detach(move || waiting.recv_timeout(TICK)) {
                Err(RecvTimeoutError::Timeout) if interruption.is_some() => {}
                Err(RecvTimeoutError::Timeout) => {
                    interruption = tick().inspect_err(|_| progress.cancel()).err()
                }
                // The scope passes the panic on.
                Err(RecvTimeoutError::Disconnected) => return Ok(Report::default()),
                Ok(outcome) => return interruption.map_or(outcome.map_err(exception), Err),
            }
        }
    })?;
    tick()?;
    bars.into_iter()
        .for_each(|bars| bars.finish(progress.snapshot()));
    report.notes.extend(progress.take_notices());
    Ok(report)
}

/// Returns the report as JSON, and its notes.
#[pyfunction]
pub fn dedup(
    inputs: &Bound<PyAny>,
    output: Option<PathBuf>,
    options: &Bound<PyDict>,
    shows_bars: Option<bool>,
    callback: Option<&Bound<PyAny>>,
) -> PyResult<(String, Vec<String>)> {
    let mut job = Job::new(paths(inputs)?, output.map_or(Output::Discard, Output::from));
    set_options(&mut job, options)?;
    // Bars would garble records that go to the same terminal.
    let shows_bars = shows_bars.or(matches!(job.output, Output::Stdout).then_some(false));
    watch(inputs.py(), job, shows_bars, callback).map(|report| {
        (
            report.to_json(),
            report.notes.iter().map(ToString::to_string).collect(),
        )
    })
}
