//! The two widths of key.

use fearless_simd::{Simd, prelude::*, u8x16};

/// Keys are staged in groups of this many, which makes whole cache lines at any packed width.
pub const GROUP: usize = 64;

/// Room for a packed group and for the overhang of its last store.
pub type Packed = [u8; GROUP * 8 + 16];

pub trait Key: bytemuck::Pod + Default + Ord + Into<u64> + Send + Sync {
    const MAX: u64;

    /// The low bits of `value`.
    fn of(value: u64) -> Self;

    fn plus(self, other: Self) -> Self;

    /// Stores the low `width` bytes of each key, one after the other.
    #[inline(always)]
    fn pack_group<S: Simd>(_simd: S, keys: &[Self; GROUP], width: usize, packed: &mut Packed) {
        pack(keys, width, packed);
    }
}

/// Stores the low `width` bytes of up to a group of keys.
#[inline(always)]
pub fn pack<K: Key>(keys: &[K], width: usize, packed: &mut Packed) {
    let width = width.min(8);
    for (index, &key) in keys.iter().take(GROUP).enumerate() {
        packed[index * width..][..8].copy_from_slice(&key.into().to_le_bytes());
    }
}

impl Key for u32 {
    const MAX: u64 = u32::MAX as u64;

    #[inline(always)]
    fn of(value: u64) -> Self {
        value as u32
    }

    #[inline(always)]
    fn plus(self, other: Self) -> Self {
        self.wrapping_add(other)
    }

    #[inline(always)]
    fn pack_group<S: Simd>(simd: S, keys: &[u32; GROUP], width: usize, packed: &mut Packed) {
        if width != 3 || cfg!(target_endian = "big") {
            return pack(keys, width, packed);
        }
        let low_three =
            u8x16::load_array(simd, [0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14, 0, 0, 0, 0]);
        for (index, four) in bytemuck::cast_slice::<u32, [u8; 16]>(keys).iter().enumerate() {
            u8x16::load_array_ref(simd, four)
                .swizzle_dyn(low_three)
                .store_slice(&mut packed[index * 12..][..16]);
        }
    }
}

impl Key for u64 {
    const MAX: u64 = u64::MAX;

    #[inline(always)]
    fn of(value: u64) -> Self {
        value
    }

    #[inline(always)]
    fn plus(self, other: Self) -> Self {
        self.wrapping_add(other)
    }
}
