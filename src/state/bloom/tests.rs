//! Error rates, no false negatives in any order or slicing, and damaged files.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use super::Filter;
use super::cells::Op;
use crate::testing::{Faults, Random};
use crate::{BloomFilter, BloomKind, BloomOptions, Funnel, Size};

const KINDS: [BloomKind; 3] = [BloomKind::Blocked, BloomKind::Counting, BloomKind::Guava];

struct Made {
    _folder: tempfile::TempDir,
    path: PathBuf,
    filter: BloomFilter,
}

fn options(kind: BloomKind, error_rate: f64) -> BloomOptions {
    BloomOptions {
        kind,
        error_rate,
        funnel: (kind == BloomKind::Guava).then_some(Funnel::Utf8),
        ..BloomOptions::default()
    }
}

fn make(kind: BloomKind, capacity: u64, error_rate: f64) -> Made {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("filter");
    Made {
        filter: BloomFilter::create(&path, capacity, options(kind, error_rate)).unwrap(),
        _folder: folder,
        path,
    }
}

fn count(answers: crate::Result<Vec<bool>>) -> u64 {
    answers.unwrap().into_iter().map(u64::from).sum()
}

/// Checks `passed` of `asked` against what `info` says, and that against the promise.
#[track_caller]
fn check_rate(filter: &BloomFilter, passed: u64, asked: u64) {
    let info = filter.info().unwrap();
    let expected = info.error_rate * asked as f64;
    assert!(
        (passed as f64 - expected).abs() <= 4.0 * expected.sqrt() + 2.0,
        "{passed} of {asked}: {info:?}"
    );
    assert!(info.error_rate <= info.promised_error_rate, "{info:?}");
}

#[test]
fn the_promised_rate_holds_on_random_and_patterned_keys_within_and_past_the_capacity() {
    let patterns: [fn(u64) -> u64; 4] = [|n| n, |n| n << 32, |n| n * 1000, crate::generate::mix];
    for (rate, asked) in [
        (0.1, 100_000),
        (0.01, 300_000),
        (1e-4, 3_000_000),
        (1e-6, 12_000_000),
    ] {
        for (index, pattern) in
            patterns
                .into_iter()
                .enumerate()
                .skip(if rate < 1e-5 { 2 } else { 0 })
        {
            let (Made { filter, .. }, keys) = (
                &make(BloomKind::Blocked, 30_000, rate),
                [30_000, 600_000][index % 2],
            );
            filter.add_many((0..keys).map(pattern)).unwrap();
            assert_eq!(count(filter.contains_many((0..keys).map(pattern))), keys);
            check_rate(
                filter,
                count(filter.contains_many((keys..keys + asked).map(pattern))),
                asked,
            );
            let info = filter.info().unwrap();
            assert!(
                (info.layers == 1) == (keys == 30_000)
                    && info.estimated_keys.abs_diff(keys) < keys / 40,
                "{info:?}"
            );
            assert!(info.error_rate > rate / 4.0, "{info:?}");
        }
    }
}

#[test]
fn text_keys_keep_the_rate_of_every_kind() {
    let urls =
        Vec::from_iter((0..250_000).map(|number| format!("https://example.org/page/{number}")));
    for kind in KINDS {
        let Made { filter, .. } = &make(kind, 50_000, 0.03);
        filter.add_many(&urls[..50_000]).unwrap();
        assert_eq!(count(filter.contains_many(&urls[..50_000])), 50_000);
        check_rate(
            filter,
            count(filter.contains_many(&urls[50_000..])),
            200_000,
        );
    }
}

#[test]
fn one_percent_takes_at_most_twelve_and_a_half_bits_a_key() {
    for capacity in [20_000, 1_000_000] {
        assert!(
            fs::metadata(&make(BloomKind::Blocked, capacity, 0.01).path)
                .unwrap()
                .len()
                * 16
                <= capacity * 25 + 16 * 1024
        );
    }
}

#[test]
fn every_kind_takes_its_capacity_and_the_fixed_ones_stop_before_their_rate_doubles() {
    for (kind, capacity) in KINDS
        .into_iter()
        .flat_map(|kind| [1, 7, 20, 100, 5000].map(|capacity| (kind, capacity)))
    {
        let Made { filter, .. } = &make(kind, capacity, 0.01);
        filter.add_many(0..capacity).unwrap();
        assert_eq!(filter.info().unwrap().layers, 1);
        let outcome = filter.add_many(0..100_000);
        assert_eq!(outcome.is_ok(), kind == BloomKind::Blocked);
        assert!(capacity < 5000 || filter.info().unwrap().error_rate < 0.02);
    }
}

#[test]
fn an_id_is_its_own_text_and_no_other() {
    let Made { filter, .. } = &make(BloomKind::Blocked, 100, 1e-9);
    filter
        .add_many([0, -1, 7, i64::MIN])
        .and_then(|_| filter.add(u64::MAX - 1))
        .unwrap();
    assert_eq!(
        count(filter.contains_many([
            "0",
            "-1",
            "7",
            "-9223372036854775808",
            "18446744073709551614"
        ])),
        5
    );
    assert_eq!(
        count(filter.contains_many([
            "-0",
            "07",
            "+7",
            "7 ",
            "-2",
            "18446744073709551615",
            "9223372036854775808",
            "18446744073709551623",
            "",
            "-"
        ])),
        0
    );
}

#[test]
fn counters_never_lose_a_key_however_they_saturate() {
    let (Made { filter, .. }, mut random, mut counts) = (
        &make(BloomKind::Counting, 300, 0.05),
        Random(1),
        BTreeMap::new(),
    );
    for step in 0..30_000 {
        let key = random.below(300) as u64;
        let count = counts.entry(key).or_insert(0);
        if *count > 0 && random.below(10) < if step < 10_000 { 3 } else { 7 } {
            assert!(filter.remove(key).unwrap());
            *count -= 1;
        } else {
            filter.add(key).unwrap();
            *count += 1;
        }
    }
    assert!(
        counts
            .iter()
            .all(|(&key, &count)| count == 0 || filter.contains(key).unwrap())
    );

    let Made { filter, .. } = &make(BloomKind::Counting, 1000, 0.001);
    filter
        .add_many((0..1000).chain(0..500))
        .and_then(|_| filter.remove_many(0..1000))
        .unwrap();
    assert_eq!(count(filter.contains_many(0..1000)), 500);
}

#[test]
fn slices_give_what_the_whole_would() {
    for (kind, keys) in [
        (BloomKind::Blocked, 150_000),
        (BloomKind::Blocked, 900_000),
        (BloomKind::Counting, 200_000),
        (BloomKind::Guava, 200_000),
    ] {
        let (whole, sliced) = (make(kind, 200_000, 0.01), make(kind, 200_000, 0.01));
        let mut filter = Filter::open(&sliced.path, 0).unwrap();
        let (hasher, mut hashes) = (
            filter.hasher(options(kind, 0.01).funnel).unwrap(),
            Vec::new(),
        );
        (0..keys + 100_000).for_each(|key| hasher.push_id(key.into(), &mut hashes).unwrap());
        filter.agree(Default::default(), true).unwrap();
        let (added, mut present) = (
            &hashes[..keys as usize * hasher.words()],
            vec![false; keys as usize + 100_000],
        );
        filter
            .apply(Op::Add, added, &mut present[..keys as usize])
            .unwrap();
        filter.apply(Op::Test, &hashes, &mut present).unwrap();

        assert_eq!(
            sliced.filter.contains_many(0..keys + 100_000).unwrap(),
            present
        );
        assert!(
            present[..keys as usize]
                .iter()
                .all(|&is_present| is_present)
        );
        let info = sliced.filter.info().unwrap();
        assert!(info.error_rate < 0.0105 && info.layers <= 4, "{info:?}");
        whole.filter.add_many(0..keys).unwrap();
        assert!(
            keys > 200_000 || fs::read(&whole.path).unwrap() == fs::read(&sliced.path).unwrap(),
            "{kind}"
        );
    }
}

#[test]
fn writers_with_their_own_handles_lose_nothing_and_keep_the_rate() {
    for (kind, capacity) in [
        (BloomKind::Blocked, 2000),
        (BloomKind::Counting, 400_000),
        (BloomKind::Guava, 400_000),
    ] {
        let Made { path, filter, .. } = &make(kind, capacity, 0.03);
        std::thread::scope(|scope| {
            for (writer, batch) in (0..4u64).zip([1, 300, 5000, 100_000]) {
                scope.spawn(move || {
                    for keys in Vec::from_iter((writer..400_000).step_by(4)).chunks(20_000) {
                        let own = BloomFilter::open_with(path, options(kind, 0.0)).unwrap();
                        keys.chunks(batch)
                            .for_each(|keys| _ = own.add_many(keys).unwrap());
                    }
                });
            }
        });
        assert_eq!(count(filter.contains_many(0..400_000)), 400_000);
        check_rate(
            filter,
            count(filter.contains_many(400_000..500_000)),
            100_000,
        );
    }
}

#[test]
fn writers_in_the_same_few_blocks_undo_none_of_each_others_bits() {
    for _ in 0..20 {
        let Made { path, filter, .. } = &make(BloomKind::Blocked, 200_000, 0.01);
        // Hashes that start alike are in the first blocks.
        let hashes_of = |writer: u64| {
            Vec::from_iter((0..3000).map(|key| crate::generate::mix(writer << 32 | key) >> 4))
        };
        let apply = |op, writer| {
            let (mut own, mut present) = (Filter::open(path, 1 << 20).unwrap(), [false; 300]);
            hashes_of(writer).chunks(300).all(|some| {
                own.apply(op, some, &mut present).is_ok()
                    && (op == Op::Add || present == [true; 300])
            })
        };
        std::thread::scope(|scope| {
            (0..4).for_each(|writer| _ = scope.spawn(move || assert!(apply(Op::Add, writer))))
        });
        assert!((0..4).all(|writer| apply(Op::Test, writer)) && filter.info().is_ok());
    }
}

#[test]
fn a_merge_is_the_filter_of_all_the_keys_unless_they_are_too_many() {
    for kind in KINDS {
        let [one, other, all, more] =
            [0..6000, 4000..10_000, 0..6000, 20_000..30_000].map(|keys| {
                let made = make(kind, 10_000, 0.01);
                made.filter.add_many(keys).map(|_| made).unwrap()
            });
        let overlap = BloomFilter::overlap(&one.path, &other.path).unwrap();
        assert!(
            overlap.union.abs_diff(10_000) < 150 && overlap.intersection.abs_diff(2000) < 150,
            "{overlap:?}"
        );
        let merged = one.path.with_extension("merged");
        BloomFilter::merge(&merged, [&one.path, &other.path]).unwrap();
        all.filter.add_many(4000..10_000).unwrap();
        assert!(fs::read(&merged).unwrap() == fs::read(&all.path).unwrap());

        let refusal = |output: &PathBuf, other: &PathBuf| {
            BloomFilter::merge(output, [&one.path, other])
                .unwrap_err()
                .to_string()
        };
        assert!(refusal(&merged, &more.path).contains("would break"));
        assert!(refusal(&merged, &make(kind, 20_000, 0.01).path).contains("differs"));
        assert!(refusal(&one.path, &other.path).contains("is adding"));
        assert!(fs::read(&merged).unwrap() == fs::read(&all.path).unwrap());
    }
}

#[test]
fn small_merges_cannot_creep_past_the_rate() {
    let Made {
        _folder,
        path,
        filter,
    } = make(BloomKind::Blocked, 10_000, 0.01);
    filter.add_many(0..10_000).map(|_| drop(filter)).unwrap();
    let stale = BloomFilter::open(&path).unwrap();
    let merges = (1..100u64).take_while(|round| {
        let few = make(BloomKind::Blocked, 10_000, 0.01);
        few.filter
            .add_many(round * 10_000..round * 10_000 + 80)
            .and_then(|_| BloomFilter::merge(&path, [&path, &few.path]))
            .is_ok()
    });
    assert!((1..20).contains(&merges.count()));
    assert!(
        stale
            .contains(10_000)
            .unwrap_err()
            .to_string()
            .contains("replaced")
    );
}

#[test]
fn a_cut_file_or_a_damaged_header_is_refused() {
    for kind in KINDS {
        let Made { path, filter, .. } = &make(kind, 100, 0.01);
        filter
            .add_many(
                0..if kind == BloomKind::Blocked {
                    1000
                } else {
                    100
                },
            )
            .unwrap();
        let (sound, other) = (fs::read(path).unwrap(), path.with_extension("other"));
        let is_refused =
            |bytes: &[u8]| fs::write(&other, bytes).is_ok() && BloomFilter::open(&other).is_err();
        assert!(
            (0..sound.len())
                .step_by(7)
                .chain([sound.len() - 1])
                .all(|len| is_refused(&sound[..len]))
        );
        for at in if kind == BloomKind::Guava {
            2..6
        } else {
            0..1024
        } {
            let mut flipped = sound.clone();
            flipped[at] ^= 1 << (at % 8);
            assert!(is_refused(&flipped), "{kind}, byte {at}");
        }
    }
}

#[test]
fn a_failure_to_grow_forgets_nothing() {
    for call in 0.. {
        let Made { path, filter, .. } = &make(BloomKind::Blocked, 100, 0.01);
        filter.add_many(0..100).unwrap();
        let (faults, outcome) = (
            Faults::arm(call),
            filter.add_many(0..9000).and_then(|_| filter.flush()),
        );
        Faults::disarm();
        assert_eq!(outcome.is_err(), faults.has_struck());
        let again = BloomFilter::open(path).unwrap();
        assert_eq!(count(again.contains_many(0..100)), 100);
        assert_eq!(
            again
                .add_many(0..9000)
                .map(|_| count(again.contains_many(0..9000)))
                .unwrap(),
            9000
        );
        if outcome.is_ok() {
            return assert!(call > 2);
        }
    }
}

#[test]
fn an_add_that_cannot_grow_the_file_leaves_every_key_new() {
    for call in 0.. {
        let Made { path, filter, .. } = &make(BloomKind::Blocked, 1000, 1e-6);
        let (faults, outcome) = (Faults::arm(call), filter.add_many(0..50_000));
        Faults::disarm();
        if !faults.has_struck() {
            assert!(call >= 2 && count(outcome) == 50_000);
            break;
        }
        let present = count(BloomFilter::open(path).unwrap().contains_many(0..50_000));
        assert_eq!(
            present,
            if outcome.is_ok() { 50_000 } else { 0 },
            "call {call}"
        );
    }
}

#[test]
fn a_bad_key_late_in_a_call_changes_nothing() {
    // So many hashes do not fit in this cap's batch, and go through a file.
    let good = Vec::from_iter((0..100_000).map(|number| number.to_string().into_bytes()));
    let with_bad = || good.iter().map(Vec::as_slice).chain([&b"\xFF"[..]]);
    for kind in KINDS {
        let Made { path, .. } = &make(kind, 200_000, 1e-9);
        let options = BloomOptions {
            ignore_case: true,
            mem: Size::MIN_CAP,
            ..options(kind, 0.0)
        };
        let filter = BloomFilter::open_with(path, options).unwrap();
        assert!(
            filter
                .add_many(with_bad())
                .unwrap_err()
                .to_string()
                .contains("UTF-8")
        );
        assert_eq!(count(filter.add_many(&good)), 100_000);
        assert!(filter.remove_many(with_bad()).is_err());
        assert_eq!(count(filter.contains_many(&good)), 100_000);
    }
}

#[test]
fn a_filter_that_does_not_grow_takes_all_of_a_call_or_none() {
    for kind in [BloomKind::Counting, BloomKind::Guava] {
        for capacity in [1, 30, 2000, 150_000] {
            let Made { path, filter, .. } = &make(kind, capacity, 0.01);
            // Repeats take no room.
            filter
                .add_many((0..capacity * 3).map(|key| key % capacity))
                .unwrap();
            // Ever smaller calls, until not even one key fits.
            let (mut next, mut len) = (capacity, capacity + 50);
            while len > 0 {
                let before = fs::read(path).unwrap();
                if let Err(error) = filter.add_many(next..next + len) {
                    assert!(error.to_string().contains("too full"), "{error}");
                    assert!(
                        fs::read(path).unwrap() == before,
                        "{kind}, {capacity}, {len}"
                    );
                    len = len * 3 / 4;
                }
                next += capacity + 50;
            }
            assert!(capacity < 150_000 || filter.info().unwrap().error_rate < 0.02);
        }
    }
}

#[test]
fn the_keys_of_a_call_may_come_from_the_filter_itself() {
    for kind in KINDS {
        let Made { filter, .. } = &make(kind, 20_000, 1e-9);
        filter.add_many(0..5000).unwrap();
        let absent = (0..10_000).filter(|&key| !filter.contains(key).unwrap());
        assert_eq!(filter.add_many(absent).unwrap(), [true; 5000]);
    }
}

fn open_to_write(path: &Path) -> fs::File {
    fs::File::options().write(true).open(path).unwrap()
}

#[test]
fn an_open_filter_that_is_overwritten_or_cut_gives_no_false_negative() {
    type Change = fn(&Path, &Path);
    let copy: Change = |path, other| _ = fs::copy(other, path).unwrap();
    let empty: Change = |path, _| open_to_write(path).set_len(0).unwrap();
    let halve: Change = |path, _| {
        open_to_write(path)
            .set_len(fs::metadata(path).unwrap().len() / 2)
            .unwrap()
    };
    for (kind, capacity) in KINDS
        .into_iter()
        .flat_map(|kind| [(kind, 600), (kind, 100_000)])
    {
        for (change, other_capacity) in [
            (copy, capacity),
            (copy, 5),
            (copy, 900_000),
            (empty, 5),
            (halve, 5),
        ] {
            for call_len in [1, 100, 600] {
                let (made, other) = (make(kind, capacity, 0.01), make(kind, other_capacity, 0.01));
                other
                    .filter
                    .add("other")
                    .and_then(|_| made.filter.add_many(0..600))
                    .unwrap();
                change(&made.path, &other.path);
                let changed = fs::read(&made.path).unwrap();
                for keys in Vec::from_iter(0..600).chunks(call_len) {
                    match made.filter.contains_many(keys) {
                        Ok(answers) => assert!(!answers.contains(&false), "{kind}, {capacity}"),
                        Err(error) => assert!(error.to_string().contains("open it again")),
                    }
                }
                assert!(made.filter.flush().is_err() && made.filter.info().is_err());
                assert!(
                    made.filter.add("new").is_err() && fs::read(&made.path).unwrap() == changed
                );
            }
        }
    }
}

#[test]
fn a_filter_overwritten_without_truncation_is_noticed() {
    for (kind, capacity, other_capacity) in [
        (BloomKind::Blocked, 5000, 5000),
        (BloomKind::Blocked, 5_000_000, 5_000_000),
        (BloomKind::Blocked, 5000, 9000),
        (BloomKind::Counting, 5000, 9000),
        (BloomKind::Guava, 5000, 5000),
        (BloomKind::Guava, 5_000_000, 5_000_000),
        (BloomKind::Guava, 5000, 9000),
    ] {
        let (made, other) = (make(kind, capacity, 0.01), make(kind, other_capacity, 0.01));
        other
            .filter
            .add("other")
            .and_then(|_| made.filter.add_many(0..1000))
            .unwrap();
        open_to_write(&made.path)
            .write_all(&fs::read(&other.path).unwrap())
            .unwrap();
        let error = made.filter.contains_many(0..1000).map(drop).unwrap_err();
        assert!(error.to_string().contains("overwritten"), "{error}");
    }
}

#[test]
fn a_filter_whose_name_leads_elsewhere_is_noticed() {
    let changes: [fn(&Path, &Path) -> std::io::Result<()>; 4] = [
        |path, _| fs::remove_file(path),
        |path, other| fs::rename(other, path),
        |path, other| fs::rename(path, other),
        |path, other| fs::hard_link(path, path.with_extension("link")).and(fs::rename(other, path)),
    ];
    for change in changes {
        let [made, other] = [(); 2].map(|()| make(BloomKind::Blocked, 100, 0.01));
        made.filter.add(1).unwrap();
        change(&made.path, &other.path).unwrap();
        assert!(
            made.filter
                .flush()
                .unwrap_err()
                .to_string()
                .contains("replaced or deleted")
        );
        assert!(made.filter.contains(1).is_err());
    }
}

#[test]
fn truncation_in_the_middle_of_a_batch_is_an_error() {
    for kind in KINDS.repeat(4) {
        let Made { path, filter, .. } = &make(kind, 200_000, 0.01);
        filter.add_many(0..50_000).unwrap();
        let (asking, has_asked) = std::sync::mpsc::channel();
        std::thread::scope(|scope| {
            scope.spawn(move || has_asked.recv().map(|()| open_to_write(path).set_len(0)));
            while let Ok(answers) = filter.contains_many(0..50_000) {
                assert!(!answers.contains(&false));
                let _ = asking.send(());
            }
            drop(asking);
        });
    }
}
