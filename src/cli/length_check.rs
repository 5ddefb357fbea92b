//! Refuses a command line that is too long to be parsed within the cap.

use std::fs::File;
use std::io::{BufRead, BufReader};

use extdedup::{Error, Result, Size};

/// The memory that clap spends on an argument, besides the copies of its text.
const BYTES_PER_ARGUMENT: u64 = 512;
const COPIES_PER_ARGUMENT: u64 = 5;

/// The memory that the program needs without any arguments.
const PROGRAM_SIZE: Size = Size::mib(8);

/// Reads the arguments one at a time from Linux's `/proc`, since `std::env::args` copies them all.
pub fn check_command_line_fits() -> Result<()> {
    let Ok(file) = File::open("/proc/self/cmdline") else {
        return Ok(());
    };
    let mut parser_bytes = 0;
    let mut cap = None;
    let mut cap_follows = false;
    for argument in BufReader::new(file).split(0).map_while(Result::ok) {
        parser_bytes += BYTES_PER_ARGUMENT + COPIES_PER_ARGUMENT * argument.len() as u64;
        let argument = String::from_utf8_lossy(&argument);
        let value = if cap_follows {
            Some(&*argument)
        } else {
            attached_cap(&argument)
        };
        cap_follows = value == Some("");
        cap = value.and_then(|value| value.parse::<Size>().ok()).or(cap);
    }
    let needed = Size(PROGRAM_SIZE.0 + parser_bytes);
    if needed <= Size::MIN_CAP || needed <= cap.unwrap_or_else(Size::default_cap) {
        return Ok(());
    }
    // A job spends more on each file than the parser does.
    Err(Error::Memory {
        what: "a command line of so many files".into(),
        needed: Size::MIN_CAP.0 + 4 * parser_bytes,
    })
}

/// The text after `--mem` or `-S` in the same argument. Empty if the cap is the next argument.
fn attached_cap(argument: &str) -> Option<&str> {
    let rest = match argument.strip_prefix("--") {
        Some(long) => long.strip_prefix("mem")?,
        None => argument.strip_prefix('-')?.split_once('S')?.1,
    };
    Some(rest.strip_prefix('=').unwrap_or(rest))
}
