//! A job's pieces, and which tasks there are.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::cut::cut;
use super::piece::{Piece, version_of};
use super::run::run_task;
use super::sample::Sample;
use super::shuffle::{Inbox, Outbox};
use super::stage::{Stage, Step};
use super::task::Task;
use crate::engine::group::Side;
use crate::error::{Error, Result, display_path, usage};
use crate::format::{Dialect, Format, JsonLayout};
use crate::io::input::{Head, Input};
use crate::io::output::Output;
use crate::memory::{KIB, Size};
use crate::pipeline::Report;
use crate::pipeline::input::{Schema, SchemaCheck, with_source};
use crate::pipeline::prepare::PreparedJob;
use crate::plan::Plan;
use crate::plan::facts::SniffedFormats;
use crate::plan::job::Job;
use crate::plan::options::Keyless;
use crate::plan::spec::Spec;
use crate::plan::strategy::Strategy;

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The most messages between two stages. A scheduler keeps a note of each.
const MAX_MESSAGES: usize = 10_000_000;

/// The plan of a [`Job`] for many machines that all see its files. The parts that its last tasks
/// write are, in order, byte for byte the job's output.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Split {
    /// Those of the inputs come first.
    pieces: Vec<Piece>,
    main_pieces: usize,
    parts: usize,
    is_id_set: bool,
    is_sorted: bool,
    /// The least key of each part but the first, as far as that tells them apart.
    splitters: Vec<Vec<u8>>,
}

fn files<'j, 'a>(job: &'j Job<'a>) -> impl Iterator<Item = &'j Input<'a>> {
    job.inputs.iter().chain(&job.except).chain(&job.intersect)
}

fn check_can_be_shared(job: &Job, spec: &Spec) -> Result<()> {
    let is_whole = |format| matches!(format, Format::Npy | Format::Roaring | Format::Roaring64);
    usage(
        if spec.readings().any(|reading| is_whole(reading.format)) || is_whole(spec.output.format) {
            "npy and Roaring files cannot be cut into parts; convert to or from raw integers on one machine"
        } else if spec.format.holds_ids()
            && spec
                .inputs
                .iter()
                .any(|(reading, _)| reading.format != spec.format)
        {
            "on many machines, all inputs must be of one format"
        } else if !spec.format.holds_ids()
            && (spec.output.format != spec.format || job.options.union_columns)
        {
            "converting tables or JSON, and union_columns, work on one machine only"
        } else if spec.keeps_null_lines {
            "on many machines, the lines of IDs that null names must be dropped; say keyless='drop'"
        } else {
            return Ok(());
        },
    )
}

/// Refuses a file whose records no task could find or write by itself.
fn check_can_be_cut(dialect: &Dialect, name: &str, schema: Option<&Schema>) -> Result<()> {
    match dialect {
        Dialect::Json(json) if json.layout != JsonLayout::Lines => usage(format!(
            "{name} is one JSON array or has values on several lines, so it cannot be cut into parts; convert it to .jsonl on one machine"
        )),
        Dialect::Table(table)
            if !table.is_empty()
                && schema.is_some_and(|schema| table.row_writer(schema.syntax, None).is_some()) =>
        {
            usage(format!(
                "{name} has another order of columns, separator or quoting than the first input, and rows are rewritten on one machine only; if they are alike, say how with quote and escape"
            ))
        }
        _ => Ok(()),
    }
}

/// The same job on the same paths, with no other outputs.
fn copy_of(job: &Job) -> Job<'static> {
    let paths = |inputs: &[Input]| {
        inputs
            .iter()
            .filter_map(Input::path)
            .map(|path| Input::Path(path.into()))
            .collect::<Vec<_>>()
    };
    let mut copy = Job::new(
        paths(&job.inputs),
        job.output
            .path()
            .map_or(Output::Discard, |path| Output::Path(path.into())),
    );
    (copy.except, copy.intersect) = (paths(&job.except), paths(&job.intersect));
    (copy.options, copy.progress) = (job.options.clone(), job.progress.clone());
    copy
}

impl Split {
    /// Refuses what cannot be shared out. `workers` is how many tasks can run at once.
    pub fn new(job: &Job, workers: usize) -> Result<Self> {
        if job.can_remember()
            || job.dropped.is_some()
            || job.rejects.is_some()
            || job.stats.is_some()
        {
            return usage(
                "seen, bloom, append_to, dropped, rejects and stats work on one machine only",
            );
        }
        let versions: Vec<_> = files(job).map(version_of).collect::<Result<_>>()?;
        let specify = |copy: &Job, sniffed: &SniffedFormats| {
            let spec = Spec::of(copy, sniffed)?;
            check_can_be_shared(copy, &spec)?;
            Ok(spec)
        };
        let Plan {
            spec,
            strategy,
            memory: plan,
            ..
        } = PreparedJob::adapted(copy_of(job), specify, |_| ())?.plan;
        let (total, mem, workers) = (
            versions.iter().map(|[len, _]| len).sum::<u64>(),
            plan.cap as u64,
            workers.max(1),
        );
        // A part spills a few times its memory at most, and a message is small beside that memory.
        let mut parts = (2 * workers).max(total.div_ceil(8 * mem) as usize);
        // If the input is in order already, all of a piece goes into one message.
        let (spread, mut archived) = (
            if spec.is_sorted {
                4
            } else {
                parts.min(16) as u64
            },
            0,
        );
        let piece_len = total
            .div_ceil(2 * workers as u64)
            .clamp(64 * KIB as u64, mem / 64 * spread);
        let (schema_check, mut pieces, mut main_pieces, mut columns) =
            (SchemaCheck::default(), Vec::new(), 0, None);
        for (file, ((input, reading), version)) in
            files(job).zip(spec.readings()).zip(versions).enumerate()
        {
            let is_main = file < job.inputs.len();
            // Each task infers its own file's dialect, so none is preferred here.
            let open = |head: &Head| match is_main {
                true => Ok(schema_check
                    .open_input(file, head, &spec, None)?
                    .map(|(preamble, _)| preamble)),
                false => schema_check.open_side(file - spec.inputs.len(), head, &spec),
            };
            let path = input.path().unwrap_or(Path::new(""));
            let cuts = with_source(path, reading, &open, &plan, &job.progress, |source| {
                check_can_be_cut(
                    source.framing(0),
                    source.name(0),
                    schema_check.schema.get().filter(|_| is_main),
                )?;
                if let Dialect::Table(table) = source.framing(0)
                    && is_main
                    && job.options.count
                    && !table.is_empty()
                    && *columns.get_or_insert(table.columns) != table.columns
                {
                    return usage(
                        "on many machines, tables with counts must have the same number of columns",
                    );
                }
                cut(source, input, reading, piece_len, job)
            })?;
            if cuts.is_empty() {
                // An archive may hold ten times its size, and in order may fill its parts by itself.
                archived = 10 * version[0] + if spec.is_sorted { archived } else { 0 };
                parts = parts.max((16 * archived / mem) as usize);
                pieces.push(Piece {
                    file,
                    bytes: 0..0,
                    line: 0,
                    is_first: true,
                    version,
                });
            }
            pieces.extend(cuts.windows(2).enumerate().map(|(index, ends)| Piece {
                file,
                bytes: ends[0].0..ends[1].0,
                line: ends[0].1,
                is_first: index == 0,
                version,
            }));
            main_pieces = if is_main { pieces.len() } else { main_pieces };
        }
        // The first piece writes the header, so it must be of the first table that has one.
        let rowless = pieces
            .iter()
            .take_while(|piece| {
                schema_check
                    .schema
                    .get()
                    .is_some_and(|schema| piece.file < schema.input)
            })
            .count();
        pieces.drain(..rowless);
        if pieces.len() * parts > MAX_MESSAGES {
            let needed = mem as f64 * ((pieces.len() * parts) as f64 / MAX_MESSAGES as f64).sqrt();
            let what = format!(
                "sending {} pieces to {parts} parts, unless they are fewer files or workers,",
                pieces.len()
            );
            return Err(Error::Memory {
                what: what.into(),
                needed: needed as u64,
            });
        }
        Ok(Self {
            pieces,
            main_pieces: main_pieces - rowless,
            parts,
            is_id_set: strategy == Strategy::IdSet,
            is_sorted: spec.is_sorted,
            splitters: Vec::new(),
        })
    }

    /// The tasks whose one message each must be given to [`learn`](Self::learn) before any other runs.
    pub fn sampling(&self) -> Stage {
        Stage {
            step: Step::Sample,
            tasks: if self.is_sorted { self.main_pieces } else { 0 },
            messages: 1,
        }
    }

    /// Chooses where sorted parts start, so that each gets as many different keys.
    pub fn learn(&mut self, samples: &mut Inbox) -> Result<()> {
        let mut all = Sample::new(self.parts);
        for message in samples {
            all.absorb((*message?).as_ref());
        }
        self.splitters = all.into_splitters(self.parts);
        Ok(())
    }

    /// In the order in which they run.
    pub fn stages(&self) -> Vec<Stage> {
        let (pieces, main_pieces, parts) = (self.pieces.len(), self.main_pieces, self.parts);
        let stage = |step, tasks, messages| Stage {
            step,
            tasks,
            messages,
        };
        let mut stages = vec![
            stage(Step::SendKeys, pieces, parts),
            stage(Step::Reduce, parts, main_pieces),
        ];
        match (self.is_id_set, self.is_sorted) {
            (true, _) => {
                stages = vec![
                    stage(Step::SendIds, pieces, parts),
                    stage(Step::WriteIds, parts, 0),
                ]
            }
            (_, true) => stages.extend([
                stage(Step::SendRecords, main_pieces, parts),
                stage(Step::WriteSorted, parts, 0),
            ]),
            (_, false) => stages.push(stage(Step::WritePiece, main_pieces, 0)),
        }
        stages
    }

    /// Does one task, on one thread and within the job's `mem`, of which a quarter is left for the
    /// messages in hand. `job` is the one that was split, with this task's part for its output.
    ///
    /// A task that is run again sends the same. The first stage's reports count the records that
    /// are read, and the last's those that are written.
    pub fn run(
        &self,
        mut job: Job,
        stage: Stage,
        number: usize,
        inbox: &mut Inbox,
        outbox: &mut Outbox,
    ) -> Result<Report> {
        let has_piece = !matches!(
            stage.step,
            Step::WriteIds | Step::Reduce | Step::WriteSorted
        );
        let (piece, leading) = (
            &self.pieces[if has_piece { number } else { 0 }],
            self.pieces[0].file,
        );
        let (mains, excepts, intersects) =
            (job.inputs.len(), job.except.len(), job.intersect.len());
        let paths: Vec<_> = files(&job)
            .map(|input| input.path().unwrap_or(Path::new("")).to_owned())
            .collect();
        let file = || vec![Input::Path(paths[piece.file].clone())];
        if version_of(&file()[0])? != piece.version {
            return Err(Error::malformed(
                display_path(&paths[piece.file]),
                "it has changed since the job began, or is another file on this machine",
            ));
        }
        job.options.output_format = Some(job.output_format()).filter(|format| format.holds_ids());
        let side = match piece.file.checked_sub(mains) {
            None => Side::Main,
            Some(number) => number
                .checked_sub(excepts)
                .map_or(Side::Except, Side::Intersect),
        };
        (job.inputs, job.except, job.intersect) = match side {
            Side::Main => (file(), Vec::new(), Vec::new()),
            _ => (
                vec![Input::Path(paths[leading].clone())],
                file(),
                Vec::new(),
            ),
        };
        let options = &mut job.options;
        (options.mem, options.threads) = (
            Size(options.mem.0 / 4 * 3).max(Size::MIN_CAP),
            1.try_into().ok(),
        );
        if !piece.is_first {
            options.keyless = options.keyless.or(Some(Keyless::Keep));
        }
        if stage.messages > 0 {
            job.output = Output::Discard;
        }
        let piece = has_piece.then_some(piece);
        let mut task = Task {
            pieces: self.pieces.len(),
            parts: self.parts,
            splitters: &self.splitters,
            stage,
            number,
            piece,
            side,
            has_excepts: excepts > 0,
            intersects,
            inbox,
            outbox,
        };
        run_task(job, &mut task).map_err(|error| match (error, piece) {
            (
                Error::Input {
                    kind,
                    place,
                    problem,
                },
                Some(piece),
            ) if piece.line == 0 && !piece.is_first => kind.at(
                format!("{place} (lines count from byte {})", piece.bytes.start),
                problem,
            ),
            (error, _) => error,
        })
    }

    /// For [`from_bytes`](Self::from_bytes) of the same version, on another machine.
    pub fn to_bytes(&self) -> Vec<u8> {
        serde_json::to_vec(&(VERSION, self)).expect("a plan has only numbers and lists")
    }

    /// Refuses the plan of another version, whose messages may differ too.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        match serde_json::from_slice::<(String, Self)>(bytes) {
            Ok((version, split)) if version == VERSION => Ok(split),
            _ => usage("the machines have different versions of extdedup; install the same on all"),
        }
    }
}
