//! Makes the report of a job whose strategy has run.

use super::context::Context;
use super::report::Report;
use crate::error::option_name::FORMAT;
use crate::error::{InputErrorKind, Result};
use crate::io::compression::Compression;
use crate::plan::strategy::Strategy;

/// From so many lines of digits on, the `decimal` format is worth a word.
const MANY_NUMBERS: u64 = 100_000;

/// `method` says how the job was done, and `compression` is the first input's.
pub fn summarise(job: &Context, method: &str, compression: Option<Compression>) -> Result<Report> {
    let spec = &job.plan.spec;
    let spill_bytes = job.pool.spilled_bytes();
    let place = if spill_bytes > 0 {
        "spilled to disk"
    } else {
        "in memory"
    };
    let mut report = Report {
        spill_bytes,
        peak_temp_bytes: job.pool.peak_temp_bytes(),
        strategy: format!("{method}, {place}"),
        ..job.counters.report()
    };

    let mut facts = vec![format!("read as {}", spec.format)];
    facts.extend(compression.map(|compression| format!("compressed with {compression}")));
    facts.extend(job.outputs.leading.describe());
    if spec.output.format != spec.format {
        facts.push(format!("written as {}", spec.output.format));
    }
    report.notes.push(facts.join(", ").into());

    let Some(hints) = &job.inputs.hints else {
        return Ok(report);
    };
    if report.read == 1
        && spec.cluster_task.is_none()
        && let Some(hint) = hints.wrapper_hint()
    {
        let problem = format!("all of it is one record; {hint}");
        return Err(InputErrorKind::Ambiguous.at(job.inputs.source.name(0), problem));
    }
    // A store or a filter of text cannot take IDs.
    let has_lookup = matches!(job.plan.strategy, Strategy::Lookup { .. });
    if hints.is_all_digits() && report.read >= MANY_NUMBERS && !has_lookup {
        let advice = format!(
            "every line is a number: {} is several times faster, and sorts by value",
            FORMAT.set("decimal")
        );
        report.notes.push(advice.into());
    }
    Ok(report)
}
