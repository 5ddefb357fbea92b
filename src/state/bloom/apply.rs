//! Applying a batch of hashes to a filter.
//!
//! 1. If the filter is too large to map, the batch is sorted by slice and applied slice by slice.
//! 2. A test or a removal goes through every layer.
//! 3. An add tests every layer, and puts the absent keys in the first layer that has room. If no
//!    layer has room, the filter grows.
//!
//! `present` has one element for each key, which is set to whether the filter had the key.

use std::io::ErrorKind;

use super::filter::{Filter, LayerQuota, MIN_SLICE_BLOCKS, Overfill};
use super::geometry::BloomKind;
use super::header::FilterState;
use super::operation::FilterOp;
use super::slice::{FilterSlice, SliceRouter};
use crate::error::{Error, Result};

/// A process samples a layer at least this many times while filling it, since other processes may
/// be filling it too.
const QUOTAS_PER_LAYER: f64 = 256.0;

impl Filter {
    pub(super) fn apply(
        &mut self,
        op: FilterOp,
        hashes: &[u64],
        present: &mut [bool],
    ) -> Result<()> {
        self.apply_in_slice(FilterSlice::WHOLE, op, hashes, present)
    }

    /// Adds hashes after [`has_room_for`](Self::has_room_for) or [`reserve`](Self::reserve) has
    /// found room for them.
    pub(super) fn add_reserved(&mut self, hashes: &[u64], present: &mut [bool]) -> Result<()> {
        self.overfill = Overfill::Allowed;
        let outcome = self.apply(FilterOp::Add, hashes, present);
        if let Overfill::InLayer(layer) = self.overfill {
            self.quotas[layer] = LayerQuota::default();
        }
        self.overfill = Overfill::Forbidden;
        outcome
    }

    /// Like [`apply`](Self::apply), for hashes that are all in `slice`.
    pub(super) fn apply_in_slice(
        &mut self,
        slice: FilterSlice,
        op: FilterOp,
        hashes: &[u64],
        present: &mut [bool],
    ) -> Result<()> {
        let state = self.storage.state()?;
        let split_bits = self.slice_bits(state.layers).saturating_sub(slice.bits);
        if split_bits > 0 {
            return self.apply_in_parts(slice, split_bits, op, hashes, present);
        }
        present.fill(false);
        if op == FilterOp::Add {
            return self.add(state, slice, hashes, present);
        }
        for layer in 0..state.layers {
            self.storage.apply(op, layer, slice, hashes, present)?;
        }
        Ok(())
    }

    /// Divides `slice` into 2^`bits` parts, and applies the hashes of one part at a time.
    fn apply_in_parts(
        &mut self,
        slice: FilterSlice,
        bits: u32,
        op: FilterOp,
        hashes: &[u64],
        present: &mut [bool],
    ) -> Result<()> {
        let passes = if slice == FilterSlice::WHOLE {
            FilterSlice::passes(&self.geometry)
        } else {
            vec![slice]
        };
        // A key is present only if every pass finds it.
        present.fill(true);
        for pass in passes {
            let router = SliceRouter::new(&self.geometry, pass, bits);
            let key_hashes = hashes.chunks(self.geometry.hash_words());
            let parts = Vec::from_iter(key_hashes.map(|hash| router.part_of(hash)));
            let needs_pass = |&index: &usize| op == FilterOp::Add || present[index];
            let mut order = Vec::from_iter((0..present.len()).filter(needs_pass));
            order.sort_by_key(|&index| parts[index]);
            for indexes in order.chunk_by(|&a, &b| parts[a] == parts[b]) {
                let part = pass.part(bits, parts[indexes[0]] as u64);
                let mut answers = vec![false; indexes.len()];
                self.apply_in_slice(part, op, &self.gather(hashes, indexes), &mut answers)?;
                for (&index, answer) in indexes.iter().zip(answers) {
                    present[index] &= answer;
                }
            }
        }
        Ok(())
    }

    /// The hashes of the keys at `indexes`.
    fn gather(&self, hashes: &[u64], indexes: &[usize]) -> Vec<u64> {
        if self.geometry.hash_words() == 1 {
            return indexes.iter().map(|&index| hashes[index]).collect();
        }
        let pair = |&index: &usize| [hashes[2 * index], hashes[2 * index + 1]];
        indexes.iter().flat_map(pair).collect()
    }

    /// Adds hashes in a slice that fits in memory. `present` starts all false.
    fn add(
        &mut self,
        state: FilterState,
        slice: FilterSlice,
        hashes: &[u64],
        present: &mut [bool],
    ) -> Result<()> {
        if state.layers == 1 && self.quota(0, slice, present.len())? >= present.len() {
            return self.add_to_layer(0, slice, hashes, present);
        }
        for layer in 0..state.layers {
            self.storage
                .apply(FilterOp::Test, layer, slice, hashes, present)?;
        }
        // A counting filter counts repeats too, although they take no room.
        if self.geometry.kind == BloomKind::Counting {
            let repeats = Vec::from_iter((0..present.len()).filter(|&index| present[index]));
            let repeat_hashes = self.gather(hashes, &repeats);
            let answers = &mut vec![false; repeats.len()];
            self.storage
                .apply(FilterOp::Add, 0, slice, &repeat_hashes, answers)?;
        }

        let absent = Vec::from_iter((0..present.len()).filter(|&index| !present[index]));
        let added = self.add_to_first_layer_with_room(state, slice, hashes, &absent, present)?;
        let rest = &absent[added..];
        if rest.is_empty() {
            return Ok(());
        }
        if added == 0 {
            self.grow(state)?;
        }
        // The rest start again from the test, because they may repeat keys that were just added.
        let mut answers = vec![false; rest.len()];
        let rest_hashes = self.gather(hashes, rest);
        self.apply_in_slice(slice, FilterOp::Add, &rest_hashes, &mut answers)?;
        for (&index, answer) in rest.iter().zip(answers) {
            present[index] = answer;
        }
        Ok(())
    }

    /// Adds the keys at `indexes`, in order, until the layer is full. Returns how many it added.
    fn add_to_first_layer_with_room(
        &mut self,
        state: FilterState,
        slice: FilterSlice,
        hashes: &[u64],
        indexes: &[usize],
        present: &mut [bool],
    ) -> Result<usize> {
        let mut added = 0;
        for layer in 0..state.layers {
            while added < indexes.len() {
                let len = self.quota(layer, slice, 1)?.min(indexes.len() - added);
                if len == 0 {
                    break;
                }
                let group = &indexes[added..added + len];
                let mut answers = vec![false; len];
                self.add_to_layer(layer, slice, &self.gather(hashes, group), &mut answers)?;
                for (&index, answer) in group.iter().zip(answers) {
                    present[index] = answer;
                }
                added += len;
            }
            if added > 0 {
                break;
            }
        }
        Ok(added)
    }

    fn add_to_layer(
        &mut self,
        layer: usize,
        slice: FilterSlice,
        hashes: &[u64],
        present: &mut [bool],
    ) -> Result<()> {
        self.storage
            .apply(FilterOp::Add, layer, slice, hashes, present)?;
        self.quotas[layer].keys -= present.iter().filter(|&&was_present| !was_present).count();
        Ok(())
    }

    /// How many new keys may be added to a layer now. Samples the layer again if the quota that is
    /// left is less than `wanted`.
    fn quota(&mut self, layer: usize, slice: FilterSlice, wanted: usize) -> Result<usize> {
        let quota = self.quotas[layer];
        // A full layer stays full, unless keys can be removed.
        let is_still_full =
            quota.full_slice == Some(slice) && self.geometry.kind != BloomKind::Counting;
        if quota.keys >= wanted.max(1) || is_still_full {
            return Ok(quota.keys);
        }
        let range = slice.byte_range(&self.geometry, layer);
        let is_small = range.end - range.start < MIN_SLICE_BLOCKS * self.geometry.block_bytes();
        if self.can_grow() && slice.bits > 0 && is_small {
            return Ok(0);
        }

        let mut max_keys = self.geometry.layers[layer].max_keys as f64;
        if self.overfill == Overfill::InLayer(layer) {
            // Several times the error of the estimates.
            max_keys += max_keys / 20.0 + 4.0 * max_keys.sqrt();
        }
        let fill = self.sample_fill(layer, slice)?;
        let room = max_keys - self.geometry.keys_at_fill(layer, fill);
        let for_whole_layer = (room / 8.0).min(max_keys / QUOTAS_PER_LAYER);
        let keys = (for_whole_layer * 0.5f64.powi(slice.bits as i32)).ceil() as usize;
        self.quotas[layer] = LayerQuota {
            keys,
            full_slice: (keys == 0).then_some(slice),
        };
        Ok(keys)
    }

    /// Puts one more layer to use. If there is no room for one, overfills the last layer where that
    /// is allowed.
    fn grow(&mut self, old: FilterState) -> Result<()> {
        let error = if old.layers == self.geometry.layers.len() {
            self.full_error()
        } else {
            let new = FilterState {
                layers: old.layers + 1,
                ..old
            };
            match self.storage.compare_and_set_state(old, new) {
                Err(error) if is_out_of_space(&error) => error,
                outcome => return outcome,
            }
        };
        if self.overfill != Overfill::Allowed {
            return Err(error);
        }
        let last_layer = old.layers - 1;
        self.overfill = Overfill::InLayer(last_layer);
        self.quotas[last_layer] = LayerQuota::default();
        Ok(())
    }
}

fn is_out_of_space(error: &Error) -> bool {
    let Error::Io { source, .. } = error else {
        return false;
    };
    matches!(
        source.kind(),
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge
    )
}
