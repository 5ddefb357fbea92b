//! A seen store as a job's [`Lookup`].
//!
//! A round's candidates are sorted, since the store's segments are in key order too. They are
//! probed in that order, and the keys that pass are claimed until the job commits them.

use std::path::Path;
use std::time::Duration;

use parking_lot::Mutex;

use super::access::StoreAccess;
use super::keys::{id_key, push_stored};
use super::limits::StoreLimits;
use super::operation::{Action, Operation};
use super::pending::PendingKeys;
use super::probe::{ProbeRequest, ProbeTag};
use super::store::{ProbedKeys, SeenStore};
use crate::batch::{ByteColumn, Position};
use crate::engine::RecordMemoryPlan;
use crate::engine::ids::IdSet;
use crate::engine::sort::{Reservoir, SortWriter, Sorter};
use crate::error::{Error, Result};
use crate::exec::{Phase, Progress};
use crate::format::KeyKind;
use crate::key::{IntKey, KeyScheme};
use crate::spill::{QueueReader, SpillQueue};
use crate::state::lookup::{
    BulkLookup, Candidate, CandidateWriter, IdContext, Lookup, Recall, Round, RoundContext,
};

/// The sorter needs distinct keys, so a key that may repeat gets a zero byte and its position.
const POSITION_SUFFIX: usize = 9;

/// One key in this many is sampled, to choose the sorter's partitions.
const PREVIEW_STEP: usize = 64;
/// The start of a key is enough to choose its partition.
const PREVIEW_LEN: usize = 200;

pub struct StoreLookup {
    store: SeenStore,
    action: Action,
    ttl: Option<Duration>,
    takes_repeats: bool,
    /// The keys whose records are being written, until the commit.
    pending: Option<PendingKeys>,
}

impl StoreLookup {
    pub fn open(
        location: &Path,
        recall: Recall,
        ttl: Option<Duration>,
        scheme: KeyScheme,
        limits: StoreLimits,
        temp_dir: &Path,
        progress: &Progress,
    ) -> Result<Self> {
        let (action, access) = match recall {
            Recall::New => (Action::Claim, StoreAccess::Create),
            Recall::Add => (Action::Remember, StoreAccess::Create),
            Recall::Forget => (Action::Forget, StoreAccess::Write),
            Recall::DryRun | Recall::Unknown => (Action::AskNew, StoreAccess::Read),
            Recall::Known => (Action::AskKnown, StoreAccess::Read),
        };
        let mut store = SeenStore::open(location, access, Some(scheme), limits, temp_dir.into())?;
        if recall != Recall::DryRun {
            store = store.existing()?;
        }
        if store.is_new {
            progress.notice(format!("making a new store in {}", store.name));
        }
        if access != StoreAccess::Create && store.is_empty_set {
            progress.notice(format!("{} has no keys", store.name));
        }
        Ok(Self {
            store,
            action,
            ttl,
            takes_repeats: recall.takes_repeats(false),
            pending: None,
        })
    }

    fn operation(&self) -> Operation {
        Operation::new(self.action, self.ttl)
    }
}

impl Lookup for StoreLookup {
    fn begin_round<'r>(&'r mut self, context: RoundContext<'r>) -> Result<Round<'r>> {
        // The sorter gets no extra work memory, because the store uses that for long keys.
        let memory = RecordMemoryPlan {
            extra_work_bytes: 0,
            ..context.memory
        };
        Ok(Round::Bulk(Box::new(StoreRound {
            context,
            sorter: Sorter::new(context.pool, memory),
            sample: Mutex::new(Some(Reservoir::new(memory.fan_out)?)),
            limits: self.store.limits,
            takes_repeats: self.takes_repeats,
            lookup: Mutex::new(self),
        })))
    }

    fn write_ids<K: IntKey>(&mut self, set: IdSet<K>, context: IdContext) -> Result<u64> {
        let IdContext {
            progress, domain, ..
        } = context;
        let request = ProbeRequest {
            operation: self.operation(),
            longest_key: 0,
            buffer_bytes: context.out_bytes,
            take_tags: None,
        };
        progress.begin(Phase::Recall, Some(set.bytes()));
        let probed = self.store.probe(request, |probe| {
            set.for_each_partition(progress, &|part, worker| {
                let mut writer = probe.writer(worker);
                part.for_each_batch(|ids| {
                    progress.advance(0, size_of_val(ids) as u64);
                    for &id in ids {
                        writer.push(&id_key(domain.value_of(id.into())), 0, None)?;
                    }
                    Ok(())
                })?;
                writer.finish()
            })
        })?;
        let pending = self.store.apply_probed(probed, progress, &mut |_| Ok(()))?;
        let pending = self.pending.insert(pending);
        if !context.is_discarded {
            progress.begin(Phase::Write, Some(pending.len()));
            pending.write_ids(
                self.store.limits,
                context.output,
                progress,
                |values, out| {
                    let ids: Vec<K> = values.iter().map(|&value| domain.key_of(value)).collect();
                    progress.advance(ids.len() as u64, context.writer.encode(&ids, out)?);
                    Ok(())
                },
            )?;
        }
        Ok(pending.len())
    }

    fn commit(&mut self, _: &Progress) -> Result<()> {
        self.store.commit(self.pending.take().as_slice())
    }

    fn sync(&mut self) -> Result<()> {
        self.store.sync()
    }

    /// The records are already written and remembered. A failure is only a notice, since an error
    /// would make the caller throw the records away.
    fn compact(&mut self, progress: &Progress) -> Result<()> {
        match self.store.compact(progress) {
            Err(Error::Cancelled) => return Err(Error::Cancelled),
            Err(error) => progress.notice(format!(
                "the store has all its keys, but could not be compacted: {}",
                error.message().template()
            )),
            Ok(()) => {}
        }
        Ok(())
    }

    fn method(&self) -> &'static str {
        "hash partitions, a sorted join with the store and a second pass"
    }
}

struct StoreRound<'r> {
    /// Only `look_up_and_apply` uses this. The mutex makes the round `Sync`.
    lookup: Mutex<&'r mut StoreLookup>,
    limits: StoreLimits,
    takes_repeats: bool,
    context: RoundContext<'r>,
    /// Sorts candidates by stored key. The record of each is its position, and then its payload
    /// unless that is 0.
    sorter: Sorter<'r>,
    sample: Mutex<Option<Reservoir>>,
}

impl StoreRound<'_> {
    /// Sets `stored` to the stored form of one of the job's keys.
    #[inline(always)]
    fn stored_form(&self, key: &[u8], spare: &mut Vec<u8>, stored: &mut Vec<u8>) {
        stored.clear();
        match self.context.key_kind {
            KeyKind::Ids { domain, .. } => stored.extend(id_key(domain.value_of_bytes(key))),
            KeyKind::Text(_) => push_stored(self.context.flattening.text(key, spare), stored),
        }
    }
}

impl BulkLookup for StoreRound<'_> {
    fn preview(&self, keys: ByteColumn) {
        let Some(sample) = &mut *self.sample.lock() else {
            return;
        };
        let mut spare = Vec::new();
        let mut stored = Vec::new();
        let keys = (0..keys.len())
            .step_by(PREVIEW_STEP)
            .filter_map(|index| keys.get(index));
        for key in keys.filter(|key| !self.context.flattening.is_keyless(key)) {
            self.stored_form(&key[..key.len().min(PREVIEW_LEN)], &mut spare, &mut stored);
            sample.offer(&stored);
        }
    }

    fn prepare(&mut self, input_bytes: u64) -> Result<()> {
        let Some(sample) = self.sample.get_mut().take() else {
            return Ok(());
        };
        // A thread may fill `fan_out` partitions at once, and the group-by is using half of them.
        let max_parts = self.context.memory.fan_out / 2;
        self.sorter
            .partition_by_sample(sample, input_bytes, max_parts, self.context.progress)
    }

    fn check_key(&self, key: &[u8], locate: &dyn Fn() -> String) -> Result<()> {
        self.limits
            .check_key(self.context.flattening.max_len(key), || {
                format!("{}: a key", locate())
            })
    }

    fn writer(&self) -> Box<dyn CandidateWriter + '_> {
        Box::new(SortingWriter {
            round: self,
            sorter: self.sorter.writer(),
            stored: Vec::new(),
            spare: Vec::new(),
        })
    }

    fn look_up_and_apply(
        self: Box<Self>,
        keep: &mut dyn FnMut(Position, u64) -> Result<()>,
    ) -> Result<()> {
        let Self {
            lookup,
            context,
            sorter,
            ..
        } = *self;
        let lookup = lookup.into_inner();
        let mut tags = SpillQueue::new(context.pool);
        let probed = probe_sorted(lookup, context, sorter, &mut tags)?;

        // Another process may claim a key first. `apply_probed` reports its index.
        let mut tags = QueueReader::new(tags);
        let mut next_index = 0;
        // Keeps the tags before index `rejected`, and skips that one. `u64::MAX` keeps the rest.
        let mut keep_all_before = |rejected: u64| {
            while let Some([position, count]) = tags.read_value::<ProbeTag>()? {
                next_index += 1;
                if next_index > rejected {
                    break;
                }
                keep(position, count)?;
            }
            Ok(())
        };
        lookup.pending = Some(lookup.store.apply_probed(
            probed,
            context.progress,
            &mut keep_all_before,
        )?);
        keep_all_before(u64::MAX)
    }
}

/// Probes the sorted candidates, and appends the position and count of each that passes to `tags`.
fn probe_sorted(
    lookup: &mut StoreLookup,
    context: RoundContext,
    sorter: Sorter,
    tags: &mut SpillQueue,
) -> Result<ProbedKeys> {
    let takes_repeats = lookup.takes_repeats;
    let suffix = if takes_repeats { POSITION_SUFFIX } else { 0 };
    let mut take_tags = |passed: &[ProbeTag]| {
        for chunk in passed.chunks(16) {
            tags.append(&[bytemuck::cast_slice(chunk)])?;
        }
        Ok(())
    };
    let request = ProbeRequest {
        operation: lookup.operation(),
        longest_key: sorter.longest_entry(),
        buffer_bytes: context.out_bytes,
        take_tags: Some(&mut take_tags),
    };
    context.progress.begin(Phase::Recall, Some(sorter.bytes()));
    lookup.store.probe(request, |probe| {
        sorter.for_each_partition(probe.threads(), context.progress, &|part, worker| {
            let mut writer = probe.writer(worker);
            for entry in part {
                let word = |at: usize| {
                    entry
                        .record
                        .get(at..at + 8)
                        .map_or(0, bytemuck::pod_read_unaligned)
                };
                let position = word(0);
                let digest = word(8);
                let key = &entry.key[..entry.key.len() - suffix];
                if takes_repeats {
                    writer.flush_if_out_of_order(key)?;
                }
                writer.push(key, digest, Some([position, entry.count]))?;
            }
            writer.finish()
        })
    })
}

struct SortingWriter<'w, 'r> {
    round: &'w StoreRound<'r>,
    sorter: SortWriter<'w, 'r>,
    stored: Vec<u8>,
    spare: Vec<u8>,
}

impl CandidateWriter for SortingWriter<'_, '_> {
    fn push(&mut self, candidate: Candidate) -> Result<()> {
        self.round
            .stored_form(candidate.key, &mut self.spare, &mut self.stored);
        if self.round.takes_repeats {
            self.stored.push(0);
            self.stored.extend(candidate.position.to_be_bytes());
        }
        let record = [candidate.position, candidate.payload];
        let words = if candidate.payload == 0 {
            &record[..1]
        } else {
            &record[..]
        };
        self.sorter
            .push(&self.stored, bytemuck::cast_slice(words), candidate.count)
    }

    fn finish(self: Box<Self>) -> Result<()> {
        self.sorter.finish()
    }
}
