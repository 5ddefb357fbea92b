//! Choosing the geometry of a new filter from its capacity and its error rate.

use super::geometry::{
    BLOCK_CELLS, BloomKind, FilterLayer, Geometry, MAX_LAYER_BYTES, MAX_LAYERS, error_rate_at_load,
};
use super::guava;
use crate::error::{Result, usage};

pub fn geometry_for(kind: BloomKind, capacity: u64, error_rate: f64) -> Result<Geometry> {
    let min_rate = if kind == BloomKind::Guava {
        1e-30
    } else {
        1e-9
    };
    if !(min_rate..=0.5).contains(&error_rate) {
        return usage(format!(
            "a {kind} filter's error rate is from {min_rate:e} to 0.5, such as 0.01 for 1%"
        ));
    }
    if capacity == 0 {
        return usage("a filter's capacity is the number of keys it is to hold: 1 or more");
    }
    let max_layers = match kind {
        BloomKind::Blocked => MAX_LAYERS,
        BloomKind::Counting => 1,
        BloomKind::Guava => return guava::geometry_for(capacity, error_rate),
    };

    let mut geometry = Geometry {
        kind,
        capacity,
        error_rate,
        layers: Vec::new(),
        guava_strategy: 0,
    };
    for index in 0..max_layers {
        let layer = if kind == BloomKind::Counting {
            size_layer(index, capacity as f64, error_rate * 0.9, error_rate * 1.8)
        } else {
            let rate = error_rate * share_of_error_rate(index);
            size_layer(index, layer_capacity(capacity, index), rate, rate)
        };
        // With more keys than this, equal 64-bit hashes would count towards the error rate.
        let has_too_many_keys = layer.max_keys as f64 > error_rate * 2f64.powi(60);
        if has_too_many_keys || geometry.bytes_of(layer.cells) > MAX_LAYER_BYTES {
            break;
        }
        geometry.layers.push(layer);
    }
    if geometry.layers.is_empty() {
        return usage(format!(
            "no filter can hold {capacity} keys at an error rate of {error_rate}; \
             lower the one or raise the other"
        ));
    }
    Ok(geometry)
}

/// Each layer of a blocked filter is for twice as many keys as the one before.
fn layer_capacity(capacity: u64, layer: usize) -> f64 {
    if layer == 0 {
        capacity as f64
    } else {
        capacity.max(1000) as f64 * 2f64.powi(layer as i32)
    }
}

/// The first layer gets half of the error rate. The others get 40% together, each a fifth less than
/// the one before. The last 10% is a margin for the errors of sampling and merging.
fn share_of_error_rate(layer: usize) -> f64 {
    if layer == 0 {
        0.5
    } else {
        0.08 * 0.8f64.powi(layer as i32 - 1)
    }
}

/// A layer that has the error rate `rate` with a little over `keys` keys, and is full when its
/// error rate reaches `max_rate`.
fn size_layer(index: usize, keys: f64, rate: f64, max_rate: f64) -> FilterLayer {
    let cells_per_key = if max_load(rate, 16) > max_load(rate, 8) {
        16
    } else {
        8
    };
    // Without a margin, a sample could take a layer with exactly `keys` keys for overfull.
    let keys_with_margin = keys * 1.02 + 3.0 * keys.sqrt();
    let blocks = (keys_with_margin / max_load(rate, cells_per_key)).ceil();
    FilterLayer {
        index,
        cells: (blocks as u64).saturating_mul(BLOCK_CELLS),
        cells_per_key,
        max_keys: (blocks * max_load(max_rate, cells_per_key)) as u64,
    }
}

/// The largest average number of keys in a block that keeps the error rate within `rate`.
fn max_load(rate: f64, cells_per_key: u64) -> f64 {
    let mut low = 1e-6f64;
    let mut high = 300.0;
    for _ in 0..20 {
        let middle = (low * high).sqrt();
        if error_rate_at_load(middle, cells_per_key) <= rate {
            low = middle;
        } else {
            high = middle;
        }
    }
    low
}
