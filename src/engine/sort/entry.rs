//! How a record, its key and its count are encoded in a spill queue.
//!
//! A header of varints is followed by the record. The key comes last, unless it lies within the
//! record.

use crate::error::Result;
use crate::spill::VarintHeader;

pub struct SortEntry<'a> {
    pub key: &'a [u8],
    pub record: &'a [u8],
    pub count: u64,
    /// The entry as it is stored.
    pub encoded: &'a [u8],
}

/// Calls `put` with the byte slices that make up an entry.
#[inline(always)]
pub fn write(
    key: &[u8],
    record: &[u8],
    count: u64,
    put: impl FnOnce(&[&[u8]]) -> Result<()>,
) -> Result<()> {
    let offset = key.as_ptr().addr().wrapping_sub(record.as_ptr().addr());
    let is_within = offset <= record.len() && key.len() <= record.len() - offset;
    let (offset, separate_key) = if is_within {
        (offset, &[][..])
    } else {
        (record.len(), key)
    };
    let header = VarintHeader::of([record.len() as u64, offset as u64, key.len() as u64, count]);
    put(&[header.bytes(), record, separate_key])
}

/// The entry that `bytes` starts with.
#[inline(always)]
pub fn first(bytes: &[u8]) -> SortEntry<'_> {
    let mut body = bytes;
    let [record_len, key_start, key_len, count] = VarintHeader::take(&mut body);
    let record_len = record_len as usize;
    let key = key_start as usize..(key_start + key_len) as usize;
    let encoded = &bytes[..bytes.len() - body.len() + record_len.max(key.end)];
    SortEntry {
        key: &body[key],
        record: &body[..record_len],
        count,
        encoded,
    }
}

#[inline(always)]
pub fn all(mut bytes: &[u8]) -> impl Iterator<Item = SortEntry<'_>> {
    std::iter::from_fn(
        #[inline(always)]
        move || {
            let entry = (!bytes.is_empty()).then(|| first(bytes))?;
            bytes = &bytes[entry.encoded.len()..];
            Some(entry)
        },
    )
}
