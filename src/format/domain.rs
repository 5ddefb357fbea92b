//! The integers that a job on IDs deals in, and their keys.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use super::int::IntType;
use super::name::Format;
use crate::key::{IntKey, id_of};

const NEGATIVE: u8 = 1;
const LARGE: u8 = 2;

/// The values that an input may have and the outputs can hold.
///
/// Decimal text has both negative values and those from 2^63 up, which no 64-bit key can tell
/// apart. Such a domain is *ambiguous*: a key is the value's low 64 bits, and the first value with
/// the top bit set decides what that bit means.
#[derive(Clone, Debug)]
pub struct Domain {
    /// The narrowest type that has them all. A key is a value plus this type's bias.
    pub int: IntType,
    /// Those that need no look at the top bit.
    plain: RangeInclusive<i128>,
    /// For an ambiguous domain: the meanings of the top bit that have been met.
    top_bit: Option<Arc<AtomicU8>>,
    /// The output that limits it.
    output: Format,
}

/// Why a value has no key.
#[derive(Clone, Copy, PartialEq)]
pub enum Misfit {
    OutOfRange,
    MixedSigns,
}

impl Domain {
    /// `output` is for messages.
    pub fn new(values: RangeInclusive<i128>, output: Format) -> Self {
        let holds_all = |int: &IntType| {
            int.values().contains(values.start()) && int.values().contains(values.end())
        };
        match IntType::ALL.into_iter().find(holds_all) {
            Some(int) => Self {
                int,
                plain: values,
                top_bit: None,
                output,
            },
            None => Self {
                int: IntType::U64,
                plain: 0..=i64::MAX.into(),
                top_bit: Some(Arc::default()),
                output,
            },
        }
    }

    /// Whether every value of `int` is in it, and no other.
    pub fn is_all_of(&self, int: IntType) -> bool {
        self.plain == int.values()
    }

    pub fn is_ambiguous(&self) -> bool {
        self.top_bit.is_some()
    }

    /// Whether keys with the top bit set are negative values, and so belong before all others.
    #[inline(always)]
    pub fn wraps(&self) -> bool {
        self.top_bit
            .as_ref()
            .is_some_and(|met| met.load(Relaxed) == NEGATIVE)
    }

    /// Whether a key less the bias is a value in two's complement.
    pub fn is_signed(&self) -> bool {
        self.int.signed || self.wraps()
    }

    #[inline(always)]
    pub fn value_of(&self, key: u64) -> i128 {
        if key.cast_signed() < 0 && self.wraps() {
            return key.cast_signed().into();
        }
        i128::from(key) - i128::from(self.int.bias())
    }

    /// Of a key as the engine for byte keys has it.
    #[inline(always)]
    pub fn value_of_bytes(&self, key: &[u8]) -> i128 {
        self.value_of(id_of(key))
    }

    /// Bytes that sort as the values of an ambiguous domain do.
    pub fn sort_key(&self, key: &[u8]) -> [u8; 9] {
        let mut sort_key = [u8::from(self.value_of_bytes(key) >= 0); 9];
        sort_key[1..].copy_from_slice(key);
        sort_key
    }

    #[inline(always)]
    pub fn key_of<K: IntKey>(&self, value: i128) -> K {
        K::of((value as u64).wrapping_add(self.int.bias()))
    }

    #[inline(always)]
    pub fn key<K: IntKey>(&self, value: i128) -> Result<K, Misfit> {
        if !(*self.plain.start() <= value && value <= *self.plain.end()) {
            let met = self.top_bit.as_ref().ok_or(Misfit::OutOfRange)?;
            let meaning = if value < 0 { NEGATIVE } else { LARGE };
            if met.load(Relaxed) != meaning
                && met
                    .compare_exchange(0, meaning, Relaxed, Relaxed)
                    .is_err_and(|other| other != meaning)
            {
                return Err(Misfit::MixedSigns);
            }
        }
        Ok(self.key_of(value))
    }

    pub fn explain(&self, value: i128, misfit: Misfit) -> String {
        if misfit == Misfit::MixedSigns {
            return format!(
                "{value} cannot be used, since negative IDs do not mix with those of 2^63 or more; compare them as text with --format lines"
            );
        }
        let wider = if value < 0 { "i64" } else { "u64" };
        match self.output {
            Format::Decimal => format!(
                "{value} cannot be written as text by a cluster that reads unsigned IDs too; write i64, or use one machine"
            ),
            Format::Ipv4 => format!("{value} is no IPv4 address; say --output-format decimal"),
            output => format!(
                "{value} does not fit the format {output}; write {wider} or decimal in its place, as a file named .{wider} or .txt is"
            ),
        }
    }
}
