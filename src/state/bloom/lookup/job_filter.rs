//! What a job's workers share to use a filter, and how they hash the job's keys.

use crate::error::{Error, Result};
use crate::format::{KeyKind, MAX_PRINTED, print_dotted};
use crate::memory::BufferPool;
use crate::spill::Partitions;
use crate::state::bloom::geometry::Geometry;
use crate::state::bloom::hash::BloomHasher;
use crate::state::bloom::shared::SharedFilter;
use crate::state::lookup::{Recall, RoundContext};

pub struct JobFilter<'s> {
    pub filter: SharedFilter,
    /// A copy of the filter's geometry, for use without its lock.
    pub geometry: Geometry,
    pub hasher: BloomHasher,
    pub recall: Recall,
    pub pool: &'s BufferPool,
    /// Hashes are divided into 2^`fan_bits` partitions at a time.
    pub fan_bits: u32,
    /// The hashes to add or remove at the commit. If there is more than one partition, they are
    /// divided for the first pass.
    pub pending: Partitions<'s>,
}

impl<'s> JobFilter<'s> {
    /// Empty partitions for one pass.
    pub fn new_partitions(&self) -> Partitions<'s> {
        Partitions::new(self.pool, 1 << self.fan_bits)
    }

    /// Appends the hash of one of the job's keys. `locate` says where the key's record is.
    #[inline(always)]
    pub fn hash_key(
        &self,
        context: &RoundContext,
        key: &[u8],
        scratch: &mut Vec<u8>,
        hashes: &mut Vec<u64>,
        locate: impl FnOnce() -> String,
    ) -> Result<()> {
        let outcome = match context.key_kind {
            KeyKind::Ids { domain, dotted } => {
                self.hash_id(domain.value_of_bytes(key), *dotted, hashes)
            }
            KeyKind::Text(_) => {
                let text = context.flattening.text(key, scratch);
                self.hasher.push_text(text, hashes)
            }
        };
        outcome.map_err(|error| Error::malformed(locate(), error.message()))
    }

    /// Appends the hash of an ID. An IPv4 address is hashed as its dotted text.
    #[inline(always)]
    pub fn hash_id(&self, id: i128, is_address: bool, hashes: &mut Vec<u64>) -> Result<()> {
        if !is_address {
            return self.hasher.push_id(id, hashes);
        }
        let mut text = [0; MAX_PRINTED];
        let len_without_newline = print_dotted(id as u32, &mut text) - 1;
        self.hasher.push_text(&text[..len_without_newline], hashes)
    }
}
