//! Filters of one shape, cell by cell: to merge them, or to see what they share.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use super::file::offset_of;
use super::filter::Filter;
use super::shape::{BloomKind, Shape, State};
use super::stats::{Overlap, cells_set, chunks_of};
use crate::error::{Error, Result, display_path, usage};
use crate::io::output::{Staged, is_written_directly};
use crate::state::redis::Address;

/// The keys in one layer of the merged filter, and in that of each filter.
struct LayerKeys {
    merged: f64,
    each: Vec<f64>,
}

/// The state that a merge of `filters` has, and how many layers each has now.
fn common_state(filters: &mut [&mut Filter]) -> Result<(State, Vec<usize>)> {
    let (mut state, mut layers) = (State::NEW, Vec::new());
    let (first, shape) = (filters[0].name.clone(), filters[0].shape.clone());
    for filter in filters {
        if filter.shape != shape {
            let describe = |Shape {
                                kind,
                                capacity,
                                error_rate,
                                ..
                            }: &Shape| {
                format!("{kind}, for {capacity} keys at {error_rate}")
            };
            let problem = format!(
                "its shape ({}) differs from that of {first} ({}); make both with the same kind, capacity and error rate",
                describe(&filter.shape),
                describe(&shape)
            );
            return Err(Error::malformed(&filter.name, problem));
        }
        let own = filter.cells.state()?;
        state
            .scheme
            .zip(own.scheme)
            .into_iter()
            .try_for_each(|(others, own)| others.check_options(own, &filter.name))?;
        state = State {
            layers: state.layers.max(own.layers),
            scheme: state.scheme.or(own.scheme),
        };
        layers.push(own.layers);
    }
    Ok((state, layers))
}

/// Gives `write` the merged cells of a layer, in pieces. Each filter has so many `layers`.
fn merge_layer(
    filters: &mut [&mut Filter],
    layers: &[usize],
    layer: usize,
    mut write: impl FnMut(&[u8]) -> Result<()>,
) -> Result<LayerKeys> {
    let shape = filters[0].shape.clone();
    let (mut merged, mut bytes, mut set, mut each) =
        (Vec::new(), Vec::new(), 0, vec![0; filters.len()]);
    for chunk in chunks_of(&shape, layer) {
        merged.clear();
        merged.resize((chunk.end - chunk.start) as usize, 0u8);
        for ((filter, set), _) in filters
            .iter_mut()
            .zip(&mut each)
            .zip(layers)
            .filter(|(_, layers)| layer < **layers)
        {
            bytes.clear();
            filter.cells.read(layer, chunk.clone(), &mut bytes)?;
            *set += cells_set(shape.kind, &bytes);
            let pairs = merged.iter_mut().zip(&bytes);
            match shape.kind {
                BloomKind::Counting => pairs.for_each(|(sum, byte)| {
                    *sum = ((*sum & 15) + (byte & 15)).min(15)
                        | ((*sum >> 4) + (byte >> 4)).min(15) << 4
                }),
                _ => pairs.for_each(|(union, byte)| *union |= byte),
            }
        }
        set += cells_set(shape.kind, &merged);
        write(&merged)?;
    }
    let keys = |set: u64| shape.keys_at(layer, set as f64 / shape.layers[layer].cells as f64);
    Ok(LayerKeys {
        merged: keys(set),
        each: each.into_iter().map(keys).collect(),
    })
}

pub fn overlap(mut filters: [&mut Filter; 2]) -> Result<Overlap> {
    let ((state, layers), mut union, mut apart) = (common_state(&mut filters)?, 0.0, 0.0);
    for layer in 0..state.layers {
        let keys = merge_layer(&mut filters, &layers, layer, |_| Ok(()))?;
        (union, apart) = (union + keys.merged, apart + keys.each.iter().sum::<f64>());
    }
    Ok(Overlap {
        union: union.round() as u64,
        intersection: (apart - union).round() as u64,
    })
}

pub fn merge(output: &Path, filters: &mut [&mut Filter]) -> Result<()> {
    if filters.is_empty() || Address::parse(output)?.is_some() || is_written_directly(output) {
        return usage("a merge takes one or more filters, and writes a plain file");
    }
    let (name, shape) = (display_path(output), filters[0].shape.clone());
    let failed = |error| Error::io("write", &name, error);
    // A process that went on adding to the old file would lose its keys.
    let _old = File::open(output)
        .ok()
        .map(|old| old.try_lock().map(|()| old))
        .transpose()
        .map_err(|_| {
            failed(io::Error::new(
                io::ErrorKind::ResourceBusy,
                "a process is adding to it; wait for that, or name another file",
            ))
        })?;
    let ((state, layers), staged) = (
        common_state(filters)?,
        Staged::create(output, true, true).map_err(failed)?,
    );
    let mut file = staged.writer().map_err(failed)?;
    file.write_all(&shape.header(state)).map_err(failed)?;
    for layer in 0..state.layers {
        let keys = merge_layer(filters, &layers, layer, |bytes| {
            file.write_all(bytes).map_err(failed)
        })?;
        let limit = shape.layers[layer].limit;
        if keys.merged > keys.each.into_iter().fold(limit as f64 * 1.01, f64::max) {
            let problem = format!(
                "it would have about {:.0} keys where there is room for {limit}, which would break the error rate of {}; make the filters with a capacity for all the keys",
                keys.merged, shape.error_rate
            );
            return Err(Error::malformed(&name, problem));
        }
        let padding =
            offset_of(&shape, layer + 1) - offset_of(&shape, layer) - shape.layer_bytes(layer);
        file.write_all(&vec![0; padding as usize]).map_err(failed)?;
    }
    staged.sync().and_then(|()| staged.commit()).map_err(failed)
}
