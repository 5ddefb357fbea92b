//! The store on disk: a journal of the latest entries, which also lists the segments of all others.
//!
//! Every change is made under one file lock, after catching up with the journal. The lock is never
//! held across a caller's input or output, nor while a large segment is written.

mod compact;
mod journal;
mod owner;
mod view;

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use self::journal::{Head, Journal, Position};
use self::owner::Owner;
pub use self::owner::Owners;
pub use self::view::{Finder, View};
use super::keys::Batch;
use super::rule::{Action, Rule};
use super::segment::{self, Builder, Packer, PendingSegment, Segment, SegmentMeta, Writer};
use super::store::{Access, StoreLimits};
use crate::error::{Error, Result, display_path};
use crate::io::output::{self, Staged};
use crate::key::Scheme;

pub struct Folder {
    pub path: PathBuf,
    pub name: String,
    directory: File,
    is_writable: bool,
    limits: StoreLimits,
    journal: Option<Journal>,
    head: Head,
    view: View,
    owner: Option<Owner>,
    finder: Finder,
    has_unsynced: bool,
    has_new_segments: bool,
}

/// The store at one moment, to look keys up in without its lock.
#[derive(Default)]
pub struct Snapshot {
    pub view: View,
    pub owners: Owners,
    position: Option<Position>,
}

/// What a change does with the journal's own entries.
#[derive(PartialEq)]
enum RecentKeys {
    Stay,
    BecomeSegment,
}

impl Folder {
    /// Returns whether it made the store, too. `None` if there is none and none is to be made.
    pub fn open(
        path: &Path,
        access: Access,
        scheme: Option<Scheme>,
        limits: StoreLimits,
    ) -> Result<Option<(Self, bool)>> {
        let name = display_path(path);
        let failed = |error| Error::io("open the store", &name, error);
        if path.metadata().is_ok_and(|metadata| !metadata.is_dir()) {
            return Err(Error::malformed(
                name,
                "it is a file, and a store is a folder; name another",
            ));
        } else if access == Access::Create {
            fs::create_dir_all(path).map_err(failed)?;
        }
        let directory = match File::open(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            opened => opened.map_err(failed)?,
        };
        let mut folder = Self {
            path: path.canonicalize().map_err(failed)?,
            name,
            directory,
            is_writable: access != Access::Read,
            limits,
            journal: None,
            head: Head::default(),
            view: View::default(),
            owner: None,
            finder: Finder::new(limits.cache_bytes)?,
            has_unsynced: false,
            has_new_segments: false,
        };
        let is_absent = folder.under_lock(|folder| {
            let is_absent = folder.is_empty()?;
            if is_absent && access == Access::Create {
                let parent = File::open(folder.path.join(".."));
                parent
                    .and_then(|parent| output::sync(&parent))
                    .map_err(|error| folder.failed(error))?;
                Journal::replace(
                    &folder.path,
                    &Head {
                        scheme,
                        listings: Vec::new(),
                    },
                    &[],
                )?;
                output::sync(&folder.directory).map_err(|error| folder.failed(error))?;
            }
            Ok(is_absent)
        })?;
        if is_absent && access != Access::Create {
            return Ok(None);
        }
        folder.catch_up()?;
        Ok(Some((folder, is_absent)))
    }

    /// Refuses a folder that is neither empty nor a store.
    fn is_empty(&self) -> Result<bool> {
        if self.path.join(journal::NAME).exists() {
            return Ok(false);
        }
        let names = names_in(&self.path).map_err(|error| self.failed(error))?;
        if names
            .iter()
            .any(|name| id_in(name, segment::EXTENSION).is_some())
        {
            Err(segment::damaged(&self.name, "its journal is missing"))
        } else if names
            .iter()
            .all(|name| name.starts_with(output::TEMP_PREFIX))
        {
            Ok(true)
        } else {
            Err(journal::no_store(&self.name))
        }
    }

    fn failed(&self, error: io::Error) -> Error {
        Error::io("use the store", &self.name, error)
    }

    fn under_lock<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        while let Err(error) = self.directory.lock() {
            if error.kind() != io::ErrorKind::Interrupted {
                return Err(self.failed(error));
            }
        }
        let result = work(self);
        // It cannot fail on a descriptor that holds the lock.
        let _ = self.directory.unlock();
        result
    }

    /// Runs `work` on the store as it is, and as it stays until `work` changes it.
    fn exclusively<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.under_lock(|folder| folder.refresh().and_then(|()| work(folder)))
    }

    fn position(&self) -> Option<Position> {
        self.journal.as_ref().map(|journal| journal.position)
    }

    /// Takes the lock only if there is news.
    pub fn catch_up(&mut self) -> Result<()> {
        let now = Position::of(&self.directory).map_err(|error| self.failed(error))?;
        if self.position() == Some(now) {
            Ok(())
        } else {
            self.under_lock(Self::refresh)
        }
    }

    /// After a failure it has no journal, and so starts afresh the next time.
    fn refresh(&mut self) -> Result<()> {
        let now = Position::of(&self.directory).map_err(|error| self.failed(error))?;
        if self.position() == Some(now) {
            return Ok(());
        }
        let mut journal = match self.journal.take().filter(|journal| journal.leads_to(now)) {
            Some(journal) => journal,
            None => {
                let (journal, head) = Journal::open(&self.path, &self.name, self.is_writable)?;
                self.view = self.view_of(&head)?;
                self.head = head;
                journal
            }
        };
        let (holds_ids, recent) = (self.holds_ids(), Arc::make_mut(&mut self.view.recent));
        journal.read_on(now, |block| recent.insert(block, holds_ids))?;
        self.journal = Some(journal);
        Ok(())
    }

    fn view_of(&self, head: &Head) -> Result<View> {
        let (mut view, holds_ids) = (View::default(), head.scheme.is_some_and(Scheme::holds_ids));
        for &listing in &head.listings {
            let segment = match self.view.all().find(|open| open.listing == listing) {
                Some(open) => open.clone(),
                None => Segment::open(
                    &self.path,
                    listing,
                    holds_ids,
                    self.limits.longest_stored_key(),
                )?
                .into(),
            };
            if listing.owner == 0 {
                &mut view.segments
            } else {
                &mut view.claims
            }
            .push(segment);
        }
        Ok(view)
    }

    pub fn scheme(&self) -> Option<Scheme> {
        self.head.scheme
    }

    fn holds_ids(&self) -> bool {
        self.head.scheme.is_some_and(Scheme::holds_ids)
    }

    /// Records `scheme` unless another process has been first with one.
    pub fn propose(&mut self, scheme: Scheme) -> Result<()> {
        self.exclusively(|folder| match folder.head.scheme {
            None => folder.rewrite(RecentKeys::Stay, |head| head.scheme = Some(scheme)),
            Some(_) => Ok(()),
        })
    }

    /// This process's number among those with claims. Needs the lock.
    fn owner(&mut self) -> Result<u64> {
        if let Some(owner) = &self.owner {
            return Ok(owner.id);
        }
        let owners = self.owners()?;
        if self
            .view
            .claims
            .iter()
            .any(|claim| !owners.contains(claim.listing.owner))
        {
            self.rewrite(RecentKeys::Stay, |_| ())?;
        }
        let owner = Owner::new(&self.path).map_err(|error| self.failed(error))?;
        Ok(self.owner.insert(owner).id)
    }

    fn owners(&self) -> Result<Owners> {
        Owners::of(&self.path, self.is_writable).map_err(|error| self.failed(error))
    }

    /// Sets `passed` for each key of a small batch, all in one step.
    pub fn apply(&mut self, batch: &Batch, rule: &Rule, passed: &mut Vec<bool>) -> Result<()> {
        if !rule.act.writes() {
            // Without the lock, an owner that seems dead may have just committed and left.
            loop {
                self.catch_up()?;
                let (position, met_others) = (self.position(), self.judge(batch, rule, passed)?);
                if !met_others || Position::of(&self.directory).ok() == position {
                    return Ok(());
                }
            }
        }
        self.exclusively(|folder| {
            if rule.act == Action::Claim {
                folder.owner()?;
            }
            if folder.journal.as_ref().is_some_and(Journal::is_full) || folder.view.recent.is_full()
            {
                folder.rewrite(RecentKeys::BecomeSegment, |_| ())?;
            }
            folder.judge(batch, rule, passed)?;
            let (us, holds_ids) = (folder.us(), folder.holds_ids());
            let mut block = Builder::new(holds_ids);
            for (index, (key, digest)) in
                batch.iter().enumerate().filter(|(index, _)| passed[*index])
            {
                let before = folder.finder.found.get(index).copied().unwrap_or_default();
                block.push(key, rule.entry(before.entry, digest, us));
            }
            if let Some(journal) = folder.journal.as_mut().filter(|_| block.count > 0) {
                journal.append(&block.bytes)?;
                folder.has_unsynced = true;
                Arc::make_mut(&mut folder.view.recent).insert(&block.bytes, holds_ids);
            }
            Ok(())
        })
    }

    fn us(&self) -> Option<u64> {
        self.owner.as_ref().map(|owner| owner.id)
    }

    /// Returns whether it has had to ask after other processes.
    fn judge(&mut self, batch: &Batch, rule: &Rule, passed: &mut Vec<bool>) -> Result<bool> {
        let (us, mut others) = (self.us(), None);
        let is_running = |owner| {
            if Some(owner) != us && others.is_none() {
                let owners = Owners::of(&self.path, false);
                others =
                    Some(owners.map_err(|error| Error::io("use the store", &self.name, error))?);
            }
            Ok(Some(owner) == us || others.as_ref().is_some_and(|others| others.contains(owner)))
        };
        self.finder
            .judge(&self.view, batch, rule, us, is_running, passed)?;
        Ok(others.is_some())
    }

    pub fn snapshot(&mut self, act: Action) -> Result<Snapshot> {
        self.exclusively(|folder| {
            if act == Action::Claim {
                folder.owner()?;
            }
            Ok(Snapshot {
                view: folder.view.clone(),
                owners: folder.owners()?,
                position: folder.position(),
            })
        })
    }

    /// Claims the keys of a draft that was sifted against `then`. Returns the part of the store
    /// that has changed since, if any: the keys that it has are someone else's.
    pub fn claim(&mut self, draft: &PendingSegment, then: Snapshot) -> Result<Option<Snapshot>> {
        let file = draft.sync()?;
        let (known, position) = (then.view.ids(), then.position);
        drop(then);
        self.exclusively(|folder| {
            let news = (folder.position() != position).then(|| folder.view.since(&known));
            let (owners, owner) = (folder.owners()?, folder.owner()?);
            folder.add(file, RecentKeys::Stay, |listings| {
                listings.push(SegmentMeta {
                    owner,
                    ..draft.segment.listing
                })
            })?;
            Ok(news.map(|view| Snapshot {
                view,
                owners,
                position: None,
            }))
        })
    }

    /// Gives up the claims `ids` for one on the keys of `draft`.
    pub fn replace_claims(&mut self, ids: &[u64], draft: &PendingSegment) -> Result<()> {
        let file = draft.sync()?;
        self.exclusively(|folder| {
            let owner = folder.owner()?;
            folder.add(file, RecentKeys::Stay, |listings| {
                listings.retain(|listing| !ids.contains(&listing.id));
                listings.push(SegmentMeta {
                    owner,
                    ..draft.segment.listing
                });
            })
        })
    }

    pub fn release(&mut self, id: u64) -> Result<()> {
        self.exclusively(|folder| {
            folder.rewrite(RecentKeys::Stay, |head| {
                head.listings.retain(|listing| listing.id != id)
            })
        })
    }

    /// Ends all of this process's claims at once. Unlike a release, it needs no room on the disk.
    pub fn abandon_claims(&mut self) {
        self.owner = None;
    }

    /// Makes the claims `ids` the newest segments, all or none. Returns false, and commits none, if
    /// one has been abandoned.
    pub fn commit(&mut self, ids: &[u64]) -> Result<bool> {
        self.exclusively(|folder| {
            let is_ours = |listing: &&SegmentMeta| {
                ids.contains(&listing.id) && Some(listing.owner) == folder.us()
            };
            let claims: Vec<_> = folder
                .head
                .listings
                .iter()
                .filter(is_ours)
                .copied()
                .collect();
            if claims.len() < ids.len() {
                return Ok(false);
            }
            let stamp = Rule::new(Action::Remember, None).outcome(0).stamp;
            folder.replace_journal(RecentKeys::BecomeSegment, |head| {
                head.listings.retain(|listing| !ids.contains(&listing.id));
                head.listings
                    .extend(claims.into_iter().map(|claim| SegmentMeta {
                        owner: 0,
                        stamp,
                        ..claim
                    }));
            })?;
            Ok(true)
        })
    }

    /// Makes `draft` the newest segment, with no claim before.
    pub fn overlay(&mut self, draft: &PendingSegment) -> Result<()> {
        let file = draft.sync()?;
        self.exclusively(|folder| {
            folder.add(file, RecentKeys::BecomeSegment, |listings| {
                listings.push(draft.segment.listing)
            })
        })
    }

    /// Names a segment's file, and has `list` say where it belongs. Needs the lock.
    fn add(
        &mut self,
        file: Staged,
        recent: RecentKeys,
        list: impl FnOnce(&mut Vec<SegmentMeta>),
    ) -> Result<()> {
        file.commit().map_err(|error| self.failed(error))?;
        self.rewrite(recent, |head| list(&mut head.listings))
    }

    /// Replaces the journal, which is how anything but an entry changes. Needs the lock.
    fn rewrite(&mut self, recent: RecentKeys, change: impl FnOnce(&mut Head)) -> Result<()> {
        self.replace_journal(recent, change)?;
        self.refresh()
    }

    /// If this fails, the store is as it was.
    fn replace_journal(
        &mut self,
        recent: RecentKeys,
        change: impl FnOnce(&mut Head),
    ) -> Result<()> {
        let (mut head, owners) = (self.head.clone(), self.owners()?);
        head.listings
            .retain(|listing| listing.owner == 0 || owners.contains(listing.owner));
        let mut block = Builder::new(self.holds_ids());
        if recent == RecentKeys::Stay {
            self.view
                .recent
                .iter()
                .for_each(|(key, entry)| block.push(key, entry));
        } else if self.view.recent.iter().next().is_some() {
            let draft = self.draft_of_recent()?;
            draft.sync()?.commit().map_err(|error| self.failed(error))?;
            head.listings.push(draft.segment.listing);
        }
        change(&mut head);
        Journal::replace(&self.path, &head, &block.bytes)?;
        self.has_new_segments |= recent == RecentKeys::BecomeSegment;
        // Other processes see the change already, so a failure here is for the next sync to report.
        match output::sync(&self.directory) {
            Ok(()) => self.sweep(&head),
            Err(_) => self.has_unsynced = true,
        }
        Ok(())
    }

    fn draft_of_recent(&self) -> Result<PendingSegment> {
        let (mut packer, mut writer) = (
            Packer::new(self.holds_ids())?,
            Writer::new(&self.path, self.holds_ids(), true),
        );
        for (key, entry) in self.view.recent.iter() {
            packer.push(key, entry, |parcel| writer.put(parcel))?;
        }
        packer.flush(|parcel| writer.put(parcel))?;
        writer.finish()
    }

    /// Deletes what a journal that is safely on the disk does not list. What stays is only waste.
    fn sweep(&self, head: &Head) {
        for name in names_in(&self.path).unwrap_or_default() {
            let path = self.path.join(&name);
            let is_waste = match id_in(&name, segment::EXTENSION) {
                Some(id) => head.listings.iter().all(|listing| listing.id != id),
                None => {
                    name.starts_with(output::TEMP_PREFIX)
                        && File::open(&path).is_ok_and(|file| file.try_lock().is_ok())
                }
            };
            if is_waste {
                let _ = fs::remove_file(path);
            }
        }
    }

    /// Makes all that this process has remembered safe from a power cut.
    pub fn sync(&mut self) -> Result<()> {
        if !self.has_unsynced {
            return Ok(());
        }
        self.catch_up()?;
        self.journal.iter().try_for_each(Journal::sync)?;
        // Whoever last replaced the journal may have been killed before this step.
        output::sync(&self.directory).map_err(|error| self.failed(error))?;
        self.under_lock(|folder| folder.journal.iter().try_for_each(Journal::note_synced))?;
        self.has_unsynced = false;
        Ok(())
    }

    /// The store as it is now, and the bytes of its files.
    pub fn contents(&mut self) -> Result<(&View, u64)> {
        self.catch_up()?;
        let segments: u64 = self.head.listings.iter().map(|listing| listing.len).sum();
        Ok((
            &self.view,
            segments + self.position().map_or(0, |position| position.len),
        ))
    }

    /// Forgets what was read, so that it is read and checked again.
    pub fn reload(&mut self) {
        (self.journal, self.view) = (None, View::default());
    }
}

fn names_in(folder: &Path) -> io::Result<Vec<String>> {
    fs::read_dir(folder)?
        .map(|entry| Ok(entry?.file_name().to_string_lossy().into()))
        .collect()
}

/// The number in the name of one of the store's own files.
fn id_in(name: &str, extension: &str) -> Option<u64> {
    let (digits, _) = name
        .split_once('.')
        .filter(|&(digits, rest)| digits.len() == 16 && rest == extension)?;
    u64::from_str_radix(digits, 16).ok()
}
