//! A look at a job's files before it starts: that they can be read, and what they will need.

use std::path::PathBuf;

use super::Job;
use super::identify::Files;
use crate::error::{Result, display_path, usage};
use crate::format::{Format, ROARING_MEMORY, ReadOptions};
use crate::io::input::{Input, InputProbe, Origin};
use crate::io::output::{Output, is_written_directly};
use crate::memory::KIB;
use crate::plan::memory::{
    EngineKind, FilterRequirements, Requirements, StoreRequirements, id_window_bytes,
};
use crate::plan::options::{Options, Recall};
use crate::plan::spec::{Appends, Spec};
use crate::state::redis::is_remote;
use crate::state::seen::Masks;

pub struct Survey {
    pub needs: Requirements,
    /// Of all files as they are stored, unless one is a pipe.
    pub stored_bytes: Option<u64>,
    /// The main inputs that are plain files of the first one's format, and their lengths.
    pub plain_files: Vec<(PathBuf, u64)>,
    /// Records from a pipe go out as they arrive.
    pub is_live: bool,
    /// For a live pipe whose records could be expected to.
    pub idle_notice: Option<&'static str>,
    /// Compiled here, since only that shows their size.
    pub masks: Masks,
}

pub fn origin<'a>(
    input: Input<'a>,
    probe: InputProbe,
    reading: &ReadOptions,
    reads_ahead: bool,
) -> Origin<'a> {
    Origin {
        input,
        probe,
        text: reading.text(),
        transform: reading.transform(),
        reads_ahead,
        idle_notice: None,
    }
}

/// Waits for the first bytes of a pipe that is the first input. Later pipes may have none until
/// that one has been read.
pub fn survey(job: &mut Job, files: &mut Files, spec: &Spec) -> Result<Survey> {
    let cap = job.options.mem.0 as usize;
    let mut list = job.append_to.as_ref().map(|path| Input::Path(path.clone()));
    let main_count = job.inputs.len();
    let inputs = job
        .inputs
        .iter_mut()
        .chain(&mut list)
        .chain(&mut job.except)
        .chain(&mut job.intersect);
    let probes = files
        .inputs
        .iter_mut()
        .chain(&mut files.sides)
        .map(|file| &mut file.probe);

    let (mut stored_bytes, mut is_all_plain, mut has_pipe) = (Some(0), true, false);
    let (mut hungriest_archive, mut has_unseen_pipe, mut taken_bytes) = (None, false, 0);
    let (mut plain_files, mut decoder_bytes, mut streams) = (Vec::new(), 0, [false; 2]);
    for (index, ((input, probe), reading)) in inputs.zip(probes).zip(spec.readings()).enumerate() {
        let (len, is_main) = (probe.len, index < main_count);
        let is_list = index == main_count && spec.appends.is_some();
        let is_absent = is_list && len == Some(0);
        if (index == 0 || len.is_some()) && !is_absent {
            probe.look(input, reading.text(), &job.progress)?;
        } else if reading.text().is_some() && !is_absent {
            has_unseen_pipe = true;
        }
        if let Some(path) = input
            .path()
            .filter(|_| is_list && probe.compression.is_some())
        {
            return usage(format!(
                "cannot append to {}: it is compressed; name a plain file",
                display_path(path)
            ));
        }
        let transform = reading.transform().map(|_| ROARING_MEMORY);
        let is_plain = len.is_some() && probe.compression.is_none() && transform.is_none();
        stored_bytes = stored_bytes.zip(len).map(|(total, len)| total + len);
        is_all_plain &= is_plain;
        has_pipe |= is_main && len.is_none();
        taken_bytes += probe.taken_bytes();
        let decoder = probe.decoder_bytes + transform.unwrap_or(0);
        if decoder > decoder_bytes {
            (decoder_bytes, hungriest_archive) = (decoder, Some(input.to_string()));
        }
        // Any text may turn out to be UTF-16.
        streams[usize::from(is_main)] |= !is_plain || reading.text().is_some() || len == Some(0);
        if let Some((path, len)) = input
            .path()
            .zip(len)
            .filter(|_| is_main && is_plain && reading.format == spec.format)
        {
            plain_files.push((path.into(), len));
        }
    }

    let threads = crate::exec::threads(job.options.threads, cap);
    let masks = Masks::new(&job.options.masks, cap)?;
    let outputs = [
        Some(&job.output),
        job.dropped.as_ref(),
        job.rejects.as_ref(),
        job.stats.as_ref(),
    ];
    let encoders: usize = outputs
        .into_iter()
        .filter_map(|output| Some(output?.compression()?.packing(cap, threads).memory))
        .sum();
    let bodies = |format| match format {
        Format::Npy | Format::Roaring => 1,
        Format::Roaring64 => 2,
        _ => 0,
    };
    let has = |formats: &[Format]| {
        spec.readings()
            .any(|reading| formats.contains(&reading.format))
    };
    let (has_json, has_table) = (
        has(&[Format::Json, Format::Jsonl]),
        has(&[Format::Csv, Format::Tsv]),
    );
    let has_mixed_kinds = spec.readings().any(|reading| {
        reading.format.holds_ids() != spec.format.holds_ids() || !reading.keys.is_empty()
    });
    let builds_keys = spec.rules.rewrites() || has_json || has_table || has_mixed_kinds;
    let is_bitmap = matches!(spec.output.format, Format::Roaring | Format::Roaring64);
    let is_prompt = match &job.output {
        Output::Discard => job.can_remember(),
        Output::Path(path) | Output::NewFile(path) if !is_written_directly(path) => false,
        // Keys are remembered round by round, so their records must not wait in an encoder.
        output => {
            !job.can_remember()
                || (output.compression().is_none() && spec.output.format != Format::Npy)
        }
    };
    let is_live = has_pipe && is_prompt && spec.selection.can_stream() && !spec.is_sorted;
    let has_reader = is_prompt && !matches!(job.output, Output::Discard);
    let idle_notice = (has_reader && !is_live).then_some(match spec.selection.can_stream() {
        true => "sorted output starts when the input ends; --order input writes records as they come",
        false => "the output starts when the input ends, since -c, -d, --singletons and --keep last need all of it",
    });
    let converts = [spec.output, spec.dropped]
        .iter()
        .any(|written| written.is_named);
    let may_rewrite_rows = spec.format.is_table()
        && (spec.inputs.len() > 1 || converts || spec.appends == Some(Appends::Records));
    let needs = Requirements {
        threads: job.options.threads,
        messages: 0,
        filter: job
            .bloom
            .as_deref()
            .map(is_remote)
            .transpose()?
            .map(|is_remote| FilterRequirements { is_remote }),
        store: job
            .seen
            .as_deref()
            .map(is_remote)
            .transpose()?
            .map(|is_remote| StoreRequirements {
                is_remote,
                mask_bytes: masks.memory(threads),
            }),
        list_bytes: job.list_bytes() + taken_bytes,
        input_bytes: stored_bytes.filter(|_| is_all_plain),
        streams: streams.into_iter().filter(|&streams| streams).count(),
        decoder_bytes,
        has_unseen_pipe,
        has_headerless_table: has_table && job.options.no_header,
        hungriest_archive,
        encoder_bytes: encoders
            + if is_bitmap {
                ROARING_MEMORY + 256 * KIB
            } else {
                0
            },
        deferred_bodies: bodies(spec.output.format)
            + job
                .dropped
                .as_ref()
                .map_or(0, |_| bodies(spec.dropped.format))
            + usize::from(job.append_to.is_some()),
        holds_ids: spec.format.holds_ids(),
        has_text: spec.readings().any(|reading| reading.format.is_text()),
        has_header: has_table
            || has(&[Format::Decimal, Format::Ipv4])
            || job.options.records.is_some(),
        key_buffers: usize::from(builds_keys)
            + usize::from(spec.rules.needs_spare())
            + usize::from(has_json)
            + usize::from(may_rewrite_rows)
            + usize::from(spec.watched.is_some()),
        key_copies: spec
            .readings()
            .map(|reading| most_overlapping(&reading.keys))
            .max()
            .unwrap_or(0),
        sides: spec.sides.len().min(job.intersect.len() + 1),
        engine: if (spec.is_id_set && suits_id_set(job, cap)) || spec.counts_ids {
            EngineKind::IdSet
        } else if job.has_history() {
            // Only a table knows the side files' keys, and a dry run's, in later rounds.
            let outlives_rounds = !spec.sides.is_empty() || job.options.recall == Recall::DryRun;
            let may_stream =
                job.bloom.is_some() && spec.selection.can_stream() && !spec.takes_every_record;
            EngineKind::Records {
                streams: if is_live { outlives_rounds } else { may_stream },
                is_sorted: spec.is_sorted || job.seen.is_some(),
            }
        } else {
            EngineKind::Records {
                streams: spec.selection.can_stream(),
                is_sorted: spec.is_sorted,
            }
        },
    };
    Ok(Survey {
        needs,
        stored_bytes,
        plain_files,
        is_live,
        idle_notice,
        masks,
    })
}

/// A set of IDs cannot be replayed, so a filter must answer at once, from memory.
fn suits_id_set(job: &Job, cap: usize) -> bool {
    let Options { recall, funnel, .. } = job.options;
    let fits = |filter: &PathBuf| {
        filter
            .metadata()
            .is_ok_and(|file| file.len() <= id_window_bytes(cap) as u64)
    };
    job.bloom.as_ref().is_none_or(|filter| {
        matches!(recall, Recall::New | Recall::DryRun) && funnel.is_none() && fits(filter)
    })
}

/// How many of `keys` can lead into one another, as `a` and `a.b` do.
fn most_overlapping(keys: &[String]) -> usize {
    let contains = |outer: &String, key: &String| {
        key.strip_prefix(outer.as_str())
            .is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    };
    keys.iter()
        .map(|key| keys.iter().filter(|outer| contains(outer, key)).count())
        .max()
        .unwrap_or(0)
}
