//! What kind of value a cell holds, as evidence of whether its row is a header.

use crate::format::nulls::Nulls;
use crate::format::table::syntax::Syntax;

/// Only this many columns are compared.
const MAX_COLUMNS: usize = 256;

#[derive(Clone, Copy, PartialEq)]
enum CellKind {
    Missing,
    /// Also an IPv4 address or a telephone number.
    Number,
    /// A number that often names a column.
    Year,
    /// Also a time.
    Date,
    /// An email address or a URL.
    Address,
    /// A UUID, a digest or an IPv6 address.
    Hex,
    /// Whatever could be the name of a column.
    Text,
}

/// What a first row is, judging by the rows below it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FirstRow {
    Record,
    Header,
    /// There is no evidence either way, as when all the rows are text.
    Either,
}

fn kind_of(text: &[u8]) -> CellKind {
    const MONTHS: [&str; 12] = [
        "jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec",
    ];
    let text = text.trim_ascii();
    if text.is_empty() || Nulls::default().contains(text) || text == b"NA" || text == b"NaN" {
        return CellKind::Missing;
    }
    let text = String::from_utf8_lossy(&text[..text.len().min(200)]).to_lowercase();
    let digits = text.bytes().filter(u8::is_ascii_digit).count();
    let is_part_of_number = |word: &str| {
        ["", "e", "t", "z", "am", "pm", "utc", "年", "月", "日"].contains(&word)
            || (digits >= 3 && MONTHS.iter().any(|month| word.starts_with(month)))
    };
    let is_word = |part: &str| !part.is_empty() && !part.contains(' ');
    let is_numeric = digits > 0
        && !text.starts_with(['e', 't', 'z'])
        && text
            .split(|c: char| !c.is_alphabetic())
            .all(is_part_of_number);
    let is_email = text
        .split_once('@')
        .is_some_and(|(user, host)| is_word(user) && is_word(host));
    let is_hex = |c: char| c.is_ascii_hexdigit() || c == '-' || c == ':';
    if is_numeric {
        let is_date = text
            .get(1..)
            .is_some_and(|rest| rest.contains(['-', '/', ':']))
            || text.contains(|c: char| c.is_alphabetic() && c != 'e');
        match text.parse::<u16>() {
            Ok(1900..=2100) => CellKind::Year,
            _ if is_date => CellKind::Date,
            _ => CellKind::Number,
        }
    } else if is_email || text.contains("://") || text.starts_with("www.") {
        CellKind::Address
    } else if digits > 0 && text.len() >= 7 && text.chars().all(is_hex) {
        CellKind::Hex
    } else {
        CellKind::Text
    }
}

/// Compares the first of `rows`, each without its line end, with the others.
pub fn classify_first_row(syntax: Syntax, rows: &[&[u8]]) -> FirstRow {
    let cells = |row| syntax.fields(row).take(MAX_COLUMNS);
    let kinds = |row| Vec::from_iter(cells(row).map(|field| kind_of(&syntax.decoded(field))));
    let first = rows[0];
    let below = &rows[1..];
    let kinds_below: Vec<_> = below
        .iter()
        .filter(|&&row| row != first)
        .map(|row| kinds(row))
        .collect();
    let mut is_like_the_rest = false;
    for (column, kind) in kinds(first).into_iter().enumerate() {
        let others = kinds_below
            .iter()
            .filter_map(|row| row.get(column))
            .filter(|&&other| other != CellKind::Missing);
        let count = others.clone().count();
        let texts = others
            .clone()
            .filter(|&&other| other == CellKind::Text)
            .count();
        let is_typed = 2 * texts < count;
        match kind {
            CellKind::Missing => {}
            CellKind::Text if is_typed => return FirstRow::Header,
            CellKind::Text => {}
            _ => {
                is_like_the_rest |=
                    count == 0 || (is_typed && others.clone().any(|&other| other == kind))
            }
        }
    }
    // A column's name may also be one of its values, but hardly more than once.
    let shares_a_cell = |row| {
        row != first
            && cells(first)
                .zip(cells(row))
                .any(|(name, cell)| name == cell && !name.trim_ascii().is_empty())
    };
    if is_like_the_rest || below.iter().filter(|&&row| shares_a_cell(row)).count() > 1 {
        FirstRow::Record
    } else {
        FirstRow::Either
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_first_row_is_a_record_if_it_looks_like_the_rest() {
        for (rows, expected) in [
            ("1001|1002", FirstRow::Record),
            ("ann@example.org", FirstRow::Record),
            ("Ann,2027-01-04T10:00Z|Bo,5 Jan 2027", FirstRow::Record),
            (
                "x,NULL,https://example.org|y,5,www.example.org",
                FirstRow::Record,
            ),
            ("9f86d081884c7d65|2c26b46b68ffc68f", FirstRow::Record),
            ("Ann,Oslo|Bo,Oslo|Ann,Bern", FirstRow::Record),
            ("name,note|Ann,hi|Bo,note", FirstRow::Either),
            ("name,2023,2024|Ann,1,2", FirstRow::Either),
            ("Ann,2023|Bo,1999", FirstRow::Record),
            ("id,2019|7,8", FirstRow::Header),
            ("shop,Jan 2027|north,8", FirstRow::Either),
            ("t1,q2|7,8|t1,q2", FirstRow::Header),
            ("name,city|Ann,Oslo|name,city", FirstRow::Either),
        ] {
            let rows: Vec<_> = rows.split('|').map(str::as_bytes).collect();
            assert_eq!(
                classify_first_row(Syntax::rfc_4180(b','), &rows),
                expected,
                "{rows:?}"
            );
        }
    }
}
