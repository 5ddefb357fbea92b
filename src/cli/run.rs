//! Runs a job for a person, who may have a terminal at any of the standard streams.

use std::ffi::OsStr;
use std::io::{self, IsTerminal};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use extdedup::{Error, Input, Job, Output, Recall, Result, display_path};

use super::flags::DisplayFlags;
use super::monitor::Monitor;
use super::stdio::say;
use super::summary::summary;

const COMPRESSED_EXTENSIONS: [&str; 6] = ["gz", "bgz", "zst", "zstd", "xz", "bz2"];

pub fn run_job(mut job: Job, display: DisplayFlags) -> Result<()> {
    let monitor = Monitor::new(display, &job.progress);
    let mut is_redirected = false;
    if matches!(job.output, Output::Stdout) {
        if job.output_format().is_text() {
            if display.is_on() && records_may_meet_bars() {
                job.output = monitor.stdout_after_bars();
            }
        } else if io::stdout().is_terminal() {
            job.output = Output::NewFile(path_beside_input(&job)?);
            is_redirected = true;
        }
    }
    if job.inputs.iter().any(|input| matches!(input, Input::Stdin)) && io::stdin().is_terminal() {
        monitor.notice("reading what you type; end with Ctrl-D, or see --help");
        monitor.hide_bars();
    }

    let output_name = job.output.path().map(display_path);
    let cap = job.options.mem;
    let recall = job.options.recall;
    let remembers = recall == Recall::New
        && (job.seen.is_some() || job.bloom.is_some() || job.append_to.is_some());
    let outcome = monitor.during(|| job.run());
    if remembers && matches!(outcome, Err(Error::OutputClosed)) {
        monitor.notice(
            "the reader left before the end of the output, so those records will come again",
        );
    }

    let report = outcome?;
    if display.is_on() {
        say(&summary(&report, recall, cap, output_name.as_deref()));
    } else if is_redirected && let Some(name) = output_name {
        say(&format!("extdedup: wrote {name}"));
    }
    Ok(())
}

/// Whether standard output may end up on the terminal of the progress bars. That includes a pipe,
/// since the next program may print the records.
fn records_may_meet_bars() -> bool {
    let is_pipe = || {
        Path::new("/dev/stdout")
            .metadata()
            .is_ok_and(|stdout| stdout.file_type().is_fifo())
    };
    io::stderr().is_terminal() && (io::stdout().is_terminal() || is_pipe())
}

/// Where binary output goes in place of a terminal: `NAME.dedup.EXT` for the input `NAME.EXT`.
/// Converted output gets its own format's extension.
fn path_beside_input(job: &Job) -> Result<PathBuf> {
    let is_named_file = |path: &&Path| path.is_file() && !path.starts_with("/dev/fd");
    let Some(input) = job.inputs[0].path().filter(is_named_file) else {
        return Err(Error::Usage(
            "binary output does not belong on a terminal; name a file with -o".into(),
        ));
    };
    let is_compressed = input.extension().is_some_and(|extension| {
        COMPRESSED_EXTENSIONS
            .iter()
            .any(|known| extension.eq_ignore_ascii_case(known))
    });
    let uncompressed = if is_compressed {
        input.with_extension("")
    } else {
        input.into()
    };
    let extension = match job.options.output_format {
        Some(format) if format.holds_ids() => format.to_string().into(),
        _ => uncompressed
            .extension()
            .unwrap_or(OsStr::new("bin"))
            .to_owned(),
    };
    Ok(uncompressed
        .with_extension("dedup")
        .with_added_extension(extension))
}
