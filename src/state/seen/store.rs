//! A folder or a Redis set behind one protocol: sift, settle, and then commit or release.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::folder::{Finder, Folder, Snapshot};
use super::keys::Batch;
pub(super) use super::limits::StoreLimits;
use super::merging::{Cleanup, choose, merge};
use super::pending::{Held, PendingKeys, by_listing, for_each_batch};
use super::probe::{ProbeRequest, SegmentProbe};
use super::redis::RedisSet;
use super::rule::{Action, Rule};
use super::segment::{Packer, PendingSegment, Segment, Writer};
use crate::error::{Error, Result, display_path, usage};
use crate::exec::{Phase, Progress};
use crate::key::Scheme;
use crate::state::redis::Address;

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Read,
    Write,
    Create,
}

pub(super) enum Backend {
    Folder(Box<Folder>),
    Redis(Box<RedisSet>),
    /// A folder that is not there, for a dry run.
    Absent,
}

pub struct SeenStore {
    pub(super) backend: Backend,
    pub name: String,
    /// This run made it.
    pub is_new: bool,
    /// Redis does not tell an empty set from a key that is misspelt.
    pub is_empty_set: bool,
    pub limits: StoreLimits,
    /// How this run makes keys, once that is known.
    pub(super) scheme: Option<Scheme>,
    temp_dir: PathBuf,
}

/// Keys that have passed against the store as it was.
pub struct Probed {
    rule: Rule,
    snapshot: Snapshot,
    draft: PendingSegment,
    /// A folder lists the draft as a claim even if it is small enough for the journal.
    must_list: bool,
}

impl Probed {
    /// For one of many batches that are to be committed in one step.
    pub(super) fn always_listed(self) -> Self {
        Self {
            must_list: self.draft.segment.listing.entries > 0,
            ..self
        }
    }
}

impl SeenStore {
    /// Refuses a store whose keys were made in another way than `scheme`.
    pub fn open(
        location: &Path,
        access: Access,
        scheme: Option<Scheme>,
        limits: StoreLimits,
        temp_dir: PathBuf,
    ) -> Result<Self> {
        let mut is_empty_set = false;
        let (backend, is_new) = match Address::parse(location)? {
            Some(address) => {
                let mut set = RedisSet::open(address)?;
                is_empty_set = set.len()? == 0;
                (
                    Backend::Redis(set.into()),
                    is_empty_set && access == Access::Create,
                )
            }
            None => Folder::open(location, access, scheme, limits)?
                .map_or((Backend::Absent, false), |(folder, is_new)| {
                    (Backend::Folder(folder.into()), is_new)
                }),
        };
        let mut store = Self {
            backend,
            name: display_path(location),
            is_new,
            is_empty_set,
            limits,
            scheme: None,
            temp_dir,
        };
        scheme
            .into_iter()
            .try_for_each(|scheme| store.agree(scheme, access != Access::Read))?;
        Ok(store)
    }

    /// Refuses a folder that is not there.
    pub fn existing(self) -> Result<Self> {
        if let Backend::Absent = self.backend {
            let absent = std::io::Error::new(
                std::io::ErrorKind::NotFound,
                "there is none; a run with --seen makes one",
            );
            return Err(Error::io("open the store", &self.name, absent));
        }
        Ok(self)
    }

    /// What a folder has recorded, or else what this run has used.
    pub(super) fn recorded_scheme(&mut self) -> Result<Option<Scheme>> {
        let Backend::Folder(folder) = &mut self.backend else {
            return Ok(self.scheme);
        };
        if folder.scheme().is_none() {
            folder.catch_up()?;
        }
        Ok(folder.scheme())
    }

    pub(super) fn agree(&mut self, scheme: Scheme, will_write: bool) -> Result<()> {
        if let Backend::Folder(folder) = &mut self.backend {
            if will_write && folder.scheme().is_none() {
                folder.propose(scheme)?;
            }
            folder
                .scheme()
                .into_iter()
                .try_for_each(|recorded| scheme.check(recorded, &self.name))?;
        }
        self.scheme = Some(scheme);
        Ok(())
    }

    fn holds_ids(&self) -> bool {
        self.scheme.is_some_and(Scheme::holds_ids)
    }

    /// Sets `passed` for each key of a small batch of sorted, distinct keys.
    pub(super) fn apply(
        &mut self,
        batch: &Batch,
        rule: &Rule,
        passed: &mut Vec<bool>,
    ) -> Result<()> {
        match &mut self.backend {
            Backend::Folder(folder) => folder.apply(batch, rule, passed),
            Backend::Redis(set) => {
                set.apply(batch, rule.act, self.scheme.unwrap_or_default(), passed)
            }
            Backend::Absent => unreachable!("a dry run's questions are answered by sifting"),
        }
    }

    /// Has `feed` put sorted keys through a probe. [`settle`](Self::settle) comes next.
    pub fn probe(
        &mut self,
        request: ProbeRequest,
        feed: impl FnOnce(&SegmentProbe) -> Result<()>,
    ) -> Result<Probed> {
        let rule = request.rule;
        let snapshot = match &mut self.backend {
            Backend::Folder(folder) => folder.snapshot(rule.act)?,
            Backend::Absent | Backend::Redis(_) => Snapshot::default(),
        };
        // Redis is only asked when the keys are claimed.
        let known = (!matches!(self.backend, Backend::Redis(_))).then_some(&snapshot);
        let probe = SegmentProbe::new(
            request,
            known,
            self.limits,
            self.holds_ids(),
            self.writer(rule.act),
        )?;
        feed(&probe)?;
        let draft = probe.finish()?;
        Ok(Probed {
            rule,
            snapshot,
            draft,
            must_list: false,
        })
    }

    fn writer(&self, act: Action) -> Writer {
        match &self.backend {
            Backend::Folder(folder) if act.writes() => {
                Writer::new(&folder.path, self.holds_ids(), true)
            }
            _ => Writer::new(&self.temp_dir, self.holds_ids(), false),
        }
    }

    /// Acts on the sifted keys. `lose` is told, in order, the number of each that turns out not to
    /// pass after all, because of another process or because Redis had not been asked.
    pub fn settle(
        &mut self,
        sifted: Probed,
        progress: &Progress,
        lose: &mut dyn FnMut(u64) -> Result<()>,
    ) -> Result<PendingKeys> {
        let Probed {
            rule,
            snapshot,
            draft,
            must_list,
        } = sifted;
        let (listing, writer) = (draft.segment.listing, self.writer(rule.act));
        let is_claimed = rule.act == Action::Claim && listing.entries > 0;
        let keys = match &mut self.backend {
            Backend::Absent => Held::Draft(draft),
            Backend::Folder(_) if !rule.act.writes() => Held::Draft(draft),
            Backend::Folder(folder)
                if must_list || !Batch::is_small(listing.entries, listing.key_bytes) =>
            {
                if !is_claimed {
                    folder.overlay(&draft)?;
                    return Ok(PendingKeys {
                        keys: Held::Draft(draft),
                        is_claimed,
                    });
                }
                let (mut finder, id) = (Finder::new(self.limits.thread_cache_bytes())?, listing.id);
                let claim = || {
                    let Some(news) = folder.claim(&draft, snapshot)? else {
                        return Ok(draft);
                    };
                    let narrowed = refilter(
                        &draft.segment,
                        writer,
                        rule,
                        progress,
                        lose,
                        |batch, passed| {
                            let is_running = |owner| Ok(news.owners.contains(owner));
                            finder.judge(&news.view, batch, &rule, None, is_running, passed)
                        },
                    )?;
                    if narrowed.segment.listing.entries == listing.entries {
                        return Ok(draft);
                    }
                    folder.replace_claims(&[id], &narrowed).map(|()| narrowed)
                };
                Held::Listed(claim().inspect_err(|_| folder.abandon_claims())?)
            }
            _ => {
                drop(snapshot);
                let apply =
                    |batch: &Batch, passed: &mut Vec<bool>| self.apply(batch, &rule, passed);
                match refilter(&draft.segment, writer, rule, progress, lose, apply) {
                    Ok(passed) => Held::Draft(passed),
                    Err(error) => {
                        self.abandon_claims();
                        return Err(error);
                    }
                }
            }
        };
        Ok(PendingKeys { keys, is_claimed })
    }

    /// Remembers the keys that were claimed. If that fails, they are all new again.
    pub fn commit(&mut self, claims: &[PendingKeys]) -> Result<()> {
        let mut committed_batches = 0;
        let outcome = self.try_commit(claims, &mut committed_batches);
        if outcome.is_err() {
            self.forget_batches(claims, committed_batches);
            let _ = self.release(claims);
        }
        outcome
    }

    /// Claims that a folder lists are committed last and in one step, and others batch by batch.
    fn try_commit(&mut self, claims: &[PendingKeys], committed_batches: &mut u64) -> Result<()> {
        let (rule, mut passed) = (Rule::new(Action::Remember, None), Vec::new());
        let mut remember = |store: &mut Self, claim: &PendingKeys| {
            claim.for_each_batch(|batch| {
                store.apply(batch, &rule, &mut passed)?;
                *committed_batches += 1;
                Ok(())
            })
        };
        let (unlisted, listed) = by_listing(claims);
        unlisted
            .into_iter()
            .try_for_each(|claim| remember(self, claim))?;
        let ids: Vec<_> = listed
            .iter()
            .filter_map(|claim| claim.listed_id())
            .collect();
        if let Backend::Folder(folder) = &mut self.backend
            && !ids.is_empty()
            && !folder.commit(&ids)?
        {
            listed
                .into_iter()
                .try_for_each(|claim| remember(self, claim))?;
        }
        Ok(())
    }

    /// Undoes the first `count` batches of a commit, as far as the store still works.
    fn forget_batches(&mut self, claims: &[PendingKeys], mut count: u64) {
        let (rule, mut passed) = (Rule::new(Action::Forget, None), Vec::new());
        let (unlisted, listed) = by_listing(claims);
        for claim in unlisted.into_iter().chain(listed) {
            let forgotten = claim.for_each_batch(|batch| {
                count = count.checked_sub(1).ok_or(Error::Cancelled)?;
                self.apply(batch, &rule, &mut passed)
            });
            if forgotten.is_err() {
                break;
            }
        }
    }

    /// Makes the claimed keys new again, even if it fails.
    pub fn release(&mut self, claims: &[PendingKeys]) -> Result<()> {
        let (rule, mut passed) = (Rule::new(Action::Release, None), Vec::new());
        let release = |claim: &PendingKeys| match (claim.listed_id(), &mut self.backend) {
            (Some(id), Backend::Folder(folder)) => folder.release(id),
            _ => claim.for_each_batch(|batch| self.apply(batch, &rule, &mut passed)),
        };
        let released = claims
            .iter()
            .filter(|claim| claim.is_claimed)
            .try_for_each(release);
        released.inspect_err(|_| self.abandon_claims())
    }

    /// Lets every claim of this handle lapse. Those that are still wanted can be committed all the
    /// same, but meanwhile another process may take their keys too.
    fn abandon_claims(&mut self) {
        match &mut self.backend {
            Backend::Folder(folder) => folder.abandon_claims(),
            Backend::Redis(set) => set.abandon_claims(),
            Backend::Absent => {}
        }
    }

    /// Merges large claims whose turn has come, so that a growing list of them stays short.
    pub(super) fn merge_claims(
        &mut self,
        claims: &mut Vec<PendingKeys>,
        progress: &Progress,
    ) -> Result<()> {
        let is_folder = matches!(self.backend, Backend::Folder(_));
        loop {
            let segments: Vec<_> = claims
                .iter()
                .map(|claim| {
                    claim
                        .segment()
                        .filter(|_| claim.listed_id().is_some() == is_folder)
                })
                .collect();
            let listings: Vec<_> = segments
                .iter()
                .map(|segment| segment.map(|segment| segment.listing).unwrap_or_default())
                .collect();
            let Some(run) = choose(&listings, |index| segments[index].is_some()) else {
                return Ok(());
            };
            let parts: Vec<_> = segments[run.clone()].iter().flatten().copied().collect();
            let merged = merge(
                &parts,
                &Cleanup::default(),
                self.limits,
                self.writer(Action::Claim),
                progress,
            )?;
            let keys = match &mut self.backend {
                Backend::Folder(folder) => {
                    let ids: Vec<_> = parts.iter().map(|part| part.listing.id).collect();
                    folder
                        .replace_claims(&ids, &merged)
                        .inspect_err(|_| folder.abandon_claims())?;
                    Held::Listed(merged)
                }
                _ => Held::Draft(merged),
            };
            claims.splice(
                run,
                [PendingKeys {
                    keys,
                    is_claimed: true,
                }],
            );
        }
    }

    /// Forgets the keys that are older than `age`, frees their room, and counts them.
    pub(super) fn prune(&mut self, age: Duration, progress: &Progress) -> Result<u64> {
        match &mut self.backend {
            Backend::Folder(folder) => {
                folder.prune(Rule::new(Action::AskKnown, Some(age)), progress)
            }
            _ => usage(
                "a Redis set does not know when its keys were added, so only a folder can be pruned",
            ),
        }
    }

    /// Does the upkeep that is due. Nothing is lost if it fails.
    pub fn compact(&mut self, progress: &Progress) -> Result<()> {
        if let Backend::Folder(folder) = &mut self.backend {
            folder.compact(progress)
        } else {
            Ok(())
        }
    }

    pub fn sync(&mut self) -> Result<()> {
        if let Backend::Folder(folder) = &mut self.backend {
            folder.sync()
        } else {
            Ok(())
        }
    }
}

/// Drafts those keys of `segment` that `judge` passes.
fn refilter(
    segment: &Segment,
    mut writer: Writer,
    rule: Rule,
    progress: &Progress,
    lose: &mut dyn FnMut(u64) -> Result<()>,
    mut judge: impl FnMut(&Batch, &mut Vec<bool>) -> Result<()>,
) -> Result<PendingSegment> {
    let (mut packer, mut passed, mut numbers) = (Packer::new(segment.holds_ids)?, Vec::new(), 0..);
    progress.begin(Phase::Recall, Some(segment.listing.entries));
    for_each_batch(segment, |batch| {
        progress.check().and_then(|()| judge(batch, &mut passed))?;
        progress.advance(batch.len() as u64, batch.bytes() as u64);
        for (((key, digest), &passed), number) in batch.iter().zip(&passed).zip(&mut numbers) {
            if passed {
                packer.push(key, rule.outcome(digest), |parcel| writer.put(parcel))
            } else {
                lose(number)
            }?;
        }
        Ok(())
    })?;
    packer.flush(|parcel| writer.put(parcel))?;
    writer.finish()
}
