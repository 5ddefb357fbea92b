//! Opens each of a job's files, and checks that its columns and keys are comparable with the
//! first input's.
//!
//! The order of calls is [`SchemaCheck::open_input`] up to the first input with records,
//! [`SchemaCheck::open_side_file`] for each side file, and `open_input` for the other inputs. Each
//! returns `None` if it needs to see more of the file's start.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::key_list_check::{check_has_tabs, check_is_key_list};
use super::key_sample::KeySample;
use super::schema::Schema;
use crate::error::option_name::OTHER_KEYS;
use crate::error::{Error, InputErrorKind, Result};
use crate::format::table::{ColumnOrder, OwnedHeader, Syntax, Table};
use crate::format::{Dialect, Format, JsonLayout, LineKey, ReadOptions};
use crate::io::input::{InputHead, Preamble};
use crate::plan::spec::{AppendMode, Spec};

/// Headers that differ from the first input's may take the cap divided by this.
const LAYOUT_CAP_DIVISOR: u64 = 64;
/// How many of a file's first keys are compared with another file's.
const SAMPLED_RECORDS: usize = 1000;
/// There may be thousands of later inputs, so fewer records of each are sampled.
const SAMPLED_LATER_RECORDS: usize = 100;

#[derive(Default)]
pub struct SchemaCheck {
    /// Set by the first input that is a table with rows.
    pub schema: OnceLock<Schema>,
    /// Set by the file to append to, if it is a table with rows.
    pub append_layout: OnceLock<AppendLayout>,
    /// With `union_columns`, the columns of all inputs after the first.
    later_columns: Option<OwnedHeader>,
    /// The first input's first keys, if there are other files to compare with.
    input_keys: OnceLock<KeySample>,
    /// If the first TSV input does not show whether it uses quoting, the first that does sets this.
    is_unquoted: OnceLock<bool>,
    /// The memory of the later inputs' headers and column orders.
    header_memory: AtomicU64,
}

/// How rows are written to a table that has rows already.
pub struct AppendLayout {
    pub syntax: Syntax,
    pub order: Option<ColumnOrder>,
}

pub struct OpenedInput {
    pub preamble: Preamble<Dialect>,
    /// Reads only the field of the `changed` option.
    pub changed_field: Option<Dialect>,
}

impl SchemaCheck {
    pub fn new(later_columns: Option<OwnedHeader>) -> Self {
        Self {
            later_columns,
            ..Self::default()
        }
    }

    /// The first table's syntax, which is assumed for a later table that shows no other.
    pub fn preferred_syntax(&self) -> Option<Syntax> {
        self.schema.get().map(|schema| schema.syntax)
    }

    /// Whether the rows of `table` are written without quotes, though the schema's syntax has them.
    pub fn drops_quotes_of(&self, table: &Table) -> bool {
        !table.may_be_unquoted() && self.is_unquoted.get() == Some(&true)
    }

    pub fn open_input(
        &self,
        input: usize,
        head: &InputHead,
        spec: &Spec,
        preferred: Option<Syntax>,
    ) -> Result<Option<OpenedInput>> {
        let options = match &spec.changed_field {
            Some(field) => &field.inputs[input].options,
            None => &spec.inputs[input].options,
        };
        let Some(mut preamble) = options.open(head, preferred)? else {
            return Ok(None);
        };
        let dialect = &mut preamble.framing;
        let is_leading = match dialect {
            Dialect::Table(table) if !table.is_empty() => {
                self.add_input_table(input, table, head.name, spec)?
            }
            _ => input == 0,
        };
        if !is_leading {
            dialect.drop_preamble();
        }
        let changed_field = spec
            .changed_field
            .is_some()
            .then(|| dialect.split_off_last_field());

        let body = &head.bytes[preamble.len..];
        // Lines may be any bytes, so several files of lines need not have similar keys.
        let compares_inputs = spec.inputs.len() > 1 && spec.format != Format::Lines && !options.raw;
        if has_text_keys(spec.format) {
            if is_leading && (compares_inputs || !spec.side_files.is_empty()) {
                if let Some(keys) = KeySample::of(dialect, body, head.at_end, SAMPLED_RECORDS)? {
                    self.input_keys.get_or_init(|| keys);
                }
            } else if compares_inputs
                && let Some(keys) = self.input_keys.get()
                && let Some(later) =
                    KeySample::of(dialect, body, head.at_end, SAMPLED_LATER_RECORDS)?
            {
                keys.check_later_input(&later, head.name)?;
            }
        }
        Ok(Some(OpenedInput {
            preamble,
            changed_field,
        }))
    }

    /// Returns whether the table is the first with rows, and so defines the schema.
    fn add_input_table(
        &self,
        input: usize,
        table: &mut Table,
        name: &str,
        spec: &Spec,
    ) -> Result<bool> {
        let is_leading = self.schema.get().is_none();
        let schema = match self.schema.get() {
            Some(schema) => schema,
            None => {
                let schema = Schema::new(input, name, table, self.later_columns.as_ref())?;
                self.schema.get_or_init(|| schema)
            }
        };
        schema.map_input(table, name)?;
        if !is_leading {
            self.reserve_layout(table, spec)?;
        }
        if schema.may_be_unquoted && table.syntax.delimiter == b'\t' && !table.may_be_unquoted() {
            self.is_unquoted
                .get_or_init(|| table.syntax.quote.is_none());
        }
        Ok(is_leading)
    }

    /// A later input's header and column order are kept until the job ends.
    fn reserve_layout(&self, table: &Table, spec: &Spec) -> Result<()> {
        // The memory plan allows for a small layout with each input.
        let bytes = table.header_memory().saturating_sub(256) as u64;
        let needed_cap =
            (self.header_memory.fetch_add(bytes, Relaxed) + bytes) * LAYOUT_CAP_DIVISOR;
        if needed_cap > spec.cap {
            return Err(Error::Memory {
                what: "matching the columns of so many different headers".into(),
                needed: 2 * needed_cap,
            });
        }
        Ok(())
    }

    /// Refuses a side file that would silently match nothing.
    pub fn open_side_file(
        &self,
        number: usize,
        head: &InputHead,
        spec: &Spec,
    ) -> Result<Option<Preamble<Dialect>>> {
        let options = &spec.side_files[number].options;
        let is_append_file = number == 0 && spec.append_mode.is_some();
        let preferred = self.preferred_syntax().filter(|_| is_append_file);
        let Some(mut preamble) = options.open(head, preferred)? else {
            return Ok(None);
        };
        let dialect = &mut preamble.framing;
        let body = &head.bytes[preamble.len..];
        dialect.drop_preamble();
        if is_append_file && dialect.line_end() == Some(b'\r') {
            let problem = "its lines end in a lone CR, and what is appended ends in LF; \
                           convert it with `tr '\\r' '\\n'`";
            return Err(InputErrorKind::Unsupported.at(head.name, problem));
        }
        match dialect {
            Dialect::Table(table) if !table.is_empty() => {
                self.add_side_table(table, head.name, options, is_append_file, spec)?;
            }
            Dialect::Lines(_) if options.line_end == b'\n' => {
                self.check_side_lines(head, options, is_append_file, spec)?;
            }
            // An array of strings or numbers is a list of keys.
            Dialect::Json(json)
                if json.layout == JsonLayout::Array
                    && json.paths.len() == 1
                    && starts_with_string_or_number(body) =>
            {
                json.paths.clear();
            }
            _ => {}
        }
        if has_text_keys(options.format)
            && !options.raw
            && let Some(input_keys) = self.input_keys.get()
            && let Some(keys) = KeySample::of(dialect, body, head.at_end, SAMPLED_RECORDS)?
        {
            input_keys.check_side_file(&keys, options.format.is_json(), head.name)?;
        }
        Ok(Some(preamble))
    }

    fn add_side_table(
        &self,
        table: &mut Table,
        name: &str,
        options: &ReadOptions,
        is_append_file: bool,
        spec: &Spec,
    ) -> Result<()> {
        if let Some(schema) = self.schema.get()
            && options.keys == spec.inputs[0].options.keys
        {
            if is_append_file && spec.append_mode == Some(AppendMode::Records) {
                let order = schema.order_for_append(table, name)?;
                let syntax = table.syntax;
                self.append_layout
                    .get_or_init(|| AppendLayout { syntax, order });
            }
            return schema.map_side_file(table, name);
        }
        if table.columns > 1 && table.key_columns.is_empty() && !spec.format.is_table() {
            let problem = format!(
                "it has several columns; name the one that holds the keys with {OTHER_KEYS}"
            );
            return Err(InputErrorKind::Ambiguous.at(name, problem));
        }
        Ok(())
    }

    fn check_side_lines(
        &self,
        head: &InputHead,
        options: &ReadOptions,
        is_append_file: bool,
        spec: &Spec,
    ) -> Result<()> {
        let key_fields = match spec.inputs[0].options.keys.len() {
            0 => self.schema.get().map_or(1, |schema| schema.columns),
            count => count,
        };
        if key_fields > 1 && matches!(options.line_key, LineKey::Listed { .. }) {
            return check_has_tabs(head);
        }
        let is_split_like_inputs =
            spec.format == Format::Lines && matches!(options.line_key, LineKey::Fields { .. });
        let is_format_in_doubt = options.guessed && !is_append_file && !is_split_like_inputs;
        if is_format_in_doubt && let Some(input_keys) = self.input_keys.get() {
            check_is_key_list(head, &options.line_key, input_keys)?;
        }
        Ok(())
    }
}

fn has_text_keys(format: Format) -> bool {
    format.is_text() && !format.holds_ids()
}

/// `array` is JSON from its opening bracket on.
fn starts_with_string_or_number(array: &[u8]) -> bool {
    let mut bytes = array.iter().filter(|byte| !byte.is_ascii_whitespace());
    matches!(bytes.nth(1), Some(b'"' | b'-' | b'0'..=b'9'))
}
