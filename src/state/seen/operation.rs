//! What can be done to a key: which keys pass, and what their entries become.

use std::time::{Duration, SystemTime};

use super::entry::{KeyStatus, SeenEntry};

/// Each action says which keys *pass*, and what becomes of them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    /// New keys pass.
    AskNew,
    /// Keys that are not new pass.
    AskKnown,
    /// New keys pass and are claimed.
    Claim,
    /// New keys pass and are remembered.
    AddNew,
    /// All keys pass and are remembered.
    Remember,
    /// Remembered keys pass and are forgotten.
    Forget,
    /// The keys that this handle has claimed pass and are released.
    Release,
}

impl Action {
    pub fn writes(self) -> bool {
        !matches!(self, Self::AskNew | Self::AskKnown)
    }
}

/// A clock may be set back by this many milliseconds without making any key new.
const CLOCK_TOLERANCE: u64 = 1000;

/// Milliseconds since 1970. Never 0, which stands for no timestamp.
pub fn now_millis() -> u64 {
    let elapsed = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    (elapsed.as_millis() as u64).max(1)
}

/// An action at one moment, with the timestamps that have not expired by then.
#[derive(Clone, Copy, Debug)]
pub struct Operation {
    pub action: Action,
    now: u64,
    min_timestamp: u64,
    /// A later timestamp may be from a clock that was wrong.
    max_timestamp: u64,
}

impl Operation {
    pub fn new(action: Action, ttl: Option<Duration>) -> Self {
        let now = now_millis();
        let mut operation = Self {
            action,
            now,
            min_timestamp: 1,
            max_timestamp: u64::MAX,
        };
        if let Some(ttl) = ttl {
            let ttl = ttl.as_millis().try_into().unwrap_or(u64::MAX);
            operation.min_timestamp = now.saturating_sub(ttl).max(1);
            operation.max_timestamp = now + CLOCK_TOLERANCE;
        }
        operation
    }

    /// Whether a key with this timestamp is still remembered. Under a ttl, a key that is dated in
    /// the future has an unknown age, and so has expired.
    #[inline(always)]
    pub fn is_current(&self, timestamp: u64) -> bool {
        // Another process may have remembered the key since this operation began.
        timestamp >= self.min_timestamp
            && (timestamp <= self.max_timestamp || timestamp <= now_millis() + CLOCK_TOLERANCE)
    }

    pub fn needs_lookup(&self) -> bool {
        self.action != Action::Remember
    }

    /// `digest` is that of the key's present content, or 0. `our_id` is this handle's owner ID.
    #[inline(always)]
    pub fn passes(&self, status: KeyStatus, digest: u64, our_id: Option<u64>) -> bool {
        let KeyStatus { entry, is_claimed } = status;
        let is_new = !is_claimed
            && (!self.is_current(entry.timestamp) || (digest != 0 && digest != entry.digest));
        match self.action {
            Action::AskNew | Action::Claim | Action::AddNew => is_new,
            Action::AskKnown => !is_new,
            Action::Remember => true,
            Action::Forget => entry.timestamp != 0,
            Action::Release => Some(entry.owner) == our_id,
        }
    }

    /// The entry of a key that has passed, once any claim on it is committed.
    #[inline(always)]
    pub fn committed_entry(&self, digest: u64) -> SeenEntry {
        match self.action {
            Action::Forget => SeenEntry::default(),
            _ => SeenEntry {
                timestamp: self.now,
                digest,
                owner: 0,
            },
        }
    }

    /// The entry that replaces `old` in the journal for a key that has passed.
    pub fn next_entry(&self, old: SeenEntry, digest: u64, our_id: Option<u64>) -> SeenEntry {
        match self.action {
            Action::Claim => SeenEntry {
                owner: our_id.unwrap_or(0),
                ..old
            },
            Action::Release => SeenEntry { owner: 0, ..old },
            _ => self.committed_entry(digest),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_timestamp_from_a_fast_clock_has_expired_but_one_from_a_later_commit_has_not() {
        let mut operation = Operation::new(Action::AskNew, Some(Duration::from_secs(3600)));
        let tomorrow = now_millis() + 86_400_000;
        assert!(!operation.is_current(tomorrow));
        assert!(Operation::new(Action::AskNew, None).is_current(tomorrow));
        // As if the operation had begun a minute ago.
        operation.max_timestamp -= 60_000;
        assert!(operation.is_current(now_millis()));
    }
}
