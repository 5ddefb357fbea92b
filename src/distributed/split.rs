//! The plan of a job for many machines: its pieces, its parts and its stages.

use serde::{Deserialize, Serialize};

use super::checks::{check_formats, check_has_one_output};
use super::cut::cut_files;
use super::piece::{FilePiece, FileVersion, path_of};
use super::run::run_task;
use super::sample::DistinctSample;
use super::shuffle::{Inbox, Outbox};
use super::stage::{Stage, Step};
use super::task::Task;
use crate::engine::group::Side;
use crate::error::{InputErrorKind, Result, usage};
use crate::io::input::Input;
use crate::io::output::Output;
use crate::pipeline::Report;
use crate::pipeline::prepare::PreparedJob;
use crate::plan::Plan;
use crate::plan::facts::SniffedFormats;
use crate::plan::job::Job;
use crate::plan::spec::Spec;
use crate::plan::strategy::Strategy;

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The plan of a [`Job`] for many machines that all see its files. The parts that its last tasks
/// write are, in order, byte for byte the job's output.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Split {
    /// The inputs' pieces, and then the side files'.
    pieces: Vec<FilePiece>,
    /// How many of the pieces are of inputs.
    main_pieces: usize,
    parts: usize,
    is_id_set: bool,
    is_sorted: bool,
    /// A prefix of the least key of each part but the first.
    splitters: Vec<Vec<u8>>,
}

impl Split {
    /// Refuses a job that works on one machine only. `workers` is how many tasks can run at once.
    pub fn new(job: &Job, workers: usize) -> Result<Self> {
        check_has_one_output(job)?;
        let versions: Vec<_> = job.files().map(FileVersion::of).collect::<Result<_>>()?;
        let plan = plan_for_one_machine(job)?;
        let (pieces, parts) = cut_files(job, &plan, &versions, workers.max(1))?;
        Ok(Self {
            main_pieces: pieces.partition_point(|piece| piece.file < job.inputs.len()),
            pieces,
            parts,
            is_id_set: plan.strategy == Strategy::IdSet,
            is_sorted: plan.spec.is_sorted,
            splitters: Vec::new(),
        })
    }

    /// The stage that runs first. Each of its tasks sends one message, and all those messages must
    /// be given to [`learn`](Self::learn) before any other task runs.
    pub fn sampling(&self) -> Stage {
        Stage {
            step: Step::Sample,
            tasks: if self.is_sorted { self.main_pieces } else { 0 },
            messages: 1,
        }
    }

    /// Chooses where sorted parts start, so that all get about as many distinct keys.
    pub fn learn(&mut self, samples: &mut Inbox) -> Result<()> {
        let mut all = DistinctSample::new(self.parts);
        for message in samples {
            all.merge((*message?).as_ref());
        }
        self.splitters = all.into_splitters(self.parts);
        Ok(())
    }

    /// The stages after sampling, in the order in which they run.
    pub fn stages(&self) -> Vec<Stage> {
        let stage = |step, tasks, messages| Stage {
            step,
            tasks,
            messages,
        };
        if self.is_id_set {
            return vec![
                stage(Step::SendIds, self.pieces.len(), self.parts),
                stage(Step::WriteIds, self.parts, 0),
            ];
        }
        let mut stages = vec![
            stage(Step::SendKeys, self.pieces.len(), self.parts),
            stage(Step::Reduce, self.parts, self.main_pieces),
        ];
        if self.is_sorted {
            stages.push(stage(Step::SendRecords, self.main_pieces, self.parts));
            stages.push(stage(Step::WriteSorted, self.parts, 0));
        } else {
            stages.push(stage(Step::WritePiece, self.main_pieces, 0));
        }
        stages
    }

    /// Does one task, on one thread and within the job's `mem`, of which a quarter is left for the
    /// messages in memory. `job` is the job that was split, with this task's part as its output.
    ///
    /// A task that is run again sends the same messages. The first stage's reports count the
    /// records read, and the last stage's count the records written.
    pub fn run(
        &self,
        mut job: Job,
        stage: Stage,
        number: usize,
        inbox: &mut Inbox,
        outbox: &mut Outbox,
    ) -> Result<Report> {
        let piece = stage.step.reads_piece().then(|| &self.pieces[number]);
        // A task without a piece opens the first input, to learn the format of the output.
        let opened = piece.unwrap_or(&self.pieces[0]);
        let input = nth_file(&job, opened.file)?;
        if FileVersion::of(&input)? != opened.version {
            let problem = "it has changed since the job began, or is another file on this machine";
            return Err(InputErrorKind::Changed.at(input.to_string(), problem));
        }
        let mut task = Task {
            stage,
            number,
            piece,
            side: side_of(&job, opened.file),
            has_excepts: !job.except.is_empty(),
            intersects: job.intersect.len(),
            pieces: self.pieces.len(),
            parts: self.parts,
            splitters: &self.splitters,
            inbox,
            outbox,
        };

        // The output's format may depend on the name of the first input, which is about to go.
        job.options.output_format = Some(job.output_format()).filter(|format| format.holds_ids());
        if task.side == Side::Main {
            job.inputs = vec![input];
            job.except.clear();
        } else {
            // The first input says how a side file's keys are made. The task knows the real side.
            job.inputs = vec![nth_file(&job, self.pieces[0].file)?];
            job.except = vec![input];
        }
        job.intersect.clear();
        run_task(job, &mut task)
    }

    /// For [`from_bytes`](Self::from_bytes) of the same version, on another machine.
    pub fn to_bytes(&self) -> Vec<u8> {
        serde_json::to_vec(&(VERSION, self)).expect("a plan has only numbers and lists")
    }

    /// Refuses a plan from another version of this crate, whose messages may differ too.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        match serde_json::from_slice::<(String, Self)>(bytes) {
            Ok((version, split)) if version == VERSION => Ok(split),
            _ => usage("the machines have different versions of extdedup; install the same on all"),
        }
    }
}

/// Planning consumes a job, so this plans a copy that has the same paths and options.
fn plan_for_one_machine(job: &Job) -> Result<Plan> {
    let copy_all = |inputs: &[Input]| inputs.iter().map(copy_input).collect::<Result<Vec<_>>>();
    let output = job.output.path().map_or(Output::Discard, Output::from);
    let copy = Job {
        except: copy_all(&job.except)?,
        intersect: copy_all(&job.intersect)?,
        options: job.options.clone(),
        progress: job.progress.clone(),
        ..Job::new(copy_all(&job.inputs)?, output)
    };
    let make_spec = |job: &Job, sniffed: &SniffedFormats| {
        let spec = Spec::of(job, sniffed)?;
        check_formats(job, &spec)?;
        Ok(spec)
    };
    Ok(PreparedJob::adapted(copy, make_spec, |_| ())?.plan)
}

fn copy_input(input: &Input) -> Result<Input<'static>> {
    Ok(Input::Path(path_of(input)?.into()))
}

fn nth_file(job: &Job, file: usize) -> Result<Input<'static>> {
    copy_input(
        job.files()
            .nth(file)
            .expect("the job is the one that was split"),
    )
}

fn side_of(job: &Job, file: usize) -> Side {
    let first_intersect = job.inputs.len() + job.except.len();
    if file < job.inputs.len() {
        Side::Main
    } else if file < first_intersect {
        Side::Except
    } else {
        Side::Intersect(file - first_intersect)
    }
}
