//! An open filter whose file is overwritten, truncated, replaced or deleted.

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use super::{KINDS, TempFilter, assert_fails_with, open_to_write};
use crate::{BloomKind, Error, InputErrorKind};

/// Changes the file at the first path, perhaps with another filter's file at the second.
type FileChange = fn(&Path, &Path) -> io::Result<()>;

#[test]
fn an_open_filter_that_is_overwritten_or_truncated_gives_no_false_negative() {
    let copy: FileChange = |path, other| fs::copy(other, path).map(drop);
    let empty: FileChange = |path, _| open_to_write(path).set_len(0);
    let halve: FileChange = |path, _| open_to_write(path).set_len(path.metadata()?.len() / 2);
    for kind in KINDS {
        for capacity in [600, 100_000] {
            for (change, other_capacity) in [
                (copy, capacity),
                (copy, 5),
                (copy, 900_000),
                (empty, 5),
                (halve, 5),
            ] {
                for call_len in [1, 100, 600] {
                    let temp = TempFilter::new(kind, capacity, 0.01);
                    let other = TempFilter::new(kind, other_capacity, 0.01);
                    other.filter.add("other").unwrap();
                    temp.filter.add_many(0..600).unwrap();
                    change(&temp.path, &other.path).unwrap();
                    check_change_is_noticed(&temp, &Vec::from_iter(0..600), call_len);
                }
            }
        }
    }
}

fn check_change_is_noticed(temp: &TempFilter, added: &[u64], call_len: usize) {
    let changed_bytes = temp.bytes();
    for keys in added.chunks(call_len) {
        match temp.filter.contains_many(keys) {
            Ok(answers) => assert!(!answers.contains(&false)),
            Err(Error::Input { kind, problem, .. }) => {
                assert_eq!(kind, InputErrorKind::Changed);
                assert!(problem.contains("open it again"));
            }
            Err(error) => panic!("{error}"),
        }
    }
    assert!(temp.filter.flush().is_err());
    assert!(temp.filter.info().is_err());
    assert!(temp.filter.add("new").is_err());
    assert!(temp.bytes() == changed_bytes);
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
        let temp = TempFilter::new(kind, capacity, 0.01);
        let other = TempFilter::new(kind, other_capacity, 0.01);
        other.filter.add("other").unwrap();
        temp.filter.add_many(0..1000).unwrap();
        open_to_write(&temp.path).write_all(&other.bytes()).unwrap();
        assert_fails_with(temp.filter.contains_many(0..1000), "overwritten");
    }
}

#[test]
fn a_filter_whose_name_leads_elsewhere_is_noticed() {
    let changes: [FileChange; 4] = [
        |path, _| fs::remove_file(path),
        |path, other| fs::rename(other, path),
        |path, other| fs::rename(path, other),
        |path, other| {
            fs::hard_link(path, path.with_extension("link"))?;
            fs::rename(other, path)
        },
    ];
    for change in changes {
        let temp = TempFilter::new(BloomKind::Blocked, 100, 0.01);
        let other = TempFilter::new(BloomKind::Blocked, 100, 0.01);
        temp.filter.add(1).unwrap();
        change(&temp.path, &other.path).unwrap();
        assert_fails_with(temp.filter.flush(), "replaced or deleted");
        assert!(temp.filter.contains(1).is_err());
    }
}
