//! Sorts what fits in the cache by an integer key.
//!
//! Two counting passes order the items by their highest varying bits, which leaves few out of
//! place, and an insertion sort finishes. A long run that those bits do not tell apart is sorted
//! afresh by its own highest varying bits.

use crate::sys::vectorized;

const MAX_DIGIT_BITS: u32 = 11;
const TOO_FEW_TO_COUNT: usize = 200;
const LONGEST_INSERTION: usize = 24;

/// `spare` is at least as long as `items`.
pub fn sort_by_key<T: Copy>(items: &mut [T], spare: &mut [T], key: impl Fn(T) -> u64 + Copy) {
    if items.len() < TOO_FEW_TO_COUNT {
        return items.sort_unstable_by_key(|&item| key(item));
    }
    let spare = &mut spare[..items.len()];
    let Some((least, shift)) = vectorized!(_ => order_by_high_bits(items, spare, key)) else {
        return;
    };
    let high_bits = |item| (key(item) - least) >> shift;
    let mut next = 1;
    while let Some(stuck) = insert_from(items, next, key) {
        let tied = high_bits(items[stuck]);
        let start = stuck
            - items[..stuck]
                .iter()
                .rev()
                .take_while(|&&item| high_bits(item) == tied)
                .count();
        next = stuck
            + items[stuck..]
                .iter()
                .take_while(|&&item| high_bits(item) == tied)
                .count();
        sort_by_key(&mut items[start..next], spare, key);
    }
}

/// Returns the least key and how many low bits are still unsorted, if any are.
#[inline(always)]
fn order_by_high_bits<T: Copy>(
    items: &mut [T],
    spare: &mut [T],
    key: impl Fn(T) -> u64,
) -> Option<(u64, u32)> {
    if items.is_sorted_by_key(|&item| key(item)) {
        return None;
    }
    let (least, most) = items.iter().fold((u64::MAX, 0), |(least, most), &item| {
        (least.min(key(item)), most.max(key(item)))
    });
    let varying = u64::BITS - (most - least).leading_zeros();
    let digit_bits = (items.len().ilog2() / 2 + 2)
        .min(MAX_DIGIT_BITS)
        .min(varying.div_ceil(2));
    let shift = varying.saturating_sub(2 * digit_bits);
    let mask = ((1 << digit_bits) - 1) & ((1 << MAX_DIGIT_BITS) - 1);
    let digit = |item, shift: u32| ((key(item) - least) >> shift) as usize & mask;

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
        counts[..=mask]
            .iter_mut()
            .fold(0, |start, count| start + std::mem::replace(count, start));
    }
    distribute(items, spare, &mut low, |item| digit(item, shift));
    distribute(spare, items, &mut high, |item| {
        digit(item, shift + digit_bits)
    });
    (shift > 0).then_some((least, shift))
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
    rest.iter().copied().for_each(visit);
}

/// Insertion sort from `start` on. Stops at an item that has far to go, and returns its index.
fn insert_from<T: Copy>(items: &mut [T], start: usize, key: impl Fn(T) -> u64) -> Option<usize> {
    for index in start..items.len() {
        let item = items[index];
        if key(item) >= key(items[index - 1]) {
            continue;
        }
        if index > LONGEST_INSERTION && key(item) < key(items[index - LONGEST_INSERTION]) {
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
pub fn sort_distinct<K: crate::key::IntKey>(keys: &mut [K], spare: &mut [K]) -> usize {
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
        fn agrees_with_a_tree_whichever_bits_vary(
            raw in prop::collection::vec((any::<u64>(), 0..4usize), 0..5000),
            masks in [any::<u64>(), any::<u64>(), any::<u64>(), any::<u64>()],
            shifts in [0..64u32, 0..64, 0..64, 0..64],
        ) {
            let mut keys: Vec<u64> = raw.iter().map(|&(key, kind)| key & masks[kind] >> shifts[kind]).collect();
            let expected: BTreeSet<_> = keys.iter().copied().collect();
            let count = sort_distinct(&mut keys, &mut vec![0; raw.len()]);
            prop_assert!(keys[..count].iter().eq(&expected));
        }
    }
}
