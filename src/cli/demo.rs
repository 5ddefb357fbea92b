//! `extdedup demo`: the ordinary command on generated data, and a check of what it wrote.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::Path;

use clap::Parser;
use extdedup::{Error, Generator, Options, Output, Result, display_path};
use indicatif::{BinaryBytes, HumanCount};

use super::args::{Cli, Demo};
use super::flags::{Display, When};
use super::watch::{Watch, check_signal};
use super::{dedup, say};

/// The check's bitmap, small enough for the least cap.
const CHECKED_BITS: u32 = 25;

pub fn run(demo: &Demo) -> Result<()> {
    let parent = Options::default_temp_dir();
    let folder = tempfile::Builder::new()
        .prefix("extdedup-demo-")
        .tempdir_in(&parent)
        .map_err(failed("write to", &parent))?;
    let (input, output) = (
        folder.path().join("input.bin"),
        folder.path().join("output.bin"),
    );

    say(&format!(
        "Generating {} random 32-bit IDs ({}) in {}",
        HumanCount(demo.count),
        BinaryBytes(demo.count.saturating_mul(4)),
        display_path(folder.path())
    ));
    let generator = Generator::new(demo.count);
    Watch::new(
        &Display {
            progress: When::Auto,
            quiet: false,
        },
        &generator.progress,
    )
    .during(|| generator.write(Output::from(&input)))?;

    let mem = demo.mem.to_string();
    say(&format!("\n$ extdedup --mem {mem} input.bin -o output.bin"));
    let options = ["extdedup", "--progress", "always", "--mem", &mem, "-o"].map(Path::new);
    dedup(Cli::parse_from(options.into_iter().chain([&*output, &*input])).run)?;

    let checked = check(&input, &output)?;
    say(&format!(
        "\nChecked: the output rises strictly, and agrees with a plain bitmap on all {} IDs in a 128th of the range.",
        HumanCount(checked)
    ));
    folder.close().map_err(failed("remove files in", &parent))
}

/// Returns how many IDs were compared one by one: those with their low bits clear.
fn check(input: &Path, output: &Path) -> Result<u64> {
    let slot = |id: u32| {
        (id.trailing_zeros() >= 32 - CHECKED_BITS).then_some((id >> (32 - CHECKED_BITS)) as usize)
    };
    let mut seen = vec![0u8; 1 << (CHECKED_BITS - 3)];
    for_each_id(input, |id| {
        slot(id)
            .into_iter()
            .for_each(|slot| seen[slot / 8] |= 1 << (slot % 8))
    })?;
    let (mut previous, mut rises, mut compared) = (None, true, 0);
    for_each_id(output, |id| {
        rises &= previous.replace(id) < Some(id);
        if let Some(slot) = slot(id) {
            seen[slot / 8] ^= 1 << (slot % 8);
            compared += 1;
        }
    })?;
    if rises && seen.iter().all(|&bits| bits == 0) {
        return Ok(compared);
    }
    let wrong = io::Error::other("the result is wrong; please report this as a bug");
    Err(failed("verify", output)(wrong))
}

fn for_each_id(path: &Path, mut visit: impl FnMut(u32)) -> Result<()> {
    let mut file =
        BufReader::with_capacity(1 << 18, File::open(path).map_err(failed("read", path))?);
    while let (ids @ [_, ..], _) = file.fill_buf().map_err(failed("read", path))?.as_chunks() {
        ids.iter().for_each(|&id| visit(u32::from_le_bytes(id)));
        let len = size_of_val(ids);
        file.consume(len);
        check_signal()?;
    }
    Ok(())
}

fn failed(action: &'static str, path: &Path) -> impl Fn(io::Error) -> Error {
    move |source| Error::Io {
        action,
        name: display_path(path),
        source,
    }
}
