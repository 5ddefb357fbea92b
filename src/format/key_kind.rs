//! Whether a job compares integers or text.

use super::ids::Domain;
use crate::key::KeyRules;

/// What a job's keys are.
#[derive(Clone, Debug)]
pub enum KeyKind {
    Ids {
        domain: Domain,
        /// A side file of records writes the IDs as IPv4 addresses, not as decimal numbers.
        dotted: bool,
    },
    Text(KeyRules),
}

impl KeyKind {
    /// The bytes for the sorter to compare, if the key itself would sort in the wrong order.
    #[inline(always)]
    pub fn sort_key(&self, key: &[u8]) -> Option<[u8; 9]> {
        match self {
            Self::Ids { domain, .. } if domain.is_ambiguous() => Some(domain.sort_key(key)),
            _ => None,
        }
    }

    /// Panics unless the job is on IDs.
    pub fn domain(&self) -> &Domain {
        match self {
            Self::Ids { domain, .. } => domain,
            Self::Text(_) => unreachable!("a job on text has no domain of IDs"),
        }
    }

    pub fn has_32_bit_ids(&self) -> bool {
        matches!(self, Self::Ids { domain, .. } if domain.int.width == 4)
    }
}
