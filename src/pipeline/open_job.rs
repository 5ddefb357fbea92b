//! A job from the opening of its outputs to their commit.
//!
//! The calls are [`OpenJob::new`], [`OpenJob::process`] and [`ProcessedJob::commit`]. If a job is
//! dropped before the commit, its output files stay as they were.

use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use super::input::{
    Decoding, IdentifiedFile, InputSet, RecordCounters, SchemaCheck, input_spec, later_columns,
};
use super::output::{Destinations, OutputFiles, RecordOutputs, Renderers};
use super::prepare::PreparedJob;
use super::report::Report;
use super::scan::JobContext;
use super::summary::summarise;
use crate::error::option_name::{COUNT, KEEP, OCCURRING, ORDER};
use crate::error::{Error, Result};
use crate::exec::{Phase, Progress};
use crate::format::Dialect;
use crate::format::table::Table;
use crate::io::compression::Compression;
use crate::io::input::{Input, InputHead, InputSpec, Source};
use crate::io::output::SpoolOptions;
use crate::memory::BufferPool;
use crate::plan::Plan;
use crate::plan::options::Options;
use crate::plan::spec::FileSpec;
use crate::plan::strategy::Timing;
use crate::state::seen::Masks;

pub struct OpenJob<'a> {
    pub plan: Plan,
    pub progress: Progress,
    inputs: Vec<InputSpec<'a>>,
    side_files: Vec<InputSpec<'a>>,
    /// The first input's, for the summary.
    compression: Option<Compression>,
    schema_check: SchemaCheck,
    masks: Masks,
    outputs: OutputFiles<'a>,
    spooling: SpoolOptions,
    remembers_output: bool,
    began: Instant,
}

impl<'a> OpenJob<'a> {
    pub fn new(prepared: PreparedJob<'a>) -> Result<Self> {
        let PreparedJob {
            job,
            files,
            plan,
            masks,
            began,
        } = prepared;
        let spec = &plan.spec;
        let schema_check = SchemaCheck::new(later_columns(&job, &files, spec, &plan.memory)?);
        let compression = files.inputs[0].probe.compression;
        let remembers_output = job.remembers_output();
        let destinations = Destinations {
            is_durable: remembers_output || spec.cluster_task.is_some(),
            protects_output: job.protects_output(),
            main: job.output,
            dropped: job.dropped,
            rejects: job.rejects,
            stats: job.stats,
            append_to: job.append_to.clone(),
        };
        let spooling = SpoolOptions {
            folder: job
                .options
                .temp_dir
                .unwrap_or_else(Options::default_temp_dir),
            in_memory: plan.memory.held_back_bytes,
        };
        let outputs =
            OutputFiles::open(destinations, spec, &plan.memory, &spooling, &job.progress)?;

        let mut inputs = input_specs(job.inputs, files.inputs, &spec.inputs, &plan);
        let notice = idle_notice(&plan);
        for input in &mut inputs {
            input.idle_notice = notice.clone();
        }
        let side_files = job
            .append_to
            .map(Input::Path)
            .into_iter()
            .chain(job.except)
            .chain(job.intersect);
        let side_files = input_specs(side_files, files.side_files, &spec.side_files, &plan);
        Ok(Self {
            plan,
            progress: job.progress,
            inputs,
            side_files,
            compression,
            schema_check,
            masks,
            outputs,
            spooling,
            remembers_output,
            began,
        })
    }

    pub fn temp_dir(&self) -> &Path {
        &self.spooling.folder
    }

    pub fn buffer_pool(&self) -> Result<BufferPool> {
        let memory = &self.plan.memory;
        BufferPool::new(
            memory.block_len,
            memory.queue_bytes,
            memory.cap,
            self.temp_dir().into(),
        )
    }

    /// Starts reading, and runs `strategy`, which returns how it did the job.
    pub fn process(
        self,
        pool: &BufferPool,
        strategy: impl FnOnce(&JobContext) -> Result<&'static str>,
    ) -> Result<ProcessedJob<'a>> {
        let plan = &self.plan;
        let progress = &self.progress;
        let schema_check = &self.schema_check;
        let Plan { spec, memory, .. } = plan;
        let changed_field_dialects: Vec<_> = spec.inputs.iter().map(|_| OnceLock::new()).collect();
        let open_input = |head: &InputHead| {
            let preferred = schema_check.preferred_syntax();
            let Some(opened) = schema_check.open_input(head.input, head, spec, preferred)? else {
                return Ok(None);
            };
            if let Some(dialect) = opened.changed_field {
                changed_field_dialects[head.input].get_or_init(|| dialect);
            }
            Ok(Some(opened.preamble))
        };
        let open_side = |head: &InputHead| schema_check.open_side_file(head.input, head, spec);
        progress.begin(Phase::Read, plan.facts.stored_bytes);

        // The sources' reader threads end with this scope.
        let (outputs, report) = std::thread::scope(|scope| {
            let main = Source::start(scope, self.inputs, &open_input, memory.chunks, progress)?;
            let main = main.live(plan.timing == Timing::Live);
            let sides = if self.side_files.is_empty() {
                None
            } else {
                Some(Source::start(
                    scope,
                    self.side_files,
                    &open_side,
                    memory.chunks,
                    progress,
                )?)
            };

            // The first input with records decides what keys are, and how records are written.
            let has_no_rows = |dialect: &Dialect| dialect.table().is_some_and(Table::is_empty);
            let leading = main.framing(main.open_first(has_no_rows, progress)?);
            let (renderers, key_kind) =
                Renderers::choose(leading, schema_check.schema.get(), spec)?;
            // On a cluster, only the first part of the output has a title or a header.
            let is_first_part = matches!(spec.cluster_task, None | Some(0));
            let files = self
                .outputs
                .begin(leading, &renderers, is_first_part, &self.spooling)?;

            let counters = &RecordCounters::default();
            let decoding = Decoding {
                spec,
                key_kind: &key_kind,
                limits: memory.decoder,
                counters,
            };
            let side_files = sides
                .as_ref()
                .map(|source| InputSet::of_side_files(source, decoding, leading));
            let context = JobContext {
                plan,
                pool,
                progress,
                counters,
                inputs: InputSet::of_inputs(
                    &main,
                    decoding,
                    leading,
                    files.rejects.as_ref(),
                    &changed_field_dialects,
                    &self.masks,
                ),
                side_files: side_files.transpose()?,
                outputs: RecordOutputs {
                    files: &files,
                    renderers,
                    spec,
                    memory,
                    schema_check,
                    leading,
                    needs_headers: is_first_part.into(),
                },
            };
            let method = strategy(&context)?;
            let report = summarise(&context, method, self.compression)?;
            Ok::<_, Error>((files, report))
        })?;
        Ok(ProcessedJob {
            report,
            outputs,
            progress: self.progress,
            remembers_output: self.remembers_output,
            began: self.began,
        })
    }
}

fn input_specs<'a>(
    inputs: impl IntoIterator<Item = Input<'a>>,
    files: Vec<IdentifiedFile>,
    specs: &[FileSpec],
    plan: &Plan,
) -> Vec<InputSpec<'a>> {
    // A task of a cluster reads only a piece of its file.
    let reads_ahead = plan.spec.cluster_task.is_none();
    let files = inputs.into_iter().zip(files).zip(specs);
    files
        .map(|((input, file), spec)| InputSpec {
            reads_ahead,
            ..input_spec(input, file.probe, &spec.options)
        })
        .collect()
}

/// What to tell a user whose pipe is quiet, and who may be waiting for output.
fn idle_notice(plan: &Plan) -> Option<Arc<str>> {
    if plan.timing != Timing::ReaderWaits {
        return None;
    }
    let notice = if plan.spec.policy.can_stream() {
        format!(
            "sorted output starts when the input ends; {} writes records as they come",
            ORDER.set("input")
        )
    } else {
        format!(
            "the output starts when the input ends, since {COUNT}, {}, {} and {} need all of it",
            OCCURRING.set("repeatedly"),
            OCCURRING.set("once"),
            KEEP.set("last")
        )
    };
    Some(notice.into())
}

/// A job that has written all its records, to outputs that do not have their names yet.
pub struct ProcessedJob<'a> {
    pub report: Report,
    outputs: OutputFiles<'a>,
    progress: Progress,
    remembers_output: bool,
    began: Instant,
}

impl ProcessedJob<'_> {
    /// Gives the outputs their names, and only then has `remember` commit their keys.
    pub fn commit(self, remember: impl FnOnce() -> Result<()>) -> Result<Report> {
        let mut report = self.report;
        let renamed = self.outputs.commit(&self.progress, || {
            report.measure(self.began);
            report.to_json()
        })?;
        let finish = || {
            renamed.finish()?;
            remember()
        };
        match finish() {
            Ok(()) => Ok(report),
            Err(error) if self.remembers_output => Err(Error::NotRemembered(error.into())),
            Err(error) => Err(error),
        }
    }
}
