//! Fast operations on the first bytes of keys.

/// The length of the longest common prefix of two keys.
#[inline(always)]
pub fn shared_prefix(a: &[u8], b: &[u8]) -> usize {
    let mut shared = 0;
    for (&a, &b) in a.as_chunks().0.iter().zip(b.as_chunks().0) {
        match u64::from_le_bytes(a) ^ u64::from_le_bytes(b) {
            0 => shared += 8,
            differing => return shared + differing.trailing_zeros() as usize / 8,
        }
    }
    let rest = a[shared..].iter().zip(&b[shared..]);
    shared + rest.take_while(|(a, b)| a == b).count()
}

/// The first eight bytes of `key`, padded with zeros, as a number with the same sort order.
#[inline(always)]
pub fn first_word(key: &[u8]) -> u64 {
    // A key of 4 to 7 bytes is read with two overlapping loads. Copying it into a padded buffer
    // would stall the load that follows.
    if let Some(&eight) = key.first_chunk() {
        u64::from_be_bytes(eight)
    } else if let Some((&first, &last)) = key.first_chunk().zip(key.last_chunk()) {
        u64::from(u32::from_be_bytes(first)) << 32
            | u64::from(u32::from_be_bytes(last)) << (64 - 8 * key.len())
    } else {
        key.iter()
            .zip([56, 48, 40])
            .fold(0, |word, (&byte, shift)| word | u64::from(byte) << shift)
    }
}
