//! Packs keys by dropping their high bytes.

use fearless_simd::{Simd, prelude::*, u8x16};

use crate::key::IntKey;

/// Keys are staged in groups of this many, which makes whole cache lines at any packed width.
pub const GROUP: usize = 64;

/// Room for a packed group and for the bytes that the last store writes past its end.
pub type PackedGroup = [u8; GROUP * 8 + 16];

/// Stores the low `width` bytes of up to a group of keys, one after the other.
#[inline(always)]
pub fn pack<K: IntKey>(keys: &[K], width: usize, packed: &mut PackedGroup) {
    let width = width.min(8);
    for (index, &key) in keys.iter().take(GROUP).enumerate() {
        packed[index * width..][..8].copy_from_slice(&key.into().to_le_bytes());
    }
}

/// Like [`pack`], with a SIMD shuffle for the commonest case: `u32` keys packed to 3 bytes.
#[inline(always)]
pub fn pack_group<S: Simd, K: IntKey>(
    simd: S,
    keys: &[K; GROUP],
    width: usize,
    packed: &mut PackedGroup,
) {
    if (size_of::<K>(), width) != (4, 3) || cfg!(target_endian = "big") {
        return pack(keys, width, packed);
    }
    let low_three = u8x16::load_array(simd, [0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14, 0, 0, 0, 0]);
    for (index, four) in bytemuck::cast_slice::<K, [u8; 16]>(keys).iter().enumerate() {
        u8x16::load_array_ref(simd, four)
            .swizzle_dyn(low_three)
            .store_slice(&mut packed[index * 12..][..16]);
    }
}
