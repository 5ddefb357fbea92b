//! A partition of an ID set or of ID counts, once all keys have been inserted.

use super::router::SpanRouter;
use super::span::Span;
use crate::error::Result;

pub struct IdPartition<Contents> {
    pub span: Span,
    pub contents: Contents,
    /// How much progress to report when the partition is finished.
    pub weight: u64,
}

/// Scales the weights of a split partition's `pieces` so that they add up to about `weight`.
pub fn share_weight<C>(pieces: &mut [IdPartition<C>], weight: u64) {
    let total: u64 = pieces.iter().map(|piece| piece.weight).sum();
    for piece in pieces {
        piece.weight = (u128::from(piece.weight) * u128::from(weight) / u128::from(total)) as u64;
    }
}

/// Moves the partitions whose keys have the top bit set to the front, where negative values belong.
/// `repartition` is called for the one partition that may have keys of both signs.
pub fn negatives_first<C>(
    partitions: &mut Vec<IdPartition<C>>,
    repartition: impl FnOnce(IdPartition<C>, &SpanRouter) -> Result<Vec<IdPartition<C>>>,
) -> Result<()> {
    let has_both_signs = |partition: &IdPartition<C>| partition.span.crosses_top_bit();
    if let Some(index) = partitions.iter().position(has_both_signs) {
        let mixed = partitions.remove(index);
        let router = SpanRouter::by_top_bit(mixed.span);
        partitions.splice(index..index, repartition(mixed, &router)?);
    }
    let non_negative = partitions.partition_point(|partition| partition.span.first >> 63 == 0);
    partitions.rotate_left(non_negative);
    Ok(())
}
