//! The input to inference: the start of a table, and the user's options.

use super::comments::{declared_separator, last_comment};
use crate::format::table::options::TableOptions;
use crate::format::table::syntax::Syntax;
use crate::io::input::InputHead;

pub struct TableSample<'a> {
    pub head: &'a InputHead<'a>,
    pub options: &'a TableOptions,
    /// The key fields, by name or by number.
    pub keys: &'a [String],
    /// The key fields that are not numbers.
    pub key_names: Vec<&'a str>,
    /// A syntax whose quoting is used if the sample allows it.
    pub preferred: Option<Syntax>,
    /// The separator that a `sep=` line names.
    pub declared_separator: Option<u8>,
    /// The offset of the last comment, which may be the header. Is `rows_start` if there is none.
    pub last_comment_start: usize,
    /// The offset of the first row below the comments.
    pub rows_start: usize,
}

impl<'a> TableSample<'a> {
    pub fn new(
        head: &'a InputHead<'a>,
        options: &'a TableOptions,
        keys: &'a [String],
        preferred: Option<Syntax>,
    ) -> Self {
        let key_names = key_names(keys);
        let declared = declared_separator(head.bytes);
        let start = declared.map_or(0, |(_, len)| len);
        let last_comment = if options.header == Some(false) {
            start..start
        } else {
            let needs_header = !key_names.is_empty() && !options.role.is_side();
            last_comment(head, start, needs_header)
        };
        Self {
            head,
            options,
            keys,
            key_names,
            preferred,
            declared_separator: declared.map(|(separator, _)| separator),
            last_comment_start: last_comment.start,
            rows_start: last_comment.end,
        }
    }
}

/// The key fields that are not numbers. An entry of `keys` may list several, between commas.
pub fn key_names(keys: &[String]) -> Vec<&str> {
    let is_name = |key: &&str| !key.bytes().all(|byte| byte.is_ascii_digit());
    keys.iter()
        .flat_map(|key| key.split(','))
        .filter(is_name)
        .collect()
}
