//! Reads one more field of records whose keys have been found already.

use super::batch::Batch;
use super::complaints::Complaints;
use super::decoder::DecoderLimits;
use super::dialect::Dialect;
use super::lines::LineKey;
use crate::error::Result;
use crate::key::Rules;
use crate::source::Chunk;

pub struct FieldReader {
    batch: Batch,
    limits: DecoderLimits,
}

impl FieldReader {
    pub fn new(limits: DecoderLimits) -> Result<Self> {
        Ok(Self { batch: Batch::new(Rules::default(), limits.most_records)?, limits })
    }

    /// The batch's keys are the fields that `dialect` takes for the key, as they are.
    pub fn read(&mut self, dialect: &Dialect, chunk: &Chunk, name: &str) -> Result<&Batch> {
        let room = if chunk.is_long() { self.limits.long_key_bytes } else { self.limits.key_bytes };
        self.batch.clear(Some(room), false)?;
        let (place, bytes, line_end) = (&chunk.place, &chunk.bytes, dialect.line_end());
        // Finding the keys has seen to the malformed records.
        let mut complaints =
            Complaints { name, place, bytes, line_end, reject: Some(&mut |_| Ok(())) };
        dialect.parse(&mut self.batch, &mut complaints).map(|()| &self.batch)
    }

    /// Gives back what a long record has made resident.
    pub fn release(&mut self) {
        self.batch.release();
    }
}

impl Dialect {
    /// Takes only the last of its key fields for the key.
    pub fn keep_last_field(&mut self) {
        fn keep_last<T>(fields: &mut Vec<T>) {
            fields.drain(..fields.len().saturating_sub(1));
        }
        self.forget_top();
        match self {
            Self::Table(table) => keep_last(&mut table.key_columns),
            Self::Json(json) => keep_last(&mut json.paths),
            Self::Lines(lines) => {
                if let LineKey::Fields { numbers, .. } = &mut lines.key {
                    keep_last(numbers);
                }
            }
            Self::Ids(_) | Self::Bytes(_) => {}
        }
    }
}
