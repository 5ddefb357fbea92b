//! A filter as a set for programs: single keys and batches.

use std::path::Path;

use super::calls::{Calls, PendingChange};
use super::cells::Op;
use super::filter::Filter;
use super::hash::Funnel;
use super::merge;
use super::shape::{BloomKind, Shape};
use super::stats::{BloomInfo, Overlap};
use crate::error::Result;
use crate::key::{Key, KeyRules, Scheme, Spelling};
use crate::memory::{Budget, Size};
use crate::state::redis;

/// How to make or open a [`BloomFilter`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct BloomOptions {
    /// For a new filter: the share of absent keys that it may pass. Default: 0.01.
    pub error_rate: f64,
    /// For a new filter.
    pub kind: BloomKind,
    /// Needed to add keys to a filter of Guava's, or to look them up.
    pub funnel: Option<Funnel>,
    /// The most memory to use. A larger filter is worked on in slices, which is slower unless the
    /// batches are large. Default: [`Size::default_cap`].
    pub mem: Size,
    /// Compare under Unicode case folding. If none of this and the next two is set, those that the
    /// filter has recorded apply.
    pub ignore_case: bool,
    /// Ignore white space around a key.
    pub trim: bool,
    /// Compare keys as URLs.
    pub url: bool,
}

impl Default for BloomOptions {
    fn default() -> Self {
        Self {
            error_rate: 0.01,
            kind: BloomKind::default(),
            funnel: None,
            mem: Size::default_cap(),
            ignore_case: false,
            trim: false,
            url: false,
        }
    }
}

/// A Bloom filter in a file or in Redis, which any number of processes share.
///
/// It never misses a key that was added, and passes others at its error rate. An ID and its
/// decimal text are one key. A change is seen by all, and safe from `kill -9`, when its call returns,
/// and safe from a power cut after [`flush`](Self::flush). After a `fork`, the child opens its own.
///
/// Once the filter is overwritten, truncated, replaced or deleted, calls fail until it is opened
/// again. To survive truncation, opening a file installs a handler for `SIGBUS`, which passes on
/// every signal that is not from a filter.
///
/// ```
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("blocked.bloom");
/// let filter = extdedup::BloomFilter::create(path, 1_000_000, Default::default())?;
/// filter.add_many([13800138000u64, 13900139000])?;
/// assert_eq!(filter.contains_many(["13800138000", "555"])?, [true, false]);
/// # Ok::<(), extdedup::Error>(())
/// ```
pub struct BloomFilter(Calls);

impl BloomFilter {
    /// Makes a file, or `redis://HOST:PORT/DB?key=NAME`, for `capacity` keys. One that exists is an
    /// error.
    pub fn create(filter: impl AsRef<Path>, capacity: u64, options: BloomOptions) -> Result<Self> {
        Budget::new(options.mem)?;
        Filter::create(
            filter.as_ref(),
            &Shape::new(options.kind, capacity, options.error_rate)?,
        )?;
        Self::open_with(filter, options)
    }

    /// Opens a file, which may be read-only, or `redis://HOST:PORT/DB?key=NAME`.
    pub fn open(filter: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(filter, BloomOptions::default())
    }

    /// Like [`open`](Self::open), with options.
    pub fn open_with(filter: impl AsRef<Path>, options: BloomOptions) -> Result<Self> {
        let BloomOptions {
            funnel,
            mem,
            ignore_case,
            trim,
            url,
            ..
        } = options;
        let mut budget = Budget::new(mem)?;
        budget.reserve(Filter::MEMORY + redis::MEMORY);
        let mut filter = Filter::open(filter.as_ref(), budget.left() / 4 * 3)?;
        let scheme = Some(Scheme::new(
            Spelling::Text,
            KeyRules {
                ignore_case,
                trim,
                url,
                ..KeyRules::default()
            },
        ))
        .filter(|scheme| scheme.rewrites());
        scheme
            .into_iter()
            .try_for_each(|scheme| filter.agree(scheme, false))?;
        Ok(Self(Calls::new(filter, funnel, scheme, budget.left() / 4)))
    }

    /// Says whether the key was surely new.
    pub fn add<'k>(&self, key: impl Into<Key<'k>>) -> Result<bool> {
        self.0.one(key.into(), Op::Add).map(|was_there| !was_there)
    }

    /// [`add`](Self::add) for each key. A bad key, or a filter, disk or server without room for all
    /// the new keys, is an error before any is added. A call with very many keys may keep their
    /// hashes in a temporary file meanwhile.
    ///
    /// Some keys may have been added if Redis fails during the call, or if another process takes the
    /// last room.
    pub fn add_many<'k>(
        &self,
        keys: impl IntoIterator<Item = impl Into<Key<'k>>>,
    ) -> Result<Vec<bool>> {
        self.0
            .many(keys.into_iter().map(Into::into), Op::Add)
            .map(negated)
    }

    /// Starts an [`add_many`](Self::add_many) whose keys come a batch at a time.
    pub fn begin_add(&self) -> Result<PendingAdd<'_>> {
        self.0.begin(Op::Add).map(PendingAdd)
    }

    /// False if the key is surely not in it.
    pub fn contains<'k>(&self, key: impl Into<Key<'k>>) -> Result<bool> {
        self.0.one(key.into(), Op::Test)
    }

    /// [`contains`](Self::contains) for each key.
    pub fn contains_many<'k>(
        &self,
        keys: impl IntoIterator<Item = impl Into<Key<'k>>>,
    ) -> Result<Vec<bool>> {
        self.0.many(keys.into_iter().map(Into::into), Op::Test)
    }

    /// Undoes one `add` to a counting filter, and says whether the key seemed to be there. Removing
    /// one that was never added can make it miss others.
    pub fn remove<'k>(&self, key: impl Into<Key<'k>>) -> Result<bool> {
        self.0.one(key.into(), Op::Remove)
    }

    /// [`remove`](Self::remove) for each key. A bad key is an error before any is removed.
    pub fn remove_many<'k>(
        &self,
        keys: impl IntoIterator<Item = impl Into<Key<'k>>>,
    ) -> Result<Vec<bool>> {
        self.0.many(keys.into_iter().map(Into::into), Op::Remove)
    }

    /// How many keys a call must have to be fastest by the key: far more if the filter is in slices.
    pub fn batch_len(&self) -> Result<usize> {
        self.0.with_filter(|filter| self.0.batch_len(filter))
    }

    /// Reads the whole filter.
    pub fn info(&self) -> Result<BloomInfo> {
        self.0.with_filter(Filter::info)
    }

    /// Makes every change so far safe from a power cut.
    pub fn flush(&self) -> Result<()> {
        self.0.with_filter(Filter::sync)
    }

    /// Reads two filters of one shape.
    pub fn overlap(one: impl AsRef<Path>, other: impl AsRef<Path>) -> Result<Overlap> {
        merge::overlap([
            &mut Filter::open(one.as_ref(), 1)?,
            &mut Filter::open(other.as_ref(), 1)?,
        ])
    }

    /// Writes a file with the keys of `filters`, whole or not at all. It may be one of them. They
    /// must be of one shape, and have room for all the keys.
    pub fn merge(
        output: impl AsRef<Path>,
        filters: impl IntoIterator<Item = impl AsRef<Path>>,
    ) -> Result<()> {
        let mut filters: Vec<_> = filters
            .into_iter()
            .map(|filter| Filter::open(filter.as_ref(), 1))
            .collect::<Result<_>>()?;
        merge::merge(output.as_ref(), &mut Vec::from_iter(&mut filters))
    }
}

impl std::fmt::Debug for BloomFilter {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "BloomFilter({})",
            self.0.with_filter(|filter| filter.name.clone())
        )
    }
}

/// Keys that a [`BloomFilter`] does not have yet. Dropping this adds none.
#[must_use = "no key is added until it is committed"]
pub struct PendingAdd<'f>(PendingChange<'f>);

impl PendingAdd<'_> {
    /// Takes more keys. After an error, drop it.
    pub fn extend<'k>(&mut self, keys: impl IntoIterator<Item = impl Into<Key<'k>>>) -> Result<()> {
        self.0.extend(keys.into_iter().map(Into::into))
    }

    /// Adds the keys, and says of each whether it was surely new.
    pub fn commit(self) -> Result<Vec<bool>> {
        self.0.apply().map(negated)
    }
}

impl std::fmt::Debug for PendingAdd<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("PendingAdd").finish_non_exhaustive()
    }
}

fn negated(mut answers: Vec<bool>) -> Vec<bool> {
    answers.iter_mut().for_each(|answer| *answer = !*answer);
    answers
}
