//! Refuses what works on one machine only.

use crate::error::option_name::{
    APPEND_TO, BLOOM, DROPPED, ESCAPE, KEYLESS, NULLS, QUOTE, REJECTS, SEEN, STATS, UNION_COLUMNS,
};
use crate::error::{Result, usage};
use crate::format::{Dialect, Format, JsonLayout};
use crate::pipeline::input::Schema;
use crate::plan::job::Job;
use crate::plan::spec::Spec;

pub fn check_has_one_output(job: &Job) -> Result<()> {
    if job.can_remember() || job.outputs().count() > 1 {
        return usage(format!(
            "{SEEN}, {BLOOM}, {APPEND_TO}, {DROPPED}, {REJECTS} and {STATS} \
             work on one machine only"
        ));
    }
    Ok(())
}

pub fn check_formats(job: &Job, spec: &Spec) -> Result<()> {
    let is_indivisible =
        |format| matches!(format, Format::Npy | Format::Roaring | Format::Roaring64);
    let holds_ids = spec.format.holds_ids();
    if is_indivisible(spec.output.format)
        || spec
            .read_options()
            .any(|options| is_indivisible(options.format))
    {
        return usage(
            "npy and Roaring files cannot be cut into parts; \
             convert to or from raw integers on one machine",
        );
    }
    if holds_ids
        && spec
            .inputs
            .iter()
            .any(|input| input.options.format != spec.format)
    {
        return usage("on many machines, all inputs must be of one format");
    }
    if !holds_ids && (spec.output.format != spec.format || job.options.union_columns) {
        return usage(format!(
            "converting tables or JSON, and {UNION_COLUMNS}, work on one machine only"
        ));
    }
    if spec.keeps_null_lines {
        return usage(format!(
            "on many machines, the lines of IDs that {NULLS} names must be dropped; say {}",
            KEYLESS.set("drop")
        ));
    }
    Ok(())
}

/// Refuses a file whose records a task could not find, or could not write, by itself.
/// A side file's records are not written, so it has no `schema`.
pub fn check_can_be_cut(dialect: &Dialect, name: &str, schema: Option<&Schema>) -> Result<()> {
    match (dialect, schema) {
        (Dialect::Json(json), _) if json.layout != JsonLayout::Lines => usage(format!(
            "{name} is one JSON array or has values on several lines, so it cannot be cut into \
             parts; convert it to .jsonl on one machine"
        )),
        (Dialect::Table(table), Some(schema))
            if !table.is_empty() && table.row_writer(schema.syntax, None).is_some() =>
        {
            usage(format!(
                "{name} has another order of columns, separator or quoting than the first input, \
                 and rows are rewritten on one machine only; \
                 if they are alike, say how with {QUOTE} and {ESCAPE}"
            ))
        }
        _ => Ok(()),
    }
}
