//! From the command line to the library, and from its result to an exit status.

mod args;
mod bars;
mod bloom;
mod command_line;
mod demo;
mod flags;
mod mistakes;
mod option_names;
mod parse;
mod seen;
#[allow(unsafe_code)]
mod start_up;
mod summary;
mod watch;

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::CommandFactory;
use extdedup::{Error, Input, Job, Output, Recall, Report, Result};

use self::args::{Cli, Command, Run};
use self::flags::Display;
use self::watch::Watch;

pub fn main() -> ExitCode {
    let (status, error) = match command_line::check_fits().and_then(|()| dispatch()) {
        Ok(()) | Err(Error::OutputClosed) => return ExitCode::SUCCESS,
        Err(Error::Cancelled) => watch::die_of_signal(),
        Err(error @ Error::Usage(_)) => (2, error),
        Err(error) => (1, error),
    };
    say(&format!(
        "extdedup: {}",
        option_names::with_flags(&error.message())
    ));
    ExitCode::from(status)
}

fn dispatch() -> Result<()> {
    let cli = parse::parse()?;
    match cli.command {
        None => dedup(cli.run).map(drop),
        Some(Command::Seen(seen)) => seen.run(),
        Some(Command::Bloom(bloom)) => bloom.run(),
        Some(Command::Demo(demo)) => demo::run(&demo),
        Some(Command::Generate(generate)) => {
            let (generator, output) = (generate.generator(), Output::from(&generate.output));
            Watch::new(&generate.display, &generator.progress).during(|| generator.write(output))
        }
        Some(Command::Completions { shell }) => {
            let mut text = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "extdedup", &mut text);
            print(&text)
        }
        Some(Command::Man) => {
            let mut text = Vec::new();
            // Writing to a vector cannot fail.
            let _ = clap_mangen::Man::new(Cli::command()).render(&mut text);
            print(&text)
        }
    }
}

fn dedup(args: Run) -> Result<Report> {
    let display = args.reading.display.clone();
    run(args.into_job(), &display)
}

fn run(mut job: Job, display: &Display) -> Result<Report> {
    let mut watch = Watch::new(display, &job.progress);
    let mut redirected = false;
    if matches!(job.output, Output::Stdout) && job.output_format().is_text() {
        // What comes after us in a pipeline may print the records too.
        let is_pipe = || {
            Path::new("/dev/stdout")
                .metadata()
                .is_ok_and(|out| out.file_type().is_fifo())
        };
        if display.is_on()
            && io::stderr().is_terminal()
            && (io::stdout().is_terminal() || is_pipe())
        {
            job.output = watch.shared_terminal();
        }
    } else if matches!(job.output, Output::Stdout) && io::stdout().is_terminal() {
        let no_name = || {
            Error::Usage("binary output does not belong on a terminal; name a file with -o".into())
        };
        let path = job.inputs[0]
            .path()
            .filter(|path| path.is_file() && !path.starts_with("/dev/fd"))
            .ok_or_else(no_name)?;
        (job.output, redirected) = (Output::NewFile(beside(path, &job)), true);
    }
    if job.inputs.iter().any(|input| matches!(input, Input::Stdin)) && io::stdin().is_terminal() {
        watch.notice("reading what you type; end with Ctrl-D, or see --help");
        watch.hide_bars();
    }
    let (target, cap) = (
        job.output.path().map(extdedup::display_path),
        job.options.mem,
    );
    let recall = job.options.recall;
    let remembers = recall == Recall::New
        && (job.seen.is_some() || job.bloom.is_some() || job.append_to.is_some());
    let outcome = watch.during(|| job.run());
    if remembers && matches!(outcome, Err(Error::OutputClosed)) {
        watch.notice(
            "the reader left before the end of the output, so those records will come again",
        );
    }
    let report = outcome?;
    if display.is_on() {
        say(&summary::of(&report, recall, cap, target.as_deref()));
    } else if let Some(target) = target.filter(|_| redirected) {
        say(&format!("extdedup: wrote {target}"));
    }
    Ok(report)
}

/// `NAME.dedup.EXT` for the input `NAME.EXT`, with the output's own extension if it is converted.
fn beside(input: &Path, job: &Job) -> PathBuf {
    let is_compression = |extension: &&std::ffi::OsStr| {
        ["gz", "bgz", "zst", "zstd", "xz", "bz2"]
            .iter()
            .any(|known| extension.eq_ignore_ascii_case(known))
    };
    let plain = if input.extension().filter(is_compression).is_some() {
        input.with_extension("")
    } else {
        input.into()
    };
    let converted = job
        .options
        .output_format
        .filter(|format| format.holds_ids())
        .map(|format| format.to_string());
    let extension = converted
        .as_ref()
        .map(AsRef::as_ref)
        .or(plain.extension())
        .unwrap_or("bin".as_ref());
    plain
        .with_extension("dedup")
        .with_added_extension(extension)
}

fn print(text: &[u8]) -> Result<()> {
    // `Stdout` itself takes a closed descriptor for a success.
    match io::stdout()
        .as_fd()
        .try_clone_to_owned()
        .and_then(|out| File::from(out).write_all(text))
    {
        Err(source) if source.kind() != io::ErrorKind::BrokenPipe => Err(Error::Io {
            action: "write",
            name: "standard output".into(),
            source,
        }),
        _ => Ok(()),
    }
}

/// Unlike `eprintln!`, does not panic if nobody is listening.
fn say(line: &str) {
    let _ = io::stderr().write_all(format!("{line}\n").as_bytes());
}
