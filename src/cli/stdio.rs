//! Writes to the standard streams without the panics of `println!`.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;

use extdedup::{Error, Result};

/// Writes to standard output. It is no error if the reader has gone away.
pub fn print(text: &[u8]) -> Result<()> {
    // `Stdout` itself reports a write to a closed descriptor as a success.
    let descriptor = io::stdout().as_fd().try_clone_to_owned();
    match descriptor.and_then(|descriptor| File::from(descriptor).write_all(text)) {
        Err(source) if source.kind() != io::ErrorKind::BrokenPipe => Err(Error::Io {
            action: "write",
            name: "standard output".into(),
            source,
        }),
        _ => Ok(()),
    }
}

/// Writes a line to standard error, and ignores a failure.
pub fn say(line: &str) {
    let _ = io::stderr().write_all(format!("{line}\n").as_bytes());
}
