//! The four integer types.

use std::fmt;
use std::ops::RangeInclusive;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct IntType {
    pub width: usize,
    pub signed: bool,
}

impl IntType {
    pub const U32: Self = Self {
        width: 4,
        signed: false,
    };
    pub const I32: Self = Self {
        width: 4,
        signed: true,
    };
    pub const U64: Self = Self {
        width: 8,
        signed: false,
    };
    pub const I64: Self = Self {
        width: 8,
        signed: true,
    };

    /// Narrow ones first.
    pub const ALL: [Self; 4] = [Self::U32, Self::I32, Self::U64, Self::I64];

    /// What a value is raised by to become a key, which is unsigned and sorts the same way.
    pub fn bias(self) -> u64 {
        u64::from(self.signed) << (8 * self.width - 1)
    }

    pub fn values(self) -> RangeInclusive<i128> {
        let least = -i128::from(self.bias());
        least..=least + (1 << (8 * self.width)) - 1
    }
}

impl fmt::Display for IntType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}{}",
            if self.signed { 'i' } else { 'u' },
            8 * self.width
        )
    }
}
