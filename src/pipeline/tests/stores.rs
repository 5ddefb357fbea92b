//! Runs with a store, where each I/O call in turn fails or is hit by a power cut.

use std::collections::BTreeSet;
use std::fs;
use std::ops::Range;
use std::path::PathBuf;

use crate::testing::{DiskImage, Faults};
use crate::{Error, Format, Input, Job, Output, Recall, Result, SeenOptions, SeenSet, Size};

struct StoreCase {
    format: Format,
    /// The keys of each earlier run.
    earlier: &'static [Range<u64>],
    /// The keys of the run under test.
    keys: Range<u64>,
}

/// Few keys, and enough to start a merge.
const CASES: [StoreCase; 4] = [
    StoreCase {
        format: Format::Lines,
        earlier: &[],
        keys: 0..5,
    },
    StoreCase {
        format: Format::Lines,
        earlier: &[0..5, 5..9],
        keys: 7..20,
    },
    StoreCase {
        format: Format::Lines,
        earlier: &[0..2500, 2500..5000, 5000..5005],
        keys: 4000..8000,
    },
    StoreCase {
        format: Format::Decimal,
        earlier: &[0..2500, 2500..5000, 5000..5005],
        keys: 4000..8000,
    },
];

/// A folder for a store, and one for the output file `batch`.
struct StoreFixture {
    _root: tempfile::TempDir,
    store: PathBuf,
    outputs: PathBuf,
    format: Format,
}

fn numbers(text: &[u8]) -> BTreeSet<u64> {
    let lines = str::from_utf8(text).unwrap().lines();
    lines.map(|line| line.parse().unwrap()).collect()
}

impl StoreFixture {
    fn new(format: Format, earlier: &[Range<u64>]) -> Self {
        Faults::disarm();
        let root = tempfile::tempdir().unwrap();
        let fixture = Self {
            store: root.path().join("store"),
            outputs: root.path().join("outputs"),
            _root: root,
            format,
        };
        fs::create_dir(&fixture.store).unwrap();
        fs::create_dir(&fixture.outputs).unwrap();
        for keys in earlier {
            fixture.run(keys, Output::Discard, Recall::Add).unwrap();
        }
        fixture
    }

    fn from_image(format: Format, image: &DiskImage) -> Self {
        let fixture = Self::new(format, &[]);
        for (folder, files) in [&fixture.store, &fixture.outputs].into_iter().zip(image) {
            for (name, bytes) in files {
                fs::write(folder.join(name), bytes).unwrap();
            }
        }
        fixture
    }

    fn run(&self, keys: &Range<u64>, output: Output, recall: Recall) -> Result<()> {
        let text: String = keys.clone().map(|key| format!("{key}\n")).collect();
        let mut job = Job::new([Input::reader(text.as_bytes())], output);
        job.seen = Some(self.store.clone());
        job.options.format = Some(self.format);
        job.options.recall = recall;
        job.options.mem = Size::MIN_CAP;
        job.run()?;
        Ok(())
    }

    fn run_to_file(&self, keys: &Range<u64>) -> Result<()> {
        self.run(keys, self.outputs.join("batch").into(), Recall::New)
    }

    /// Returns the disk images that a power cut could leave during `work`, and those after it.
    fn power_cuts(&self, work: impl FnOnce()) -> (Vec<DiskImage>, Vec<DiskImage>) {
        let disk = Faults::record_power_cuts(&[&self.store, &self.outputs]);
        work();
        let mut disk = disk.lock();
        let during = std::mem::take(&mut disk.images);
        disk.cut_power();
        (during, std::mem::take(&mut disk.images))
    }

    /// Checks that the store is valid, has all earlier keys, and has no other key that is missing
    /// from the output. Returns whether it has all keys of the run under test.
    fn check(&self, case: &StoreCase) -> bool {
        Faults::disarm();
        let options = SeenOptions {
            mem: Size::MIN_CAP,
            ..SeenOptions::default()
        };
        let set = SeenSet::open_with(&self.store, options).unwrap();
        set.verify().unwrap();
        let mut exported = Vec::new();
        set.export(Output::writer(&mut exported), b'\n').unwrap();
        let stored = numbers(&exported);
        let known = BTreeSet::from_iter(case.earlier.iter().cloned().flatten());
        let written = numbers(&fs::read(self.outputs.join("batch")).unwrap_or_default());
        assert!(stored.is_superset(&known) && stored.is_subset(&(&known | &written)));

        let mut rerun = Vec::new();
        self.run(&case.keys, Output::writer(&mut rerun), Recall::New)
            .unwrap();
        assert_eq!(numbers(&rerun), &case.keys.clone().collect() - &stored);
        rerun.is_empty()
    }

    fn segment_count(&self) -> usize {
        let paths = fs::read_dir(&self.store)
            .unwrap()
            .map(|entry| entry.unwrap().path());
        paths
            .filter(|path| path.extension() == Some("segment".as_ref()))
            .count()
    }
}

#[test]
fn a_failure_of_any_write_or_sync_loses_no_record() {
    for case in CASES {
        for call in 0.. {
            let fixture = StoreFixture::new(case.format, case.earlier);
            let faults = Faults::arm(call);
            let outcome = fixture.run_to_file(&case.keys);
            let has_failed_a_call = faults.has_failed_a_call();
            let segments = fixture.segment_count();
            assert_eq!(
                fixture.outputs.join("batch").exists(),
                matches!(outcome, Ok(()) | Err(Error::NotRemembered(_)))
            );
            assert!(fixture.check(&case) || outcome.is_err());
            if !has_failed_a_call {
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
    for case in CASES {
        let fixture = StoreFixture::new(case.format, case.earlier);
        let (during, after) = fixture.power_cuts(|| fixture.run_to_file(&case.keys).unwrap());
        assert!(during.len() > 4);
        for image in &during {
            StoreFixture::from_image(case.format, image).check(&case);
        }
        for image in &after {
            assert!(StoreFixture::from_image(case.format, image).check(&case));
        }
    }
}

#[test]
fn a_power_cut_at_any_call_never_lists_an_unwritten_record() {
    for count in [5, 5000] {
        let fixture = StoreFixture::new(Format::Lines, &[]);
        let text: String = (0..count).map(|key| format!("{key}\n")).collect();
        let mut job = Job::new(
            [Input::reader(text.as_bytes())],
            fixture.outputs.join("batch"),
        );
        job.append_to = Some(fixture.store.join("list"));
        fs::write(fixture.store.join("list"), "").unwrap();
        let (during, after) = fixture.power_cuts(|| drop(job.run().unwrap()));
        let has_output = |image: &DiskImage| {
            image[1]
                .get("batch")
                .is_some_and(|batch| batch == text.as_bytes())
        };
        assert!(during.len() > 2);
        for image in &during {
            assert!(image[0]["list"].is_empty() || has_output(image));
        }
        for image in &after {
            assert!(image[0]["list"] == text.as_bytes() && has_output(image));
        }
    }
}
