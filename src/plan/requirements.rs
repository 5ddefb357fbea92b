//! Everything about a job that decides how much memory its parts need.

use std::num::NonZeroUsize;

use super::facts::FileFacts;
use super::job::Job;
use super::spec::{AppendMode, Spec};
use super::strategy::Strategy;
use crate::error::Result;
use crate::exec;
use crate::format::{Format, ROARING_MEMORY};
use crate::memory::KIB;
use crate::state::redis::is_remote;
use crate::state::seen::Masks;

#[derive(Clone, Debug, Default)]
pub struct Requirements {
    pub strategy: Strategy,
    pub threads: Option<NonZeroUsize>,
    pub store: Option<StoreRequirements>,
    pub filter: Option<FilterRequirements>,
    /// Records, or a store's keys, go through the sorter.
    pub uses_sorter: bool,
    /// For the list of all files, and for what has been read from pipes already.
    pub file_list_bytes: usize,
    /// The length of all inputs together, if they are plain files.
    pub input_bytes: Option<u64>,
    /// How many reader threads need buffers: 0, 1 or 2.
    pub buffered_readers: usize,
    /// For decompressing, on each of those threads.
    pub decoder_bytes: usize,
    /// The name of the file that needs `decoder_bytes`.
    pub largest_decoder: Option<String>,
    /// For compressing and encoding all outputs.
    pub encoder_bytes: usize,
    /// A pipe may turn out to be compressed.
    pub has_unprobed_pipe: bool,
    /// A table's first row may be as long as any record.
    pub has_headerless_table: bool,
    /// How many spools hold output back, for a header that comes first or for a commit.
    pub spools: usize,
    pub holds_ids: bool,
    pub has_text: bool,
    pub has_header: bool,
    /// How many buffers as long as a key are used in building one.
    pub key_buffers: usize,
    /// The most times that one part of a record can occur in its key.
    pub key_copies: usize,
    /// One for each file to intersect, and one for all files to except.
    pub side_layers: usize,
    /// How many messages a task of a cluster sends, each through an open block.
    pub messages: usize,
}

#[derive(Clone, Copy, Debug)]
pub struct FilterRequirements {
    pub is_remote: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct StoreRequirements {
    pub is_remote: bool,
    pub mask_bytes: usize,
}

impl Requirements {
    pub fn of(
        job: &Job,
        spec: &Spec,
        facts: &FileFacts,
        strategy: Strategy,
        masks: &Masks,
    ) -> Result<Self> {
        let cap = job.options.mem.0 as usize;
        let threads = exec::threads(job.options.threads, cap);
        let remote_store = job.seen.as_deref().map(is_remote).transpose()?;
        let remote_filter = job.bloom.as_deref().map(is_remote).transpose()?;
        let reads_tables = reads_any(spec, &[Format::Csv, Format::Tsv]);
        let dropped_spools = job
            .dropped
            .as_ref()
            .map_or(0, |_| spools(spec.dropped.format));
        let key_copies = spec
            .read_options()
            .map(|options| max_overlapping(&options.keys))
            .max();
        Ok(Self {
            strategy,
            threads: job.options.threads,
            store: remote_store.map(|is_remote| StoreRequirements {
                is_remote,
                mask_bytes: masks.memory(threads),
            }),
            filter: remote_filter.map(|is_remote| FilterRequirements { is_remote }),
            uses_sorter: spec.is_sorted || job.seen.is_some(),
            file_list_bytes: job.file_list_bytes() + facts.buffered_bytes,
            input_bytes: facts.plain_bytes,
            buffered_readers: facts.buffered_readers,
            decoder_bytes: facts.decoder_bytes,
            largest_decoder: facts.largest_decoder.clone(),
            encoder_bytes: encoder_bytes(job, spec, cap, threads),
            has_unprobed_pipe: facts.has_unprobed_pipe,
            has_headerless_table: reads_tables && job.options.no_header,
            spools: spools(spec.output.format)
                + dropped_spools
                + usize::from(job.append_to.is_some()),
            holds_ids: spec.format.holds_ids(),
            has_text: spec.read_options().any(|options| options.format.is_text()),
            has_header: reads_tables
                || reads_any(spec, &[Format::Decimal, Format::Ipv4])
                || job.options.records.is_some(),
            key_buffers: key_buffers(spec),
            key_copies: key_copies.unwrap_or(0),
            side_layers: spec.side_files.len().min(job.intersect.len() + 1),
            messages: 0,
        })
    }
}

fn reads_any(spec: &Spec, formats: &[Format]) -> bool {
    spec.read_options()
        .any(|options| formats.contains(&options.format))
}

fn encoder_bytes(job: &Job, spec: &Spec, cap: usize, threads: usize) -> usize {
    let compressions = job.outputs().filter_map(|output| output.compression());
    let compressors: usize = compressions
        .map(|compression| compression.encoder_plan(cap, threads).memory)
        .sum();
    match spec.output.format {
        Format::Roaring | Format::Roaring64 => compressors + ROARING_MEMORY + 256 * KIB,
        _ => compressors,
    }
}

fn spools(format: Format) -> usize {
    match format {
        Format::Npy | Format::Roaring => 1,
        Format::Roaring64 => 2,
        _ => 0,
    }
}

fn key_buffers(spec: &Spec) -> usize {
    let has_json = reads_any(spec, &[Format::Json, Format::Jsonl]);
    let has_mixed_kinds = spec.read_options().any(|options| {
        options.format.holds_ids() != spec.format.holds_ids() || !options.keys.is_empty()
    });
    let builds_keys = spec.rules.rewrites()
        || has_json
        || reads_any(spec, &[Format::Csv, Format::Tsv])
        || has_mixed_kinds;
    let converts = spec.output.is_explicit || spec.dropped.is_explicit;
    let may_rewrite_rows = spec.format.is_table()
        && (spec.inputs.len() > 1 || converts || spec.append_mode == Some(AppendMode::Records));
    let uses = [
        builds_keys,
        spec.rules.needs_spare(),
        has_json,
        may_rewrite_rows,
        spec.changed_field.is_some(),
    ];
    uses.into_iter().filter(|&is_used| is_used).count()
}

/// The most `keys` that name the same value or a value around it, as `a.b` and `a` do.
fn max_overlapping(keys: &[String]) -> usize {
    let contains = |outer: &String, key: &String| {
        key.strip_prefix(outer.as_str())
            .is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    };
    keys.iter()
        .map(|key| keys.iter().filter(|outer| contains(outer, key)).count())
        .max()
        .unwrap_or(0)
}
