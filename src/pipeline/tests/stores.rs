//! Runs with a store that fail at each call in turn, or lose their power there.

use std::collections::BTreeSet;
use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use crate::testing::{Faults, Image};
use crate::{Error, Format, Input, Job, Output, Recall, Result, SeenOptions, SeenSet, Size};

/// The keys of earlier runs, and of the run to be tested.
type Case = (Format, &'static [Range<u64>], Range<u64>);

/// Few keys, and enough to set off a merge.
const CASES: [Case; 4] = [
    (Format::Lines, &[], 0..5),
    (Format::Lines, &[0..5, 5..9], 7..20),
    (
        Format::Lines,
        &[0..2500, 2500..5000, 5000..5005],
        4000..8000,
    ),
    (
        Format::Decimal,
        &[0..2500, 2500..5000, 5000..5005],
        4000..8000,
    ),
];

struct Site {
    _folder: tempfile::TempDir,
    store: PathBuf,
    outputs: PathBuf,
    format: Format,
}

fn numbers(text: &[u8]) -> BTreeSet<u64> {
    str::from_utf8(text)
        .unwrap()
        .lines()
        .map(|line| line.parse().unwrap())
        .collect()
}

impl Site {
    fn new(format: Format, earlier: &[Range<u64>]) -> Self {
        Faults::disarm();
        let folder = tempfile::tempdir().unwrap();
        let [store, outputs] = ["store", "outputs"].map(|name| folder.path().join(name));
        fs::create_dir(&store)
            .and_then(|()| fs::create_dir(&outputs))
            .unwrap();
        let site = Self {
            _folder: folder,
            store,
            outputs,
            format,
        };
        earlier
            .iter()
            .for_each(|keys| site.run(keys, Output::Discard, Recall::Add).unwrap());
        site
    }

    fn run(&self, keys: &Range<u64>, output: Output, recall: Recall) -> Result<()> {
        let text: String = keys.clone().map(|key| format!("{key}\n")).collect();
        let mut job = Job::new([Input::reader(text.as_bytes())], output);
        job.seen = Some(self.store.clone());
        (job.options.format, job.options.recall, job.options.mem) =
            (Some(self.format), recall, Size::MIN_CAP);
        job.run().map(drop)
    }

    fn run_to_file(&self, keys: &Range<u64>) -> Result<()> {
        self.run(keys, self.outputs.join("batch").into(), Recall::New)
    }

    /// Checks that the store is sound, has all earlier keys, and has no other that was not written.
    /// Returns whether it has all of `keys`.
    fn check(&self, earlier: &[Range<u64>], keys: &Range<u64>) -> bool {
        Faults::disarm();
        let (known, mut text) = (
            BTreeSet::from_iter(earlier.iter().cloned().flatten()),
            Vec::new(),
        );
        let set = SeenSet::open_with(
            &self.store,
            SeenOptions {
                mem: Size::MIN_CAP,
                ..SeenOptions::default()
            },
        )
        .unwrap();
        set.verify()
            .and_then(|()| set.export(Output::writer(&mut text), b'\n'))
            .unwrap();
        let (stored, written) = (
            numbers(&text),
            numbers(&fs::read(self.outputs.join("batch")).unwrap_or_default()),
        );
        assert!(stored.is_superset(&known) && stored.is_subset(&(&known | &written)));

        let mut again = Vec::new();
        self.run(keys, Output::writer(&mut again), Recall::New)
            .unwrap();
        assert_eq!(numbers(&again), &keys.clone().collect() - &stored);
        again.is_empty()
    }
}

fn segments(store: &Path) -> usize {
    fs::read_dir(store)
        .unwrap()
        .filter(|entry| {
            entry
                .as_ref()
                .unwrap()
                .path()
                .extension()
                .is_some_and(|extension| extension == "segment")
        })
        .count()
}

#[test]
fn a_failure_of_any_write_or_sync_loses_no_record() {
    for (format, earlier, keys) in CASES {
        for call in 0.. {
            let site = Site::new(format, earlier);
            let (faults, outcome) = (Faults::arm(call), site.run_to_file(&keys));
            let (has_struck, segments) = (faults.has_struck(), segments(&site.store));
            let has_output = site.outputs.join("batch").exists();
            assert_eq!(
                has_output,
                matches!(outcome, Ok(()) | Err(Error::NotRemembered(_)))
            );
            assert!(site.check(earlier, &keys) || outcome.is_err());
            if !has_struck {
                assert!(
                    outcome.is_ok() && call > 5 && segments <= 1,
                    "{call} calls, {segments} segments"
                );
                break;
            }
        }
    }
}

#[test]
fn a_power_cut_at_any_call_never_makes_an_unwritten_key_seen() {
    for (format, earlier, keys) in CASES {
        let site = Site::new(format, earlier);
        let disk = Faults::watch(&[&site.store, &site.outputs]);
        site.run_to_file(&keys).unwrap();
        let during = std::mem::take(&mut disk.lock().images);
        disk.lock().cut_power();
        let after = std::mem::take(&mut disk.lock().images);
        assert!(during.len() > 4);
        for (image, is_after) in during
            .iter()
            .map(|image| (image, false))
            .chain(after.iter().map(|image| (image, true)))
        {
            let found = Site::new(format, &[]);
            for (folder, files) in [&found.store, &found.outputs].into_iter().zip(image) {
                files
                    .iter()
                    .for_each(|(name, bytes)| fs::write(folder.join(name), bytes).unwrap());
            }
            assert!(found.check(earlier, &keys) || !is_after);
        }
    }
}

#[test]
fn a_power_cut_at_any_call_never_lists_an_unwritten_record() {
    for count in [5, 5000] {
        let site = Site::new(Format::Lines, &[]);
        let text: String = (0..count).map(|key| format!("{key}\n")).collect();
        let mut job = Job::new([Input::reader(text.as_bytes())], site.outputs.join("batch"));
        job.append_to = Some(site.store.join("list"));
        fs::write(site.store.join("list"), "").unwrap();
        let disk = Faults::watch(&[&site.store, &site.outputs]);
        job.run().unwrap();
        let during = std::mem::take(&mut disk.lock().images);
        disk.lock().cut_power();
        let is_written = |image: &Image| {
            image[1]
                .get("batch")
                .is_some_and(|batch| batch == text.as_bytes())
        };
        assert!(
            during.len() > 2
                && during
                    .iter()
                    .all(|image| image[0]["list"].is_empty() || is_written(image))
        );
        assert!(
            disk.lock()
                .images
                .iter()
                .all(|image| is_written(image) && image[0]["list"] == text.as_bytes())
        );
    }
}
