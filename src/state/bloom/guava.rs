//! The format of Guava's `BloomFilter`: its size, its header and its bits.
//!
//! A key has several probes, each of which is one bit anywhere in the filter's only layer.

use std::f64::consts::LN_2;
use std::ops::{Deref, Range};

use super::geometry::{BloomKind, FilterLayer, Geometry};
use super::window::LayerWindow;
use crate::error::option_name::KIND;
use crate::error::{Result, usage};

pub const HEADER_LEN: usize = 6;

/// Guava's `MURMUR128_MITZ_64`, which it uses for new filters. Its older strategy is 0.
const STRATEGY_64_BIT: u8 = 1;

/// The file records no capacity and no error rate, so they are inferred from its size.
fn infer_geometry(guava_strategy: u8, probes: u64, words: u64) -> Geometry {
    let cells = words * 64;
    let error_rate = 0.5f64.powi(probes as i32);
    let mut geometry = Geometry {
        kind: BloomKind::Guava,
        capacity: (cells as f64 * LN_2 / probes as f64) as u64,
        error_rate,
        layers: vec![FilterLayer {
            index: 0,
            cells,
            cells_per_key: probes,
            max_keys: 0,
        }],
        guava_strategy,
    };
    // The rate that the user asked for is within a factor of √2 of the inferred rate. The second
    // term is for a tiny filter, which can reach any fill by chance, well within its capacity.
    let max_fill = (1.5 * error_rate).powf(1.0 / probes as f64) + 1.0 / (cells as f64).sqrt();
    geometry.layers[0].max_keys = geometry.keys_at_fill(0, max_fill) as u64;
    geometry
}

/// Sizes a filter as Guava's `BloomFilter.create` does.
pub fn geometry_for(capacity: u64, error_rate: f64) -> Result<Geometry> {
    let bits = (-(capacity as f64) * error_rate.ln() / (LN_2 * LN_2)) as u64;
    let probes = (bits as f64 / capacity as f64 * LN_2).round().max(1.0);
    let words = bits.div_ceil(64).max(1);
    if words > i32::MAX as u64 {
        return usage(format!(
            "Guava's filter ends at 16 GiB, which cannot hold {capacity} keys at an error rate of \
             {error_rate}; use {}",
            KIND.set("blocked")
        ));
    }
    Ok(infer_geometry(STRATEGY_64_BIT, probes as u64, words))
}

pub fn encode_header(geometry: &Geometry) -> Vec<u8> {
    let layer = geometry.layers[0];
    let mut header = vec![geometry.guava_strategy, layer.cells_per_key as u8];
    header.extend(((layer.cells / 64) as u32).to_be_bytes());
    header
}

pub fn decode_header(header: &[u8]) -> Option<Geometry> {
    let &[strategy @ (0 | 1), probes @ 1..=255, a, b, c, d, ..] = header else {
        return None;
    };
    let words = i32::from_be_bytes([a, b, c, d]);
    (words > 0).then(|| infer_geometry(strategy, probes.into(), words as u64))
}

/// The bit for one of a key's probes, which are numbered from 0.
#[inline(always)]
pub fn bit_index(geometry: &Geometry, [first, second]: [u64; 2], probe: u64) -> u64 {
    let index = if geometry.guava_strategy == STRATEGY_64_BIT {
        first.wrapping_add(probe.wrapping_mul(second)) & i64::MAX as u64
    } else {
        let combined =
            (first as i32).wrapping_add((probe as i32 + 1).wrapping_mul((first >> 32) as i32));
        (combined ^ (combined >> 31)) as u64
    };
    index % geometry.layers[0].cells
}

/// Tests one `probe` of each key, or all its probes, and sets `present` if those bits are set.
/// Calls `on_clear_bit` with the window offset and the mask of each bit that is not set.
///
/// Returns the last byte of the layer that was read. `W` is a shared or a mutable reference.
pub fn probe_bits<W: Deref<Target = LayerWindow>>(
    mut window: W,
    geometry: &Geometry,
    probe: Option<u64>,
    hashes: &[u64],
    present: &mut [bool],
    mut on_clear_bit: impl FnMut(&mut W, usize, u8),
) -> Range<u64> {
    let probes = match probe {
        Some(probe) => probe..probe + 1,
        None => 0..geometry.layers[0].cells_per_key,
    };
    let probe_count = probes.clone().count();
    // All the bits of a group of keys are prefetched before any is read.
    let group_len = (64 / probe_count).max(1);
    let groups = hashes.as_chunks().0.chunks(group_len);
    let mut bits = Vec::new();
    let mut last_offset = 0;
    for (hashes, present) in groups.zip(present.chunks_mut(group_len)) {
        bits.clear();
        for &hash in hashes {
            for probe in probes.clone() {
                let bit = bit_index(geometry, hash, probe);
                // The words are big-endian.
                let offset = (((bit / 8) ^ 7) - window.start) as usize;
                window.map.prefetch(offset);
                last_offset = last_offset.max(offset);
                bits.push((offset, 1u8 << (bit % 8)));
            }
        }
        for (key_bits, present) in bits.chunks(probe_count).zip(present) {
            let mut has_all = true;
            for &(offset, mask) in key_bits {
                let is_set = window.map.byte(offset) & mask != 0;
                if !is_set {
                    on_clear_bit(&mut window, offset, mask);
                }
                has_all &= is_set;
            }
            *present |= has_all;
        }
    }
    let last_byte = window.start + last_offset as u64;
    last_byte..last_byte + 1
}
