//! Runs the steps of inference, and puts their results together as a [`Table`].

use super::cells::FirstRow;
use super::header_row::HeaderDecision;
use super::key_columns::key_column;
use super::sample::TableSample;
use super::separator::choose_separator;
use super::trial::SeparatorTrial;
use crate::error::option_name::{NO_HEADER, QUOTE};
use crate::error::{Error, InputErrorKind, Result};
use crate::format::table::check::SyntaxDoubts;
use crate::format::table::dialect::Table;
use crate::format::table::options::TableOptions;
use crate::format::table::syntax::Syntax;
use crate::io::input::{InputHead, Preamble};
use crate::memory::KIB;

/// The quoting is inferred from at least this many bytes, unless that means waiting for a pipe.
const MIN_SAMPLE_BYTES: usize = 64 * KIB;

/// Infers a table from the start of an input. Returns `None` if more of the input is needed.
///
/// The table gets the quoting of `preferred` if the sample allows it.
pub fn open(
    head: &InputHead,
    options: &TableOptions,
    keys: &[String],
    preferred: Option<Syntax>,
) -> Result<Option<Preamble<Table>>> {
    if head.has_more && head.bytes.len() < MIN_SAMPLE_BYTES {
        return Ok(None);
    }
    let sample = TableSample::new(head, options, keys, preferred);
    let Some((trial, first)) = choose_separator(&sample)? else {
        return Ok(None);
    };
    let preamble = if trial.rows.is_empty() {
        table_without_rows(&sample, trial.syntax)?
    } else {
        table_with_rows(&sample, trial, first)?
    };
    Ok(Some(preamble))
}

/// `first` is the index of the first row below any title.
fn table_with_rows(
    sample: &TableSample,
    mut trial: SeparatorTrial,
    first: usize,
) -> Result<Preamble<Table>> {
    let bytes = sample.head.bytes;
    let role = sample.options.role;
    let max_columns = trial.max_columns(first);
    let decision = HeaderDecision::new(sample, &trial, first);
    trial.syntax.is_padded = trial.is_padded(decision.row);

    let mut title = bytes[..trial.rows[0].range.start.min(sample.rows_start)].to_vec();
    for row in &trial.rows[..decision.title_rows(&trial, role)] {
        title.extend_from_slice(&bytes[row.range.clone()]);
    }
    let header = decision.has_header().then_some(decision.row);
    let key_columns = sample
        .keys
        .iter()
        .map(|key| key_column(sample, &trial, header, max_columns, key))
        .collect::<Result<_>>()?;
    let rows = &trial.rows[decision.row..];
    let columns = rows[0].columns;
    let table = Table {
        syntax: trial.syntax,
        columns,
        key_columns,
        title,
        header: header.map(|row| bytes[trial.rows[row].range.clone()].into()),
        has_bom: sample.head.has_bom,
        order: None,
        is_header_in_doubt: decision.is_inferred && decision.kind == FirstRow::Either,
        repeats: decision.repeats(&trial, role),
        doubts: SyntaxDoubts {
            has_short_rows: rows.iter().any(|row| row.columns < columns),
            ..trial.doubts
        },
        nulls: sample.options.nulls.clone(),
    };
    Ok(Preamble::new(table, decision.records_start(&trial, role)))
}

/// For a sample without one whole row, which is an error unless the table is empty.
fn table_without_rows(sample: &TableSample, syntax: Syntax) -> Result<Preamble<Table>> {
    let head = sample.head;
    let no_quote = QUOTE.set("none");
    if !head.at_end {
        let problem = format!(
            "its title and first row are longer than the limit of 512 KiB; \
             say {NO_HEADER} if that row is a record, or {no_quote} if quotes mean nothing here"
        );
        return Err(InputErrorKind::LimitReached.at(head.name, problem));
    }
    let (title, rest) = head.bytes.split_at(sample.rows_start);
    if !syntax.is_blank(rest) {
        let problem = format!(
            "its first row opens a quote that is never closed; close it, or say {no_quote}"
        );
        return Err(Error::malformed(head.name, problem));
    }
    let table = Table {
        title: title.into(),
        ..Table::empty(syntax)
    };
    Ok(Preamble::new(table, head.bytes.len()))
}
