//! The texts that stand for a missing value.

use std::sync::Arc;

/// What MySQL, PostgreSQL, SQL Server and spreadsheets write for one in a table.
const IN_TABLES: [&[u8]; 4] = [b"\\N", b"NULL", b"N/A", b"#N/A"];

/// By default, those of a table.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Nulls {
    /// The user's, which replace the default ones.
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
            None => matches!(text, [b'\\' | b'N' | b'#', ..]) && IN_TABLES.contains(&text),
            Some(_) => self.position(text).is_some(),
        }
    }

    /// Its number among the user's.
    #[inline(always)]
    pub fn position(&self, text: &[u8]) -> Option<usize> {
        self.given
            .as_ref()?
            .iter()
            .position(|null| null.as_bytes() == text)
    }
}
