//! What the writers of an ID set and of ID counts have in common.

use crate::error::Result;

/// One thread's writer to an ID set or to ID counts.
pub trait InsertIds<K> {
    fn insert(&mut self, keys: &[K]) -> Result<()>;

    /// Flushes the buffered keys, which are lost if the writer is only dropped.
    fn finish(self: Box<Self>) -> Result<()>;
}
