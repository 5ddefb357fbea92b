//! From options and file names to one consistent description of a job.
//!
//! A *side file* is a file to except, to intersect or to append to. Only its keys are used.

mod append;
mod inputs;
mod option_checks;
mod outputs;

pub use append::{AppendMode, refuse_compressed_append};
pub use inputs::FileSpec;
use inputs::{ReadOptionsResolver, input_format};
use option_checks::check_options;
pub use outputs::OutputSpec;

use super::facts::SniffedFormats;
use super::job::Job;
use super::options::{Keep, Keyless, Occurring, Order};
use crate::engine::group::KeepPolicy;
use crate::error::option_name::{DROPPED, KEYLESS, NULLS, ORDER};
use crate::error::{Result, usage};
use crate::format::{Format, ReadOptions, check_writable_name};
use crate::io::output::Output;
use crate::key::{Flattening, KeyRules, KeyScheme, KeyType};
use crate::state::lookup::Recall;

pub struct Spec {
    pub inputs: Vec<FileSpec>,
    /// The file to append to, then the files to except, then the files to intersect.
    pub side_files: Vec<FileSpec>,
    /// The first input's format.
    pub format: Format,
    /// That format was inferred from the input's contents.
    pub is_sniffed: bool,
    pub output: OutputSpec,
    pub dropped: OutputSpec,
    pub append_mode: Option<AppendMode>,
    pub is_sorted: bool,
    pub rules: KeyRules,
    pub policy: KeepPolicy,
    /// Every record is looked up in the store or filter, and none is dropped as a repeat.
    pub takes_every_record: bool,
    /// How a store or a filter is to hold the keys.
    pub scheme: KeyScheme,
    pub flattening: Flattening,
    pub changed_field: Option<ChangedFieldSpec>,
    /// The lines that stand for a missing ID, in a job on IDs.
    pub null_lines: Vec<String>,
    /// Whether those lines are written.
    pub keeps_null_lines: bool,
    /// The memory cap, in bytes.
    pub cap: u64,
    pub keyless: Option<Keyless>,
    pub big_endian: bool,
    pub recall: Recall,
    /// The number of the task, if the job is one task of a job on a cluster.
    pub cluster_task: Option<usize>,
}

/// The field of the `changed` option: a remembered key counts as new if this field differs.
pub struct ChangedFieldSpec {
    pub name: String,
    /// The inputs again, with this field as a last key field.
    pub inputs: Vec<FileSpec>,
}

impl Spec {
    /// Refuses options that do not go together.
    pub fn of(job: &Job, sniffed: &SniffedFormats) -> Result<Self> {
        let Some(first) = job.inputs.first() else {
            return usage("a job needs an input");
        };
        let format = input_format(&job.options, first, sniffed.inputs[0]);
        check_options(job, format, OutputSpec::of_main(job, format).format)?;
        let spec = Self::unchecked(job, sniffed)?;
        spec.check_outputs(job)?;
        Ok(spec)
    }

    /// For a job whose options have been checked already.
    pub fn unchecked(job: &Job, sniffed: &SniffedFormats) -> Result<Self> {
        let options = &job.options;
        let format = input_format(options, &job.inputs[0], sniffed.inputs[0]);
        let resolver = ReadOptionsResolver::new(options, format)?;
        let inputs = resolver.inputs(job, sniffed, &resolver.keys)?;
        let changed_field = ChangedFieldSpec::of(job, sniffed, &resolver)?;
        let side_files = resolver.side_files(job, sniffed)?;

        let output = OutputSpec::of_main(job, format);
        let dropped = OutputSpec::of_dropped(job, format);
        let is_sorted = is_output_sorted(job, format, output, dropped)?;
        let append_mode = job.append_to.as_deref().map(|path| {
            let file = &side_files[0].options;
            AppendMode::choose(path, file, sniffed.side_files[0], &resolver, options)
        });

        let null_lines = null_lines(job, &inputs);
        let rules = KeyRules {
            trim: options.trim,
            url: options.url,
            ignore_case: options.ignore_case,
            raw: options.raw,
            has_fields: resolver.flattening.has_fields,
        };
        Ok(Self {
            inputs,
            side_files,
            format,
            is_sniffed: sniffed.inputs[0].is_some(),
            output,
            dropped,
            append_mode: append_mode.transpose()?,
            is_sorted,
            rules,
            policy: keep_policy(job),
            takes_every_record: job.looks_up_repeats() && !is_sorted,
            scheme: KeyScheme::new(key_spelling(format), rules),
            flattening: resolver.flattening,
            changed_field,
            keeps_null_lines: !null_lines.is_empty() && writes_keyless_records(job),
            null_lines,
            cap: options.mem.0,
            keyless: options.keyless,
            big_endian: options.big_endian,
            recall: options.recall,
            cluster_task: None,
        })
    }

    /// The options of each input, and then of each side file.
    pub fn read_options(&self) -> impl Iterator<Item = &ReadOptions> {
        let files = self.inputs.iter().chain(&self.side_files);
        files.map(|file| &file.options)
    }

    fn check_outputs(&self, job: &Job) -> Result<()> {
        if let Some(path) = job.output.path() {
            self.output.check_name(job, path)?;
        }
        if let Some(path) = job.dropped.as_ref().and_then(Output::path) {
            self.dropped.check_name(job, path)?;
        }
        let text_outputs = job.rejects.iter().chain(&job.stats);
        for path in text_outputs.filter_map(Output::path) {
            check_writable_name(path, Format::Lines)?;
        }
        if self.keeps_null_lines && !self.output.format.is_text() && !job.discards_output() {
            return usage(format!(
                "{} cannot hold the lines that {NULLS} names; say {}",
                self.output.format,
                KEYLESS.set("drop")
            ));
        }
        Ok(())
    }
}

impl ChangedFieldSpec {
    fn of(
        job: &Job,
        sniffed: &SniffedFormats,
        resolver: &ReadOptionsResolver,
    ) -> Result<Option<Self>> {
        let Some(name) = job.options.changed.clone() else {
            return Ok(None);
        };
        let mut fields = resolver.keys.clone();
        fields.push(name.clone());
        let inputs = resolver.inputs(job, sniffed, &fields)?;
        Ok(Some(Self { name, inputs }))
    }
}

/// Refuses an output whose format cannot hold its records in their order.
fn is_output_sorted(
    job: &Job,
    input_format: Format,
    output: OutputSpec,
    dropped: OutputSpec,
) -> Result<bool> {
    let is_bitmap = |format| matches!(format, Format::Roaring | Format::Roaring64);
    let writes_bitmap = is_bitmap(output.format) && !job.discards_output();
    let is_sorted = match job.options.order {
        Some(order) => order == Order::Sorted,
        None => input_format.holds_ids() && (writes_bitmap || !job.looks_up_repeats()),
    };
    if (writes_bitmap && !is_sorted) || (is_bitmap(dropped.format) && job.dropped.is_some()) {
        return usage(format!(
            "a Roaring bitmap is sorted and has no repeats, so it suits neither {} nor {DROPPED}; \
             name a .txt or .u64 file",
            ORDER.set("input")
        ));
    }
    Ok(is_sorted)
}

fn keep_policy(job: &Job) -> KeepPolicy {
    let options = &job.options;
    let (min_count, max_count) = match options.occurring {
        Occurring::AtAll => (1, u64::MAX),
        Occurring::Once => (1, 1),
        Occurring::Repeatedly => (2, u64::MAX),
    };
    KeepPolicy {
        has_payload: options.changed.is_some(),
        keep_last: options.keep == Keep::Last,
        min_count,
        max_count,
        intersects: job.intersect.len(),
        has_counts: options.count,
    }
}

fn null_lines(job: &Job, inputs: &[FileSpec]) -> Vec<String> {
    let mut formats = inputs.iter().map(|input| input.options.format);
    if formats.any(|format| format.holds_ids() && format.is_text()) {
        job.options.nulls.clone()
    } else {
        Vec::new()
    }
}

/// A record without a key equals no other record, and is in no side file, store or filter.
fn writes_keyless_records(job: &Job) -> bool {
    let options = &job.options;
    options.keyless != Some(Keyless::Drop)
        && options.occurring != Occurring::Repeatedly
        && job.intersect.is_empty()
        && options.recall.passes_keyless()
}

fn key_spelling(format: Format) -> KeyType {
    match format {
        Format::Ipv4 => KeyType::Dotted,
        Format::Bytes(_) => KeyType::Binary,
        _ if format.holds_ids() => KeyType::Decimal,
        _ => KeyType::Text,
    }
}
