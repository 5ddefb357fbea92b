//! A job's outputs: checked and opened before any work, and given their names after all of it.

use std::path::{Path, PathBuf};

use super::renderers::Renderers;
use crate::error::{Error, Result, display_path, usage};
use crate::exec::Progress;
use crate::format::{Dialect, IdDialect, Renderer};
use crate::io::input::Input;
use crate::io::output::{
    AppendFile, Durability, Output, Renamed, Sink, SpoolOptions, is_written_directly, resolve_links,
};
use crate::plan::job::Job;
use crate::plan::memory::MemoryPlan;
use crate::plan::spec::Spec;

pub struct OutputFiles<'a> {
    pub main: Sink<'a>,
    /// The main output goes nowhere.
    pub is_discarded: bool,
    pub dropped: Option<Sink<'a>>,
    pub rejects: Option<Sink<'a>>,
    /// Takes the records for `list`.
    pub appended: Option<Sink<'a>>,
    list: Option<AppendFile>,
    stats: Option<Sink<'a>>,
    /// The main output's path, if it must not replace an earlier batch.
    batch: Option<PathBuf>,
}

/// Refuses a job that would write one file twice, or over one that it only meant to read.
pub fn check_apart(job: &Job) -> Result<()> {
    let file = |path: &Path| {
        resolve_links(path)
            .ok()
            .filter(|_| !is_written_directly(path))
    };
    let files = |inputs: &[Input]| -> Vec<PathBuf> {
        inputs
            .iter()
            .filter_map(|input| file(input.path()?))
            .collect()
    };
    let others = [
        ("--dropped", &job.dropped),
        ("--rejects", &job.rejects),
        ("--stats", &job.stats),
    ];
    let others = others
        .into_iter()
        .filter_map(|(option, output)| Some((option, output.as_ref()?.path()?)));
    let outputs = others
        .chain(job.append_to.as_deref().map(|path| ("--append-to", path)))
        .chain(job.output.path().map(|path| ("-o", path)));
    let history = job
        .seen
        .iter()
        .chain(&job.bloom)
        .find_map(|location| location.canonicalize().ok());
    let mut taken = Vec::new();
    for (option, path) in outputs {
        let Some(target) = file(path) else { continue };
        let clash = if taken.contains(&target) {
            "another output"
        } else if history
            .as_ref()
            .is_some_and(|history| target == *history || target.parent() == Some(history))
        {
            "the filter, or a file in the store"
        } else if option != "--append-to"
            && (files(&job.except).contains(&target) || files(&job.intersect).contains(&target))
        {
            "a file to except or intersect"
        } else if !matches!(option, "-o" | "--append-to") && files(&job.inputs).contains(&target) {
            "an input"
        } else {
            taken.push(target);
            continue;
        };
        return usage(format!(
            "{option} {} is also {clash}; name another file",
            display_path(path)
        ));
    }
    Ok(())
}

/// Refuses an output that could not be opened. The first input may take long to start.
pub fn check_can_open(job: &Job) -> Result<()> {
    for path in job
        .outputs()
        .filter_map(Output::path)
        .filter(|path| !is_written_directly(path))
    {
        let writable = resolve_links(path).and_then(|target| {
            Ok(rustix::fs::access(
                target.parent().unwrap_or(&target),
                rustix::fs::Access::WRITE_OK,
            )?)
        });
        writable.map_err(|error| Error::io("write", &display_path(path), error))?;
    }
    job.output
        .path()
        .filter(|_| job.protects_output())
        .map_or(Ok(()), check_no_batch)
}

pub struct Destinations<'a> {
    pub main: Output<'a>,
    pub dropped: Option<Output<'a>>,
    pub rejects: Option<Output<'a>>,
    pub stats: Option<Output<'a>>,
    pub append_to: Option<PathBuf>,
    /// Its keys will be remembered, so the main output must be known to have arrived.
    pub is_durable: bool,
    pub protects_output: bool,
}

/// A store or a list will not give those records again.
fn check_no_batch(path: &Path) -> Result<()> {
    if is_written_directly(path) || !path.metadata().is_ok_and(|metadata| metadata.len() > 0) {
        return Ok(());
    }
    let problem = "it may hold an earlier run's records, which will not come again; move it, name another file, or say --force to replace it";
    Err(Error::malformed(display_path(path), problem))
}

impl<'a> OutputFiles<'a> {
    pub fn open(
        outputs: Destinations<'a>,
        spec: &Spec,
        plan: &MemoryPlan,
        spooling: &SpoolOptions,
        progress: &Progress,
    ) -> Result<Self> {
        let batch = outputs
            .main
            .path()
            .filter(|_| outputs.protects_output)
            .map(PathBuf::from);
        let (cap, threads) = (plan.cap, plan.threads());
        let open = |output: Option<Output<'a>>| {
            output
                .map(|output| output.open(cap, threads).map(Sink::secondary))
                .transpose()
        };
        let durability = if outputs.is_durable {
            Durability::Confirmed(progress)
        } else {
            Durability::Normal
        };
        let is_discarded = matches!(outputs.main, Output::Discard);
        let main = outputs.main.open_with(cap, threads, durability)?;
        let (dropped, rejects, stats) = (
            open(outputs.dropped)?,
            open(outputs.rejects)?,
            open(outputs.stats)?,
        );
        let lock = |path: PathBuf| {
            let reading = &spec.sides[0].0;
            AppendFile::lock(
                &path,
                reading.format.is_text().then_some(reading.line_end),
                spooling,
                progress,
            )
        };
        let list = outputs.append_to.map(lock).transpose()?;
        let appended = list.as_ref().map(AppendFile::sink);
        Ok(Self {
            main,
            is_discarded,
            dropped,
            rejects,
            appended,
            list,
            stats,
            batch,
        })
    }

    /// Readies the outputs for their formats.
    pub fn begin(
        mut self,
        leading: &Dialect,
        renderers: &Renderers,
        writes_title: bool,
        spooling: &SpoolOptions,
    ) -> Result<Self> {
        let title = match leading {
            Dialect::Ids(IdDialect::Text { title, .. }) if writes_title => &title[..],
            _ => &[],
        };
        let begin = |sink, renderer: &Renderer| match renderer {
            Renderer::Ids(writer) => writer.begin(sink, title, spooling),
            _ => renderer.begin(sink, leading),
        };
        self.main = begin(self.main, &renderers.main)?;
        self.dropped = self
            .dropped
            .map(|sink| begin(sink, &renderers.dropped))
            .transpose()?;
        Ok(self)
    }

    /// Ends a round of a live pipe: waits until its records have arrived, and only then lists them.
    pub fn end_round(&self) -> Result<()> {
        self.main.sync()?;
        self.list.as_ref().map_or(Ok(()), AppendFile::commit)
    }

    /// Completes every output before any takes its name. `stats` is asked last, for all the costs.
    pub fn commit(self, progress: &Progress, stats: impl FnOnce() -> String) -> Result<Committed> {
        let others = [self.dropped, self.rejects].into_iter().flatten();
        let mut others: Vec<_> = others.map(Sink::close).collect::<Result<_>>()?;
        let main = self.main.close()?;
        let stats = stats();
        if let Some(sink) = self.stats {
            sink.write(stats.as_bytes())?;
            others.insert(0, sink.close()?);
        }
        progress.check()?;
        // Another run may have been quicker.
        self.batch.as_deref().map_or(Ok(()), check_no_batch)?;
        // The main output goes last, since it may replace the only other copy of their records.
        others.into_iter().try_for_each(|closed| closed.commit())?;
        Ok(Committed {
            main: main.rename()?,
            list: self.list,
        })
    }
}

/// Outputs that have their names.
#[must_use]
pub struct Committed {
    main: Renamed,
    list: Option<AppendFile>,
}

impl Committed {
    /// Makes the main output's name durable, and only then lists its records.
    pub fn finish(self) -> Result<()> {
        self.main.sync()?;
        let Some(list) = self.list else { return Ok(()) };
        list.commit()?;
        list.sync()
    }
}
