//! Valid files, mutated at random from a fixed seed. `EXTDEDUP_FUZZ` sets the number of cases.
//!
//! Refusing a file is always safe, so each test also checks that the unmutated file is accepted,
//! and that a share of the mutated ones are.

mod targets;

use std::cell::Cell;
use std::fs;
use std::path::Path;

use extdedup::{BloomFilter, BloomKind, BloomOptions, Format, Input, Job, Key, Output};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");

/// Replaces some bytes of a file.
#[derive(Clone, Debug)]
struct Edit {
    start: Index,
    removed_len: usize,
    inserted: Vec<u8>,
}

fn edits() -> impl Strategy<Value = Vec<Edit>> {
    let tokens =
        "\"|\"\"|,|;|\t|\r\n|\n|\r|\\|\\u|d83d|{|}|[|]|:|%|%c3|/..|?|&|#|İ|\0|\u{feff}|-|.0|9";
    let token = select(Vec::from_iter(tokens.split('|').map(Vec::from)));
    let replacement = prop_oneof![
        (0..3usize, token),
        any::<u8>().prop_map(|byte| (1, vec![byte])),
        Just((4, vec![0xFF; 4])),
        Just((usize::MAX, Vec::new())),
    ];
    let edit = (any::<Index>(), replacement).prop_map(|(start, (removed_len, inserted))| Edit {
        start,
        removed_len,
        inserted,
    });
    (prop::collection::vec(edit, 1..4), any::<bool>()).prop_map(|(mut edits, keeps_len)| {
        // A binary file of another length is mostly refused before its contents are read.
        if keeps_len {
            for edit in &mut edits {
                edit.removed_len = edit.inserted.len();
            }
        }
        edits
    })
}

fn mutated(bytes: &[u8], edits: &[Edit]) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    for edit in edits {
        let start = edit.start.index(bytes.len() + 1);
        let end = start.saturating_add(edit.removed_len).min(bytes.len());
        bytes.splice(start..end, edit.inserted.iter().copied());
    }
    bytes
}

/// Runs `target` on one in `divisor` of all cases. Returns the percentage that it accepts.
fn percent_accepted<S: Strategy>(divisor: u32, cases: S, target: impl Fn(S::Value) -> bool) -> u32 {
    let total = std::env::var("EXTDEDUP_FUZZ").map_or(3000, |cases| cases.parse().unwrap());
    // With fewer cases, the percentage would be a matter of chance.
    let count = (total / divisor).max(150);
    let mut runner = TestRunner::new(Config {
        cases: count,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    });
    let accepted = Cell::new(0);
    let outcome = runner.run(&cases, |case| {
        accepted.set(accepted.get() + u32::from(target(case)));
        Ok(())
    });
    outcome.unwrap();

    accepted.get() * 100 / count
}

/// A valid input, and the counts that it gives with the default options.
struct SeedInput {
    bytes: Vec<u8>,
    read: u64,
    written: u64,
}

fn seed_input(format: Format) -> SeedInput {
    let seed = |text: &str, read, written| SeedInput {
        bytes: text.into(),
        read,
        written,
    };
    let object = r#"{"a": "É\u00e9\n", "b": [{"y": 1, "x": -2.5e3}, null], "c": true}"#;
    match format {
        Format::Lines => seed("1 HTTP://h:80/a/../%41?b=1&a=2#c\r\n\n2 É\n2 é ", 4, 4),
        Format::Csv => seed(
            "Title\na,b.0,c\r\n1,\"two\nlines, \"\"x\"\"\",É\n,,\n1,2,3",
            2,
            2,
        ),
        Format::Tsv => seed("a\tb.0\n1\t\"\n1\t2\n", 2, 2),
        Format::Jsonl => seed(&format!("{object}\n\n{object}\n[1]"), 3, 2),
        Format::Json => seed(&format!("[{object},\n{object}]"), 2, 1),
        Format::Decimal => seed(
            "IDs\n\"007\"\n +18446744073709551615\r\n12345678901234567\n5.0",
            4,
            4,
        ),
        Format::Ipv4 => seed("10.0.0.1\n255.255.255.255\r\n1.22.133.4", 3, 3),
        _ => {
            let ids = [1, 2, 3, 4, 5, 9, 70_000, 70_002, u32::MAX];
            let raw = ids.map(u32::to_le_bytes).concat();
            let mut bytes = Vec::new();
            let mut job = Job::new([Input::reader(&raw[..])], Output::writer(&mut bytes));
            job.options.format = Some(Format::U32);
            job.options.output_format = Some(format);
            job.run().unwrap();
            SeedInput {
                bytes,
                read: ids.len() as u64,
                written: ids.len() as u64,
            }
        }
    }
}

#[test]
fn a_mutated_input_is_read_alike_both_ways_or_refused() {
    for (number, format) in (0..).zip(targets::FORMATS) {
        let run = |flags: u8, input: &[u8]| targets::input(&[&[number, flags], input].concat());
        let seed = seed_input(format);
        let report = run(0, &seed.bytes).unwrap_or_else(|| panic!("{format:?} is refused"));
        assert_eq!(
            (report.read, report.written),
            (seed.read, seed.written),
            "{format:?}"
        );

        let percent = percent_accepted(10, (any::<u8>(), edits()), |(flags, edits)| {
            run(flags, &mutated(&seed.bytes, &edits)).is_some_and(|report| report.written > 0)
        });
        // These are about half of the measured shares. Few edits leave a bitmap or an array valid.
        let min_percent = match format {
            Format::Roaring | Format::Roaring64 => 5,
            Format::Json => 10,
            _ => 25,
        };
        assert!(percent >= min_percent, "{format:?}: {percent}% accepted");
    }
}

#[test]
fn a_mutated_segment_is_refused_or_gives_every_key() {
    for (name, key_count, known_key) in [
        ("ids", 6000, Key::from(343u64)),
        ("text", 3009, Key::from("page 7")),
    ] {
        let fixture = Path::new(FIXTURES).join("seen-1").join(name);
        let read = |edits: &[Edit]| {
            let folder = tempfile::tempdir().unwrap();
            for file in fs::read_dir(&fixture).unwrap().map(Result::unwrap) {
                let mut bytes = fs::read(file.path()).unwrap();
                if file.file_name() != "journal" {
                    bytes = mutated(&bytes, edits);
                }
                fs::write(folder.path().join(file.file_name()), bytes).unwrap();
            }
            targets::store(folder.path(), known_key)
        };
        let original = read(&[]);
        assert_eq!(original.has_key, Some(true));
        let keys = original.keys.expect("the fixture is valid");
        assert_eq!(str::from_utf8(&keys).unwrap().lines().count(), key_count);

        // An export checks every block's checksum, but a look-up reads only a few blocks.
        let percent = percent_accepted(20, edits(), |edits| {
            let answers = read(&edits);
            assert!(answers.keys.is_none_or(|exported| exported == keys));
            assert_ne!(answers.has_key, Some(false));
            answers.has_key.is_some()
        });
        assert!(percent >= 3, "{name}: {percent}% answered");
    }
}

#[test]
fn a_mutated_filter_is_refused_or_works() {
    for kind in [BloomKind::Blocked, BloomKind::Counting, BloomKind::Guava] {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("filter");
        let mut options = BloomOptions::default();
        options.kind = kind;
        BloomFilter::create(&path, 20, options).unwrap();
        let seed = fs::read(&path).unwrap();
        assert!(targets::filter(&path, &seed), "{kind:?} is refused");

        let percent = percent_accepted(20, edits(), |edits| {
            targets::filter(&path, &mutated(&seed, &edits))
        });
        assert!(percent >= 3, "{kind:?}: {percent}% accepted");
    }
}
