//! What a [`BloomFilter`](super::BloomFilter)'s calls do with a program's keys.
//!
//! A filter cannot take an add back, and a key that was added without its answer being returned
//! would never be new again. So a call that changes many keys goes in this order:
//!
//! 1. hash every key into a spool, which finds any bad key;
//! 2. reserve room for the keys that are new, which finds a full filter, disk or server;
//! 3. apply the hashes.
//!
//! An add skips the spool if no key can be bad and there is room for all. The lock is never held
//! while the caller's iterator runs, since that may use the filter too.

use std::iter::Peekable;
use std::path::PathBuf;

use parking_lot::Mutex;

use super::cells::Op;
use super::filter::Filter;
use super::hash::{BloomHasher, Funnel};
use super::sample::HashSample;
use super::spool::HashSpool;
use crate::error::Result;
use crate::key::{Key, Name, Scheme};
use crate::sys;

/// Keys are hashed so many at a time, which keeps their hashes in the cache.
const BATCH: usize = 4096;

/// The most hashes to estimate the new keys from, which gives an error of about half a percent.
const MAX_SAMPLE: usize = 1 << 17;

pub struct Calls {
    shared: Mutex<Shared>,
    /// How many keys to take at a time if the filter is in slices.
    large_batch: usize,
    temp_dir: PathBuf,
}

struct Shared {
    filter: Filter,
    funnel: Option<Funnel>,
    /// The key options that were asked for.
    scheme: Option<Scheme>,
    /// Those that the filter has, once they can no longer change.
    settled: Option<Scheme>,
    /// For calls with one key.
    buffers: Buffers,
}

#[derive(Default)]
struct Buffers {
    hashes: Vec<u64>,
    normalised: Vec<u8>,
    spare: Vec<u8>,
}

/// How one call's keys become hashes.
#[derive(Clone, Copy)]
struct KeyHasher {
    hasher: BloomHasher,
    scheme: Scheme,
}

impl KeyHasher {
    fn takes_every_key(self) -> bool {
        self.hasher.0.is_none() && !self.scheme.ignore_case
    }

    #[inline(always)]
    fn hash<'k, 'b>(
        self,
        keys: impl Iterator<Item = Key<'k>>,
        buffers: &'b mut Buffers,
    ) -> Result<&'b [u64]> {
        let Buffers {
            hashes,
            normalised,
            spare,
        } = buffers;
        hashes.clear();
        for key in keys {
            match key.name {
                Name::Id(id) => self.hasher.push_id(id, hashes)?,
                Name::Text(text) if self.scheme.rewrites() => {
                    normalised.clear();
                    self.scheme.normalise(text, normalised, spare)?;
                    self.hasher.push_text(normalised, hashes)?;
                }
                Name::Text(text) => self.hasher.push_text(text, hashes)?,
            }
        }
        Ok(hashes)
    }
}

impl Shared {
    #[inline(always)]
    fn key_hasher(&mut self, op: Op) -> Result<KeyHasher> {
        self.filter.check_op(op)?;
        let hasher = self.filter.hasher(self.funnel)?;
        if let Some(scheme) = self.settled {
            return Ok(KeyHasher { hasher, scheme });
        }
        let scheme = self.scheme.or(self.filter.scheme()?).unwrap_or_default();
        self.filter.agree(scheme, op == Op::Add)?;
        self.settled = self.filter.scheme()?;
        Ok(KeyHasher { hasher, scheme })
    }
}

impl Calls {
    /// `memory` is for batches.
    pub fn new(
        filter: Filter,
        funnel: Option<Funnel>,
        scheme: Option<Scheme>,
        memory: usize,
    ) -> Self {
        let shared = Shared {
            filter,
            funnel,
            scheme,
            settled: None,
            buffers: Buffers::default(),
        };
        // Sorting a batch by slice takes several words for each key, and the spool one more.
        let large_batch = (memory / 72).max(BATCH);
        Self {
            shared: Mutex::new(shared),
            large_batch,
            temp_dir: sys::default_temp_dir(),
        }
    }

    pub fn with_filter<T>(&self, work: impl FnOnce(&mut Filter) -> T) -> T {
        work(&mut self.shared.lock().filter)
    }

    pub fn batch_len(&self, filter: &mut Filter) -> Result<usize> {
        Ok(if filter.slice_bits(0)? > 0 {
            self.large_batch
        } else {
            BATCH
        })
    }

    /// Says whether the key was there.
    pub fn one(&self, key: Key, op: Op) -> Result<bool> {
        let (shared, mut present) = (&mut *self.shared.lock(), [false]);
        let hashes = shared
            .key_hasher(op)?
            .hash([key].into_iter(), &mut shared.buffers)?;
        shared.filter.apply(op, hashes, &mut present)?;
        Ok(present[0])
    }

    /// Says of each key whether it was there.
    pub fn many<'k>(&self, keys: impl Iterator<Item = Key<'k>>, op: Op) -> Result<Vec<bool>> {
        let mut keys = keys.peekable();
        if keys.peek().is_none() {
            return Ok(Vec::new());
        }
        let key_hasher = self.shared.lock().key_hasher(op)?;
        let can_stream = match (op, keys.size_hint()) {
            (Op::Test, _) => true,
            // Another thread could take the last room of a filter that does not grow.
            (Op::Add, (_, Some(max_keys))) if key_hasher.takes_every_key() => {
                let filter = &mut self.shared.lock().filter;
                filter.can_grow() && filter.has_room_for(max_keys as u64)?
            }
            _ => false,
        };
        if can_stream {
            self.stream(keys, key_hasher, op)
        } else {
            let mut change = self.begin(op)?;
            change.extend(keys)?;
            change.apply()
        }
    }

    pub fn begin(&self, op: Op) -> Result<PendingChange<'_>> {
        Ok(PendingChange {
            calls: self,
            op,
            key_hasher: self.shared.lock().key_hasher(op)?,
            spool: HashSpool::new(8 * self.large_batch, &self.temp_dir),
            buffers: Buffers::default(),
            count: 0,
        })
    }

    fn stream<'k>(
        &self,
        mut keys: Peekable<impl Iterator<Item = Key<'k>>>,
        key_hasher: KeyHasher,
        op: Op,
    ) -> Result<Vec<bool>> {
        let (mut present, mut buffers) =
            (Vec::with_capacity(keys.size_hint().0), Buffers::default());
        buffers.hashes.reserve(keys.size_hint().0.min(BATCH));
        while keys.peek().is_some() {
            let batch_len = self.with_filter(|filter| self.batch_len(filter))?;
            let hashes = key_hasher.hash(keys.by_ref().take(batch_len), &mut buffers)?;
            self.with_filter(|filter| apply(filter, op, hashes, &mut present))?;
        }
        Ok(present)
    }
}

/// Keys that have been hashed, to be applied all or none.
pub struct PendingChange<'c> {
    calls: &'c Calls,
    op: Op,
    key_hasher: KeyHasher,
    spool: HashSpool<'c>,
    buffers: Buffers,
    count: usize,
}

impl PendingChange<'_> {
    pub fn extend<'k>(&mut self, keys: impl Iterator<Item = Key<'k>>) -> Result<()> {
        let mut keys = keys.peekable();
        while keys.peek().is_some() {
            let hashes = self
                .key_hasher
                .hash(keys.by_ref().take(BATCH), &mut self.buffers)?;
            self.spool.push(hashes)?;
            self.count += hashes.len() / self.key_hasher.hasher.words();
        }
        Ok(())
    }

    /// Says of each key whether it was there.
    pub fn apply(self) -> Result<Vec<bool>> {
        let Self {
            calls,
            op,
            key_hasher,
            mut spool,
            mut buffers,
            count,
        } = self;
        let words = key_hasher.hasher.words();
        let (filter, hashes) = (&mut calls.shared.lock().filter, &mut buffers.hashes);
        if op == Op::Add && !filter.has_room_for(count as u64)? {
            let mut sample = HashSample::new((2 * calls.large_batch).min(MAX_SAMPLE), words);
            for start in (0..count).step_by(BATCH) {
                spool.read(start * words, BATCH * words, hashes)?;
                sample.extend(hashes);
            }
            let new_keys = sample.estimate_absent(filter)?;
            filter.reserve(new_keys.min(count as u64))?;
        }

        let mut present = Vec::with_capacity(count);
        while present.len() < count {
            spool.read(
                present.len() * words,
                calls.batch_len(filter)? * words,
                hashes,
            )?;
            apply(filter, op, hashes, &mut present)?;
        }
        Ok(present)
    }
}

/// Appends the answers for a batch to `present`. An add has made sure of its room.
fn apply(filter: &mut Filter, op: Op, hashes: &[u64], present: &mut Vec<bool>) -> Result<()> {
    let done = present.len();
    present.resize(done + hashes.len() / filter.words(), false);
    match op {
        Op::Add => filter.add_reserved(hashes, &mut present[done..]),
        Op::Test | Op::Remove => filter.apply(op, hashes, &mut present[done..]),
    }
}
