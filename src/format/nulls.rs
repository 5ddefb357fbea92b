//! The texts that stand for a missing value.

use std::sync::Arc;

/// What MySQL, PostgreSQL, SQL Server and spreadsheets write for a missing value.
const DEFAULT_MARKERS: [&[u8]; 4] = [b"\\N", b"NULL", b"N/A", b"#N/A"];

/// The null markers of a job. The default is the markers that are usual in tables.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Nulls {
    /// The user's markers, which replace the default ones.
    given: Option<Arc<[String]>>,
}

impl Nulls {
    pub fn new(given: &[String]) -> Self {
        Self {
            given: (!given.is_empty()).then(|| given.into()),
        }
    }

    pub fn none() -> Self {
        Self {
            given: Some(Arc::new([])),
        }
    }

    pub fn is_default(&self) -> bool {
        self.given.is_none()
    }

    #[inline(always)]
    pub fn contains(&self, text: &[u8]) -> bool {
        match self.given {
            None => matches!(text, [b'\\' | b'N' | b'#', ..]) && DEFAULT_MARKERS.contains(&text),
            Some(_) => self.position(text).is_some(),
        }
    }

    /// The index of `text` among the user's markers. The default markers have none.
    #[inline(always)]
    pub fn position(&self, text: &[u8]) -> Option<usize> {
        self.given
            .as_ref()?
            .iter()
            .position(|null| null.as_bytes() == text)
    }
}
