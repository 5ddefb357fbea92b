//! A call that fails adds or removes no key, and a damaged file is refused.

use std::fs;

use super::{KINDS, TempFilter, assert_fails_with, count_true, options};
use crate::testing::Faults;
use crate::{BloomFilter, BloomKind, BloomOptions, Size};

#[test]
fn a_truncated_file_or_a_damaged_header_is_refused() {
    for kind in KINDS {
        let temp = TempFilter::new(kind, 100, 0.01);
        // A blocked filter gets enough keys to grow.
        let keys = if kind == BloomKind::Blocked {
            1000
        } else {
            100
        };
        temp.filter.add_many(0..keys).unwrap();
        let valid = temp.bytes();
        let copy = temp.path.with_extension("copy");
        let is_refused = |bytes: &[u8]| {
            fs::write(&copy, bytes).unwrap();
            BloomFilter::open(&copy).is_err()
        };
        for len in (0..valid.len()).step_by(7).chain([valid.len() - 1]) {
            assert!(is_refused(&valid[..len]), "{kind}, {len} bytes");
        }
        let checked_bytes = if kind == BloomKind::Guava {
            2..6
        } else {
            0..1024
        };
        for offset in checked_bytes {
            let mut flipped = valid.clone();
            flipped[offset] ^= 1 << (offset % 8);
            assert!(is_refused(&flipped), "{kind}, byte {offset}");
        }
    }
}

#[test]
fn a_failure_to_grow_forgets_nothing() {
    for call in 0.. {
        let TempFilter { path, filter, .. } = &TempFilter::new(BloomKind::Blocked, 100, 0.01);
        filter.add_many(0..100).unwrap();
        let faults = Faults::arm(call);
        let outcome = filter.add_many(0..9000).and_then(|_| filter.flush());
        Faults::disarm();
        assert_eq!(outcome.is_err(), faults.has_failed_a_call());
        let reopened = BloomFilter::open(path).unwrap();
        assert_eq!(count_true(reopened.contains_many(0..100)), 100);
        reopened.add_many(0..9000).unwrap();
        assert_eq!(count_true(reopened.contains_many(0..9000)), 9000);
        if outcome.is_ok() {
            assert!(call > 2);
            break;
        }
    }
}

#[test]
fn an_add_that_cannot_grow_the_file_leaves_every_key_new() {
    for call in 0.. {
        let TempFilter { path, filter, .. } = &TempFilter::new(BloomKind::Blocked, 1000, 1e-6);
        let faults = Faults::arm(call);
        let outcome = filter.add_many(0..50_000);
        Faults::disarm();
        if !faults.has_failed_a_call() {
            assert!(call >= 2 && count_true(outcome) == 50_000);
            break;
        }
        let present = count_true(BloomFilter::open(path).unwrap().contains_many(0..50_000));
        let expected = if outcome.is_ok() { 50_000 } else { 0 };
        assert_eq!(present, expected, "call {call}");
    }
}

#[test]
fn a_bad_key_late_in_a_call_changes_nothing() {
    // Under the smallest cap, this many hashes go through a temporary file.
    let good = Vec::from_iter((0..100_000).map(|number| number.to_string().into_bytes()));
    let with_bad = || good.iter().map(Vec::as_slice).chain([&b"\xFF"[..]]);
    for kind in KINDS {
        let TempFilter { path, .. } = &TempFilter::new(kind, 200_000, 1e-9);
        let options = BloomOptions {
            ignore_case: true,
            mem: Size::MIN_CAP,
            ..options(kind, 0.0)
        };
        let filter = BloomFilter::open_with(path, options).unwrap();
        assert_fails_with(filter.add_many(with_bad()), "UTF-8");
        assert_eq!(count_true(filter.add_many(&good)), 100_000);
        assert!(filter.remove_many(with_bad()).is_err());
        assert_eq!(count_true(filter.contains_many(&good)), 100_000);
    }
}

#[test]
fn a_filter_that_does_not_grow_takes_all_of_a_call_or_none() {
    for kind in [BloomKind::Counting, BloomKind::Guava] {
        for capacity in [1, 30, 2000, 150_000] {
            let temp = TempFilter::new(kind, capacity, 0.01);
            // Repeats take no room.
            let repeated = (0..capacity * 3).map(|key| key % capacity);
            temp.filter.add_many(repeated).unwrap();
            // Ever smaller calls, until not even one key fits.
            let mut next_key = capacity;
            let mut len = capacity + 50;
            while len > 0 {
                let before = temp.bytes();
                if let Err(error) = temp.filter.add_many(next_key..next_key + len) {
                    assert!(error.to_string().contains("too full"), "{error}");
                    assert!(temp.bytes() == before, "{kind}, {capacity}, {len}");
                    len = len * 3 / 4;
                }
                next_key += capacity + 50;
            }
            assert!(capacity < 150_000 || temp.filter.info().unwrap().error_rate < 0.02);
        }
    }
}
