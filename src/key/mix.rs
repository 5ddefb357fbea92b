//! Scrambling an integer's bits.

/// The finishing step of SplitMix64. Stored Bloom filters depend on its exact results.
#[inline(always)]
pub fn mix(mut value: u64) -> u64 {
    value = (value ^ (value >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    value = (value ^ (value >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    value ^ (value >> 31)
}
