//! Reads a whole store, to count, verify or export its keys.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use serde::Serialize;

use super::open::{SeenStore, StoreBackend};
use crate::error::Result;
use crate::exec::{self, Progress};
use crate::key::KeyType;
use crate::state::seen::entry::SeenEntry;
use crate::state::seen::finder::KeyFinder;
use crate::state::seen::key_batch::KeyBatch;
use crate::state::seen::keys::{push_hex, text_of};
use crate::state::seen::limits::StoreLimits;
use crate::state::seen::operation::{Action, Operation};
use crate::state::seen::redis::check_member;
use crate::state::seen::segment::{MergedScan, RangeSplitter, Segment, SegmentReader};
use crate::state::seen::view::StoreView;

/// What a store holds.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct SeenInfo {
    /// The keys that are remembered, however long ago.
    pub keys: u64,
    /// The size of a folder's files, or the memory that Redis says the set takes.
    pub bytes: u64,
    /// `ids` or `text`, `digests` for Redis, or `unset` for a folder that has had no key yet.
    pub kind: &'static str,
    /// The key options that a folder has recorded, as flags.
    pub options: Vec<&'static str>,
}

impl SeenInfo {
    /// The fields as an indented JSON object, and a newline.
    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("numbers and strings are valid JSON") + "\n"
    }
}

impl SeenStore {
    pub fn info(&mut self) -> Result<SeenInfo> {
        let (keys, bytes) = match &mut self.backend {
            StoreBackend::Absent => (0, 0),
            StoreBackend::Folder(folder) => {
                let (view, bytes) = folder.contents()?;
                (count_keys(view, self.limits)?, bytes)
            }
            StoreBackend::Redis(set) => {
                return Ok(SeenInfo {
                    keys: set.len()?,
                    bytes: set.bytes()?,
                    kind: "digests",
                    options: Vec::new(),
                });
            }
        };
        let scheme = self.recorded_scheme()?;
        let kind = match scheme {
            None => "unset",
            Some(scheme) if scheme.holds_ids() => "ids",
            Some(_) => "text",
        };
        Ok(SeenInfo {
            keys,
            bytes,
            kind,
            options: scheme.unwrap_or_default().options(),
        })
    }

    pub fn verify(&mut self) -> Result<()> {
        match &mut self.backend {
            StoreBackend::Absent => Ok(()),
            StoreBackend::Folder(folder) => {
                folder.reload();
                let (view, _) = folder.contents()?;
                for segment in view.all_segments() {
                    segment.verify()?;
                }
                Ok(())
            }
            StoreBackend::Redis(set) => {
                set.for_each_member(|member| check_member(member, &self.name))
            }
        }
    }

    /// Visits each remembered key as text.
    pub fn for_each_key(&mut self, mut visit: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let scheme = self.recorded_scheme()?.unwrap_or_default();
        match &mut self.backend {
            StoreBackend::Absent => Ok(()),
            StoreBackend::Redis(set) => set.for_each_member(visit),
            StoreBackend::Folder(folder) => {
                let (view, _) = folder.contents()?;
                let mut hex = Vec::new();
                view.for_each_entry(|key, entry| {
                    if entry.timestamp == 0 {
                        return Ok(());
                    }
                    let text = text_of(key, scheme);
                    if scheme.spelling != KeyType::Binary {
                        return visit(&text);
                    }
                    hex.clear();
                    push_hex(&text, &mut hex);
                    visit(&hex)
                })
            }
        }
    }
}

/// The oldest segment is usually the bulk of a store, and its count is in the manifest. So only the
/// newer keys are read, and looked up in the older segments.
fn count_keys(view: &StoreView, limits: StoreLimits) -> Result<u64> {
    let view_of = |segments: &[Arc<Segment>]| StoreView {
        segments: segments.into(),
        ..StoreView::default()
    };
    let (oldest, newer) = view.segments.split_at(view.segments.len().min(1));
    let oldest_count = oldest.first().map_or(0, |segment| segment.meta.remembered);

    let all_segments = view_of(&view.segments);
    let mut memtable_delta = KeyCountDelta::new(&all_segments, limits)?;
    for (key, entry) in view.memtable.iter() {
        memtable_delta.push(key, entry)?;
    }
    let total = AtomicI64::new(oldest_count as i64 + memtable_delta.total()?);

    if let Some(largest) = newer.iter().max_by_key(|segment| segment.meta.len) {
        let oldest = view_of(oldest);
        let ranges = RangeSplitter::new(largest)?;
        let threads = RangeSplitter::threads(largest, limits.threads_for(view.longest_key()));
        exec::run(threads, &Progress::default(), |worker| {
            let mut delta = KeyCountDelta::new(&oldest, limits)?;
            let mut reader = SegmentReader::new(0)?;
            while let Some(range) = ranges.next(worker)? {
                let segments = newer.iter().map(Arc::as_ref);
                let mut scan = MergedScan::new(segments, &range.start, &mut reader)?;
                while let Some((key, entry)) = scan.current()
                    && range.reaches(key)
                {
                    delta.push(key, entry)?;
                    scan.advance(&mut reader)?;
                }
            }
            total.fetch_add(delta.total()?, Relaxed);
            Ok(())
        })?;
    }
    Ok(total.into_inner() as u64)
}

/// How many keys some newer entries add to an `older` part of the store. They come in key order.
struct KeyCountDelta<'v> {
    older: &'v StoreView,
    finder: KeyFinder,
    /// The keys that have not been looked up in `older` yet.
    batch: KeyBatch,
    total: i64,
}

impl<'v> KeyCountDelta<'v> {
    fn new(older: &'v StoreView, limits: StoreLimits) -> Result<Self> {
        Ok(Self {
            older,
            finder: KeyFinder::new(limits.thread_cache_bytes())?,
            batch: KeyBatch::default(),
            total: 0,
        })
    }

    #[inline(always)]
    fn push(&mut self, key: &[u8], entry: SeenEntry) -> Result<()> {
        self.total += i64::from(entry.timestamp != 0);
        self.batch.push(key, 0);
        if self.batch.is_full() {
            self.total()?;
        }
        Ok(())
    }

    fn total(&mut self) -> Result<i64> {
        let operation = Operation::new(Action::AskKnown, None);
        let mut were_known = Vec::new();
        self.finder.decide(
            self.older,
            &self.batch,
            &operation,
            None,
            |_| Ok(false),
            &mut were_known,
        )?;
        self.total -= were_known.iter().filter(|&&was_known| was_known).count() as i64;
        self.batch.clear();
        Ok(self.total)
    }
}
