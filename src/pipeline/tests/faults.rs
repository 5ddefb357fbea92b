//! A failure at each spill and output call in turn, and other things that go wrong mid-run.

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use super::tiny_plan::{TinyPlan, file};
use crate::testing::{Faults, Random};
use crate::{Error, Format, Job, Keep, Order, Output, Progress};

const PLAN: TinyPlan = TinyPlan {
    threads: 2,
    fan_out: 4,
    chunk_len: 2000,
    queue_blocks: 2,
    is_piped: false,
};

fn numbers(count: usize, limit: usize) -> Vec<u8> {
    let mut random = Random(7);
    (0..count)
        .flat_map(|_| format!("{}\n", random.below(limit)).into_bytes())
        .collect()
}

fn names_in(folder: &Path) -> Vec<String> {
    let mut names: Vec<_> = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect();
    names.sort();
    names
}

#[test]
fn a_failure_of_any_call_leaves_the_old_output_and_nothing_else() {
    let cases = [
        (Format::Decimal, Order::Sorted, numbers(9000, 1 << 14)),
        (Format::Decimal, Order::Sorted, numbers(2000, 1 << 62)),
        (Format::Lines, Order::Input, numbers(1500, 1 << 12)),
        (Format::Lines, Order::Sorted, numbers(1000, 1 << 12)),
    ];
    for (format, order, bytes) in cases {
        let folder = tempfile::tempdir().unwrap();
        let output = folder.path().join("output");
        fs::write(&output, "old").unwrap();
        for call in 0.. {
            let plan = TinyPlan {
                is_piped: true,
                ..PLAN
            };
            let mut job = Job::new([plan.input(folder.path(), "input", &bytes)], &output);
            job.options.format = Some(format);
            job.options.order = Some(order);
            job.options.temp_dir = Some(folder.path().into());
            let faults = Faults::arm(call);
            let outcome = plan.run(job);
            assert_eq!(names_in(folder.path()), ["output"]);
            if !faults.has_failed_a_call() {
                assert!(outcome.unwrap().spill_bytes > 0 && call > 30);
                break;
            }
            let (Err(Error::Spill { source, .. }) | Err(Error::Io { source, .. })) = outcome else {
                panic!("call {call} gave {outcome:?}")
            };
            assert_eq!(source.kind(), io::ErrorKind::StorageFull);
            assert_eq!(fs::read(&output).unwrap(), b"old");
        }
    }
}

/// A writer that discards its bytes, and calls a function for each write.
struct OnWrite<F>(F);

impl<F: FnMut()> Write for OnWrite<F> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0();
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[test]
fn a_file_that_changes_before_the_second_pass_is_an_error_but_one_that_grows_is_not() {
    let folder = tempfile::tempdir().unwrap();
    let bytes = numbers(20_000, 100);
    let run = |new_bytes: &[u8]| {
        let input = file(folder.path(), "input", &bytes);
        let overwrite_input =
            OnWrite(|| fs::write(folder.path().join("input"), new_bytes).unwrap());
        let mut job = Job::new([input], Output::writer(overwrite_input));
        job.options.keep = Keep::Last;
        TinyPlan { threads: 1, ..PLAN }.run(job)
    };
    assert_eq!(run(&[&bytes[..], b"more\n"].concat()).unwrap().read, 20_000);
    assert!(
        run(&[&bytes[..bytes.len() - 2], b"x\n"].concat())
            .unwrap_err()
            .to_string()
            .contains("changed")
    );
    assert!(
        run(&bytes[..9000])
            .unwrap_err()
            .to_string()
            .contains("shorter")
    );
}

#[test]
fn a_cancelled_job_makes_no_file() {
    let folder = tempfile::tempdir().unwrap();
    let progress = Progress::default();
    let mut job = Job::new(
        [file(folder.path(), "input", &numbers(20_000, 100))],
        folder.path().join("output"),
    );
    job.progress = progress.clone();
    job.dropped = Some(Output::writer(OnWrite(|| progress.cancel())));
    assert!(matches!(PLAN.run(job), Err(Error::Cancelled)));
    assert_eq!(names_in(folder.path()), ["input"]);
}

#[test]
fn the_error_is_the_first_in_the_input_at_any_number_of_threads() {
    let folder = tempfile::tempdir().unwrap();
    let bytes = [numbers(5000, 1 << 20), b"2x\n".repeat(5000)].concat();
    for threads in (1..8).chain([16, 64]) {
        let mut job = Job::new([file(folder.path(), "input", &bytes)], Output::Discard);
        job.options.format = Some(Format::Decimal);
        let error = TinyPlan { threads, ..PLAN }.run(job).unwrap_err();
        assert!(error.to_string().contains("input:5001: \"2x\""), "{error}");
    }
}

#[test]
fn records_of_no_bytes_are_refused() {
    let mut job = Job::new([crate::Input::reader(&b"a"[..])], Output::Discard);
    job.options.format = Some(Format::Bytes(0));
    assert!(matches!(job.run(), Err(Error::Usage(_))));
}
