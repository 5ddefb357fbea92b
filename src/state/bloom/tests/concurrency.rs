//! Several threads on one filter, with one handle or with their own.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use super::{KINDS, TempFilter, check_error_rate, count_true, open_to_write, options};
use crate::key::mix;
use crate::state::bloom::filter::Filter;
use crate::state::bloom::keyed::KeyedFilter;
use crate::state::bloom::operation::FilterOp;
use crate::state::bloom::shared::SharedFilter;
use crate::{BloomFilter, BloomKind};

const READERS: usize = 16;

#[test]
fn a_lookup_does_not_wait_for_another_reader() {
    for kind in KINDS {
        let temp = TempFilter::new(kind, 10_000, 0.01);
        temp.filter.add_many(0..5000).unwrap();
        let filter = Filter::open(&temp.path, 1 << 20).unwrap();
        let keyed = KeyedFilter::new(filter, options(kind, 0.01).funnel, None, 0);
        let look_up = || {
            let many = keyed.apply_many((0..5000).map(Into::into), FilterOp::Test);
            count_true(many) == 5000 && keyed.apply_one(7.into(), FilterOp::Test).unwrap()
        };
        // The first lookup maps the filter.
        assert!(look_up());
        let (sender, receiver) = mpsc::channel();
        thread::scope(|scope| {
            let _other_reader = keyed.filter.read();
            scope.spawn(|| sender.send(look_up()));
            assert_eq!(receiver.recv_timeout(Duration::from_secs(30)), Ok(true));
        });
    }
}

#[test]
fn readers_find_every_key_while_another_handle_grows_the_filter() {
    const KEYS: u64 = 200_000;
    let TempFilter { path, filter, .. } = &TempFilter::new(BloomKind::Blocked, 1000, 0.01);
    let reader = BloomFilter::open(path).unwrap();
    let added = AtomicU64::new(0);
    let read_until_all_are_added = || {
        let mut end = 0;
        while end < KEYS {
            end = added.load(Acquire);
            let newest = end.saturating_sub(1000)..end;
            assert!(!reader.contains_many(newest).unwrap().contains(&false));
            thread::yield_now();
        }
    };
    thread::scope(|scope| {
        for _ in 0..READERS {
            scope.spawn(read_until_all_are_added);
        }
        for start in (0..KEYS).step_by(2000) {
            filter.add_many(start..start + 2000).unwrap();
            added.store(start + 2000, Release);
        }
    });
    assert!(reader.info().unwrap().layers > 5);
}

#[test]
fn a_filter_that_outgrows_its_window_is_no_longer_mapped_whole() {
    let temp = TempFilter::new(BloomKind::Blocked, 10_000, 0.01);
    let shared = SharedFilter::new(Filter::open(&temp.path, 100_000).unwrap());
    for (keys, fits) in [(10_000, true), (25_000, true), (200_000, false)] {
        temp.filter.add_many(0..keys).unwrap();
        let hasher = shared.read().hasher(None).unwrap();
        let mut hashes = Vec::new();
        for key in 0..keys {
            hasher.push_id(key.into(), &mut hashes).unwrap();
        }
        let mut present = vec![false; hashes.len()];
        shared.contains(&hashes, &mut present).unwrap();
        assert!(!present.contains(&false));
        assert_eq!(shared.read().storage.is_mapped_whole(), fits);
    }
}

#[test]
fn truncation_in_the_middle_of_a_batch_is_an_error_for_every_reader() {
    for kind in KINDS {
        for readers in [1, 1, 2, READERS] {
            let TempFilter { path, filter, .. } = &TempFilter::new(kind, 200_000, 0.01);
            filter.add_many(0..50_000).unwrap();
            let (batch_done, first_batch) = mpsc::channel();
            thread::scope(|scope| {
                for batch_done in vec![batch_done; readers] {
                    scope.spawn(move || {
                        while let Ok(answers) = filter.contains_many(0..50_000) {
                            assert!(!answers.contains(&false));
                            batch_done.send(()).unwrap();
                        }
                    });
                }
                first_batch.recv().unwrap();
                open_to_write(path).set_len(0).unwrap();
            });
        }
    }
}

#[test]
fn writers_with_their_own_handles_lose_nothing_and_keep_the_rate() {
    for (kind, capacity) in [
        (BloomKind::Blocked, 2000),
        (BloomKind::Counting, 400_000),
        (BloomKind::Guava, 400_000),
    ] {
        let TempFilter { path, filter, .. } = &TempFilter::new(kind, capacity, 0.03);
        thread::scope(|scope| {
            for (writer, batch_len) in (0..4u64).zip([1, 300, 5000, 100_000]) {
                scope.spawn(move || {
                    for keys in Vec::from_iter((writer..400_000).step_by(4)).chunks(20_000) {
                        let handle = BloomFilter::open_with(path, options(kind, 0.0)).unwrap();
                        for batch in keys.chunks(batch_len) {
                            handle.add_many(batch).unwrap();
                        }
                    }
                });
            }
        });
        assert_eq!(count_true(filter.contains_many(0..400_000)), 400_000);
        let passed = count_true(filter.contains_many(400_000..500_000));
        check_error_rate(filter, passed, 100_000);
    }
}

#[test]
fn writers_in_the_same_few_blocks_undo_none_of_each_others_bits() {
    for _ in 0..20 {
        let TempFilter { path, filter, .. } = &TempFilter::new(BloomKind::Blocked, 200_000, 0.01);
        let apply = |op, writer: u64| {
            // Hashes that start with zeros are in the first blocks.
            let hashes = Vec::from_iter((0..3000).map(|key| mix(writer << 32 | key) >> 4));
            let mut handle = Filter::open(path, 1 << 20).unwrap();
            let mut present = [false; 300];
            for batch in hashes.chunks(300) {
                handle.apply(op, batch, &mut present).unwrap();
                assert!(op == FilterOp::Add || present == [true; 300]);
            }
        };
        thread::scope(|scope| {
            for writer in 0..4 {
                scope.spawn(move || apply(FilterOp::Add, writer));
            }
        });
        for writer in 0..4 {
            apply(FilterOp::Test, writer);
        }
        filter.info().unwrap();
    }
}
