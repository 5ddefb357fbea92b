//! Refuses a key field that no record has, since its name is probably misspelled.

use crate::error::option_name::{KEYLESS, OTHER_KEYS};
use crate::error::{InputErrorKind, Result, quoted};
use crate::format::{BatchBuilder, Dialect};
use crate::io::input::Chunk;

/// An input's field must occur within this many records.
const INPUT_RECORDS: usize = 10_000;

pub struct FieldCheck {
    /// A field must occur within this many records of each file.
    max_records: usize,
    advice: String,
    /// How many records of the current file have been checked.
    records: usize,
    /// For each key field, whether one of those records has it.
    is_present: Vec<bool>,
    /// Describes the fields of the file's first record, for the message.
    fields_of_first: String,
}

impl FieldCheck {
    pub fn for_inputs() -> Self {
        let advice = format!("correct the name, or say {} or drop", KEYLESS.set("keep"));
        Self::new(INPUT_RECORDS, advice)
    }

    /// Where keyless records are expected, the field may first occur anywhere in the file.
    pub fn for_side_files(expects_keyless: bool) -> Self {
        let max_records = if expects_keyless {
            usize::MAX
        } else {
            INPUT_RECORDS
        };
        Self::new(max_records, format!("name its key with {OTHER_KEYS}"))
    }

    fn new(max_records: usize, advice: String) -> Self {
        Self {
            max_records,
            advice,
            records: 0,
            is_present: Vec::new(),
            fields_of_first: String::new(),
        }
    }

    /// Must be called with each chunk of a source, in order.
    pub fn check(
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
            return Err(InputErrorKind::MissingField.at(name, problem));
        }
        if place.ends_input {
            self.records = 0;
            self.is_present.clear();
        }
        Ok(())
    }
}
