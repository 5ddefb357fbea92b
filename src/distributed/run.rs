//! Runs one task, as a job on one file with a strategy of its own.

use super::stage::Step;
use super::task::{Task, file_of};
use super::{id_steps, record_steps};
use crate::error::Result;
use crate::pipeline::Report;
use crate::pipeline::context::Context;
use crate::pipeline::open_job::OpenJob;
use crate::pipeline::prepare::PreparedJob;
use crate::plan::facts::SniffedFormats;
use crate::plan::job::Job;
use crate::plan::requirements::Requirements;
use crate::plan::spec::Spec;
use crate::plan::strategy::Strategy;

pub fn run_task(job: Job, task: &mut Task) -> Result<Report> {
    // The options have been checked as those of the whole job.
    let specify = |job: &Job, sniffed: &SniffedFormats| {
        let mut spec = Spec::unchecked(job, sniffed)?;
        spec.cluster_task = Some(task.number);
        spec.policy.intersects = task.intersects;
        for (_, side) in &mut spec.sides {
            *side = task.side;
        }
        Ok(spec)
    };
    let adapt = |requirements: &mut Requirements| {
        requirements.strategy = match task.stage.step {
            Step::SendIds | Step::WriteIds => Strategy::IdSet,
            _ => Strategy::GroupBy { has_table: false },
        };
        requirements.sides = task.intersects + usize::from(task.has_excepts);
        requirements.messages = task.stage.messages;
        requirements.input_bytes = None;
    };
    let mut prepared = PreparedJob::adapted(job, specify, adapt)?;
    // What is known of the whole file says little about a piece.
    prepared.plan.facts.plain_bytes = None;
    prepared.plan.facts.plain_inputs.clear();

    let job = OpenJob::new(prepared)?;
    let pool = job.buffer_pool()?;
    let processed = job.process(&pool, |job| {
        run_step(task, job)?;
        Ok("one task of many")
    })?;
    processed.commit(|| Ok(()))
}

fn run_step(task: &mut Task, job: &Context) -> Result<()> {
    if let Some(piece) = task.piece {
        let source = file_of(job).source;
        source.open_first(|_| false, job.progress)?;
        source.narrow(piece.bytes.clone(), piece.line.max(1));
    }
    let is_narrow = job.inputs.decoding.key_kind.has_32_bit_ids();
    match task.stage.step {
        Step::Sample => task.sample(job),
        Step::SendIds if is_narrow => id_steps::send::<u32>(task, job),
        Step::SendIds => id_steps::send::<u64>(task, job),
        Step::WriteIds if is_narrow => id_steps::write::<u32>(task, job),
        Step::WriteIds => id_steps::write::<u64>(task, job),
        Step::SendKeys => record_steps::send_keys(task, job),
        Step::Reduce => record_steps::reduce(task, job),
        Step::WritePiece | Step::SendRecords => record_steps::select(task, job),
        Step::WriteSorted => record_steps::write_sorted(task, job),
    }
}
