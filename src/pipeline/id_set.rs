//! The job whose result is sorted IDs: a set, or those with certain counts.

use std::sync::OnceLock;

use parking_lot::Mutex;

use super::Context;
use super::pass::{Inputs, Pass};
use super::rounds::History;
use super::sample::sample_files;
use crate::engine::group::Side;
use crate::engine::ids::{IdCounts, IdMemoryPlan, IdSet, Insert, LayerRole};
use crate::error::Result;
use crate::exec::Phase;
use crate::exec::{self, Sequencer, Worker};
use crate::format::{Decoder, Domain, IdWriter};
use crate::io::input::Chunk;
use crate::io::output::{OrderedOutput, OrderedWriter};
use crate::key::IntKey;
use crate::plan::memory::REJECTS_BUFFER;

/// Returns how the job was done, in words.
pub fn run<'j, K: IntKey>(
    job: &'j Context<'j, '_>,
    shape: IdMemoryPlan,
    (domain, writer): (&Domain, &IdWriter),
    history: Option<&mut History>,
) -> Result<&'static str> {
    if job.spec.counts_ids {
        return count::<K>(job, shape, domain, writer).map(|()| "counts in sorted partitions");
    }
    let (selection, sides) = (job.spec.selection, &job.spec.sides);
    let roles = roles(
        selection.intersects,
        sides.iter().any(|(_, side)| *side == Side::Except),
    );
    let Some(mut set) = collect::<K>(job, shape, roles, [Some(job.main), job.sides])? else {
        return Ok("sorted partitions");
    };
    set.wraps = domain.wraps();
    let strategy = if set.has_slices() {
        "bitmap slices"
    } else {
        "sorted partitions"
    };
    match history {
        Some(History::Store(store)) => store.write_ids(job, set, domain, writer),
        Some(History::Filter(filter)) => filter.write_ids(job, set, writer),
        None => write(job, set, writer),
    }
    .map(|()| strategy)
}

fn count<'j, K: IntKey>(
    job: &'j Context<'j, '_>,
    shape: IdMemoryPlan,
    domain: &Domain,
    writer: &IdWriter,
) -> Result<()> {
    let (counts, selection) = (Lazy::new(), job.spec.selection);
    read::<K>(job, &job.pass(job.main), &|ids, chunk, _, worker| {
        counts
            .get(|| {
                let (sample, count) = forecast(job, ids, chunk, true)?;
                IdCounts::new(job.store, shape, sample, count)
            })?
            .counter(worker)
    })?;
    let Some(counts) = counts.made.into_inner() else {
        return Ok(());
    };
    job.progress.begin(Phase::Write, Some(counts.bytes()));
    let encode = |keys: &[K], counts: &[u64], out: &mut OrderedWriter| {
        if selection.counts {
            writer.encode_counted(keys, counts, out)
        } else {
            writer.encode(keys, out)
        }
    };
    counts
        .write(
            domain.wraps(),
            selection.min_count..=selection.most,
            &encode,
            &job.outputs.main,
            job.progress,
        )
        .map(|count| job.tally.written.add(count))
}

pub fn write<K: IntKey>(job: &Context, set: IdSet<K>, writer: &IdWriter) -> Result<()> {
    job.progress.begin(Phase::Write, Some(set.bytes()));
    let encode = |keys: &[K], out: &mut OrderedWriter| writer.encode(keys, out);
    set.write(&encode, &|_| Ok(()), &job.outputs.main, job.progress)
        .map(|count| job.tally.written.add(count))
}

/// The IDs of `sources`, unless they have none. With one role, all are in one layer.
pub fn collect<'j, K: IntKey>(
    job: &'j Context<'j, '_>,
    shape: IdMemoryPlan,
    roles: Vec<LayerRole>,
    sources: [Option<Inputs<'j>>; 2],
) -> Result<Option<IdSet<'j, K>>> {
    let set = Lazy::new();
    for inputs in sources.into_iter().flatten() {
        read::<K>(job, &job.pass(inputs), &|ids, chunk, side, worker| {
            let set = set.get(|| {
                // Slices cover all 32-bit IDs, wherever those lie.
                let (sample, count) = forecast(job, ids, chunk, size_of::<K>() > 4)?;
                IdSet::new(job.store, shape, roles.clone(), sample, count)
            })?;
            Ok(set.writer(
                layer_of(side, job.spec.selection.intersects).min(roles.len() - 1),
                worker,
            ))
        })?;
    }
    Ok(set.made.into_inner())
}

/// Of the layers, in the order of [`layer_of`].
pub fn roles(intersects: usize, has_excepts: bool) -> Vec<LayerRole> {
    let intersects = std::iter::repeat_n(LayerRole::Intersect, intersects);
    [LayerRole::Main]
        .into_iter()
        .chain(intersects)
        .chain(has_excepts.then_some(LayerRole::Except))
        .collect()
}

/// All files to except share a layer, which is the last.
pub fn layer_of(side: Side, intersects: usize) -> usize {
    match side {
        Side::Main => 0,
        Side::Intersect(number) => 1 + number,
        Side::Except => 1 + intersects,
    }
}

/// Gives a worker its way in for the IDs of one side, once it has a chunk with some.
type Open<'o, K> =
    dyn Fn(&[K], &Chunk, Side, &Worker) -> Result<Box<dyn Insert<K> + 'o>> + Sync + 'o;

fn read<K: IntKey>(job: &Context, pass: &Pass, open: &Open<K>) -> Result<()> {
    let (source, gate) = (pass.inputs.source, Sequencer::default());
    let output = OrderedOutput::new(&job.outputs.main);
    exec::run(job.plan.threads(), job.progress, |worker| {
        let (mut chunk, mut decoder) = (
            source.chunk()?,
            Decoder::<K>::new(&job.key_kind, job.plan.decoder)?,
        );
        let mut buffer = Vec::with_capacity(if job.spec.keeps_null_lines {
            REJECTS_BUFFER
        } else {
            0
        });
        let mut writing: Option<(Side, Box<dyn Insert<K>>)> = None;
        while source.next(worker, &mut chunk)? {
            let (ids, null_lines) =
                pass.decode(worker, &chunk, true, |dialect, purpose, errors| {
                    decoder.ids(dialect, purpose, errors)
                })?;
            let side = pass.side(&chunk);
            if side == Side::Main {
                job.tally.sound.add(ids.len() as u64);
                job.tally_null_lines(null_lines);
            }
            // These sort first, so they need not wait.
            if side == Side::Main && job.spec.keeps_null_lines {
                let mut out = output.writer(worker, &mut buffer);
                null_lines.iter().try_for_each(|&line| {
                    job.write_null_line(line, job.spec.selection.counts, &mut out)
                })?;
                out.end_task()?;
            }
            if let Some((_, finished)) = writing.take_if(|(other, _)| *other != side) {
                finished.finish()?;
            }
            if writing.is_none() && !ids.is_empty() {
                writing = Some((side, open(ids, &chunk, side, worker)?));
            }
            writing
                .iter_mut()
                .try_for_each(|(_, writer)| writer.insert(ids))?;
            if pass.checks_fields() {
                gate.pass(worker, || pass.check_fields(&chunk, decoder.fields_seen()))?;
            }
            if chunk.is_long() {
                decoder.release();
            }
        }
        writing.map_or(Ok(()), |(_, writer)| writer.finish())
    })
}

/// A sample of the job's IDs and a guess at their number, from the first chunk that has any.
fn forecast<K: IntKey>(
    job: &Context,
    ids: &[K],
    chunk: &Chunk,
    looks_further: bool,
) -> Result<(Vec<u64>, Option<u64>)> {
    let is_everything =
        chunk.place.position == 0 && chunk.place.ends_input && job.spec.readings().count() == 1;
    let bytes = if is_everything {
        Some(chunk.bytes.len() as u64)
    } else {
        job.input_bytes
    };
    let count = bytes.map(|bytes| bytes / (chunk.bytes.len() / ids.len()).max(1) as u64);
    let mut sample = if looks_further {
        sample_files::<K>(job)?
    } else {
        Vec::new()
    };
    if sample.is_empty() {
        sample.extend(
            ids.iter()
                .step_by(ids.len().div_ceil(1 << 14))
                .map(|&id| id.into()),
        );
    }
    Ok((sample, count))
}

/// Partitions are laid out when the first IDs are there to be looked at, which may fail.
struct Lazy<T> {
    made: OnceLock<T>,
    making: Mutex<()>,
}

impl<T> Lazy<T> {
    fn new() -> Self {
        Self {
            made: OnceLock::new(),
            making: Mutex::new(()),
        }
    }

    fn get(&self, make: impl FnOnce() -> Result<T>) -> Result<&T> {
        let _making = self.making.lock();
        self.made
            .get()
            .map_or_else(|| make().map(|made| self.made.get_or_init(|| made)), Ok)
    }
}
