//! What the workers of a running job share.

use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::checks::Agreement;
use super::delivery::Renderers;
use super::options::Keyless;
use super::outputs::Outputs;
use super::pass::{Inputs, Pass};
use super::plan::Plan;
use super::report::Tally;
use super::spec::{Appends, Spec};
use crate::error::Result;
use crate::format::{Batch, Complaints, Dialect, KeyKind, write_top};
use crate::progress::Progress;
use crate::source::Chunk;
use crate::spill::Store;

pub struct Context<'j, 'a> {
    pub spec: &'j Spec,
    pub plan: &'j Plan,
    pub main: Inputs<'j>,
    pub sides: Option<Inputs<'j>>,
    pub outputs: &'j Outputs<'a>,
    pub store: &'j Store,
    pub progress: &'j Progress,
    pub agreement: &'j Agreement,
    pub key_kind: KeyKind,
    pub keyless: Option<Keyless>,
    /// Records have their input's; IDs have their outputs'.
    pub id_renderers: Option<Renderers>,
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
        Pass::new(inputs, self.outputs.rejects.as_ref(), self.keyless, &self.tally)
    }

    /// That of the first main input with any rows, once there has been one.
    pub fn leading_dialect(&self) -> &Dialect {
        let source = self.main.source;
        self.agreement
            .leading
            .get()
            .and_then(|&input| source.opened_framing(input))
            .unwrap_or(source.framing(0))
    }

    pub fn renderers(&self) -> Renderers {
        self.id_renderers.unwrap_or_else(|| {
            let renderer = self.leading_dialect().renderer();
            Renderers { main: renderer, dropped: renderer, appended: renderer }
        })
    }

    /// Whether records are only counted.
    pub fn writes_nothing(&self) -> bool {
        self.is_discarded && self.outputs.dropped.is_none() && self.outputs.appended.is_none()
    }

    /// Where a record of the main inputs is, for a message.
    pub fn place_of(&self, batch: &Batch, chunk: &Chunk, index: usize) -> String {
        let (source, Chunk { place, bytes, .. }) = (self.main.source, chunk);
        let (name, line_end) = (source.name(place.input), source.framing(place.input).line_end());
        let record = batch.records(bytes).get(index).and_then(<[u8]>::first);
        let at = record.and_then(|first| bytes.element_offset(first)).unwrap_or(0);
        Complaints { name, place, bytes, line_end, reject: None }.place_of(at)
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

    /// Writes a table's title and header to each output that takes its rows.
    pub fn write_tops(&self, dialect: &Dialect) -> Result<()> {
        let Dialect::Table(table) = dialect else { return Ok(()) };
        let is_new = self.spec.appends == Some(Appends::Records)
            && self.agreement.append_has_header.get().is_none();
        write_top(table, self.spec.selection.counts, &self.outputs.main)?;
        self.outputs
            .dropped
            .iter()
            .chain(self.outputs.appended.iter().filter(|_| is_new))
            .try_for_each(|sink| write_top(table, false, sink))
    }
}
