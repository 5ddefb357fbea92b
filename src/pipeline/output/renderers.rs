//! How each output writes a record, once the first input has shown what the records are.

use std::ops::RangeInclusive;

use crate::error::{Result, usage};
use crate::format::table::Syntax;
use crate::format::{Dialect, Domain, Format, IdDialect, IdWriter, JsonLayout, Renderer};
use crate::pipeline::input::Schema;
use crate::plan::spec::{Appends, Spec, Written};

pub struct Renderers {
    pub main: Renderer,
    pub dropped: Renderer,
    /// A table that has rows already overrules this with its own layout.
    pub appended: Renderer,
}

impl Renderers {
    pub fn for_records(leading: &Dialect, schema: Option<&Schema>, spec: &Spec) -> Self {
        let renderer = |written| renderer(leading, schema, spec, written);
        let list = spec
            .sides
            .first()
            .map_or(spec.format, |(reading, _)| reading.format);
        let list = if list.is_json() { Format::Jsonl } else { list };
        let mut appended = renderer(Written {
            format: list,
            is_named: list.is_json(),
        });
        // What is appended ends in LF, so that any later input can follow it.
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

    pub fn for_ids(first: &IdDialect, spec: &Spec) -> Result<(Self, Domain)> {
        // A later `.npy` may turn out to hold any type.
        let any = || i64::MIN.into()..=u64::MAX.into();
        let later = spec.inputs[1..]
            .iter()
            .map(|(reading, _)| reading.format.values().unwrap_or_else(any));
        let read = later.fold(first.values(), |all, more| {
            *all.start().min(more.start())..=*all.end().max(more.end())
        });
        let values_of = |format: Format| format.values().unwrap_or_else(|| first.values());
        let (mut values, mut limiting) = (
            overlap(&read, &values_of(spec.output.format)),
            spec.output.format,
        );

        let list = if let Some(Appends::Ids(format)) = spec.appends {
            format
        } else {
            spec.output.format
        };
        for other in [spec.dropped.format, list] {
            let held = overlap(&values, &values_of(other));
            // Text could hold negative values, but few inputs have any.
            if held != values && held.end() == values.end() && values_of(limiting) == any() {
                (values, limiting) = (held, other);
            } else if held != values {
                return usage(format!(
                    "{other}, the format of the file to append or drop to, cannot hold every ID that the output can; give both one format"
                ));
            }
        }
        let mut domain = Domain::new(values.clone(), limiting);
        // Tasks could disagree on what the top bit means.
        if domain.is_ambiguous() && spec.cluster_task.is_some() {
            domain = Domain::new(0..=*values.end(), limiting);
        }
        let writer = |format| {
            Renderer::Ids(IdWriter::new(
                format,
                first.int_type(),
                spec.big_endian,
                &domain,
            ))
        };
        Ok((
            Self {
                main: writer(spec.output.format),
                dropped: writer(spec.dropped.format),
                appended: writer(list),
            },
            domain,
        ))
    }
}

fn overlap(a: &RangeInclusive<i128>, b: &RangeInclusive<i128>) -> RangeInclusive<i128> {
    *a.start().max(b.start())..=*a.end().min(b.end())
}

fn renderer(leading: &Dialect, schema: Option<&Schema>, spec: &Spec, written: Written) -> Renderer {
    match leading {
        Dialect::Lines(lines) => Renderer::Lines { end: lines.end },
        Dialect::Table(table) => {
            let (own, columns) =
                schema.map_or((table.syntax, 0), |schema| (schema.syntax, schema.columns));
            let has_tabs = own.delimiter == b'\t';
            let syntax = match written.format {
                Format::Tsv if spec.format != Format::Tsv && !has_tabs => Syntax::rfc_4180(b'\t'),
                Format::Csv
                    if spec.format == Format::Tsv
                        || (spec.is_sniffed && written.is_named && has_tabs) =>
                {
                    Syntax::rfc_4180(b',')
                }
                _ => own,
            };
            let may_be_unquoted =
                syntax == own && schema.is_some_and(|schema| schema.may_be_unquoted);
            Renderer::Table {
                syntax,
                columns,
                may_be_unquoted,
            }
        }
        Dialect::Json(json) => {
            let layout = match written.format {
                Format::Json if spec.format != Format::Json => JsonLayout::Array,
                Format::Jsonl if written.is_named => JsonLayout::Lines,
                _ => json.layout,
            };
            let has_only_lines = json.layout == JsonLayout::Lines
                && spec.inputs[1..]
                    .iter()
                    .all(|(reading, _)| reading.format == Format::Jsonl);
            match layout {
                JsonLayout::Array => Renderer::JsonArray,
                JsonLayout::Lines if !has_only_lines => Renderer::JsonLines,
                _ => Renderer::JsonValues,
            }
        }
        Dialect::Bytes(_) => Renderer::Bytes,
        Dialect::Ids(_) => unreachable!("IDs have renderers of their own"),
    }
}
