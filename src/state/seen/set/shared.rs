//! What a set's clones share, and how a call's keys reach the store.

use std::path::Path;
use std::time::Duration;

use super::SeenOptions;
use crate::engine::sort::parts_of;
use crate::error::{Error, Result, usage};
use crate::exec;
use crate::exec::Progress;

use crate::key::{Key, KeyRules, Name, Scheme, Spelling};
use crate::memory::Budget;
use crate::state::redis;
use crate::state::seen::content::Masks;
use crate::state::seen::keys::{Batch, id_key, push_stored};
use crate::state::seen::pending::PendingKeys;
use crate::state::seen::probe::{ProbeRequest, Tag};
use crate::state::seen::rule::{Action, Rule};
use crate::state::seen::store::{Access, Backend, Probed, SeenStore, StoreLimits};
use crate::sys::{self};

pub struct Shared {
    pub store: SeenStore,
    options: SeenOptions,
    masks: Masks,
    /// What the keys' options are, unless a folder is to say.
    scheme: Option<Scheme>,
    /// Is reused by each call with a single key.
    single: Batch,
    spare: [Vec<u8>; 2],
    passed: Vec<bool>,
    /// From a compaction that no call had asked for, to be told at the next flush.
    upkeep_failure: Option<Error>,
    progress: Progress,
    process: u32,
}

impl Shared {
    pub fn open(store: &Path, options: SeenOptions) -> Result<Self> {
        let SeenOptions {
            ignore_case,
            trim,
            url,
            ..
        } = options;
        let mut budget = Budget::new(options.mem)?;
        let (cap, threads) = (budget.cap(), exec::threads(options.threads, budget.cap()));
        let (masks, is_remote) = (Masks::new(&options.masks, cap)?, redis::is_remote(store)?);
        if is_remote && (options.ttl.is_some() || !options.masks.is_empty()) {
            return usage(
                "a Redis set keeps only digests of keys, so a ttl and masks need a folder",
            );
        }
        budget.reserve(StoreLimits::new(cap, threads, 0).memory(is_remote) + cap / 8);
        budget.reserve(masks.memory(1));
        let limits = StoreLimits::new(cap, threads, budget.left() / 3);
        let scheme = Scheme::new(
            Spelling::Text,
            KeyRules {
                ignore_case,
                trim,
                url,
                ..KeyRules::default()
            },
        );
        let scheme = scheme.rewrites().then_some(scheme);
        let access = if options.read_only {
            Access::Read
        } else {
            Access::Create
        };
        let temp_dir = sys::default_temp_dir();
        let store = SeenStore::open(store, access, scheme, limits, temp_dir)?.existing()?;
        Ok(Self {
            store,
            options,
            masks,
            scheme,
            single: Batch::default(),
            spare: Default::default(),
            passed: Vec::new(),
            upkeep_failure: None,
            progress: Progress::default(),
            process: std::process::id(),
        })
    }

    fn check_allowed(&self, act: Action) -> Result<()> {
        if act.writes() && self.options.read_only {
            return usage(format!("{} was opened read-only", self.store.name));
        }
        Ok(())
    }

    /// Upkeep comes first, so that a kill during it cannot part a change from its answer.
    fn begin(&mut self, act: Action) -> Rule {
        self.compact();
        Rule::new(act, self.options.ttl)
    }

    pub fn prune(&mut self, age: Duration) -> Result<u64> {
        self.check_allowed(Action::Forget)?;
        let count = self.store.prune(age, &self.progress)?;
        self.store.sync()?;
        Ok(count)
    }

    fn compact(&mut self) {
        if let Err(error) = self.store.compact(&self.progress) {
            self.upkeep_failure = Some(error);
        }
    }

    pub fn flush(&mut self) -> Result<()> {
        self.store.sync()?;
        self.compact();
        self.upkeep_failure.take().map_or(Ok(()), Err)
    }

    /// The scheme for a call whose first key is `first`.
    fn scheme_for(&mut self, first: Key, act: Action) -> Result<Scheme> {
        let is_id = matches!(first.name, Name::Id(_));
        let scheme = match self.store.backend {
            // To Redis an ID is its digits.
            Backend::Redis(_) => self.scheme.unwrap_or_default(),
            _ => self
                .store
                .recorded_scheme()?
                .or(self.scheme)
                .unwrap_or(Scheme {
                    spelling: if is_id {
                        Spelling::Decimal
                    } else {
                        Spelling::Text
                    },
                    ..Scheme::default()
                }),
        };
        self.store
            .agree(scheme, act.writes() && act != Action::Forget)
            .map(|()| scheme)
    }

    fn push(&mut self, key: Key, scheme: Scheme, batch: &mut Batch) -> Result<()> {
        let is_remote = matches!(self.store.backend, Backend::Redis(_));
        if is_remote && key.content.is_some() {
            return usage(
                "a Redis set keeps only digests of keys, so noticing changes needs a folder",
            );
        }
        let (digest, mut digits) = (
            key.content.map_or(0, |content| self.masks.digest(content)),
            itoa::Buffer::new(),
        );
        let mut text = match (key.name, scheme.holds_ids()) {
            (Name::Id(id), true) => {
                batch.push(&id_key(id), digest);
                return Ok(());
            }
            (Name::Id(id), false) if is_remote => digits.format(id).as_bytes(),
            (Name::Text(text), false) => text,
            (_, holds_ids) => {
                let (ours, theirs) = if holds_ids {
                    ("text", "IDs")
                } else {
                    ("an ID", "text")
                };
                return Err(Error::malformed(
                    &self.store.name,
                    format!(
                        "it holds {theirs}, and this key is {ours}; convert the key, or use another store"
                    ),
                ));
            }
        };
        if scheme.rewrites() {
            let [normal, spare] = &mut self.spare;
            normal.clear();
            scheme.normalise(text, normal, spare)?;
            text = normal;
        }
        self.store.limits.check_key(text.len(), || "a key".into())?;
        batch.push_with(digest, |bytes| push_stored(text, bytes));
        Ok(())
    }

    /// An empty batch for about `count` keys.
    pub fn batch_for(&self, count: usize) -> Result<Batch> {
        if count <= 1 << 15 {
            return Ok(Batch::default());
        }
        Batch::worker_capacity(count.saturating_mul(128).min(self.options.mem.0 as usize))
    }

    /// Appends the store's form of each key to `batch`.
    pub fn encode(&mut self, keys: &[Key], act: Action, batch: &mut Batch) -> Result<()> {
        self.check_allowed(act)?;
        let Some(&first) = keys.first() else {
            return Ok(());
        };
        let scheme = match self.store.scheme.filter(|_| !batch.is_empty()) {
            Some(scheme) => scheme,
            None => self.scheme_for(first, act)?,
        };
        keys.iter()
            .try_for_each(|&key| self.push(key, scheme, batch))
    }

    pub fn one(&mut self, key: Key, act: Action) -> Result<bool> {
        let mut batch = std::mem::take(&mut self.single);
        batch.clear();
        self.encode(&[key], act, &mut batch)?;
        if batch.is_full() {
            return Ok(self.many(&batch, act)?.0[0]);
        }
        let rule = self.begin(act);
        self.store.apply(&batch, &rule, &mut self.passed)?;
        self.single = batch;
        Ok(self.passed[0])
    }

    /// Says of each key whether it passes. A claim also returns the keys that it has won.
    pub fn many(&mut self, given: &Batch, act: Action) -> Result<(Vec<bool>, Option<PendingKeys>)> {
        if given.is_empty() {
            return Ok((Vec::new(), None));
        }
        if given.is_full() {
            let rule = self.begin(if act == Action::Admit {
                Action::Claim
            } else {
                act
            });
            let (sifted, passed) = self.sift(given, rule)?;
            let (answers, pending) = self.settle(sifted, &passed, given.len())?;
            if act != Action::Admit {
                return Ok((answers, Some(pending)));
            }
            self.store.commit(&[pending])?;
            return Ok((answers, None));
        }
        let rule = self.begin(act);
        let (order, mut batch, mut won) =
            (in_order(given, act), Batch::default(), Batch::default());
        order
            .iter()
            .for_each(|&index| batch.push(given.key(index), given.digests[index]));
        self.store.apply(&batch, &rule, &mut self.passed)?;
        let mut answers = vec![false; given.len()];
        for (&index, _) in order
            .iter()
            .zip(&self.passed)
            .filter(|(_, passed)| **passed)
        {
            answers[index] = true;
            won.push(given.key(index), given.digests[index]);
        }
        Ok((
            answers,
            (act == Action::Claim).then(|| PendingKeys::claimed(won)),
        ))
    }

    /// Claims the new keys of `given`, adds them to `claims`, and says which they are.
    pub fn extend_claim(
        &mut self,
        given: &Batch,
        claims: &mut Vec<PendingKeys>,
    ) -> Result<Vec<bool>> {
        if given.is_empty() {
            return Ok(Vec::new());
        }
        self.store.merge_claims(claims, &self.progress)?;
        let rule = self.begin(Action::Claim);
        let (sifted, passed) = self.sift(given, rule)?;
        let (answers, pending) = self.settle(sifted.always_listed(), &passed, given.len())?;
        if pending.is_claimed {
            claims.push(pending);
        }
        Ok(answers)
    }

    /// The answers for `count` keys, of which those at `passed` were sifted through.
    fn settle(
        &mut self,
        sifted: Probed,
        passed: &[usize],
        count: usize,
    ) -> Result<(Vec<bool>, PendingKeys)> {
        let mut answers = vec![false; count];
        passed.iter().for_each(|&index| answers[index] = true);
        let pending = self.store.settle(sifted, &self.progress, &mut |number| {
            answers[passed[number as usize]] = false;
            Ok(())
        })?;
        Ok((answers, pending))
    }

    /// Also returns the indexes of the keys that pass, in the order of those keys.
    fn sift(&mut self, given: &Batch, rule: Rule) -> Result<(Probed, Vec<usize>)> {
        let tasks = parts_of(given.len(), given.bytes(), |index| given.key(index))?;
        let mut passed = Vec::new();
        let mut take_tags = |tags: &[Tag]| {
            passed.extend(tags.iter().map(|&[index, _]| index as usize));
            Ok(())
        };
        let request = ProbeRequest {
            rule,
            longest_key: given.iter().map(|(key, _)| key.len()).max().unwrap_or(0),
            buffer_bytes: self.store.limits.out_bytes,
            take_tags: Some(&mut take_tags),
        };
        let sifted = self.store.probe(request, |probe| {
            exec::run(probe.threads().min(tasks.len()), &self.progress, |worker| {
                let mut part = Batch::default();
                while let Some(task) = worker.next_of(tasks.len())? {
                    let mut writer = probe.writer(worker);
                    given.gather(&tasks[task], &mut part);
                    for at in in_order(&part, rule.act) {
                        let tag = [tasks[task][at] as u64, 0];
                        writer.push(part.key(at), part.digests[at], Some(tag))?;
                    }
                    writer.finish()?;
                }
                Ok(())
            })
        })?;
        Ok((sifted, passed))
    }
}

/// The indexes of a batch's keys in their order. Of equal keys, only a question needs every one.
fn in_order(batch: &Batch, act: Action) -> Vec<usize> {
    let mut order = batch.order();
    if act.writes() {
        order.dedup_by(|later, first| batch.key(*later) == batch.key(*first));
    }
    order
}

impl Drop for Shared {
    fn drop(&mut self) {
        // A forked child shares its parent's locks.
        if self.process == std::process::id() {
            let _ = self.flush();
        }
    }
}
