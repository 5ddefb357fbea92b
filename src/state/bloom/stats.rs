//! What a filter's cells say of its keys.

use std::ops::Range;

use super::filter::Filter;
use super::shape::{BloomKind, LANES, Shape};
use crate::error::Result;
use crate::sys::vectorized;

/// A whole number of blocks of any kind.
const CHUNK: u64 = 256 << 10;

/// What a filter is, and how full.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct BloomInfo {
    /// What its cells are.
    pub kind: BloomKind,
    /// The size of all its layers.
    pub bits: u64,
    /// The cells that a key has in the first layer.
    pub hashes: u64,
    /// One, and one more for each time that it has grown.
    pub layers: usize,
    /// The keys that it was made for. Guava's file does not say, so there it is an estimate.
    pub capacity: u64,
    /// The error rate that it was made for; for Guava's, 2 to the power of minus `hashes`.
    pub promised_error_rate: f64,
    /// The different keys in it.
    pub estimated_keys: u64,
    /// The share of absent keys that it passes now.
    pub error_rate: f64,
    /// The key options that it has recorded, as flags.
    pub options: Vec<&'static str>,
}

/// Estimates for two filters of one shape. If they have grown, a key that is in different layers
/// of the two is not seen to be in both.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Overlap {
    /// The keys that are in either.
    pub union: u64,
    /// The keys that are in both.
    pub intersection: u64,
}

impl BloomInfo {
    /// The JSON object that `bloom info --json` prints for one filter.
    pub fn to_json(&self) -> String {
        let object = serde_json::json!({
            "kind": self.kind.to_string(),
            "bits": self.bits,
            "hashes": self.hashes,
            "layers": self.layers,
            "capacity": self.capacity,
            "promised_error_rate": self.promised_error_rate,
            "estimated_keys": self.estimated_keys,
            "error_rate": self.error_rate,
            "options": self.options,
        });
        format!("{object:#}\n")
    }
}

#[inline(always)]
fn set_in(kind: BloomKind, bytes: &[u8]) -> u64 {
    let words = bytes
        .as_chunks()
        .0
        .iter()
        .map(|&word| u64::from_ne_bytes(word));
    let nonzero = |word: u64| (word | word >> 1 | word >> 2 | word >> 3) & 0x1111_1111_1111_1111;
    words
        .map(|word| {
            u64::from(
                if kind == BloomKind::Counting {
                    nonzero(word)
                } else {
                    word
                }
                .count_ones(),
            )
        })
        .sum()
}

pub fn cells_set(kind: BloomKind, bytes: &[u8]) -> u64 {
    vectorized!(_ => set_in(kind, bytes))
}

pub fn chunks_of(shape: &Shape, layer: usize) -> impl Iterator<Item = Range<u64>> + use<> {
    let len = shape.layer_bytes(layer);
    (0..len)
        .step_by(CHUNK as usize)
        .map(move |start| start..len.min(start + CHUNK))
}

impl Filter {
    /// Reads all of it.
    pub(super) fn info(&mut self) -> Result<BloomInfo> {
        let (state, shape, mut bytes) = (self.cells.state()?, &self.shape, Vec::new());
        let (lane_bytes, mut keys, mut error_rate) = (shape.bytes_of(64) as usize, 0.0, 0.0);
        for (number, layer) in shape.layers.iter().enumerate().take(state.layers) {
            let (mut set, mut block_rates) = (0, 0.0);
            for chunk in chunks_of(shape, number) {
                bytes.clear();
                self.cells.read(number, chunk, &mut bytes)?;
                vectorized!(_ => for block in bytes.chunks(LANES * lane_bytes) {
                    let lanes = block.chunks(lane_bytes).map(#[inline(always)] |lane| set_in(shape.kind, lane));
                    let (sum, product) = lanes.fold((0, 1), |(sum, product), set| (sum + set, product * set));
                    let chance = product as f64 / 64f64.powi(LANES as i32);
                    (set, block_rates) = (set + sum, block_rates + if layer.hashes == 16 { chance * chance } else { chance });
                });
            }
            let fill = set as f64 / layer.cells as f64;
            let rate = match shape.kind {
                BloomKind::Guava => shape.rate_at(number, fill),
                _ => block_rates / (layer.cells / (64 * LANES as u64)) as f64,
            };
            // A key that an earlier layer passed by mistake left no trace in this one.
            keys += shape.keys_at(number, fill) / (1.0f64 - error_rate).max(0.5);
            error_rate += rate * (1.0 - error_rate);
        }
        Ok(BloomInfo {
            kind: shape.kind,
            bits: 8 * shape.bytes(state.layers),
            hashes: shape.layers[0].hashes,
            layers: state.layers,
            capacity: shape.capacity,
            promised_error_rate: shape.error_rate,
            estimated_keys: keys.round() as u64,
            error_rate,
            options: state.scheme.unwrap_or_default().options(),
        })
    }
}
