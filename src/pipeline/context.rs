//! What the workers of a running job share.

use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::outputs::Outputs;
use super::pass::{Inputs, Pass};
use super::renderers::Renderers;
use super::report::Tally;
use super::schema_check::SchemaCheck;
use crate::error::{Error, Result};
use crate::exec::Progress;
use crate::format::table::{RowWriter, Table};
use crate::format::{
    BatchBuilder, Dialect, ErrorSink, JsonLayout, KeyKind, NullLine, Renderer, wrapper_hint,
    write_header,
};
use crate::io::input::{Chunk, PREAMBLE_LIMIT};
use crate::io::output::{OrderedWriter, Sink};
use crate::memory::BufferPool;
use crate::plan::memory::MemoryPlan;
use crate::plan::options::Keyless;
use crate::plan::spec::{Appends, Spec};

pub struct Context<'j, 'a> {
    pub spec: &'j Spec,
    pub plan: &'j MemoryPlan,
    pub main: Inputs<'j>,
    pub sides: Option<Inputs<'j>>,
    pub outputs: &'j Outputs<'a>,
    pub store: &'j BufferPool,
    pub progress: &'j Progress,
    pub schema_check: &'j SchemaCheck,
    pub key_kind: KeyKind,
    pub keyless: Option<Keyless>,
    pub renderers: Renderers,
    /// Of the first main input with any rows.
    pub leading: &'j Dialect,
    /// Its title and header are still to be written.
    pub needs_headers: AtomicBool,
    /// What to say if the first record is the only one, and wraps the real ones.
    pub wrapper_hint: OnceLock<String>,
    pub input_bytes: Option<u64>,
    pub plain_files: Vec<(PathBuf, u64)>,
    /// Records from a pipe go out as they arrive.
    pub is_live: bool,
    pub is_discarded: bool,
    /// For each input, once it is open: the dialect that reads the field whose changes count.
    pub watched: &'j [OnceLock<Dialect>],
    pub tally: Tally,
    pub is_all_digits: AtomicBool,
}

impl<'j, 'a> Context<'j, 'a> {
    pub fn pass(&'j self, inputs: Inputs<'j>) -> Pass<'j, 'a> {
        Pass::new(
            inputs,
            self.outputs.rejects.as_ref(),
            self.keyless,
            &self.tally,
        )
    }

    /// Whether records are only counted.
    pub fn writes_nothing(&self) -> bool {
        self.is_discarded && self.outputs.dropped.is_none() && self.outputs.appended.is_none()
    }

    /// Where a record of the main inputs is, for a message.
    pub fn place_of(&self, batch: &BatchBuilder, chunk: &Chunk, index: usize) -> String {
        let (source, Chunk { place, bytes, .. }) = (self.main.source, chunk);
        let (name, line_end) = (
            source.name(place.input),
            source.framing(place.input).line_end(),
        );
        let record = batch.records(bytes).get(index).and_then(<[u8]>::first);
        let at = record
            .and_then(|first| bytes.element_offset(first))
            .unwrap_or(0);
        ErrorSink {
            name,
            place,
            bytes,
            line_end,
            is_side: false,
            reject: None,
        }
        .place_of(at)
    }

    /// Keeps `is_all_digits` true for as long as it is.
    pub fn note_digits(&self, chunk: &[u8]) {
        let is_allowed = |byte: &u8| byte.is_ascii_digit() || b"\r\n".contains(byte);
        if self.is_all_digits.load(Relaxed)
            && !chunk.iter().fold(true, |all, byte| all & is_allowed(byte))
        {
            self.is_all_digits.store(false, Relaxed);
        }
    }

    /// Notes a first record that may be the wrapper of a whole file, where no key would show that.
    pub fn note_wrapper(&self, batch: &BatchBuilder, chunk: &Chunk) {
        if chunk.place.position == 0
            && self.spec.format == crate::Format::Json
            && matches!(self.leading, Dialect::Json(json) if json.layout != JsonLayout::Array && json.paths.is_empty())
            && let Some(hint) = batch
                .records(&chunk.bytes)
                .iter()
                .flatten()
                .next()
                .and_then(wrapper_hint)
        {
            self.wrapper_hint.get_or_init(|| hint);
        }
    }

    /// What the sorter is to compare, if that is not the key itself.
    #[inline(always)]
    pub fn sort_key(&self, key: &[u8]) -> Option<[u8; 9]> {
        match &self.key_kind {
            KeyKind::Ids { domain, .. } if domain.is_ambiguous() => Some(domain.sort_key(key)),
            _ => None,
        }
    }

    /// Counts the lines of a main input that stand for no ID.
    pub fn tally_null_lines(&self, lines: &[NullLine]) {
        let count = lines.len() as u64;
        if count > 0 {
            self.tally.sound.add(count);
            self.tally.keyless.add(count);
            self.tally
                .written
                .add(if self.spec.keeps_null_lines { count } else { 0 });
        }
    }

    pub fn write_null_line(
        &self,
        line: NullLine,
        is_counted: bool,
        out: &mut OrderedWriter,
    ) -> Result<()> {
        let (renderer, text) = (
            Renderer::Lines { end: b'\n' },
            self.spec.null_lines[line.text as usize].as_bytes(),
        );
        if is_counted {
            renderer.counted(text, 1, out)
        } else {
            renderer.plain(text, out)
        }
    }

    /// How the file to append to is written.
    pub fn list_renderer(&self) -> Renderer {
        match (&self.renderers.appended, self.schema_check.list.get()) {
            (&Renderer::Table { columns, .. }, Some(list)) => Renderer::Table {
                syntax: list.syntax,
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
        is_list: bool,
    ) -> Option<RowWriter<'t>> {
        let (&Renderer::Table { mut syntax, .. }, schema) =
            (renderer, self.schema_check.schema.get()?)
        else {
            return None;
        };
        let list = self.schema_check.list.get().filter(|_| is_list);
        // The first of several unquoted files may have had no quote to show that by.
        if list.is_none() && syntax == schema.syntax && self.schema_check.drops_quotes_of(table) {
            syntax.quote = None;
        }
        table.row_writer(syntax, list.and_then(|list| list.order.as_ref()))
    }

    /// Writes a table's title and header to each output that takes its rows, unless that is done.
    pub fn write_headers(&self) -> Result<()> {
        let Some(table) = self
            .leading
            .table()
            .filter(|_| self.needs_headers.swap(false, Relaxed))
        else {
            return Ok(());
        };
        let header = self
            .schema_check
            .schema
            .get()
            .and_then(|schema| schema.header.as_ref());
        let write = |sink: &Sink, renderer: &Renderer, is_counted| {
            let &Renderer::Table { syntax, .. } = renderer else {
                unreachable!("a table is written as one")
            };
            let row = header
                .map(|header| header.in_syntax(syntax, 2 * PREAMBLE_LIMIT))
                .transpose();
            let row = row.map_err(|fault| Error::malformed("the header", fault.explain()))?;
            write_header(table, &row.unwrap_or_default(), syntax, is_counted, sink)
        };
        write(
            &self.outputs.main,
            &self.renderers.main,
            self.spec.selection.counts,
        )?;
        if let Some(sink) = &self.outputs.dropped {
            write(sink, &self.renderers.dropped, false)?;
        }
        let is_new_list =
            self.spec.appends == Some(Appends::Records) && self.schema_check.list.get().is_none();
        match &self.outputs.appended {
            Some(sink) if is_new_list && !table.is_empty() => {
                write(sink, &self.renderers.appended, false)
            }
            _ => Ok(()),
        }
    }
}
