//! What must hold across the chunks and inputs of a job, which no one format can see.

use std::sync::OnceLock;

use parking_lot::Mutex;

use super::spec::{Appends, Spec};
use crate::error::{Error, Result, quoted};
use crate::format::{Batch, Dialect, Format, LineKey, Table};
use crate::source::{Chunk, Head};

/// Inputs whose records go into one file must be of one shape.
#[derive(Default)]
pub struct Agreement {
    first: Mutex<Option<(String, Shape)>>,
    /// The first main input that has a shape: its header is the one written.
    pub leading: OnceLock<usize>,
    has_led: OnceLock<()>,
    /// The file to append to has a header already.
    pub append_has_header: OnceLock<()>,
}

#[derive(PartialEq)]
enum Shape {
    Table { delimiter: u8, header: Option<u64> },
    Json { is_array: bool },
    Other,
}

impl Agreement {
    pub fn new(writes_top: bool) -> Self {
        Self { has_led: if writes_top { OnceLock::new() } else { ().into() }, ..Self::default() }
    }

    /// Checks the dialect of a main input, and drops its header unless that is to be written.
    pub fn main(&self, input: usize, name: &str, dialect: &mut Dialect) -> Result<()> {
        if self.agrees(name, dialect)? && self.leading.set(input).is_err() {
            dialect.forget_top();
        }
        Ok(())
    }

    /// True once, for the first chunk of the input whose header is to be written.
    pub fn is_first_to_lead(&self, input: usize) -> bool {
        self.leading.get() == Some(&input) && self.has_led.set(()).is_ok()
    }

    /// Refuses a side file that would quietly fail to match.
    pub fn side(&self, head: &Head, dialect: &mut Dialect, spec: &Spec) -> Result<()> {
        let (keys, is_table) =
            (&spec.inputs[0].0.keys, matches!(spec.format, Format::Csv | Format::Tsv));
        let is_whole_row = matches!(dialect, Dialect::Table(table) if table.columns > 1 && table.key_columns.is_empty());
        let first_line =
            head.bytes.trim_ascii_start().split_inclusive(|&byte| byte == b'\n').next();
        let problem = match &*dialect {
            _ if is_whole_row && !(is_table && keys.is_empty()) => {
                "it has several columns; name the one that holds the keys with --other-key"
            }
            Dialect::Table(table)
                if table.key_columns.is_empty()
                    && str::from_utf8(table.top.trim_ascii())
                        .is_ok_and(|top| top.parse::<i128>().is_ok()) =>
            {
                "its first row is a number, not a header; call it .txt if it is a list of keys"
            }
            Dialect::Lines(lines)
                if lines.key == (LineKey::Listed { several: true })
                    && keys.len() > 1
                    && first_line
                        .is_some_and(|line| line.ends_with(b"\n") && !line.contains(&b'\t')) =>
            {
                "a list of keys needs a tab between their fields; call it .csv if it is a table"
            }
            _ => "",
        };
        if !problem.is_empty() {
            return Err(Error::input(head.name, problem));
        }
        dialect.forget_top();
        if head.input == 0
            && spec.appends == Some(Appends::Records)
            && self.agrees(head.name, dialect)?
        {
            let _ = self.append_has_header.set(());
        }
        Ok(())
    }

    /// Returns false for a table without rows, which has no shape.
    fn agrees(&self, name: &str, dialect: &Dialect) -> Result<bool> {
        let shape = match dialect {
            Dialect::Table(Table { is_empty: true, .. }) => return Ok(false),
            Dialect::Table(table) => {
                Shape::Table { delimiter: table.syntax.delimiter, header: table.header_digest }
            }
            Dialect::Json(json) => Shape::Json { is_array: json.is_array },
            _ => Shape::Other,
        };
        let mut first = self.first.lock();
        let Some((first_name, first_shape)) = &*first else {
            *first = Some((name.into(), shape));
            return Ok(true);
        };
        let problem = match (first_shape, &shape) {
            _ if *first_shape == shape => return Ok(true),
            (Shape::Table { header: first, .. }, Shape::Table { header, .. })
                if first != header =>
            {
                format!(
                    "its header differs from that of {first_name}; give both the same columns, or say --no-header if they have none"
                )
            }
            (Shape::Table { .. }, _) => format!(
                "its separator differs from that of {first_name}; save both alike, or name it with -t"
            ),
            _ => format!(
                "of it and {first_name}, one is a JSON array and one is JSON Lines; reshape the array with `jq -c '.[]'`"
            ),
        };
        Err(Error::input(name, problem))
    }
}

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
