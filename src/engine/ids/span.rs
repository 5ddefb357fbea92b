//! A partition's range of keys, and how its keys are staged.

use super::pack::{GROUP, pack};
use crate::error::Result;
use crate::key::IntKey;
use crate::spill::SpillQueue;
use crate::sys::prefetch;

/// An inclusive range of keys.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Span {
    pub first: u64,
    pub last: u64,
}

impl Span {
    /// Whether the span has keys on both sides of 2^63.
    pub fn crosses_top_bit(self) -> bool {
        (self.first ^ self.last) >> 63 == 1
    }

    /// How many bits tell the keys of this span apart.
    pub fn bits(self) -> u32 {
        u64::BITS - (self.last - self.first).leading_zeros()
    }

    /// How many of a key's low bytes are staged.
    pub fn width(self) -> usize {
        self.bits().div_ceil(8).max(1) as usize
    }

    /// The length in words of a bitmap of this span: a power of two.
    pub fn words(self) -> usize {
        1usize << self.bits().saturating_sub(6).min(usize::BITS - 8)
    }

    /// How many keys `staged` holds.
    pub fn count(self, staged: &SpillQueue) -> u64 {
        staged.bytes() / self.width() as u64
    }

    /// Calls `visit` with `key - first` for each key staged in `bytes`. Only the low
    /// [`width`](Self::width) bytes of that offset are valid, so the caller must mask it.
    #[inline(always)]
    pub fn for_each_offset(self, bytes: &[u8], mut visit: impl FnMut(u64)) {
        #[inline(always)]
        fn each<const WIDTH: usize>(mut bytes: &[u8], first: u64, visit: &mut impl FnMut(u64)) {
            while let Some(eight) = bytes.get(..7 * WIDTH + 8) {
                prefetch(eight.as_ptr().wrapping_add(1024));
                // All are loaded before `visit` stores anything, so that no load waits for a store.
                let loaded: [u64; 8] = std::array::from_fn(|index| {
                    bytemuck::pod_read_unaligned(&eight[index * WIDTH..][..8])
                });
                for key in loaded {
                    visit(u64::from_le(key).wrapping_sub(first));
                }
                bytes = &bytes[8 * WIDTH..];
            }
            for low_bytes in bytes.as_chunks::<WIDTH>().0 {
                let mut key = [0; 8];
                key[..WIDTH].copy_from_slice(low_bytes);
                visit(u64::from_le_bytes(key).wrapping_sub(first));
            }
        }
        match self.width() {
            1 => each::<1>(bytes, self.first, &mut visit),
            2 => each::<2>(bytes, self.first, &mut visit),
            3 => each::<3>(bytes, self.first, &mut visit),
            4 => each::<4>(bytes, self.first, &mut visit),
            5 => each::<5>(bytes, self.first, &mut visit),
            6 => each::<6>(bytes, self.first, &mut visit),
            7 => each::<7>(bytes, self.first, &mut visit),
            _ => each::<8>(bytes, self.first, &mut visit),
        }
    }

    /// Writes the keys staged in `bytes` to the start of `keys`, and returns their number.
    pub fn unpack<K: IntKey>(self, bytes: &[u8], keys: &mut [K]) -> usize {
        let mask = u64::MAX >> (64 - 8 * self.width());
        let mut count = 0;
        self.for_each_offset(
            bytes,
            #[inline(always)]
            |offset| {
                keys[count] = K::of((offset & mask) + self.first);
                count += 1;
            },
        );
        count
    }

    /// Unpacks as many blocks of `staged` as are sure to fit in `keys`. Returns the number of keys.
    pub fn load<K: IntKey>(self, staged: &mut SpillQueue, keys: &mut [K]) -> Result<usize> {
        let block_payload = staged.pool().payload() as u64;
        let mut count = 0;
        while (staged.bytes().min(block_payload) as usize / self.width()) <= keys.len() - count {
            let Some(block) = staged.pop()? else { break };
            count += self.unpack(block.bytes(), &mut keys[count..]);
        }
        Ok(count)
    }

    /// Packs `keys` and appends them to `staged`, without spilling.
    pub fn stage<K: IntKey>(self, keys: &[K], staged: &mut SpillQueue) -> Result<()> {
        let mut packed = [0; _];
        for group in keys.chunks(GROUP) {
            pack(group, self.width(), &mut packed);
            staged.append_spilling_if(&[&packed[..group.len() * self.width()]], |_| false)?;
        }
        Ok(())
    }
}
