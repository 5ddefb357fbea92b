//! Going through a whole store: to count it, check it or list it.

use super::folder::{Finder, View};
use super::keys::{Batch, push_hex, text_of};
use super::redis::is_digest;
use super::rule::{Act, Rule};
use super::segment::Reader;
use super::store::{Backend, Store};
use crate::error::{Error, Result, quoted};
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
        let Self { keys, bytes, kind, options } = self;
        format!(
            "{:#}\n",
            serde_json::json!({ "keys": keys, "bytes": bytes, "kind": kind, "options": options })
        )
    }
}

impl Store {
    pub(super) fn info(&mut self) -> Result<SeenInfo> {
        let (keys, bytes) = match &mut self.backend {
            Backend::Absent => (0, 0),
            Backend::Folder(folder) => {
                let (view, bytes) = folder.contents()?;
                (count(view, self.limits.thread_cache_bytes())?, bytes)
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
        let kind = scheme.map_or("unset", |scheme| if scheme.holds_ids() { "ids" } else { "text" });
        Ok(SeenInfo { keys, bytes, kind, options: scheme.unwrap_or_default().options() })
    }

    pub(super) fn verify(&mut self) -> Result<()> {
        match &mut self.backend {
            Backend::Absent => Ok(()),
            Backend::Folder(folder) => {
                folder.reload();
                folder.contents()?.0.all().try_for_each(|segment| segment.verify())
            }
            Backend::Redis(set) => set.for_each_member(|member| {
                if is_digest(member) {
                    return Ok(());
                }
                let problem = format!(
                    "its member {} is no SHA-1 in lower-case hex, so no key can match it",
                    quoted(member)
                );
                Err(Error::input(&self.name, problem))
            }),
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
                folder.contents()?.0.for_each(0, &mut Reader::new(0)?, |key, entry| {
                    match scheme.spelling {
                        _ if entry.stamp == 0 => Ok(()),
                        Spelling::Binary => {
                            hex.clear();
                            push_hex(&text_of(key, scheme), &mut hex);
                            visit(&hex)
                        }
                        _ => visit(&text_of(key, scheme)),
                    }
                })
            }
        }
    }
}

/// The oldest segment is usually most of a store and knows its own count, so only the newer keys
/// are read, and looked up in it.
fn count(view: &View, cache_bytes: usize) -> Result<u64> {
    let oldest =
        View { segments: view.segments.iter().take(1).cloned().collect(), ..View::default() };
    let (mut added, mut overruled) =
        (oldest.all().map(|segment| segment.listing.remembered).sum::<u64>(), 0);
    let (mut finder, mut batch, mut is_remembered) =
        (Finder::new(cache_bytes)?, Batch::default(), Vec::new());
    let rule = Rule::new(Act::Forget, None);
    let mut look_up = |batch: &mut Batch| {
        finder.judge(&oldest, batch, &rule, u64::MAX, |_| Ok(false), &mut is_remembered)?;
        overruled += is_remembered.iter().filter(|&&is_remembered| is_remembered).count() as u64;
        batch.clear();
        Ok(())
    };
    view.for_each(1, &mut Reader::new(0)?, |key, entry| {
        added += u64::from(entry.stamp != 0);
        batch.push(key, 0);
        if batch.is_full() { look_up(&mut batch) } else { Ok(()) }
    })?;
    look_up(&mut batch).map(|()| added - overruled)
}
