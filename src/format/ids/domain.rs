//! The range of integers in a job on IDs, and the mapping between those integers and keys.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use super::int::IntType;
use crate::error::option_name::{FORMAT, OUTPUT_FORMAT};
use crate::format::name::Format;
use crate::key::{IntKey, id_of};

// What the top bit of a key means in an ambiguous domain.
const UNDECIDED: u8 = 0;
const NEGATIVE: u8 = 1;
const LARGE: u8 = 2;

/// The values that an input may have and the outputs can hold.
///
/// Decimal text has both negative values and those from 2^63 up, which no 64-bit key can tell
/// apart. Such a domain is *ambiguous*: a key is the value's low 64 bits, and the first value with
/// the top bit set decides what that bit means.
#[derive(Clone, Debug)]
pub struct Domain {
    /// The narrowest type that holds every value. A key is a value plus this type's bias.
    pub int: IntType,
    /// The values whose keys do not depend on `top_bit`.
    unambiguous: RangeInclusive<i128>,
    /// For an ambiguous domain: what the top bit means. All clones of the domain share it.
    top_bit: Option<Arc<AtomicU8>>,
    /// The output format that limits the range, for messages.
    output: Format,
}

/// Why a value has no key.
#[derive(Clone, Copy, PartialEq)]
pub enum DomainError {
    OutOfRange,
    MixedSigns,
}

impl Domain {
    pub fn new(values: RangeInclusive<i128>, output: Format) -> Self {
        let holds_all = |int: &IntType| {
            int.values().contains(values.start()) && int.values().contains(values.end())
        };
        match IntType::ALL.into_iter().find(holds_all) {
            Some(int) => Self {
                int,
                unambiguous: values,
                top_bit: None,
                output,
            },
            None => Self {
                int: IntType::U64,
                unambiguous: 0..=i64::MAX.into(),
                top_bit: Some(Arc::new(AtomicU8::new(UNDECIDED))),
                output,
            },
        }
    }

    /// Whether the domain is exactly the values of `int`.
    pub fn is_all_of(&self, int: IntType) -> bool {
        self.unambiguous == int.values()
    }

    pub fn is_ambiguous(&self) -> bool {
        self.top_bit.is_some()
    }

    /// Whether keys with the top bit set are negative values, and so belong before all others.
    #[inline(always)]
    pub fn wraps(&self) -> bool {
        self.top_bit
            .as_ref()
            .is_some_and(|top_bit| top_bit.load(Relaxed) == NEGATIVE)
    }

    /// Whether a key minus the bias is a value in two's complement.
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

    /// Like [`value_of`](Self::value_of), for a key in big-endian bytes.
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

    /// The key of `value`. In an ambiguous domain, this may decide what the top bit means.
    #[inline(always)]
    pub fn key<K: IntKey>(&self, value: i128) -> Result<K, DomainError> {
        if !(*self.unambiguous.start() <= value && value <= *self.unambiguous.end()) {
            let top_bit = self.top_bit.as_ref().ok_or(DomainError::OutOfRange)?;
            let meaning = if value < 0 { NEGATIVE } else { LARGE };
            if top_bit.load(Relaxed) != meaning
                && top_bit
                    .compare_exchange(UNDECIDED, meaning, Relaxed, Relaxed)
                    .is_err_and(|other| other != meaning)
            {
                return Err(DomainError::MixedSigns);
            }
        }
        Ok(self.key_of(value))
    }

    /// The message for a `value` that has no key.
    #[cold]
    pub fn explain(&self, value: i128, error: DomainError) -> String {
        if error == DomainError::MixedSigns {
            return format!(
                "{value} cannot be used, since negative IDs do not mix with those of 2^63 or more; \
                 compare them as text with {}",
                FORMAT.set("lines")
            );
        }
        let wider = if value < 0 { "i64" } else { "u64" };
        match self.output {
            Format::Decimal => format!(
                "{value} cannot be written as text by a cluster that reads unsigned IDs too; \
                 write i64, or use one machine"
            ),
            Format::Ipv4 => format!(
                "{value} is no IPv4 address; say {}",
                OUTPUT_FORMAT.set("decimal")
            ),
            output => format!(
                "{value} does not fit the format {output}; \
                 write {wider} or decimal in its place, as a file named .{wider} or .txt is"
            ),
        }
    }
}
