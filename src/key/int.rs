//! Integer keys (IDs) of 32 or 64 bits.

use super::prefix::first_word;

pub trait IntKey: bytemuck::Pod + Default + Ord + Into<u64> + Send + Sync {
    const MAX: u64 = u64::MAX >> (64 - 8 * size_of::<Self>());

    /// The low bits of `value`.
    fn of(value: u64) -> Self;

    /// Wrapping addition.
    fn plus(self, other: Self) -> Self;
}

macro_rules! impl_int_key {
    ($($int:ty),*) => {$(
        impl IntKey for $int {
            #[inline(always)]
            fn of(value: u64) -> Self {
                value as Self
            }

            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                self.wrapping_add(other)
            }
        }
    )*};
}

impl_int_key!(u32, u64);

/// Decodes an ID from its form as a byte key: big-endian, in 4 or 8 bytes.
#[inline(always)]
pub fn id_of(key: &[u8]) -> u64 {
    match *key {
        [a, b, c, d] => u32::from_be_bytes([a, b, c, d]).into(),
        _ => first_word(key),
    }
}
