//! A filter's header, and where its layers are in a file.

use std::ops::Range;

use super::errors::damaged;
use super::geometry::{BLOCK_CELLS, BloomKind, FilterLayer, Geometry, MAX_LAYER_BYTES, MAX_LAYERS};
use super::guava;
use crate::error::{Error, InputErrorKind, Result};
use crate::key::KeyScheme;

pub const MAGIC: &[u8; 12] = b"extdedupBLOM";
const VERSION: u32 = 1;
pub const HEADER_LEN: usize = 1024;

/// The offset of the [`FilterState`], the only word of the header that changes.
pub const STATE_OFFSET: usize = 16;

/// The bytes that hold the geometry. Their checksum follows them.
const GEOMETRY_BYTES: Range<usize> = STATE_OFFSET + 8..HEADER_LEN - 4;

/// Zeros after each layer, so that a write can lengthen the file without touching a cell. Guava's
/// file has none.
const LAYER_PADDING: u64 = 64;

/// Everything about a filter that changes, apart from its cells.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FilterState {
    /// How many layers are in use.
    pub layers: usize,
    /// The key options, which are recorded when the first key is added.
    pub scheme: Option<KeyScheme>,
}

impl FilterState {
    pub const NEW: Self = Self {
        layers: 1,
        scheme: None,
    };

    /// Layers are never removed, and the scheme is recorded only once.
    pub fn can_follow(self, earlier: Self) -> bool {
        self.layers >= earlier.layers && (earlier.scheme.is_none() || self.scheme == earlier.scheme)
    }

    pub fn to_bytes(self) -> [u8; 8] {
        let fields = [self.layers as u8, KeyScheme::to_byte(self.scheme), 0, 0];
        bytemuck::cast([fields, crc32fast::hash(&fields).to_le_bytes()])
    }

    pub fn from_bytes(bytes: [u8; 8], geometry: &Geometry, name: &str) -> Result<Self> {
        let state = Self {
            layers: bytes[0].into(),
            scheme: KeyScheme::from_byte(bytes[1]),
        };
        if state.to_bytes() != bytes || !(1..=geometry.layers.len()).contains(&state.layers) {
            return Err(damaged(name, "its header fails its checksum"));
        }
        Ok(state)
    }
}

/// The file offset at which a layer starts. It is also the length of a file with `layer` layers.
pub fn layer_offset(geometry: &Geometry, layer: usize) -> u64 {
    let earlier_layers = geometry.total_bytes(layer);
    if geometry.kind == BloomKind::Guava {
        guava::HEADER_LEN as u64 + earlier_layers
    } else {
        HEADER_LEN as u64 + earlier_layers + layer as u64 * LAYER_PADDING
    }
}

pub fn encode(geometry: &Geometry, state: FilterState) -> Vec<u8> {
    if geometry.kind == BloomKind::Guava {
        return guava::encode_header(geometry);
    }
    let mut words = vec![
        geometry.kind as u64,
        geometry.capacity,
        geometry.error_rate.to_bits(),
    ];
    for layer in &geometry.layers {
        words.extend([layer.blocks(), layer.cells_per_key, layer.max_keys]);
    }
    let mut bytes = [&MAGIC[..], &VERSION.to_le_bytes(), &state.to_bytes()].concat();
    bytes.extend(words.into_iter().flat_map(u64::to_le_bytes));
    bytes.resize(GEOMETRY_BYTES.end, 0);
    bytes.extend(crc32fast::hash(&bytes[GEOMETRY_BYTES]).to_le_bytes());
    bytes
}

/// Decodes the first bytes of a file, which may be extdedup's or Guava's.
pub fn decode_file(header: &[u8], file_len: u64, name: &str) -> Result<Geometry> {
    if header.starts_with(MAGIC) {
        return decode(header, name);
    }
    let Some(geometry) = guava::decode_header(header) else {
        let problem =
            "it is no filter of extdedup's or of Guava's; `extdedup bloom create` makes one";
        return Err(Error::malformed(name, problem));
    };
    // Guava's header has no magic number and no checksum, so only the length can confirm it.
    let expected_len = layer_offset(&geometry, 1);
    if file_len != expected_len {
        let problem = format!(
            "it is no filter, or a damaged or cut one of Guava's: \
             its start promises {expected_len} bytes, and it has {file_len}"
        );
        return Err(Error::malformed(name, problem));
    }
    Ok(geometry)
}

/// Decodes a header that starts with [`MAGIC`].
pub fn decode(header: &[u8], name: &str) -> Result<Geometry> {
    let Some(header) = header.get(..HEADER_LEN) else {
        return Err(damaged(name, "it is cut short"));
    };
    let version = bytemuck::pod_read_unaligned(&header[MAGIC.len()..STATE_OFFSET]);
    let version = u32::from_le_bytes(version);
    if version != VERSION {
        let problem = format!(
            "this filter has format version {version}, and extdedup {} reads version {VERSION}; \
             use a newer extdedup",
            env!("CARGO_PKG_VERSION")
        );
        return Err(InputErrorKind::Unsupported.at(name, problem));
    }

    let (words, _) = header[GEOMETRY_BYTES].as_chunks();
    let words = Vec::from_iter(words.iter().copied().map(u64::from_le_bytes));
    let (layer_words, _) = words[3..].as_chunks();
    let layers = layer_words
        .iter()
        .take(MAX_LAYERS)
        .take_while(|[blocks, _, _]| *blocks > 0)
        .enumerate()
        .map(|(index, &[blocks, cells_per_key, max_keys])| FilterLayer {
            index,
            cells: blocks.saturating_mul(BLOCK_CELLS),
            cells_per_key,
            max_keys,
        });
    let geometry = Geometry {
        kind: if words[0] == 0 {
            BloomKind::Blocked
        } else {
            BloomKind::Counting
        },
        capacity: words[1],
        error_rate: f64::from_bits(words[2]),
        layers: layers.collect(),
        guava_strategy: 0,
    };

    // Encoding the geometry again checks the checksum and the unused bytes.
    let encoded = encode(&geometry, FilterState::NEW);
    let is_intact = encoded[GEOMETRY_BYTES.start..] == header[GEOMETRY_BYTES.start..];
    let is_valid = |layer: &FilterLayer| {
        matches!(layer.cells_per_key, 8 | 16) && geometry.bytes_of(layer.cells) <= MAX_LAYER_BYTES
    };
    if !is_intact || !geometry.layers.iter().all(is_valid) {
        return Err(damaged(name, "its header fails its checksum"));
    }
    Ok(geometry)
}
