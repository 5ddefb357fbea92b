//! Error rates, sizes, and no false negatives.

use std::collections::BTreeMap;

use super::{KINDS, TempFilter, check_error_rate, count_true, options};
use crate::BloomKind;
use crate::key::mix;
use crate::state::bloom::filter::Filter;
use crate::state::bloom::operation::FilterOp;
use crate::testing::Random;

#[test]
fn the_promised_rate_holds_on_random_and_patterned_keys_within_and_past_the_capacity() {
    const CAPACITY: u64 = 30_000;
    let patterns: [fn(u64) -> u64; 4] = [|n| n, |n| n << 32, |n| n * 1000, mix];
    for (rate, tested) in [
        (0.1, 100_000),
        (0.01, 300_000),
        (1e-4, 3_000_000),
        (1e-6, 12_000_000),
    ] {
        // The lowest rate is slow to measure, so it gets only two of the patterns.
        let skipped = if rate < 1e-5 { 2 } else { 0 };
        for (index, pattern) in patterns.into_iter().enumerate().skip(skipped) {
            let TempFilter { filter, .. } = &TempFilter::new(BloomKind::Blocked, CAPACITY, rate);
            let keys = [CAPACITY, 20 * CAPACITY][index % 2];
            filter.add_many((0..keys).map(pattern)).unwrap();
            assert_eq!(
                count_true(filter.contains_many((0..keys).map(pattern))),
                keys
            );
            let passed = count_true(filter.contains_many((keys..keys + tested).map(pattern)));
            check_error_rate(filter, passed, tested);
            let info = filter.info().unwrap();
            assert_eq!(info.layers == 1, keys == CAPACITY, "{info:?}");
            assert!(info.estimated_keys.abs_diff(keys) < keys / 40, "{info:?}");
            assert!(info.error_rate > rate / 4.0, "{info:?}");
        }
    }
}

#[test]
fn text_keys_keep_the_rate_of_every_kind() {
    let urls =
        Vec::from_iter((0..250_000).map(|number| format!("https://example.org/page/{number}")));
    let (added, absent) = urls.split_at(50_000);
    for kind in KINDS {
        let TempFilter { filter, .. } = &TempFilter::new(kind, 50_000, 0.03);
        filter.add_many(added).unwrap();
        assert_eq!(count_true(filter.contains_many(added)), 50_000);
        check_error_rate(filter, count_true(filter.contains_many(absent)), 200_000);
    }
}

#[test]
fn one_percent_takes_at_most_twelve_and_a_half_bits_a_key() {
    for capacity in [20_000, 1_000_000] {
        let len = TempFilter::new(BloomKind::Blocked, capacity, 0.01)
            .bytes()
            .len() as u64;
        assert!(len <= capacity * 25 / 16 + 1024);
    }
}

#[test]
fn every_kind_takes_its_capacity_and_the_fixed_ones_stop_before_their_rate_doubles() {
    for kind in KINDS {
        for capacity in [1, 7, 20, 100, 5000] {
            let TempFilter { filter, .. } = &TempFilter::new(kind, capacity, 0.01);
            filter.add_many(0..capacity).unwrap();
            assert_eq!(filter.info().unwrap().layers, 1);
            let outcome = filter.add_many(0..100_000);
            assert_eq!(outcome.is_ok(), kind == BloomKind::Blocked);
            assert!(capacity < 5000 || filter.info().unwrap().error_rate < 0.02);
        }
    }
}

#[test]
fn an_id_equals_only_its_canonical_text() {
    let TempFilter { filter, .. } = &TempFilter::new(BloomKind::Blocked, 100, 1e-9);
    filter.add_many([0, -1, 7, i64::MIN]).unwrap();
    filter.add(u64::MAX - 1).unwrap();
    let same = [
        "0",
        "-1",
        "7",
        "-9223372036854775808",
        "18446744073709551614",
    ];
    assert_eq!(count_true(filter.contains_many(same)), 5);
    let different = [
        "-0",
        "07",
        "+7",
        "7 ",
        "-2",
        "18446744073709551615",
        "9223372036854775808",
        "18446744073709551623",
        "",
        "-",
    ];
    assert_eq!(count_true(filter.contains_many(different)), 0);
}

#[test]
fn saturated_counters_never_lose_a_key() {
    let TempFilter { filter, .. } = &TempFilter::new(BloomKind::Counting, 300, 0.05);
    let mut random = Random(1);
    let mut counts = BTreeMap::new();
    for step in 0..30_000 {
        let key = random.below(300) as u64;
        let count = counts.entry(key).or_insert(0);
        let removals_in_ten = if step < 10_000 { 3 } else { 7 };
        if *count > 0 && random.below(10) < removals_in_ten {
            assert!(filter.remove(key).unwrap());
            *count -= 1;
        } else {
            filter.add(key).unwrap();
            *count += 1;
        }
    }
    for (key, count) in counts {
        assert!(count == 0 || filter.contains(key).unwrap());
    }
}

#[test]
fn a_removal_undoes_one_add() {
    let TempFilter { filter, .. } = &TempFilter::new(BloomKind::Counting, 1000, 0.001);
    filter.add_many((0..1000).chain(0..500)).unwrap();
    filter.remove_many(0..1000).unwrap();
    assert_eq!(count_true(filter.contains_many(0..1000)), 500);
}

#[test]
fn a_filter_in_slices_gives_the_same_answers_as_one_mapped_whole() {
    const CAPACITY: u64 = 200_000;
    for (kind, added) in [
        (BloomKind::Blocked, 150_000),
        (BloomKind::Blocked, 900_000),
        (BloomKind::Counting, CAPACITY),
        (BloomKind::Guava, CAPACITY),
    ] {
        let tested = added + 100_000;
        let sliced = TempFilter::new(kind, CAPACITY, 0.01);
        let mut filter = Filter::open(&sliced.path, 0).unwrap();
        let hasher = filter.hasher(options(kind, 0.01).funnel).unwrap();
        let mut hashes = Vec::new();
        for key in 0..tested {
            hasher.push_id(key.into(), &mut hashes).unwrap();
        }
        filter
            .check_or_record_scheme(Default::default(), true)
            .unwrap();
        let mut present = vec![false; tested as usize];
        let added_hashes = &hashes[..added as usize * hasher.words()];
        filter
            .apply(FilterOp::Add, added_hashes, &mut present[..added as usize])
            .unwrap();
        filter.apply(FilterOp::Test, &hashes, &mut present).unwrap();
        assert!(!filter.storage.is_mapped_whole());

        assert_eq!(sliced.filter.contains_many(0..tested).unwrap(), present);
        assert!(!present[..added as usize].contains(&false));
        let info = sliced.filter.info().unwrap();
        assert!(info.error_rate < 0.0105 && info.layers <= 4, "{info:?}");
        let whole = TempFilter::new(kind, CAPACITY, 0.01);
        whole.filter.add_many(0..added).unwrap();
        assert!(
            added > CAPACITY || whole.bytes() == sliced.bytes(),
            "{kind}"
        );
    }
}

#[test]
fn the_keys_of_a_call_may_come_from_the_filter_itself() {
    for kind in KINDS {
        let TempFilter { filter, .. } = &TempFilter::new(kind, 20_000, 1e-9);
        filter.add_many(0..5000).unwrap();
        let absent = (0..10_000).filter(|&key| !filter.contains(key).unwrap());
        assert_eq!(filter.add_many(absent).unwrap(), [true; 5000]);
    }
}
