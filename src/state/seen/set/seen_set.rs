//! The public calls of a set.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::claim::Claim;
use super::open_set::{OpenSet, encode_keys};
use super::options::SeenOptions;
use crate::error::{Result, usage};
use crate::format::{Format, check_writable_name};
use crate::io::compression::Compression;
use crate::io::output::{Output, resolve_links};
use crate::key::Key;
use crate::memory::{KIB, Size};
use crate::state::seen::operation::Action;
use crate::state::seen::store::SeenInfo;

/// The store of [`Job::seen`](crate::Job::seen): a folder or a Redis set that any number of
/// processes share.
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
pub struct SeenSet(Arc<Mutex<OpenSet>>);

impl SeenSet {
    /// Opens a folder, which is made if it is absent, or `redis://HOST:PORT/DB?key=NAME`.
    pub fn open(store: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(store, SeenOptions::default())
    }

    /// Like [`open`](Self::open), with options.
    pub fn open_with(store: impl AsRef<Path>, options: SeenOptions) -> Result<Self> {
        let set = OpenSet::open(store.as_ref(), options)?;
        Ok(Self(Arc::new(Mutex::new(set))))
    }

    fn apply<'k>(
        &self,
        keys: impl IntoIterator<Item = impl Into<Key<'k>>>,
        action: Action,
    ) -> Result<Vec<bool>> {
        let batch = encode_keys(&self.0, keys, action)?;
        let (passed, _) = self.0.lock().apply_batch(&batch, action)?;
        Ok(passed)
    }

    /// Remembers the key if it is new, and says whether it was.
    pub fn add<'k>(&self, key: impl Into<Key<'k>>) -> Result<bool> {
        self.0.lock().apply_one(key.into(), Action::AddNew)
    }

    /// Adds the keys, and says for each whether it was new. Of equal keys, only the first can be
    /// new. After an error, no key has been added.
    pub fn add_many<'k>(
        &self,
        keys: impl IntoIterator<Item = impl Into<Key<'k>>>,
    ) -> Result<Vec<bool>> {
        self.apply(keys, Action::AddNew)
    }

    /// Whether the key is remembered, or claimed by a process that is still running.
    pub fn contains<'k>(&self, key: impl Into<Key<'k>>) -> Result<bool> {
        self.0.lock().apply_one(key.into(), Action::AskKnown)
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
        self.0.lock().apply_one(key.into(), Action::Forget)
    }

    /// [`forget`](Self::forget) for each key.
    pub fn forget_many<'k>(
        &self,
        keys: impl IntoIterator<Item = impl Into<Key<'k>>>,
    ) -> Result<Vec<bool>> {
        self.apply(keys, Action::Forget)
    }

    /// Takes the key for this process if it is new. Until the claim ends, the key is not new to
    /// anyone else.
    pub fn claim<'k>(&self, key: impl Into<Key<'k>>) -> Result<Claim> {
        self.claim_many([key])
    }

    /// Makes one claim on all the keys that are new.
    pub fn claim_many<'k>(
        &self,
        keys: impl IntoIterator<Item = impl Into<Key<'k>>>,
    ) -> Result<Claim> {
        let batch = encode_keys(&self.0, keys, Action::Claim)?;
        let (are_new, pending) = self.0.lock().apply_batch(&batch, Action::Claim)?;
        Ok(Claim::new(self.0.clone(), are_new, pending))
    }

    /// Forgets the keys that were remembered longer ago than `age`, frees their space, and returns
    /// their number. This rewrites the whole store, which must be a folder.
    pub fn prune(&self, age: Duration) -> Result<u64> {
        self.0.lock().prune(age)
    }

    /// Counts the keys. This reads all of a folder's files but the oldest, which is usually the
    /// largest.
    pub fn info(&self) -> Result<SeenInfo> {
        self.0.lock().store.info()
    }

    /// Reads the whole store, and fails if any of it is damaged.
    pub fn verify(&self) -> Result<()> {
        self.0.lock().store.verify()
    }

    /// Writes every key as text, and `end` after each: a folder's in order, Redis's as digests.
    /// A key that has `end` in it is written with backslash escapes.
    pub fn export<'o>(&self, output: impl Into<Output<'o>>, end: u8) -> Result<()> {
        let mut set = self.0.lock();
        let output = output.into();
        if let Some(path) = output.path() {
            check_writable_name(path, Format::Lines)?;
            let (_, extension) = Compression::of(path);
            let is_other_format =
                Format::of_extension(&extension).is_some_and(|format| !format.is_text());
            let is_in_store = set.store.folder_path().is_some_and(|folder| {
                resolve_links(path).is_ok_and(|path| path.parent() == Some(folder))
            });
            if is_other_format || is_in_store {
                return usage(
                    "keys are exported as text, and not into the store; name a .txt file elsewhere",
                );
            }
        }
        let sink = output.open(Size::MIN_CAP.0 as usize, 1)?;
        let mut text = Vec::new();
        set.store.for_each_key(|key| {
            if memchr::memchr(end, key).is_some() {
                text.extend(key.escape_ascii())
            } else {
                text.extend_from_slice(key)
            }
            text.push(end);
            if text.len() >= 128 * KIB {
                sink.write(&text)?;
                text.clear();
            }
            Ok(())
        })?;
        sink.write(&text)?;
        sink.close()?.commit()
    }

    /// Makes every change so far safe from a power cut. Also fails if the store has been unable to
    /// compact itself, which loses nothing.
    pub fn flush(&self) -> Result<()> {
        self.0.lock().flush()
    }
}

impl std::fmt::Debug for SeenSet {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "SeenSet({})", self.0.lock().store.name)
    }
}
