//! A job's outputs: checked and opened before any work, and given their names after all of it.

use std::path::{Path, PathBuf};

use super::Job;
use super::plan::Plan;
use super::spec::Spec;
use crate::error::{Error, Result, display_path, usage};
use crate::format::{Deferred, Format, HeldBack, Spooling};
use crate::progress::Progress;
use crate::sink::{AppendFile, Output, Sink, is_written_directly, resolve_links};
use crate::source::Input;

pub struct Outputs<'a> {
    pub main: Sink<'a>,
    pub dropped: Option<Sink<'a>>,
    pub rejects: Option<Sink<'a>>,
    pub appended: Option<Sink<'a>>,
    stats: Option<Sink<'a>>,
    /// The main output's path, if it must not replace an earlier batch.
    batch: Option<PathBuf>,
}

/// Refuses a job that would write one file twice, or over one that it only meant to read.
pub fn check_apart(job: &Job) -> Result<()> {
    let file = |path: &Path| resolve_links(path).ok().filter(|_| !is_written_directly(path));
    let files = |inputs: &[Input]| -> Vec<PathBuf> {
        inputs.iter().filter_map(|input| file(input.path()?)).collect()
    };
    let others =
        [("--dropped", &job.dropped), ("--rejects", &job.rejects), ("--stats", &job.stats)];
    let others =
        others.into_iter().filter_map(|(option, output)| Some((option, output.as_ref()?.path()?)));
    let outputs = others
        .chain(job.append_to.as_deref().map(|path| ("--append-to", path)))
        .chain(job.output.path().map(|path| ("-o", path)));
    let history =
        job.seen.iter().chain(&job.bloom).find_map(|location| location.canonicalize().ok());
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

pub struct Unopened<'a> {
    pub main: Output<'a>,
    pub dropped: Option<Output<'a>>,
    pub rejects: Option<Output<'a>>,
    pub stats: Option<Output<'a>>,
    pub append_to: Option<PathBuf>,
    /// Its keys will be remembered, so the main output must survive a power cut.
    pub is_durable: bool,
    pub spares_batch: bool,
}

/// A store will not give those records again.
fn check_no_batch(path: &Path) -> Result<()> {
    if is_written_directly(path) || !path.metadata().is_ok_and(|metadata| metadata.len() > 0) {
        return Ok(());
    }
    let problem = "it may hold an earlier run's records, which will not come again; move it, name another file, or say --force to replace it";
    Err(Error::input(display_path(path), problem))
}

impl<'a> Outputs<'a> {
    pub fn open(
        outputs: Unopened<'a>,
        spec: &Spec,
        plan: &Plan,
        spooling: &Spooling,
        progress: &Progress,
    ) -> Result<Self> {
        let batch = outputs.main.path().filter(|_| outputs.spares_batch).map(PathBuf::from);
        batch.as_deref().map_or(Ok(()), check_no_batch)?;
        let (cap, threads) = (plan.cap, plan.threads());
        let open =
            |output: Option<Output<'a>>| output.map(|output| output.open(cap, threads)).transpose();
        let (main, dropped, rejects, stats) = (
            outputs.main.open_with(cap, threads, outputs.is_durable)?,
            open(outputs.dropped)?,
            open(outputs.rejects)?,
            open(outputs.stats)?,
        );
        let append = |path: PathBuf| {
            let reading = &spec.sides[0].0;
            let file = AppendFile::lock(
                &path,
                reading.format.is_text().then_some(reading.line_end),
                progress,
            )?;
            let sink = Sink::new(display_path(&path), Box::new(file), None);
            // A key counts as known only once its record is out, so that a failure loses nothing.
            let is_out_at_once =
                !main.is_staged() && !spec.is_sorted && spec.output_format != Format::Npy;
            if is_out_at_once {
                Ok(sink)
            } else {
                sink.through(|next| Ok(Box::new(HeldBack { body: Deferred::new(spooling), next })))
            }
        };
        let appended = outputs.append_to.map(append).transpose()?;
        Ok(Self { main, dropped, rejects, appended, stats, batch })
    }

    /// Completes every output before any takes its name. `stats` is asked last, for all the costs.
    pub fn commit(self, progress: &Progress, stats: impl FnOnce() -> String) -> Result<()> {
        let sinks = [self.dropped, self.rejects, Some(self.main)];
        let mut closed: Vec<_> =
            sinks.into_iter().flatten().map(Sink::close).collect::<Result<_>>()?;
        let stats = stats();
        if let Some(sink) = self.stats {
            closed.insert(0, sink.write(stats.as_bytes()).and_then(|()| sink.close())?);
        }
        progress.check()?;
        // Another run may have been quicker.
        self.batch.as_deref().map_or(Ok(()), check_no_batch)?;
        closed.into_iter().try_for_each(|closed| closed.commit())?;
        self.appended.map_or(Ok(()), |sink| sink.close()?.commit())
    }
}
