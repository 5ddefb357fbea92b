//! How large a filter's layers are, and what its header says.

use std::fmt;
use std::str::FromStr;

use super::guava;
use crate::error::{Error, Result, usage};
use crate::key::Scheme;

pub const MAGIC: &[u8; 12] = b"extdedupBLOM";
const VERSION: u32 = 1;
pub const HEADER_LEN: usize = 1024;

/// The one word of the header that changes. The checksum covers all that follows it.
pub const STATE_AT: usize = 16;
const CHECKED: std::ops::Range<usize> = STATE_AT + 8..HEADER_LEN - 4;

const MAX_LAYERS: usize = 32;
const MAX_BYTES: u64 = 1 << 46;

/// A block has so many lanes of 64 cells, and a key has one cell in each, or two.
pub const LANES: usize = 8;
pub const BLOCK_CELLS: u64 = 512;

/// The first layer gets half of the error rate. The others get 40% together, each a fifth less than
/// the last. The rest is for what sampling and merging let slip.
fn share_of_rate(layer: usize) -> f64 {
    if layer == 0 {
        0.5
    } else {
        0.08 * 0.8f64.powi(layer as i32 - 1)
    }
}

/// What a filter's cells are, and what it can do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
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
        f.write_str(["blocked", "counting", "guava"][*self as usize])
    }
}

impl FromStr for BloomKind {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let known = [Self::Blocked, Self::Counting, Self::Guava]
            .into_iter()
            .find(|kind| kind.to_string().eq_ignore_ascii_case(name));
        known.map_or_else(
            || usage("a filter's kind is blocked, counting or guava"),
            Ok,
        )
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Layer {
    pub cells: u64,
    pub hashes: u64,
    /// It takes no more keys once it has so many.
    pub limit: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Shape {
    pub kind: BloomKind,
    pub capacity: u64,
    pub error_rate: f64,
    /// All that it may come to have.
    pub layers: Vec<Layer>,
    /// Guava's way of making indexes.
    pub strategy: u8,
}

/// What changes of a filter besides its cells.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct State {
    pub layers: usize,
    /// Recorded with the first key.
    pub scheme: Option<Scheme>,
}

impl State {
    pub const NEW: Self = Self {
        layers: 1,
        scheme: None,
    };

    /// Layers are only added, and a scheme is recorded once.
    pub fn can_follow(self, earlier: Self) -> bool {
        self.layers >= earlier.layers && (earlier.scheme.is_none() || self.scheme == earlier.scheme)
    }

    pub fn to_bytes(self) -> [u8; 8] {
        let fields = [self.layers as u8, Scheme::to_byte(self.scheme), 0, 0];
        bytemuck::cast([fields, crc32fast::hash(&fields).to_le_bytes()])
    }

    pub fn from_bytes(bytes: [u8; 8], shape: &Shape, name: &str) -> Result<Self> {
        let state = Self {
            layers: bytes[0].into(),
            scheme: Scheme::from_byte(bytes[1]),
        };
        let is_sound =
            state.to_bytes() == bytes && (1..=shape.layers.len()).contains(&state.layers);
        if is_sound {
            Ok(state)
        } else {
            Err(damaged(name, "its header fails its checksum"))
        }
    }
}

pub fn damaged(name: &str, how: impl fmt::Display) -> Error {
    Error::malformed(
        name,
        format!("this filter is damaged: {how}; restore it from a copy, or build it again"),
    )
}

/// The share of absent keys that a layer passes when its blocks have `load` keys on average.
pub fn rate_at(load: f64, hashes: u64) -> f64 {
    let (mut chance, mut rate, in_lane) = ((-load).exp(), 0.0, (hashes / LANES as u64) as i32);
    for keys in 1..(load * 2.0) as i32 + 60 {
        chance *= load / f64::from(keys);
        let [one_clear, two_clear] =
            [63.0 / 64.0, 62.0 / 64.0].map(|missed: f64| missed.powi(keys * in_lane));
        let (one_set, two_set) = (1.0 - one_clear, 1.0 - 2.0 * one_clear + two_clear);
        let lane = if in_lane == 1 {
            one_set
        } else {
            (one_set + 63.0 * two_set) / 64.0
        };
        rate += chance * lane.powi(LANES as i32);
    }
    rate
}

fn load_for(rate: f64, hashes: u64) -> f64 {
    let halve = |(low, high): (f64, f64), _| {
        let middle = (low * high).sqrt();
        if rate_at(middle, hashes) <= rate {
            (middle, high)
        } else {
            (low, middle)
        }
    };
    (0..20).fold((1e-6, 300.0), halve).0
}

impl Layer {
    /// One that has `rate` with a little over `keys`, and stops at `last_rate`.
    fn new(keys: f64, rate: f64, last_rate: f64) -> Self {
        let hashes = if load_for(rate, 16) > load_for(rate, 8) {
            16
        } else {
            8
        };
        // Just its capacity must not look like more to a sample.
        let blocks = ((keys * 1.02 + 3.0 * keys.sqrt()) / load_for(rate, hashes)).ceil();
        Self {
            cells: (blocks as u64).saturating_mul(BLOCK_CELLS),
            hashes,
            limit: (blocks * load_for(last_rate, hashes)) as u64,
        }
    }
}

impl Shape {
    pub fn new(kind: BloomKind, capacity: u64, error_rate: f64) -> Result<Self> {
        let least_rate = if kind == BloomKind::Guava {
            1e-30
        } else {
            1e-9
        };
        if !(least_rate..=0.5).contains(&error_rate) {
            return usage(format!(
                "a {kind} filter's error rate is from {least_rate:e} to 0.5, such as 0.01 for 1%"
            ));
        } else if capacity == 0 {
            return usage("a filter's capacity is the number of keys it is to hold: 1 or more");
        } else if kind == BloomKind::Guava {
            return guava::shape_for(capacity, error_rate);
        }
        let layer = |number: usize| match kind {
            BloomKind::Counting => Layer::new(capacity as f64, error_rate * 0.9, error_rate * 1.8),
            _ => {
                let keys = if number == 0 {
                    capacity
                } else {
                    capacity.max(1000)
                } as f64
                    * 2f64.powi(number as i32);
                Layer::new(
                    keys,
                    error_rate * share_of_rate(number),
                    error_rate * share_of_rate(number),
                )
            }
        };
        let mut shape = Self {
            kind,
            capacity,
            error_rate,
            layers: Vec::new(),
            strategy: 0,
        };
        // With more keys than this, equal 64-bit hashes would count towards the error rate.
        let fits = |layer: &Layer| {
            shape.bytes_of(layer.cells) <= MAX_BYTES
                && layer.limit as f64 <= error_rate * 2f64.powi(60)
        };
        let most = if kind == BloomKind::Blocked {
            MAX_LAYERS
        } else {
            1
        };
        shape.layers = (0..most).map(layer).take_while(fits).collect();
        if shape.layers.is_empty() {
            return usage(format!(
                "no filter can hold {capacity} keys at an error rate of {error_rate}; lower the one or raise the other"
            ));
        }
        Ok(shape)
    }

    pub fn bytes_of(&self, cells: u64) -> u64 {
        if self.kind == BloomKind::Counting {
            cells / 2
        } else {
            cells / 8
        }
    }

    pub fn layer_bytes(&self, layer: usize) -> u64 {
        self.bytes_of(self.layers[layer].cells)
    }

    /// Of the first `layers` together.
    pub fn bytes(&self, layers: usize) -> u64 {
        (0..layers).map(|layer| self.layer_bytes(layer)).sum()
    }

    /// How many keys a layer has if `fill` is the share of its cells that are set.
    pub fn keys_at(&self, layer: usize, fill: f64) -> f64 {
        let Layer { cells, hashes, .. } = self.layers[layer];
        let set_by_a_key = match self.kind {
            BloomKind::Guava => hashes as f64,
            _ => BLOCK_CELLS as f64 * (1.0 - (63.0f64 / 64.0).powi((hashes / LANES as u64) as i32)),
        };
        // A layer that is all set may have any number.
        -(-fill.min(1.0 - 0.5 / cells as f64)).ln_1p() * cells as f64 / set_by_a_key
    }

    /// The share of absent keys that a layer passes at that `fill`.
    pub fn rate_at(&self, layer: usize, fill: f64) -> f64 {
        let Layer { cells, hashes, .. } = self.layers[layer];
        match self.kind {
            BloomKind::Guava => fill.powi(hashes as i32),
            _ => rate_at(
                (self.keys_at(layer, fill) / (cells / BLOCK_CELLS) as f64).min(600.0),
                hashes,
            ),
        }
    }

    pub fn header(&self, state: State) -> Vec<u8> {
        if self.kind == BloomKind::Guava {
            return guava::header(self);
        }
        let layers = self
            .layers
            .iter()
            .flat_map(|layer| [layer.cells / BLOCK_CELLS, layer.hashes, layer.limit]);
        let words = [self.kind as u64, self.capacity, self.error_rate.to_bits()]
            .into_iter()
            .chain(layers);
        let mut bytes = [&MAGIC[..], &VERSION.to_le_bytes(), &state.to_bytes()].concat();
        bytes.extend(words.flat_map(u64::to_le_bytes));
        bytes.resize(CHECKED.end, 0);
        bytes.extend(crc32fast::hash(&bytes[CHECKED]).to_le_bytes());
        bytes
    }

    /// `header` starts with [`MAGIC`].
    pub fn from_header(header: &[u8], name: &str) -> Result<Self> {
        let Some(header) = header.get(..HEADER_LEN) else {
            return Err(damaged(name, "it is cut short"));
        };
        let version =
            u32::from_le_bytes(bytemuck::pod_read_unaligned(&header[MAGIC.len()..STATE_AT]));
        if version != VERSION {
            let problem = format!(
                "this filter has format version {version}, and extdedup {} reads version {VERSION}; use a newer extdedup",
                env!("CARGO_PKG_VERSION")
            );
            return Err(Error::malformed(name, problem));
        }
        let words: Vec<_> = header[CHECKED]
            .as_chunks()
            .0
            .iter()
            .copied()
            .map(u64::from_le_bytes)
            .collect();
        let layers = words[3..]
            .as_chunks::<3>()
            .0
            .iter()
            .take(MAX_LAYERS)
            .take_while(|[blocks, ..]| *blocks > 0);
        let shape = Self {
            kind: if words[0] == 0 {
                BloomKind::Blocked
            } else {
                BloomKind::Counting
            },
            capacity: words[1],
            error_rate: f64::from_bits(words[2]),
            layers: layers
                .map(|&[blocks, hashes, limit]| Layer {
                    cells: blocks.saturating_mul(BLOCK_CELLS),
                    hashes,
                    limit,
                })
                .collect(),
            strategy: 0,
        };
        let is_possible = |layer: &Layer| {
            matches!(layer.hashes, 8 | 16) && shape.bytes_of(layer.cells) <= MAX_BYTES
        };
        if shape.header(State::NEW)[CHECKED.start..] != header[CHECKED.start..]
            || !shape.layers.iter().all(is_possible)
        {
            return Err(damaged(name, "its header fails its checksum"));
        }
        Ok(shape)
    }
}
