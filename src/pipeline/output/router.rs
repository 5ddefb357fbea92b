//! Sends each record of a batch where the selection says: to the output or the sorter, to the
//! dropped records, and to the file to append to.

use super::records::RecordOutputs;
use crate::batch::{Batch, BatchSelection, BatchSink, BatchWriter};
use crate::engine::sort::{SortWriter, Sorter};
use crate::error::{InputErrorKind, Result};
use crate::exec::Worker;
use crate::format::table::RowWriter;
use crate::format::{Renderer, write_listed_key};
use crate::io::output::{OrderedOutput, OrderedWriter};
use crate::pipeline::input::InputSet;
use crate::plan::spec::AppendMode;
use crate::sys::Scratch;

/// Writes batches to the outputs, during one run of the thread pool.
pub struct OutputRouter<'r, 'j, 'a> {
    inputs: &'r InputSet<'j, 'a>,
    outputs: &'r RecordOutputs<'j, 'a>,
    /// Takes the kept records in place of the main output.
    sorter: Option<&'r Sorter<'j>>,
    main: OrderedOutput<'j, 'a>,
    dropped: Option<OrderedOutput<'j, 'a>>,
    appended: Option<OrderedOutput<'j, 'a>>,
}

impl<'r, 'j, 'a> OutputRouter<'r, 'j, 'a> {
    pub fn new(
        inputs: &'r InputSet<'j, 'a>,
        outputs: &'r RecordOutputs<'j, 'a>,
        sorter: Option<&'r Sorter<'j>>,
    ) -> Self {
        let files = outputs.files;
        Self {
            inputs,
            outputs,
            sorter,
            main: OrderedOutput::new(&files.main),
            dropped: files.dropped.as_ref().map(OrderedOutput::new),
            appended: files.appended.as_ref().map(OrderedOutput::new),
        }
    }
}

impl BatchSink for OutputRouter<'_, '_, '_> {
    fn writer<'w>(&'w self, worker: &'w Worker) -> Result<Box<dyn BatchWriter + 'w>> {
        Ok(Box::new(RouterWriter {
            router: self,
            worker,
            sorter: self.sorter.map(Sorter::writer),
            buffer: Scratch::new(self.outputs.memory.out_bytes)?,
            row: Scratch::default(),
        }))
    }

    /// An ID or a record of fixed width is its own key.
    fn needs_keys(&self) -> bool {
        let format = self.outputs.spec.format;
        self.sorter.is_some() || self.appended.is_some() || !format.is_text() || format.holds_ids()
    }
}

struct RouterWriter<'w, 'j, 'a> {
    router: &'w OutputRouter<'w, 'j, 'a>,
    worker: &'w Worker<'w>,
    sorter: Option<SortWriter<'w, 'j>>,
    /// Used for each output in turn.
    buffer: Scratch<u8>,
    /// For a row that is rewritten.
    row: Scratch<u8>,
}

impl BatchWriter for RouterWriter<'_, '_, '_> {
    fn write(&mut self, batch: &Batch, selection: &mut BatchSelection) -> Result<()> {
        let Self {
            router,
            worker,
            sorter,
            buffer,
            row,
        } = self;
        let OutputRouter {
            inputs, outputs, ..
        } = **router;
        inputs
            .decoding
            .counters
            .written
            .add(selection.kept_len() as u64);
        if outputs.writes_nothing() {
            return Ok(());
        }
        let mut selected = SelectedBatch {
            inputs,
            outputs,
            batch,
            selection,
            row,
        };
        if let Some(sorter) = sorter {
            selected.sort(sorter)?;
            if outputs.spec.keeps_null_lines {
                outputs.write_null_lines(batch.null_lines, router.main.writer(worker, buffer))?;
            }
        } else {
            selected.write(
                OutputRole::Main,
                &outputs.renderers.main,
                router.main.writer(worker, buffer),
            )?;
        }
        if let Some(output) = &router.dropped {
            selected.write(
                OutputRole::Dropped,
                &outputs.renderers.dropped,
                output.writer(worker, buffer),
            )?;
        }
        if let Some(output) = &router.appended {
            selected.append(output.writer(worker, buffer))?;
        }
        if batch.is_long {
            *row = Scratch::default();
        }
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<()> {
        self.sorter.map_or(Ok(()), SortWriter::finish)
    }
}

/// An output that takes records.
#[derive(Clone, Copy, PartialEq)]
enum OutputRole {
    Main,
    Dropped,
    /// The file to append to, which takes the kept records too.
    Appended,
}

struct SelectedBatch<'b, 'j, 'a> {
    inputs: &'b InputSet<'j, 'a>,
    outputs: &'b RecordOutputs<'j, 'a>,
    batch: &'b Batch<'b>,
    selection: &'b BatchSelection,
    row: &'b mut Scratch<u8>,
}

impl<'j> SelectedBatch<'_, 'j, '_> {
    /// Gives the kept records to the sorter.
    fn sort(&mut self, sorter: &mut SortWriter) -> Result<()> {
        let Self {
            inputs,
            outputs,
            batch,
            selection,
            ..
        } = *self;
        self.for_each_record(
            OutputRole::Main,
            &outputs.renderers.main,
            |index, record| {
                let key = batch.keys.get(index).unwrap_or_default();
                match inputs.decoding.key_kind.sort_key(key) {
                    Some(sort_key) => sorter.push(&sort_key, record, selection.count(index)),
                    None => sorter.push(key, record, selection.count(index)),
                }
            },
        )
    }

    /// Writes the kept or the dropped records, with the null lines that go to the same output.
    fn write(
        &mut self,
        role: OutputRole,
        renderer: &Renderer,
        mut out: OrderedWriter,
    ) -> Result<()> {
        let Self {
            outputs,
            batch,
            selection,
            ..
        } = *self;
        let takes_kept = role == OutputRole::Main;
        let is_counted = takes_kept && outputs.spec.policy.has_counts;
        let holds_nulls = matches!(renderer, Renderer::Ids(writer) if writer.is_text());
        let takes_nulls = holds_nulls && outputs.spec.keeps_null_lines == takes_kept;
        let null_lines = if takes_nulls { batch.null_lines } else { &[] };
        if !is_counted && null_lines.is_empty() && self.row_writer(role, renderer).is_none() {
            renderer.all(batch.records, &selection.is_kept, takes_kept, &mut out)?;
            return out.end_task();
        }
        let mut null_lines = null_lines.iter().copied().peekable();
        self.for_each_record(role, renderer, |index, record| {
            while let Some(line) = null_lines.next_if(|line| line.ids_before as usize <= index) {
                outputs.write_null_line(line, is_counted, &mut out)?;
            }
            if is_counted {
                renderer.counted(record, selection.count(index), &mut out)
            } else {
                renderer.plain(record, &mut out)
            }
        })?;
        for line in null_lines {
            outputs.write_null_line(line, is_counted, &mut out)?;
        }
        out.end_task()
    }

    /// Writes the kept records, or their keys, to the file to append to.
    fn append(&mut self, mut out: OrderedWriter) -> Result<()> {
        let Self { outputs, batch, .. } = *self;
        let renderer = outputs.append_renderer();
        let has_fields = outputs.spec.rules.has_fields;
        self.for_each_record(OutputRole::Appended, &renderer, |index, record| {
            let key = batch.keys.get(index).unwrap_or_default();
            if outputs.spec.flattening.is_keyless(key) {
                Ok(())
            } else if outputs.spec.append_mode == Some(AppendMode::Keys) {
                write_listed_key(key, has_fields, outputs.spec.flattening.several, &mut out)
            } else {
                renderer.plain(record, &mut out)
            }
        })?;
        out.end_task()
    }

    /// Gives `take` the index of each record for `role`, and its bytes as `renderer` needs them.
    #[inline(always)]
    fn for_each_record(
        &mut self,
        role: OutputRole,
        renderer: &Renderer,
        mut take: impl FnMut(usize, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let Self {
            outputs,
            batch,
            selection,
            ..
        } = *self;
        let mut records = selection.filter(batch.records, role != OutputRole::Dropped);
        let Some(mut writer) = self.row_writer(role, renderer) else {
            return records.try_for_each(|(index, record)| take(index, record));
        };
        let memory = outputs.memory;
        let max_len = memory
            .decoder
            .max_key_bytes(batch.is_long)
            .min(memory.chunks.max_record_len);
        if self.row.capacity() < max_len {
            *self.row = Scratch::new(max_len)?;
        }
        for (index, record) in records {
            let rewritten = writer.rewrite(record, max_len, self.row);
            rewritten.map_err(|fault| {
                InputErrorKind::Unsupported.at(batch.locate(index), fault.explain())
            })?;
            take(index, self.row)?;
        }
        Ok(())
    }

    /// `None` unless the batch has rows of a table that must be rewritten for `role`.
    fn row_writer(&self, role: OutputRole, renderer: &Renderer) -> Option<RowWriter<'j>> {
        let is_append_file = role == OutputRole::Appended;
        if is_append_file && self.outputs.spec.append_mode != Some(AppendMode::Records) {
            return None;
        }
        let table = self.inputs.chunks.framing(self.batch.input).table()?;
        self.outputs.row_writer(table, renderer, is_append_file)
    }
}
