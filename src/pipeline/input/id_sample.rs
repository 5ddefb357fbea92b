//! IDs from all over the input files, since a file's start says little if they are time-ordered.

use std::fs::File;
use std::path::PathBuf;

use super::set::InputSet;
use crate::error::Result;
use crate::format::{DecodeOptions, DecodedIds, Decoder, ErrorSink};
use crate::io::input::Framing;
use crate::key::IntKey;
use crate::memory::KIB;
use crate::sys;

/// Each probe may cost a seek, so small files get few.
const BYTES_PER_PROBE: u64 = 1 << 20;
const MAX_PROBES: u64 = 1024;
const IDS_WANTED: usize = 1 << 14;

/// Empty unless the inputs are plain files of some size. What cannot be read is left out: the
/// job itself will come to it and say why.
pub fn sample_files<K: IntKey>(
    inputs: &InputSet,
    plain_files: &[(PathBuf, u64)],
) -> Result<Vec<u64>> {
    let total: u64 = plain_files.iter().map(|(_, len)| len).sum();
    let probes = (total / BYTES_PER_PROBE).min(MAX_PROBES);
    let (mut sample, mut bytes) = (Vec::new(), Vec::new());
    if probes < 8 {
        return Ok(sample);
    }
    let (dialect, mut decoder) = (
        inputs.source.framing(0),
        Decoder::<K>::new(inputs.decoding.key_kind, inputs.decoding.limits)?,
    );
    let (stride, window) = (
        total / probes,
        (4 * KIB).min(inputs.decoding.limits.max_records),
    );
    let mut offset = stride / 2;
    for (path, len) in plain_files {
        let file = (offset < *len).then(|| File::open(path).ok()).flatten();
        while offset < *len {
            bytes.clear();
            let read = file
                .as_ref()
                .map(|file| sys::append_at(file, offset / 8 * 8, window, &mut bytes));
            offset += stride;
            let Some(Ok(())) = read else { continue };
            let start = dialect
                .width()
                .map_or_else(|| dialect.cut(&bytes, false, 1).len, |_| 0);
            let bytes = &bytes[start..start + dialect.cut(&bytes[start..], false, window).len];
            let purpose = DecodeOptions {
                is_long: false,
                wants_keys: true,
                keyless_position: None,
            };
            let Ok(DecodedIds { ids, .. }) =
                decoder.ids(dialect, purpose, &mut ErrorSink::ignored(bytes))
            else {
                continue;
            };
            sample.extend(
                ids.iter()
                    .step_by(ids.len().div_ceil(IDS_WANTED / probes as usize).max(1))
                    .map(|&id| id.into()),
            );
        }
        offset -= len;
    }
    Ok(sample)
}
