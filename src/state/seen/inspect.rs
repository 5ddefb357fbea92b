//! Going through a whole store: to count it, check it or list it.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use super::folder::{Finder, View};
use super::keys::{Batch, push_hex, text_of};
use super::redis::check_member;
use super::rule::{Action, Entry, Rule};
use super::segment::{Merge, Ranges, Reader, Segment};
use super::store::{Backend, SeenStore, StoreLimits};
use crate::error::Result;
use crate::exec;
use crate::exec::Progress;
use crate::key::Spelling;

/// What a store holds.
#[derive(Clone, Debug, PartialEq)]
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
    /// The JSON object that `seen info --json` prints.
    pub fn to_json(&self) -> String {
        let Self {
            keys,
            bytes,
            kind,
            options,
        } = self;
        format!(
            "{:#}\n",
            serde_json::json!({ "keys": keys, "bytes": bytes, "kind": kind, "options": options })
        )
    }
}

impl SeenStore {
    pub(super) fn info(&mut self) -> Result<SeenInfo> {
        let (keys, bytes) = match &mut self.backend {
            Backend::Absent => (0, 0),
            Backend::Folder(folder) => {
                let (view, bytes) = folder.contents()?;
                (count(view, self.limits)?, bytes)
            }
            Backend::Redis(set) => {
                return Ok(SeenInfo {
                    keys: set.len()?,
                    bytes: set.bytes()?,
                    kind: "digests",
                    options: Vec::new(),
                });
            }
        };
        let scheme = self.recorded_scheme()?;
        let kind = scheme.map_or(
            "unset",
            |scheme| if scheme.holds_ids() { "ids" } else { "text" },
        );
        Ok(SeenInfo {
            keys,
            bytes,
            kind,
            options: scheme.unwrap_or_default().options(),
        })
    }

    pub(super) fn verify(&mut self) -> Result<()> {
        match &mut self.backend {
            Backend::Absent => Ok(()),
            Backend::Folder(folder) => {
                folder.reload();
                folder
                    .contents()?
                    .0
                    .all()
                    .try_for_each(|segment| segment.verify())
            }
            Backend::Redis(set) => set.for_each_member(|member| check_member(member, &self.name)),
        }
    }

    /// Shows `visit` each key as text.
    pub(super) fn for_each_key(
        &mut self,
        mut visit: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let (scheme, mut hex) = (self.recorded_scheme()?.unwrap_or_default(), Vec::new());
        match &mut self.backend {
            Backend::Absent => Ok(()),
            Backend::Redis(set) => set.for_each_member(visit),
            Backend::Folder(folder) => {
                folder
                    .contents()?
                    .0
                    .for_each(&mut Reader::new(0)?, |key, entry| match scheme.spelling {
                        _ if entry.stamp == 0 => Ok(()),
                        Spelling::Binary => {
                            hex.clear();
                            push_hex(&text_of(key, scheme), &mut hex);
                            visit(&hex)
                        }
                        _ => visit(&text_of(key, scheme)),
                    })
            }
        }
    }
}

/// The oldest segment is usually most of a store and knows its own count, so only the newer keys
/// are read, and looked up in it.
fn count(view: &View, limits: StoreLimits) -> Result<u64> {
    let only = |segments: &[Arc<Segment>]| View {
        segments: segments.into(),
        ..View::default()
    };
    let (oldest, newer) = view.segments.split_at(view.segments.len().min(1));
    let (all, oldest) = (only(&view.segments), only(oldest));
    let mut recent = Change::new(&all, limits)?;
    view.recent
        .iter()
        .try_for_each(|(key, entry)| recent.note(key, entry))?;
    let total = AtomicI64::new(
        oldest
            .all()
            .map(|segment| segment.listing.remembered as i64)
            .sum::<i64>()
            + recent.total()?,
    );
    if let Some(largest) = newer.iter().max_by_key(|segment| segment.listing.len) {
        let (ranges, threads) = (
            Ranges::new(largest)?,
            limits.threads_for(view.longest_key()),
        );
        exec::run(
            Ranges::threads(largest, threads),
            &Progress::default(),
            |worker| {
                let (mut change, mut reader) = (Change::new(&oldest, limits)?, Reader::new(0)?);
                while let Some(range) = ranges.next(worker)? {
                    let mut merge = Merge::new(
                        newer.iter().map(|segment| &**segment),
                        &range.start,
                        &mut reader,
                    )?;
                    while let Some((key, entry)) =
                        merge.current().filter(|(key, _)| range.reaches(key))
                    {
                        change
                            .note(key, entry)
                            .and_then(|()| merge.advance(&mut reader))?;
                    }
                }
                change
                    .total()
                    .map(|change| _ = total.fetch_add(change, Relaxed))
            },
        )?;
    }
    Ok(total.into_inner() as u64)
}

/// What entries, noted in order, do to the number of keys in an `older` part of the store.
struct Change<'v> {
    older: &'v View,
    finder: Finder,
    batch: Batch,
    total: i64,
}

impl<'v> Change<'v> {
    fn new(older: &'v View, limits: StoreLimits) -> Result<Self> {
        Ok(Self {
            older,
            finder: Finder::new(limits.thread_cache_bytes())?,
            batch: Batch::default(),
            total: 0,
        })
    }

    #[inline(always)]
    fn note(&mut self, key: &[u8], entry: Entry) -> Result<()> {
        self.total += i64::from(entry.stamp != 0);
        self.batch.push(key, 0);
        if self.batch.is_full() {
            self.total().map(drop)
        } else {
            Ok(())
        }
    }

    fn total(&mut self) -> Result<i64> {
        let (rule, mut were_known) = (Rule::new(Action::AskKnown, None), Vec::new());
        self.finder.judge(
            self.older,
            &self.batch,
            &rule,
            None,
            |_| Ok(false),
            &mut were_known,
        )?;
        self.total -= were_known.iter().filter(|&&was_known| was_known).count() as i64;
        self.batch.clear();
        Ok(self.total)
    }
}
