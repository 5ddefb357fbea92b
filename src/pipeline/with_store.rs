//! A job's rounds with a seen store.
//!
//! The ordinary selection nominates records, the store says which of their keys pass, and only
//! those records are written.

use std::path::Path;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::field_check::FieldCheck;
use super::nominees::Nominees;
use super::pass::Pass;
use super::{Context, by_key};
use crate::engine::RecordMemoryPlan;
use crate::engine::group::GroupBy;
use crate::engine::ids::IdSet;
use crate::engine::selection::SelectionBuilder;
use crate::engine::sort::{Sorted, Sorter};
use crate::error::{Error, Result};
use crate::exec::{Phase, Progress};
use crate::format::{Domain, IdWriter};
use crate::io::input::ReplayLog;
use crate::io::output::OrderedWriter;
use crate::key::IntKey;
use crate::memory::Block;
use crate::plan::memory::MemoryPlan;
use crate::plan::options::{Options, Recall};
use crate::plan::spec::Spec;
use crate::spill::SpillQueue;
use crate::state::seen::{self, Access, Action, Masks, PendingKeys, Probed, Rule, SeenStore, Tag};

pub struct WithStore {
    store: SeenStore,
    act: Action,
    ttl: Option<Duration>,
    masks: Masks,
    field_check: Option<Mutex<FieldCheck>>,
    /// The keys whose records are on their way out.
    pending: Option<PendingKeys>,
}

impl WithStore {
    pub fn open(
        location: &Path,
        options: &Options,
        masks: Masks,
        spec: &Spec,
        plan: &MemoryPlan,
        temp_dir: &Path,
        progress: &Progress,
    ) -> Result<Self> {
        let (act, access) = match options.recall {
            Recall::New => (Action::Claim, Access::Create),
            Recall::Add => (Action::Remember, Access::Create),
            Recall::Forget => (Action::Forget, Access::Write),
            Recall::DryRun | Recall::Unknown => (Action::AskNew, Access::Read),
            Recall::Known => (Action::AskKnown, Access::Read),
        };
        let store = SeenStore::open(
            location,
            access,
            Some(spec.scheme),
            plan.store_limits(),
            temp_dir.into(),
        )?;
        let store = if options.recall == Recall::DryRun {
            store
        } else {
            store.existing()?
        };
        if store.is_new {
            progress.notice(format!("making a new store in {}", store.name));
        }
        if access != Access::Create && store.is_empty_set {
            progress.notice(format!("{} has no keys", store.name));
        }
        Ok(Self {
            store,
            act,
            ttl: options.ttl,
            masks,
            field_check: options
                .keyless
                .is_none()
                .then(|| Mutex::new(FieldCheck::for_inputs())),
            pending: None,
        })
    }

    /// Call once the records are safely out.
    pub fn commit(&mut self) -> Result<()> {
        self.store.commit(self.pending.take().as_slice())
    }

    /// The records are out and remembered, so to fail now would have a caller throw them away.
    pub fn compact(&mut self, progress: &Progress) -> Result<()> {
        match self.store.compact(progress) {
            Err(Error::Cancelled) => return Err(Error::Cancelled),
            Err(error) => progress.notice(format!(
                "the store has all its keys, but could not be compacted: {error}"
            )),
            Ok(()) => {}
        }
        Ok(())
    }

    pub fn sync(&mut self) -> Result<()> {
        self.store.sync()
    }

    /// Writes the IDs of `set` that pass.
    pub fn write_ids<K: IntKey>(
        &mut self,
        job: &Context,
        set: IdSet<K>,
        domain: &Domain,
        writer: &IdWriter,
    ) -> Result<()> {
        let sifted = self.store.sift(
            Rule::new(self.act, self.ttl),
            0,
            true,
            &mut |_| Ok(()),
            |sieve, sink| {
                let sift = |keys: &[K], out: &mut OrderedWriter| {
                    let mut sifter = sieve.sifter(out.worker());
                    for &key in keys {
                        sifter.push(&seen::id_key(domain.value_of(key.into())), 0, None, out)?;
                    }
                    Ok(size_of_val(keys) as u64)
                };
                job.progress.begin(Phase::Recall, Some(set.bytes()));
                set.write(
                    &sift,
                    &|out| sieve.sifter(out.worker()).finish(out),
                    sink,
                    job.progress,
                )
                .map(drop)
            },
        )?;
        let pending = self
            .pending
            .insert(self.store.settle(sifted, job.progress, &mut |_| Ok(()))?);
        job.tally.written.add(pending.len());
        if job.is_discarded {
            return Ok(());
        }
        job.progress.begin(Phase::Write, Some(pending.len()));
        pending.write_ids(
            job.plan.store_limits(),
            &job.outputs.main,
            job.progress,
            |ids, out| {
                let keys: Vec<K> = ids.iter().map(|&id| domain.key_of(id)).collect();
                writer
                    .encode(&keys, out)
                    .map(|bytes| job.progress.advance(keys.len() as u64, bytes))
            },
        )
    }

    /// Returns how it was done, and when reading ended.
    pub fn round<'j, K: IntKey>(
        &mut self,
        job: &'j Context<'j, '_>,
        shape: RecordMemoryPlan,
        pass: &mut Pass<'j, '_>,
        engine: &mut Option<GroupBy<'j>>,
    ) -> Result<(&'static str, Instant)> {
        let Self {
            store,
            act,
            ttl,
            masks,
            field_check,
            pending,
        } = self;
        let (log, keyless) = (
            ReplayLog::new(job.store),
            Mutex::new(SpillQueue::new(job.store)),
        );
        let nominees = Nominees {
            job,
            log,
            keyless,
            masks,
            limits: store.limits,
            field_check: field_check.as_ref(),
        };
        // The store works on long keys in the room that the sorter would have for long records.
        let mut sorter = Some(Sorter::new(
            job.store,
            RecordMemoryPlan {
                late_bytes: 0,
                ..shape
            },
        ));
        let (source, first) = (job.main.source, job.main.source.positions());
        by_key::select::<K>(job, shape, pass, engine, &mut sorter, Some(&nominees))?;
        let (read_at, sorter) = (Instant::now(), sorter.expect("selecting leaves the sorter"));

        let mut tags = SpillQueue::new(job.store);
        let sifted = sift(store, Rule::new(*act, *ttl), &nominees, sorter, &mut tags)?;
        let ballots = SelectionBuilder::for_shape(
            job.store,
            first..source.positions(),
            shape,
            job.spec.selection.counts,
        );
        let (mut voter, mut tags, mut passed) = (ballots.voter(), Tags::new(tags), 0);
        let mut vote = |[position, count]: Tag| {
            passed += 1;
            voter.keep(position, count)
        };
        *pending = Some(store.settle(sifted, job.progress, &mut |lost| {
            tags.take_until(lost, &mut vote)?;
            tags.take_until(lost + 1, &mut |_| Ok(()))
        })?);
        tags.take_until(u64::MAX, &mut vote)?;
        let keeps_keyless = matches!(act, Action::Claim | Action::AskNew);
        Tags::new(nominees.keyless.into_inner()).take_until(u64::MAX, &mut |tag| {
            if keeps_keyless { vote(tag) } else { Ok(()) }
        })?;
        voter.finish()?;
        by_key::write_elected::<K>(job, shape, &nominees.log, ballots, passed)?;
        Ok((
            "hash partitions, a sorted join with the store and a further pass",
            read_at,
        ))
    }
}

/// Has the store look the nominees up, and piles up the tags of those that pass.
fn sift(
    store: &mut SeenStore,
    rule: Rule,
    nominees: &Nominees,
    sorter: Sorter,
    tags: &mut SpillQueue,
) -> Result<Probed> {
    let job = nominees.job;
    let mut take_tags = |bytes: &[u8]| {
        bytes
            .chunks(16 * size_of::<Tag>())
            .try_for_each(|some| tags.append(&[some]))
    };
    store.sift(
        rule,
        sorter.longest(),
        false,
        &mut take_tags,
        |sieve, sink| {
            let sift_part = |part: Sorted, out: &mut OrderedWriter| {
                let mut sifter = sieve.sifter(out.worker());
                for entry in part {
                    let (key, digest, tag) = nominees.unpack(&entry);
                    if job.spec.takes_every_record {
                        sifter.allow_going_back(key, out)?;
                    }
                    sifter.push(key, digest, Some(tag), out)?;
                }
                sifter.finish(out)
            };
            job.progress.begin(Phase::Recall, Some(sorter.bytes()));
            sorter.write(
                sieve.threads(),
                job.plan.out_bytes,
                &sift_part,
                sink,
                job.progress,
            )
        },
    )
}

/// Reads a pile of tags.
struct Tags<'s> {
    queue: SpillQueue<'s>,
    /// The block being read, and how much of it has been.
    reading: Option<(Block<'s>, usize)>,
    taken: u64,
}

impl<'s> Tags<'s> {
    fn new(queue: SpillQueue<'s>) -> Self {
        Self {
            queue,
            reading: None,
            taken: 0,
        }
    }

    /// Gives `take` the tags before the one numbered `end`.
    fn take_until(&mut self, end: u64, take: &mut impl FnMut(Tag) -> Result<()>) -> Result<()> {
        while self.taken < end {
            if self
                .reading
                .as_ref()
                .is_none_or(|(block, read)| *read == block.bytes().len())
            {
                self.reading = self.queue.pop()?.map(|block| (block, 0));
            }
            let Some((block, read)) = &mut self.reading else {
                break;
            };
            take(bytemuck::pod_read_unaligned(
                &block.bytes()[*read..][..size_of::<Tag>()],
            ))?;
            (*read, self.taken) = (*read + size_of::<Tag>(), self.taken + 1);
        }
        Ok(())
    }
}
