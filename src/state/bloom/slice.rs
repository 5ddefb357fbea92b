//! Dividing a filter into slices that are small enough to map, and finding a hash's slice.

use std::ops::Range;

use super::geometry::{BloomKind, Geometry};
use super::guava;

/// One of 2^`bits` equal parts of every layer.
///
/// All of a key's cells are in the slice whose `index` is the top bits of the key's hash. Guava's
/// filter is the exception: it spreads a key's bits over the whole layer, so a slice of it deals
/// with only one `probe` (one bit) of each key.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FilterSlice {
    pub bits: u32,
    pub index: u64,
    pub probe: Option<u64>,
}

impl FilterSlice {
    pub const WHOLE: Self = Self {
        bits: 0,
        index: 0,
        probe: None,
    };

    /// The passes in which a filter is used slice by slice, each as the slice that is to be
    /// divided. Guava's filter needs a pass for each probe, and the other kinds need one pass.
    pub fn passes(geometry: &Geometry) -> Vec<Self> {
        if geometry.kind != BloomKind::Guava {
            return vec![Self::WHOLE];
        }
        let pass = |probe| Self {
            probe: Some(probe),
            ..Self::WHOLE
        };
        (0..geometry.layers[0].cells_per_key).map(pass).collect()
    }

    /// Divides this slice into 2^`bits` parts, and returns the part at `index`.
    pub fn part(self, bits: u32, index: u64) -> Self {
        Self {
            bits: self.bits + bits,
            index: self.index << bits | index,
            ..self
        }
    }

    /// The slice's bytes within a layer, rounded outwards to whole blocks, or to Guava's words.
    pub fn byte_range(self, geometry: &Geometry, layer: usize) -> Range<u64> {
        let unit_bytes = if geometry.kind == BloomKind::Guava {
            8
        } else {
            geometry.block_bytes()
        };
        let units = geometry.layer_bytes(layer) / unit_bytes;
        let first_unit = |index: u64| ((u128::from(index) * u128::from(units)) >> self.bits) as u64;
        let start = first_unit(self.index);
        let end = (first_unit(self.index + 1) + 1).min(units);
        start * unit_bytes..end * unit_bytes
    }
}

/// Says which of the 2^`bits` parts of a slice a hash is in.
pub struct SliceRouter {
    geometry: Geometry,
    slice: FilterSlice,
    bits: u32,
}

impl SliceRouter {
    pub fn new(geometry: &Geometry, slice: FilterSlice, bits: u32) -> Self {
        Self {
            geometry: geometry.clone(),
            slice,
            bits,
        }
    }

    #[inline(always)]
    pub fn part_of(&self, hash: &[u64]) -> usize {
        // How far into the layer the key's cells are, in units of 2^-64.
        let fraction = match self.slice.probe {
            None => hash[0],
            Some(probe) => {
                let word = guava::bit_index(&self.geometry, [hash[0], hash[1]], probe) / 64;
                let words = self.geometry.layers[0].cells / 64;
                (u128::from(word) << 64).div_ceil(words.into()) as u64
            }
        };
        (fraction << self.slice.bits).unbounded_shr(64 - self.bits) as usize
    }
}
