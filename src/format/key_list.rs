//! Writes keys as a list: one key on each line, with tabs between its fields.

use crate::error::{InputErrorKind, Result, quoted};
use crate::io::output::OrderedWriter;
use crate::key;

/// Writes one line of the list. `has_fields` says that the key is encoded as fields, and
/// `has_several_fields` that there is more than one.
pub fn write_listed_key(
    key: &[u8],
    has_fields: bool,
    has_several_fields: bool,
    out: &mut OrderedWriter,
) -> Result<()> {
    if key.contains(&b'\n') || key.ends_with(b"\r") || (has_several_fields && key.contains(&b'\t'))
    {
        let problem = "it has a line break or a tab, so it cannot go into a list; \
                       append to a file of the input's format";
        return Err(InputErrorKind::Unsupported.at(format!("the key {}", quoted(key)), problem));
    }
    if has_fields {
        for (index, field) in key::fields_of(key).enumerate() {
            if index > 0 {
                out.put(b"\t")?;
            }
            for byte in field {
                out.put(&[byte])?;
            }
        }
    } else {
        out.put(key)?;
    }
    out.put(b"\n")
}
