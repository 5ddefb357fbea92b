//! The state of a key, and the policy that decides from it which record to keep.

/// What is known about a key. States can be merged in any order with the same result.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct KeyState {
    /// The position of the record to keep. Meaningless while `count` is 0.
    pub position: u64,
    /// Occurrences in the main input.
    pub count: u64,
    /// The payload of the record to keep.
    pub payload: u64,
    /// Flags: [`ALREADY_DECIDED`], `IN_EXCEPT_INPUT`, then one for each intersect input that has
    /// the key.
    pub flags: u32,
}

impl KeyState {
    /// The state of a key that has not occurred.
    pub const NONE: Self = Self {
        position: 0,
        count: 0,
        payload: 0,
        flags: 0,
    };
}

/// The in-memory table has already kept or dropped the key's first record.
pub const ALREADY_DECIDED: u32 = 1;
const IN_EXCEPT_INPUT: u32 = 2;
const FIRST_INTERSECT_BIT: u32 = 2;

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

    /// The state for one occurrence of a key on this side.
    #[inline(always)]
    pub fn state(self, position: u64, payload: u64) -> KeyState {
        match self {
            Self::Main => KeyState {
                position,
                count: 1,
                payload,
                flags: 0,
            },
            Self::Except => KeyState {
                flags: IN_EXCEPT_INPUT,
                ..KeyState::NONE
            },
            Self::Intersect(number) => KeyState {
                flags: (1 << FIRST_INTERSECT_BIT) << number,
                ..KeyState::NONE
            },
        }
    }
}

/// Every option that affects which records are kept.
#[derive(Clone, Copy, Debug)]
pub struct KeepPolicy {
    pub keep_last: bool,
    pub min_count: u64,
    pub max_count: u64,
    /// How many intersect inputs there are.
    pub intersects: usize,
    /// The selection includes each kept key's count.
    pub has_counts: bool,
    /// Records have payloads.
    pub has_payload: bool,
}

impl KeepPolicy {
    /// Whether a record can be kept or dropped as it arrives, once the side files have been read.
    pub fn can_stream(&self) -> bool {
        !self.keep_last && !self.needs_counts()
    }

    /// Whether it matters how often a key occurs.
    pub fn needs_counts(&self) -> bool {
        self.has_counts || self.min_count != 1 || self.max_count != u64::MAX
    }

    /// Counts stop at the highest value that matters, so a hot key's state is not written again.
    #[inline(always)]
    fn count_limit(&self) -> u64 {
        match (self.has_counts, self.max_count) {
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
            count: (a.count + b.count).min(self.count_limit()),
            payload: if takes_b { b.payload } else { a.payload },
            flags: a.flags | b.flags,
        }
    }

    /// Whether the record at the state's position is to be written.
    #[inline(always)]
    pub fn keeps(&self, state: KeyState) -> bool {
        (self.min_count..=self.max_count).contains(&state.count)
            && state.flags == ((1 << self.intersects) - 1) << FIRST_INTERSECT_BIT
    }
}
