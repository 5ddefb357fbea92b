//! The public [`BloomFilter`] and its options.

use std::fmt;
use std::path::Path;

use super::filter::Filter;
use super::geometry::BloomKind;
use super::hash::Funnel;
use super::info::{self, BloomInfo};
use super::keyed::{KeyedFilter, PendingChange};
use super::merge::{self, Overlap};
use super::operation::FilterOp;
use super::sizing;
use crate::error::Result;
use crate::key::{Key, KeyRules, KeyScheme, KeyType};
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
    /// Compare under Unicode case folding. If none of `ignore_case`, `trim` and `url` is set, the
    /// options that the filter has recorded apply.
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
/// It never misses a key that was added, and passes other keys at its error rate. An ID and its
/// decimal text are one key. When a call returns, every process sees its change, and the change is
/// safe from `kill -9`. It is safe from a power cut after [`flush`](Self::flush). After a `fork`,
/// the child must open the filter again.
///
/// Threads can share one `BloomFilter`. They look keys up side by side if it is a file that fits in
/// memory, and otherwise take turns.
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
pub struct BloomFilter(KeyedFilter);

impl BloomFilter {
    /// Makes a file, or `redis://HOST:PORT/DB?key=NAME`, for `capacity` keys. Fails if the filter
    /// exists.
    pub fn create(filter: impl AsRef<Path>, capacity: u64, options: BloomOptions) -> Result<Self> {
        Budget::new(options.mem)?;
        let geometry = sizing::geometry_for(options.kind, capacity, options.error_rate)?;
        Filter::create(filter.as_ref(), &geometry)?;
        Self::open_with(filter, options)
    }

    /// Opens a file, which may be read-only, or `redis://HOST:PORT/DB?key=NAME`.
    pub fn open(filter: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(filter, BloomOptions::default())
    }

    /// Like [`open`](Self::open), with options.
    pub fn open_with(filter: impl AsRef<Path>, options: BloomOptions) -> Result<Self> {
        let mut budget = Budget::new(options.mem)?;
        budget.reserve(Filter::MEMORY + redis::MEMORY);
        let window_bytes = budget.left() / 4 * 3;
        let batch_bytes = budget.left() / 4;
        let mut filter = Filter::open(filter.as_ref(), window_bytes)?;
        let rules = KeyRules {
            ignore_case: options.ignore_case,
            trim: options.trim,
            url: options.url,
            ..KeyRules::default()
        };
        let scheme = KeyScheme::new(KeyType::Text, rules);
        let requested_scheme = scheme.rewrites().then_some(scheme);
        if let Some(scheme) = requested_scheme {
            filter.check_or_record_scheme(scheme, false)?;
        }
        Ok(Self(KeyedFilter::new(
            filter,
            options.funnel,
            requested_scheme,
            batch_bytes,
        )))
    }

    /// Adds a key, and says whether it was surely new.
    pub fn add<'k>(&self, key: impl Into<Key<'k>>) -> Result<bool> {
        Ok(!self.0.apply_one(key.into(), FilterOp::Add)?)
    }

    /// [`add`](Self::add) for each key. A bad key, or a filter, disk or server without room for all
    /// the new keys, is an error before any is added. A call with very many keys may keep their
    /// hashes in a temporary file meanwhile.
    ///
    /// Some keys may have been added if Redis fails during the call, or if another process uses
    /// up the room.
    pub fn add_many<'k>(
        &self,
        keys: impl IntoIterator<Item = impl Into<Key<'k>>>,
    ) -> Result<Vec<bool>> {
        self.0
            .apply_many(keys.into_iter().map(Into::into), FilterOp::Add)
            .map(negated)
    }

    /// Starts an [`add_many`](Self::add_many) whose keys come a batch at a time.
    pub fn begin_add(&self) -> Result<PendingAdd<'_>> {
        self.0.begin(FilterOp::Add).map(PendingAdd)
    }

    /// False if the key is surely not in the filter.
    pub fn contains<'k>(&self, key: impl Into<Key<'k>>) -> Result<bool> {
        self.0.apply_one(key.into(), FilterOp::Test)
    }

    /// [`contains`](Self::contains) for each key.
    pub fn contains_many<'k>(
        &self,
        keys: impl IntoIterator<Item = impl Into<Key<'k>>>,
    ) -> Result<Vec<bool>> {
        self.0
            .apply_many(keys.into_iter().map(Into::into), FilterOp::Test)
    }

    /// Undoes one `add` to a counting filter, and says whether the key seemed to be there. Removing
    /// a key that was never added can make the filter miss other keys.
    pub fn remove<'k>(&self, key: impl Into<Key<'k>>) -> Result<bool> {
        self.0.apply_one(key.into(), FilterOp::Remove)
    }

    /// [`remove`](Self::remove) for each key. A bad key is an error before any is removed.
    pub fn remove_many<'k>(
        &self,
        keys: impl IntoIterator<Item = impl Into<Key<'k>>>,
    ) -> Result<Vec<bool>> {
        self.0
            .apply_many(keys.into_iter().map(Into::into), FilterOp::Remove)
    }

    /// How many keys to pass in one call for the best speed. It is far more if the filter is too
    /// large for the memory cap.
    pub fn batch_len(&self) -> Result<usize> {
        self.0.batch_len()
    }

    /// Describes the filter, for which it reads all of it.
    pub fn info(&self) -> Result<BloomInfo> {
        info::measure(&mut self.0.filter.write())
    }

    /// Makes every change so far safe from a power cut.
    pub fn flush(&self) -> Result<()> {
        self.0.filter.write().storage.sync()
    }

    /// Estimates how many keys two filters share. They must have the same kind, capacity and error
    /// rate.
    pub fn overlap(one: impl AsRef<Path>, other: impl AsRef<Path>) -> Result<Overlap> {
        merge::overlap(open_unmapped(one)?, open_unmapped(other)?)
    }

    /// Writes a file with the keys of `filters`, whole or not at all. `output` may be one of
    /// `filters`. They must have the same kind, capacity and error rate, and room for all the keys.
    pub fn merge(
        output: impl AsRef<Path>,
        filters: impl IntoIterator<Item = impl AsRef<Path>>,
    ) -> Result<()> {
        let filters = filters
            .into_iter()
            .map(open_unmapped)
            .collect::<Result<_>>()?;
        merge::merge(output.as_ref(), filters)
    }
}

impl fmt::Debug for BloomFilter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "BloomFilter({})", self.0.filter.read().name)
    }
}

/// Keys that wait to be added to a [`BloomFilter`]. Dropping this adds none of them.
#[must_use = "no key is added until it is committed"]
pub struct PendingAdd<'f>(PendingChange<'f>);

impl PendingAdd<'_> {
    /// Takes more keys. After an error, drop the `PendingAdd`.
    pub fn extend<'k>(&mut self, keys: impl IntoIterator<Item = impl Into<Key<'k>>>) -> Result<()> {
        self.0.extend(keys.into_iter().map(Into::into))
    }

    /// Adds the keys, and says of each whether it was surely new.
    pub fn commit(self) -> Result<Vec<bool>> {
        self.0.apply().map(negated)
    }
}

impl fmt::Debug for PendingAdd<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PendingAdd").finish_non_exhaustive()
    }
}

/// Opens a filter whose cells will only be read in chunks, so it needs no memory for windows.
fn open_unmapped(location: impl AsRef<Path>) -> Result<Filter> {
    Filter::open(location.as_ref(), 0)
}

fn negated(mut answers: Vec<bool>) -> Vec<bool> {
    for answer in &mut answers {
        *answer = !*answer;
    }
    answers
}
