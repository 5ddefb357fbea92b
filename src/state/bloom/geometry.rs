//! A filter's kind and the sizes of its layers, and what a layer's fill implies.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use serde::Serialize;

use crate::error::{Error, Result, usage};

/// A block is divided into lanes. A key has one cell in each lane, or two.
pub const LANES: usize = 8;
pub const LANE_CELLS: u64 = 64;
pub const BLOCK_CELLS: u64 = LANES as u64 * LANE_CELLS;

pub const MAX_LAYERS: usize = 32;
pub const MAX_LAYER_BYTES: u64 = 1 << 46;

/// A layer is read in chunks of this size, which is a whole number of blocks of any kind.
const CHUNK_BYTES: u64 = 256 << 10;

/// What a filter's cells are, and what it can do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum BloomKind {
    /// One cache line for a key. It grows past its capacity and keeps its error rate.
    #[default]
    Blocked,
    /// Four times the size, but keys can be removed. It does not grow.
    Counting,
    /// The file of Guava's `BloomFilter.writeTo`. It does not grow.
    Guava,
}

impl fmt::Display for BloomKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Blocked => "blocked",
            Self::Counting => "counting",
            Self::Guava => "guava",
        })
    }
}

impl FromStr for BloomKind {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name.to_ascii_lowercase().as_str() {
            "blocked" => Ok(Self::Blocked),
            "counting" => Ok(Self::Counting),
            "guava" => Ok(Self::Guava),
            _ => usage("a filter's kind is blocked, counting or guava"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FilterLayer {
    /// The layer's position in its filter, from 0.
    pub index: usize,
    pub cells: u64,
    pub cells_per_key: u64,
    /// The layer is full once it has this many keys.
    pub max_keys: u64,
}

impl FilterLayer {
    #[inline(always)]
    pub fn blocks(self) -> u64 {
        self.cells / BLOCK_CELLS
    }
}

/// Everything about a filter that is fixed when it is created.
#[derive(Clone, Debug, PartialEq)]
pub struct Geometry {
    pub kind: BloomKind,
    pub capacity: u64,
    pub error_rate: f64,
    /// Includes the layers that are not in use yet.
    pub layers: Vec<FilterLayer>,
    /// Which of Guava's two ways of deriving bit indexes from a hash is used. 0 for other kinds.
    pub guava_strategy: u8,
}

impl Geometry {
    pub fn cells_per_byte(&self) -> u64 {
        if self.kind == BloomKind::Counting {
            2
        } else {
            8
        }
    }

    pub fn bytes_of(&self, cells: u64) -> u64 {
        cells / self.cells_per_byte()
    }

    pub fn block_bytes(&self) -> u64 {
        self.bytes_of(BLOCK_CELLS)
    }

    pub fn layer_bytes(&self, layer: usize) -> u64 {
        self.bytes_of(self.layers[layer].cells)
    }

    /// The size of the first `layers` layers together.
    pub fn total_bytes(&self, layers: usize) -> u64 {
        (0..layers).map(|layer| self.layer_bytes(layer)).sum()
    }

    /// Byte ranges in which to read a whole layer.
    pub fn layer_chunks(&self, layer: usize) -> impl Iterator<Item = Range<u64>> + use<> {
        let len = self.layer_bytes(layer);
        (0..len)
            .step_by(CHUNK_BYTES as usize)
            .map(move |start| start..len.min(start + CHUNK_BYTES))
    }

    /// The number of words in one key's hash.
    pub fn hash_words(&self) -> usize {
        if self.kind == BloomKind::Guava { 2 } else { 1 }
    }

    /// Estimates how many keys a layer has, if `fill` is the share of its cells that are set.
    pub fn keys_at_fill(&self, layer: usize, fill: f64) -> f64 {
        let layer = self.layers[layer];
        let cells = layer.cells as f64;
        // Two of a key's cells in one lane may be the same cell.
        let distinct_cells_per_key = if self.kind == BloomKind::Guava {
            layer.cells_per_key as f64
        } else {
            let cells_per_lane = (layer.cells_per_key / LANES as u64) as i32;
            BLOCK_CELLS as f64 * (1.0 - (63.0f64 / 64.0).powi(cells_per_lane))
        };
        // The estimate would be infinite if every cell were set.
        let fill = fill.min(1.0 - 0.5 / cells);
        -(-fill).ln_1p() * cells / distinct_cells_per_key
    }

    /// The share of absent keys that a layer passes at that `fill`.
    pub fn error_rate_at_fill(&self, layer: usize, fill: f64) -> f64 {
        let cells_per_key = self.layers[layer].cells_per_key;
        if self.kind == BloomKind::Guava {
            return fill.powi(cells_per_key as i32);
        }
        let load = self.keys_at_fill(layer, fill) / self.layers[layer].blocks() as f64;
        error_rate_at_load(load.min(600.0), cells_per_key)
    }
}

/// The share of absent keys that a layer passes when its blocks have `load` keys on average.
pub fn error_rate_at_load(load: f64, cells_per_key: u64) -> f64 {
    let cells_per_lane = (cells_per_key / LANES as u64) as i32;
    // The number of keys in a block has a Poisson distribution.
    let mut probability = (-load).exp();
    let mut rate = 0.0;
    for keys in 1..(load * 2.0) as i32 + 60 {
        probability *= load / f64::from(keys);
        // The chances that one given cell of a lane, or two, are clear or set.
        let one_clear = (63.0f64 / 64.0).powi(keys * cells_per_lane);
        let two_clear = (62.0f64 / 64.0).powi(keys * cells_per_lane);
        let one_set = 1.0 - one_clear;
        let two_set = 1.0 - 2.0 * one_clear + two_clear;
        let lane_passes = if cells_per_lane == 1 {
            one_set
        } else {
            (one_set + 63.0 * two_set) / 64.0
        };
        rate += probability * lane_passes.powi(LANES as i32);
    }
    rate
}
