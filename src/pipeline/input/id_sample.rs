//! Samples IDs from all over the input files, since a file's start says little about IDs that are
//! ordered by time.

use std::fs::File;
use std::path::PathBuf;

use super::set::InputSet;
use crate::error::Result;
use crate::format::{DecodeOptions, DecodedIds, Decoder, Dialect, ErrorSink};
use crate::io::input::Framing;
use crate::key::IntKey;
use crate::memory::KIB;
use crate::plan::memory::MAX_SAMPLED_IDS;
use crate::sys;

/// Each read may cost a seek, so small files get few reads.
const INPUT_BYTES_PER_READ: u64 = 1 << 20;
const MIN_READS: u64 = 8;
const MAX_READS: u64 = 1024;

/// Samples `plain_files`, given with their lengths, at even intervals.
///
/// The sample is empty if the files are small. What cannot be read or decoded is left out, since
/// the job itself will report the error.
pub fn sample_files<K: IntKey>(
    inputs: &InputSet,
    plain_files: &[(PathBuf, u64)],
) -> Result<Vec<u64>> {
    let total_bytes: u64 = plain_files.iter().map(|(_, len)| len).sum();
    let reads = (total_bytes / INPUT_BYTES_PER_READ).min(MAX_READS);
    if reads < MIN_READS {
        return Ok(Vec::new());
    }
    let stride = total_bytes / reads;
    let ids_per_read = MAX_SAMPLED_IDS / reads as usize;
    // No record is shorter than a byte, so one read fits in a batch.
    let read_len = (4 * KIB).min(inputs.decoding.limits.max_records);
    let dialect = inputs.chunks.framing(0);
    let mut decoder = Decoder::<K>::new(inputs.decoding.key_kind, inputs.decoding.limits)?;
    let options = DecodeOptions {
        is_long: false,
        wants_keys: true,
        keyless_position: None,
    };

    let mut sample = Vec::new();
    let mut bytes = Vec::new();
    let mut offset = stride / 2;
    for (path, len) in plain_files {
        let file = if offset < *len {
            File::open(path).ok()
        } else {
            None
        };
        while offset < *len {
            // A multiple of 8 is the start of a raw integer of any width.
            let aligned_offset = offset / 8 * 8;
            offset += stride;
            bytes.clear();
            if let Some(file) = &file
                && sys::append_at(file, aligned_offset, read_len, &mut bytes).is_ok()
            {
                let mut errors = ErrorSink::ignored(whole_records(dialect, &bytes, read_len));
                if let Ok(DecodedIds { ids, .. }) = decoder.ids(dialect, options, &mut errors) {
                    let step = ids.len().div_ceil(ids_per_read).max(1);
                    sample.extend(ids.iter().step_by(step).map(|&id| id.into()));
                }
            }
        }
        offset -= len;
    }
    Ok(sample)
}

/// Leaves out the partial record at each end of `bytes`.
fn whole_records<'b>(dialect: &Dialect, bytes: &'b [u8], max_records: usize) -> &'b [u8] {
    let bytes = match dialect.width() {
        Some(_) => bytes,
        None => &bytes[dialect.cut(bytes, false, 1).len..],
    };
    &bytes[..dialect.cut(bytes, false, max_records).len]
}
