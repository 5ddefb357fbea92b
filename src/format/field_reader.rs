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

    /// The batch's keys are the fields that `dialect` takes for the key, as they are.
    pub fn read(&mut self, dialect: &Dialect, chunk: &Chunk, name: &str) -> Result<&BatchBuilder> {
        let room = self.limits.key_room(chunk.is_long());
        self.batch.clear(Some(room), None)?;
        let (place, bytes, line_end) = (&chunk.place, &chunk.bytes, dialect.line_end());
        // Finding the keys has seen to the malformed records.
        let mut errors = ErrorSink {
            name,
            place,
            bytes,
            line_end,
            is_side: false,
            reject: Some(&mut |_| Ok(())),
        };
        dialect
            .parse(&mut self.batch, &mut errors)
            .map(|()| &self.batch)
    }

    /// Gives back what a long record has made resident.
    pub fn release(&mut self) {
        self.batch.release();
    }
}

impl Dialect {
    /// Takes the last of its key fields out, and returns a dialect that reads only that.
    pub fn split_off_last_field(&mut self) -> Self {
        match self {
            Self::Table(table) => Self::Table(table.split_off_last_field()),
            Self::Json(json) => Self::Json(json.split_off_last_field()),
            Self::Lines(lines) => Self::Lines(lines.split_off_last_field()),
            Self::Ids(_) | Self::Bytes(_) => unreachable!("only formats with fields take a key"),
        }
    }
}
