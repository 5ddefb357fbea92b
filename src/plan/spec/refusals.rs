//! Options that do not go together, or with the input's format.

use crate::engine::group::Side;
use crate::error::{Result, usage};
use crate::format::Format;
use crate::format::table::SpecialChar;
use crate::io::input::Input;
use crate::plan::job::Job;
use crate::plan::options::{Keep, Occurring};
use crate::state::lookup::Recall;
use crate::state::redis;

/// An option that would silently do nothing is refused.
pub fn check_options_suit(format: Format, output_format: Format, job: &Job) -> Result<()> {
    let options = &job.options;
    let has_sides = !job.except.is_empty() || !job.intersect.is_empty() || job.append_to.is_some();
    let is_text_records = format.is_text() && !format.holds_ids();
    let is_table = format.is_table();
    let has_delimiters = format.is_text() && !format.is_json();
    for (name, is_given, applies) in [
        ("--key", !options.keys.is_empty(), is_text_records),
        ("--ignore-case", options.ignore_case, is_text_records),
        ("--trim", options.trim, is_text_records),
        ("--url", options.url, is_text_records),
        ("-z", options.zero_terminated, format == Format::Lines),
        ("--raw", options.raw, format.is_text()),
        ("--encoding", options.encoding.is_some(), format.is_text()),
        (
            "--delimiter",
            options.delimiter.is_some(),
            has_delimiters || has_sides,
        ),
        ("--no-header", options.no_header, is_table || has_sides),
        ("--header", options.header, is_table),
        ("--union-columns", options.union_columns, is_table),
        (
            "--quote",
            !options.quote.is_inferred(),
            is_table || has_sides,
        ),
        (
            "--escape",
            !options.escape.is_inferred(),
            is_table || has_sides,
        ),
        (
            "--null",
            !options.nulls.is_empty(),
            format.is_text() || has_sides,
        ),
        (
            "--records",
            options.records.is_some(),
            format.is_json() || has_sides,
        ),
        (
            "--big-endian",
            options.big_endian,
            format.is_raw_int() || output_format.is_raw_int() || has_sides,
        ),
    ] {
        if is_given && !applies {
            return usage(format!(
                "{name} does not apply to {format} input; say --format if it is something else"
            ));
        }
    }
    let given = |special| {
        if let SpecialChar::Is(byte) = special {
            Some(byte)
        } else {
            None
        }
    };
    let (quote, escape) = (given(options.quote), given(options.escape));
    let is_unusable = |byte: u8| b"\n\r".contains(&byte) || !byte.is_ascii();
    let describes_sides = !options.other_keys.is_empty()
        || options.other_format.is_some()
        || options.other_encoding.is_some();
    let is_stdin = |input: &&Input| matches!(input, Input::Stdin);
    let readers_of_stdin = job
        .inputs
        .iter()
        .filter(is_stdin)
        .take(1)
        .chain(job.except.iter().chain(&job.intersect).filter(is_stdin))
        .count();
    let problem = match format {
        _ if [Some(format), options.other_format].contains(&Some(Format::Bytes(0))) => {
            "a record of bytes:N has at least one byte".into()
        }
        _ if !format.converts_to(output_format) => format!(
            "{format} cannot become {output_format}: only ID formats, csv and tsv, and json and jsonl convert into each other{}",
            if format == Format::Lines && options.keys.is_empty() && output_format.holds_ids() { "; say --format decimal if each line is an ID" } else { "" }
        ),
        _ if options.count && !output_format.is_text() => format!(
            "counts cannot be written as {output_format}{}",
            match job.output.path() {
                _ if !format.holds_ids() => "",
                Some(_) => "; name an output that ends in .txt",
                None => "; say --output-format decimal",
            }
        ),
        _ if options.raw && (options.encoding.is_some() || options.other_encoding.is_some()) => {
            "--raw turns decoding off, so it does not go with --encoding or --other-encoding".into()
        }
        _ if options.delimiter.is_some_and(|byte| is_unusable(byte) || byte == b'"') => {
            "the delimiter must be an ASCII character other than a quote or a line end".into()
        }
        _ if [quote, escape].into_iter().flatten().any(|byte| {
            is_unusable(byte) || byte.is_ascii_alphanumeric() || byte == b' ' || Some(byte) == options.delimiter
        }) =>
        {
            "a quote or an escape must be an ASCII character other than a letter, a digit, a space, a line end or the delimiter".into()
        }
        _ if options.no_header && (options.header || options.union_columns) => {
            "--no-header goes with neither --header nor --union-columns".into()
        }
        _ if options.records.as_deref() == Some("") => "--records needs a member's name".into(),
        _ if describes_sides && !has_sides => {
            "--other-key, --other-format and --other-encoding need --except, --intersect or --append-to".into()
        }
        _ if readers_of_stdin > 1 => {
            "standard input is named twice, and can be read only once; is an INPUT missing?".into()
        }
        _ if job.intersect.len() > Side::MAX_INTERSECTS => {
            format!("at most {} files can be intersected in one run", Side::MAX_INTERSECTS)
        }
        _ => return Ok(()),
    };
    usage(problem)
}

pub fn check_store_options(job: &Job) -> Result<()> {
    let options = &job.options;
    let is_remote = job.seen.as_deref().map(redis::is_remote).transpose()?;
    let selects = options.count
        || options.occurring != Occurring::AtAll
        || options.keep != Keep::First
        || !(job.except.is_empty() && job.intersect.is_empty() && job.append_to.is_none());
    let needs_folder = options.ttl.is_some() || options.changed.is_some();
    usage(match options.recall {
        _ if job.seen.is_some() && job.bloom.is_some() => "say --seen or --bloom, not both",
        _ if options.funnel.is_some() && job.bloom.is_none() => "--funnel needs --bloom",
        _ if needs_folder && job.seen.is_none() => "--ttl and --changed need --seen",
        recall if !job.has_lookup() && recall != Recall::New => "--dry-run needs --seen or --bloom",
        _ if options.force && !job.can_remember() => "--force needs --seen, --bloom or --append-to",
        Recall::DryRun if job.append_to.is_some() => {
            "--append-to would remember what --dry-run is not to; say --except"
        }
        _ if is_remote == Some(true) && needs_folder => {
            "a Redis set keeps only digests of keys, so --ttl and --changed need a folder"
        }
        _ if options.changed.is_none() && !options.masks.is_empty() => "--mask needs --changed",
        _ if options.changed.is_some() && options.keys.is_empty() => {
            "--changed needs --key: a changed record is a new key otherwise"
        }
        _ if options.changed.as_deref() == Some("") => "--changed needs a field's name or number",
        recall if recall.takes_repeats(job.bloom.is_some()) && selects => {
            "this takes every record, so it goes with no other selection"
        }
        _ => return Ok(()),
    })
}
