//! Reads one more field of records whose keys have been found already.

use super::batch_builder::BatchBuilder;
use super::decoder::DecoderLimits;
use super::dialect::Dialect;
use super::error_sink::ErrorSink;
use crate::error::Result;
use crate::io::input::Chunk;
use crate::key::KeyRules;

pub struct FieldReader {
    batch: BatchBuilder,
    limits: DecoderLimits,
}

impl FieldReader {
    pub fn new(limits: DecoderLimits) -> Result<Self> {
        Ok(Self {
            batch: BatchBuilder::new(KeyRules::default(), limits.max_records)?,
            limits,
        })
    }

    /// Returns a batch whose keys are the key fields of `dialect`, not normalised.
    pub fn read(&mut self, dialect: &Dialect, chunk: &Chunk, name: &str) -> Result<&BatchBuilder> {
        let max_key_bytes = self.limits.max_key_bytes(chunk.is_long());
        self.batch.clear(Some(max_key_bytes), None)?;
        // Malformed records were reported or rejected when the keys were found.
        let mut errors = ErrorSink {
            name,
            place: &chunk.place,
            line_end: dialect.line_end(),
            ..ErrorSink::ignored(&chunk.bytes)
        };
        dialect.parse(&mut self.batch, &mut errors)?;
        Ok(&self.batch)
    }

    /// Frees the memory that a long record has taken.
    pub fn release(&mut self) {
        self.batch.release();
    }
}
