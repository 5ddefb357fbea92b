//! Refuses outputs that cannot be written, or that would destroy another file.

use std::io;
use std::path::{Path, PathBuf};

use crate::error::option_name::{APPEND_TO, DROPPED, FORCE, OUTPUT, REJECTS, STATS};
use crate::error::{Error, InputErrorKind, Result, display_path, usage};
use crate::io::input::Input;
use crate::io::output::{Output, is_written_directly, resolve_links};
use crate::plan::job::Job;

/// Called before the outputs are opened, since the first input may keep the job waiting till then.
pub fn check_output_paths(job: &Job) -> Result<()> {
    check_no_clash(job)?;
    for path in job.outputs().filter_map(Output::path) {
        if !is_written_directly(path) {
            check_folder_is_writable(path)
                .map_err(|error| Error::io("write", &display_path(path), error))?;
        }
    }
    if job.protects_output()
        && let Some(path) = job.output.path()
    {
        check_no_earlier_output(path)?;
    }
    Ok(())
}

/// Refuses to replace records that cannot be written again, because their keys are remembered.
pub(super) fn check_no_earlier_output(path: &Path) -> Result<()> {
    if is_written_directly(path) || !path.metadata().is_ok_and(|metadata| metadata.len() > 0) {
        return Ok(());
    }
    let problem = format!(
        "it may hold an earlier run's records, which will not come again; \
         move it, name another file, or say {FORCE} to replace it"
    );
    Err(InputErrorKind::AlreadyExists.at(display_path(path), problem))
}

fn check_folder_is_writable(path: &Path) -> io::Result<()> {
    let target = resolve_links(path)?;
    let folder = target.parent().unwrap_or(&target);
    crate::sys::check_writable(folder)
}

/// Refuses a job that would write one file twice, or write over a file that it should only read.
fn check_no_clash(job: &Job) -> Result<()> {
    let outputs = [
        (DROPPED, job.dropped.as_ref().and_then(Output::path)),
        (REJECTS, job.rejects.as_ref().and_then(Output::path)),
        (STATS, job.stats.as_ref().and_then(Output::path)),
        (APPEND_TO, job.append_to.as_deref()),
        (OUTPUT, job.output.path()),
    ];
    let mut lookups = job.seen.iter().chain(&job.bloom);
    let lookup = lookups.find_map(|location| location.canonicalize().ok());
    let mut written = Vec::new();
    for (option, path) in outputs {
        let Some(path) = path else { continue };
        let Some(target) = regular_file(path) else {
            continue;
        };
        let is_among = |inputs: &[Input]| {
            let mut paths = inputs.iter().filter_map(Input::path);
            paths.any(|path| regular_file(path).as_ref() == Some(&target))
        };
        let is_in_lookup = |lookup: &Path| target == lookup || target.parent() == Some(lookup);
        let clash = if written.contains(&target) {
            "another output"
        } else if lookup.as_deref().is_some_and(is_in_lookup) {
            "the filter, or a file in the store"
        } else if option != APPEND_TO && (is_among(&job.except) || is_among(&job.intersect)) {
            "a file to except or intersect"
        } else if option != APPEND_TO && option != OUTPUT && is_among(&job.inputs) {
            "an input"
        } else {
            written.push(target);
            continue;
        };
        return usage(format!(
            "{option} {} is also {clash}; name another file",
            display_path(path)
        ));
    }
    Ok(())
}

/// The file that `path` leads to, unless that is a pipe or a device.
fn regular_file(path: &Path) -> Option<PathBuf> {
    if is_written_directly(path) {
        return None;
    }
    resolve_links(path).ok()
}
