//! A folder or a Redis set behind one protocol: sift, settle, and then commit or release.

use std::path::{Path, PathBuf};

use super::folder::{Finder, Folder, Snapshot};
use super::keys::{Batch, stored_id};
use super::redis::RedisSet;
use super::rule::{Act, Rule};
use super::segment::{Draft, Packer, Ranges, Reader, Scan, Segment, Writer};
use super::sieve::{Sieve, TakeTags, collect};
use crate::budget::{KIB, MIB};
use crate::crew;
use crate::error::{Error, Result, display_path};
use crate::key::Scheme;
use crate::progress::{Phase, Progress};
use crate::remote::{self, Address};
use crate::sink::{Outbox, Queue, Sink};
use crate::sys::Scratch;

/// A thread's compressor, decompressor and batch.
const THREAD: usize = 640 * KIB;

/// The journal, its entries, a segment's writer, and the code of all this.
const SHARED: usize = 1792 * KIB;

/// A key may be as long as the cap divided by this.
const KEYS_PER_CAP: usize = 256;

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Read,
    Write,
    Create,
}

/// How a store keeps within its part of a cap.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    cap: usize,
    threads: usize,
    pub(super) cache_bytes: usize,
    pub(super) out_bytes: usize,
}

impl Limits {
    /// `cache_bytes` is for looking up small batches.
    pub fn new(cap: usize, threads: usize, cache_bytes: usize) -> Self {
        Self { cap, threads, cache_bytes, out_bytes: (cap / 128 / threads).min(4 * MIB) }
    }

    /// All that a store takes besides what it does with long keys, which is a sixteenth of the cap
    /// while sifting and an eighth while compacting.
    pub fn memory(&self, is_remote: bool) -> usize {
        let threads = self.threads * (THREAD + self.thread_cache_bytes() + self.out_bytes);
        threads + if is_remote { remote::MEMORY } else { SHARED + self.cache_bytes }
    }

    pub(super) fn thread_cache_bytes(&self) -> usize {
        (self.cap / 256 / self.threads).clamp(64 * KIB, 512 * KIB)
    }

    /// Each thread may hold a dozen copies of the longest key.
    pub(super) fn threads_for(&self, longest_key: usize) -> usize {
        (self.cap / 16 / (12 * longest_key + 1)).clamp(1, self.threads)
    }

    pub fn longest_key(cap: usize) -> usize {
        cap / KEYS_PER_CAP
    }

    #[inline(always)]
    pub fn check_key(&self, len: usize, place: impl FnOnce() -> String) -> Result<()> {
        if len <= Self::longest_key(self.cap) {
            return Ok(());
        }
        let what = format!("{} of {len} bytes, to be remembered,", place());
        Err(Error::Memory { what, needed: (len as u64).saturating_mul(KEYS_PER_CAP as u64) })
    }
}

pub(super) enum Backend {
    Folder(Box<Folder>),
    Redis(Box<RedisSet>),
    /// A folder that is not there, for a dry run.
    Absent,
}

pub struct Store {
    pub(super) backend: Backend,
    pub name: String,
    /// This run made it.
    pub is_new: bool,
    /// Redis does not tell an empty set from a key that is misspelt.
    pub is_empty_set: bool,
    pub limits: Limits,
    /// How this run makes keys, once that is known.
    pub(super) scheme: Option<Scheme>,
    temp_dir: PathBuf,
}

/// Keys that have passed against the store as it was.
pub struct Sifted {
    rule: Rule,
    snapshot: Snapshot,
    draft: Draft,
}

/// Keys that have passed for good. If they were claimed, they wait for a commit or a release.
pub struct Pending {
    keys: Held,
    is_claimed: bool,
}

enum Held {
    Batch(Batch),
    /// The store knows of each key.
    Draft(Draft),
    /// The store lists the whole segment.
    Listed(Draft),
}

impl Store {
    /// Refuses a store whose keys were made in another way than `scheme`.
    pub fn open(
        location: &Path,
        access: Access,
        scheme: Option<Scheme>,
        limits: Limits,
        temp_dir: PathBuf,
    ) -> Result<Self> {
        let mut is_empty_set = false;
        let (backend, is_new) = match Address::parse(location)? {
            Some(address) => {
                let mut set = RedisSet::open(address)?;
                is_empty_set = set.len()? == 0;
                (Backend::Redis(set.into()), is_empty_set && access == Access::Create)
            }
            None => Folder::open(location, access, scheme, limits)?
                .map_or((Backend::Absent, false), |(folder, is_new)| {
                    (Backend::Folder(folder.into()), is_new)
                }),
        };
        let mut store = Self {
            backend,
            name: display_path(location),
            is_new,
            is_empty_set,
            limits,
            scheme: None,
            temp_dir,
        };
        scheme.into_iter().try_for_each(|scheme| store.agree(scheme, access != Access::Read))?;
        Ok(store)
    }

    /// Refuses a folder that is not there.
    pub fn existing(self) -> Result<Self> {
        if let Backend::Absent = self.backend {
            let absent = std::io::Error::new(
                std::io::ErrorKind::NotFound,
                "there is none; a run with --seen makes one",
            );
            return Err(Error::io("open the store", &self.name, absent));
        }
        Ok(self)
    }

    /// What a folder has recorded, or else what this run has used.
    pub(super) fn recorded_scheme(&mut self) -> Result<Option<Scheme>> {
        let Backend::Folder(folder) = &mut self.backend else { return Ok(self.scheme) };
        if folder.scheme().is_none() {
            folder.catch_up()?;
        }
        Ok(folder.scheme())
    }

    pub(super) fn agree(&mut self, scheme: Scheme, will_write: bool) -> Result<()> {
        if let Backend::Folder(folder) = &mut self.backend {
            if will_write && folder.scheme().is_none() {
                folder.propose(scheme)?;
            }
            folder
                .scheme()
                .into_iter()
                .try_for_each(|recorded| scheme.check(recorded, &self.name))?;
        }
        self.scheme = Some(scheme);
        Ok(())
    }

    fn holds_ids(&self) -> bool {
        self.scheme.is_some_and(Scheme::holds_ids)
    }

    /// Sets `passed` for each key of a small batch of sorted, distinct keys.
    pub(super) fn apply(
        &mut self,
        batch: &Batch,
        rule: &Rule,
        passed: &mut Vec<bool>,
    ) -> Result<()> {
        match &mut self.backend {
            Backend::Folder(folder) => folder.apply(batch, rule, passed),
            Backend::Redis(set) => {
                set.apply(batch, rule.act, self.scheme.unwrap_or_default(), passed)
            }
            Backend::Absent => unreachable!("a dry run's questions are answered by sifting"),
        }
    }

    /// Has `feed` put keys of at most `longest` bytes through a sieve, into the sink that it is given.
    /// A question's keys are drafted only if they are to be `listed` later.
    pub fn sift(
        &mut self,
        rule: Rule,
        longest: usize,
        listed: bool,
        take_tags: &mut TakeTags,
        feed: impl FnOnce(&Sieve, &Sink) -> Result<()>,
    ) -> Result<Sifted> {
        let (snapshot, question, is_drafted) = match &mut self.backend {
            Backend::Folder(folder) => {
                (folder.snapshot(rule.act)?, Some(rule), listed || rule.act.writes())
            }
            Backend::Absent => (Snapshot::default(), Some(rule), listed),
            Backend::Redis(_) => (Snapshot::default(), None, true),
        };
        let threads = self.limits.threads_for(longest.max(snapshot.view.longest_key()));
        let (drafting, cache_bytes) =
            (is_drafted.then_some(rule), self.limits.thread_cache_bytes());
        let sieve =
            Sieve::new(&snapshot, question, drafting, self.holds_ids(), threads, cache_bytes)?;
        let mut writer = self.writer(rule.act);
        collect(&mut writer, take_tags, |sink| feed(&sieve, sink))?;
        drop(sieve);
        Ok(Sifted { rule, snapshot, draft: writer.finish()? })
    }

    fn writer(&self, act: Act) -> Writer {
        match &self.backend {
            Backend::Folder(folder) if act.writes() => {
                Writer::new(&folder.path, self.holds_ids(), true)
            }
            _ => Writer::new(&self.temp_dir, self.holds_ids(), false),
        }
    }

    /// Acts on the sifted keys. `lose` is told, in order, the number of each that turns out not to
    /// pass after all, because of another process or because Redis had not been asked.
    pub fn settle(
        &mut self,
        sifted: Sifted,
        progress: &Progress,
        lose: &mut dyn FnMut(u64) -> Result<()>,
    ) -> Result<Pending> {
        let Sifted { rule, snapshot, draft } = sifted;
        let (listing, writer) = (draft.segment.listing, self.writer(rule.act));
        let is_claimed = rule.act == Act::Claim && listing.entries > 0;
        let keys = match &mut self.backend {
            Backend::Absent => Held::Draft(draft),
            Backend::Folder(_) if !rule.act.writes() => Held::Draft(draft),
            Backend::Folder(folder) if !Batch::is_small(listing.entries, listing.key_bytes) => {
                if !is_claimed {
                    folder.overlay(&draft)?;
                    return Ok(Pending { keys: Held::Draft(draft), is_claimed });
                }
                let (mut finder, id) = (Finder::new(self.limits.thread_cache_bytes())?, listing.id);
                let claim = || {
                    let Some(news) = folder.claim(&draft, snapshot)? else { return Ok(draft) };
                    let narrowed =
                        refilter(&draft.segment, writer, rule, progress, lose, |batch, passed| {
                            let is_running = |owner| Ok(news.owners.contains(owner));
                            finder.judge(&news.view, batch, &rule, None, is_running, passed)
                        })?;
                    if narrowed.segment.listing.entries == listing.entries {
                        return Ok(draft);
                    }
                    folder.narrow(id, &narrowed).map(|()| narrowed)
                };
                Held::Listed(claim().inspect_err(|_| _ = folder.release(id))?)
            }
            _ => {
                drop(snapshot);
                let apply =
                    |batch: &Batch, passed: &mut Vec<bool>| self.apply(batch, &rule, passed);
                Held::Draft(refilter(&draft.segment, writer, rule, progress, lose, apply)?)
            }
        };
        Ok(Pending { keys, is_claimed })
    }

    /// Remembers the keys, if they were claimed.
    pub fn commit(&mut self, pending: Pending) -> Result<()> {
        self.conclude(pending, Act::Remember)
    }

    pub fn release(&mut self, pending: Pending) -> Result<()> {
        self.conclude(pending, Act::Release)
    }

    fn conclude(&mut self, pending: Pending, act: Act) -> Result<()> {
        match (&pending.keys, &mut self.backend) {
            _ if !pending.is_claimed => Ok(()),
            (Held::Listed(draft), Backend::Folder(folder)) if act == Act::Remember => {
                folder.commit(draft.segment.listing.id)
            }
            (Held::Listed(draft), Backend::Folder(folder)) => {
                folder.release(draft.segment.listing.id)
            }
            _ => {
                let (rule, mut passed) = (Rule::new(act, None), Vec::new());
                pending.for_each_batch(|batch| self.apply(batch, &rule, &mut passed))
            }
        }
    }

    /// Does the upkeep that is due. Nothing is lost if it fails.
    pub fn compact(&mut self, progress: &Progress) -> Result<()> {
        if let Backend::Folder(folder) = &mut self.backend {
            folder.compact(progress)
        } else {
            Ok(())
        }
    }

    pub fn sync(&mut self) -> Result<()> {
        if let Backend::Folder(folder) = &mut self.backend { folder.sync() } else { Ok(()) }
    }
}

impl Pending {
    pub(super) fn claimed(batch: Batch) -> Self {
        Self { is_claimed: !batch.is_empty(), keys: Held::Batch(batch) }
    }

    pub fn len(&self) -> u64 {
        match &self.keys {
            Held::Batch(batch) => batch.len() as u64,
            Held::Draft(draft) | Held::Listed(draft) => draft.segment.listing.entries,
        }
    }

    pub fn is_claimed(&self) -> bool {
        self.is_claimed
    }

    /// Has `render` put the IDs of a draft in outboxes, on several threads, which write in order.
    pub fn write_ids(
        &self,
        limits: Limits,
        sink: &Sink,
        progress: &Progress,
        render: impl Fn(&[i128], &mut Outbox) -> Result<()> + Sync,
    ) -> Result<()> {
        let (Held::Draft(Draft { segment, .. }) | Held::Listed(Draft { segment, .. })) = &self.keys
        else {
            return Ok(());
        };
        let (ranges, queue) = (Ranges::new(segment)?, Queue::new(sink));
        crew::run(Ranges::threads(segment, limits.threads), progress, |worker| {
            let (mut reader, mut buffer, mut ids) =
                (Reader::new(0)?, Scratch::new(limits.out_bytes)?, Vec::new());
            while let Some(range) = ranges.next(worker)? {
                let (mut scan, mut out) = (
                    Scan::new(segment, &range.start, &mut reader)?,
                    queue.outbox(worker, &mut buffer),
                );
                while let Some((key, _)) = scan.current().filter(|(key, _)| range.reaches(key)) {
                    ids.push(stored_id(key));
                    scan.advance(&mut reader)?;
                    if ids.len() == 1024 {
                        render(&ids, &mut out).map(|()| ids.clear())?;
                    }
                }
                render(&ids, &mut out).and_then(|()| out.end_task())?;
                ids.clear();
            }
            Ok(())
        })
    }

    fn for_each_batch(&self, mut take: impl FnMut(&Batch) -> Result<()>) -> Result<()> {
        match &self.keys {
            Held::Batch(batch) => take(batch),
            Held::Draft(draft) | Held::Listed(draft) => for_each_batch(&draft.segment, take),
        }
    }
}

fn for_each_batch(segment: &Segment, mut take: impl FnMut(&Batch) -> Result<()>) -> Result<()> {
    let (mut reader, mut batch) = (Reader::new(0)?, Batch::default());
    let mut scan = Scan::new(segment, &[], &mut reader)?;
    while let Some((key, entry)) = scan.current() {
        batch.push(key, entry.digest);
        scan.advance(&mut reader)?;
        if batch.is_full() || scan.current().is_none() {
            take(&batch)?;
            batch.clear();
        }
    }
    Ok(())
}

/// Drafts those keys of `segment` that `judge` passes.
fn refilter(
    segment: &Segment,
    mut writer: Writer,
    rule: Rule,
    progress: &Progress,
    lose: &mut dyn FnMut(u64) -> Result<()>,
    mut judge: impl FnMut(&Batch, &mut Vec<bool>) -> Result<()>,
) -> Result<Draft> {
    let (mut packer, mut passed, mut numbers) = (Packer::new(segment.holds_ids)?, Vec::new(), 0..);
    progress.begin(Phase::Recall, Some(segment.listing.entries));
    for_each_batch(segment, |batch| {
        progress.check().and_then(|()| judge(batch, &mut passed))?;
        progress.advance(batch.len() as u64, batch.bytes() as u64);
        for (((key, digest), &passed), number) in batch.iter().zip(&passed).zip(&mut numbers) {
            if passed {
                packer.push(key, rule.outcome(digest), |parcel| writer.put(parcel))
            } else {
                lose(number)
            }?;
        }
        Ok(())
    })?;
    packer.flush(|parcel| writer.put(parcel))?;
    writer.finish()
}
