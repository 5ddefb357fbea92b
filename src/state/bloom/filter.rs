//! An open filter: its key options, how it must be sliced, and how much room it has.
//!
//! `apply` has the methods that test, add and remove hashes.

use std::path::Path;

use super::count::count_set_cells;
use super::file::FileStorage;
use super::geometry::{BLOCK_CELLS, BloomKind, Geometry};
use super::hash::{BloomHasher, Funnel};
use super::header::FilterState;
use super::redis::RedisStorage;
use super::slice::FilterSlice;
use super::storage::FilterStorage;
use crate::error::option_name::{FUNNEL, KIND};
use crate::error::{Error, InputErrorKind, Result, display_path, usage};
use crate::key::KeyScheme;
use crate::memory::KIB;
use crate::state::redis::Address;

/// A sample of this many blocks gives a layer's number of keys to within half a percent.
const SAMPLE_BLOCKS: u64 = 2048;

/// A slice with fewer blocks is too small a sample, so no keys are added to it.
pub const MIN_SLICE_BLOCKS: u64 = 128;

/// With a smaller window, even the newest layer's slices could be below [`MIN_SLICE_BLOCKS`], and
/// the filter would keep growing.
const MIN_WINDOW_BYTES: u64 = 8 * MIN_SLICE_BLOCKS * (BLOCK_CELLS / 8);

/// What this process last estimated of the room in one layer.
#[derive(Clone, Copy, Default)]
pub struct LayerQuota {
    /// How many new keys may be added before the layer is sampled again.
    pub keys: usize,
    /// The slice in which the layer was last found to be full.
    pub full_slice: Option<FilterSlice>,
}

/// Whether the last layer may go a little past its `max_keys` when the filter cannot grow.
///
/// Room is reserved from estimates. An add that has reserved room overfills instead of stopping
/// half-way.
#[derive(Clone, Copy, PartialEq)]
pub enum Overfill {
    Forbidden,
    Allowed,
    /// This layer is being overfilled.
    InLayer(usize),
}

pub struct Filter {
    pub(super) storage: Box<dyn FilterStorage>,
    pub(super) geometry: Geometry,
    pub(super) name: String,
    /// The most bytes of cells to have mapped at once. Unlimited for Redis, which maps nothing.
    window_bytes: u64,
    /// One for each layer of the geometry.
    pub(super) quotas: Vec<LayerQuota>,
    pub(super) overfill: Overfill,
    sample_buffer: Vec<u8>,
}

impl Filter {
    /// The memory that a filter needs besides its windows, with a batch of 16,384 keys.
    pub const MEMORY: usize = 1280 * KIB;

    pub(super) fn create(location: &Path, geometry: &Geometry) -> Result<()> {
        match Address::parse(location)? {
            Some(address) => RedisStorage::create(address, geometry),
            None => FileStorage::create(location, geometry),
        }
    }

    pub(super) fn open(location: &Path, window_bytes: usize) -> Result<Self> {
        let (mut storage, window_bytes): (Box<dyn FilterStorage>, _) =
            match Address::parse(location)? {
                Some(address) => (Box::new(RedisStorage::open(address)?), u64::MAX),
                None => (Box::new(FileStorage::open(location)?), window_bytes as u64),
            };
        // Reading the state finds a filter that is damaged or cut short.
        storage.state()?;
        let geometry = storage.geometry().clone();
        Ok(Self {
            storage,
            name: display_path(location),
            window_bytes: window_bytes.max(MIN_WINDOW_BYTES),
            quotas: vec![LayerQuota::default(); geometry.layers.len()],
            geometry,
            overfill: Overfill::Forbidden,
            sample_buffer: Vec::new(),
        })
    }

    pub(super) fn hasher(&self, funnel: Option<Funnel>) -> Result<BloomHasher> {
        let name = &self.name;
        match (self.geometry.kind, funnel) {
            (BloomKind::Guava, Some(funnel)) => Ok(BloomHasher::Guava(funnel)),
            (BloomKind::Guava, None) => usage(format!(
                "{name} is Guava's, and does not say how its keys became bytes; \
                 name that with {FUNNEL} utf8, utf16, int or long"
            )),
            (kind, Some(_)) => usage(format!(
                "{FUNNEL} is for Guava's filters, and {name} is a {kind} one"
            )),
            (_, None) => Ok(BloomHasher::Native),
        }
    }

    pub(super) fn check_can_remove(&self) -> Result<()> {
        let kind = self.geometry.kind;
        if kind == BloomKind::Counting {
            return Ok(());
        }
        let problem = format!(
            "a {kind} filter cannot forget a key; that needs one made with {}",
            KIND.set("counting")
        );
        Err(InputErrorKind::Unsupported.at(&self.name, problem))
    }

    /// Refuses key options other than the recorded ones. If none are recorded yet and the caller
    /// `will_add` keys, records these, except in Guava's file, which has no place for them.
    pub(super) fn check_or_record_scheme(
        &mut self,
        scheme: KeyScheme,
        will_add: bool,
    ) -> Result<()> {
        // An ID and its text are one key.
        let scheme = KeyScheme {
            spelling: Default::default(),
            ..scheme
        };
        // Another process may record its own options first, so the state is read again.
        loop {
            let old = self.storage.state()?;
            if let Some(recorded) = old.scheme {
                return scheme.check_options(recorded, &self.name);
            }
            if !will_add || self.geometry.kind == BloomKind::Guava {
                return Ok(());
            }
            let new = FilterState {
                scheme: Some(scheme),
                ..old
            };
            self.storage.compare_and_set_state(old, new)?;
        }
    }

    /// Whether the filter is too large to map at once.
    pub(super) fn needs_slices(&mut self) -> Result<bool> {
        Ok(self.slice_bits_after(0)? > 0)
    }

    /// How many times the filter must be halved to fit in memory, once it has grown for `new_keys`.
    pub(super) fn slice_bits_after(&mut self, new_keys: u64) -> Result<u32> {
        let mut layers = self.storage.state()?.layers;
        let mut room = 0;
        while room < new_keys && layers < self.geometry.layers.len() {
            room += self.geometry.layers[layers].max_keys;
            layers += 1;
        }
        Ok(self.slice_bits(layers))
    }

    /// How many times the first `layers` layers must be halved to fit in memory.
    pub(super) fn slice_bits(&self, layers: usize) -> u32 {
        let slices = self
            .geometry
            .total_bytes(layers)
            .div_ceil(self.window_bytes);
        slices.next_power_of_two().ilog2()
    }

    pub(super) fn can_grow(&self) -> bool {
        self.geometry.kind == BloomKind::Blocked
    }

    /// Whether the layers in use have room for `keys` new keys.
    pub(super) fn has_room_for(&mut self, keys: u64) -> Result<bool> {
        if self.quotas.iter().any(|quota| quota.keys as u64 >= keys) {
            return Ok(true);
        }
        let last_layer = self.storage.state()?.layers - 1;
        Ok(self.room_in_layer(last_layer)? >= keys)
    }

    /// Allocates any layers that `new_keys` keys will need, or fails without changing a cell.
    pub(super) fn reserve(&mut self, new_keys: u64) -> Result<()> {
        let in_use = self.storage.state()?.layers;
        let mut layers = in_use;
        let mut room = self.room_in_layer(in_use - 1)?;
        while room < new_keys {
            let Some(layer) = self.geometry.layers.get(layers) else {
                return Err(self.full_error());
            };
            room += layer.max_keys;
            layers += 1;
        }
        self.storage.reserve(in_use..layers)
    }

    /// Estimates how many more keys a layer can take.
    pub(super) fn room_in_layer(&mut self, layer: usize) -> Result<u64> {
        let fill = self.sample_fill(layer, FilterSlice::WHOLE)?;
        let max_keys = self.geometry.layers[layer].max_keys as f64;
        Ok((max_keys - self.geometry.keys_at_fill(layer, fill)) as u64)
    }

    /// Estimates the share of a layer's cells that are set, from the first blocks of `slice`.
    pub(super) fn sample_fill(&mut self, layer: usize, slice: FilterSlice) -> Result<f64> {
        let range = slice.byte_range(&self.geometry, layer);
        let wanted_end = range.start + SAMPLE_BLOCKS * self.geometry.block_bytes();
        let sample = &mut self.sample_buffer;
        sample.clear();
        self.storage
            .read(layer, range.start..range.end.min(wanted_end), sample)?;
        let cells = sample.len() as u64 * self.geometry.cells_per_byte();
        let fill = count_set_cells(self.geometry.kind, sample) as f64 / cells as f64;
        if range.end < wanted_end && slice.bits > 0 {
            // Topping up every small slice that happens to be emptier would overfill the layer.
            return Ok(fill.max(self.sample_fill(layer, FilterSlice::WHOLE)?));
        }
        Ok(fill)
    }

    /// Estimates the share of absent keys that the filter passes now.
    pub(super) fn sample_error_rate(&mut self) -> Result<f64> {
        let mut rejected_by_all = 1.0;
        for layer in 0..self.storage.state()?.layers {
            let fill = self.sample_fill(layer, FilterSlice::WHOLE)?;
            rejected_by_all *= 1.0 - self.geometry.error_rate_at_fill(layer, fill);
        }
        Ok(1.0 - rejected_by_all)
    }

    pub(super) fn full_error(&self) -> Error {
        let problem = format!(
            "it is too full for these keys: with more than about {}, its error rate could double; \
             it has lost none that it had; make a larger one, or a blocked one, which grows",
            self.geometry.layers[0].max_keys
        );
        InputErrorKind::LimitReached.at(&self.name, problem)
    }
}
