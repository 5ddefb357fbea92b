//! What a filter needs of the place where its cells are.

use std::ops::Range;

use super::guava;
use super::shape::{BLOCK_CELLS, BloomKind, Shape, State};
use crate::error::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Op {
    Test,
    Add,
    Remove,
}

/// One of 2^`bits` equal parts of every layer. A key's cells are in the part that its hash starts
/// with, except in Guava's filter, where a slice takes one `probe` of each key at a time.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Slice {
    pub bits: u32,
    pub index: u64,
    pub probe: Option<u64>,
}

impl Slice {
    /// The part numbered `index` of the 2^`bits` that this one has.
    pub fn part(self, bits: u32, index: u64) -> Self {
        Self {
            bits: self.bits + bits,
            index: self.index << bits | index,
            ..self
        }
    }

    /// Its bytes within a layer, in whole blocks.
    pub fn bytes(self, shape: &Shape, layer: usize) -> Range<u64> {
        let unit = shape.bytes_of(if shape.kind == BloomKind::Guava {
            64
        } else {
            BLOCK_CELLS
        });
        let units = shape.layer_bytes(layer) / unit;
        let at = |index: u64| ((u128::from(index) * u128::from(units)) >> self.bits) as u64;
        at(self.index) * unit..(at(self.index + 1) + 1).min(units) * unit
    }
}

/// Says which of the 2^`bits` parts of a slice a hash is in.
pub struct SliceRouter {
    pub(super) shape: Shape,
    pub(super) slice: Slice,
    pub(super) bits: u32,
}

impl SliceRouter {
    #[inline(always)]
    pub fn part(&self, hash: &[u64]) -> usize {
        let fraction = self.slice.probe.map_or(hash[0], |probe| {
            let word = guava::bit(&self.shape, [hash[0], hash[1]], probe) / 64;
            (u128::from(word) << 64).div_ceil((self.shape.layers[0].cells / 64).into()) as u64
        });
        (fraction << self.slice.bits).unbounded_shr(64 - self.bits) as usize
    }
}

/// The error for a filter that is no longer the one that was opened.
pub fn replaced(name: &str, how: &str) -> Error {
    Error::malformed(
        name,
        format!("this filter has been {how} since it was opened; open it again"),
    )
}

/// Every method fails, rather than answer from other cells, once the filter has been replaced.
pub trait Cells: Send {
    /// As it is now, with what other processes have done.
    fn state(&mut self) -> Result<State>;

    /// Sets space aside for the next `layers`, without putting them to use.
    fn reserve(&mut self, layers: Range<usize>) -> Result<()>;

    /// Makes room for any new layer, and changes the state unless another process has been first.
    fn change(&mut self, old: State, new: State) -> Result<()>;

    /// Appends a range of a layer's bytes.
    fn read(&mut self, layer: usize, range: Range<u64>, bytes: &mut Vec<u8>) -> Result<()>;

    /// Does `op` in one layer for each of `hashes`, which are all in `slice`, and sets `present` for
    /// those that were there.
    fn run(
        &mut self,
        op: Op,
        layer: usize,
        slice: Slice,
        hashes: &[u64],
        present: &mut [bool],
    ) -> Result<()>;

    /// Also fails if the filter has been replaced since the last call.
    fn sync(&mut self) -> Result<()>;
}
