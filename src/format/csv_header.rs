//! Works out a table's separator, title, header and key columns from its first rows.

use super::csv::{Syntax, Table};
use super::scan::without_line_end;
use crate::error::{Error, Result, quoted};
use crate::source::{Head, Preamble};
use crate::sys::vectorized;

const ROWS_EXAMINED: usize = 20;
const SEPARATORS: [u8; 4] = *b",;\t|";

/// What the user has said of a table.
pub struct Wanted<'a> {
    pub delimiter: Option<u8>,
    pub quoting: bool,
    pub has_header: bool,
    pub keys: &'a [String],
}

/// The first rows as one separator would divide them.
struct Trial<'a> {
    syntax: Syntax,
    rows: Vec<Row<'a>>,
}

struct Row<'a> {
    content: &'a [u8],
    columns: usize,
    end: usize,
}

/// How well a separator explains the rows, the weightiest sign first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Fit {
    quotes_enclose_fields: bool,
    is_steady: bool,
    rows_alike: usize,
}

pub fn open(head: &Head, wanted: &Wanted) -> Result<Option<Preamble<Table>>> {
    let trial = |delimiter| Trial::new(head, Syntax { delimiter, quoting: wanted.quoting });
    // Without a separator that fits, there is one column.
    let fallback = trial(wanted.delimiter.unwrap_or(b'\n'));
    let names: Vec<&str> = wanted
        .keys
        .iter()
        .map(String::as_str)
        .filter(|key| key.parse::<usize>().is_err())
        .collect();
    let separators = wanted.delimiter.as_ref().map_or(&SEPARATORS[..], std::slice::from_ref);
    // A live pipe need not wait for more rows once its header can be divided in only one way.
    let ways = || {
        separators.iter().filter(|&&delimiter| trial(delimiter).fit(&names, true).is_some()).count()
    };
    if fallback.rows.len() < ROWS_EXAMINED
        && !head.is_all_there_is()
        && (names.is_empty() || ways() != 1)
    {
        return Ok(None);
    }
    let best = |names: &[&str]| {
        let mut fitting: Vec<_> = separators
            .iter()
            .map(|&delimiter| trial(delimiter))
            .filter_map(|trial| Some((trial.fit(names, wanted.has_header)?, trial)))
            .collect();
        fitting.sort_by_key(|((fit, _), _)| *fit);
        match &fitting[..] {
            [.., ((one_fit, _), one), ((fit, _), other)] if one_fit == fit => {
                let [one, other] = [one, other].map(|trial| quoted(&[trial.syntax.delimiter]));
                Err(Error::input(
                    head.name,
                    format!("its separator could be {one} or {other}; name it with -t"),
                ))
            }
            _ => Ok(fitting.pop().map(|((_, header), trial)| (trial, header))),
        }
    };
    let (trial, header) = match (best(&names)?, fallback.row_with(&names, 1)) {
        (Some(found), _) => found,
        (None, Some(header)) => (fallback, header),
        // The names are wrong; this finds the header that the error is to list.
        (None, None) => best(&[])?.unwrap_or((fallback, 0)),
    };
    if names.is_empty() && wanted.delimiter.is_none() && trial.could_be_prose(header) {
        let separator = quoted(&[trial.syntax.delimiter]);
        let problem = format!(
            "it could be a table under a title, or one column with {separator} in its values; say -t {separator} for the first, or name the column with -k"
        );
        return Err(Error::input(head.name, problem));
    }
    trial.into_preamble(header, head, wanted).map(Some)
}

impl<'a> Trial<'a> {
    fn new(head: &Head<'a>, syntax: Syntax) -> Self {
        let (text, mut rows, mut start) = (head.bytes, Vec::new(), 0);
        vectorized!(simd => {
            let mut ends = syntax.rows(simd, text);
            while rows.len() < ROWS_EXAMINED && start < text.len() {
                let Some(row) = ends.next().or((head.at_end && !ends.in_quotes).then_some(start..text.len())) else { break };
                let content = without_line_end(&text[row.clone()]);
                if !syntax.is_blank(content) {
                    rows.push(Row { content, columns: syntax.fields(content).count(), end: row.end });
                }
                start = row.end;
            }
        });
        Self { syntax, rows }
    }

    fn texts(&self, row: usize) -> impl Iterator<Item = Vec<u8>> {
        self.syntax.fields(self.rows[row].content).map(|field| {
            let mut text = Vec::new();
            self.syntax.unquote(field, &mut text);
            text
        })
    }

    /// The columns that `name` could mean: those spelt exactly so, else those spelt loosely so.
    fn columns_named(&self, row: usize, name: &str) -> Vec<usize> {
        let loose = |text: &[u8]| {
            caseless::default_case_fold_str(String::from_utf8_lossy(text).trim().trim_matches('"'))
        };
        let matching = |matches: &dyn Fn(&[u8]) -> bool| -> Vec<usize> {
            self.texts(row)
                .enumerate()
                .filter(|(_, text)| matches(text))
                .map(|(column, _)| column)
                .take(2)
                .collect()
        };
        let (exact, loose_name) =
            (matching(&|text| text == name.as_bytes()), loose(name.as_bytes()));
        if exact.is_empty() { matching(&|text| loose(text) == loose_name) } else { exact }
    }

    fn row_with(&self, names: &[&str], fewest_columns: usize) -> Option<usize> {
        (0..self.rows.len()).find(|&row| {
            self.rows[row].columns >= fewest_columns
                && names.iter().all(|name| !self.columns_named(row, name).is_empty())
        })
    }

    /// How well this separator does and which row is then the header, unless it will not do.
    fn fit(&self, names: &[&str], has_header: bool) -> Option<(Fit, usize)> {
        let alike = |columns| self.rows.iter().filter(|row| row.columns == columns).count();
        let usual = self
            .rows
            .iter()
            .map(|row| row.columns)
            .max_by_key(|&columns| (alike(columns), columns))?;
        let header = match names {
            [_, ..] if has_header => self.row_with(names, 2)?,
            _ if usual < 2 => return None,
            _ if has_header => self.unnamed_header(usual)?,
            _ => 0,
        };
        let body = &self.rows[header..];
        if names.is_empty()
            && header > 0
            && body.iter().filter(|row| row.columns > 1).count() * 4 < body.len() * 3
        {
            return None;
        }
        let is_enclosed = |field: &[u8]| field.starts_with(b"\"") == field.ends_with(b"\"");
        let rows_alike = body.iter().filter(|row| row.columns == body[0].columns).count();
        let quotes_enclose_fields = self.syntax.fields(body[0].content).all(is_enclosed);
        Some((
            Fit { quotes_enclose_fields, is_steady: rows_alike == body.len(), rows_alike },
            header,
        ))
    }

    fn unnamed_header(&self, usual: usize) -> Option<usize> {
        let numbers = |row| {
            self.texts(row)
                .filter(|text| {
                    str::from_utf8(text)
                        .is_ok_and(|text| text.trim().parse::<f64>().is_ok_and(f64::is_finite))
                })
                .count()
        };
        let filled = |row| self.texts(row).filter(|text| !text.is_empty()).count();
        // Spreadsheets pad a title with separators to the width of the table.
        let is_padded_title = |row| {
            filled(row) == 1
                && self
                    .syntax
                    .fields(self.rows[row].content)
                    .next()
                    .is_some_and(|first| !first.is_empty())
        };
        let mut candidates = (0..self.rows.len()).filter(|&row| self.rows[row].columns == usual);
        let first = candidates.clone().next()?;
        let header = candidates
            .find(|&row| !is_padded_title(row))
            .filter(|&row| numbers(row) == 0 && filled(row) == usual)
            .unwrap_or(first);
        // Numbers are data, so the row above them is a header, of a ragged table or of one column.
        match header.checked_sub(1) {
            Some(above) if numbers(header) > 0 && self.rows[above].columns > 1 => Some(above),
            Some(_) if numbers(header) == usual => None,
            _ => Some(header),
        }
    }

    /// Whether the header looks like `Lee, Ann` below a row of one column.
    fn could_be_prose(&self, header: usize) -> bool {
        let is_spaced = |row: &Row| {
            self.syntax.fields(row.content).skip(1).all(|field| field.starts_with(b" "))
        };
        header > 0
            && self.rows[header - 1].columns == 1
            && self.rows[header..].iter().all(is_spaced)
    }

    fn into_preamble(self, header: usize, head: &Head, wanted: &Wanted) -> Result<Preamble<Table>> {
        let Some(row) = self.rows.get(header) else { return self.without_rows(head) };
        let len = if wanted.has_header { row.end } else { 0 };
        let digest = |digest, text: Vec<u8>| {
            rapidhash::v3::rapidhash_v3_seeded(&text, &rapidhash::v3::RapidSecrets::seed(digest))
        };
        let table = Table {
            syntax: self.syntax,
            is_empty: false,
            columns: row.columns,
            key_columns: wanted
                .keys
                .iter()
                .map(|key| self.key_column(header, key, head, wanted))
                .collect::<Result<_>>()?,
            top: head.bytes[..len].to_vec(),
            header_digest: wanted.has_header.then(|| self.texts(header).fold(0, digest)),
            marked: head.marked,
        };
        Ok(Preamble { framing: table, len, body_len: None })
    }

    fn without_rows(self, head: &Head) -> Result<Preamble<Table>> {
        if !head.bytes.trim_ascii().is_empty() && head.bytes.contains(&b'"') && head.at_end {
            return Err(Error::input(
                format!("{}:1", head.name),
                "its first row opens a quote that is never closed",
            ));
        }
        if !head.at_end {
            return Err(Error::input(
                head.name,
                "its first row is longer than the limit of 512 KiB, or opens a quote that is never closed",
            ));
        }
        let table = Table {
            syntax: self.syntax,
            is_empty: true,
            columns: 0,
            key_columns: Vec::new(),
            top: Vec::new(),
            header_digest: None,
            marked: false,
        };
        Ok(Preamble { framing: table, len: head.bytes.len(), body_len: None })
    }

    fn key_column(&self, header: usize, key: &str, head: &Head, wanted: &Wanted) -> Result<usize> {
        let named = if wanted.has_header { self.columns_named(header, key) } else { Vec::new() };
        let widest = self.rows[header..].iter().map(|row| row.columns).max().unwrap_or(0);
        let shown = quoted(key.as_bytes());
        let problem = match (&named[..], key.parse::<usize>()) {
            ([column], _) => return Ok(*column),
            ([], Ok(number)) if (1..=widest).contains(&number) => return Ok(number - 1),
            ([one, other], _) => format!(
                "columns {} and {} are both called {shown}; give the key by its number",
                one + 1,
                other + 1
            ),
            _ if !wanted.has_header => {
                format!("it has no column {shown}; without a header the columns are 1 to {widest}")
            }
            _ => {
                let names: Vec<_> = self.texts(header).take(50).map(|text| quoted(&text)).collect();
                let is_utf8 = str::from_utf8(self.rows[header].content).is_ok();
                let hint = if is_utf8 {
                    ""
                } else {
                    "; they are not UTF-8, so name the file's encoding with --encoding"
                };
                format!("it has no column {shown}; its columns are {}{hint}", names.join(", "))
            }
        };
        Err(Error::input(head.name, problem))
    }
}
