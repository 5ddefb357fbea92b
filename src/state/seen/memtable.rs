//! The journal's entries, in memory and in key order.

use std::collections::BTreeMap;
use std::ops::Bound::Included;

use super::entry::SeenEntry;
use super::key_batch::KeyBatch;
use super::segment::BlockCursor;
use crate::memory::KIB;

#[derive(Clone, Default)]
pub struct Memtable {
    entries: BTreeMap<Box<[u8]>, SeenEntry>,
    key_bytes: usize,
}

impl Memtable {
    /// Adds the entries of a block. `None` if the block is malformed.
    pub fn insert(&mut self, block: &[u8], holds_ids: bool) -> Option<()> {
        let mut cursor = BlockCursor::default();
        cursor.rewind(holds_ids);
        while cursor.advance(block)? {
            let key = cursor.key();
            if self.entries.insert(key.into(), cursor.entry).is_none() {
                self.key_bytes += key.len();
            }
        }
        Some(())
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// The journal's own limit is not enough: entries can take far more memory than file.
    pub fn is_full(&self) -> bool {
        self.entries.len() >= 4096 || self.key_bytes >= 256 * KIB
    }

    pub fn iter(&self) -> impl Iterator<Item = (&[u8], SeenEntry)> {
        self.entries.iter().map(|(key, &entry)| (&key[..], entry))
    }

    /// Fills in `answers` for the keys of the sorted `batch` that have an entry here.
    pub fn find(&self, batch: &KeyBatch, answers: &mut [Option<SeenEntry>]) {
        let Some(last) = batch.len().checked_sub(1) else {
            return;
        };
        if last == 0 {
            answers[0] = self.entries.get(batch.key(0)).copied();
            return;
        }
        let bounds = (Included(batch.key(0)), Included(batch.key(last)));
        let mut index = 0;
        for (key, &entry) in self.entries.range::<[u8], _>(bounds) {
            index = batch.lower_bound(key, index);
            while index <= last && batch.key(index) == &key[..] {
                answers[index] = Some(entry);
                index += 1;
            }
        }
    }
}
