//! Notices a key field that no record has.

use crate::error::{Error, Result, quoted};
use crate::format::{Batch, Dialect};
use crate::source::Chunk;

/// A key field that no record has is more likely a slip than a file of keyless records.
#[derive(Default)]
pub struct FieldCheck {
    records: usize,
    is_present: Vec<bool>,
    fields_of_first: String,
}

impl FieldCheck {
    const RECORDS: usize = 10_000;

    /// Sees each chunk of a source in order.
    pub fn see(
        &mut self,
        name: &str,
        chunk: &Chunk,
        batch: &Batch,
        dialect: &Dialect,
        fields: &[String],
    ) -> Result<()> {
        let Chunk { place, bytes, .. } = chunk;
        if self.records < Self::RECORDS && !batch.first_with_field.is_empty() {
            let records = batch.records(bytes);
            if self.records == 0 {
                self.is_present = vec![false; batch.first_with_field.len()];
                self.fields_of_first = dialect.describe_fields(records.get(0).unwrap_or_default());
            }
            for (is_present, first) in self.is_present.iter_mut().zip(&batch.first_with_field) {
                *is_present |= first.is_some_and(|index| self.records + index < Self::RECORDS);
            }
            self.records += records.len();
        }
        if (place.ends_input || self.records >= Self::RECORDS)
            && let Some(missing) = self.is_present.iter().position(|is_present| !is_present)
        {
            let (key, count) =
                (quoted(fields[missing].as_bytes()), self.records.min(Self::RECORDS));
            let problem = format!(
                "none of its first {count} records has the field {key}; {}; correct the name, or say --keyless keep or drop",
                self.fields_of_first
            );
            return Err(Error::input(name, problem));
        }
        if place.ends_input {
            *self = Self::default();
        }
        Ok(())
    }
}
