//! A radix sort by an integer key, for items that fit in the CPU cache.
//!
//! Two counting passes order the items by their highest varying bits, which leaves few out of
//! place, and an insertion sort finishes. A long run of items that tie on those bits is sorted
//! recursively, by its own highest varying bits.

use crate::key::IntKey;
use crate::sys::vectorized;

const MAX_DIGIT_BITS: u32 = 11;
/// Fewer items than this go to a comparison sort.
const MIN_RADIX_ITEMS: usize = 200;
/// How far the insertion sort moves an item before it gives up.
const MAX_INSERTION_DISTANCE: usize = 24;

/// `spare` is at least as long as `items`.
pub fn sort_by_key<T: Copy>(items: &mut [T], spare: &mut [T], key: impl Fn(T) -> u64 + Copy) {
    if items.len() < MIN_RADIX_ITEMS {
        return items.sort_unstable_by_key(|&item| key(item));
    }
    let spare = &mut spare[..items.len()];
    let Some((min, shift)) = vectorized!(_ => order_by_high_bits(items, spare, key)) else {
        return;
    };
    let high_bits = |item| (key(item) - min) >> shift;
    let mut next = 1;
    while let Some(stuck) = insert_from(items, next, key) {
        let tied = high_bits(items[stuck]);
        let is_tied = |&&item: &&T| high_bits(item) == tied;
        let start = stuck - items[..stuck].iter().rev().take_while(is_tied).count();
        next = stuck + items[stuck..].iter().take_while(is_tied).count();
        sort_by_key(&mut items[start..next], spare, key);
    }
}

/// Returns the minimum key and how many low bits are still unsorted, or `None` if all are sorted.
#[inline(always)]
fn order_by_high_bits<T: Copy>(
    items: &mut [T],
    spare: &mut [T],
    key: impl Fn(T) -> u64,
) -> Option<(u64, u32)> {
    if items.is_sorted_by_key(|&item| key(item)) {
        return None;
    }
    let (min, max) = items.iter().fold((u64::MAX, 0), |(min, max), &item| {
        (min.min(key(item)), max.max(key(item)))
    });
    let varying = u64::BITS - (max - min).leading_zeros();
    let digit_bits = (items.len().ilog2() / 2 + 2)
        .min(MAX_DIGIT_BITS)
        .min(varying.div_ceil(2));
    let shift = varying.saturating_sub(2 * digit_bits);
    let mask = ((1 << digit_bits) - 1) & ((1 << MAX_DIGIT_BITS) - 1);
    let digit = |item, shift: u32| ((key(item) - min) >> shift) as usize & mask;

    let [mut low, mut high] = [[0u32; 1 << MAX_DIGIT_BITS]; 2];
    for_each_ahead(
        items,
        #[inline(always)]
        |item| {
            low[digit(item, shift)] += 1;
            high[digit(item, shift + digit_bits)] += 1;
        },
    );
    for counts in [&mut low, &mut high] {
        // Turn each count into the start of its bucket.
        let mut start = 0;
        for count in &mut counts[..=mask] {
            start += std::mem::replace(count, start);
        }
    }
    distribute(items, spare, &mut low, |item| digit(item, shift));
    distribute(spare, items, &mut high, |item| {
        digit(item, shift + digit_bits)
    });
    (shift > 0).then_some((min, shift))
}

#[inline(always)]
fn distribute<T: Copy>(
    from: &[T],
    to: &mut [T],
    starts: &mut [u32; 1 << MAX_DIGIT_BITS],
    digit: impl Fn(T) -> usize,
) {
    for_each_ahead(
        from,
        #[inline(always)]
        |item| {
            let start = &mut starts[digit(item)];
            let at = std::mem::replace(start, *start + 1);
            to[at as usize] = item;
        },
    );
}

/// Loads a few items before `visit` stores anything, so that no load waits for a store.
#[inline(always)]
fn for_each_ahead<T: Copy>(items: &[T], mut visit: impl FnMut(T)) {
    let (fours, rest) = items.as_chunks::<4>();
    for &four in fours {
        for item in four {
            visit(item);
        }
    }
    for &item in rest {
        visit(item);
    }
}

/// Insertion sort from `start` on. Stops at an item that has far to go, and returns its index.
fn insert_from<T: Copy>(items: &mut [T], start: usize, key: impl Fn(T) -> u64) -> Option<usize> {
    for index in start..items.len() {
        let item = items[index];
        if key(item) >= key(items[index - 1]) {
            continue;
        }
        if index > MAX_INSERTION_DISTANCE && key(item) < key(items[index - MAX_INSERTION_DISTANCE])
        {
            return Some(index);
        }
        let mut hole = index;
        while hole > 0 && key(item) < key(items[hole - 1]) {
            items[hole] = items[hole - 1];
            hole -= 1;
        }
        items[hole] = item;
    }
    None
}

/// Sorts `keys`, moves the distinct ones to the front and returns their number.
pub fn sort_distinct<K: IntKey>(keys: &mut [K], spare: &mut [K]) -> usize {
    sort_by_key(keys, spare, K::into);
    let Some(mut previous) = keys.first().copied() else {
        return 0;
    };
    let mut count = 1;
    for index in 1..keys.len() {
        let key = keys[index];
        keys[count] = key;
        count += usize::from(key != previous);
        previous = key;
    }
    count
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded(200))]

        #[test]
        fn agrees_with_a_btree_set_whichever_bits_vary(
            raw in prop::collection::vec((any::<u64>(), 0..4usize), 0..5000),
            masks in [any::<u64>(), any::<u64>(), any::<u64>(), any::<u64>()],
            shifts in [0..64u32, 0..64, 0..64, 0..64],
        ) {
            let mask = |kind: usize| masks[kind] >> shifts[kind];
            let mut keys: Vec<u64> = raw.iter().map(|&(key, kind)| key & mask(kind)).collect();
            let expected: BTreeSet<_> = keys.iter().copied().collect();
            let count = sort_distinct(&mut keys, &mut vec![0; raw.len()]);
            prop_assert!(keys[..count].iter().eq(&expected));
        }
    }
}
