//! The cells of our own filters: blocks of eight lanes, of bits or of 4-bit counters.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{Simd, u64x8};

use super::cells::Op;
use super::file::Window;
use super::shape::{BLOCK_CELLS, LANES, Layer, Shape};
use crate::sys::{LINE, vectorized};

/// How many keys ahead a block is fetched.
const LOOKAHEAD: usize = 32;

/// A counter that gets here has lost count, and stays.
const SATURATED: u8 = 15;

/// The same hash is in the same part of every layer, which is what lets a slice span them all.
#[inline(always)]
pub fn block_of(hash: u64, layer: Layer) -> u64 {
    ((u128::from(hash) * u128::from(layer.cells / BLOCK_CELLS)) >> 64) as u64
}

/// The bytes, within a layer, of the last block that any of `hashes` is in.
#[inline]
pub fn last_block(shape: &Shape, layer: Layer, hashes: &[u64]) -> Range<u64> {
    let block = block_of(hashes.iter().copied().fold(0, u64::max), layer);
    shape.bytes_of(block * BLOCK_CELLS)..shape.bytes_of((block + 1) * BLOCK_CELLS)
}

/// Its 6-bit fields say which cell of each lane a key has. Each `round` of each layer has its own.
#[inline(always)]
fn pattern(hash: u64, number: usize, round: u64) -> u64 {
    let salted = hash ^ (2 * number as u64 + round + 1).wrapping_mul(0xD6E8_FEB8_6659_FD93);
    let product = u128::from(salted) * 0x9E37_79B9_7F4A_7C15;
    product as u64 ^ (product >> 64) as u64
}

/// A key's cells within its block of the layer `number`.
pub fn cells_of(hash: u64, number: usize, layer: Layer) -> impl Iterator<Item = usize> + Clone {
    (0..layer.hashes / LANES as u64).flat_map(move |round| {
        let pattern = pattern(hash, number, round);
        (0..LANES).map(move |lane| 64 * lane + (pattern >> (6 * lane) & 63) as usize)
    })
}

#[inline(always)]
fn mask<S: Simd>(simd: S, hash: u64, number: usize, layer: Layer) -> u64x8<S> {
    let shifts = u64x8::from_slice(simd, &[0, 6, 12, 18, 24, 30, 36, 42]);
    let bits = std::convert::identity(
        #[inline(always)]
        |round| {
            u64x8::splat(simd, 1)
                << ((u64x8::splat(simd, pattern(hash, number, round)) >> shifts) & 63)
        },
    );
    if layer.hashes == LANES as u64 {
        bits(0)
    } else {
        bits(0) | bits(1)
    }
}

/// Calls `visit` with each key's hash and its block's offset in the window, fetching ahead.
#[inline(always)]
fn for_each_block<const BLOCK_BYTES: usize>(
    window: &mut Window,
    layer: Layer,
    hashes: &[u64],
    present: &mut [bool],
    mut visit: impl FnMut(&mut Window, u64, usize) -> bool,
) {
    let start = window.start;
    let offset = |hash| (block_of(hash, layer) * BLOCK_BYTES as u64 - start) as usize;
    let fetch = |window: &Window, hash| {
        (0..BLOCK_BYTES / LINE).for_each(|line| window.map.prefetch(offset(hash) + line * LINE))
    };
    hashes
        .iter()
        .take(LOOKAHEAD)
        .for_each(|&hash| fetch(window, hash));
    for (index, (&hash, present)) in hashes.iter().zip(present).enumerate() {
        if let Some(&ahead) = hashes.get(index + LOOKAHEAD) {
            fetch(window, ahead);
        }
        *present |= visit(window, hash, offset(hash));
    }
}

/// Whole lines are written only by a process that `is_alone`. Others set each bit atomically.
pub fn run_bits(
    op: Op,
    is_alone: bool,
    window: &mut Window,
    (number, layer): (usize, Layer),
    hashes: &[u64],
    present: &mut [bool],
) {
    vectorized!(simd => for_each_block::<LINE>(window, layer, hashes, present, #[inline(always)] |window, hash, offset| {
        let words = bytemuck::cast::<_, [u64; LANES]>(window.map.line(offset)).map(u64::from_le);
        let (block, mask) = (u64x8::from_slice(simd, &words), mask(simd, hash, number, layer));
        let has_all = (block & mask).simd_eq(mask).all_true();
        if op == Op::Add && !has_all {
            if is_alone {
                window.map.set_line(offset, bytemuck::cast(<[u64; LANES]>::from(block | mask).map(u64::to_le)));
            } else {
                for (lane, bits) in <[u64; LANES]>::from(mask).into_iter().enumerate() {
                    window.map.or_word(offset + 8 * lane, bits.to_le());
                }
            }
        }
        has_all
    }));
}

pub fn run_counters(
    op: Op,
    window: &mut Window,
    (number, layer): (usize, Layer),
    hashes: &[u64],
    present: &mut [bool],
) {
    for_each_block::<{ 4 * LINE }>(window, layer, hashes, present, |window, hash, offset| {
        let counters = cells_of(hash, number, layer).map(|cell| (offset + cell / 2, cell % 2 * 4));
        let has_all = counters.clone().fold(true, |all, (at, shift)| {
            all & (window.map.byte(at) >> shift & 15 != 0)
        });
        if op == Op::Add || (op == Op::Remove && has_all) {
            counters.for_each(|(at, shift)| {
                window
                    .map
                    .update_byte(at, |byte| match (byte >> shift & 15, op) {
                        (SATURATED, _) | (0, Op::Remove) => None,
                        (_, Op::Remove) => Some(byte - (1 << shift)),
                        _ => Some(byte + (1 << shift)),
                    });
            });
        }
        has_all
    });
}
