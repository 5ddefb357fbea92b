//! Opens each of a job's files so that it agrees with the others.
//!
//! The first input with records is opened first, then the side files, then the other inputs.

use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::key_sample::KeySample;
use super::list_check::{check_list, check_list_fields};
use super::schema::Schema;
use crate::error::{Error, Result};
use crate::format::table::{ColumnOrder, OwnedHeader, Syntax, Table};
use crate::format::{Dialect, Format, JsonLayout, LineKey};
use crate::io::input::{Head, Preamble};
use crate::plan::spec::{Appends, Spec};

/// Headers that differ from the first may take one part in so many of the cap.
const LAYOUT_SHARE: u64 = 64;
/// The records whose keys are compared between files.
const SAMPLED_RECORDS: usize = 1000;
/// There may be thousands of later inputs, so fewer of each one's records are sampled.
const SAMPLED_LATER_RECORDS: usize = 100;

#[derive(Default)]
pub struct SchemaCheck {
    /// Of a job on tables, once one has rows.
    pub schema: OnceLock<Schema>,
    /// Of the table to append to, if it has rows.
    pub list: OnceLock<ListLayout>,
    /// Under `--union-columns`, the columns of all inputs after the first.
    later_columns: Option<OwnedHeader>,
    /// The first input's first keys, if there are other files to compare them with.
    keys: OnceLock<KeySample>,
    /// What the first TSV that shows either says, if the first input does not.
    is_unquoted: OnceLock<bool>,
    layout_bytes: AtomicU64,
}

pub struct ListLayout {
    pub syntax: Syntax,
    pub order: Option<ColumnOrder>,
}

impl SchemaCheck {
    pub fn new(later_columns: Option<OwnedHeader>) -> Self {
        Self {
            later_columns,
            ..Self::default()
        }
    }

    /// Also returns the dialect that reads the field whose changes count, if there is one.
    pub fn open_input(
        &self,
        input: usize,
        head: &Head,
        spec: &Spec,
        preferred: Option<Syntax>,
    ) -> Result<Option<(Preamble<Dialect>, Option<Dialect>)>> {
        let reading = spec
            .watched_readings
            .get(input)
            .unwrap_or(&spec.inputs[input].0);
        let Some(mut preamble) = reading.open(head, preferred)? else {
            return Ok(None);
        };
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
            if !is_leading {
                self.reserve_layout(table, spec)?;
            }
            if schema.may_be_unquoted && table.syntax.delimiter == b'\t' && !table.may_be_unquoted()
            {
                self.is_unquoted
                    .get_or_init(|| table.syntax.quote.is_none());
            }
        }
        let dialect = &mut preamble.framing;
        if !is_leading {
            dialect.drop_preamble();
        }
        let watched = spec
            .watched
            .is_some()
            .then(|| dialect.split_off_last_field());
        let body = &head.bytes[preamble.len..];
        // Lines may be any bytes, so several files of them need not agree.
        let compares_inputs = spec.inputs.len() > 1 && spec.format != Format::Lines && !reading.raw;
        if spec.format.is_text() && !spec.format.holds_ids() {
            if is_leading && (compares_inputs || !spec.sides.is_empty()) {
                if let Some(keys) = KeySample::of(dialect, body, head.at_end, SAMPLED_RECORDS)? {
                    self.keys.get_or_init(|| keys);
                }
            } else if compares_inputs
                && let Some(keys) = self.keys.get()
                && let Some(later) =
                    KeySample::of(dialect, body, head.at_end, SAMPLED_LATER_RECORDS)?
            {
                keys.check_later_input(&later, head.name)?;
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
        let (dialect, body) = (&mut preamble.framing, &head.bytes[preamble.len..]);
        dialect.drop_preamble();
        if is_appended && dialect.line_end() == Some(b'\r') {
            let problem = "its lines end in a lone CR, and what is appended ends in LF; convert it with `tr '\\r' '\\n'`";
            return Err(Error::malformed(head.name, problem));
        }
        match dialect {
            Dialect::Table(table) if !table.is_empty() => {
                let schema = self
                    .schema
                    .get()
                    .filter(|_| reading.keys == spec.inputs[0].0.keys);
                if let Some(schema) = schema {
                    if is_appended && spec.appends == Some(Appends::Records) {
                        let order = schema.order_for_list(table, head.name)?;
                        self.list.get_or_init(|| ListLayout {
                            syntax: table.syntax,
                            order,
                        });
                    }
                    schema.adopt_side(table, head.name)?;
                } else if table.columns > 1
                    && table.key_columns.is_empty()
                    && !spec.format.is_table()
                {
                    let problem =
                        "it has several columns; name the one that holds the keys with --other-key";
                    return Err(Error::malformed(head.name, problem));
                }
            }
            Dialect::Lines(_) if reading.line_end == b'\n' => {
                let key_fields = match spec.inputs[0].0.keys.len() {
                    0 => self.schema.get().map_or(1, |schema| schema.columns),
                    count => count,
                };
                let is_listed = matches!(reading.line_key, LineKey::Listed { .. });
                let has_fields = matches!(reading.line_key, LineKey::Fields { .. });
                let is_in_doubt = reading.guessed
                    && !is_appended
                    && !(has_fields && spec.format == Format::Lines);
                if is_listed && key_fields > 1 {
                    check_list_fields(head)?;
                } else if let Some(keys) = self.keys.get().filter(|_| is_in_doubt) {
                    check_list(head, &reading.line_key, keys)?;
                }
            }
            Dialect::Json(json) if json.layout == JsonLayout::Array && json.paths.len() == 1 => {
                // An array of strings or numbers is a list of keys.
                let first = body
                    .iter()
                    .filter(|byte| !byte.is_ascii_whitespace())
                    .nth(1);
                if matches!(first, Some(b'"' | b'-' | b'0'..=b'9')) {
                    json.paths.clear();
                }
            }
            _ => {}
        }
        if let Some(keys) = self
            .keys
            .get()
            .filter(|_| reading.format.is_text() && !reading.format.holds_ids() && !reading.raw)
            && let Some(side) = KeySample::of(dialect, body, head.at_end, SAMPLED_RECORDS)?
        {
            keys.check_side(&side, reading.format.is_json(), head.name)?;
        }
        Ok(Some(preamble))
    }

    /// Whether the rows of `table` go out without quotes, though the first input's syntax has them.
    pub fn drops_quotes_of(&self, table: &Table) -> bool {
        !table.may_be_unquoted() && self.is_unquoted.get() == Some(&true)
    }

    /// A later input's header and order of columns are kept until the job ends.
    fn reserve_layout(&self, table: &Table, spec: &Spec) -> Result<()> {
        // The plan has room for a small one with each input.
        let bytes = table.layout_bytes().saturating_sub(256) as u64;
        let needed = (self.layout_bytes.fetch_add(bytes, Relaxed) + bytes) * LAYOUT_SHARE;
        if needed > spec.mem {
            return Err(Error::Memory {
                what: "matching the columns of so many different headers".into(),
                needed: 2 * needed,
            });
        }
        Ok(())
    }
}
