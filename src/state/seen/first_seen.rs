//! An exact set for one run, which answers at once however large it gets.

use std::path::{Path, PathBuf};

use super::finder::KeyFinder;
use super::key_batch::KeyBatch;
use super::keys::{PLAIN_LEN, push_stored};
use super::limits::StoreLimits;
use super::merge::{MergeCleanup, choose_merge, merge_segments};
use super::operation::{Action, Operation};
use super::segment::SegmentWriter;
use super::view::StoreView;
use crate::engine::group::{KeepPolicy, KeyTable, SeededHasher, Side};
use crate::engine::sort::sorted_indexes;
use crate::error::Result;
use crate::exec::{self, Progress};
use crate::memory::{Budget, Size};

/// The bytes for each key that sorting the table takes.
const SORT_COST: usize = 48;

const FIRST_OF_EACH: KeepPolicy = KeepPolicy {
    keep_last: false,
    min_count: 1,
    max_count: u64::MAX,
    has_payload: false,
    intersects: 0,
    has_counts: false,
};

/// Finds the first occurrence of each key in a stream that cannot be read twice, exactly and under
/// a memory cap.
///
/// Keys are in a hash table until that is full, and then in temporary files that have no names.
/// A [`Job`](crate::Job) is several times faster where records can wait for the end of the input.
///
/// ```
/// use extdedup::{FirstSeen, Options, Size};
///
/// let mut filter = FirstSeen::new(Size::mib(64), Options::default_temp_dir())?;
/// assert_eq!(filter.are_first([[&b"a"[..]], [b"b"], [b"a"]])?, [true, true, false]);
/// # Ok::<(), extdedup::Error>(())
/// ```
pub struct FirstSeen {
    table: KeyTable,
    table_bytes: usize,
    hasher: SeededHasher,
    spilled: StoreView,
    finder: KeyFinder,
    limits: StoreLimits,
    temp_dir: PathBuf,
    batch: KeyBatch,
    hashes: Vec<u64>,
}

impl FirstSeen {
    /// A batch may take up to a 32nd of `mem`, and a key up to a 256th.
    pub fn new(mem: Size, temp_dir: impl AsRef<Path>) -> Result<Self> {
        let mut budget = Budget::new(mem)?;
        let limits = StoreLimits::new(
            budget.cap(),
            exec::threads(None, budget.cap()),
            budget.cap() / 64,
        );
        budget.reserve(limits.memory(false) + budget.cap() / 8);
        let table_bytes = budget.left();
        let huge_pages_from = if table_bytes < 64 << 20 {
            usize::MAX
        } else {
            1 << 20
        };
        Ok(Self {
            table: KeyTable::new(table_bytes, huge_pages_from)?,
            table_bytes,
            hasher: SeededHasher::random(),
            spilled: StoreView::default(),
            finder: KeyFinder::new(limits.cache_bytes)?,
            limits,
            temp_dir: temp_dir.as_ref().into(),
            batch: KeyBatch::default(),
            hashes: Vec::new(),
        })
    }

    /// Whether some keys are on disk. From then on, large batches take far less time for each key
    /// than small ones.
    pub fn has_spilled(&self) -> bool {
        !self.spilled.segments.is_empty()
    }

    /// Says for each key whether this is its first occurrence. A key is its `N` parts, joined.
    pub fn are_first<'k, const N: usize>(
        &mut self,
        keys: impl IntoIterator<Item = [&'k [u8]; N]>,
    ) -> Result<Vec<bool>> {
        self.batch.clear();
        for parts in keys {
            let len = parts.iter().map(|part| part.len()).sum();
            self.limits.check_key(len, || "a key".into())?;
            self.batch.push_with(0, |bytes| {
                if len <= PLAIN_LEN {
                    for part in parts {
                        bytes.extend_from_slice(part);
                    }
                } else {
                    push_stored(&parts.concat(), bytes);
                }
            });
        }
        let count = self.batch.len();
        let sort_bytes = (self.table.len() + count) * SORT_COST;
        let limit = self.table_bytes.saturating_sub(sort_bytes);
        if self.table.len() > 0 && !self.table.has_room(count, self.batch.bytes(), limit) {
            self.spill()?;
        }
        // The disk is read before the table changes, so a failed read records no key.
        let mut are_first = self.are_unspilled()?;
        let Self {
            table,
            hasher,
            batch,
            hashes,
            ..
        } = self;
        hashes.clear();
        hashes.extend(batch.iter().map(|(key, _)| hasher.hash(key)));
        let entry = |index| (batch.key(index), Side::Main.state(0, 0));
        table.merge_all(&FIRST_OF_EACH, hashes, entry, |index, count_before, _| {
            are_first[index] &= count_before == 0
        })?;
        Ok(are_first)
    }

    /// Says for each key of the batch whether it is absent from the spilled segments.
    fn are_unspilled(&mut self) -> Result<Vec<bool>> {
        let mut answers = vec![true; self.batch.len()];
        if self.has_spilled() {
            let operation = Operation::new(Action::AskNew, None);
            let mut part = KeyBatch::default();
            let mut passed = Vec::new();
            for indexes in self.batch.order().chunks(2048) {
                self.batch.gather(indexes, &mut part);
                self.finder.decide(
                    &self.spilled,
                    &part,
                    &operation,
                    None,
                    |_| Ok(false),
                    &mut passed,
                )?;
                for (&index, &is_new) in indexes.iter().zip(&passed) {
                    answers[index] = is_new;
                }
            }
        }
        Ok(answers)
    }

    fn spill(&mut self) -> Result<()> {
        let new_writer = || SegmentWriter::temporary(&self.temp_dir, false);
        let entry = Operation::new(Action::Remember, None).committed_entry(0);
        let mut keys = Vec::with_capacity(self.table.len());
        keys.extend(self.table.iter().map(|(key, _)| key));
        let order = sorted_indexes(keys.len(), |index| keys[index]);
        let pending =
            new_writer().write_all(order.into_iter().map(|index| (keys[index], entry)))?;
        let segments = &mut self.spilled.segments;
        segments.push(pending.segment.into());
        self.table.clear();
        loop {
            let metas = Vec::from_iter(segments.iter().map(|segment| segment.meta));
            let Some(run) = choose_merge(&metas, |_| true) else {
                return Ok(());
            };
            let inputs = Vec::from_iter(segments[run.clone()].iter().map(|segment| &**segment));
            let cleanup = MergeCleanup::default();
            let progress = Progress::default();
            let merged = merge_segments(&inputs, &cleanup, self.limits, new_writer(), &progress)?;
            segments.splice(run, [merged.segment.into()]);
        }
    }
}

impl std::fmt::Debug for FirstSeen {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("FirstSeen").finish_non_exhaustive()
    }
}
