//! The filter of Guava's `BloomFilter`: its size, its header and its bits.

use std::f64::consts::LN_2;
use std::ops::Range;

use super::cells::Op;
use super::file::Window;
use super::shape::{BloomKind, Layer, Shape};
use crate::error::{Result, usage};

pub const HEADER_LEN: usize = 6;

fn shape(strategy: u8, hashes: u64, words: u64) -> Shape {
    let (cells, error_rate) = (words * 64, 0.5f64.powi(hashes as i32));
    let capacity = (cells as f64 * LN_2 / hashes as f64) as u64;
    let mut shape = Shape {
        kind: BloomKind::Guava,
        capacity,
        error_rate,
        layers: vec![Layer {
            cells,
            hashes,
            limit: 0,
        }],
        strategy,
    };
    // The rate that was asked for is within a factor of √2 of this one. A tiny filter can get to
    // any fill by chance, well within its capacity.
    let fill = (1.5 * error_rate).powf(1.0 / hashes as f64) + 1.0 / (cells as f64).sqrt();
    shape.layers[0].limit = shape.keys_at(0, fill) as u64;
    shape
}

/// As `BloomFilter.create` sizes it.
pub fn shape_for(capacity: u64, error_rate: f64) -> Result<Shape> {
    let bits = (-(capacity as f64) * error_rate.ln() / (LN_2 * LN_2)) as u64;
    let (hashes, words) = (
        (bits as f64 / capacity as f64 * LN_2).round().max(1.0),
        bits.div_ceil(64),
    );
    if words > i32::MAX as u64 {
        return usage(format!(
            "Guava's filter ends at 16 GiB, which cannot hold {capacity} keys at an error rate of {error_rate}; use --kind blocked"
        ));
    }
    Ok(shape(1, hashes as u64, words.max(1)))
}

pub fn header(shape: &Shape) -> Vec<u8> {
    let Layer { cells, hashes, .. } = shape.layers[0];
    [
        &[shape.strategy, hashes as u8][..],
        &((cells / 64) as u32).to_be_bytes(),
    ]
    .concat()
}

/// Only the file's length can bear it out.
pub fn from_header(header: &[u8]) -> Option<Shape> {
    let &[strategy @ (0 | 1), hashes @ 1..=255, a, b, c, d, ..] = header else {
        return None;
    };
    let words = i32::from_be_bytes([a, b, c, d]);
    (words > 0).then(|| shape(strategy, hashes.into(), words as u64))
}

/// The bit that a key's `probe`, from 0, looks at.
#[inline(always)]
pub fn bit(shape: &Shape, [first, second]: [u64; 2], probe: u64) -> u64 {
    let index = if shape.strategy == 1 {
        first.wrapping_add(probe.wrapping_mul(second)) & i64::MAX as u64
    } else {
        let combined =
            (first as i32).wrapping_add((probe as i32 + 1).wrapping_mul((first >> 32) as i32));
        (combined ^ (combined >> 31)) as u64
    };
    index % shape.layers[0].cells
}

/// Returns the offset in the layer of the last byte that it looked at.
pub fn run(
    op: Op,
    window: &mut Window,
    shape: &Shape,
    probes: Range<u64>,
    hashes: &[u64],
    present: &mut [bool],
) -> u64 {
    let (mut places, mut last_offset) = (Vec::new(), 0);
    let keys_ahead = (64 / probes.clone().count()).max(1);
    for (hashes, present) in hashes
        .as_chunks()
        .0
        .chunks(keys_ahead)
        .zip(present.chunks_mut(keys_ahead))
    {
        places.clear();
        for bit in hashes
            .iter()
            .flat_map(|&hash| probes.clone().map(move |probe| bit(shape, hash, probe)))
        {
            // The words are big-endian.
            let offset = (((bit / 8) ^ 7) - window.start) as usize;
            window.map.prefetch(offset);
            last_offset = last_offset.max(offset);
            places.push((offset, 1u8 << (bit % 8)));
        }
        for (places, present) in places.chunks(probes.clone().count()).zip(present) {
            let mut has_all = true;
            for &(offset, bit) in places {
                let is_set = window.map.byte(offset) & bit != 0;
                if op == Op::Add && !is_set {
                    window.map.or_byte(offset, bit);
                }
                has_all &= is_set;
            }
            *present |= has_all;
        }
    }
    window.start + last_offset as u64
}
