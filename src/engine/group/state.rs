//! What is known of a key, and what that means for its records. Every selection option is here.

/// Merging states gives the same in any order, so they can meet anywhere.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct KeyState {
    /// Of the record to keep. It means nothing while `count` is 0.
    pub position: u64,
    /// Occurrences in the main input.
    pub count: u64,
    /// The payload of the record to keep.
    pub payload: u64,
    pub marks: u32,
}

impl KeyState {
    /// Of a key that has not occurred.
    pub const NONE: Self = Self {
        position: 0,
        count: 0,
        payload: 0,
        marks: 0,
    };
}

/// Its record has had its verdict already.
pub const SETTLED: u32 = 1;
const EXCEPTED: u32 = 2;

/// Which input a key comes from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Side {
    Main,
    Except,
    /// Numbered from 0.
    Intersect(usize),
}

impl Side {
    pub const MAX_INTERSECTS: usize = 30;

    #[inline(always)]
    pub fn state(self, position: u64, payload: u64) -> KeyState {
        match self {
            Self::Main => KeyState {
                position,
                count: 1,
                payload,
                marks: 0,
            },
            Self::Except => KeyState {
                marks: EXCEPTED,
                ..KeyState::NONE
            },
            Self::Intersect(number) => KeyState {
                marks: 4 << number,
                ..KeyState::NONE
            },
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct KeepPolicy {
    pub keep_last: bool,
    pub min_count: u64,
    pub max_count: u64,
    pub intersects: usize,
    /// Verdicts carry counts.
    pub counts: bool,
    /// Records have payloads.
    pub has_payload: bool,
}

impl KeepPolicy {
    /// Whether a key's first record can be judged at once, the side files having been read.
    pub fn can_stream(&self) -> bool {
        !self.keep_last && !self.needs_counts()
    }

    /// Whether it matters how often a key occurs.
    pub fn needs_counts(&self) -> bool {
        self.counts || (self.min_count, self.max_count) != (1, u64::MAX)
    }

    /// Counting no further than matters spares a hot key's state from being written again.
    #[inline(always)]
    fn highest_count(&self) -> u64 {
        match (self.counts, self.max_count) {
            (true, _) => u64::MAX,
            (false, u64::MAX) => self.min_count,
            (false, max_count) => max_count + 1,
        }
    }

    #[inline(always)]
    pub fn merge(&self, a: KeyState, b: KeyState) -> KeyState {
        let takes_b = a.count == 0 || (b.count > 0 && (b.position > a.position) == self.keep_last);
        KeyState {
            position: if takes_b { b.position } else { a.position },
            count: (a.count + b.count).min(self.highest_count()),
            payload: if takes_b { b.payload } else { a.payload },
            marks: a.marks | b.marks,
        }
    }

    /// Whether the record at the state's position is to be written.
    #[inline(always)]
    pub fn keeps(&self, state: KeyState) -> bool {
        (self.min_count..=self.max_count).contains(&state.count)
            && state.marks == ((1 << self.intersects) - 1) << 2
    }
}
