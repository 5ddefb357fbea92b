//! The job whose result is a sorted set of IDs.

use std::sync::OnceLock;

use parking_lot::Mutex;

use super::Context;
use super::pass::{Inputs, Pass};
use super::sample::sample_files;
use super::with_store::WithStore;
use crate::crew::{self, Turnstile};
use crate::error::Result;
use crate::format::{Decoder, Domain, IdWriter};
use crate::ids::{IdSet, Role, Shape, Writer};
use crate::key::IntKey;
use crate::progress::Phase;
use crate::records::Side;
use crate::sink::Outbox;
use crate::source::Chunk;

/// Returns how the job was done, in words.
pub fn run<'j, K: IntKey>(
    job: &'j Context<'j, '_>,
    shape: Shape,
    (domain, writer): (Domain, IdWriter),
    store: Option<&mut WithStore>,
) -> Result<&'static str> {
    let (selection, sides) = (job.spec.selection, &job.spec.sides);
    let roles = roles(selection.intersects, sides.iter().any(|(_, side)| *side == Side::Except));
    let Some(set) = collect::<K>(job, shape, roles, [Some(job.main), job.sides])? else {
        return Ok("sorted partitions");
    };
    let strategy = if set.has_slices() { "bitmap slices" } else { "sorted partitions" };
    if let Some(store) = store {
        return store.write_ids(job, set, domain, writer).map(|()| strategy);
    }
    write(job, set, writer).map(|()| strategy)
}

pub fn write<K: IntKey>(job: &Context, set: IdSet<K>, writer: IdWriter) -> Result<()> {
    job.progress.begin(Phase::Write, Some(set.bytes()));
    let encode = |keys: &[K], out: &mut Outbox| writer.encode(keys, out);
    set.write(&encode, &|_| Ok(()), &job.outputs.main, job.progress)
        .map(|count| job.tally.written.add(count))
}

/// The IDs of `sources`, unless they have none. With one role, all are in one layer.
pub fn collect<'j, K: IntKey>(
    job: &'j Context<'j, '_>,
    shape: Shape,
    roles: Vec<Role>,
    sources: [Option<Inputs<'j>>; 2],
) -> Result<Option<IdSet<'j, K>>> {
    let set = LazySet { job, shape, roles, set: OnceLock::new(), making: Mutex::new(()) };
    sources.into_iter().flatten().try_for_each(|inputs| read::<K>(&set, &job.pass(inputs)))?;
    Ok(set.set.into_inner())
}

/// Of the layers, in the order of [`layer_of`].
pub fn roles(intersects: usize, has_excepts: bool) -> Vec<Role> {
    let intersects = std::iter::repeat_n(Role::Intersect, intersects);
    [Role::Main].into_iter().chain(intersects).chain(has_excepts.then_some(Role::Except)).collect()
}

/// All files to except share a layer, which is the last.
pub fn layer_of(side: Side, intersects: usize) -> usize {
    match side {
        Side::Main => 0,
        Side::Intersect(number) => 1 + number,
        Side::Except => 1 + intersects,
    }
}

fn read<K: IntKey>(set: &LazySet<K>, pass: &Pass) -> Result<()> {
    let (job, source, gate) = (set.job, pass.inputs.source, Turnstile::default());
    crew::run(set.shape.threads, job.progress, |worker| {
        let (mut chunk, mut decoder) =
            (source.chunk()?, Decoder::<K>::new(job.key_kind, job.plan.decoder)?);
        let mut writing: Option<(usize, Writer<K>)> = None;
        while source.next(worker, &mut chunk)? {
            let ids = pass.decode(worker, &chunk, true, |dialect, purpose, complaints| {
                decoder.ids(dialect, purpose, complaints)
            })?;
            let layer =
                layer_of(pass.side(&chunk), job.spec.selection.intersects).min(set.roles.len() - 1);
            if pass.side(&chunk) == Side::Main {
                job.tally.sound.add(ids.len() as u64);
            }
            if let Some((_, finished)) = writing.take_if(|(open, _)| *open != layer) {
                finished.finish()?;
            }
            if writing.is_none() && !ids.is_empty() {
                writing = Some((layer, set.get(ids, &chunk)?.writer(layer, worker)));
            }
            writing.iter_mut().try_for_each(|(_, writer)| writer.insert(ids))?;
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

/// The set is laid out when the first IDs are there to be looked at.
struct LazySet<'j, 'a, K: IntKey> {
    job: &'j Context<'j, 'a>,
    shape: Shape,
    roles: Vec<Role>,
    set: OnceLock<IdSet<'j, K>>,
    making: Mutex<()>,
}

impl<'j, K: IntKey> LazySet<'j, '_, K> {
    fn get(&self, ids: &[K], chunk: &Chunk) -> Result<&IdSet<'j, K>> {
        let (job, _making) = (self.job, self.making.lock());
        if let Some(set) = self.set.get() {
            return Ok(set);
        }
        let is_everything =
            chunk.place.position == 0 && chunk.place.ends_input && job.spec.readings().count() == 1;
        let bytes = if is_everything { Some(chunk.bytes.len() as u64) } else { job.input_bytes };
        let count = bytes.map(|bytes| bytes / (chunk.bytes.len() / ids.len()).max(1) as u64);
        let mut sample = if size_of::<K>() > 4 { sample_files::<K>(job)? } else { Vec::new() };
        if sample.is_empty() {
            sample.extend(ids.iter().step_by(ids.len().div_ceil(1 << 14)).map(|&id| id.into()));
        }
        let set = IdSet::new(job.store, self.shape, self.roles.clone(), sample, count)?;
        Ok(self.set.get_or_init(|| set))
    }
}
