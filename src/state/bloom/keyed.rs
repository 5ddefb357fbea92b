//! A filter that takes a program's keys instead of hashes. [`BloomFilter`](crate::BloomFilter)
//! wraps it.
//!
//! A filter cannot undo an add, and a key that was added by a call that then failed would never be
//! reported as new. So a call that changes many keys goes in this order:
//!
//! 1. hash every key into a spool, which finds any bad key;
//! 2. reserve room for the keys that are new, which finds a full filter, disk or server;
//! 3. apply the hashes.
//!
//! An add skips the spool if no key can be bad and there is room for all. No lock is held while the
//! caller's iterator runs, since the iterator may use the filter too.

use std::cell::Cell;
use std::iter::Peekable;
use std::path::PathBuf;
use std::sync::OnceLock;

use super::filter::Filter;
use super::geometry::BloomKind;
use super::hash::{BloomHasher, Funnel};
use super::operation::FilterOp;
use super::sample::HashSample;
use super::shared::SharedFilter;
use super::spool::HashSpool;
use crate::error::Result;
use crate::key::{Key, KeyScheme, KeyValue};
use crate::memory::KIB;
use crate::sys;

/// Keys are hashed this many at a time, which keeps their hashes in the cache.
const BATCH_LEN: usize = 4096;

/// Sorting a batch by slice takes several words for each key, and the spool takes one more.
const SLICED_BYTES_PER_KEY: usize = 72;

/// The largest sample for estimating the number of new keys. Its error is about half a percent.
const MAX_SAMPLE_LEN: usize = 1 << 17;

/// A thread does not keep buffers that a longer key has enlarged.
const MAX_KEPT_BUFFER_BYTES: usize = 16 * KIB;

thread_local! {
    /// Spares a call with one key its allocations.
    static ONE_KEY_BUFFERS: Cell<Option<Box<HashBuffers>>> = const { Cell::new(None) };
}

#[derive(Default)]
struct HashBuffers {
    hashes: Vec<u64>,
    normalised: Vec<u8>,
    scratch: Vec<u8>,
}

/// Applies the key options to keys, and hashes them.
#[derive(Clone, Copy)]
struct NormalisingHasher {
    hasher: BloomHasher,
    scheme: KeyScheme,
}

impl NormalisingHasher {
    fn accepts_every_key(self) -> bool {
        self.hasher == BloomHasher::Native && !self.scheme.ignore_case
    }

    #[inline(always)]
    fn hash<'k, 'b>(
        self,
        keys: impl Iterator<Item = Key<'k>>,
        buffers: &'b mut HashBuffers,
    ) -> Result<&'b [u64]> {
        let HashBuffers {
            hashes,
            normalised,
            scratch,
        } = buffers;
        hashes.clear();
        for key in keys {
            match key.name {
                KeyValue::Id(id) => self.hasher.push_id(id, hashes)?,
                KeyValue::Text(text) if self.scheme.rewrites() => {
                    normalised.clear();
                    self.scheme.normalise(text, normalised, scratch)?;
                    self.hasher.push_text(normalised, hashes)?;
                }
                KeyValue::Text(text) => self.hasher.push_text(text, hashes)?,
            }
        }
        Ok(hashes)
    }
}

pub struct KeyedFilter {
    pub filter: SharedFilter,
    funnel: Option<Funnel>,
    /// The key options that the program asked for, if any.
    requested_scheme: Option<KeyScheme>,
    /// Set once the filter's key options can no longer change.
    final_hasher: OnceLock<NormalisingHasher>,
    /// How many keys to take at a time if the filter needs slices.
    sliced_batch_len: usize,
    temp_dir: PathBuf,
}

impl KeyedFilter {
    pub fn new(
        filter: Filter,
        funnel: Option<Funnel>,
        requested_scheme: Option<KeyScheme>,
        batch_bytes: usize,
    ) -> Self {
        Self {
            filter: SharedFilter::new(filter),
            funnel,
            requested_scheme,
            final_hasher: OnceLock::new(),
            sliced_batch_len: (batch_bytes / SLICED_BYTES_PER_KEY).max(BATCH_LEN),
            temp_dir: sys::default_temp_dir(),
        }
    }

    /// Checks that the filter allows `op`, and returns the hasher for the call's keys.
    #[inline(always)]
    fn hasher_for(&self, op: FilterOp) -> Result<NormalisingHasher> {
        if op == FilterOp::Remove {
            self.filter.read().check_can_remove()?;
        }
        match self.final_hasher.get() {
            Some(&hasher) => Ok(hasher),
            None => self.choose_hasher(op),
        }
    }

    fn choose_hasher(&self, op: FilterOp) -> Result<NormalisingHasher> {
        let mut filter = self.filter.write();
        let hasher = filter.hasher(self.funnel)?;
        let recorded = filter.storage.state()?.scheme;
        let scheme = self.requested_scheme.or(recorded).unwrap_or_default();
        let will_add = op == FilterOp::Add;
        filter.check_or_record_scheme(scheme, will_add)?;
        let chosen = NormalisingHasher { hasher, scheme };
        // The first add records the options for good. Guava's file never records any.
        if recorded.is_some() || will_add || filter.geometry.kind == BloomKind::Guava {
            self.final_hasher.get_or_init(|| chosen);
        }
        Ok(chosen)
    }

    pub fn batch_len(&self) -> Result<usize> {
        Ok(self.batch_len_for(self.filter.needs_slices()?))
    }

    fn batch_len_for(&self, needs_slices: bool) -> usize {
        if needs_slices {
            self.sliced_batch_len
        } else {
            BATCH_LEN
        }
    }

    /// Returns whether the filter had the key.
    pub fn apply_one(&self, key: Key, op: FilterOp) -> Result<bool> {
        // The thread's buffers are gone if this is called while the thread is ending.
        let kept = ONE_KEY_BUFFERS.try_with(Cell::take).ok().flatten();
        let mut buffers = kept.unwrap_or_default();
        let hashes = self.hasher_for(op)?.hash([key].into_iter(), &mut buffers)?;
        let mut present = [false];
        if op == FilterOp::Test {
            self.filter.contains(hashes, &mut present)?;
        } else {
            self.filter.write().apply(op, hashes, &mut present)?;
        }
        if buffers.normalised.capacity() <= MAX_KEPT_BUFFER_BYTES {
            let _ = ONE_KEY_BUFFERS.try_with(|kept| kept.set(Some(buffers)));
        }
        Ok(present[0])
    }

    /// Returns whether the filter had each key.
    pub fn apply_many<'k>(
        &self,
        keys: impl Iterator<Item = Key<'k>>,
        op: FilterOp,
    ) -> Result<Vec<bool>> {
        let mut keys = keys.peekable();
        if keys.peek().is_none() {
            return Ok(Vec::new());
        }
        let hasher = self.hasher_for(op)?;
        let can_skip_spool = match (op, keys.size_hint().1) {
            (FilterOp::Test, _) => true,
            (FilterOp::Add, Some(max_keys)) if hasher.accepts_every_key() => {
                let mut filter = self.filter.write();
                // Another thread could use up the room of a filter that does not grow.
                filter.can_grow() && filter.has_room_for(max_keys as u64)?
            }
            _ => false,
        };
        if can_skip_spool {
            return self.test_or_add_in_batches(keys, hasher, op);
        }
        let mut change = self.begin(op)?;
        change.extend(keys)?;
        change.apply()
    }

    fn test_or_add_in_batches<'k>(
        &self,
        mut keys: Peekable<impl Iterator<Item = Key<'k>>>,
        hasher: NormalisingHasher,
        op: FilterOp,
    ) -> Result<Vec<bool>> {
        let min_keys = keys.size_hint().0;
        let mut present = Vec::with_capacity(min_keys);
        let mut buffers = HashBuffers::default();
        buffers.hashes.reserve(min_keys.min(BATCH_LEN));
        while keys.peek().is_some() {
            let hashes = hasher.hash(keys.by_ref().take(self.batch_len()?), &mut buffers)?;
            let answers = append_answers(&mut present, hashes.len() / hasher.hasher.words());
            if op == FilterOp::Test {
                self.filter.contains(hashes, answers)?;
            } else {
                self.filter.write().add_reserved(hashes, answers)?;
            }
        }
        Ok(present)
    }

    pub fn begin(&self, op: FilterOp) -> Result<PendingChange<'_>> {
        let hasher = self.hasher_for(op)?;
        Ok(PendingChange {
            target: self,
            op,
            hasher,
            spool: HashSpool::new(
                8 * self.sliced_batch_len,
                &self.temp_dir,
                hasher.hasher.words(),
            ),
            buffers: HashBuffers::default(),
        })
    }
}

/// Keys that have been hashed, of which all or none will be added or removed.
pub struct PendingChange<'f> {
    target: &'f KeyedFilter,
    op: FilterOp,
    hasher: NormalisingHasher,
    spool: HashSpool<'f>,
    buffers: HashBuffers,
}

impl PendingChange<'_> {
    pub fn extend<'k>(&mut self, keys: impl Iterator<Item = Key<'k>>) -> Result<()> {
        let mut keys = keys.peekable();
        while keys.peek().is_some() {
            let batch = keys.by_ref().take(BATCH_LEN);
            let hashes = self.hasher.hash(batch, &mut self.buffers)?;
            self.spool.push(hashes)?;
        }
        Ok(())
    }

    /// Returns whether the filter had each key.
    pub fn apply(mut self) -> Result<Vec<bool>> {
        let mut filter = self.target.filter.write();
        if self.op == FilterOp::Add && !filter.has_room_for(self.spool.keys as u64)? {
            let new_keys = self.estimate_new_keys(&mut filter)?;
            filter.reserve(new_keys.min(self.spool.keys as u64))?;
        }

        let words = filter.geometry.hash_words();
        let hashes = &mut self.buffers.hashes;
        let mut present = Vec::with_capacity(self.spool.keys);
        while present.len() < self.spool.keys {
            let batch_len = self.target.batch_len_for(filter.needs_slices()?);
            self.spool.read(present.len(), batch_len, hashes)?;
            let answers = append_answers(&mut present, hashes.len() / words);
            if self.op == FilterOp::Add {
                filter.add_reserved(hashes, answers)?;
            } else {
                filter.apply(self.op, hashes, answers)?;
            }
        }
        Ok(present)
    }

    fn estimate_new_keys(&mut self, filter: &mut Filter) -> Result<u64> {
        let words = filter.geometry.hash_words();
        let hashes = &mut self.buffers.hashes;
        let sample_len = (2 * self.target.sliced_batch_len).min(MAX_SAMPLE_LEN);
        let mut sample = HashSample::new(sample_len, words);
        for start in (0..self.spool.keys).step_by(BATCH_LEN) {
            self.spool.read(start, BATCH_LEN, hashes)?;
            sample.extend(hashes);
        }
        sample.estimate_absent(filter)
    }
}

/// Lengthens `present` for a batch of `keys` keys, and returns the new part.
fn append_answers(present: &mut Vec<bool>, keys: usize) -> &mut [bool] {
    let start = present.len();
    present.resize(start + keys, false);
    &mut present[start..]
}
