//! How one input holds its IDs.

use std::ops::RangeInclusive;

use super::int::{DECIMAL_VALUES, IntType};
use super::text::IdText;

/// `npy` files and Roaring bitmaps count as `Raw`, which is what their records are once opened.
#[derive(Clone, Debug, PartialEq)]
pub enum IdDialect {
    Raw { int: IntType, big_endian: bool },
    Text { text: IdText, title: Vec<u8> },
}

impl IdDialect {
    pub fn values(&self) -> RangeInclusive<i128> {
        match self {
            Self::Text { text, .. } if !text.dotted => DECIMAL_VALUES,
            _ => self.int_type().values(),
        }
    }

    pub fn int_type(&self) -> IntType {
        match self {
            Self::Raw { int, .. } => *int,
            Self::Text { text, .. } if text.dotted => IntType::U32,
            Self::Text { .. } => IntType::U64,
        }
    }
}
