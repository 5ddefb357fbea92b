//! A key with its count, as ID counts store it.

use crate::engine::sort::radix;
use crate::error::Result;
use crate::key::IntKey;
use crate::spill::SpillQueue;
use crate::sys::Scratch;

/// `[key, count]`. A count that is too large for `K` is spread over several pairs.
pub type IdCount<K> = [K; 2];

/// Returns the sum and true if the keys are equal and the sum fits, or else `later` and false.
#[inline(always)]
pub fn try_merge<K: IntKey>(earlier: IdCount<K>, later: IdCount<K>) -> (IdCount<K>, bool) {
    let total = earlier[1].plus(later[1]);
    let is_merged = (earlier[0] == later[0]) & (total >= later[1]);
    let count = std::hint::select_unpredictable(is_merged, total, later[1]);
    ([later[0], count], is_merged)
}

/// Pops as many blocks of `queue` as fit in half of `buffer`, and returns their pairs in key order.
pub fn take_sorted<'b, K: IntKey>(
    queue: &mut SpillQueue,
    buffer: &'b mut Scratch<IdCount<K>>,
) -> Result<&'b mut [IdCount<K>]> {
    let pairs_in = |bytes: u64| bytes as usize / size_of::<IdCount<K>>();
    let capacity = pairs_in(queue.bytes()).min(buffer.capacity() / 2);
    let block_payload = queue.pool().payload() as u64;
    let (pairs, spare) = buffer.first_mut(2 * capacity).split_at_mut(capacity);
    let mut len = 0;
    while len + pairs_in(queue.bytes().min(block_payload)) <= capacity
        && let Some(block) = queue.pop()?
    {
        let more = bytemuck::cast_slice(block.bytes());
        pairs[len..][..more.len()].copy_from_slice(more);
        len += more.len();
    }
    radix::sort_by_key(&mut pairs[..len], spare, |pair| pair[0].into());
    Ok(&mut pairs[..len])
}

#[cfg(test)]
mod tests {
    use super::try_merge;

    #[test]
    fn counts_are_not_merged_if_the_sum_would_overflow() {
        assert_eq!(try_merge([7, u32::MAX - 1], [7, 1]), ([7, u32::MAX], true));
        assert_eq!(try_merge([7, u32::MAX], [7, 1]), ([7, 1], false));
    }
}
