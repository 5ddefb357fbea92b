//! Testing and changing the cells of blocked and counting filters.
//!
//! Each function sets `present` for the keys that the layer had, and leaves the rest unchanged.

use std::ops::{Deref, Range};

use fearless_simd::prelude::*;
use fearless_simd::{Simd, u64x8};

use super::geometry::{FilterLayer, Geometry, LANES};
use super::operation::FilterOp;
use super::window::LayerWindow;
use crate::sys::{CACHE_LINE, vectorized};

const COUNTER_BLOCK_BYTES: usize = 4 * CACHE_LINE;

/// How many keys ahead a block is prefetched.
const LOOKAHEAD: usize = 32;

/// A counter that reaches this value has lost count, so it never changes again.
const SATURATED: u8 = 15;

/// A hash's block is the same fraction of the way into every layer, so one slice of all the layers
/// has all of a key's cells.
#[inline(always)]
pub fn block_of(hash: u64, layer: FilterLayer) -> u64 {
    ((u128::from(hash) * u128::from(layer.blocks())) >> 64) as u64
}

/// The bytes, within a layer, of the last block that any of `hashes` is in.
#[inline]
pub fn last_block(geometry: &Geometry, layer: FilterLayer, hashes: &[u64]) -> Range<u64> {
    let block = block_of(hashes.iter().copied().fold(0, u64::max), layer);
    block * geometry.block_bytes()..(block + 1) * geometry.block_bytes()
}

/// A word whose 6-bit fields choose a key's cell in each lane. A key with two cells in each lane
/// takes two rounds. The word differs for each round and each layer.
#[inline(always)]
fn lane_choices(hash: u64, layer: FilterLayer, round: u64) -> u64 {
    let salted = hash ^ (2 * layer.index as u64 + round + 1).wrapping_mul(0xD6E8_FEB8_6659_FD93);
    let product = u128::from(salted) * 0x9E37_79B9_7F4A_7C15;
    product as u64 ^ (product >> 64) as u64
}

/// The indexes of a key's cells within its block.
pub fn cells_of(hash: u64, layer: FilterLayer) -> impl Iterator<Item = usize> + Clone {
    (0..layer.cells_per_key / LANES as u64).flat_map(move |round| {
        let choices = lane_choices(hash, layer, round);
        (0..LANES).map(move |lane| 64 * lane + (choices >> (6 * lane) & 63) as usize)
    })
}

#[inline(always)]
fn round_mask<S: Simd>(simd: S, hash: u64, layer: FilterLayer, round: u64) -> u64x8<S> {
    let shifts = u64x8::from_slice(simd, &[0, 6, 12, 18, 24, 30, 36, 42]);
    let choices = u64x8::splat(simd, lane_choices(hash, layer, round));
    u64x8::splat(simd, 1) << ((choices >> shifts) & 63)
}

/// The same cells as [`cells_of`], as a block with only their bits set.
#[inline(always)]
fn key_mask<S: Simd>(simd: S, hash: u64, layer: FilterLayer) -> u64x8<S> {
    let first = round_mask(simd, hash, layer, 0);
    if layer.cells_per_key == LANES as u64 {
        first
    } else {
        first | round_mask(simd, hash, layer, 1)
    }
}

#[inline(always)]
fn load_block<S: Simd>(simd: S, window: &LayerWindow, offset: usize) -> u64x8<S> {
    let words: [u64; LANES] = bytemuck::cast(window.map.line(offset));
    u64x8::from_slice(simd, &words.map(u64::from_le))
}

/// Calls `visit` with each key's hash and its block's offset in the window, prefetching the blocks.
/// `visit` returns whether the key was present. `W` is a shared or a mutable reference.
#[inline(always)]
fn for_each_block<const BLOCK_BYTES: usize, W: Deref<Target = LayerWindow>>(
    mut window: W,
    layer: FilterLayer,
    hashes: &[u64],
    present: &mut [bool],
    mut visit: impl FnMut(&mut W, u64, usize) -> bool,
) {
    let start = window.start;
    let offset = |hash| (block_of(hash, layer) * BLOCK_BYTES as u64 - start) as usize;
    let prefetch = |window: &LayerWindow, hash| {
        for line in 0..BLOCK_BYTES / CACHE_LINE {
            window.map.prefetch(offset(hash) + line * CACHE_LINE);
        }
    };
    for &hash in hashes.iter().take(LOOKAHEAD) {
        prefetch(&window, hash);
    }
    for (index, (&hash, present)) in hashes.iter().zip(present).enumerate() {
        if let Some(&ahead) = hashes.get(index + LOOKAHEAD) {
            prefetch(&window, ahead);
        }
        *present |= visit(&mut window, hash, offset(hash));
    }
}

pub fn test_bits(window: &LayerWindow, layer: FilterLayer, hashes: &[u64], present: &mut [bool]) {
    vectorized!(simd => for_each_block::<CACHE_LINE, _>(
        window,
        layer,
        hashes,
        present,
        #[inline(always)]
        |window, hash, offset| {
            let mask = key_mask(simd, hash, layer);
            (load_block(simd, window, offset) & mask).simd_eq(mask).all_true()
        },
    ));
}

/// The only writer of a file may store whole blocks. Any other writer must set bits atomically.
pub fn add_bits(
    window: &mut LayerWindow,
    is_only_writer: bool,
    layer: FilterLayer,
    hashes: &[u64],
    present: &mut [bool],
) {
    vectorized!(simd => for_each_block::<CACHE_LINE, _>(
        window,
        layer,
        hashes,
        present,
        #[inline(always)]
        |window, hash, offset| {
            let block = load_block(simd, window, offset);
            let mask = key_mask(simd, hash, layer);
            if (block & mask).simd_eq(mask).all_true() {
                return true;
            }
            if is_only_writer {
                let words = <[u64; LANES]>::from(block | mask).map(u64::to_le);
                window.map.set_line(offset, bytemuck::cast(words));
            } else {
                for (lane, bits) in <[u64; LANES]>::from(mask).into_iter().enumerate() {
                    window.map.or_word(offset + 8 * lane, bits.to_le());
                }
            }
            false
        },
    ));
}

#[inline(always)]
fn has_all_counters(
    window: &LayerWindow,
    layer: FilterLayer,
    hash: u64,
    block_offset: usize,
) -> bool {
    cells_of(hash, layer).fold(true, |has_all, cell| {
        let byte = window.map.byte(block_offset + cell / 2);
        has_all & (byte >> (cell % 2 * 4) & 15 != 0)
    })
}

pub fn test_counters(
    window: &LayerWindow,
    layer: FilterLayer,
    hashes: &[u64],
    present: &mut [bool],
) {
    for_each_block::<COUNTER_BLOCK_BYTES, _>(
        window,
        layer,
        hashes,
        present,
        |window, hash, offset| has_all_counters(window, layer, hash, offset),
    );
}

/// Adds or removes keys. A key that is absent is not removed.
pub fn update_counters(
    window: &mut LayerWindow,
    op: FilterOp,
    layer: FilterLayer,
    hashes: &[u64],
    present: &mut [bool],
) {
    let update = |window: &mut &mut LayerWindow, hash, offset| {
        let was_present = has_all_counters(window, layer, hash, offset);
        if op == FilterOp::Add || was_present {
            for cell in cells_of(hash, layer) {
                let shift = cell % 2 * 4;
                let updated = |byte: u8| match (byte >> shift & 15, op) {
                    (SATURATED, _) | (0, FilterOp::Remove) => None,
                    (_, FilterOp::Remove) => Some(byte - (1 << shift)),
                    _ => Some(byte + (1 << shift)),
                };
                window.map.update_byte(offset + cell / 2, updated);
            }
        }
        was_present
    };
    for_each_block::<COUNTER_BLOCK_BYTES, _>(window, layer, hashes, present, update);
}
