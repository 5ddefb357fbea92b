//! Refuses a command line that is too long to be parsed within the cap.

use std::fs::File;
use std::io::{BufRead, BufReader};

use extdedup::{Error, Result, Size};

/// What the parser spends on an argument, besides copies of its text.
const BYTES_PER_ARGUMENT: u64 = 512;
const COPIES: u64 = 5;

/// What the program needs by itself.
const PROGRAM: Size = Size::mib(8);

/// Reads the arguments one at a time from Linux's `/proc`, since `std::env::args` copies them all.
pub fn check_fits() -> Result<()> {
    let Ok(file) = File::open("/proc/self/cmdline") else {
        return Ok(());
    };
    let (mut bytes, mut cap, mut value_follows) = (0, None, false);
    for argument in BufReader::new(file).split(0).map_while(Result::ok) {
        bytes += BYTES_PER_ARGUMENT + COPIES * argument.len() as u64;
        let argument = String::from_utf8_lossy(&argument);
        let value = if value_follows {
            Some(&*argument)
        } else {
            attached_cap(&argument)
        };
        value_follows = value == Some("");
        cap = value.and_then(|value| value.parse::<Size>().ok()).or(cap);
    }
    if PROGRAM.0 + bytes <= Size::MIN_CAP.0
        || PROGRAM.0 + bytes <= cap.unwrap_or_else(Size::default_cap).0
    {
        return Ok(());
    }
    // A job spends more on each file than the parser does.
    Err(Error::Memory {
        what: "a command line of so many files".into(),
        needed: Size::MIN_CAP.0 + 4 * bytes,
    })
}

/// What follows `--mem` or `-S` within one argument, which is empty if the value is the next one.
fn attached_cap(argument: &str) -> Option<&str> {
    let rest = match argument.strip_prefix("--") {
        Some(long) => long.strip_prefix("mem")?,
        None => argument.strip_prefix('-')?.split_once('S')?.1,
    };
    Some(rest.strip_prefix('=').unwrap_or(rest))
}
