//! Makes the report of a job whose strategy has run.

use super::report::Report;
use super::scan::JobContext;
use crate::error::option_name::FORMAT;
use crate::error::{InputErrorKind, Result};
use crate::io::compression::Compression;
use crate::plan::strategy::Strategy;

/// The report suggests the `decimal` format for an input of at least this many numbers.
const MIN_LINES_FOR_ADVICE: u64 = 100_000;

/// `method` says how the job was done, and `compression` is the first input's.
pub fn summarise(
    context: &JobContext,
    method: &str,
    compression: Option<Compression>,
) -> Result<Report> {
    let spec = &context.plan.spec;
    let spill_bytes = context.pool.spilled_bytes();
    let place = if spill_bytes > 0 {
        "spilled to disk"
    } else {
        "in memory"
    };
    let valid = context.counters.valid.get();
    let written = context.counters.written.get();
    let rejected = context.counters.rejected.get();
    let mut report = Report {
        read: valid + rejected,
        written,
        // A task of a cluster may write records that other tasks have read.
        dropped: valid.saturating_sub(written),
        rejected,
        keyless: context.counters.keyless.get(),
        spill_bytes,
        peak_temp_bytes: context.pool.peak_temp_bytes(),
        strategy: format!("{method}, {place}"),
        ..Report::default()
    };

    let mut facts = vec![format!("read as {}", spec.format)];
    facts.extend(compression.map(|compression| format!("compressed with {compression}")));
    facts.extend(context.outputs.leading.describe());
    if spec.output.format != spec.format {
        facts.push(format!("written as {}", spec.output.format));
    }
    report.notes.push(facts.join(", ").into());

    let Some(hints) = &context.inputs.hints else {
        return Ok(report);
    };
    if report.read == 1
        && spec.cluster_task.is_none()
        && let Some(hint) = hints.wrapper_hint()
    {
        let problem = format!("all of it is one record; {hint}");
        return Err(InputErrorKind::Ambiguous.at(context.inputs.chunks.name(0), problem));
    }
    // A store or a filter that has these keys as text could not take them as IDs.
    let has_lookup = matches!(context.plan.strategy, Strategy::Lookup { .. });
    if hints.is_all_digits() && report.read >= MIN_LINES_FOR_ADVICE && !has_lookup {
        let advice = format!(
            "every line is a number: {} is several times faster, and sorts by value",
            FORMAT.set("decimal")
        );
        report.notes.push(advice.into());
    }
    Ok(report)
}
