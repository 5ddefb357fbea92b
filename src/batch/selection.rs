//! Which records of one batch are kept.

use super::column::ByteColumn;

#[derive(Default)]
pub struct BatchSelection {
    /// One entry for each record.
    pub is_kept: Vec<bool>,
    /// How often each kept record's key occurs. Empty in a job that does not count.
    pub counts: Vec<u64>,
}

impl BatchSelection {
    /// The memory for each record of the largest batch, with slack for the vectors' growth.
    pub const BYTES_PER_RECORD: usize = 12;

    /// Starts on a batch of `len` records, and keeps none.
    pub fn keep_none(&mut self, len: usize) {
        self.is_kept.clear();
        self.is_kept.resize(len, false);
        self.counts.clear();
    }

    /// Starts on a batch, and keeps each record that has a key.
    pub fn keep_all(&mut self, keys: ByteColumn) {
        self.keep_none(0);
        self.is_kept.extend(keys.iter().map(|key| key.is_some()));
    }

    pub fn kept_len(&self) -> usize {
        self.is_kept.iter().filter(|&&is_kept| is_kept).count()
    }

    /// The index and the value of each kept record, or of each dropped record if `kept` is false.
    #[inline(always)]
    pub fn filter<'a>(
        &self,
        column: ByteColumn<'a>,
        kept: bool,
    ) -> impl Iterator<Item = (usize, &'a [u8])> {
        let values = column.iter().map(Option::unwrap_or_default).enumerate();
        values
            .zip(&self.is_kept)
            .filter_map(move |(value, &is_kept)| (is_kept == kept).then_some(value))
    }

    #[inline(always)]
    pub fn count(&self, index: usize) -> u64 {
        self.counts.get(index).copied().unwrap_or(1)
    }
}
