//! A job's open outputs, and how records and headers are written to them.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::files::OutputFiles;
use super::renderers::Renderers;
use crate::batch::NullLine;
use crate::engine::sort::Sorter;
use crate::error::{InputErrorKind, Result};
use crate::exec::{PerWorker, Phase, Progress};
use crate::format::table::{RowWriter, Table};
use crate::format::{Dialect, IdWriter, Renderer, write_header};
use crate::io::input::PREAMBLE_LIMIT;
use crate::io::output::{BufferedOutput, OrderedWriter, Sink};
use crate::memory::MIB;
use crate::pipeline::input::SchemaCheck;
use crate::plan::memory::MemoryPlan;
use crate::plan::spec::{AppendMode, Spec};
use crate::sys::Scratch;

pub struct RecordOutputs<'j, 'a> {
    pub files: &'j OutputFiles<'a>,
    pub renderers: Renderers,
    pub spec: &'j Spec,
    pub memory: &'j MemoryPlan,
    pub schema_check: &'j SchemaCheck,
    /// The dialect of the first input with records.
    pub leading: &'j Dialect,
    /// A table's title and header are still to be written.
    pub needs_headers: AtomicBool,
}

impl<'j, 'a> RecordOutputs<'j, 'a> {
    /// Whether records are only counted.
    pub fn writes_nothing(&self) -> bool {
        self.files.is_discarded && self.files.dropped.is_none() && self.files.appended.is_none()
    }

    /// For a job on IDs.
    pub fn id_writer(&self) -> &IdWriter {
        match &self.renderers.main {
            Renderer::Ids(writer) => writer,
            _ => unreachable!("a job on IDs writes IDs"),
        }
    }

    /// The main output, for the partitions of an engine that holds `engine_bytes` of IDs.
    pub fn id_output(&self, engine_bytes: u64) -> Result<BufferedOutput<'j, 'a>> {
        // A small job would spend longer on clearing a huge page than on filling it.
        let small_page_bytes = if engine_bytes < 4 * MIB as u64 {
            usize::MAX
        } else {
            0
        };
        let buffers = PerWorker::new(self.memory.threads(), || {
            Scratch::with_huge_pages(self.memory.out_bytes, small_page_bytes)
        })?;
        Ok(BufferedOutput::new(&self.files.main, buffers))
    }

    /// Writes the sorter's records to the main output.
    pub fn write_sorted(&self, sorter: Sorter, progress: &Progress) -> Result<()> {
        let threads = self.memory.threads();
        let buffers = PerWorker::new(threads, || Scratch::new(self.memory.out_bytes))?;
        let output = BufferedOutput::new(&self.files.main, buffers);
        let renderer = &self.renderers.main;
        progress.begin(Phase::Write, Some(sorter.bytes()));
        sorter.for_each_partition(threads, progress, &|mut part, worker| {
            output.write_task(worker, |out| {
                if self.spec.policy.has_counts {
                    part.try_for_each(|entry| renderer.counted(entry.record, entry.count, out))
                } else {
                    part.try_for_each(|entry| renderer.plain(entry.record, out))
                }
            })
        })
    }

    /// Writes a batch's null lines at once, which puts them before all the sorted IDs.
    pub fn write_null_lines(&self, lines: &[NullLine], mut out: OrderedWriter) -> Result<()> {
        for &line in lines {
            self.write_null_line(line, self.spec.policy.has_counts, &mut out)?;
        }
        out.end_task()
    }

    pub fn write_null_line(
        &self,
        line: NullLine,
        is_counted: bool,
        out: &mut OrderedWriter,
    ) -> Result<()> {
        let renderer = Renderer::Lines { end: b'\n' };
        let text = self.spec.null_lines[line.text as usize].as_bytes();
        if is_counted {
            renderer.counted(text, 1, out)
        } else {
            renderer.plain(text, out)
        }
    }

    /// How the file to append to is written.
    pub fn append_renderer(&self) -> Renderer {
        match (
            &self.renderers.appended,
            self.schema_check.append_layout.get(),
        ) {
            (&Renderer::Table { columns, .. }, Some(layout)) => Renderer::Table {
                syntax: layout.syntax,
                columns,
                may_be_unquoted: false,
            },
            (renderer, _) => renderer.clone(),
        }
    }

    /// `None` unless the rows of `table` must be rewritten for `renderer`.
    pub fn row_writer<'t>(
        &self,
        table: &'t Table,
        renderer: &Renderer,
        is_append_file: bool,
    ) -> Option<RowWriter<'t>> {
        let schema = self.schema_check.schema.get()?;
        let &Renderer::Table { mut syntax, .. } = renderer else {
            return None;
        };
        if is_append_file && let Some(layout) = self.schema_check.append_layout.get() {
            return table.row_writer(syntax, layout.order.as_ref());
        }
        // The first of several unquoted files may have had no quote character to show its syntax.
        if syntax == schema.syntax && self.schema_check.drops_quotes_of(table) {
            syntax.quote = None;
        }
        table.row_writer(syntax, None)
    }

    /// Writes a table's title and header to each output that takes rows. Later calls do nothing.
    pub fn write_headers(&self) -> Result<()> {
        let Some(table) = self.leading.table() else {
            return Ok(());
        };
        if !self.needs_headers.swap(false, Relaxed) {
            return Ok(());
        }
        let is_counted = self.spec.policy.has_counts;
        self.write_header(table, &self.files.main, &self.renderers.main, is_counted)?;
        if let Some(sink) = &self.files.dropped {
            self.write_header(table, sink, &self.renderers.dropped, false)?;
        }
        let appends_to_empty_table = self.spec.append_mode == Some(AppendMode::Records)
            && self.schema_check.append_layout.get().is_none();
        if appends_to_empty_table
            && !table.is_empty()
            && let Some(sink) = &self.files.appended
        {
            self.write_header(table, sink, &self.renderers.appended, false)?;
        }
        Ok(())
    }

    fn write_header(
        &self,
        table: &Table,
        sink: &Sink,
        renderer: &Renderer,
        is_counted: bool,
    ) -> Result<()> {
        let &Renderer::Table { syntax, .. } = renderer else {
            unreachable!("a table is written as a table")
        };
        let schema = self.schema_check.schema.get();
        let row = match schema.and_then(|schema| schema.header.as_ref()) {
            Some(header) => header
                .in_syntax(syntax, 2 * PREAMBLE_LIMIT)
                .map_err(|fault| InputErrorKind::Unsupported.at("the header", fault.explain()))?,
            None => Default::default(),
        };
        write_header(table, &row, syntax, is_counted, sink)
    }
}
