//! Options that do not go together, or with the input's format.

use super::files::extension;
use crate::error::{Result, usage};
use crate::format::Format;
use crate::job::Job;
use crate::job::options::{Keep, Occurring, Recall};
use crate::records::Side;
use crate::remote;
use crate::source::Input;

/// An option that would silently do nothing is refused.
pub fn check_options_suit(format: Format, job: &Job) -> Result<()> {
    let (options, output_format) = (&job.options, job.output_format());
    let has_sides = !job.except.is_empty() || !job.intersect.is_empty() || job.append_to.is_some();
    let is_text_records = format.is_text() && !format.holds_ids();
    let is_table = matches!(format, Format::Csv | Format::Tsv);
    let has_delimiters = format.is_text() && !matches!(format, Format::Json | Format::Jsonl);
    for (name, is_given, applies) in [
        ("--key", !options.keys.is_empty(), is_text_records),
        ("--ignore-case", options.ignore_case, is_text_records),
        ("--trim", options.trim, is_text_records),
        ("--url", options.url, is_text_records),
        ("-z", options.zero_terminated, format == Format::Lines),
        ("--raw", options.raw, format.is_text()),
        ("--encoding", options.encoding.is_some(), format.is_text() || has_sides),
        ("--delimiter", options.delimiter.is_some(), has_delimiters || has_sides),
        ("--no-header", options.no_header, is_table || has_sides),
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
    let named_ids = Format::of_extension(&extension(job.output.path()))
        .filter(|named| named.holds_ids() && extension(job.output.path()) != "bin");
    let converted = if format.holds_ids() {
        Some(output_format).filter(|format| !format.holds_ids())
    } else {
        options.output_format.or(named_ids)
    };
    let is_stdin = |input: &&Input| matches!(input, Input::Stdin);
    let readers_of_stdin = job
        .inputs
        .iter()
        .filter(is_stdin)
        .take(1)
        .chain(job.except.iter().chain(&job.intersect).filter(is_stdin))
        .count();
    let problem = match converted {
        _ if format == Format::Bytes(0) => "a record of bytes:N has at least one byte".into(),
        Some(other) if other != format => format!(
            "{format} cannot become {other}: only ID formats convert, so text IDs need --format decimal"
        ),
        _ if options.count && !output_format.is_text() => format!(
            "counts cannot be written as {output_format}{}",
            if format.holds_ids() {
                "; say --output-format decimal, which takes any IDs that are not negative"
            } else {
                ""
            }
        ),
        _ if options.raw && options.encoding.is_some() => {
            "--raw turns decoding off, so it does not go with --encoding".into()
        }
        _ if options
            .delimiter
            .is_some_and(|byte| b"\n\r\"".contains(&byte) || !byte.is_ascii()) =>
        {
            "the delimiter must be an ASCII character other than a quote or a line end".into()
        }
        _ if !options.other_keys.is_empty() && !has_sides => {
            "--other-key needs --except, --intersect or --append-to".into()
        }
        _ if readers_of_stdin > 1 => {
            "standard input is named twice, and can be read only once; is an INPUT missing?".into()
        }
        _ if job.intersect.len() > Side::MOST_INTERSECTS => {
            format!("at most {} files can be intersected in one run", Side::MOST_INTERSECTS)
        }
        _ => return Ok(()),
    };
    usage(problem)
}

pub fn check_store_options(job: &Job) -> Result<()> {
    let options = &job.options;
    let is_remote = job.seen.as_deref().map(remote::is_remote).transpose()?;
    let selects = options.count
        || options.occurring != Occurring::AtAll
        || options.keep != Keep::First
        || !(job.except.is_empty() && job.intersect.is_empty() && job.append_to.is_none());
    let needs_folder = options.ttl.is_some() || options.changed.is_some();
    usage(match options.recall {
        _ if job.seen.is_some() && job.bloom.is_some() => "say --seen or --bloom, not both",
        _ if options.funnel.is_some() && job.bloom.is_none() => "--funnel needs --bloom",
        _ if needs_folder && job.seen.is_none() => "--ttl and --changed need --seen",
        recall if !job.has_history() && recall != Recall::New => {
            "--dry-run needs --seen or --bloom"
        }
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
