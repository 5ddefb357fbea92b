//! All the places that an entry can be in, and looking keys up in them, the newest first.

use std::collections::BTreeMap;
use std::ops::Bound::Included;
use std::sync::Arc;

use crate::error::Result;
use crate::memory::KIB;
use crate::state::seen::keys::Batch;
use crate::state::seen::limits::check_whole;
use crate::state::seen::rule::{Entry, Found, Rule};
use crate::state::seen::segment::{self, Cursor, Merge, Reader, Segment};

/// The journal's entries.
#[derive(Clone, Default)]
pub struct Recent {
    entries: BTreeMap<Box<[u8]>, Entry>,
    key_bytes: usize,
}

impl Recent {
    /// `None` if the block is malformed.
    pub fn insert(&mut self, block: &[u8], holds_ids: bool) -> Option<()> {
        let mut cursor = Cursor::default();
        cursor.rewind(holds_ids);
        while cursor.advance(block)? {
            if self
                .entries
                .insert(cursor.key().into(), cursor.entry)
                .is_none()
            {
                self.key_bytes += cursor.key().len();
            }
        }
        Some(())
    }

    /// Entries can take far more memory than they do of the journal.
    pub fn is_full(&self) -> bool {
        self.entries.len() >= 4096 || self.key_bytes >= 256 * KIB
    }

    pub fn iter(&self) -> impl Iterator<Item = (&[u8], Entry)> {
        self.entries.iter().map(|(key, &entry)| (&key[..], entry))
    }

    fn find(&self, batch: &Batch, answers: &mut [Option<Entry>]) {
        let Some(last) = batch.len().checked_sub(1) else {
            return;
        };
        if last == 0 {
            return answers[0] = self.entries.get(batch.key(0)).copied();
        }
        let mut index = 0;
        for (key, &entry) in self
            .entries
            .range::<[u8], _>((Included(batch.key(0)), Included(batch.key(last))))
        {
            index = batch.first_not_below(key, index);
            while index <= last && batch.key(index) == &key[..] {
                (answers[index], index) = (Some(entry), index + 1);
            }
        }
    }
}

#[derive(Clone, Default)]
pub struct View {
    pub recent: Arc<Recent>,
    /// The oldest first.
    pub segments: Vec<Arc<Segment>>,
    pub claims: Vec<Arc<Segment>>,
}

impl View {
    pub fn all(&self) -> impl Iterator<Item = &Arc<Segment>> {
        self.segments.iter().chain(&self.claims)
    }

    fn is_empty(&self) -> bool {
        self.all().next().is_none() && self.recent.entries.is_empty()
    }

    pub fn ids(&self) -> Vec<u64> {
        self.all().map(|segment| segment.listing.id).collect()
    }

    pub fn longest_key(&self) -> usize {
        self.all()
            .map(|segment| segment.listing.longest_key as usize)
            .max()
            .unwrap_or(0)
    }

    /// What is not among the `known` segments, and all that is newer, which may overrule it.
    pub fn since(&self, known: &[u64]) -> Self {
        let is_known = |segment: &&Arc<Segment>| known.contains(&segment.listing.id);
        Self {
            recent: self.recent.clone(),
            segments: self.segments.iter().skip_while(is_known).cloned().collect(),
            claims: self
                .claims
                .iter()
                .filter(|claim| !is_known(claim))
                .cloned()
                .collect(),
        }
    }

    /// Shows `visit` the newest entry of each key in order.
    pub fn for_each(
        &self,
        reader: &mut Reader,
        mut visit: impl FnMut(&[u8], Entry) -> Result<()>,
    ) -> Result<()> {
        let mut merge = Merge::new(self.segments.iter().map(|segment| &**segment), &[], reader)?;
        let mut recent = self.recent.iter().peekable();
        while let Some((key, entry)) = merge.current() {
            let mut is_overruled = false;
            while let Some((newer_key, entry)) = recent.next_if(|&(newer_key, _)| newer_key <= key)
            {
                is_overruled = newer_key == key;
                visit(newer_key, entry)?;
            }
            if !is_overruled {
                if entry.stamp != 0 {
                    check_whole(key, || self.longest_key())?;
                }
                visit(key, entry)?;
            }
            merge.advance(reader)?;
        }
        recent.try_for_each(|(key, entry)| visit(key, entry))
    }
}

/// One thread's means of looking keys up.
pub struct Finder {
    reader: Reader,
    hashes: Vec<u64>,
    answers: Vec<Option<Entry>>,
    /// For each key of the last batch, unless there was nothing to look up.
    pub found: Vec<Found>,
}

impl Finder {
    pub fn new(cache_bytes: usize) -> Result<Self> {
        Ok(Self {
            reader: Reader::new(cache_bytes)?,
            hashes: Vec::new(),
            answers: Vec::new(),
            found: Vec::new(),
        })
    }

    /// Says of each key whether it passes `rule`. `us` is this process's number.
    pub fn judge(
        &mut self,
        view: &View,
        batch: &Batch,
        rule: &Rule,
        us: Option<u64>,
        is_running: impl FnMut(u64) -> Result<bool>,
        passed: &mut Vec<bool>,
    ) -> Result<()> {
        passed.clear();
        self.found.clear();
        if !rule.looks_up() || view.is_empty() {
            passed.resize(batch.len(), rule.passes(Found::default(), 0, us));
            return Ok(());
        }
        self.find(view, batch, is_running)?;
        passed.extend(
            self.found
                .iter()
                .zip(batch.digests.iter())
                .map(|(&found, &digest)| rule.passes(found, digest, us)),
        );
        Ok(())
    }

    fn find(
        &mut self,
        view: &View,
        batch: &Batch,
        mut is_running: impl FnMut(u64) -> Result<bool>,
    ) -> Result<()> {
        let Self {
            reader,
            hashes,
            answers,
            found,
        } = self;
        hashes.clear();
        if view.all().next().is_some() {
            hashes.extend(batch.iter().map(|(key, _)| segment::hash(key)));
        }
        answers.clear();
        answers.resize(batch.len(), None);
        view.recent.find(batch, answers);
        for segment in view.segments.iter().rev() {
            reader.find(segment, batch, hashes, answers)?;
        }
        for entry in answers.iter().map(|answer| answer.unwrap_or_default()) {
            found.push(Found {
                entry,
                is_claimed: entry.owner != 0 && is_running(entry.owner)?,
            });
        }
        for claim in &view.claims {
            answers.fill(None);
            reader.find(claim, batch, hashes, answers)?;
            if answers.iter().any(Option::is_some) && is_running(claim.listing.owner)? {
                found
                    .iter_mut()
                    .zip(&*answers)
                    .for_each(|(found, answer)| found.is_claimed |= answer.is_some());
            }
        }
        Ok(())
    }
}
