//! The four integer types, and which of them each format holds.

use std::fmt;
use std::ops::RangeInclusive;

use crate::format::name::Format;

/// The values that decimal text may have: every `i64` and every `u64`.
pub const DECIMAL_VALUES: RangeInclusive<i128> = i64::MIN as i128..=u64::MAX as i128;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct IntType {
    /// In bytes.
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

    /// The narrow types come first.
    pub const ALL: [Self; 4] = [Self::U32, Self::I32, Self::U64, Self::I64];

    /// The number added to a value to make its key, which is unsigned and sorts in the same order.
    pub fn bias(self) -> u64 {
        u64::from(self.signed) << (8 * self.width - 1)
    }

    pub fn values(self) -> RangeInclusive<i128> {
        let min = -i128::from(self.bias());
        min..=min + (1 << (8 * self.width)) - 1
    }
}

impl fmt::Display for IntType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = if self.signed { 'i' } else { 'u' };
        write!(f, "{sign}{}", 8 * self.width)
    }
}

impl Format {
    /// The type of the format's integers. `None` for `npy`, where each file names its own type.
    pub(crate) fn int_type(self) -> Option<IntType> {
        match self {
            Self::U32 | Self::Ipv4 | Self::Roaring => Some(IntType::U32),
            Self::U64 | Self::Decimal | Self::Roaring64 => Some(IntType::U64),
            Self::I32 => Some(IntType::I32),
            Self::I64 => Some(IntType::I64),
            _ => None,
        }
    }

    /// The range of integers that the format can hold.
    pub(crate) fn values(self) -> Option<RangeInclusive<i128>> {
        match self {
            Self::Decimal => Some(DECIMAL_VALUES),
            _ => self.int_type().map(IntType::values),
        }
    }
}
