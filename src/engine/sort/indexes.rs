//! Sorts and partitions keys that are already in memory, by their indexes.

use super::in_memory::{CACHE_SIZED_PARTITION, SortItem, sort_items};
use super::reservoir::Reservoir;
use crate::error::Result;

/// The indexes below `count` in the order of their keys. The sort is stable.
pub fn sorted_indexes<'k>(count: usize, key: impl Fn(usize) -> &'k [u8] + Copy) -> Vec<usize> {
    let mut items: Vec<SortItem> = (0..count as u64).map(|index| [0, index]).collect();
    let mut spare = vec![[0; 2]; count];
    sort_items(&mut items, &mut spare, 0, |index| key(index as usize));
    drop(spare);
    items.into_iter().map(|item| item[1] as usize).collect()
}

/// Partitions the indexes below `count` by key range, so that each partition can be sorted by
/// itself. `bytes` is the total length of the keys. Equal keys go to the same partition.
pub fn partition_indexes<'k>(
    count: usize,
    bytes: usize,
    key: impl Fn(usize) -> &'k [u8],
) -> Result<Vec<Vec<usize>>> {
    let wanted = (bytes + count * size_of::<[u64; 8]>())
        .div_ceil(CACHE_SIZED_PARTITION as usize / 2)
        .min(1024);
    let mut sample = Reservoir::new(wanted)?;
    for index in (0..count).step_by(1 + count / wanted / 32) {
        sample.offer(key(index));
    }
    let splitters = sample.into_splitters(wanted);
    let mut partitions = vec![Vec::new(); splitters.partitions()];
    for index in 0..count {
        partitions[splitters.partition_of(key(index))].push(index);
    }
    Ok(partitions)
}
