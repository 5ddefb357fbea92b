//! Describing a filter, from a count of all its cells.

use serde::Serialize;

use super::count::count_set_cells_inline;
use super::filter::Filter;
use super::geometry::{BloomKind, FilterLayer, LANE_CELLS, LANES};
use crate::error::Result;
use crate::sys::vectorized;

/// What a filter is, and how full.
#[derive(Clone, Debug, PartialEq, Serialize)]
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

impl BloomInfo {
    /// This as a JSON object, indented and followed by a newline.
    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("every key is a string") + "\n"
    }
}

/// Reads the whole filter.
pub fn measure(filter: &mut Filter) -> Result<BloomInfo> {
    let state = filter.storage.state()?;
    let mut keys = 0.0;
    let mut error_rate = 0.0f64;
    for index in 0..state.layers {
        let layer = measure_layer(filter, filter.geometry.layers[index])?;
        // A key that an earlier layer passed by mistake was never added to this layer.
        keys += layer.keys / (1.0 - error_rate).max(0.5);
        error_rate += layer.error_rate * (1.0 - error_rate);
    }
    let geometry = &filter.geometry;
    Ok(BloomInfo {
        kind: geometry.kind,
        bits: 8 * geometry.total_bytes(state.layers),
        hashes: geometry.layers[0].cells_per_key,
        layers: state.layers,
        capacity: geometry.capacity,
        promised_error_rate: geometry.error_rate,
        estimated_keys: keys.round() as u64,
        error_rate,
        options: state.scheme.unwrap_or_default().options(),
    })
}

struct LayerEstimates {
    keys: f64,
    error_rate: f64,
}

fn measure_layer(filter: &mut Filter, layer: FilterLayer) -> Result<LayerEstimates> {
    let geometry = &filter.geometry;
    let lane_bytes = geometry.bytes_of(LANE_CELLS) as usize;
    let mut bytes = Vec::new();
    let mut set_cells = 0;
    let mut sum_of_block_rates = 0.0;
    for chunk in geometry.layer_chunks(layer.index) {
        bytes.clear();
        filter.storage.read(layer.index, chunk, &mut bytes)?;
        vectorized!(_ => for block in bytes.chunks(LANES * lane_bytes) {
            let mut product = 1;
            for lane in block.chunks(lane_bytes) {
                let set_in_lane = count_set_cells_inline(geometry.kind, lane);
                set_cells += set_in_lane;
                product *= set_in_lane;
            }
            // The chance that a random cell in each lane is set.
            let chance = product as f64 / (LANE_CELLS as f64).powi(LANES as i32);
            sum_of_block_rates += if layer.cells_per_key == 16 { chance * chance } else { chance };
        });
    }
    let fill = set_cells as f64 / layer.cells as f64;
    let error_rate = if geometry.kind == BloomKind::Guava {
        geometry.error_rate_at_fill(layer.index, fill)
    } else {
        sum_of_block_rates / layer.blocks() as f64
    };
    Ok(LayerEstimates {
        keys: geometry.keys_at_fill(layer.index, fill),
        error_rate,
    })
}
