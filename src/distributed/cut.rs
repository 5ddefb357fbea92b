//! Cuts a job's files into pieces, and chooses the number of parts.

use super::boundaries::{Boundary, find_boundaries};
use super::checks::check_can_be_cut;
use super::piece::{FilePiece, FileVersion, path_of};
use crate::error::{Error, Result, usage};
use crate::format::{Dialect, ReadOptions};
use crate::io::input::{Input, InputHead};
use crate::memory::KIB;
use crate::pipeline::input::{SchemaCheck, with_source};
use crate::plan::Plan;
use crate::plan::job::Job;

/// The most messages between two stages. A scheduler needs memory for each.
const MAX_MESSAGES: usize = 10_000_000;

/// A compressed file is assumed to hold up to this many times its length.
const COMPRESSION_RATIO: u64 = 10;

/// Returns the pieces, of which the inputs' come first, and the number of parts.
pub fn cut_files(
    job: &Job,
    plan: &Plan,
    versions: &[FileVersion],
    workers: usize,
) -> Result<(Vec<FilePiece>, usize)> {
    let cap = plan.spec.cap;
    let total_bytes: u64 = versions.iter().map(|version| version.len).sum();
    // Two tasks for each worker, and more if a part would be over eight times its memory.
    let min_parts = (2 * workers).max(total_bytes.div_ceil(8 * cap) as usize);
    // A message must be small beside the cap. If the input is sorted already, all of a piece goes
    // into one message; hashing spreads it over all the parts.
    let spread = if plan.spec.is_sorted {
        4
    } else {
        min_parts.min(16) as u64
    };
    let piece_len = total_bytes
        .div_ceil(2 * workers as u64)
        .clamp(64 * KIB as u64, cap / 64 * spread);

    let mut cutter = FileCutter {
        job,
        plan,
        piece_len,
        schema_check: SchemaCheck::default(),
        columns: None,
    };
    let mut pieces = Vec::new();
    let files = job.files().zip(plan.spec.read_options());
    for (file, (input, options)) in files.enumerate() {
        let boundaries = cutter.boundaries(file, input, options)?;
        pieces.extend(pieces_between(&boundaries, file, versions[file]));
    }
    let parts = min_parts.max(parts_for_uncut_files(&pieces, plan));

    // The first piece writes the header, so earlier inputs without rows are left out.
    if let Some(schema) = cutter.schema_check.schema.get() {
        pieces.retain(|piece| piece.file >= schema.input);
    }
    check_message_count(pieces.len(), parts, cap)?;
    Ok((pieces, parts))
}

struct FileCutter<'j, 'a> {
    job: &'j Job<'a>,
    plan: &'j Plan,
    piece_len: u64,
    schema_check: SchemaCheck,
    /// The number of columns of the first table, in a job that writes counts.
    columns: Option<usize>,
}

impl FileCutter<'_, '_> {
    /// Opens and checks file number `file`, and finds where to cut it.
    fn boundaries(
        &mut self,
        file: usize,
        input: &Input,
        options: &ReadOptions,
    ) -> Result<Vec<Boundary>> {
        let Plan { spec, memory, .. } = self.plan;
        let progress = &self.job.progress;
        let schema_check = &self.schema_check;
        let is_main = file < spec.inputs.len();
        let open = |head: &InputHead| {
            if is_main {
                // Each task infers its own file's syntax, so none is preferred here either.
                let opened = schema_check.open_input(file, head, spec, None)?;
                Ok(opened.map(|opened| opened.preamble))
            } else {
                schema_check.open_side_file(file - spec.inputs.len(), head, spec)
            }
        };
        let path = path_of(input)?;
        with_source(path, options, &open, memory, progress, |source| {
            let dialect = source.framing(0);
            let schema = schema_check.schema.get().filter(|_| is_main);
            check_can_be_cut(dialect, source.name(0), schema)?;
            if let Dialect::Table(table) = dialect
                && is_main
                && spec.policy.has_counts
                && !table.is_empty()
                && *self.columns.get_or_insert(table.columns) != table.columns
            {
                return usage(
                    "on many machines, tables with counts must have the same number of columns",
                );
            }
            find_boundaries(source, path, options, self.piece_len, progress)
        })
    }
}

/// Without boundaries, the whole file is one piece.
fn pieces_between(boundaries: &[Boundary], file: usize, version: FileVersion) -> Vec<FilePiece> {
    if boundaries.is_empty() {
        return vec![FilePiece {
            file,
            bytes: 0..0,
            line: None,
            is_first: true,
            version,
        }];
    }
    let pairs = boundaries.windows(2).enumerate();
    pairs
        .map(|(index, pair)| FilePiece {
            file,
            bytes: pair[0].offset..pair[1].offset,
            line: pair[0].line,
            is_first: index == 0,
            version,
        })
        .collect()
}

/// Enough parts to keep the messages of compressed files, which cannot be cut, small.
fn parts_for_uncut_files(pieces: &[FilePiece], plan: &Plan) -> usize {
    let uncut = pieces.iter().filter(|piece| piece.is_uncut());
    let lens = uncut.map(|piece| COMPRESSION_RATIO * piece.version.len);
    // If the files are sorted already, each sends to only its own share of the parts.
    let bytes = if plan.spec.is_sorted {
        lens.sum()
    } else {
        lens.max().unwrap_or(0)
    };
    (16 * bytes / plan.spec.cap) as usize
}

fn check_message_count(pieces: usize, parts: usize, cap: u64) -> Result<()> {
    let messages = pieces * parts;
    if messages <= MAX_MESSAGES {
        return Ok(());
    }
    // Both the pieces and the parts get fewer in proportion to the cap.
    let needed = cap as f64 * (messages as f64 / MAX_MESSAGES as f64).sqrt();
    let what = format!(
        "sending {pieces} pieces to {parts} parts, unless they are fewer files or workers,"
    );
    Err(Error::Memory {
        what: what.into(),
        needed: needed as u64,
    })
}
