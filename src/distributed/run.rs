//! Runs one task, as a job on one file with a strategy of its own.

use std::num::NonZeroUsize;

use super::piece::FilePiece;
use super::stage::Step;
use super::task::{Task, file_of};
use super::{id_steps, record_steps};
use crate::error::{Error, Result};
use crate::io::output::Output;
use crate::memory::Size;
use crate::pipeline::Report;
use crate::pipeline::open_job::OpenJob;
use crate::pipeline::prepare::PreparedJob;
use crate::pipeline::scan::JobContext;
use crate::plan::facts::SniffedFormats;
use crate::plan::job::Job;
use crate::plan::options::Keyless;
use crate::plan::requirements::Requirements;
use crate::plan::spec::Spec;
use crate::plan::strategy::Strategy;

/// `job` names only the file that the task reads, and for a side file the first input too.
pub fn run_task(job: Job, task: &mut Task) -> Result<Report> {
    let piece = task.piece;
    open_and_run(job, task).map_err(|error| note_line_origin(error, piece))
}

fn open_and_run(job: Job, task: &mut Task) -> Result<Report> {
    let job = OpenJob::new(prepare(job, task)?)?;
    let pool = job.buffer_pool()?;
    let processed = job.process(&pool, |context| {
        run_step(task, context)?;
        Ok("one task of many")
    })?;
    processed.commit(|| Ok(()))
}

fn prepare<'a>(mut job: Job<'a>, task: &Task) -> Result<PreparedJob<'a>> {
    let options = &mut job.options;
    // A quarter of the cap is left for messages.
    options.mem = Size(options.mem.0 / 4 * 3).max(Size::MIN_CAP);
    options.threads = Some(NonZeroUsize::MIN);
    // Only the start of a file is checked for a missing key field.
    if task.piece.is_some_and(|piece| !piece.is_first) {
        options.keyless.get_or_insert(Keyless::Keep);
    }
    if task.stage.messages > 0 {
        job.output = Output::Discard;
    }

    // The options have been checked as those of the whole job.
    let make_spec = |job: &Job, sniffed: &SniffedFormats| {
        let mut spec = Spec::unchecked(job, sniffed)?;
        spec.cluster_task = Some(task.number);
        spec.policy.intersects = task.intersects;
        for file in &mut spec.side_files {
            file.side = task.side;
        }
        Ok(spec)
    };
    let adapt = |requirements: &mut Requirements| {
        requirements.strategy = match task.stage.step {
            Step::SendIds | Step::WriteIds => Strategy::IdSet,
            _ => Strategy::GroupBy {
                has_hash_table: false,
            },
        };
        requirements.side_layers = task.intersects + usize::from(task.has_excepts);
        requirements.messages = task.stage.messages;
        requirements.input_bytes = None;
    };
    let mut prepared = PreparedJob::adapted(job, make_spec, adapt)?;
    // What is known of the whole file says little about a piece.
    prepared.plan.facts.plain_bytes = None;
    prepared.plan.facts.plain_inputs.clear();
    Ok(prepared)
}

/// Says where an error's line numbers count from, if the piece's first line is not known.
fn note_line_origin(mut error: Error, piece: Option<&FilePiece>) -> Error {
    if let Error::Input { place, .. } = &mut error
        && let Some(piece) = piece
        && piece.line.is_none()
        && !piece.is_first
    {
        *place = format!("{place} (lines count from byte {})", piece.bytes.start);
    }
    error
}

fn run_step(task: &mut Task, context: &JobContext) -> Result<()> {
    if let Some(piece) = task.piece {
        let source = file_of(context).chunks;
        source.open_first(|_| false, context.progress)?;
        source.narrow(piece.bytes.clone(), piece.line.unwrap_or(1));
    }
    let has_32_bit_ids = context.key_kind().has_32_bit_ids();
    match task.stage.step {
        Step::Sample => task.sample(context),
        Step::SendIds if has_32_bit_ids => id_steps::send::<u32>(task, context),
        Step::SendIds => id_steps::send::<u64>(task, context),
        Step::WriteIds if has_32_bit_ids => id_steps::write::<u32>(task, context),
        Step::WriteIds => id_steps::write::<u64>(task, context),
        Step::SendKeys => record_steps::send_keys(task, context),
        Step::Reduce => record_steps::reduce(task, context),
        Step::WritePiece | Step::SendRecords => record_steps::select(task, context),
        Step::WriteSorted => record_steps::write_sorted(task, context),
    }
}
