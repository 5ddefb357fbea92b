//! An exact set for one run, which answers at once however large it gets.

use std::path::{Path, PathBuf};

use super::folder::{Finder, View};
use super::keys::{Batch, PLAIN_LEN, push_stored};
use super::merging::{Cleanup, choose, merge};
use super::rule::{Action, Rule};
use super::segment::{Packer, Writer};
use super::store::StoreLimits;
use crate::engine::group::{KeepPolicy, KeyTable, SeededHasher, Side};
use crate::engine::sort::order_of;
use crate::error::Result;
use crate::exec;
use crate::exec::Progress;
use crate::memory::{Budget, Size};

/// What sorting the table takes for each key.
const SORT_COST: usize = 48;

const FIRST_OF_EACH: KeepPolicy = KeepPolicy {
    keep_last: false,
    min_count: 1,
    max_count: u64::MAX,
    has_payload: false,
    intersects: 0,
    counts: false,
};

/// Tells the first of each key in a stream that cannot be read twice, exactly and under a cap.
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
    spilled: View,
    finder: Finder,
    limits: StoreLimits,
    temp_dir: PathBuf,
    batch: Batch,
    hashes: Vec<u64>,
}

impl FirstSeen {
    /// `mem` has room for a batch of a 32nd of it. A key may be a 256th as long.
    pub fn new(mem: Size, temp_dir: impl AsRef<Path>) -> Result<Self> {
        let mut budget = Budget::new(mem)?;
        let limits = StoreLimits::new(
            budget.cap(),
            exec::threads(None, budget.cap()),
            budget.cap() / 64,
        );
        budget.reserve(limits.memory(false) + budget.cap() / 8);
        let table_bytes = budget.left();
        Ok(Self {
            table: KeyTable::new(
                table_bytes,
                if table_bytes < 64 << 20 {
                    usize::MAX
                } else {
                    1 << 20
                },
            )?,
            table_bytes,
            hasher: SeededHasher::random(),
            spilled: View::default(),
            finder: Finder::new(limits.cache_bytes)?,
            limits,
            temp_dir: temp_dir.as_ref().into(),
            batch: Batch::default(),
            hashes: Vec::new(),
        })
    }

    /// From then on, large batches are far faster by the key than small ones.
    pub fn has_spilled(&self) -> bool {
        !self.spilled.segments.is_empty()
    }

    /// Says of each key whether it has not come before. A key is its `N` parts, joined.
    pub fn are_first<'k, const N: usize>(
        &mut self,
        keys: impl IntoIterator<Item = [&'k [u8]; N]>,
    ) -> Result<Vec<bool>> {
        self.batch.clear();
        for parts in keys {
            let len = parts.iter().map(|part| part.len()).sum();
            self.limits.check_key(len, || "a key".into())?;
            self.batch.push_with(0, |bytes| match len {
                ..=PLAIN_LEN => parts.iter().for_each(|part| bytes.extend_from_slice(part)),
                _ => push_stored(&parts.concat(), bytes),
            });
        }
        let (count, sorting) = (
            self.batch.len(),
            (self.table.len() + self.batch.len()) * SORT_COST,
        );
        if self.table.len() > 0
            && !self.table.has_room(
                count,
                self.batch.bytes(),
                self.table_bytes.saturating_sub(sorting),
            )
        {
            self.spill()?;
        }
        // Nothing is noted until nothing can fail any more.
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

    fn are_unspilled(&mut self) -> Result<Vec<bool>> {
        let mut answers = vec![true; self.batch.len()];
        if self.has_spilled() {
            let (rule, mut part, mut passed) = (
                Rule::new(Action::AskNew, None),
                Batch::default(),
                Vec::new(),
            );
            for indexes in self.batch.order().chunks(2048) {
                self.batch.gather(indexes, &mut part);
                self.finder.judge(
                    &self.spilled,
                    &part,
                    &rule,
                    None,
                    |_| Ok(false),
                    &mut passed,
                )?;
                indexes
                    .iter()
                    .zip(&passed)
                    .for_each(|(&index, &is_new)| answers[index] = is_new);
            }
        }
        Ok(answers)
    }

    fn spill(&mut self) -> Result<()> {
        let new_writer = || Writer::new(&self.temp_dir, false, false);
        let (mut packer, mut writer, entry) = (
            Packer::new(false)?,
            new_writer(),
            Rule::new(Action::Remember, None).outcome(0),
        );
        let mut keys = Vec::with_capacity(self.table.len());
        keys.extend(self.table.iter().map(|(key, _)| key));
        for index in order_of(keys.len(), |index| keys[index]) {
            packer.push(keys[index], entry, |parcel| writer.put(parcel))?;
        }
        packer.flush(|parcel| writer.put(parcel))?;
        let segments = &mut self.spilled.segments;
        segments.push(writer.finish()?.segment.into());
        self.table.clear();
        while let Some(run) = choose(
            &Vec::from_iter(segments.iter().map(|segment| segment.listing)),
            |_| true,
        ) {
            let parts = Vec::from_iter(segments[run.clone()].iter().map(|segment| &**segment));
            let merged = merge(
                &parts,
                &Cleanup::default(),
                self.limits,
                new_writer(),
                &Progress::default(),
            )?;
            segments.splice(run, [merged.segment.into()]);
        }
        Ok(())
    }
}

impl std::fmt::Debug for FirstSeen {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("FirstSeen").finish_non_exhaustive()
    }
}
