//! Refuses options that do not go together, or do not suit the input's format.

use crate::engine::group::Side;
use crate::error::option_name::{
    APPEND_TO, BIG_ENDIAN, BLOOM, CHANGED, DELIMITER, ENCODING, ESCAPE, EXCEPT, FORCE, FORMAT,
    FUNNEL, HEADER, IGNORE_CASE, INTERSECT, KEYS, MASKS, NO_HEADER, NULLS, OTHER_ENCODING,
    OTHER_FORMAT, OTHER_KEYS, OUTPUT_FORMAT, QUOTE, RAW, RECALL, RECORDS, SEEN, TRIM, TTL,
    UNION_COLUMNS, URL, ZERO_TERMINATED,
};
use crate::error::{Result, usage};
use crate::format::Format;
use crate::format::table::SpecialChar;
use crate::io::input::Input;
use crate::plan::job::Job;
use crate::plan::options::{Keep, Occurring, Options};
use crate::state::lookup::Recall;
use crate::state::redis;

/// `format` is the first input's.
pub fn check_options(job: &Job, format: Format, output_format: Format) -> Result<()> {
    check_options_apply(job, format, output_format)?;
    check_formats(job, format, output_format)?;
    check_syntax_options(&job.options)?;
    check_side_files(job)?;
    check_lookup_options(job)
}

/// Refuses an option that would silently do nothing.
fn check_options_apply(job: &Job, format: Format, output_format: Format) -> Result<()> {
    let options = &job.options;
    let is_text = format.is_text();
    let is_text_records = is_text && !format.holds_ids();
    let is_table = format.is_table();
    let has_delimiters = is_text && !format.is_json();
    let has_raw_ints = format.is_raw_int() || output_format.is_raw_int();
    // A side file may be of any format.
    let has_sides = job.has_side_files();
    let check = |option, is_given: bool, applies: bool| {
        if is_given && !applies {
            return usage(format!(
                "{option} does not apply to {format} input; say {FORMAT} if it is something else"
            ));
        }
        Ok(())
    };
    check(KEYS, !options.keys.is_empty(), is_text_records)?;
    check(IGNORE_CASE, options.ignore_case, is_text_records)?;
    check(TRIM, options.trim, is_text_records)?;
    check(URL, options.url, is_text_records)?;
    check(
        ZERO_TERMINATED,
        options.zero_terminated,
        format == Format::Lines,
    )?;
    check(RAW, options.raw, is_text)?;
    check(ENCODING, options.encoding.is_some(), is_text)?;
    check(
        DELIMITER,
        options.delimiter.is_some(),
        has_delimiters || has_sides,
    )?;
    check(NO_HEADER, options.no_header, is_table || has_sides)?;
    check(HEADER, options.header, is_table)?;
    check(UNION_COLUMNS, options.union_columns, is_table)?;
    check(QUOTE, !options.quote.is_inferred(), is_table || has_sides)?;
    check(ESCAPE, !options.escape.is_inferred(), is_table || has_sides)?;
    check(NULLS, !options.nulls.is_empty(), is_text || has_sides)?;
    check(
        RECORDS,
        options.records.is_some(),
        format.is_json() || has_sides,
    )?;
    check(BIG_ENDIAN, options.big_endian, has_raw_ints || has_sides)
}

fn check_formats(job: &Job, format: Format, output_format: Format) -> Result<()> {
    let options = &job.options;
    if format == Format::Bytes(0) || options.other_format == Some(Format::Bytes(0)) {
        return usage("a record of bytes:N has at least one byte");
    }
    if !format.converts_to(output_format) {
        let may_be_ids = format == Format::Lines && options.keys.is_empty();
        let advice = if may_be_ids && output_format.holds_ids() {
            format!("; say {} if each line is an ID", FORMAT.set("decimal"))
        } else {
            String::new()
        };
        return usage(format!(
            "{format} cannot become {output_format}: only ID formats, csv and tsv, \
             and json and jsonl convert into each other{advice}"
        ));
    }
    if options.count && !output_format.is_text() {
        let advice = if !format.holds_ids() {
            String::new()
        } else if job.output.path().is_some() {
            "; name an output that ends in .txt".into()
        } else {
            format!("; say {}", OUTPUT_FORMAT.set("decimal"))
        };
        return usage(format!(
            "counts cannot be written as {output_format}{advice}"
        ));
    }
    Ok(())
}

fn check_syntax_options(options: &Options) -> Result<()> {
    if options.raw && (options.encoding.is_some() || options.other_encoding.is_some()) {
        return usage(format!(
            "{RAW} turns decoding off, so it does not go with {ENCODING} or {OTHER_ENCODING}"
        ));
    }
    let is_unusable = |byte: u8| b"\n\r".contains(&byte) || !byte.is_ascii();
    if let Some(byte) = options.delimiter
        && (is_unusable(byte) || byte == b'"')
    {
        return usage("the delimiter must be an ASCII character other than a quote or a line end");
    }
    for special in [options.quote, options.escape] {
        if let SpecialChar::Is(byte) = special
            && (is_unusable(byte)
                || byte.is_ascii_alphanumeric()
                || byte == b' '
                || Some(byte) == options.delimiter)
        {
            return usage(
                "a quote or an escape must be an ASCII character other than a letter, a digit, \
                 a space, a line end or the delimiter",
            );
        }
    }
    if options.no_header && (options.header || options.union_columns) {
        return usage(format!(
            "{NO_HEADER} goes with neither {HEADER} nor {UNION_COLUMNS}"
        ));
    }
    if options.records.as_deref() == Some("") {
        return usage(format!("{RECORDS} needs a member's name"));
    }
    Ok(())
}

fn check_side_files(job: &Job) -> Result<()> {
    let options = &job.options;
    let describes_side_files = !options.other_keys.is_empty()
        || options.other_format.is_some()
        || options.other_encoding.is_some();
    if describes_side_files && !job.has_side_files() {
        return usage(format!(
            "{OTHER_KEYS}, {OTHER_FORMAT} and {OTHER_ENCODING} need \
             {EXCEPT}, {INTERSECT} or {APPEND_TO}"
        ));
    }
    // The inputs may name standard input more than once, as those of `cat` may.
    let is_stdin = |input: &Input| matches!(input, Input::Stdin);
    let side_files = job.except.iter().chain(&job.intersect);
    let stdin_readers = usize::from(job.inputs.iter().any(is_stdin))
        + side_files.filter(|input| is_stdin(input)).count();
    if stdin_readers > 1 {
        return usage(
            "standard input is named twice, and can be read only once; is an INPUT missing?",
        );
    }
    if job.intersect.len() > Side::MAX_INTERSECTS {
        return usage(format!(
            "at most {} files can be intersected in one run",
            Side::MAX_INTERSECTS
        ));
    }
    Ok(())
}

/// Checks the options for a store or a filter.
fn check_lookup_options(job: &Job) -> Result<()> {
    let options = &job.options;
    let is_remote = job.seen.as_deref().map(redis::is_remote).transpose()?;
    let needs_folder = options.ttl.is_some() || options.changed.is_some();
    let dry_run = RECALL.set("dry_run");
    if job.seen.is_some() && job.bloom.is_some() {
        return usage(format!("say {SEEN} or {BLOOM}, not both"));
    }
    if options.funnel.is_some() && job.bloom.is_none() {
        return usage(format!("{FUNNEL} needs {BLOOM}"));
    }
    if needs_folder && job.seen.is_none() {
        return usage(format!("{TTL} and {CHANGED} need {SEEN}"));
    }
    if options.recall != Recall::New && !job.has_lookup() {
        return usage(format!("{dry_run} needs {SEEN} or {BLOOM}"));
    }
    if options.force && !job.can_remember() {
        return usage(format!("{FORCE} needs {SEEN}, {BLOOM} or {APPEND_TO}"));
    }
    if options.recall == Recall::DryRun && job.append_to.is_some() {
        return usage(format!(
            "{APPEND_TO} would remember what {dry_run} is not to; say {EXCEPT}"
        ));
    }
    if needs_folder && is_remote == Some(true) {
        return usage(format!(
            "a Redis set keeps only digests of keys, so {TTL} and {CHANGED} need a folder"
        ));
    }
    if options.changed.is_none() && !options.masks.is_empty() {
        return usage(format!("{MASKS} needs {CHANGED}"));
    }
    if options.changed.is_some() && options.keys.is_empty() {
        return usage(format!(
            "{CHANGED} needs {KEYS}: a changed record is a new key otherwise"
        ));
    }
    if options.changed.as_deref() == Some("") {
        return usage(format!("{CHANGED} needs a field's name or number"));
    }
    let selects_records = options.count
        || options.occurring != Occurring::AtAll
        || options.keep != Keep::First
        || job.has_side_files();
    if selects_records && job.looks_up_repeats() {
        return usage("this takes every record, so it goes with no other selection");
    }
    Ok(())
}
