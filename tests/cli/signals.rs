//! Live pipes, closed pipes and real signals.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::ExitStatusExt;

use rustix::process::{Pid, Signal, kill_process};

use crate::{Folder, lines};

#[test]
fn a_signal_leaves_the_old_output_and_no_spill() {
    let ids = Folder::new()
        .run("generate --count 2M --format u64 -o -")
        .bytes();
    let kills = cfg!(target_os = "linux").then_some(Signal::KILL);
    for signal in [Signal::INT, Signal::TERM].into_iter().chain(kills) {
        let folder = Folder::new().with("out", "old");
        let mut child = folder
            .command("--format u64 -S 16M -o out")
            .spawn()
            .unwrap();
        // The pipe stays open, so the job is under way, and has spilled, when the signal comes.
        let mut stdin = child.stdin.take().unwrap();
        stdin.write_all(&ids).unwrap();
        kill_process(Pid::from_child(&child), signal).unwrap();
        // SIGINT is ignored if a shell runs these tests in the background, so SIGTERM follows.
        std::thread::sleep(std::time::Duration::from_millis(300));
        kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
        let output = child.wait_with_output().unwrap();
        assert!(
            output.status.signal().is_some() && output.stderr.is_empty(),
            "{output:?}"
        );
        assert_eq!(
            (folder.names(), folder.text("out")),
            (vec!["out".into()], "old".into())
        );
    }
}

#[test]
fn a_closed_output_ends_the_run_quietly_though_the_input_is_open() {
    let folder = Folder::new();
    let mut child = folder.command("").spawn().unwrap();
    drop(child.stdout.take());
    let mut stdin = child.stdin.take().unwrap();
    stdin.write_all(b"a\n").unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(
        output.status.success() && output.stderr.is_empty(),
        "{output:?}"
    );
}

#[test]
fn lines_come_out_as_they_arrive_until_a_notice_says_otherwise() {
    let folder = Folder::new();
    let mut child = folder.command("-S 16M").spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    let mut stdout = BufReader::new(child.stdout.take().unwrap());
    for (sent, expected) in [("a\n", "a\n"), ("a\nb\nhal", "b\n"), ("f\n", "half\n")] {
        let mut line = String::new();
        stdin.write_all(sent.as_bytes()).unwrap();
        stdout.read_line(&mut line).unwrap();
        assert_eq!(line, expected);
    }
    let many = lines(0..1_000_000);
    let rest = std::thread::spawn(move || std::io::read_to_string(stdout.by_ref()).unwrap());
    stdin.write_all(many.as_bytes()).unwrap();
    let notice = BufReader::new(child.stderr.take().unwrap())
        .lines()
        .next()
        .unwrap()
        .unwrap();
    assert!(notice.contains("end of input"), "{notice}");
    drop(stdin);
    assert!(child.wait().unwrap().success() && rest.join().unwrap() == many);
}

#[test]
fn a_signal_that_also_ends_the_input_commits_nothing() {
    let folder = Folder::new().with("out", "old");
    let mut child = folder.command("-o out").spawn().unwrap();
    // More than a pipe holds, so the job has begun.
    child
        .stdin
        .as_mut()
        .unwrap()
        .write_all(&b"a\n".repeat(1 << 20))
        .unwrap();
    kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
    assert!(child.wait().unwrap().signal().is_some());
    assert_eq!(folder.text("out"), "old");
}

#[test]
fn an_error_does_not_wait_for_the_writer_of_a_later_named_pipe() {
    let folder = Folder::new().with("bad.txt", "1\n2x\n");
    assert!(
        std::process::Command::new("mkfifo")
            .arg(folder.path("pipe"))
            .status()
            .unwrap()
            .success()
    );
    folder
        .run("--format decimal bad.txt pipe")
        .fails(1, &["bad.txt:2"]);
    let child = folder.command("pipe").spawn().unwrap();
    std::fs::write(folder.path("pipe"), "a\na\n").unwrap();
    assert_eq!(child.wait_with_output().unwrap().stdout, b"a\n");
}
