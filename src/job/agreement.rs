//! Opens each of a job's files so that it agrees with the others.
//!
//! The first input with records is opened first, then the side files, then the other inputs.

use std::sync::OnceLock;

use super::schema::Schema;
use super::spec::{Appends, Spec};
use crate::error::{Error, Result, quoted};
use crate::format::table::{ColumnOrder, OwnedHeader, SEPARATORS, Syntax};
use crate::format::{Dialect, Format, LineKey, Reading};
use crate::source::{Head, Preamble};

#[derive(Default)]
pub struct Agreement {
    /// Of a job on tables, once one has rows.
    pub schema: OnceLock<Schema>,
    /// Of the table to append to, if it has rows.
    pub list: OnceLock<ListLayout>,
    /// Under `--union-columns`, the columns of all inputs after the first.
    later_columns: Option<OwnedHeader>,
    /// The usual separators that none of the first input's first keys has in it.
    absent_separators: OnceLock<Vec<u8>>,
}

pub struct ListLayout {
    pub syntax: Syntax,
    pub order: Option<ColumnOrder>,
}

impl Agreement {
    pub fn new(later_columns: Option<OwnedHeader>) -> Self {
        Self { later_columns, ..Self::default() }
    }

    /// Also returns the dialect that reads the field whose changes count, if there is one.
    pub fn open_input(
        &self,
        input: usize,
        head: &Head,
        spec: &Spec,
        preferred: Option<Syntax>,
    ) -> Result<Option<(Preamble<Dialect>, Option<Dialect>)>> {
        let reading = spec.watched_readings.get(input).unwrap_or(&spec.inputs[input].0);
        let Some(mut preamble) = reading.open(head, preferred)? else { return Ok(None) };
        let mut is_leading = input == 0;
        if let Dialect::Table(table) = &mut preamble.framing
            && !table.is_empty()
        {
            is_leading = self.schema.get().is_none();
            let schema = match self.schema.get() {
                Some(schema) => schema,
                None => {
                    let schema = Schema::new(input, head.name, table, self.later_columns.as_ref())?;
                    self.schema.get_or_init(|| schema)
                }
            };
            schema.adopt_input(table, head.name)?;
        }
        let dialect = &mut preamble.framing;
        if !is_leading {
            dialect.forget_top();
        }
        let watched = spec.watched.is_some().then(|| dialect.split_off_last_field());
        if is_leading && spec.format.is_text() && !spec.format.holds_ids() && !spec.sides.is_empty()
        {
            let (mut absent, mut has_keys) = (SEPARATORS.to_vec(), false);
            dialect.sample_keys(&head.bytes[preamble.len..], head.at_end, |key| {
                absent.retain(|separator| !key.contains(separator));
                has_keys = true;
            })?;
            if has_keys {
                self.absent_separators.get_or_init(|| absent);
            }
        }
        Ok(Some((preamble, watched)))
    }

    /// The syntax of the first table, for a later one that shows no other.
    pub fn preferred_syntax(&self) -> Option<Syntax> {
        self.schema.get().map(|schema| schema.syntax)
    }

    /// Refuses a side file that would quietly fail to match.
    pub fn open_side(
        &self,
        side: usize,
        head: &Head,
        spec: &Spec,
    ) -> Result<Option<Preamble<Dialect>>> {
        let reading = &spec.sides[side].0;
        let is_appended = side == 0 && spec.appends.is_some();
        let Some(mut preamble) =
            reading.open(head, self.preferred_syntax().filter(|_| is_appended))?
        else {
            return Ok(None);
        };
        let dialect = &mut preamble.framing;
        dialect.forget_top();
        if is_appended && dialect.line_end() == Some(b'\r') {
            let problem = "its lines end in a lone CR, and what is appended ends in LF; convert it with `tr '\\r' '\\n'`";
            return Err(Error::input(head.name, problem));
        }
        match dialect {
            Dialect::Table(table) if !table.is_empty() => {
                let schema = self.schema.get().filter(|_| reading.keys == spec.inputs[0].0.keys);
                if let Some(schema) = schema {
                    if is_appended && spec.appends == Some(Appends::Records) {
                        let order = schema.order_for_list(table, head.name)?;
                        self.list.get_or_init(|| ListLayout { syntax: table.syntax, order });
                    }
                    schema.adopt_side(table, head.name)?;
                } else if table.columns > 1
                    && table.key_columns.is_empty()
                    && !spec.format.is_table()
                {
                    let problem =
                        "it has several columns; name the one that holds the keys with --other-key";
                    return Err(Error::input(head.name, problem));
                }
            }
            Dialect::Lines(_) if reading.line_end == b'\n' => {
                self.check_list(head, reading, is_appended, spec)?
            }
            _ => {}
        }
        Ok(Some(preamble))
    }

    /// Refuses a table that is about to be read as a list of keys.
    fn check_list(
        &self,
        head: &Head,
        reading: &Reading,
        is_appended: bool,
        spec: &Spec,
    ) -> Result<()> {
        let whole = head
            .bytes
            .split_inclusive(|&byte| byte == b'\n')
            .filter(|line| head.at_end || line.ends_with(b"\n"));
        let lines: Vec<_> = whole.filter(|line| !line.trim_ascii().is_empty()).take(20).collect();
        let key_fields = match spec.inputs[0].0.keys.len() {
            0 => self.schema.get().map_or(1, |schema| schema.columns),
            count => count,
        };
        let is_listed = matches!(reading.line_key, LineKey::Listed { .. });
        if is_listed && key_fields > 1 {
            if lines.first().is_some_and(|line| !line.contains(&b'\t')) {
                let problem = "a list of keys needs a tab between their fields; say --other-format csv if it is a table";
                return Err(Error::input(head.name, problem));
            }
            return Ok(());
        }
        let splits_fields = |separator: u8| match reading.line_key {
            LineKey::Fields { delimiter, .. } => delimiter.is_some() || separator == b'\t',
            _ => false,
        };
        let divides_most_lines = |&&separator: &&u8| {
            let count = |line: &[u8]| {
                line.windows(2).filter(|pair| pair[0] == separator && pair != b", ").count()
            };
            let last = lines.last().map_or(0, |line| count(line));
            last > 0
                && !splits_fields(separator)
                && lines.iter().filter(|line| count(line) == last).count() * 4 >= lines.len() * 3
        };
        let is_in_doubt =
            reading.guessed && !is_appended && (is_listed || spec.format != Format::Lines);
        let separators = self.absent_separators.get().filter(|_| is_in_doubt);
        let Some(&separator) = separators.into_iter().flatten().find(divides_most_lines) else {
            return Ok(());
        };
        let problem = format!(
            "it looks like a table, with {} between its columns; say --other-format csv and the key's column with --other-key, or --other-format lines if each line is a key",
            quoted(&[separator])
        );
        Err(Error::input(head.name, problem))
    }
}
