//! Tests the set against a map, with two handles as two processes, and on damaged files.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use proptest::prelude::*;

use super::StoreLimits;
use super::access::StoreAccess;
use super::operation::{Action, Operation};
use super::probe::ProbeRequest;
use super::store::SeenStore;
use crate::testing::{Faults, Random, seeded};
use crate::{
    Claim, Error, FirstSeen, InputErrorKind, Key, Output, SeenInfo, SeenOptions, SeenSet, Size,
};

fn open(path: &Path) -> crate::Result<SeenSet> {
    SeenSet::open_with(
        path,
        SeenOptions {
            mem: Size::MIN_CAP,
            ..SeenOptions::default()
        },
    )
}

fn assert_refused(error: Error, expected: InputErrorKind, text: &str) {
    assert!(
        matches!(error, Error::Input { kind, .. } if kind == expected),
        "{error:?}"
    );
    assert!(error.to_string().contains(text), "{error}");
}

fn exported(set: &SeenSet) -> Vec<String> {
    let mut text = Vec::new();
    set.export(Output::writer(&mut text), b'\n').unwrap();
    String::from_utf8(text)
        .unwrap()
        .lines()
        .map(Into::into)
        .collect()
}

/// Texts with long shared starts, and IDs that are dense, sparse and at both ends of their range.
fn name(number: usize, holds_ids: bool) -> String {
    let scattered = crate::key::mix(number as u64);
    match (holds_ids, number % 4) {
        (true, 0) => (u64::MAX - number as u64 / 4).to_string(),
        (true, 1) => (i64::MIN + number as i64 / 4).to_string(),
        (true, 2) => (scattered as i64 >> 3).to_string(),
        (true, _) => (number as i64 - 5000).to_string(),
        _ if number == 7 => String::new(),
        _ if number % 500 == 3 => format!("{}{number}", "long ".repeat(number % 13 * 900 + 49)),
        (false, 0) => format!("https://example.org/{scattered:x}"),
        (false, _) => format!("{}{}", number / 4, "\0".repeat(number % 4)),
    }
}

fn key<'a>((name, content): &'a (String, Option<&'static str>), holds_ids: bool) -> Key<'a> {
    let key = match name.parse::<u64>() {
        _ if !holds_ids => Key::from(name),
        Ok(id) => id.into(),
        Err(_) => name.parse::<i64>().unwrap().into(),
    };
    content.map_or(key, |content| key.with_content(content.as_bytes()))
}

/// Keys, each with its content if it has one.
type KeyList = Vec<(String, Option<&'static str>)>;

struct OpenClaim {
    process: usize,
    claim: Claim,
    keys: KeyList,
}

proptest! {
    #![proptest_config(seeded(16))]

    #[test]
    fn any_calls_agree_with_a_map(seed: u64, holds_ids: bool, distinct_keys in prop::sample::select(&[300, 30_000][..])) {
        let folder = tempfile::tempdir().unwrap();
        let mut random = Random(seed);
        let mut sets = [0, 1].map(|_| open(folder.path()).unwrap());
        let mut model = BTreeMap::new();
        let mut claims = Vec::<OpenClaim>::new();
        for _ in 0..120 {
            let process = random.below(2);
            let max_keys = random.pick(&[1, 1, 40, 1500, 6000]);
            let given: KeyList = (0..1 + random.below(max_keys))
                .map(|_| (name(random.below(distinct_keys), holds_ids), random.pick(&[None, None, None, Some("a"), Some("b")])))
                .collect();
            let set = &sets[process];
            let keys = given.iter().map(|given| key(given, holds_ids));
            let claimed: BTreeSet<_> = claims.iter().flat_map(|open| &open.keys).map(|(name, _)| name).collect();
            let is_new = |(name, content): &(String, Option<_>)| {
                !claimed.contains(name) && model.get(name).is_none_or(|known| content.is_some() && known != content)
            };
            let mut seen = BTreeSet::new();
            let are_first: Vec<_> = given.iter().map(|(name, _)| seen.insert(name)).collect();
            let are_new: Vec<_> = given.iter().zip(&are_first).map(|(given, &is_first)| is_first && is_new(given)).collect();
            let new_keys: KeyList = given.iter().zip(&are_new).filter(|(_, is_new)| **is_new).map(|(given, _)| given.clone()).collect();
            match random.below(9) {
                0 => prop_assert_eq!(set.contains_many(keys).unwrap(), Vec::from_iter(given.iter().map(|given| !is_new(given)))),
                1 if given.iter().all(|(name, _)| !claimed.contains(name)) => {
                    let were_known: Vec<_> = given.iter().map(|(name, _)| model.remove(name).is_some()).collect();
                    prop_assert_eq!(set.forget_many(keys).unwrap(), were_known);
                }
                2 | 3 => {
                    let claim = set.claim_many(keys).unwrap();
                    prop_assert_eq!(claim.are_new(), are_new);
                    claims.push(OpenClaim { process, claim, keys: new_keys });
                }
                4 | 5 if !claims.is_empty() => {
                    let open = claims.swap_remove(random.below(claims.len()));
                    if random.below(3) > 0 {
                        open.claim.commit().unwrap();
                        model.extend(open.keys);
                    }
                }
                6 => {
                    claims.retain(|open| open.process != process);
                    sets[process] = open(folder.path()).unwrap();
                    prop_assert_eq!(sets[process].info().unwrap().keys, model.len() as u64);
                }
                _ => {
                    let added = if given.len() == 1 { vec![set.add(key(&given[0], holds_ids)).unwrap()] } else { set.add_many(keys).unwrap() };
                    prop_assert_eq!(added, are_new);
                    model.extend(new_keys);
                }
            }
        }
        sets[0].flush().unwrap();
        sets[0].verify().unwrap();
        prop_assert!(exported(&sets[1]).iter().collect::<BTreeSet<_>>() == model.keys().collect());
    }
}

#[test]
fn the_first_of_each_key_passes_before_and_after_memory_is_full() {
    let folder = tempfile::tempdir().unwrap();
    let mut filter = FirstSeen::new(Size::MIN_CAP, folder.path()).unwrap();
    let mut random = Random(1);
    let mut seen = BTreeSet::new();
    for round in 0..200 {
        let numbers =
            Vec::from_iter((0..random.pick(&[1, 5000, 12_000])).map(|_| random.below(600_000)));
        let keys = Vec::from_iter(numbers.iter().map(|&number| name(number, false)));
        let expected = Vec::from_iter(numbers.into_iter().map(|number| seen.insert(number)));
        assert_eq!(
            filter
                .are_first(keys.iter().map(|key| [key.as_bytes()]))
                .unwrap(),
            expected
        );
        assert!(round < 199 || filter.has_spilled());
    }
    assert_eq!(size_of_files(folder.path()).0, 0);
}

/// The number of files, and their bytes in all.
fn size_of_files(folder: &Path) -> (usize, u64) {
    let lens: Vec<_> = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().metadata().unwrap().len())
        .collect();
    (lens.len(), lens.iter().sum())
}

#[test]
fn a_store_keeps_few_files_and_gives_back_the_space_of_forgotten_keys() {
    let folder = tempfile::tempdir().unwrap();
    let set = open(folder.path()).unwrap();
    let names = Vec::from_iter((0..200_000).map(|number| name(4 * number, false)));
    for chunk in names.chunks(1000) {
        assert!(set.add_many(chunk).unwrap().iter().all(|&is_new| is_new));
    }
    set.flush().unwrap();
    let (files, full) = size_of_files(folder.path());
    assert!(
        files <= 10 && full < names.concat().len() as u64 / 2,
        "{files} files of {full} bytes"
    );
    assert!(
        set.contains_many(&names)
            .unwrap()
            .iter()
            .all(|&is_known| is_known)
    );

    set.forget_many(&names[10..]).unwrap();
    set.flush().unwrap();
    assert!(size_of_files(folder.path()).1 < 1000);
    assert_eq!(exported(&set).len(), 10);
}

#[test]
fn racing_threads_with_their_own_handles_win_each_key_once() {
    let folder = tempfile::tempdir().unwrap();
    let names = Vec::from_iter((0..40_000).map(|number| name(number, false)));
    let win = |batch: usize| {
        let set = open(folder.path()).unwrap();
        names
            .chunks(batch)
            .flat_map(|chunk| set.add_many(chunk).unwrap())
            .collect::<Vec<_>>()
    };
    let wins: Vec<_> = std::thread::scope(|scope| {
        [100, 3000, 3001, 5000, 9000]
            .map(|batch| scope.spawn(move || win(batch)))
            .map(|racer| racer.join().unwrap())
            .into()
    });
    assert!((0..names.len()).all(|index| wins.iter().filter(|wins| wins[index]).count() == 1));
    assert_eq!(open(folder.path()).unwrap().info().unwrap().keys, 40_000);
}

#[test]
fn a_claim_that_lost_every_key_outlasts_another_writers_merge() {
    let folder = tempfile::tempdir().unwrap();
    let progress = crate::Progress::default();
    let names = Vec::from_iter((0..80_000).map(|number| format!("{number:08}")));
    let other = open(folder.path()).unwrap();
    let limits = StoreLimits::new(1 << 26, 1, 0);
    let scheme = Some(Default::default());
    let mut store = SeenStore::open(
        folder.path(),
        StoreAccess::Write,
        scheme,
        limits,
        folder.path().into(),
    )
    .unwrap();
    let request = ProbeRequest {
        operation: Operation::new(Action::Claim, None),
        longest_key: 8,
        buffer_bytes: 1 << 20,
        take_tags: None,
    };
    let probed = store.probe(request, |probe| {
        crate::exec::run_here(&progress, |worker| {
            let mut writer = probe.writer(worker);
            for name in &names[..10_000] {
                writer.push(name.as_bytes(), 0, None)?;
            }
            writer.finish()
        })
    });
    other.add_many(&names[..10_000]).unwrap();
    let pending = store
        .apply_probed(probed.unwrap(), &progress, &mut |_| Ok(()))
        .unwrap();
    assert_eq!(pending.len(), 0);
    for chunk in names.chunks(10_000) {
        other.add_many(chunk).unwrap();
    }
    other.flush().unwrap();
    store.commit(&[pending]).unwrap();
    assert_eq!(other.info().unwrap().keys, 80_000);
}

#[test]
fn any_damage_is_reported_and_no_key_is_taken_for_new() {
    let folder = tempfile::tempdir().unwrap();
    let names = Vec::from_iter((0..3020).map(|number| name(number, false)));
    let set = open(folder.path()).unwrap();
    for chunk in [&names[..3000], &names[3000..3010], &names[3010..]] {
        set.add_many(chunk).unwrap();
    }
    drop(set);
    let check = || {
        let answers = open(folder.path()).and_then(|set| set.contains_many(&names));
        assert!(answers.iter().flatten().all(|&is_known| is_known));
        let error = open(folder.path())
            .and_then(|set| set.verify())
            .unwrap_err();
        if error.to_string().contains("format version") {
            assert_refused(error, InputErrorKind::Unsupported, "use a newer");
        } else {
            assert_refused(error, InputErrorKind::Damaged, "damaged");
        }
    };
    for path in Vec::from_iter(
        fs::read_dir(folder.path())
            .unwrap()
            .map(|entry| entry.unwrap().path()),
    ) {
        let valid = fs::read(&path).unwrap();
        for at in (0..valid.len()).step_by(1 + valid.len() / 600) {
            let mut flipped = valid.clone();
            flipped[at] ^= 1 << (at % 8);
            for bytes in [&flipped, &valid[..at]] {
                fs::write(&path, bytes).unwrap();
                check();
            }
        }
        fs::remove_file(&path).unwrap();
        check();
        fs::write(&path, valid).unwrap();
    }
    open(folder.path()).unwrap().verify().unwrap();
}

#[test]
fn a_store_of_a_later_version_is_refused_by_name() {
    let folder = tempfile::tempdir().unwrap();
    open(folder.path()).unwrap();
    let mut journal = fs::read(folder.path().join("journal")).unwrap();
    journal[12] = 2;
    fs::write(folder.path().join("journal"), journal).unwrap();
    let error = open(folder.path()).unwrap_err();
    assert_refused(error, InputErrorKind::Unsupported, "format version 2");
}

#[test]
fn a_set_follows_the_options_and_the_kind_that_its_folder_records() {
    let folder = tempfile::tempdir().unwrap();
    let with = |url, trim| {
        SeenSet::open_with(
            folder.path(),
            SeenOptions {
                url,
                trim,
                ..SeenOptions::default()
            },
        )
    };
    assert!(
        with(true, false)
            .unwrap()
            .add("HTTP://Example.org:80/a#top")
            .unwrap()
    );
    let set = with(false, false).unwrap();
    assert!(set.contains("http://example.org/a").unwrap());
    let error = set.add(5).unwrap_err();
    assert_refused(error, InputErrorKind::Mismatch, "it holds text");
    assert!(
        with(true, true)
            .unwrap_err()
            .to_string()
            .contains("its keys were made with `url`")
    );
}

/// Fails each write, sync and rename of `add` in turn.
fn after_any_failure_the_keys_are_new(
    count: usize,
    add: impl Fn(&SeenSet, &[String]) -> crate::Result<()>,
) {
    let names = Vec::from_iter((0..count).map(|number| format!("key {number}")));
    for call in 0.. {
        let folder = tempfile::tempdir().unwrap();
        let [set, other] = [0, 1].map(|_| open(folder.path()).unwrap());
        set.add(&names[0]).unwrap();
        let unrelated = set
            .claim_many((0..3000).map(|number| &names[number % count][1..]))
            .unwrap();
        let faults = Faults::arm(call);
        let result = add(&set, &names);
        Faults::disarm();
        for handle in [&set, &other] {
            let known = handle
                .contains_many(&names)
                .unwrap()
                .into_iter()
                .filter(|&known| known)
                .count();
            assert_eq!(known, if result.is_ok() { count } else { 1 }, "call {call}");
        }
        unrelated.commit().unwrap();
        assert!(other.contains(&names[1][1..]).unwrap());
        other.verify().unwrap();
        if !faults.has_failed_a_call() {
            assert!(result.is_ok() && call > 0);
            break;
        }
    }
}

#[test]
fn a_call_that_fails_adds_no_key() {
    for count in [5, 5000] {
        after_any_failure_the_keys_are_new(count, |set, names| set.add_many(names).map(drop));
        after_any_failure_the_keys_are_new(count, |set, names| set.claim_many(names)?.commit());
    }
    after_any_failure_the_keys_are_new(600, |set, names| {
        let mut claim = set.claim_many(&names[..100])?;
        for chunk in names.chunks(100) {
            claim.extend(chunk)?;
        }
        assert_eq!(
            claim.are_new().iter().filter(|&&is_new| is_new).count(),
            599
        );
        claim.commit()
    });
}

#[test]
fn a_claim_whose_release_fails_is_over_all_the_same() {
    let folder = tempfile::tempdir().unwrap();
    let set = open(folder.path()).unwrap();
    let claim = set.claim("a").unwrap();
    Faults::arm(0);
    assert!(claim.release().is_err());
    assert!(set.add("a").unwrap());
}

#[test]
fn the_keys_of_a_call_may_come_from_the_same_set() {
    let folder = tempfile::tempdir().unwrap();
    let set = open(folder.path()).unwrap();
    set.add(7).unwrap();
    let unknown = (0..3000).filter(|&id| !set.contains(id).unwrap());
    assert_eq!(set.add_many(unknown).unwrap(), [true; 2999]);
}

#[test]
fn info_is_written_as_indented_json() {
    let info = SeenInfo {
        keys: 2,
        bytes: 90,
        kind: "text",
        options: vec!["-i"],
    };
    let expected = r#"{
  "keys": 2,
  "bytes": 90,
  "kind": "text",
  "options": [
    "-i"
  ]
}
"#;
    assert_eq!(info.to_json(), expected);
}
