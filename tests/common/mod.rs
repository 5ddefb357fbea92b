//! Runs the real command in a temporary folder.
#![allow(dead_code, reason = "each test program uses a part")]

pub mod manual;

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};

/// The command under test: `$EXTDEDUP_COMMAND`, or else the one that Cargo built for the tests.
pub fn binary() -> PathBuf {
    match std::env::var_os("EXTDEDUP_COMMAND") {
        Some(path) => fs::canonicalize(path).expect("EXTDEDUP_COMMAND names a file"),
        None => env!("CARGO_BIN_EXE_extdedup").into(),
    }
}

/// A temporary folder to run the command in.
pub struct Folder(pub tempfile::TempDir);

/// How a command ended, and what it printed.
#[derive(Debug)]
pub struct Outcome {
    pub status: Option<i32>,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn with(self, name: &str, bytes: impl AsRef<[u8]>) -> Self {
        fs::write(self.path(name), bytes).unwrap();
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn bytes(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub fn text(&self, name: &str) -> String {
        String::from_utf8(self.bytes(name)).unwrap()
    }

    /// A number from the last run with `--stats stats.json`.
    pub fn stat(&self, name: &str) -> u64 {
        let stats: serde_json::Value = self.text("stats.json").parse().unwrap();
        stats[name].as_u64().unwrap()
    }

    pub fn names(&self) -> Vec<String> {
        let entries = fs::read_dir(self.0.path()).unwrap();
        let mut names: Vec<_> = entries
            .map(|entry| entry.unwrap().file_name().into_string().unwrap())
            .collect();
        names.sort();
        names
    }

    /// `arguments` are split at spaces.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(binary());
        command
            .args(arguments.split_whitespace())
            .current_dir(self.0.path())
            .env("TMPDIR", self.0.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    pub fn run(&self, arguments: &str) -> Outcome {
        self.pipe(arguments, "")
    }

    pub fn pipe(&self, arguments: &str, input: impl AsRef<[u8]>) -> Outcome {
        Outcome::of(&mut self.command(arguments), input.as_ref())
    }
}

impl Outcome {
    pub fn of(command: &mut Command, input: &[u8]) -> Self {
        let mut child = command.spawn().unwrap();
        let mut stdin = child.stdin.take().unwrap();
        let output = std::thread::scope(|scope| {
            scope.spawn(move || stdin.write_all(input));
            child.wait_with_output().unwrap()
        });
        Self {
            status: output.status.code(),
            stdout: output.stdout,
            stderr: String::from_utf8_lossy(&output.stderr).into(),
        }
    }

    /// Checks that the command succeeded, and returns its output.
    #[track_caller]
    pub fn bytes(self) -> Vec<u8> {
        assert_eq!(self.status, Some(0), "{}", self.stderr);
        self.stdout
    }

    #[track_caller]
    pub fn text(self) -> String {
        String::from_utf8(self.bytes()).unwrap()
    }

    /// Checks the exit status, and that standard error has all of `words`. Returns standard error.
    #[track_caller]
    pub fn fails(self, status: i32, words: &[&str]) -> String {
        assert_eq!(self.status, Some(status), "{}", self.stderr);
        assert!(
            words.iter().all(|word| self.stderr.contains(word)),
            "wanted {words:?} in {}",
            self.stderr
        );
        self.stderr
    }
}

pub fn u32s(ids: impl IntoIterator<Item = u32>) -> Vec<u8> {
    ids.into_iter().flat_map(u32::to_le_bytes).collect()
}

/// The cap that an error says is needed.
pub fn needed_cap(message: &str) -> &str {
    message
        .split("needs --mem ")
        .nth(1)
        .and_then(|rest| rest.split(' ').next())
        .unwrap()
}

/// A running command that is fed through a pipe. Dropping it kills the command.
pub struct Live(pub Child, BufReader<ChildStdout>);

impl Live {
    pub fn new(folder: &Folder, arguments: &str) -> Self {
        let mut child = folder.command(arguments).spawn().unwrap();
        let stdout = BufReader::new(child.stdout.take().unwrap());
        Self(child, stdout)
    }

    pub fn write(&mut self, text: &str) {
        let stdin = self.0.stdin.as_mut().unwrap();
        stdin.write_all(text.as_bytes()).unwrap();
    }

    /// Writes `text`, and returns the next line of output.
    pub fn send(&mut self, text: &str) -> String {
        self.write(text);
        let mut line = String::new();
        self.1.read_line(&mut line).unwrap();
        line
    }
}

impl Drop for Live {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

/// Each number on a line of its own.
pub fn lines(numbers: impl IntoIterator<Item = u64>) -> String {
    numbers
        .into_iter()
        .map(|number| format!("{number}\n"))
        .collect()
}
