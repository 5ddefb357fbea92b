//! `extdedup demo`: the ordinary command on generated data, and a check of what it wrote.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::Path;

use clap::Parser;
use extdedup::{Error, Generator, Options, Output, Result, display_path};
use indicatif::{BinaryBytes, HumanCount};

use super::args::{Cli, DemoArgs};
use super::flags::{DisplayFlags, When};
use super::monitor::Monitor;
use super::signals::check_signal;
use super::stdio::say;

/// The check covers the IDs that have this many low bits clear, so its bitmap fits the minimum cap.
const SKIPPED_BITS: u32 = 7;

pub fn run(args: &DemoArgs) -> Result<()> {
    let parent = Options::default_temp_dir();
    let folder = tempfile::Builder::new()
        .prefix("extdedup-demo-")
        .tempdir_in(&parent)
        .map_err(io_error("write to", &parent))?;
    let input = folder.path().join("input.bin");
    let output = folder.path().join("output.bin");

    say(&format!(
        "Generating {} random 32-bit IDs ({}) in {}",
        HumanCount(args.count),
        BinaryBytes(args.count.saturating_mul(4)),
        display_path(folder.path())
    ));
    let generator = Generator::new(args.count);
    let display = DisplayFlags {
        progress: When::Auto,
        quiet: false,
    };
    Monitor::new(display, &generator.progress).during(|| generator.write(Output::from(&input)))?;

    let mem = args.mem.to_string();
    say(&format!("\n$ extdedup --mem {mem} input.bin -o output.bin"));
    let flags = ["extdedup", "--progress", "always", "--mem", &mem, "-o"].map(Path::new);
    let cli = Cli::parse_from(flags.into_iter().chain([&*output, &*input]));
    cli.dedup.run()?;

    let checked = verify(&input, &output)?;
    say(&format!(
        "\nChecked: the output rises strictly, and agrees with a plain bitmap on all {} IDs in a \
         128th of the range.",
        HumanCount(checked)
    ));
    folder.close().map_err(io_error("remove files in", &parent))
}

/// Returns how many IDs of the output were compared with the input.
fn verify(input: &Path, output: &Path) -> Result<u64> {
    let bit_of =
        |id: u32| (id.trailing_zeros() >= SKIPPED_BITS).then_some((id >> SKIPPED_BITS) as usize);
    let mut bitmap = vec![0u8; (1 << (32 - SKIPPED_BITS)) / 8];
    for_each_id(input, |id| {
        if let Some(bit) = bit_of(id) {
            bitmap[bit / 8] |= 1 << (bit % 8);
        }
    })?;

    let mut previous = None;
    let mut is_ascending = true;
    let mut compared = 0;
    for_each_id(output, |id| {
        is_ascending &= previous.replace(id) < Some(id);
        if let Some(bit) = bit_of(id) {
            bitmap[bit / 8] ^= 1 << (bit % 8);
            compared += 1;
        }
    })?;
    if is_ascending && bitmap.iter().all(|&bits| bits == 0) {
        return Ok(compared);
    }
    let wrong = io::Error::other("the result is wrong; please report this as a bug");
    Err(io_error("verify", output)(wrong))
}

fn for_each_id(path: &Path, mut visit: impl FnMut(u32)) -> Result<()> {
    let file = File::open(path).map_err(io_error("read", path))?;
    let mut reader = BufReader::with_capacity(1 << 18, file);
    loop {
        let (ids, _) = reader
            .fill_buf()
            .map_err(io_error("read", path))?
            .as_chunks();
        if ids.is_empty() {
            return Ok(());
        }
        for &id in ids {
            visit(u32::from_le_bytes(id));
        }
        let len = size_of_val(ids);
        reader.consume(len);
        check_signal()?;
    }
}

fn io_error(action: &'static str, path: &Path) -> impl Fn(io::Error) -> Error {
    move |source| Error::Io {
        action,
        name: display_path(path),
        source,
    }
}
