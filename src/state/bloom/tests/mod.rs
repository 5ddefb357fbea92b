//! Tests of filters in files, and their helpers.

mod accuracy;
mod changed_files;
mod concurrency;
mod failures;
mod merging;

use std::fs::File;
use std::path::{Path, PathBuf};

use crate::{BloomFilter, BloomKind, BloomOptions, Funnel, Result};

const KINDS: [BloomKind; 3] = [BloomKind::Blocked, BloomKind::Counting, BloomKind::Guava];

/// A new filter in a temporary folder.
struct TempFilter {
    _folder: tempfile::TempDir,
    path: PathBuf,
    filter: BloomFilter,
}

impl TempFilter {
    fn new(kind: BloomKind, capacity: u64, error_rate: f64) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("filter");
        Self {
            filter: BloomFilter::create(&path, capacity, options(kind, error_rate)).unwrap(),
            _folder: folder,
            path,
        }
    }

    fn bytes(&self) -> Vec<u8> {
        std::fs::read(&self.path).unwrap()
    }
}

fn options(kind: BloomKind, error_rate: f64) -> BloomOptions {
    BloomOptions {
        kind,
        error_rate,
        funnel: (kind == BloomKind::Guava).then_some(Funnel::Utf8),
        ..BloomOptions::default()
    }
}

#[track_caller]
fn count_true(answers: Result<Vec<bool>>) -> u64 {
    answers.unwrap().into_iter().map(u64::from).sum()
}

#[track_caller]
fn assert_fails_with<T>(outcome: Result<T>, text: &str) {
    let error = outcome.err().expect("it should have failed");
    assert!(error.to_string().contains(text), "{error}");
}

/// Checks that `passed` of `tested` absent keys agrees with the error rate that `info` reports, and
/// that this rate is within the promised one.
#[track_caller]
fn check_error_rate(filter: &BloomFilter, passed: u64, tested: u64) {
    let info = filter.info().unwrap();
    let expected = info.error_rate * tested as f64;
    assert!(
        (passed as f64 - expected).abs() <= 4.0 * expected.sqrt() + 2.0,
        "{passed} of {tested}: {info:?}"
    );
    assert!(info.error_rate <= info.promised_error_rate, "{info:?}");
}

fn open_to_write(path: &Path) -> File {
    File::options().write(true).open(path).unwrap()
}
