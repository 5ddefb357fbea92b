//! The records that a job would write, were it not for a store: their keys go to be sorted and
//! looked up, and their chunks are logged for the pass that writes those that pass.

use parking_lot::Mutex;

use super::Context;
use super::delivery::{Screen, Screener};
use super::field_check::FieldCheck;
use crate::engine::sort::{SortEntry, SortWriter};
use crate::error::Result;
use crate::exec::{Sequencer, Worker};
use crate::format::{BatchBuilder, FieldReader, KeyKind};
use crate::io::input::{Chunk, ReplayLog};
use crate::key::is_keyless;
use crate::spill::SpillQueue;
use crate::state::seen::{self, Masks, StoreLimits, Tag};

/// What sets the keys of repeated records apart for the sorter: a zero byte and the position.
const POSITION_SUFFIX: usize = 9;

pub struct Nominees<'n, 'j, 'a> {
    pub job: &'j Context<'j, 'a>,
    pub log: ReplayLog<'j>,
    /// The tags of keyless records, which no store has.
    pub keyless: Mutex<SpillQueue<'j>>,
    pub masks: &'n Masks,
    pub limits: StoreLimits,
    /// That the field whose changes count is there.
    pub field_check: Option<&'n Mutex<FieldCheck>>,
}

impl Screen for Nominees<'_, '_, '_> {
    fn screener<'w>(
        &'w self,
        gate: &'w Sequencer,
        worker: &'w Worker,
    ) -> Result<Box<dyn Screener + 'w>> {
        let contents = self
            .job
            .spec
            .watched
            .as_ref()
            .map(|_| FieldReader::new(self.job.plan.decoder))
            .transpose()?;
        Ok(Box::new(Nominator {
            nominees: self,
            gate,
            worker,
            contents,
            stored: Vec::new(),
            spare: Vec::new(),
        }))
    }

    fn sorted_form(&self, key: &[u8]) -> Option<Vec<u8>> {
        if self.job.spec.flattening.has_fields && is_keyless(key) {
            return None;
        }
        let mut stored = Vec::new();
        self.push_stored(&key[..key.len().min(200)], &mut Vec::new(), &mut stored);
        Some(stored)
    }
}

impl Nominees<'_, '_, '_> {
    /// Appends the store's form of one of the job's keys.
    #[inline(always)]
    fn push_stored(&self, key: &[u8], spare: &mut Vec<u8>, stored: &mut Vec<u8>) {
        match &self.job.key_kind {
            KeyKind::Ids { domain, .. } => stored.extend(seen::id_key(domain.value_of_bytes(key))),
            KeyKind::Text(_) => {
                seen::push_stored(self.job.spec.flattening.text(key, spare), stored)
            }
        }
    }

    /// A sorted entry's key, its content's digest, and its position and count.
    #[inline(always)]
    pub fn unpack<'e>(&self, entry: &SortEntry<'e>) -> (&'e [u8], u64, Tag) {
        let word = |at: usize| {
            entry
                .record
                .get(at..at + 8)
                .map_or(0, bytemuck::pod_read_unaligned)
        };
        let suffix = if self.job.spec.takes_every_record {
            POSITION_SUFFIX
        } else {
            0
        };
        (
            &entry.key[..entry.key.len() - suffix],
            word(8),
            [word(0), entry.count],
        )
    }
}

/// One worker's way of adding to the [`Nominees`].
struct Nominator<'w, 'n, 'j, 'a> {
    nominees: &'w Nominees<'n, 'j, 'a>,
    gate: &'w Sequencer,
    worker: &'w Worker<'w>,
    contents: Option<FieldReader>,
    stored: Vec<u8>,
    spare: Vec<u8>,
}

impl Screener for Nominator<'_, '_, '_, '_> {
    fn screen(
        &mut self,
        batch: &BatchBuilder,
        chunk: &Chunk,
        counts: &mut [u64],
        inlet: Option<&mut SortWriter>,
    ) -> Result<bool> {
        let Self {
            nominees,
            gate,
            worker,
            contents,
            stored,
            spare,
        } = self;
        let (job, inlet, counts) = (nominees.job, inlet.expect("nominees are sorted"), &*counts);
        let (name, checksum) = (
            job.main.source.name(chunk.place.input),
            ReplayLog::checksum(chunk),
        );
        let watched = job.watched[chunk.place.input].get();
        let fields = contents
            .as_mut()
            .zip(watched)
            .map(|(reader, dialect)| reader.read(dialect, chunk, name))
            .transpose()?;
        gate.pass(worker, || {
            if let (Some(check), Some(fields), Some(dialect), Some(names)) =
                (&nominees.field_check, fields, watched, &job.spec.watched)
            {
                check.lock().see(name, chunk, fields, dialect, names)?;
            }
            nominees.log.add(chunk, checksum)
        })?;
        let (keys, texts) = (
            batch.keys(&chunk.bytes),
            fields.map(|fields| fields.keys(&chunk.bytes)),
        );
        for (index, (key, &count)) in keys
            .iter()
            .zip(counts)
            .enumerate()
            .filter(|(_, (_, count))| **count > 0)
        {
            let (key, position) = (key.unwrap_or_default(), chunk.place.position + index as u64);
            if job.spec.flattening.has_fields && is_keyless(key) {
                nominees
                    .keyless
                    .lock()
                    .append(&[bytemuck::bytes_of(&[position, count])])?;
                continue;
            }
            nominees.limits.check_key(key.len(), || {
                format!("{}: a key", job.place_of(batch, chunk, index))
            })?;
            stored.clear();
            nominees.push_stored(key, spare, stored);
            if job.spec.takes_every_record {
                stored.push(0);
                stored.extend(position.to_be_bytes());
            }
            let digest =
                texts.map(|texts| nominees.masks.digest(texts.get(index).unwrap_or_default()));
            let record = [position, digest.unwrap_or(0)];
            inlet.push(
                stored,
                &bytemuck::bytes_of(&record)[..if digest.is_some() { 16 } else { 8 }],
                count,
            )?;
        }
        if chunk.is_long() {
            contents.iter_mut().for_each(FieldReader::release);
        }
        Ok(false)
    }
}
