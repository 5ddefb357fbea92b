//! Chooses how each output writes a record, once the first input with records is open.
//!
//! That input's dialect is called `leading`.

use std::ops::RangeInclusive;

use crate::error::{Result, usage};
use crate::format::table::{Syntax, Table};
use crate::format::{Dialect, Domain, Format, IdDialect, IdWriter, JsonLayout, KeyKind, Renderer};
use crate::pipeline::input::Schema;
use crate::plan::spec::{AppendMode, OutputSpec, Spec};

const ANY_ID: RangeInclusive<i128> = i64::MIN as i128..=u64::MAX as i128;

pub struct Renderers {
    pub main: Renderer,
    pub dropped: Renderer,
    /// Not used if the file to append to is a table with rows, which has its own layout.
    pub appended: Renderer,
}

impl Renderers {
    /// Also returns the kind of the job's keys, since the outputs limit the range of IDs.
    pub fn choose(
        leading: &Dialect,
        schema: Option<&Schema>,
        spec: &Spec,
    ) -> Result<(Self, KeyKind)> {
        let Dialect::Ids(leading) = leading else {
            return Ok((
                Self::for_records(leading, schema, spec),
                KeyKind::Text(spec.rules),
            ));
        };
        let appended_format = match spec.append_mode {
            Some(AppendMode::Ids(format)) => format,
            _ => spec.output.format,
        };
        let domain = id_domain(leading, spec, appended_format)?;
        let renderer = |format| {
            Renderer::Ids(IdWriter::new(
                format,
                leading.int_type(),
                spec.big_endian,
                &domain,
            ))
        };
        let renderers = Self {
            main: renderer(spec.output.format),
            dropped: renderer(spec.dropped.format),
            appended: renderer(appended_format),
        };
        let dotted = spec.format == Format::Ipv4;
        Ok((renderers, KeyKind::Ids { domain, dotted }))
    }

    fn for_records(leading: &Dialect, schema: Option<&Schema>, spec: &Spec) -> Self {
        let renderer = |output| match leading {
            Dialect::Lines(lines) => Renderer::Lines { end: lines.end },
            Dialect::Table(table) => table_renderer(table, schema, spec, output),
            Dialect::Json(json) => json_renderer(json.layout, spec, output),
            Dialect::Bytes(_) => Renderer::Bytes,
            Dialect::Ids(_) => unreachable!("IDs have renderers of their own"),
        };
        let mut appended = renderer(appended_output(spec));
        // Appended lines never end in a lone CR, so that the lines of any later input can follow.
        if let Renderer::Lines { end }
        | Renderer::Table {
            syntax: Syntax { line_end: end, .. },
            ..
        } = &mut appended
            && *end == b'\r'
        {
            *end = b'\n';
        }
        Self {
            main: renderer(spec.output),
            dropped: renderer(spec.dropped),
            appended,
        }
    }
}

/// JSON is appended as JSON Lines, since an array cannot grow at the end.
fn appended_output(spec: &Spec) -> OutputSpec {
    let format = spec
        .side_files
        .first()
        .map_or(spec.format, |file| file.options.format);
    OutputSpec {
        format: if format.is_json() {
            Format::Jsonl
        } else {
            format
        },
        is_explicit: format.is_json(),
    }
}

/// The IDs that the job accepts: those that an input can have and that every output can hold.
fn id_domain(leading: &IdDialect, spec: &Spec, appended_format: Format) -> Result<Domain> {
    let mut values = leading.values();
    for input in &spec.inputs[1..] {
        // A later `.npy` file may turn out to hold any type.
        let more = input.options.format.values().unwrap_or(ANY_ID);
        values = *values.start().min(more.start())..=*values.end().max(more.end());
    }
    // An `.npy` output has the type of the leading input.
    let values_of = |format: Format| format.values().unwrap_or_else(|| leading.values());
    let mut limiting_format = spec.output.format;
    values = intersection(&values, &values_of(limiting_format));

    for format in [spec.dropped.format, appended_format] {
        let held = intersection(&values, &values_of(format));
        if held == values {
            continue;
        }
        // Text could hold negative IDs, but few inputs have any, so only those may be given up.
        let loses_only_negatives = held.end() == values.end();
        if !loses_only_negatives || values_of(limiting_format) != ANY_ID {
            return usage(format!(
                "{format}, the format of the file to append or drop to, cannot hold every ID \
                 that the output can; give both one format"
            ));
        }
        values = held;
        limiting_format = format;
    }

    let domain = Domain::new(values.clone(), limiting_format);
    // The tasks of a cluster could disagree on whether the top bit is a sign.
    if domain.is_ambiguous() && spec.cluster_task.is_some() {
        return Ok(Domain::new(0..=*values.end(), limiting_format));
    }
    Ok(domain)
}

fn intersection(a: &RangeInclusive<i128>, b: &RangeInclusive<i128>) -> RangeInclusive<i128> {
    *a.start().max(b.start())..=*a.end().min(b.end())
}

fn table_renderer(
    leading: &Table,
    schema: Option<&Schema>,
    spec: &Spec,
    output: OutputSpec,
) -> Renderer {
    let input_syntax = schema.map_or(leading.syntax, |schema| schema.syntax);
    let has_tabs = input_syntax.delimiter == b'\t';
    let is_tsv = spec.format == Format::Tsv;
    let syntax = match output.format {
        Format::Tsv if !is_tsv && !has_tabs => Syntax::rfc_4180(b'\t'),
        // A sniffed table counts as CSV, whatever its separator.
        Format::Csv if is_tsv || (spec.is_sniffed && has_tabs && output.is_explicit) => {
            Syntax::rfc_4180(b',')
        }
        _ => input_syntax,
    };
    Renderer::Table {
        syntax,
        columns: schema.map_or(0, |schema| schema.columns),
        may_be_unquoted: syntax == input_syntax
            && schema.is_some_and(|schema| schema.may_be_unquoted),
    }
}

fn json_renderer(leading: JsonLayout, spec: &Spec, output: OutputSpec) -> Renderer {
    let layout = match output.format {
        Format::Json if spec.format != Format::Json => JsonLayout::Array,
        Format::Jsonl if output.is_explicit => JsonLayout::Lines,
        _ => leading,
    };
    let mut later_formats = spec.inputs[1..].iter().map(|input| input.options.format);
    let is_each_record_one_line =
        leading == JsonLayout::Lines && later_formats.all(|format| format == Format::Jsonl);
    match layout {
        JsonLayout::Array => Renderer::JsonArray,
        JsonLayout::Lines if !is_each_record_one_line => Renderer::JsonLines,
        _ => Renderer::JsonValues,
    }
}
