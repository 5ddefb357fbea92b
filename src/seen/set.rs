//! The store as a set for programs: single keys and batches.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};

use super::content::Masks;
use super::inspect::SeenInfo;
use super::keys::{Batch, id_key, push_stored};
use super::rule::{Act, Rule};
use super::sieve::Tag;
use super::store::{Access, Backend, Limits, Pending, Store};
use crate::budget::{Budget, KIB, Size};
use crate::compression::Compression;
use crate::crew;
use crate::error::{Error, Result, usage};
use crate::format::Format;
use crate::key::{Key, Name, Rules, Scheme, Spelling};
use crate::progress::Progress;
use crate::remote;
use crate::sink::{Output, Queue, resolve_links};
use crate::sort::parts_of;
use crate::sys::{self, Scratch};

/// How to open a [`SeenSet`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SeenOptions {
    /// The most memory to use, mostly as a cache, besides a copy of the batch in hand. A key may
    /// be a 256th as long. Default: [`Size::default_cap`].
    pub mem: Size,
    /// The most threads to work on a large batch with. Default: one for each core.
    pub threads: Option<NonZeroUsize>,
    /// Never makes a store, and refuses to change one.
    pub read_only: bool,
    /// Keys remembered longer ago than this count as new. Folders only.
    pub ttl: Option<Duration>,
    /// Regular expressions for the parts of a key's [content](Key::with_content) to ignore.
    pub masks: Vec<String>,
    /// Compare under Unicode case folding. If none of this and the next two is set, those that a
    /// folder has recorded apply.
    pub ignore_case: bool,
    /// Ignore white space around a key.
    pub trim: bool,
    /// Compare keys as URLs.
    pub url: bool,
}

impl Default for SeenOptions {
    fn default() -> Self {
        Self {
            mem: Size::default_cap(),
            threads: None,
            read_only: false,
            ttl: None,
            masks: Vec::new(),
            ignore_case: false,
            trim: false,
            url: false,
        }
    }
}

/// The store of `--seen`: a folder or a Redis set that any number of processes share.
///
/// A change is safe from `kill -9` when its call returns, and from a power cut after
/// [`flush`](Self::flush) or when the last clone is dropped. Clones share one connection; after a
/// `fork`, the child opens its own. A folder holds either IDs or text, whichever came first.
///
/// ```
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("crawl.seen");
/// let seen = extdedup::SeenSet::open(path)?;
/// assert_eq!(seen.add_many(["a", "b", "a"])?, [true, true, false]);
///
/// let claim = seen.claim("c")?;
/// if claim.is_new() {
///     // Do the work. If it fails, the claim is dropped and "c" is new again.
///     claim.commit()?;
/// }
/// assert!(seen.contains("c")?);
/// # Ok::<(), extdedup::Error>(())
/// ```
#[derive(Clone)]
pub struct SeenSet(Arc<Mutex<Shared>>);

struct Shared {
    store: Store,
    options: SeenOptions,
    masks: Masks,
    /// What the keys' options are, unless a folder is to say.
    scheme: Option<Scheme>,
    /// The keys of the call in hand, as they were given.
    given: Batch,
    spare: [Vec<u8>; 2],
    passed: Vec<bool>,
    /// From a compaction that no call had asked for, to be told at the next flush.
    upkeep_failure: Option<Error>,
    progress: Progress,
    process: u32,
}

impl SeenSet {
    /// Opens a folder, which is made if it is absent, or `redis://HOST:PORT/DB?key=NAME`.
    pub fn open(store: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(store, SeenOptions::default())
    }

    /// Like [`open`](Self::open), with options.
    pub fn open_with(store: impl AsRef<Path>, options: SeenOptions) -> Result<Self> {
        let SeenOptions { ignore_case, trim, url, .. } = options;
        let mut budget = Budget::new(options.mem)?;
        let (cap, threads) = (budget.cap(), crew::threads(options.threads, budget.cap()));
        let (masks, is_remote) =
            (Masks::new(&options.masks, cap)?, remote::is_remote(store.as_ref())?);
        if is_remote && (options.ttl.is_some() || !options.masks.is_empty()) {
            return usage(
                "a Redis set keeps only digests of keys, so a ttl and masks need a folder",
            );
        }
        budget.reserve(Limits::new(cap, threads, 0).memory(is_remote) + cap / 8);
        budget.reserve(Masks::memory(options.masks.len(), cap, 1));
        let limits = Limits::new(cap, threads, budget.left() / 3);
        let scheme =
            Scheme::new(Spelling::Text, Rules { ignore_case, trim, url, ..Rules::default() });
        let scheme = scheme.rewrites().then_some(scheme);
        let access = if options.read_only { Access::Read } else { Access::Create };
        let temp_dir: PathBuf = sys::default_temp_dir();
        let store = Store::open(store.as_ref(), access, scheme, limits, temp_dir)?.existing()?;
        Ok(Self(Arc::new(Mutex::new(Shared {
            store,
            options,
            masks,
            scheme,
            given: Batch::default(),
            spare: Default::default(),
            passed: Vec::new(),
            upkeep_failure: None,
            progress: Progress::default(),
            process: std::process::id(),
        }))))
    }

    fn lock(&self) -> MutexGuard<'_, Shared> {
        self.0.lock()
    }

    /// Remembers the key if it is new, and says whether it was.
    pub fn add<'k>(&self, key: impl Into<Key<'k>>) -> Result<bool> {
        self.lock().one(key.into(), Act::Admit)
    }

    /// Says of each key whether it was new. Of equal ones, only the first can be.
    pub fn add_many<'k>(
        &self,
        keys: impl IntoIterator<Item = impl Into<Key<'k>>>,
    ) -> Result<Vec<bool>> {
        self.lock()
            .many(&mut keys.into_iter().map(Into::into), Act::Admit)
            .map(|(passed, _)| passed)
    }

    /// Whether the key is remembered, or claimed by a process that is still running.
    pub fn contains<'k>(&self, key: impl Into<Key<'k>>) -> Result<bool> {
        self.lock().one(key.into(), Act::AskKnown)
    }

    /// [`contains`](Self::contains) for each key.
    pub fn contains_many<'k>(
        &self,
        keys: impl IntoIterator<Item = impl Into<Key<'k>>>,
    ) -> Result<Vec<bool>> {
        self.lock()
            .many(&mut keys.into_iter().map(Into::into), Act::AskKnown)
            .map(|(passed, _)| passed)
    }

    /// Makes the key new again, and says whether it was remembered.
    pub fn forget<'k>(&self, key: impl Into<Key<'k>>) -> Result<bool> {
        self.lock().one(key.into(), Act::Forget)
    }

    /// [`forget`](Self::forget) for each key.
    pub fn forget_many<'k>(
        &self,
        keys: impl IntoIterator<Item = impl Into<Key<'k>>>,
    ) -> Result<Vec<bool>> {
        self.lock()
            .many(&mut keys.into_iter().map(Into::into), Act::Forget)
            .map(|(passed, _)| passed)
    }

    /// Takes the key for this process if it is new. Until the claim ends, it is new to nobody else.
    pub fn claim<'k>(&self, key: impl Into<Key<'k>>) -> Result<Claim> {
        self.claim_many([key])
    }

    /// One claim on all those keys that are new.
    pub fn claim_many<'k>(
        &self,
        keys: impl IntoIterator<Item = impl Into<Key<'k>>>,
    ) -> Result<Claim> {
        let (are_new, pending) =
            self.lock().many(&mut keys.into_iter().map(Into::into), Act::Claim)?;
        Ok(Claim { set: self.clone(), are_new, pending, process: std::process::id() })
    }

    /// Counts the keys, which reads all but the oldest and usually largest of a folder's files.
    pub fn info(&self) -> Result<SeenInfo> {
        self.lock().store.info()
    }

    /// Reads the whole store, and fails if any of it is damaged.
    pub fn verify(&self) -> Result<()> {
        self.lock().store.verify()
    }

    /// Writes every key as text, and `end` after each: a folder's in order, Redis's as digests.
    /// A key that has `end` in it is written with backslash escapes.
    pub fn export<'o>(&self, output: impl Into<Output<'o>>, end: u8) -> Result<()> {
        let mut shared = self.lock();
        let output = output.into();
        if let Some(path) = output.path() {
            let named = Format::of_extension(&Compression::of(path).1)
                .is_some_and(|format| !format.is_text());
            let is_inside = matches!(&shared.store.backend, Backend::Folder(folder) if resolve_links(path).is_ok_and(|path| path.parent() == Some(&folder.path)));
            if named || is_inside {
                return usage(
                    "keys are exported as text, and not into the store; name a .txt file elsewhere",
                );
            }
        }
        let (sink, mut text) = (output.open(Size::MIN_CAP.0 as usize)?, Vec::new());
        shared.store.for_each_key(|key| {
            if memchr::memchr(end, key).is_some() {
                text.extend(key.escape_ascii())
            } else {
                text.extend_from_slice(key)
            }
            text.push(end);
            if text.len() < 128 * KIB { Ok(()) } else { sink.write(&text).map(|()| text.clear()) }
        })?;
        sink.write(&text)?;
        sink.close()?.commit()
    }

    /// Makes every change so far safe from a power cut. Also fails if the store has been unable to
    /// compact itself, which loses nothing.
    pub fn flush(&self) -> Result<()> {
        self.lock().flush()
    }
}

impl std::fmt::Debug for SeenSet {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "SeenSet({})", self.lock().store.name)
    }
}

impl Shared {
    /// Upkeep comes first, so that a kill during it cannot part a change from its answer.
    fn begin(&mut self, act: Act) -> Result<Rule> {
        if act.writes() && self.options.read_only {
            return usage(format!("{} was opened read-only", self.store.name));
        }
        self.compact();
        self.given.clear();
        Ok(Rule::new(act, self.options.ttl))
    }

    fn compact(&mut self) {
        if let Err(error) = self.store.compact(&self.progress) {
            self.upkeep_failure = Some(error);
        }
    }

    fn flush(&mut self) -> Result<()> {
        self.store.sync()?;
        self.compact();
        self.upkeep_failure.take().map_or(Ok(()), Err)
    }

    /// The scheme for a call whose first key is `first`.
    fn scheme_for(&mut self, first: Key, act: Act) -> Result<Scheme> {
        let is_id = matches!(first.name, Name::Id(_));
        let scheme = match self.store.backend {
            // To Redis an ID is its digits.
            Backend::Redis(_) => self.scheme.unwrap_or_default(),
            _ => self.store.recorded_scheme()?.or(self.scheme).unwrap_or(Scheme {
                spelling: if is_id { Spelling::Decimal } else { Spelling::Text },
                ..Scheme::default()
            }),
        };
        self.store.agree(scheme, act.writes() && act != Act::Forget).map(|()| scheme)
    }

    fn push(&mut self, key: Key, scheme: Scheme) -> Result<()> {
        let is_remote = matches!(self.store.backend, Backend::Redis(_));
        if is_remote && key.content.is_some() {
            return usage(
                "a Redis set keeps only digests of keys, so noticing changes needs a folder",
            );
        }
        let (digest, mut digits) =
            (key.content.map_or(0, |content| self.masks.digest(content)), itoa::Buffer::new());
        let mut text = match (key.name, scheme.holds_ids()) {
            (Name::Id(id), true) => {
                return {
                    self.given.push(&id_key(id), digest);
                    Ok(())
                };
            }
            (Name::Id(id), false) if is_remote => digits.format(id).as_bytes(),
            (Name::Text(text), false) => text,
            (_, holds_ids) => {
                let (ours, theirs) = if holds_ids { ("text", "IDs") } else { ("an ID", "text") };
                return Err(Error::input(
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
        self.given.push_with(digest, |bytes| push_stored(text, bytes));
        Ok(())
    }

    fn one(&mut self, key: Key, act: Act) -> Result<bool> {
        let (rule, scheme) = (self.begin(act)?, self.scheme_for(key, act)?);
        self.push(key, scheme)?;
        if self.given.is_full() {
            return self.many(&mut [key].into_iter(), act).map(|(passed, _)| passed[0]);
        }
        self.store.apply(&self.given, &rule, &mut self.passed).map(|()| self.passed[0])
    }

    fn many(
        &mut self,
        keys: &mut dyn Iterator<Item = Key>,
        act: Act,
    ) -> Result<(Vec<bool>, Option<Pending>)> {
        let (rule, mut keys) = (self.begin(act)?, keys.peekable());
        let Some(&first) = keys.peek() else { return Ok((Vec::new(), None)) };
        let scheme = self.scheme_for(first, act)?;
        if keys.size_hint().0 > 1 << 15 {
            self.given = Batch::roomy(
                keys.size_hint().0.saturating_mul(128).min(self.options.mem.0 as usize),
            )?;
        }
        keys.try_for_each(|key| self.push(key, scheme))
            .inspect_err(|_| self.given = Batch::default())?;
        let given = std::mem::take(&mut self.given);
        let mut answers = vec![false; given.len()];
        let pending = if given.is_full() {
            self.sift(&given, rule, &mut answers)?
        } else {
            let (order, mut batch, mut won) =
                (in_order(&given, act), Batch::default(), Batch::default());
            order.iter().for_each(|&index| batch.push(given.key(index), given.digests[index]));
            self.store.apply(&batch, &rule, &mut self.passed)?;
            for (&index, _) in order.iter().zip(&self.passed).filter(|(_, passed)| **passed) {
                answers[index] = true;
                won.push(given.key(index), given.digests[index]);
            }
            (act == Act::Claim).then(|| Pending::claimed(won))
        };
        Ok((answers, pending))
    }

    fn sift(
        &mut self,
        given: &Batch,

        mut rule: Rule,
        answers: &mut [bool],
    ) -> Result<Option<Pending>> {
        let commits = rule.act == Act::Admit;
        rule.act = if commits { Act::Claim } else { rule.act };
        let (longest, out_bytes) = (
            given.iter().map(|(key, _)| key.len()).max().unwrap_or(0),
            self.store.limits.out_bytes,
        );
        let (mut passed, tasks) =
            (Vec::new(), parts_of(given.len(), given.bytes(), |index| given.key(index))?);
        let mut take_tags = |tags: &[u8]| {
            passed.extend(
                tags.chunks(size_of::<Tag>())
                    .map(|tag| bytemuck::pod_read_unaligned::<Tag>(tag)[0] as usize),
            );
            Ok(())
        };
        let sifted = self.store.sift(rule, longest, false, &mut take_tags, |sieve, sink| {
            let queue = Queue::new(sink);
            crew::run(sieve.threads().min(tasks.len()), &self.progress, |worker| {
                let (mut buffer, mut part) = (Scratch::new(out_bytes)?, Batch::default());
                while let Some(task) = worker.next_of(tasks.len())? {
                    let (mut sifter, mut out) =
                        (sieve.sifter(worker), queue.outbox(worker, &mut buffer));
                    given.gather(&tasks[task], &mut part);
                    for at in in_order(&part, rule.act) {
                        sifter.push(
                            part.key(at),
                            part.digests[at],
                            Some([tasks[task][at] as u64, 0]),
                            &mut out,
                        )?;
                    }
                    sifter.finish(&mut out).and_then(|()| out.end_task())?;
                }
                Ok(())
            })
        })?;
        passed.iter().for_each(|&index| answers[index] = true);
        let pending = self.store.settle(sifted, &self.progress, &mut |number| {
            let _: () = answers[passed[number as usize]] = false;
            Ok(())
        })?;
        if commits { self.store.commit(pending).map(|()| None) } else { Ok(Some(pending)) }
    }
}

/// The indexes of a batch's keys in their order. Of equal keys, only a question needs every one.
fn in_order(batch: &Batch, act: Act) -> Vec<usize> {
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

/// Keys that are this process's to work on. Dropping it releases them, and so does the end of the
/// process, however that comes.
#[must_use = "a claim that is dropped is released"]
pub struct Claim {
    set: SeenSet,
    are_new: Vec<bool>,
    pending: Option<Pending>,
    process: u32,
}

impl Claim {
    /// Whether the key was new or, of several, any was.
    pub fn is_new(&self) -> bool {
        self.are_new.contains(&true)
    }

    /// For each key, whether it was new and so is part of this claim.
    pub fn are_new(&self) -> &[bool] {
        &self.are_new
    }

    /// Remembers the keys.
    pub fn commit(mut self) -> Result<()> {
        self.pending.take().map_or(Ok(()), |pending| self.set.lock().store.commit(pending))
    }

    /// Makes the keys new again, as dropping it does, but tells of a failure.
    pub fn release(mut self) -> Result<()> {
        self.give_up()
    }

    fn give_up(&mut self) -> Result<()> {
        let Some(pending) = self.pending.take().filter(Pending::is_claimed) else { return Ok(()) };
        // A forked child has only a copy, and the lock may be held by a thread that it lacks.
        if self.process == std::process::id() {
            self.set.lock().store.release(pending)
        } else {
            Ok(())
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let _ = self.give_up();
    }
}

impl std::fmt::Debug for Claim {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Claim").field("are_new", &self.are_new).finish_non_exhaustive()
    }
}
