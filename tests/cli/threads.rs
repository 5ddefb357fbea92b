//! Jobs on 16 and 64 threads give the same result as on one.
//!
//! The plan lowers the number of threads for a small cap or a small file. So these jobs read a pipe
//! under a large cap, and the pipe stays open until the test has counted their threads.
//! The machine must have 2 GiB of memory, or the cap is lowered too.
#![cfg(target_os = "linux")]

use std::fs::{self, File};
use std::io::{Read, Write};
use std::thread;
use std::time::{Duration, Instant};

use crate::{Folder, lines, u32s};

/// Enough records that each of 64 workers gets several chunks.
const RECORDS: u64 = 1_500_000;

/// `count` numbers below 500,009 in a scattered order.
fn numbers(count: u64) -> impl Iterator<Item = u64> {
    (0..count).map(|index| index * 7919 % 500_009)
}

fn count_threads(process: u32, name: &str) -> usize {
    let tasks = fs::read_dir(format!("/proc/{process}/task")).unwrap();
    tasks
        .filter_map(|task| fs::read_to_string(task.ok()?.path().join("comm")).ok())
        .filter(|task_name| task_name.trim_end() == name)
        .count()
}

/// Runs a job on `input`, checks that it has `threads` workers, and returns its standard output.
fn run_on(folder: &Folder, threads: usize, arguments: &str, input: &[u8]) -> Vec<u8> {
    // The main thread is a worker too.
    let mut expected = vec![("extdedup-worker", threads - 1)];
    if arguments.ends_with(".gz") && threads > 1 {
        expected.push(("extdedup-gzip", threads));
    }
    let mut child = folder
        .command(&format!("{arguments} -j {threads} --mem 2G"))
        .stdout(File::create(folder.path("stdout")).unwrap())
        .spawn()
        .unwrap();
    let mut stdin = child.stdin.take().unwrap();
    let has_threads = thread::scope(|scope| {
        scope.spawn(|| stdin.write_all(input));
        let deadline = Instant::now() + Duration::from_secs(60);
        while Instant::now() < deadline && child.try_wait().unwrap().is_none() {
            let is_met = |&(name, count)| count_threads(child.id(), name) == count;
            if expected.iter().all(is_met) {
                return true;
            }
            thread::sleep(Duration::from_millis(2));
        }
        false
    });
    drop(stdin);
    let output = child.wait_with_output().unwrap();
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{arguments}: {stderr}");
    assert!(has_threads, "{arguments}: never had threads {expected:?}");
    folder.bytes("stdout")
}

/// Runs `job` in a new folder for each number of threads, and compares what it returns.
fn assert_same_on_many_threads(job: impl Fn(&Folder, usize) -> Vec<u8>) {
    let expected = job(&Folder::new(), 1);
    assert!(!expected.is_empty());
    for threads in [16, 64] {
        let result = job(&Folder::new(), threads);
        assert!(result == expected, "{threads} threads differ from one");
    }
}

#[test]
fn ids() {
    let ids = u32s(numbers(4 * RECORDS).map(|number| number as u32 * 8000));
    assert_same_on_many_threads(|folder, threads| run_on(folder, threads, "--format u32", &ids));
}

#[test]
fn lines_in_input_order() {
    let text = lines(numbers(RECORDS));
    assert_same_on_many_threads(|folder, threads| run_on(folder, threads, "-", text.as_bytes()));
}

#[test]
fn sorted_lines_with_counts() {
    let text = lines(numbers(RECORDS));
    assert_same_on_many_threads(|folder, threads| {
        run_on(folder, threads, "--order sorted -c", text.as_bytes())
    });
}

#[test]
fn gzip_output() {
    // More blocks than 64 threads hold at once.
    let text: String = numbers(600_000)
        .map(|number| format!("{number:040}\n"))
        .collect();
    assert_same_on_many_threads(|folder, threads| {
        run_on(folder, threads, "-o out.gz", text.as_bytes());
        let mut output = Vec::new();
        flate2::read::GzDecoder::new(&folder.bytes("out.gz")[..])
            .read_to_end(&mut output)
            .unwrap();
        output
    });
}

/// Runs a job twice, and checks that the second run leaves out what the first run wrote.
fn run_twice(folder: &Folder, threads: usize, arguments: &str) -> Vec<u8> {
    let [first, second] = [200_000, RECORDS]
        .map(|count| run_on(folder, threads, arguments, lines(numbers(count)).as_bytes()));
    let output = [first, second].concat();
    assert!(output == lines(numbers(500_009)).as_bytes());
    output
}

#[test]
fn a_seen_store() {
    assert_same_on_many_threads(|folder, threads| run_twice(folder, threads, "--seen store"));
}

#[test]
fn a_bloom_filter() {
    assert_same_on_many_threads(|folder, threads| {
        folder
            .run("bloom create filter --capacity 2M --error-rate 1e-9")
            .bytes();
        run_twice(folder, threads, "--bloom filter")
    });
}
