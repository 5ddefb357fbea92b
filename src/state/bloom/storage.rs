//! What a filter needs from the place that stores its cells.

use std::ops::Range;

use super::geometry::Geometry;
use super::header::FilterState;
use super::operation::FilterOp;
use super::slice::FilterSlice;
use crate::error::Result;

/// Once the stored filter has been replaced, every method fails instead of using the new cells.
pub trait FilterStorage: Send + Sync {
    fn geometry(&self) -> &Geometry;

    /// The current state, including changes by other processes.
    fn state(&mut self) -> Result<FilterState>;

    /// Allocates space for `layers`, without putting them to use.
    fn reserve(&mut self, layers: Range<usize>) -> Result<()>;

    /// Allocates any new layer, and sets the state to `new` if it is still `old`.
    fn compare_and_set_state(&mut self, old: FilterState, new: FilterState) -> Result<()>;

    /// Appends a range of a layer's bytes to `bytes`.
    fn read(&mut self, layer: usize, range: Range<u64>, bytes: &mut Vec<u8>) -> Result<()>;

    /// Applies `op` in one layer to `hashes`, which must all be in `slice`. Sets `present` for each
    /// key that the layer had, and leaves the rest of `present` unchanged.
    fn apply(
        &mut self,
        op: FilterOp,
        layer: usize,
        slice: FilterSlice,
        hashes: &[u64],
        present: &mut [bool],
    ) -> Result<()>;

    /// Whether [`apply`](Self::apply) has mapped all of every layer that is in use now.
    fn is_mapped_whole(&self) -> bool {
        false
    }

    /// If the filter is mapped whole, sets `present` to whether each key is in any layer, and
    /// returns true. Otherwise does nothing. Many threads can call this at once. `hashes` must not
    /// be empty.
    fn try_contains(&self, _hashes: &[u64], _present: &mut [bool]) -> Result<bool> {
        Ok(false)
    }

    /// Makes all changes durable.
    fn sync(&mut self) -> Result<()>;
}
