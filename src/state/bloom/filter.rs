//! Batches of hashes against all of a filter's layers: which one takes a new key, and in slices if
//! the filter is larger than its memory.

use std::io::ErrorKind;
use std::ops::Range;
use std::path::Path;

use super::cells::{Cells, Op, Slice, SliceRouter};
use super::file::FileCells;
use super::hash::{BloomHasher, Funnel};
use super::redis::RedisCells;
use super::shape::{BLOCK_CELLS, BloomKind, Shape, State};
use super::stats::cells_set;
use crate::error::{Error, Result, display_path, usage};
use crate::key::Scheme;
use crate::memory::KIB;
use crate::state::redis::Address;

/// So many blocks tell a layer's number of keys to within half a percent.
const SAMPLE_BLOCKS: u64 = 2048;

/// A slice of fewer says too little, so a layer that small gets no keys slice by slice.
const MIN_BLOCKS: u64 = 128;

/// Under a smaller window even the newest layer could be that small, and would be outgrown for ever.
const LEAST_WINDOW: u64 = 8 * MIN_BLOCKS * BLOCK_CELLS / 8;

/// A process looks at a layer again after adding at most this part of its limit, since others may
/// be filling it too.
const QUOTAS_PER_LAYER: f64 = 256.0;

/// Room is reserved by estimates, so an add that has reserved it may take the last layer a little
/// past its limit rather than stop half-way.
#[derive(Clone, Copy, PartialEq)]
enum Overfill {
    Forbidden,
    Allowed,
    InLayer(usize),
}

pub struct Filter {
    pub(super) cells: Box<dyn Cells>,
    pub(super) shape: Shape,
    pub name: String,
    pub is_remote: bool,
    /// The most of a file to have mapped.
    window_bytes: u64,
    /// For each layer: how many keys it may still get before it is looked at again, and the slice
    /// in which it was last found full.
    room: Vec<(usize, Option<Slice>)>,
    overfill: Overfill,
    sample: Vec<u8>,
}

impl Filter {
    /// What it takes besides its window, with a batch of 16,384 keys.
    pub const MEMORY: usize = 1280 * KIB;

    pub(super) fn create(location: &Path, shape: &Shape) -> Result<()> {
        match Address::parse(location)? {
            Some(address) => RedisCells::create(address, shape),
            None => FileCells::create(location, shape),
        }
    }

    pub fn open(location: &Path, window_bytes: usize) -> Result<Self> {
        let address = Address::parse(location)?;
        let is_remote = address.is_some();
        let (mut cells, shape): (Box<dyn Cells>, _) = match address {
            Some(address) => {
                RedisCells::open(address).map(|(cells, shape)| (Box::new(cells) as _, shape))?
            }
            None => {
                FileCells::open(location).map(|(cells, shape)| (Box::new(cells) as _, shape))?
            }
        };
        cells.state()?;
        let (name, room) = (display_path(location), vec![(0, None); shape.layers.len()]);
        Ok(Self {
            cells,
            shape,
            name,
            is_remote,
            window_bytes: LEAST_WINDOW.max(window_bytes as u64),
            room,
            overfill: Overfill::Forbidden,
            sample: Vec::new(),
        })
    }

    pub fn hasher(&self, funnel: Option<Funnel>) -> Result<BloomHasher> {
        match (self.shape.kind, funnel) {
            (BloomKind::Guava, None) => usage(format!(
                "{} is Guava's, and does not say how its keys became bytes; name that with --funnel utf8, utf16, int or long",
                self.name
            )),
            (kind @ (BloomKind::Blocked | BloomKind::Counting), Some(_)) => usage(format!(
                "--funnel is for Guava's filters, and {} is a {kind} one",
                self.name
            )),
            _ => Ok(BloomHasher(funnel)),
        }
    }

    pub fn check_op(&self, op: Op) -> Result<()> {
        if op != Op::Remove || self.shape.kind == BloomKind::Counting {
            return Ok(());
        }
        let problem = format!(
            "a {} filter cannot forget a key; that needs one made with --kind counting",
            self.shape.kind
        );
        Err(Error::malformed(&self.name, problem))
    }

    pub(super) fn scheme(&mut self) -> Result<Option<Scheme>> {
        self.cells.state().map(|state| state.scheme)
    }

    /// Refuses key options other than those of the first add, which this may be about to be.
    pub fn agree(&mut self, scheme: Scheme, will_add: bool) -> Result<()> {
        // An ID and its text are one key.
        let scheme = Scheme {
            spelling: Default::default(),
            ..scheme
        };
        loop {
            match self.cells.state()? {
                State {
                    scheme: Some(recorded),
                    ..
                } => {
                    return scheme.check_options(recorded, &self.name);
                }
                old if will_add && self.shape.kind != BloomKind::Guava => self.cells.change(
                    old,
                    State {
                        scheme: Some(scheme),
                        ..old
                    },
                )?,
                _ => return Ok(()),
            }
        }
    }

    /// How many times the layers must be halved to fit the window, were they to get `more_keys`.
    pub fn slice_bits(&mut self, more_keys: u64) -> Result<u32> {
        self.cells
            .state()
            .map(|state| self.slice_bits_of(state, more_keys))
    }

    fn slice_bits_of(&self, state: State, more_keys: u64) -> u32 {
        let (mut layers, mut room) = (state.layers, 0);
        while room < more_keys && layers < self.shape.layers.len() {
            (room, layers) = (room + self.shape.layers[layers].limit, layers + 1);
        }
        if self.is_remote {
            0
        } else {
            self.shape
                .bytes(layers)
                .div_ceil(self.window_bytes)
                .next_power_of_two()
                .ilog2()
        }
    }

    /// A key goes through one slice of each of these in turn.
    pub fn wholes(&self) -> Vec<Slice> {
        match self.shape.kind {
            BloomKind::Guava => (0..self.shape.layers[0].hashes)
                .map(|probe| Slice {
                    probe: Some(probe),
                    ..Slice::default()
                })
                .collect(),
            _ => vec![Slice::default()],
        }
    }

    pub fn router(&self, slice: Slice, bits: u32) -> SliceRouter {
        SliceRouter {
            shape: self.shape.clone(),
            slice,
            bits,
        }
    }

    pub(super) fn words(&self) -> usize {
        if self.shape.kind == BloomKind::Guava {
            2
        } else {
            1
        }
    }

    fn gather(&self, hashes: &[u64], indexes: &[usize]) -> Vec<u64> {
        match self.words() {
            1 => indexes.iter().map(|&index| hashes[index]).collect(),
            _ => indexes
                .iter()
                .flat_map(|&index| [hashes[2 * index], hashes[2 * index + 1]])
                .collect(),
        }
    }

    /// Does `op` for hashes in any order, and says of each whether it was there.
    pub fn apply(&mut self, op: Op, hashes: &[u64], present: &mut [bool]) -> Result<()> {
        self.apply_in(Slice::default(), op, hashes, present)
    }

    /// Whether the layers in use would take so many new keys.
    pub(super) fn has_room_for(&mut self, keys: u64) -> Result<bool> {
        if self.room.iter().any(|&(quota, _)| quota as u64 >= keys) {
            return Ok(true);
        }
        let last_layer = self.cells.state()?.layers - 1;
        Ok(self.room_in(last_layer)? >= keys)
    }

    /// Sets aside any layers that so many new keys need, or fails without changing a cell.
    pub(super) fn reserve(&mut self, new_keys: u64) -> Result<()> {
        let in_use = self.cells.state()?.layers;
        let (mut layers, mut room) = (in_use, self.room_in(in_use - 1)?);
        while room < new_keys {
            room += self
                .shape
                .layers
                .get(layers)
                .ok_or_else(|| self.full())?
                .limit;
            layers += 1;
        }
        self.cells.reserve(in_use..layers)
    }

    /// Adds hashes that [`has_room_for`](Self::has_room_for) or [`reserve`](Self::reserve) allowed.
    pub(super) fn add_reserved(&mut self, hashes: &[u64], present: &mut [bool]) -> Result<()> {
        self.overfill = Overfill::Allowed;
        let outcome = self.apply(Op::Add, hashes, present);
        if let Overfill::InLayer(layer) = self.overfill {
            self.room[layer] = (0, None);
        }
        self.overfill = Overfill::Forbidden;
        outcome
    }

    /// The same as [`apply`](Self::apply) for hashes that are all in `slice`.
    pub fn apply_in(
        &mut self,
        slice: Slice,
        op: Op,
        hashes: &[u64],
        present: &mut [bool],
    ) -> Result<()> {
        let state = self.cells.state()?;
        let bits = self.slice_bits_of(state, 0).saturating_sub(slice.bits);
        if bits == 0 {
            return self.apply_in_window(state, slice, op, hashes, present);
        }
        present.fill(true);
        for whole in if slice == Slice::default() {
            self.wholes()
        } else {
            vec![slice]
        } {
            let router = self.router(whole, bits);
            let parts = Vec::from_iter(hashes.chunks(self.words()).map(|hash| router.part(hash)));
            let mut order =
                Vec::from_iter((0..present.len()).filter(|&index| op == Op::Add || present[index]));
            order.sort_by_key(|&index| parts[index]);
            for indexes in order.chunk_by(|&a, &b| parts[a] == parts[b]) {
                let (part, mut answers) = (
                    whole.part(bits, parts[indexes[0]] as u64),
                    vec![false; indexes.len()],
                );
                self.apply_in(part, op, &self.gather(hashes, indexes), &mut answers)?;
                indexes
                    .iter()
                    .zip(answers)
                    .for_each(|(&index, answer)| present[index] &= answer);
            }
        }
        Ok(())
    }

    fn apply_in_window(
        &mut self,
        state: State,
        slice: Slice,
        op: Op,
        hashes: &[u64],
        present: &mut [bool],
    ) -> Result<()> {
        present.fill(false);
        if op != Op::Add {
            return (0..state.layers)
                .try_for_each(|layer| self.cells.run(op, layer, slice, hashes, present));
        }
        if state.layers == 1 && self.quota(0, slice, present.len())? >= present.len() {
            return self.insert(0, slice, hashes, present);
        }
        (0..state.layers)
            .try_for_each(|layer| self.cells.run(Op::Test, layer, slice, hashes, present))?;
        // A counter counts repeats too, which take no room.
        if self.shape.kind == BloomKind::Counting {
            let repeats = Vec::from_iter((0..present.len()).filter(|&index| present[index]));
            self.cells.run(
                Op::Add,
                0,
                slice,
                &self.gather(hashes, &repeats),
                &mut vec![false; repeats.len()],
            )?;
        }
        let absent = Vec::from_iter((0..present.len()).filter(|&index| !present[index]));
        let mut rest = &absent[..];
        for layer in 0..state.layers {
            while let quota @ 1.. = if rest.is_empty() {
                0
            } else {
                self.quota(layer, slice, 1)?
            } {
                let indexes = rest.split_off(..quota.min(rest.len())).unwrap_or_default();
                let mut answers = vec![false; indexes.len()];
                self.insert(layer, slice, &self.gather(hashes, indexes), &mut answers)?;
                indexes
                    .iter()
                    .zip(answers)
                    .for_each(|(&index, answer)| present[index] = answer);
            }
            // A key that has just gone in may be among the rest again.
            if rest.len() < absent.len() {
                break;
            }
        }
        if rest.is_empty() {
            return Ok(());
        } else if rest.len() == absent.len() {
            self.grow(state)?;
        }
        let mut answers = vec![false; rest.len()];
        self.apply_in(slice, op, &self.gather(hashes, rest), &mut answers)?;
        for (&index, answer) in rest.iter().zip(answers) {
            present[index] = answer;
        }
        Ok(())
    }

    fn insert(
        &mut self,
        layer: usize,
        slice: Slice,
        hashes: &[u64],
        present: &mut [bool],
    ) -> Result<()> {
        self.cells.run(Op::Add, layer, slice, hashes, present)?;
        self.room[layer].0 -= present.iter().filter(|&&was_there| !was_there).count();
        Ok(())
    }

    /// How many new keys the layer may get. It is looked at again if that is fewer than `wanted`.
    fn quota(&mut self, layer: usize, slice: Slice, wanted: usize) -> Result<usize> {
        let (quota, full_in) = self.room[layer];
        // Only removing makes room.
        if quota >= wanted.max(1)
            || (full_in == Some(slice) && self.shape.kind != BloomKind::Counting)
        {
            return Ok(quota);
        }
        let Range { start, end } = slice.bytes(&self.shape, layer);
        if self.can_grow()
            && slice.bits > 0
            && end - start < self.shape.bytes_of(MIN_BLOCKS * BLOCK_CELLS)
        {
            return Ok(0);
        }
        let (mut limit, fill) = (
            self.shape.layers[layer].limit as f64,
            self.fill(layer, slice)?,
        );
        if self.overfill == Overfill::InLayer(layer) {
            // Several times the error of the estimates.
            limit += limit / 20.0 + 4.0 * limit.sqrt();
        }
        let left = limit - self.shape.keys_at(layer, fill);
        let quota = ((left / 8.0).min(limit / QUOTAS_PER_LAYER) * 0.5f64.powi(slice.bits as i32))
            .ceil() as usize;
        self.room[layer] = (quota, (quota == 0).then_some(slice));
        Ok(quota)
    }

    /// The share of cells that are set, by a sample at the start of the slice.
    fn fill(&mut self, layer: usize, slice: Slice) -> Result<f64> {
        let range = slice.bytes(&self.shape, layer);
        let end = range
            .end
            .min(range.start + self.shape.bytes_of(SAMPLE_BLOCKS * BLOCK_CELLS));
        self.sample.clear();
        self.cells.read(layer, range.start..end, &mut self.sample)?;
        let cells = self.sample.len() as f64
            * if self.shape.kind == BloomKind::Counting {
                2.0
            } else {
                8.0
            };
        let fill = cells_set(self.shape.kind, &self.sample) as f64 / cells;
        // Topping up each few blocks that happen to be emptier would overfill a small layer.
        let is_short =
            end - range.start < self.shape.bytes_of(SAMPLE_BLOCKS * BLOCK_CELLS) && slice.bits > 0;
        Ok(if is_short {
            fill.max(self.fill(layer, Slice::default())?)
        } else {
            fill
        })
    }

    fn grow(&mut self, old: State) -> Result<()> {
        let grown = if old.layers < self.shape.layers.len() {
            self.cells.change(
                old,
                State {
                    layers: old.layers + 1,
                    ..old
                },
            )
        } else {
            Err(self.full())
        };
        let is_out_of_room = match &grown {
            Err(Error::Io { source, .. }) => matches!(
                source.kind(),
                ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge
            ),
            _ => old.layers == self.shape.layers.len(),
        };
        if is_out_of_room && self.overfill == Overfill::Allowed {
            let last_layer = old.layers - 1;
            (self.overfill, self.room[last_layer]) = (Overfill::InLayer(last_layer), (0, None));
            return Ok(());
        }
        grown
    }

    pub(super) fn can_grow(&self) -> bool {
        self.shape.kind == BloomKind::Blocked
    }

    /// About how many more keys it takes, if that has an end.
    pub fn room(&mut self) -> Result<Option<u64>> {
        if self.can_grow() {
            return Ok(None);
        }
        self.room_in(0).map(Some)
    }

    fn room_in(&mut self, layer: usize) -> Result<u64> {
        let fill = self.fill(layer, Slice::default())?;
        Ok((self.shape.layers[layer].limit as f64 - self.shape.keys_at(layer, fill)) as u64)
    }

    pub fn full(&self) -> Error {
        let problem = format!(
            "it is too full for these keys: with more than about {}, its error rate could double; it has lost none that it had; make a larger one, or a blocked one, which grows",
            self.shape.layers[0].limit
        );
        Error::malformed(&self.name, problem)
    }

    /// The share of absent keys that it passes now, by a sample.
    pub fn sampled_error_rate(&mut self) -> Result<f64> {
        let layers = self.cells.state()?.layers;
        let missing = |layer| {
            self.fill(layer, Slice::default())
                .map(|fill| 1.0 - self.shape.rate_at(layer, fill))
        };

        Ok(1.0 - (0..layers).map(missing).product::<Result<f64>>()?)
    }

    pub fn sync(&mut self) -> Result<()> {
        self.cells.sync()
    }
}
