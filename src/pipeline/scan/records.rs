//! The scan driver for records: the loops in which workers take batches from the inputs to sinks.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;

use super::context::JobContext;
use crate::batch::{
    Batch, BatchSelection, BatchSink, BatchSource, BatchWriter, ByteColumn, TokenLog,
};
use crate::engine::group::GroupBy;
use crate::engine::selection::Selection;
use crate::error::Result;
use crate::exec::{self, Phase, Sequencer, Worker};
use crate::pipeline::input::{DecodingSource, InputSet};
use crate::plan::strategy::Timing;

/// What a first pass does with each batch.
///
/// A batch is *admitted* at once while the group-by's in-memory table can say which records to
/// keep. From then on, batches are *deferred*: the group-by only takes their keys.
#[derive(Clone, Copy, Default)]
pub struct Scan<'s, 'j> {
    /// Without a group-by, all records are selected.
    pub group_by: Option<&'s GroupBy<'j>>,
    /// These take each admitted batch, in turn.
    pub sinks: &'s [&'s dyn BatchSink],
    /// Takes each deferred batch.
    pub log: Option<&'s TokenLog<'j>>,
    /// The log takes the admitted batches too.
    pub logs_all: bool,
    /// Sees the keys of each deferred batch.
    pub preview: Option<&'s (dyn Fn(ByteColumn) + Sync)>,
}

impl<'j> Scan<'_, 'j> {
    /// Reads `inputs` to their end, or until a live pipe pauses.
    pub fn run<'a>(self, context: &JobContext<'j, 'a>, inputs: &InputSet<'j, 'a>) -> Result<()> {
        let source = DecodingSource::new(inputs);
        let sequencer = Sequencer::default();
        // Once one batch has been logged, all later batches will be.
        let is_logging = AtomicBool::new(self.logs_all);
        exec::run(context.plan.memory.threads(), context.progress, |worker| {
            let mut reader = source.reader(worker)?;
            let mut group_by = self.group_by.map(GroupBy::writer).transpose()?;
            let mut writers = SinkWriters::new(self.sinks, worker)?;
            let mut selection = BatchSelection::default();
            while let Some(batch) = reader.next()? {
                // Hashing keys and making a token are slow, so they are done before the sequencer.
                if let Some(group_by) = &mut group_by {
                    group_by.hash(batch.keys);
                }
                let token = is_logging.load(Relaxed).then(|| batch.origin.token());
                let is_admitted = sequencer.pass(worker, || {
                    if inputs.is_main() {
                        context.outputs.write_headers()?;
                    }
                    let is_admitted = match self.group_by {
                        Some(group_by) => group_by.admit(batch.keys, worker)?,
                        None => true,
                    };
                    if let Some(log) = self.log
                        && (self.logs_all || !is_admitted)
                    {
                        is_logging.store(true, Relaxed);
                        log.push(
                            batch.positions(),
                            token.unwrap_or_else(|| batch.origin.token()),
                        )?;
                    }
                    Ok(is_admitted)
                })?;
                let side = inputs.side(batch.input);
                match &mut group_by {
                    None => selection.keep_all(batch.keys),
                    Some(group_by) if is_admitted => {
                        group_by.select(batch.keys, side, &mut selection, worker)?
                    }
                    Some(group_by) => group_by.defer(&batch, side)?,
                }
                if is_admitted {
                    writers.write(&batch, &mut selection)?;
                } else if inputs.is_main() {
                    self.note_deferred(context, &batch);
                }
            }
            if let Some(group_by) = group_by {
                group_by.finish()?;
            }
            writers.finish()
        })?;
        if let Some(group_by) = self.group_by {
            group_by.end_run();
        }
        Ok(())
    }

    fn note_deferred(&self, context: &JobContext, batch: &Batch) {
        if let Some(preview) = self.preview {
            preview(batch.keys);
        }
        if context.plan.timing == Timing::Live && self.group_by.is_some_and(GroupBy::has_overflowed)
        {
            context.progress.defer_output();
        }
    }
}

/// The second pass: reads the logged batches again, and gives them to `sinks` with their selection.
pub fn replay(
    context: &JobContext,
    log: &TokenLog,
    selection: Selection,
    sinks: &[&dyn BatchSink],
) -> Result<()> {
    context
        .progress
        .begin(Phase::Select, Some(log.input_bytes()));
    let source = DecodingSource::new(&context.inputs);
    let whole_selection = Mutex::new(selection);
    let wants_keys = sinks.iter().any(|sink| sink.needs_keys());
    exec::run(context.plan.memory.threads(), context.progress, |worker| {
        let mut reader = source.reader(worker)?;
        let mut writers = SinkWriters::new(sinks, worker)?;
        let mut selection = BatchSelection::default();
        while let Some(batch) = reader.next_logged(log, wants_keys, &mut |rows| {
            whole_selection.lock().take(rows, &mut selection)
        })? {
            writers.write(&batch, &mut selection)?;
        }
        writers.finish()
    })
}

/// One worker's writers to a chain of sinks.
struct SinkWriters<'w>(Vec<Box<dyn BatchWriter + 'w>>);

impl<'w> SinkWriters<'w> {
    fn new(sinks: &[&'w dyn BatchSink], worker: &'w Worker) -> Result<Self> {
        let writers = sinks.iter().map(|sink| sink.writer(worker));
        Ok(Self(writers.collect::<Result<_>>()?))
    }

    fn write(&mut self, batch: &Batch, selection: &mut BatchSelection) -> Result<()> {
        for writer in &mut self.0 {
            writer.write(batch, selection)?;
        }
        Ok(())
    }

    fn finish(self) -> Result<()> {
        for writer in self.0 {
            writer.finish()?;
        }
        Ok(())
    }
}
