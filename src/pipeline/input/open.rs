//! Opens files as sources of chunks.

use std::path::Path;

use super::identify::IdentifiedFiles;
use super::schema::join_headers;
use crate::error::option_name::UNION_COLUMNS;
use crate::error::{Result, usage};
use crate::exec::Progress;
use crate::format::table::{OwnedHeader, Table};
use crate::format::{Dialect, ReadOptions};
use crate::io::input::{Input, InputHead, InputProbe, InputSpec, Preamble, Source};
use crate::plan::job::Job;
use crate::plan::memory::MemoryPlan;
use crate::plan::spec::{FileSpec, Spec};

pub fn input_spec<'a>(input: Input<'a>, probe: InputProbe, options: &ReadOptions) -> InputSpec<'a> {
    InputSpec {
        input,
        probe,
        text: options.text(),
        transform: options.transform(),
        reads_ahead: false,
        idle_notice: None,
    }
}

/// Opens one file as a source of its own, and calls `inspect` with that source.
pub fn with_source<T>(
    path: &Path,
    options: &ReadOptions,
    open: &(dyn Fn(&InputHead) -> Result<Option<Preamble<Dialect>>> + Sync),
    memory: &MemoryPlan,
    progress: &Progress,
    inspect: impl FnOnce(&Source<Dialect>) -> Result<T>,
) -> Result<T> {
    let input = Input::Path(path.into());
    let probe = InputProbe::new(&input)?;
    std::thread::scope(|scope| {
        let source = Source::start(
            scope,
            vec![input_spec(input, probe, options)],
            open,
            memory.chunks,
            progress,
        )?;
        source.open_first(|_| false, progress)?;
        inspect(&source)
    })
}

/// With `union_columns`, the columns of the inputs after the first. The output's header needs them
/// before those inputs are read.
pub fn later_columns(
    job: &Job,
    files: &IdentifiedFiles,
    spec: &Spec,
    memory: &MemoryPlan,
) -> Result<Option<OwnedHeader>> {
    if !job.options.union_columns {
        return Ok(None);
    }
    let mut all: Option<OwnedHeader> = None;
    let inputs = job.inputs.iter().zip(&files.inputs).zip(&spec.inputs);
    for ((input, file), FileSpec { options, .. }) in inputs.skip(1) {
        let Some(path) = input.path().filter(|_| file.probe.len.is_some()) else {
            return usage(format!(
                "{UNION_COLUMNS} reads every header first, \
                 so {input} must be a file, or the first input"
            ));
        };
        let header = with_source(
            path,
            options,
            &|head| options.open(head, None),
            memory,
            &job.progress,
            |source| Ok(source.framing(0).table().and_then(Table::owned_header)),
        )?;
        match (&mut all, header) {
            (Some(all), Some(header)) => join_headers(all, header.as_header(), &input.to_string())?,
            (None, header) => all = header,
            (Some(_), None) => {}
        }
    }
    Ok(all)
}
