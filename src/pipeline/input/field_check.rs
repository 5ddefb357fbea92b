//! Notices a key field that no record has, which is more likely a slip than a file of keyless records.

use crate::error::{Error, Result, quoted};
use crate::format::{BatchBuilder, Dialect};
use crate::io::input::Chunk;

/// An input's field must occur within this many records.
const INPUT_RECORDS: usize = 10_000;

pub struct FieldCheck {
    /// A field must occur within this many records of each file.
    max_records: usize,
    advice: &'static str,
    records: usize,
    is_present: Vec<bool>,
    fields_of_first: String,
}

impl FieldCheck {
    pub fn for_inputs() -> Self {
        Self::new(
            INPUT_RECORDS,
            "correct the name, or say --keyless keep or drop",
        )
    }

    /// Where keyless records are expected, the field may first occur anywhere in the file.
    pub fn for_side_files(expects_keyless: bool) -> Self {
        let max_records = if expects_keyless {
            usize::MAX
        } else {
            INPUT_RECORDS
        };
        Self::new(max_records, "name its key with --other-key")
    }

    fn new(max_records: usize, advice: &'static str) -> Self {
        Self {
            max_records,
            advice,
            records: 0,
            is_present: Vec::new(),
            fields_of_first: String::new(),
        }
    }

    /// Must see each chunk of a source, in order.
    pub fn see(
        &mut self,
        name: &str,
        chunk: &Chunk,
        batch: &BatchBuilder,
        dialect: &Dialect,
        fields: &[String],
    ) -> Result<()> {
        let Chunk { place, bytes, .. } = chunk;
        if self.records < self.max_records && !batch.first_with_field.is_empty() {
            let records = batch.records(bytes);
            if self.records == 0 {
                self.is_present = vec![false; batch.first_with_field.len()];
                self.fields_of_first = dialect.describe_fields(records.get(0).unwrap_or_default());
            }
            for (is_present, first) in self.is_present.iter_mut().zip(&batch.first_with_field) {
                *is_present |= first.is_some_and(|index| self.records + index < self.max_records);
            }
            self.records += records.len();
        }
        if (place.ends_input || self.records >= self.max_records)
            && let Some(missing) = self.is_present.iter().position(|is_present| !is_present)
        {
            let key = quoted(fields[missing].as_bytes());
            let count = self.records.min(self.max_records);
            let problem = format!(
                "none of its first {count} records has the field {key}; {}; {}",
                self.fields_of_first, self.advice
            );
            return Err(Error::malformed(name, problem));
        }
        if place.ends_input {
            *self = Self::new(self.max_records, self.advice);
        }
        Ok(())
    }
}
