//! Sorted sets of integers.
//!
//! Keys are routed by value to partitions, each a span of the key range, and staged there without
//! the high bytes that the span implies. A partition with a short span is a bitmap slice: its
//! staged keys are folded into the slice whenever they outweigh it, so it never needs much more
//! room than the slice. Any other partition is sorted, or split again if it is too large for that.
//! Partitions are written in order, which is all the merging there is to do.
//!
//! Keys to exclude or to intersect with go into further *layers* with the same partitions.
//! `counts` has the same routing for jobs that need to know how often each key occurs.

mod bitmap;
mod counts;
mod pack;
mod recent;
mod resolve;
mod router;
mod set;
mod span;
mod writer;

pub use counts::IdCounts;
use router::sample_queue;
pub use set::{IdMemoryPlan, IdSet, LayerRole};

use crate::error::Result;

/// One thread's way into a set or its counts.
pub trait Insert<K> {
    fn insert(&mut self, keys: &[K]) -> Result<()>;

    /// Keys are only certain to be in after this.
    fn finish(self: Box<Self>) -> Result<()>;
}

/// Moves the partitions whose keys have the top bit set to the front, where negative values belong.
/// `halve` divides the one that has both kinds of key.
fn negatives_first<P>(
    mut parts: Vec<P>,
    span_of: impl Fn(&P) -> span::Span,
    halve: impl FnOnce(P, &router::Router) -> Result<Vec<P>>,
) -> Result<Vec<P>> {
    if let Some(index) = parts.iter().position(|part| span_of(part).spans_top_bit()) {
        let part = parts.remove(index);
        let router = router::Router::halves(span_of(&part));
        parts.splice(index..index, halve(part, &router)?);
    }
    let non_negative = parts.partition_point(|part| span_of(part).first >> 63 == 0);
    parts.rotate_left(non_negative);
    Ok(parts)
}
