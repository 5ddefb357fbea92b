//! A job's output files, which get their names only when all of them are complete.
//!
//! The order of calls is [`OutputFiles::open`], [`OutputFiles::begin`], [`OutputFiles::end_round`]
//! after each round but the last, [`OutputFiles::commit`] and [`RenamedOutputs::finish`].

use std::path::PathBuf;

use super::path_checks::check_no_earlier_output;
use super::renderers::Renderers;
use crate::error::Result;
use crate::exec::Progress;
use crate::format::{Dialect, IdDialect, Renderer};
use crate::io::output::{AppendFile, Durability, Output, RenamedOutput, Sink, SpoolOptions};
use crate::plan::memory::MemoryPlan;
use crate::plan::spec::Spec;

/// The outputs that a job names, before they are opened.
pub struct Destinations<'a> {
    pub main: Output<'a>,
    pub dropped: Option<Output<'a>>,
    pub rejects: Option<Output<'a>>,
    pub stats: Option<Output<'a>>,
    pub append_to: Option<PathBuf>,
    /// The main output must be known to have arrived, as before its keys are remembered.
    pub is_durable: bool,
    /// The main output must not replace a file that has records.
    pub protects_output: bool,
}

pub struct OutputFiles<'a> {
    pub main: Sink<'a>,
    /// The main output goes nowhere.
    pub is_discarded: bool,
    pub dropped: Option<Sink<'a>>,
    pub rejects: Option<Sink<'a>>,
    /// Holds records back until they are committed to `append_file`.
    pub appended: Option<Sink<'a>>,
    append_file: Option<AppendFile>,
    stats: Option<Sink<'a>>,
    /// The main output's path, if it must not replace a file that has records.
    protected_path: Option<PathBuf>,
}

impl<'a> OutputFiles<'a> {
    pub fn open(
        destinations: Destinations<'a>,
        spec: &Spec,
        memory: &MemoryPlan,
        spooling: &SpoolOptions,
        progress: &Progress,
    ) -> Result<Self> {
        let protected_path = destinations
            .main
            .path()
            .filter(|_| destinations.protects_output);
        let protected_path = protected_path.map(PathBuf::from);
        let is_discarded = matches!(destinations.main, Output::Discard);
        let durability = if destinations.is_durable {
            Durability::Confirmed(progress)
        } else {
            Durability::Normal
        };
        let threads = memory.threads();
        let main = destinations
            .main
            .open_with(memory.cap, threads, durability)?;

        let open = |output: Output<'a>| output.open(memory.cap, threads).map(Sink::secondary);
        let dropped = destinations.dropped.map(open).transpose()?;
        let rejects = destinations.rejects.map(open).transpose()?;
        let stats = destinations.stats.map(open).transpose()?;
        let lock = |path: PathBuf| {
            let options = &spec.side_files[0].options;
            let line_end = options.format.is_text().then_some(options.line_end);
            AppendFile::lock(&path, line_end, spooling, progress)
        };
        let append_file = destinations.append_to.map(lock).transpose()?;
        Ok(Self {
            main,
            is_discarded,
            dropped,
            rejects,
            appended: append_file.as_ref().map(AppendFile::sink),
            append_file,
            stats,
            protected_path,
        })
    }

    /// Starts each output's format. `leading` is the dialect of the first input with records.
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
        if let Some(sink) = self.dropped {
            self.dropped = Some(begin(sink, &renderers.dropped)?);
        }
        Ok(self)
    }

    /// Waits until the round's records have arrived, and only then appends them.
    pub fn end_round(&self) -> Result<()> {
        self.main.sync()?;
        if let Some(file) = &self.append_file {
            file.commit()?;
        }
        Ok(())
    }

    /// Completes every output, and then gives each its name. `stats` is called once the other
    /// outputs are complete, so that it includes their cost.
    pub fn commit(
        self,
        progress: &Progress,
        stats: impl FnOnce() -> String,
    ) -> Result<RenamedOutputs> {
        let secondary = self.dropped.into_iter().chain(self.rejects);
        let mut secondary: Vec<_> = secondary.map(Sink::close).collect::<Result<_>>()?;
        let main = self.main.close()?;
        let stats = stats();
        if let Some(sink) = self.stats {
            sink.write(stats.as_bytes())?;
            secondary.insert(0, sink.close()?);
        }
        progress.check()?;
        // Another run may have written the file since this job began.
        if let Some(path) = &self.protected_path {
            check_no_earlier_output(path)?;
        }
        // The main output goes last, since it may replace an input that has the dropped records.
        for output in secondary {
            output.commit()?;
        }
        Ok(RenamedOutputs {
            main: main.rename()?,
            append_file: self.append_file,
        })
    }
}

/// Outputs that have their names.
#[must_use]
pub struct RenamedOutputs {
    main: RenamedOutput,
    append_file: Option<AppendFile>,
}

impl RenamedOutputs {
    /// Makes the main output's name durable, and only then appends its records.
    pub fn finish(self) -> Result<()> {
        self.main.sync()?;
        if let Some(file) = self.append_file {
            file.commit()?;
            file.sync()?;
        }
        Ok(())
    }
}
