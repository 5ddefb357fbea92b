//! Merges the entries of equal keys in a hash table of limited size.

use super::entry;
use super::state::{KeepPolicy, KeyState};
use super::table::{KeyTable, SeededHasher};
use crate::error::Result;
use crate::memory::MIB;
use crate::sys::HUGE_PAGE;

/// Entries go into the table this many at a time.
const BATCH: usize = 512;

pub struct EntryMerger {
    policy: KeepPolicy,
    table: KeyTable,
    hasher: SeededHasher,
    max_table_bytes: usize,
}

impl EntryMerger {
    pub fn new(policy: KeepPolicy, bytes: usize) -> Result<Self> {
        let uses_huge_pages = bytes >= 8 * MIB;
        let huge_pages_from = if uses_huge_pages { MIB / 4 } else { usize::MAX };
        // A huge page is resident as a whole once any of it is touched.
        let slack = if uses_huge_pages { HUGE_PAGE } else { 0 };
        Ok(Self {
            policy,
            table: KeyTable::new(bytes, huge_pages_from)?.with_payloads(policy.has_payload),
            hasher: SeededHasher::random(),
            max_table_bytes: bytes - slack,
        })
    }

    /// Merges entries and advances `entries` past them. Returns false if the table fills up first.
    pub fn merge(&mut self, entries: &mut &[u8]) -> Result<bool> {
        let mut hashes = [0; BATCH];
        let mut batch = [(&[][..], KeyState::NONE); BATCH];
        while !entries.is_empty() {
            let mut rest = *entries;
            let mut len = 0;
            while len < BATCH
                && let Some((key, state)) = entry::take(&mut rest)
            {
                hashes[len] = self.hasher.hash(key);
                batch[len] = (key, state);
                len += 1;
            }
            let batch_bytes = entries.len() - rest.len();
            // A table with one key is never reported as full, because no split could make that
            // key's partition smaller. The memory plan has room for any two keys.
            if !self.table.has_room(len, batch_bytes, self.max_table_bytes) && self.table.len() > 1
            {
                return Ok(false);
            }
            self.table.merge_all(
                &self.policy,
                &hashes[..len],
                |index| batch[index],
                |_, _, _| (),
            )?;
            *entries = rest;
        }
        Ok(true)
    }

    /// Calls `visit` with each key and its merged state, and empties the table.
    #[inline(always)]
    pub fn drain(&mut self, mut visit: impl FnMut(&[u8], KeyState) -> Result<()>) -> Result<()> {
        for (key, state) in self.table.iter() {
            visit(key, state)?;
        }
        self.table.clear();
        Ok(())
    }
}
