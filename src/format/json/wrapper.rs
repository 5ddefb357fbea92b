//! An object around the array of records, as in the response of a web service.

use std::sync::{Arc, OnceLock};

use super::syntax::{JsonError, JsonText, LONGEST_WORD, strip_name, unescaped};
use crate::memory::KIB;

/// The limit on the text after the array.
const MAX_AFTER_LEN: usize = 256 * KIB;

/// Stands in for the start of each object that encloses the array, when the text after is checked.
const OPENING: &[u8] = br#"{"":"#;

/// The text on either side of the array.
#[derive(Clone, Debug, PartialEq)]
pub struct Wrapper {
    before: Arc<[u8]>,
    /// The name of each member that encloses the array, from the outside in.
    names: Vec<Vec<u8>>,
    /// Set once the input has been read to its end. `None` if the wrapper will not be written.
    after: Option<Arc<OnceLock<Vec<u8>>>>,
}

/// Why a text does not lead to the array.
pub enum ArrayNotFound {
    NeedsMoreInput,
    Absent,
}

impl Wrapper {
    /// Follows a dotted `path` through the objects that `text` starts with.
    pub fn find(text: &[u8], path: &str) -> Result<Self, ArrayNotFound> {
        let json = JsonText::portable(text);
        // A word or an escape that is cut off shows as an error at its start.
        let stopped_at = |at: usize| {
            if at + LONGEST_WORD >= text.len() {
                ArrayNotFound::NeedsMoreInput
            } else {
                ArrayNotFound::Absent
            }
        };
        let stopped_by = |error| match error {
            JsonError::Unexpected(at) => stopped_at(at),
            JsonError::TooDeep => ArrayNotFound::Absent,
        };
        let mut path = path.as_bytes();
        let mut at = json.skip_space(0);
        let mut names = Vec::new();
        if json.byte(at) != b'{' {
            return Err(stopped_at(at));
        }
        loop {
            let name_start = json.skip_space(at + 1);
            let (name_end, value) = json.name(name_start).map_err(stopped_by)?;
            let rest = strip_name(path, &text[name_start..name_end]);
            match (rest, json.byte(value)) {
                (Some([]), b'[') => {
                    names.push(path.into());
                    return Ok(Self {
                        before: text[..value].into(),
                        names,
                        after: Some(Arc::default()),
                    });
                }
                (Some([b'.', rest @ ..]), b'{') => {
                    names.push(path[..path.len() - rest.len() - 1].into());
                    path = rest;
                    at = value;
                }
                _ => {
                    at = json.skip_space(json.value(value).map_err(stopped_by)?);
                    if json.byte(at) != b',' {
                        return Err(stopped_at(at));
                    }
                }
            }
        }
    }

    pub fn before(&self) -> &[u8] {
        &self.before
    }

    pub fn after(&self) -> &[u8] {
        self.after
            .as_ref()
            .and_then(|after| after.get())
            .map_or(&[], Vec::as_slice)
    }

    /// Frees the text of a wrapper that will not be written.
    pub fn forget_text(&mut self) {
        self.before = Arc::new([]);
        self.after = None;
    }

    /// Stores the text that follows the array, and returns whether that text is a valid end of the
    /// wrapper. It must not repeat a name of the path, since other readers would take the repeat.
    #[cold]
    pub fn close(&self, after: &[u8]) -> bool {
        if after.len() > MAX_AFTER_LEN {
            return false;
        }
        let text = [&OPENING.repeat(self.names.len()), &b"[]"[..], after].concat();
        let json = JsonText::portable(&text);
        if let Some(kept) = &self.after {
            kept.get_or_init(|| after.into());
        }
        let is_unique = |(depth, name): (usize, &Vec<u8>)| {
            let mut is_repeated = false;
            let _ = json.members(depth * OPENING.len(), |other, _| {
                is_repeated |= unescaped(&text[other]).eq(name.iter().copied())
            });
            !is_repeated
        };
        json.value(0)
            .is_ok_and(|end| json.skip_space(end) == text.len())
            && self.names.iter().enumerate().all(is_unique)
    }
}
