//! The job that consults a seen store, and has it remember what was written.
//!
//! The ordinary selection nominates records, the store says which of their keys pass, and only
//! those records are written. A live pipe is taken in *rounds*, each of which goes all that way.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::delivery::Delivery;
use super::nominees::Nominees;
use super::options::{Options, Recall};
use super::plan::Plan;
use super::spec::Spec;
use super::{Context, by_key};
use crate::error::{Error, Result};
use crate::format::{Domain, IdWriter};
use crate::ids::IdSet;
use crate::key::IntKey;
use crate::progress::{Phase, Progress};
use crate::records::{Ballots, Verdicts};
use crate::seen::{self, Access, Act, Masks, Pending, Rule, Store, Tag};
use crate::sink::Outbox;
use crate::sort::{Shape, Sorted, Sorter};
use crate::source::Log;
use crate::spill::{Block, Pile};

/// While records keep coming, a round reads for three times as long as the last one took to
/// finish, within these limits, so that a large store is not gone through for every few of them.
const ROUND: std::ops::RangeInclusive<Duration> =
    Duration::from_millis(200)..=Duration::from_secs(60);

pub struct Memory {
    store: Store,
    act: Act,
    ttl: Option<Duration>,
    masks: Arc<Masks>,
    /// The keys whose records are on their way out.
    pending: Option<Pending>,
}

impl Memory {
    pub fn open(
        location: &Path,
        options: &Options,
        spec: &Spec,
        plan: &Plan,
        temp_dir: &Path,
        progress: &Progress,
    ) -> Result<Self> {
        let (act, access) = match options.recall {
            Recall::New => (Act::Claim, Access::Create),
            Recall::Add => (Act::Remember, Access::Create),
            Recall::Forget => (Act::Forget, Access::Write),
            Recall::DryRun | Recall::Unknown => (Act::AskNew, Access::Read),
            Recall::Known => (Act::AskKnown, Access::Read),
        };
        let masks = Masks::new(&options.masks, plan.cap)?.into();
        let store =
            Store::open(location, access, Some(spec.scheme), plan.store_limits(), temp_dir.into())?;
        let store = if options.recall == Recall::DryRun { store } else { store.existing()? };
        if store.is_new {
            progress.notice(format!("making a new store in {}", store.name));
        }
        Ok(Self { store, act, ttl: options.ttl, masks, pending: None })
    }

    /// Call once the records are safely out.
    fn commit(&mut self) -> Result<()> {
        self.pending.take().map_or(Ok(()), |pending| self.store.commit(pending))
    }

    /// The records are out and remembered, so to fail now would have a caller throw them away.
    fn compact(&mut self, progress: &Progress) -> Result<()> {
        match self.store.compact(progress) {
            Err(Error::Cancelled) => return Err(Error::Cancelled),
            Err(error) => progress
                .notice(format!("the store has all its keys, but could not be compacted: {error}")),
            Ok(()) => {}
        }
        Ok(())
    }

    /// Call once the outputs are complete and have their names.
    pub fn finish(mut self, progress: &Progress) -> Result<()> {
        self.commit().and_then(|()| self.store.sync()).inspect_err(|_| {
            if self.act == Act::Claim {
                progress.notice(
                    "the output is complete, but the next run may repeat its records".into(),
                );
            }
        })?;
        self.compact(progress).or(Ok(()))
    }

    /// Writes the IDs of `set` that pass.
    pub fn write_ids<K: IntKey>(
        &mut self,
        job: &Context,
        set: IdSet<K>,
        domain: Domain,
        writer: IdWriter,
    ) -> Result<()> {
        let sifted = self.store.sift(
            Rule::new(self.act, self.ttl),
            0,
            true,
            &mut |_| Ok(()),
            |sieve, sink| {
                let sift = |keys: &[K], out: &mut Outbox| {
                    let mut sifter = sieve.sifter(out.worker());
                    for &key in keys {
                        sifter.push(&seen::id_key(domain.value_of(key.into())), 0, None, out)?;
                    }
                    Ok(size_of_val(keys) as u64)
                };
                job.progress.begin(Phase::Recall, Some(set.bytes()));
                set.write(&sift, &|out| sieve.sifter(out.worker()).finish(out), sink, job.progress)
                    .map(drop)
            },
        )?;
        let pending =
            self.pending.insert(self.store.settle(sifted, job.progress, &mut |_| Ok(()))?);
        job.tally.written.add(pending.len());
        if job.is_discarded {
            return Ok(());
        }
        job.progress.begin(Phase::Write, Some(pending.len()));
        pending.write_ids(job.plan.store_limits(), &job.outputs.main, job.progress, |ids, out| {
            let keys: Vec<K> = ids.iter().map(|&id| domain.key_of(id)).collect();
            writer.encode(&keys, out).map(|bytes| job.progress.advance(keys.len() as u64, bytes))
        })
    }

    /// Writes the records that pass. Returns how that was done, in words.
    pub fn write_records<'j, K: IntKey>(
        &mut self,
        job: &'j Context<'j, '_>,
        shape: Shape,
    ) -> Result<&'static str> {
        let (source, mut pass, mut engine) = (job.main.source, job.pass(job.main), None);
        let field_check = job.keyless.is_none().then(Arc::default);
        source.pause_after(*ROUND.start());
        loop {
            if engine.is_none() && !job.spec.takes_every_record {
                // Only a table knows the side files' keys, and a dry run's, in later rounds.
                engine = Some(by_key::begin::<K>(
                    job,
                    shape,
                    job.plan.has_resident.then_some(shape.lent_bytes),
                )?);
            }
            let nominees = Nominees {
                log: Log::new(job.store),
                keyless: Mutex::new(Pile::new(job.store)),
                masks: self.masks.clone(),
                limits: self.store.limits,
                field_check: field_check.clone(),
                key_kind: job.key_kind,
                flattening: job.spec.flattening,
                has_repeats: job.spec.takes_every_record,
            };
            // The store works on long keys in the room that the sorter would have for long records.
            let mut sorter = Some(Sorter::new(job.store, Shape { late_bytes: 0, ..shape }));
            let first = source.positions();
            engine =
                by_key::select::<K>(job, shape, &mut pass, engine, &mut sorter, Some(&nominees))?;
            let read_at = Instant::now();

            let ballots = Ballots::for_shape(
                job.store,
                first..source.positions(),
                shape,
                job.spec.selection.counts,
            );
            let passed =
                self.elect(job, &nominees, sorter.expect("selecting leaves the sorter"), &ballots)?;
            if job.is_discarded && job.outputs.dropped.is_none() && job.outputs.appended.is_none() {
                job.tally.written.add(passed);
                nominees.log.discard()?;
                ballots.discard()?;
            } else {
                let mut sorter = job.spec.is_sorted.then(|| Sorter::new(job.store, shape));
                by_key::replay::<K>(
                    job,
                    &nominees.log,
                    Verdicts::new(ballots)?,
                    &Delivery::new(job, sorter.as_ref(), None),
                )?;
                by_key::write_sorted(job, sorter.take())?;
            }
            if !source.resume() {
                return Ok("hash partitions, a sorted join with the store and a further pass");
            }
            if self.pending.as_ref().is_some_and(Pending::is_claimed) {
                job.outputs.main.sync_unstaged()?;
            }
            self.commit()?;
            source.pause_after((3 * read_at.elapsed()).clamp(*ROUND.start(), *ROUND.end()));
            self.compact(job.progress)?;
            job.progress.begin(Phase::Read, None);
        }
    }

    /// Has the store judge the nominees, and votes for those that pass. Returns their number.
    fn elect(
        &mut self,
        job: &Context,
        nominees: &Nominees,
        sorter: Sorter,
        ballots: &Ballots,
    ) -> Result<u64> {
        let mut tags = Pile::new(job.store);
        let mut take_tags = |bytes: &[u8]| {
            bytes.chunks(16 * size_of::<Tag>()).try_for_each(|some| tags.append(&[some]))
        };
        let sifted = self.store.sift(
            Rule::new(self.act, self.ttl),
            sorter.longest(),
            false,
            &mut take_tags,
            |sieve, sink| {
                let sift = |part: Sorted, out: &mut Outbox| {
                    let mut sifter = sieve.sifter(out.worker());
                    for entry in part {
                        let (key, digest, tag) = nominees.unpack(&entry);
                        if nominees.has_repeats {
                            sifter.allow_going_back(key, out)?;
                        }
                        sifter.push(key, digest, Some(tag), out)?;
                    }
                    sifter.finish(out)
                };
                job.progress.begin(Phase::Recall, Some(sorter.bytes()));
                sorter.write(sieve.threads(), job.plan.out_bytes, &sift, sink, job.progress)
            },
        )?;

        let (mut voter, mut passed) = (ballots.voter(), 0);
        let mut vote = |[position, count]: Tag| {
            passed += 1;
            voter.keep(position, count)
        };
        let mut tags = Tags::new(tags);
        self.pending = Some(self.store.settle(sifted, job.progress, &mut |lost| {
            tags.take_until(lost, &mut vote)?;
            tags.take_until(lost + 1, &mut |_| Ok(()))
        })?);
        tags.take_until(u64::MAX, &mut vote)?;
        let keeps_keyless = matches!(self.act, Act::Claim | Act::AskNew);
        let mut keyless = Tags::new(nominees.keyless.lock().take());
        keyless.take_until(u64::MAX, &mut |tag| if keeps_keyless { vote(tag) } else { Ok(()) })?;
        voter.finish().map(|()| passed)
    }
}

/// Reads a pile of tags.
struct Tags<'s> {
    pile: Pile<'s>,
    /// The block being read, and how much of it has been.
    reading: Option<(Block<'s>, usize)>,
    taken: u64,
}

impl<'s> Tags<'s> {
    fn new(pile: Pile<'s>) -> Self {
        Self { pile, reading: None, taken: 0 }
    }

    /// Gives `take` the tags before the one numbered `end`.
    fn take_until(&mut self, end: u64, take: &mut impl FnMut(Tag) -> Result<()>) -> Result<()> {
        while self.taken < end {
            if self.reading.as_ref().is_none_or(|(block, read)| *read == block.bytes().len()) {
                self.reading = self.pile.pop()?.map(|block| (block, 0));
            }
            let Some((block, read)) = &mut self.reading else { break };
            take(bytemuck::pod_read_unaligned(&block.bytes()[*read..][..size_of::<Tag>()]))?;
            (*read, self.taken) = (*read + size_of::<Tag>(), self.taken + 1);
        }
        Ok(())
    }
}
