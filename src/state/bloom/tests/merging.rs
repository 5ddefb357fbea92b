//! Merging filters, and estimating their overlap.

use std::fs;
use std::ops::Range;
use std::path::Path;

use super::{KINDS, TempFilter, assert_fails_with};
use crate::{BloomFilter, BloomKind};

fn filter_with(kind: BloomKind, keys: Range<u64>) -> TempFilter {
    let temp = TempFilter::new(kind, 10_000, 0.01);
    temp.filter.add_many(keys).unwrap();
    temp
}

#[test]
fn a_merge_is_the_filter_of_all_the_keys_unless_they_are_too_many() {
    for kind in KINDS {
        let one = filter_with(kind, 0..6000);
        let other = filter_with(kind, 4000..10_000);
        let overlap = BloomFilter::overlap(&one.path, &other.path).unwrap();
        assert!(overlap.union.abs_diff(10_000) < 150, "{overlap:?}");
        assert!(overlap.intersection.abs_diff(2000) < 150, "{overlap:?}");

        let merge = |output: &Path, second: &TempFilter| {
            BloomFilter::merge(output, [&one.path, &second.path])
        };
        let merged = one.path.with_extension("merged");
        merge(&merged, &other).unwrap();
        let expected = filter_with(kind, 0..6000);
        expected.filter.add_many(4000..10_000).unwrap();
        assert!(fs::read(&merged).unwrap() == expected.bytes());

        let too_many = filter_with(kind, 20_000..30_000);
        assert_fails_with(merge(&merged, &too_many), "would break");
        let larger = TempFilter::new(kind, 20_000, 0.01);
        assert_fails_with(merge(&merged, &larger), "differs");
        assert_fails_with(merge(&one.path, &other), "is adding");
        assert!(fs::read(&merged).unwrap() == expected.bytes());
    }
}

#[test]
fn many_small_merges_cannot_exceed_the_rate() {
    let full = filter_with(BloomKind::Blocked, 0..10_000);
    // A merge does not replace a file that has a writer.
    drop(full.filter);
    let stale = BloomFilter::open(&full.path).unwrap();
    let merges = (1..100u64).take_while(|round| {
        let few = filter_with(BloomKind::Blocked, round * 10_000..round * 10_000 + 80);
        BloomFilter::merge(&full.path, [&full.path, &few.path]).is_ok()
    });
    assert!((1..20).contains(&merges.count()));
    assert_fails_with(stale.contains(10_000), "replaced");
}
