//! Sound files, damaged at random from a fixed seed. `EXTDEDUP_FUZZ` sets how often.

mod targets;

use std::fs;
use std::path::Path;

use extdedup::{BloomFilter, BloomKind, BloomOptions, Format, Input, Job, Output};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};

/// Where, how many bytes go, and what comes in their place.
type Damage = Vec<(Index, usize, Vec<u8>)>;

fn damage() -> impl Strategy<Value = Damage> {
    let pieces =
        "\"|\"\"|,|;|\t|\r\n|\n|\r|\\|\\u|d83d|{|}|[|]|:|%|%c3|/..|?|&|#|İ|\0|\u{feff}|-|.0|9";
    let piece = select(Vec::from_iter(
        pieces.split('|').map(|piece| piece.as_bytes().to_vec()),
    ));
    let replaced = prop_oneof![
        (0..3usize, piece),
        any::<u8>().prop_map(|byte| (1, vec![byte])),
        Just((4, vec![0xFF; 4])),
        Just((usize::MAX, Vec::new())),
    ];
    prop::collection::vec(
        (any::<Index>(), replaced).prop_map(|(at, (len, new))| (at, len, new)),
        1..4,
    )
}

fn damaged(mut bytes: Vec<u8>, damage: &Damage) -> Vec<u8> {
    for (at, len, new) in damage {
        let at = at.index(bytes.len() + 1);
        bytes.splice(
            at..at.saturating_add(*len).min(bytes.len()),
            new.iter().copied(),
        );
    }
    bytes
}

fn sample(format: Format) -> Vec<u8> {
    let object = r#"{"a": "É\u00e9\n", "b": [{"y": 1, "x": -2.5e3}, null], "c": true}"#;
    match format {
        Format::Lines => "1 HTTP://h:80/a/../%41?b=1&a=2#c\r\n\n2 É\n2 é ".into(),
        Format::Csv => "Title\na,b.0,c\r\n1,\"two\nlines, \"\"x\"\"\",É\n,,\n1,2,3".into(),
        Format::Tsv => "a\tb.0\n1\t\"\n1\t2\n".into(),
        Format::Jsonl => format!("{object}\n\n{object}\n[1]").into(),
        Format::Json => format!("[{object},\n{object}]").into(),
        Format::Decimal => "IDs\n\"007\"\n +18446744073709551615\r\n12345678901234567\n5.0".into(),
        Format::Ipv4 => "10.0.0.1\n255.255.255.255\r\n1.22.133.4".into(),
        _ => {
            let ids = [1, 2, 3, 4, 5, 9, 70_000, 70_002, u32::MAX]
                .map(u32::to_le_bytes)
                .concat();
            let mut bytes = Vec::new();
            let mut job = Job::new([Input::reader(&ids[..])], Output::writer(&mut bytes));
            (job.options.format, job.options.output_format) = (Some(Format::U32), Some(format));
            job.run().map(|_| bytes).unwrap()
        }
    }
}

fn config(share: u32) -> Config {
    let cases = std::env::var("EXTDEDUP_FUZZ").map_or(3000, |cases| cases.parse().unwrap()) / share;
    Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");

proptest! {
    #![proptest_config(config(1))]

    #[test]
    fn a_damaged_input_is_read_alike_both_ways_or_refused(
        format in 0..targets::FORMATS.len(),
        flags: u8,
        damage in damage(),
    ) {
        let input = damaged(sample(targets::FORMATS[format]), &damage);
        targets::input(&[&[format as u8, flags], &input[..]].concat());
    }
}

proptest! {
    #![proptest_config(config(20))]

    #[test]
    fn a_damaged_segment_is_refused_or_gives_every_key(
        name in select(&["ids", "text"][..]),
        damage in damage(),
    ) {
        let (sound, folder) = (Path::new(FIXTURES).join("seen-1").join(name), tempfile::tempdir()?);
        let copy = |change: &dyn Fn(Vec<u8>) -> Vec<u8>| {
            for file in fs::read_dir(&sound).unwrap().map(Result::unwrap) {
                let bytes = fs::read(file.path()).unwrap();
                let bytes = if file.file_name() == "journal" { bytes } else { change(bytes) };
                fs::write(folder.path().join(file.file_name()), bytes).unwrap();
            }
            targets::store(folder.path())
        };
        let keys = copy(&|bytes| bytes).unwrap();
        prop_assert!(copy(&|bytes| damaged(bytes, &damage)).is_none_or(|found| found == keys));
    }

    #[test]
    fn a_damaged_filter_is_refused_or_works(
        kind in select(&[BloomKind::Blocked, BloomKind::Counting, BloomKind::Guava][..]),
        damage in damage(),
    ) {
        let (folder, mut options) = (tempfile::tempdir()?, BloomOptions::default());
        let path = folder.path().join("filter");
        options.kind = kind;
        BloomFilter::create(&path, 20, options)?;
        targets::filter(&path, &damaged(fs::read(&path)?, &damage));
    }
}
