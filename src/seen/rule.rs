//! What a store knows of a key, and what each act makes of that.

use std::time::{Duration, SystemTime};

/// The newest entry for a key is all that counts. The default one says that it was forgotten.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Entry {
    /// When it was remembered, in milliseconds since 1970, or 0 if it is not.
    pub stamp: u64,
    /// Of its content at that time, or 0.
    pub digest: u64,
    /// The process that has claimed it, or 0.
    pub owner: u64,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Found {
    pub entry: Entry,
    /// By a process that is still running.
    pub is_claimed: bool,
}

/// Each says which keys *pass*, and what becomes of those.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Act {
    AskNew,
    AskKnown,
    /// New keys pass and are claimed.
    Claim,
    /// New keys pass and are remembered.
    Admit,
    /// All keys pass and are remembered.
    Remember,
    /// Remembered keys pass and are forgotten.
    Forget,
    /// The keys that we have claimed are given up.
    Release,
}

impl Act {
    pub fn writes(self) -> bool {
        !matches!(self, Self::AskNew | Self::AskKnown)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Rule {
    pub act: Act,
    now: u64,
    /// The earliest stamp that still counts.
    oldest: u64,
}

impl Rule {
    pub fn new(act: Act, ttl: Option<Duration>) -> Self {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let oldest = ttl.map_or(0, |ttl| now.saturating_sub(ttl).as_millis() as u64);
        Self { act, now: (now.as_millis() as u64).max(1), oldest: oldest.max(1) }
    }

    pub(super) fn looks_up(&self) -> bool {
        self.act != Act::Remember
    }

    #[inline(always)]
    pub(super) fn passes(&self, found: Found, digest: u64, us: Option<u64>) -> bool {
        let Found { entry, is_claimed } = found;
        let is_new =
            !is_claimed && (entry.stamp < self.oldest || (digest != 0 && digest != entry.digest));
        match self.act {
            Act::AskNew | Act::Claim | Act::Admit => is_new,
            Act::AskKnown => !is_new,
            Act::Remember => true,
            Act::Forget => entry.stamp != 0,
            Act::Release => Some(entry.owner) == us,
        }
    }

    /// The entry of a key that has passed, once any claim on it is committed.
    #[inline(always)]
    pub(super) fn outcome(&self, digest: u64) -> Entry {
        match self.act {
            Act::Forget => Entry::default(),
            _ => Entry { stamp: self.now, digest, owner: 0 },
        }
    }

    /// The entry of a key that has passed, as of now.
    pub(super) fn entry(&self, before: Entry, digest: u64, us: Option<u64>) -> Entry {
        match self.act {
            Act::Claim => Entry { owner: us.unwrap_or(0), ..before },
            Act::Release => Entry { owner: 0, ..before },
            _ => self.outcome(digest),
        }
    }
}
