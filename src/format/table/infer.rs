//! Works out a table's separator, title, header and key columns from its first rows.
//!
//! In this order: `#` lines and `sep=` are set aside; each separator gets the quoting that suits it;
//! the separator that divides the rows best wins, and shows where the table starts; and the first
//! row is compared with those below it.

use super::cells::{FirstRow, judge_first_row};
use super::check::Doubts;
use super::comments::{comments, declared_separator};
use super::layout::loose_name;
use super::syntax::{NO_DELIMITER, Syntax};
use super::{HeaderRepeats, Table, TableOptions, TableRole, quoting};
use crate::error::{Error, Result, quoted};
use crate::memory::KIB;

use crate::io::input::{Head, Preamble};
use crate::sys::vectorized;

/// The separator and the header are chosen by so many rows, and the quoting by so many bytes.
const ROWS_EXAMINED: usize = 20;
const BYTES_EXAMINED: usize = 64 * KIB;

pub const SEPARATORS: [u8; 4] = *b",;\t|";

/// An input's start, and what the user has said of it.
#[derive(Clone, Copy)]
struct Sample<'a> {
    head: &'a Head<'a>,
    options: &'a TableOptions,
    keys: &'a [String],
    preferred: Option<Syntax>,
    /// Where the rows start, below any comments.
    start: usize,
    /// The last comment, which may be the header.
    last_comment: usize,
}

/// The first rows as one separator would divide them.
struct Trial<'a> {
    syntax: Syntax,
    doubts: Doubts,
    rows: Vec<Row<'a>>,
}

struct Row<'a> {
    content: &'a [u8],
    columns: usize,
    is_irregular: bool,
    start: usize,
    end: usize,
}

/// How well a separator explains the rows, the weightiest sign first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Fit {
    quotes_enclose_fields: bool,
    is_steady: bool,
    rows_alike: usize,
}

/// Returns `None` to see more of the input. Where the sample allows it, the quoting is `preferred`'s.
pub fn open(
    head: &Head,
    options: &TableOptions,
    keys: &[String],
    preferred: Option<Syntax>,
) -> Result<Option<Preamble<Table>>> {
    if head.has_more && head.bytes.len() < BYTES_EXAMINED {
        return Ok(None);
    }
    let declared = declared_separator(head.bytes);
    let (names, top) = (key_names(keys), declared.map_or(0, |(_, len)| len));
    let (last_comment, start) = match options.header {
        Some(false) => (top, top),
        _ => comments(head, top, !names.is_empty() && !options.role.is_side()),
    };
    let sample = Sample {
        head,
        options,
        keys,
        preferred,
        start,
        last_comment,
    };

    // Named keys show whether a `.tsv` without a tab has another separator.
    let default = options
        .default_delimiter
        .filter(|byte| names.is_empty() || head.bytes.contains(byte));
    let given = options
        .delimiter
        .or(declared.map(|(separator, _)| separator))
        .or(default);
    let separators = given.as_ref().map_or(&SEPARATORS[..], std::slice::from_ref);
    let separators = separators
        .iter()
        .filter(|&&byte| memchr::memchr(byte, head.bytes).is_some());
    let mut trials: Vec<_> = separators
        .map(|&delimiter| sample.trial(delimiter))
        .collect();
    let best = sample.best(&trials, &names);

    // A live pipe need not wait for more rows once its header can be divided in only one way.
    let ways = trials
        .iter()
        .filter(|trial| trial.fit(&names, true).is_some())
        .count();
    let is_plain = !names.is_empty() && ways == 1;
    // Without a header, the first row is a record, and may be as long as any.
    let needs_a_row = options.header == Some(false) && !head.at_end;
    let has_enough = |trial: &Trial| match trial.rows.len() {
        0 if needs_a_row => false,
        rows => rows >= ROWS_EXAMINED || head.is_all_there_is() || is_plain,
    };
    if !trials.iter().all(has_enough) {
        return Ok(None);
    }
    let (trial, first) = match best? {
        Some((index, first)) => (trials.swap_remove(index), first),
        None => {
            // Without a separator that fits, there is one column.
            let undivided =
                sample.trial(given.or(options.default_delimiter).unwrap_or(NO_DELIMITER));
            if !has_enough(&undivided) {
                return Ok(None);
            }
            match undivided.row_with(&names, 1) {
                Some(first) => (undivided, first),
                // The names are wrong; this finds the header that the error is to list.
                None => match sample.best(&trials, &[])? {
                    Some((index, first)) => (trials.swap_remove(index), first),
                    None => (undivided, 0),
                },
            }
        }
    };
    if names.is_empty() && given.is_none() && trial.could_be_prose(first) {
        let separator = quoted(&[trial.syntax.delimiter]);
        let problem = format!(
            "it could be a table under a title, or one column with {separator} in its values; say -t {separator} for the first, or name the column with -k"
        );
        return Err(Error::malformed(head.name, problem));
    }
    sample.table(trial, first).map(Some)
}

/// The key fields that are not numbers. One of `keys` may list several, between commas.
pub fn key_names(keys: &[String]) -> Vec<&str> {
    let is_name = |key: &&str| !key.bytes().all(|byte| byte.is_ascii_digit());
    keys.iter()
        .flat_map(|key| key.split(','))
        .filter(is_name)
        .collect()
}

impl<'a> Sample<'a> {
    fn trial(&self, delimiter: u8) -> Trial<'a> {
        let (bytes, at_end) = (self.head.bytes, self.head.at_end);
        let (syntax, doubts) = quoting::choose(
            &bytes[self.start..],
            at_end,
            delimiter,
            self.options,
            self.preferred,
        );
        let mut trial = Trial {
            syntax,
            doubts,
            rows: Vec::new(),
        };
        vectorized!(simd => {
            let (text, mut start) = (&bytes[self.start..], 0);
            let mut rows = syntax.rows(simd, text);
            while trial.rows.len() < ROWS_EXAMINED && start < text.len() {
                let whole = rows.next();
                let takes_rest = at_end && !rows.in_quotes;
                let Some(row) = whole.or(takes_rest.then_some(start..text.len())) else { break };
                start = row.end;
                let row = self.start + row.start..self.start + row.end;
                trial.rows.extend(Row::new(syntax, bytes, row, rows.irregularities.any()));
            }
        });
        if let Some(comment) = Row::new(syntax, bytes, self.last_comment..self.start, false) {
            trial.rows.insert(0, comment);
            if !trial.starts_with_commented_header(&key_names(self.keys)) {
                trial.rows.remove(0);
            }
        }
        trial
    }

    /// Which of `trials` fits best, and the row at which its table starts.
    fn best(&self, trials: &[Trial], names: &[&str]) -> Result<Option<(usize, usize)>> {
        let may_have_title = self.options.header != Some(false);
        let fit =
            |(index, trial): (usize, &Trial)| Some((trial.fit(names, may_have_title)?, index));
        let mut fitting: Vec<_> = trials.iter().enumerate().filter_map(fit).collect();
        fitting.sort_by_key(|((fit, _), _)| *fit);
        if let [.., ((one_fit, _), one), ((fit, _), other)] = fitting[..]
            && one_fit == fit
        {
            let [one, other] = [one, other].map(|index| quoted(&[trials[index].syntax.delimiter]));
            return Err(Error::malformed(
                self.head.name,
                format!("its separator could be {one} or {other}; name it with -t"),
            ));
        }
        Ok(fitting.pop().map(|((_, first), index)| (index, first)))
    }

    /// The table that starts at the row `first`, unless the rows above that are records too.
    fn table(&self, mut trial: Trial, mut first: usize) -> Result<Preamble<Table>> {
        let Self {
            head,
            options,
            keys,
            ..
        } = *self;
        if trial.rows.is_empty() {
            return self.without_rows(trial.syntax);
        }
        let widest = trial.rows[first..]
            .iter()
            .map(|row| row.columns)
            .max()
            .unwrap_or(0);
        // A number past the last column can only be a name, such as a year.
        let is_named = keys
            .iter()
            .any(|key| key.parse::<usize>().map_or(true, |number| number > widest));
        // A side file of bare values has no column of the key's name.
        let is_list = options.role.is_side()
            && is_named
            && !trial.has_names(first, &key_names(keys))
            && trial.judge(first) == FirstRow::Record;
        let first_row = match options.header {
            Some(false) if !(is_named && options.role.is_side()) => FirstRow::Record,
            Some(true) if !options.role.is_side() => FirstRow::Header,
            _ if is_list => FirstRow::Record,
            _ if is_named => FirstRow::Header,
            // A side file's header is a key too, so this loses none.
            Some(true) if options.role == TableRole::Side => FirstRow::Either,
            _ if trial.rows[0].columns == trial.rows[first].columns
                && trial.judge(0) == FirstRow::Record =>
            {
                first = 0;
                FirstRow::Record
            }
            _ => match trial.judge(first) {
                // A header among a store's keys does less harm than a key left out.
                FirstRow::Either if options.role == TableRole::Stored && widest == 1 => {
                    FirstRow::Record
                }
                judged => judged,
            },
        };
        trial.syntax.is_padded = trial.is_padded(first);
        let row = &trial.rows[first];
        let has_header = first_row != FirstRow::Record;
        let is_assumed = !is_named && (options.header.is_none() || options.role.is_side());
        // Without a header, a short row at the top may be a record as well as a title.
        let may_be_title = has_header
            || (options.role == TableRole::SideOfIds && trial.judge(0) != FirstRow::Record);
        let above = &trial.rows[..if may_be_title { first } else { 0 }];
        let len = match options.role {
            _ if !has_header => trial.rows[above.len()].start,
            // A row that was only taken for a header or a title may be a key to be suppressed.
            TableRole::Side if is_assumed => trial.rows[0].start,
            _ => row.end,
        };
        let repeats = match options.role {
            TableRole::Side | TableRole::SideOfIds => HeaderRepeats::Keep,
            _ if !has_header || (is_named && row.columns == 1) => HeaderRepeats::Keep,
            _ if !is_assumed => HeaderRepeats::DropRow,
            TableRole::Main | TableRole::Stored => HeaderRepeats::DropKey,
            TableRole::CountedMain => HeaderRepeats::RefuseKey {
                is_surely_header: first_row == FirstRow::Header,
            },
        };
        let mut title = head.bytes[..trial.rows[0].start.min(self.start)].to_vec();
        for row in above {
            title.extend_from_slice(&head.bytes[row.start..row.end]);
        }
        let key_column =
            |key: &String| self.key_column(&trial, has_header.then_some(first), widest, key);
        let has_short_rows = trial.rows[first..]
            .iter()
            .any(|other| other.columns < row.columns);
        let table = Table {
            syntax: trial.syntax,
            columns: row.columns,
            key_columns: keys.iter().map(key_column).collect::<Result<_>>()?,
            title,
            header: has_header.then(|| head.bytes[row.start..row.end].into()),
            has_bom: head.has_bom,
            is_header_in_doubt: is_assumed && first_row == FirstRow::Either,
            repeats,
            doubts: Doubts {
                has_short_rows,
                ..trial.doubts
            },
            nulls: options.nulls.clone(),
            order: None,
        };
        Ok(Preamble {
            framing: table,
            len,
            body_len: None,
        })
    }

    fn without_rows(&self, syntax: Syntax) -> Result<Preamble<Table>> {
        let head = self.head;
        if !head.at_end {
            let problem = "its title and first row are longer than the limit of 512 KiB; say --no-header if that row is a record, or --quote none if quotes mean nothing here";
            return Err(Error::malformed(head.name, problem));
        }
        if !syntax.is_blank(&head.bytes[self.start..]) {
            let problem =
                "its first row opens a quote that is never closed; close it, or say --quote none";
            return Err(Error::malformed(head.name, problem));
        }
        let table = Table {
            title: head.bytes[..self.start].into(),
            ..Table::empty(syntax)
        };
        Ok(Preamble {
            framing: table,
            len: head.bytes.len(),
            body_len: None,
        })
    }

    fn key_column(
        &self,
        trial: &Trial,
        header: Option<usize>,
        widest: usize,
        key: &str,
    ) -> Result<usize> {
        let named = header.map_or(Vec::new(), |header| trial.columns_named(header, key));
        let shown = quoted(key.as_bytes());
        let problem = match (&named[..], key.parse::<usize>(), header) {
            ([_], _, Some(header)) if trial.has_row_names(header) => format!(
                "its rows have one field more than its header, as if they started with R's row names; give {shown} by its number in the rows"
            ),
            ([column], ..) => return Ok(*column),
            ([], Err(_), None)
                if widest == 1 && self.keys.len() == 1 && self.options.role.is_side() =>
            {
                return Ok(0);
            }
            ([], Ok(number), _) if (1..=widest).contains(&number) => return Ok(number - 1),
            ([one, other], ..) => {
                format!(
                    "columns {} and {} are both called {shown}; give the key by its number",
                    one + 1,
                    other + 1
                )
            }
            (.., None) => {
                let option = if self.options.role.is_side() {
                    "--other-key"
                } else {
                    "-k"
                };
                format!(
                    "it has no column {shown}; without a header the columns are 1 to {widest}, so give {option} a number"
                )
            }
            (.., Some(header)) => {
                let names: Vec<_> = trial
                    .texts(header)
                    .take(50)
                    .map(|text| quoted(&text))
                    .collect();
                let is_utf8 = str::from_utf8(trial.rows[header].content).is_ok();
                let hint = match (self.options.role.is_side(), is_utf8) {
                    (false, false) => {
                        "they are not UTF-8, so name the file's encoding with --encoding"
                    }
                    (true, false) => {
                        "they are not UTF-8, so name the file's encoding with --other-encoding"
                    }
                    (false, true) => "give -k one of these, or a number if it has no header",
                    (true, true) => {
                        "give --other-key one of these, or a number if it has no header"
                    }
                };
                format!(
                    "it has no column {shown}; its columns are {}; {hint}",
                    names.join(", ")
                )
            }
        };
        Err(Error::malformed(self.head.name, problem))
    }
}

impl<'a> Row<'a> {
    /// `None` if it is blank.
    fn new(
        syntax: Syntax,
        text: &'a [u8],
        range: std::ops::Range<usize>,
        is_irregular: bool,
    ) -> Option<Self> {
        let content = syntax.content(&text[range.clone()]);
        let columns = syntax.fields(content).count();
        (!syntax.is_blank(content)).then_some(Self {
            content,
            columns,
            is_irregular,
            start: range.start,
            end: range.end,
        })
    }
}

impl Trial<'_> {
    fn texts(&self, row: usize) -> impl Iterator<Item = Vec<u8>> {
        self.syntax
            .fields(self.rows[row].content)
            .map(|field| self.syntax.decoded(field))
    }

    fn judge(&self, row: usize) -> FirstRow {
        let rows: Vec<_> = self.rows[row..].iter().map(|row| row.content).collect();
        judge_first_row(self.syntax, &rows)
    }

    /// Whether the first row, a `#` line, names the columns, as `#CHROM` does in a VCF file.
    fn starts_with_commented_header(&self, names: &[&str]) -> bool {
        if !names.is_empty() {
            return self.has_names(0, names) && !(self.rows.len() > 1 && self.has_names(1, names));
        }
        let [comment, next, ..] = &self.rows[..] else {
            return false;
        };
        let is_prose = comment.content.starts_with(b"# ") || comment.content.starts_with(b"##");
        comment.columns == next.columns && !is_prose && self.judge(1) != FirstRow::Header
    }

    /// Whether every row below `header` has one more field than it, and not just a last separator.
    fn has_row_names(&self, header: usize) -> bool {
        let (columns, below) = (self.rows[header].columns, &self.rows[header + 1..]);
        let ends_in_text = |row: &Row| {
            self.syntax
                .fields(row.content)
                .last()
                .is_some_and(|last| !last.trim_ascii().is_empty())
        };
        below.len() > 1
            && below.iter().all(|row| row.columns == columns + 1)
            && below.iter().any(ends_in_text)
    }

    /// The columns that `name` could mean: those spelt exactly so, else those spelt loosely so.
    fn columns_named(&self, row: usize, name: &str) -> Vec<usize> {
        let matching = |matches: &dyn Fn(&[u8]) -> bool| -> Vec<usize> {
            let named = self
                .texts(row)
                .enumerate()
                .filter(|(_, text)| matches(text));
            named.map(|(column, _)| column).take(2).collect()
        };
        let exact = matching(&|text| text == name.as_bytes());
        let name = loose_name(name.as_bytes());
        if exact.is_empty() {
            matching(&|text| loose_name(text) == name)
        } else {
            exact
        }
    }

    fn has_names(&self, row: usize, names: &[&str]) -> bool {
        names
            .iter()
            .all(|name| !self.columns_named(row, name).is_empty())
    }

    fn row_with(&self, names: &[&str], min_columns: usize) -> Option<usize> {
        (0..self.rows.len())
            .find(|&row| self.rows[row].columns >= min_columns && self.has_names(row, names))
    }

    /// How well this separator does and at which row the table then starts, unless it will not do.
    fn fit(&self, names: &[&str], may_have_title: bool) -> Option<(Fit, usize)> {
        let alike = |columns| {
            self.rows
                .iter()
                .filter(|row| row.columns == columns)
                .count()
        };
        let usual = self
            .rows
            .iter()
            .map(|row| row.columns)
            .max_by_key(|&columns| (alike(columns), columns))?;
        let first = match names {
            [_, ..] => self.row_with(names, 2)?,
            _ if usual < 2 => return None,
            _ if may_have_title => self.first_below_title(usual)?,
            _ => 0,
        };
        let body = &self.rows[first..];
        if names.is_empty()
            && first > 0
            && body.iter().filter(|row| row.columns > 1).count() * 4 < body.len() * 3
        {
            return None;
        }
        // A quote above the table that is closed within it shows these rows to be one cell's lines.
        let is_within_a_cell = self.rows[..first].iter().any(|row| row.is_irregular)
            && body.iter().any(|row| row.is_irregular);
        if names.is_empty() && is_within_a_cell {
            return None;
        }
        let rows_alike = body
            .iter()
            .filter(|row| row.columns == body[0].columns)
            .count();
        let fit = Fit {
            quotes_enclose_fields: !body.iter().any(|row| row.is_irregular),
            is_steady: rows_alike == body.len(),
            rows_alike,
        };
        Some((fit, first))
    }

    fn first_below_title(&self, usual: usize) -> Option<usize> {
        let is_number = |text: &Vec<u8>| {
            str::from_utf8(text)
                .is_ok_and(|text| text.trim().parse::<f64>().is_ok_and(f64::is_finite))
        };
        let numbers = |row| self.texts(row).filter(is_number).count();
        let filled = |row| self.texts(row).filter(|text| !text.is_empty()).count();
        // Spreadsheets pad a title with separators to the width of the table.
        let is_padded_title = |row| {
            filled(row) == 1
                && self
                    .texts(row)
                    .next()
                    .is_some_and(|first| !first.is_empty())
        };
        let mut candidates = (0..self.rows.len()).filter(|&row| self.rows[row].columns == usual);
        let first = candidates.clone().next()?;
        let header = candidates
            .find(|&row| !is_padded_title(row) && (row == first || filled(row) == usual))
            .filter(|&row| {
                numbers(row) == 0 && filled(row) == usual && self.judge(row) != FirstRow::Record
            })
            .unwrap_or(first);
        // Numbers are data, so the row above them is a header, of a ragged table or of one column.
        match header.checked_sub(1) {
            Some(above) if numbers(header) > 0 && self.rows[above].columns > 1 => Some(above),
            Some(_) if numbers(header) == usual => None,
            _ => Some(header),
        }
    }

    /// Whether a space follows every separator from the row `first` on.
    fn is_padded(&self, first: usize) -> bool {
        let is_spaced = |row: &Row| {
            self.syntax
                .fields(row.content)
                .skip(1)
                .all(|field| field.is_empty() || field.starts_with(b" "))
        };
        let has_text = self
            .syntax
            .fields(self.rows[first].content)
            .skip(1)
            .any(|field| !field.trim_ascii().is_empty());
        has_text && self.rows[first..].iter().all(is_spaced)
    }

    /// Whether the table's first row looks like `Lee, Ann` below a row of one column.
    fn could_be_prose(&self, first: usize) -> bool {
        first > 0 && self.rows[first - 1].columns == 1 && self.is_padded(first)
    }
}
