//! One reading of a source: what each worker does with a chunk before an engine sees its keys.

use parking_lot::Mutex;

use super::field_check::FieldCheck;
use super::report::Tally;
use crate::engine::group::Side;
use crate::error::Result;
use crate::exec::Worker;
use crate::format::{BatchBuilder, DecodeOptions, Dialect, ErrorSink, ReadOptions};
use crate::io::input::{Chunk, Source};
use crate::io::output::{OrderedOutput, Sink};
use crate::plan::memory::REJECTS_BUFFER;

/// A source of main inputs or of side files.
#[derive(Clone, Copy)]
pub struct Inputs<'j> {
    pub source: &'j Source<'j, Dialect>,
    pub readings: &'j [(ReadOptions, Side)],
}

pub struct Pass<'j, 'a> {
    pub inputs: Inputs<'j>,
    rejects: Option<OrderedOutput<'j, 'a>>,
    /// Records were counted, and rejects written, by an earlier pass.
    is_repeat: bool,
    keeps_keyless: bool,
    field_check: Option<Mutex<FieldCheck>>,
    tally: &'j Tally,
}

impl<'j, 'a> Pass<'j, 'a> {
    pub fn new(
        inputs: Inputs<'j>,
        rejects: Option<&'j Sink<'a>>,
        keyless: Option<super::Keyless>,
        tally: &'j Tally,
    ) -> Self {
        // A side file's malformed record could be the one that was to match, so it is an error.
        let rejects = rejects
            .filter(|_| inputs.readings[0].1 == Side::Main)
            .map(OrderedOutput::new);
        let has_fields = inputs
            .readings
            .iter()
            .any(|(reading, _)| !reading.keys.is_empty());
        let field_check = match inputs.readings[0].1 {
            _ if !has_fields => None,
            Side::Main => keyless.is_none().then(FieldCheck::for_inputs),
            _ => Some(FieldCheck::for_side_files(keyless.is_some())),
        };
        let keeps_keyless = keyless != Some(super::Keyless::Drop);
        Self {
            inputs,
            rejects,
            is_repeat: false,
            keeps_keyless,
            field_check: field_check.map(Mutex::new),
            tally,
        }
    }

    /// The same records again, with nothing counted or complained of twice.
    pub fn repeat(self) -> Self {
        Self {
            is_repeat: true,
            field_check: None,
            ..self
        }
    }

    /// Readies it for another crew.
    pub fn restart(&mut self) {
        self.rejects.iter_mut().for_each(OrderedOutput::reset);
    }

    pub fn side(&self, chunk: &Chunk) -> Side {
        self.inputs.readings[chunk.place.input].1
    }

    pub fn dialect(&self, chunk: &Chunk) -> &'j Dialect {
        self.inputs.source.framing(chunk.place.input)
    }

    /// Runs `decode` on a chunk, and sees to the malformed records that it finds.
    pub fn decode<'c, T>(
        &self,
        worker: &Worker,
        chunk: &'c Chunk,
        wants_keys: bool,
        decode: impl FnOnce(&Dialect, DecodeOptions, &mut ErrorSink<'c, '_>) -> Result<T>,
    ) -> Result<T> {
        let (dialect, is_main) = (self.dialect(chunk), self.side(chunk) == Side::Main);
        // Only finding keys shows which records are malformed.
        let purpose = DecodeOptions {
            is_long: chunk.is_long(),
            wants_keys: wants_keys || self.rejects.is_some(),
            keeps_keyless: self.keeps_keyless,
        };
        let (name, line_end) = (
            self.inputs.source.name(chunk.place.input),
            dialect.line_end(),
        );
        let mut errors = ErrorSink {
            name,
            place: &chunk.place,
            bytes: &chunk.bytes,
            line_end,
            is_side: !is_main,
            reject: None,
        };
        let Some(output) = &self.rejects else {
            return decode(dialect, purpose, &mut errors);
        };
        if self.is_repeat {
            return decode(
                dialect,
                purpose,
                &mut ErrorSink {
                    reject: Some(&mut |_| Ok(())),
                    ..errors
                },
            );
        }
        let mut buffer = Vec::with_capacity(REJECTS_BUFFER);
        let mut out = output.writer(worker, &mut buffer);
        let mut reject = |record: &[u8]| {
            self.tally.rejected.add(1);
            out.put(record)
                .and_then(|()| out.put(if record.ends_with(b"\n") { b"" } else { b"\n" }))
        };
        let decoded = decode(
            dialect,
            purpose,
            &mut ErrorSink {
                reject: Some(&mut reject),
                ..errors
            },
        )?;
        out.end_task().map(|()| decoded)
    }

    pub fn checks_fields(&self) -> bool {
        self.field_check.is_some()
    }

    /// Must see the chunks in order.
    pub fn check_fields(&self, chunk: &Chunk, batch: &BatchBuilder) -> Result<()> {
        let (name, reading) = (
            self.inputs.source.name(chunk.place.input),
            &self.inputs.readings[chunk.place.input].0,
        );
        self.field_check.iter().try_for_each(|check| {
            check
                .lock()
                .see(name, chunk, batch, self.dialect(chunk), &reading.keys)
        })
    }
}
