//! Reads the fields of a row in another table's order of columns.

use std::ops::Range;

use super::syntax::Syntax;

/// Tables with more columns must have identical headers. This is also the limit of a spreadsheet.
pub const MAX_MATCHED_COLUMNS: usize = 16_384;

/// For each column of one table, its number in another table, or `None` if it is missing there.
pub type ColumnOrder = Vec<Option<u16>>;

/// Calls `take` with the fields of a row in `order`, and then with any fields past the table's
/// `columns`. `ranges` is scratch space.
#[inline(never)]
pub fn for_each_in_order<E>(
    syntax: Syntax,
    content: &[u8],
    columns: usize,
    order: &[Option<u16>],
    ranges: &mut Vec<Range<usize>>,
    mut take: impl FnMut(&[u8]) -> Result<(), E>,
) -> Result<(), E> {
    let mut fields = syntax.fields(content);
    let mut start = 0;
    ranges.clear();
    for field in fields.by_ref().take(columns) {
        ranges.push(start..start + field.len());
        start += field.len() + 1;
    }
    for column in order {
        let range = column.and_then(|column| ranges.get(usize::from(column)));
        take(range.map_or(&[], |range| &content[range.clone()]))?;
    }
    fields.try_for_each(take)
}
