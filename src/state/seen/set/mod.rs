//! The store as a set for programs: single keys and batches.

mod claim;
mod shared;

use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};

pub use self::claim::Claim;
use self::shared::Shared;
use super::inspect::SeenInfo;
use super::keys::Batch;
use super::rule::Action;
use super::store::Backend;
use crate::error::{Result, usage};
use crate::format::{Format, check_writable_name};
use crate::io::compression::Compression;
use crate::io::output::{Output, resolve_links};
use crate::key::Key;
use crate::memory::{KIB, Size};

const KEYS_PER_LOCK: usize = 512;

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

impl SeenSet {
    /// Opens a folder, which is made if it is absent, or `redis://HOST:PORT/DB?key=NAME`.
    pub fn open(store: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(store, SeenOptions::default())
    }

    /// Like [`open`](Self::open), with options.
    pub fn open_with(store: impl AsRef<Path>, options: SeenOptions) -> Result<Self> {
        Ok(Self(Arc::new(Mutex::new(Shared::open(
            store.as_ref(),
            options,
        )?))))
    }

    fn lock(&self) -> MutexGuard<'_, Shared> {
        self.0.lock()
    }

    /// Turns keys into the store's form. The iterator may use this set, so it runs without the lock.
    fn encode<'k>(
        &self,
        keys: impl IntoIterator<Item = impl Into<Key<'k>>>,
        act: Action,
    ) -> Result<Batch> {
        let mut keys = keys.into_iter().map(Into::into);
        let mut batch = self.lock().batch_for(keys.size_hint().0)?;
        let mut taken = Vec::new();
        loop {
            taken.extend(keys.by_ref().take(KEYS_PER_LOCK));
            self.lock().encode(&taken, act, &mut batch)?;
            if taken.len() < KEYS_PER_LOCK {
                return Ok(batch);
            }
            taken.clear();
        }
    }

    fn apply<'k>(
        &self,
        keys: impl IntoIterator<Item = impl Into<Key<'k>>>,
        act: Action,
    ) -> Result<Vec<bool>> {
        let batch = self.encode(keys, act)?;
        let (passed, _) = self.lock().many(&batch, act)?;
        Ok(passed)
    }

    /// Remembers the key if it is new, and says whether it was.
    pub fn add<'k>(&self, key: impl Into<Key<'k>>) -> Result<bool> {
        self.lock().one(key.into(), Action::Admit)
    }

    /// Says of each key whether it was new. Of equal ones, only the first can be. After an error,
    /// no key has been added.
    pub fn add_many<'k>(
        &self,
        keys: impl IntoIterator<Item = impl Into<Key<'k>>>,
    ) -> Result<Vec<bool>> {
        self.apply(keys, Action::Admit)
    }

    /// Whether the key is remembered, or claimed by a process that is still running.
    pub fn contains<'k>(&self, key: impl Into<Key<'k>>) -> Result<bool> {
        self.lock().one(key.into(), Action::AskKnown)
    }

    /// [`contains`](Self::contains) for each key.
    pub fn contains_many<'k>(
        &self,
        keys: impl IntoIterator<Item = impl Into<Key<'k>>>,
    ) -> Result<Vec<bool>> {
        self.apply(keys, Action::AskKnown)
    }

    /// Makes the key new again, and says whether it was remembered.
    pub fn forget<'k>(&self, key: impl Into<Key<'k>>) -> Result<bool> {
        self.lock().one(key.into(), Action::Forget)
    }

    /// [`forget`](Self::forget) for each key.
    pub fn forget_many<'k>(
        &self,
        keys: impl IntoIterator<Item = impl Into<Key<'k>>>,
    ) -> Result<Vec<bool>> {
        self.apply(keys, Action::Forget)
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
        let batch = self.encode(keys, Action::Claim)?;
        let (are_new, pending) = self.lock().many(&batch, Action::Claim)?;
        Ok(Claim::new(self.clone(), are_new, pending))
    }

    /// Forgets the keys that were remembered longer ago than `age`, frees their room, and returns
    /// their number. This rewrites the whole store, which must be a folder.
    pub fn prune(&self, age: Duration) -> Result<u64> {
        self.lock().prune(age)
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
            check_writable_name(path, Format::Lines)?;
            let named = Format::of_extension(&Compression::of(path).1)
                .is_some_and(|format| !format.is_text());
            let is_inside = matches!(&shared.store.backend, Backend::Folder(folder) if resolve_links(path).is_ok_and(|path| path.parent() == Some(&folder.path)));
            if named || is_inside {
                return usage(
                    "keys are exported as text, and not into the store; name a .txt file elsewhere",
                );
            }
        }
        let (sink, mut text) = (output.open(Size::MIN_CAP.0 as usize, 1)?, Vec::new());
        shared.store.for_each_key(|key| {
            if memchr::memchr(end, key).is_some() {
                text.extend(key.escape_ascii())
            } else {
                text.extend_from_slice(key)
            }
            text.push(end);
            if text.len() < 128 * KIB {
                Ok(())
            } else {
                sink.write(&text).map(|()| text.clear())
            }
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
