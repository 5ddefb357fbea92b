//! The state that a set's clones and claims share, and how a call's keys reach the store.

use std::path::Path;
use std::time::Duration;

use parking_lot::Mutex;

use super::options::SeenOptions;
use crate::engine::sort::partition_indexes;
use crate::error::{Error, InputErrorKind, Result, usage};
use crate::exec::{self, Progress};
use crate::key::{Key, KeyRules, KeyScheme, KeyType, KeyValue};
use crate::memory::Budget;
use crate::state::redis;
use crate::state::seen::access::StoreAccess;
use crate::state::seen::content::Masks;
use crate::state::seen::key_batch::KeyBatch;
use crate::state::seen::keys::{id_key, push_stored};
use crate::state::seen::limits::StoreLimits;
use crate::state::seen::operation::{Action, Operation};
use crate::state::seen::pending::PendingKeys;
use crate::state::seen::probe::{ProbeRequest, ProbeTag};
use crate::state::seen::store::SeenStore;
use crate::sys;

const KEYS_PER_LOCK: usize = 512;

/// Turns keys into their stored form. The iterator may use the set, so it runs without the lock.
pub fn encode_keys<'k>(
    set: &Mutex<OpenSet>,
    keys: impl IntoIterator<Item = impl Into<Key<'k>>>,
    action: Action,
) -> Result<KeyBatch> {
    let mut keys = keys.into_iter().map(Into::into);
    let mut batch = set.lock().batch_for(keys.size_hint().0)?;
    let mut chunk = Vec::new();
    loop {
        chunk.extend(keys.by_ref().take(KEYS_PER_LOCK));
        set.lock().encode(&chunk, action, &mut batch)?;
        if chunk.len() < KEYS_PER_LOCK {
            return Ok(batch);
        }
        chunk.clear();
    }
}

pub struct OpenSet {
    pub store: SeenStore,
    options: SeenOptions,
    masks: Masks,
    /// The key options that were asked for. If none were, the folder decides.
    scheme: Option<KeyScheme>,
    /// Reused by each call with a single key.
    single: KeyBatch,
    spare: [Vec<u8>; 2],
    passed: Vec<bool>,
    /// The error of an automatic compaction, which the next flush reports.
    compaction_error: Option<Error>,
    progress: Progress,
    process_id: u32,
}

impl OpenSet {
    pub fn open(store: &Path, options: SeenOptions) -> Result<Self> {
        let SeenOptions {
            ignore_case,
            trim,
            url,
            ..
        } = options;
        let mut budget = Budget::new(options.mem)?;
        let cap = budget.cap();
        let threads = exec::threads(options.threads, cap);
        let masks = Masks::new(&options.masks, cap)?;
        let is_remote = redis::is_remote(store)?;
        if is_remote && (options.ttl.is_some() || !options.masks.is_empty()) {
            return usage(
                "a Redis set keeps only digests of keys, so a ttl and masks need a folder",
            );
        }
        budget.reserve(StoreLimits::new(cap, threads, 0).memory(is_remote) + cap / 8);
        budget.reserve(masks.memory(1));
        let limits = StoreLimits::new(cap, threads, budget.left() / 3);
        let scheme = KeyScheme::new(
            KeyType::Text,
            KeyRules {
                ignore_case,
                trim,
                url,
                ..KeyRules::default()
            },
        );
        let scheme = scheme.rewrites().then_some(scheme);
        let access = if options.read_only {
            StoreAccess::Read
        } else {
            StoreAccess::Create
        };
        let temp_dir = sys::default_temp_dir();
        let store = SeenStore::open(store, access, scheme, limits, temp_dir)?.existing()?;
        Ok(Self {
            store,
            options,
            masks,
            scheme,
            single: KeyBatch::default(),
            spare: Default::default(),
            passed: Vec::new(),
            compaction_error: None,
            progress: Progress::default(),
            process_id: std::process::id(),
        })
    }

    fn check_allowed(&self, action: Action) -> Result<()> {
        if action.writes() && self.options.read_only {
            return usage(format!("{} was opened read-only", self.store.name));
        }
        Ok(())
    }

    /// Compacts before the change and not after it. A kill during compaction could otherwise leave
    /// keys remembered whose caller never got its answer.
    fn begin(&mut self, action: Action) -> Operation {
        self.compact();
        Operation::new(action, self.options.ttl)
    }

    pub fn prune(&mut self, age: Duration) -> Result<u64> {
        self.check_allowed(Action::Forget)?;
        let count = self.store.prune(age, &self.progress)?;
        self.store.sync()?;
        Ok(count)
    }

    fn compact(&mut self) {
        if let Err(error) = self.store.compact(&self.progress) {
            self.compaction_error = Some(error);
        }
    }

    pub fn flush(&mut self) -> Result<()> {
        self.store.sync()?;
        self.compact();
        self.compaction_error.take().map_or(Ok(()), Err)
    }

    /// The scheme for a call whose first key is `first`.
    fn scheme_for(&mut self, first: Key, action: Action) -> Result<KeyScheme> {
        let scheme = if self.store.is_redis() {
            // Redis takes an ID as the text of its digits.
            self.scheme.unwrap_or_default()
        } else {
            let spelling = if matches!(first.name, KeyValue::Id(_)) {
                KeyType::Decimal
            } else {
                KeyType::Text
            };
            let default = KeyScheme {
                spelling,
                ..KeyScheme::default()
            };
            self.store
                .recorded_scheme()?
                .or(self.scheme)
                .unwrap_or(default)
        };
        let adds_keys = action.writes() && action != Action::Forget;
        self.store.use_scheme(scheme, adds_keys)?;
        Ok(scheme)
    }

    fn push(&mut self, key: Key, scheme: KeyScheme, batch: &mut KeyBatch) -> Result<()> {
        let is_remote = self.store.is_redis();
        if is_remote && key.content.is_some() {
            return usage(
                "a Redis set keeps only digests of keys, so noticing changes needs a folder",
            );
        }
        let digest = key.content.map_or(0, |content| self.masks.digest(content));
        let mut digits = itoa::Buffer::new();
        let mut text = match (key.name, scheme.holds_ids()) {
            (KeyValue::Id(id), true) => {
                batch.push(&id_key(id), digest);
                return Ok(());
            }
            (KeyValue::Id(id), false) if is_remote => digits.format(id).as_bytes(),
            (KeyValue::Text(text), false) => text,
            (_, holds_ids) => {
                let problem = if holds_ids {
                    "it holds IDs, and this key is text"
                } else {
                    "it holds text, and this key is an ID"
                };
                let problem = format!("{problem}; convert the key, or use another store");
                return Err(InputErrorKind::Mismatch.at(&self.store.name, problem));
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
    fn batch_for(&self, count: usize) -> Result<KeyBatch> {
        if count <= 1 << 15 {
            return Ok(KeyBatch::default());
        }
        KeyBatch::with_capacity(count.saturating_mul(128).min(self.options.mem.0 as usize))
    }

    /// Appends the stored form of each key to `batch`.
    fn encode(&mut self, keys: &[Key], action: Action, batch: &mut KeyBatch) -> Result<()> {
        self.check_allowed(action)?;
        let Some(&first) = keys.first() else {
            return Ok(());
        };
        let scheme = match self.store.scheme {
            Some(scheme) if !batch.is_empty() => scheme,
            _ => self.scheme_for(first, action)?,
        };
        for &key in keys {
            self.push(key, scheme, batch)?;
        }
        Ok(())
    }

    pub fn apply_one(&mut self, key: Key, action: Action) -> Result<bool> {
        let mut batch = std::mem::take(&mut self.single);
        batch.clear();
        self.encode(&[key], action, &mut batch)?;
        if batch.is_full() {
            let (answers, _) = self.apply_large(&batch, action)?;
            return Ok(answers[0]);
        }
        let operation = self.begin(action);
        self.store.apply(&batch, &operation, &mut self.passed)?;
        self.single = batch;
        Ok(self.passed[0])
    }

    /// Says for each key whether it passes. For a claim, also returns the keys that were claimed.
    pub fn apply_batch(
        &mut self,
        given: &KeyBatch,
        action: Action,
    ) -> Result<(Vec<bool>, Option<PendingKeys>)> {
        if given.is_empty() {
            return Ok((Vec::new(), None));
        }
        if given.is_full() {
            return self.apply_large(given, action);
        }
        let operation = self.begin(action);
        let order = sorted_indexes(given, action);
        let mut sorted = KeyBatch::default();
        given.gather(&order, &mut sorted);
        self.store.apply(&sorted, &operation, &mut self.passed)?;
        let mut answers = vec![false; given.len()];
        let mut passed_keys = KeyBatch::default();
        for (&index, &passed) in order.iter().zip(&self.passed) {
            if passed {
                answers[index] = true;
                passed_keys.push(given.key(index), given.digests[index]);
            }
        }
        let claimed = (action == Action::Claim).then(|| PendingKeys::claimed(passed_keys));
        Ok((answers, claimed))
    }

    /// For a batch that is too large for one step. Adding its new keys takes a claim and a commit.
    fn apply_large(
        &mut self,
        given: &KeyBatch,
        action: Action,
    ) -> Result<(Vec<bool>, Option<PendingKeys>)> {
        let adds_new = action == Action::AddNew;
        let operation = self.begin(if adds_new { Action::Claim } else { action });
        let (answers, pending) = self.probe_and_apply(given, operation, false)?;
        if !adds_new {
            return Ok((answers, Some(pending)));
        }
        self.store.commit(&[pending])?;
        Ok((answers, None))
    }

    /// Claims the new keys of `given`, adds them to `claims`, and says which they are.
    pub fn extend_claim(
        &mut self,
        given: &KeyBatch,
        claims: &mut Vec<PendingKeys>,
    ) -> Result<Vec<bool>> {
        if given.is_empty() {
            return Ok(Vec::new());
        }
        self.store.merge_claims(claims, &self.progress)?;
        let operation = self.begin(Action::Claim);
        // Listed claims are committed in one step.
        let (answers, pending) = self.probe_and_apply(given, operation, true)?;
        if pending.is_claimed {
            claims.push(pending);
        }
        Ok(answers)
    }

    /// Says for each key whether it passes, and returns the keys that do. With `must_list`, a
    /// folder lists them as a segment however few they are.
    fn probe_and_apply(
        &mut self,
        given: &KeyBatch,
        operation: Operation,
        must_list: bool,
    ) -> Result<(Vec<bool>, PendingKeys)> {
        let tasks = partition_indexes(given.len(), given.bytes(), |index| given.key(index))?;
        // The indexes of the keys that pass the probe, sorted by key.
        let mut passed = Vec::new();
        let mut take_tags = |tags: &[ProbeTag]| {
            passed.extend(tags.iter().map(|&[index, _]| index as usize));
            Ok(())
        };
        let request = ProbeRequest {
            operation,
            longest_key: given.iter().map(|(key, _)| key.len()).max().unwrap_or(0),
            buffer_bytes: self.store.limits.out_bytes,
            take_tags: Some(&mut take_tags),
        };
        let mut probed = self.store.probe(request, |probe| {
            exec::run(probe.threads().min(tasks.len()), &self.progress, |worker| {
                let mut part = KeyBatch::default();
                while let Some(task) = worker.next_of(tasks.len())? {
                    let mut writer = probe.writer(worker);
                    given.gather(&tasks[task], &mut part);
                    for at in sorted_indexes(&part, operation.action) {
                        let tag = [tasks[task][at] as u64, 0];
                        writer.push(part.key(at), part.digests[at], Some(tag))?;
                    }
                    writer.finish()?;
                }
                Ok(())
            })
        })?;
        drop(tasks);
        probed.must_list = must_list;

        let mut answers = vec![false; given.len()];
        for &index in &passed {
            answers[index] = true;
        }
        let pending = self
            .store
            .apply_probed(probed, &self.progress, &mut |rejected| {
                answers[passed[rejected as usize]] = false;
                Ok(())
            })?;
        Ok((answers, pending))
    }
}

/// The indexes of a batch's keys, sorted by key. An action that writes gets only the first of equal
/// keys.
fn sorted_indexes(batch: &KeyBatch, action: Action) -> Vec<usize> {
    let mut order = batch.order();
    if action.writes() {
        order.dedup_by(|later, first| batch.key(*later) == batch.key(*first));
    }
    order
}

impl Drop for OpenSet {
    fn drop(&mut self) {
        // A forked child shares its parent's locks.
        if self.process_id == std::process::id() {
            let _ = self.flush();
        }
    }
}
