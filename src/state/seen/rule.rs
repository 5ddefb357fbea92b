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
pub enum Action {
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

impl Action {
    pub fn writes(self) -> bool {
        !matches!(self, Self::AskNew | Self::AskKnown)
    }
}

/// A clock may be set back by this many milliseconds without making any key new.
const CLOCK_TOLERANCE: u64 = 1000;

fn now() -> u64 {
    (SystemTime::UNIX_EPOCH
        .elapsed()
        .unwrap_or_default()
        .as_millis() as u64)
        .max(1)
}

#[derive(Clone, Copy, Debug)]
pub struct Rule {
    pub act: Action,
    now: u64,
    /// The earliest stamp that still counts.
    oldest: u64,
    /// A later stamp may be from a clock that was wrong.
    newest: u64,
}

impl Rule {
    pub fn new(act: Action, ttl: Option<Duration>) -> Self {
        let now = now();
        let Some(ttl) = ttl else {
            return Self {
                act,
                now,
                oldest: 1,
                newest: u64::MAX,
            };
        };
        let oldest = now.saturating_sub(ttl.as_millis().try_into().unwrap_or(u64::MAX));
        Self {
            act,
            now,
            oldest: oldest.max(1),
            newest: now + CLOCK_TOLERANCE,
        }
    }

    /// Whether a key with this stamp is still remembered. One that is dated in the future has an
    /// unknown age, and so has expired.
    #[inline(always)]
    pub(super) fn is_current(&self, stamp: u64) -> bool {
        // Another process may have stamped it since this rule was made.
        stamp >= self.oldest && (stamp <= self.newest || stamp <= now() + CLOCK_TOLERANCE)
    }

    pub(super) fn looks_up(&self) -> bool {
        self.act != Action::Remember
    }

    #[inline(always)]
    pub(super) fn passes(&self, found: Found, digest: u64, us: Option<u64>) -> bool {
        let Found { entry, is_claimed } = found;
        let is_new = !is_claimed
            && (!self.is_current(entry.stamp) || (digest != 0 && digest != entry.digest));
        match self.act {
            Action::AskNew | Action::Claim | Action::Admit => is_new,
            Action::AskKnown => !is_new,
            Action::Remember => true,
            Action::Forget => entry.stamp != 0,
            Action::Release => Some(entry.owner) == us,
        }
    }

    /// The entry of a key that has passed, once any claim on it is committed.
    #[inline(always)]
    pub(super) fn outcome(&self, digest: u64) -> Entry {
        match self.act {
            Action::Forget => Entry::default(),
            _ => Entry {
                stamp: self.now,
                digest,
                owner: 0,
            },
        }
    }

    /// The entry of a key that has passed, as of now.
    pub(super) fn entry(&self, before: Entry, digest: u64, us: Option<u64>) -> Entry {
        match self.act {
            Action::Claim => Entry {
                owner: us.unwrap_or(0),
                ..before
            },
            Action::Release => Entry { owner: 0, ..before },
            _ => self.outcome(digest),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stamp_from_a_fast_clock_has_expired_but_one_from_a_later_commit_has_not() {
        let mut rule = Rule::new(Action::AskNew, Some(Duration::from_secs(3600)));
        let tomorrow = now() + 86_400_000;
        assert!(!rule.is_current(tomorrow));
        assert!(Rule::new(Action::AskNew, None).is_current(tomorrow));
        // As if the rule had been made a minute ago.
        rule.newest -= 60_000;
        assert!(rule.is_current(now()));
    }
}
