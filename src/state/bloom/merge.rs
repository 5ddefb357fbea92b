//! Combining filters of one geometry cell by cell: to merge them, or to estimate their overlap.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use super::count::count_set_cells;
use super::filter::Filter;
use super::geometry::{BloomKind, Geometry};
use super::header::{self, FilterState, layer_offset};
use crate::error::{Error, InputErrorKind, Result, display_path, usage};
use crate::io::output::{StagedFile, is_written_directly};
use crate::state::redis::Address;

/// Estimates for two filters with the same kind, capacity and error rate. If they have grown, a key
/// that is in different layers of the two is not counted as being in both.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Overlap {
    /// The keys that are in either.
    pub union: u64,
    /// The keys that are in both.
    pub intersection: u64,
}

/// Filters that have been checked to have the same geometry and key options.
struct MergeInputs {
    filters: Vec<Filter>,
    /// How many layers each filter had in use when it was checked.
    layer_counts: Vec<usize>,
    geometry: Geometry,
    merged_state: FilterState,
}

/// The estimated numbers of keys in one layer.
struct LayerKeys {
    merged: f64,
    of_each_input: Vec<f64>,
}

impl MergeInputs {
    fn new(mut filters: Vec<Filter>) -> Result<Self> {
        let first_name = filters[0].name.clone();
        let geometry = filters[0].geometry.clone();
        let mut merged_state = FilterState::NEW;
        let mut layer_counts = Vec::new();
        for filter in &mut filters {
            if filter.geometry != geometry {
                let problem = format!(
                    "its shape ({}) differs from that of {first_name} ({}); \
                     make both with the same kind, capacity and error rate",
                    describe(&filter.geometry),
                    describe(&geometry)
                );
                return Err(InputErrorKind::Mismatch.at(&filter.name, problem));
            }
            let state = filter.storage.state()?;
            if let (Some(earlier), Some(scheme)) = (merged_state.scheme, state.scheme) {
                earlier.check_options(scheme, &filter.name)?;
            }
            merged_state.layers = merged_state.layers.max(state.layers);
            merged_state.scheme = merged_state.scheme.or(state.scheme);
            layer_counts.push(state.layers);
        }
        Ok(Self {
            filters,
            layer_counts,
            geometry,
            merged_state,
        })
    }

    /// Gives `write` the merged cells of a layer, a chunk at a time.
    fn merge_layer(
        &mut self,
        layer: usize,
        mut write: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<LayerKeys> {
        let geometry = &self.geometry;
        let mut merged = Vec::new();
        let mut bytes = Vec::new();
        let mut set_in_merged = 0;
        let mut set_in_inputs = vec![0; self.filters.len()];
        for chunk in geometry.layer_chunks(layer) {
            merged.clear();
            merged.resize((chunk.end - chunk.start) as usize, 0u8);
            for (input, filter) in self.filters.iter_mut().enumerate() {
                if layer < self.layer_counts[input] {
                    bytes.clear();
                    filter.storage.read(layer, chunk.clone(), &mut bytes)?;
                    set_in_inputs[input] += count_set_cells(geometry.kind, &bytes);
                    merge_cells(geometry.kind, &mut merged, &bytes);
                }
            }
            set_in_merged += count_set_cells(geometry.kind, &merged);
            write(&merged)?;
        }
        let cells = geometry.layers[layer].cells as f64;
        let keys = |set_cells: u64| geometry.keys_at_fill(layer, set_cells as f64 / cells);
        Ok(LayerKeys {
            merged: keys(set_in_merged),
            of_each_input: set_in_inputs.into_iter().map(keys).collect(),
        })
    }
}

fn describe(geometry: &Geometry) -> String {
    format!(
        "{}, for {} keys at {}",
        geometry.kind, geometry.capacity, geometry.error_rate
    )
}

fn merge_cells(kind: BloomKind, merged: &mut [u8], input: &[u8]) {
    if kind == BloomKind::Counting {
        for (sum, byte) in merged.iter_mut().zip(input) {
            let low = ((*sum & 15) + (byte & 15)).min(15);
            let high = ((*sum >> 4) + (byte >> 4)).min(15);
            *sum = high << 4 | low;
        }
    } else {
        for (union, byte) in merged.iter_mut().zip(input) {
            *union |= byte;
        }
    }
}

pub fn overlap(one: Filter, other: Filter) -> Result<Overlap> {
    let mut inputs = MergeInputs::new(vec![one, other])?;
    let mut union = 0.0;
    let mut sum = 0.0;
    for layer in 0..inputs.merged_state.layers {
        let keys = inputs.merge_layer(layer, |_| Ok(()))?;
        union += keys.merged;
        sum += keys.of_each_input.iter().sum::<f64>();
    }
    Ok(Overlap {
        union: union.round() as u64,
        intersection: (sum - union).round() as u64,
    })
}

pub fn merge(output: &Path, filters: Vec<Filter>) -> Result<()> {
    if filters.is_empty() || Address::parse(output)?.is_some() || is_written_directly(output) {
        return usage("a merge takes one or more filters, and writes a plain file");
    }
    let name = display_path(output);
    let failed = |error| Error::io("write", &name, error);
    // A process that went on adding to the old file would lose its keys, so the old file stays
    // locked until it has been replaced.
    let old_file = File::open(output);
    if old_file.as_ref().is_ok_and(|file| file.try_lock().is_err()) {
        let problem = "a process is adding to it; wait for that, or name another file";
        return Err(failed(io::Error::new(io::ErrorKind::ResourceBusy, problem)));
    }

    let mut inputs = MergeInputs::new(filters)?;
    let staged = StagedFile::create(output, true, true).map_err(failed)?;
    let mut file = staged.writer().map_err(failed)?;
    let mut write = |bytes: &[u8]| file.write_all(bytes).map_err(failed);
    write(&header::encode(&inputs.geometry, inputs.merged_state))?;
    for layer in 0..inputs.merged_state.layers {
        let keys = inputs.merge_layer(layer, &mut write)?;
        let geometry = &inputs.geometry;
        let max_keys = geometry.layers[layer].max_keys;
        // A merge that is no fuller than one of its inputs makes nothing worse.
        let fullest_input = keys.of_each_input.into_iter().fold(0.0, f64::max);
        if keys.merged > fullest_input.max(max_keys as f64 * 1.01) {
            let problem = format!(
                "it would have about {:.0} keys where there is room for {max_keys}, which would \
                 break the error rate of {}; make the filters with a capacity for all the keys",
                keys.merged, geometry.error_rate
            );
            return Err(InputErrorKind::LimitReached.at(&name, problem));
        }
        let cells_end = layer_offset(geometry, layer) + geometry.layer_bytes(layer);
        let padding = layer_offset(geometry, layer + 1) - cells_end;
        write(&vec![0; padding as usize])?;
    }
    staged.sync().map_err(failed)?;
    staged.commit().map_err(failed)
}
