//! IDs from all over the input files, since a file's start says little if they are time-ordered.

use std::fs::File;

use super::Context;
use crate::error::Result;
use crate::format::{DecodeOptions, Decoder, ErrorSink};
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
pub fn sample_files<K: IntKey>(job: &Context) -> Result<Vec<u64>> {
    let total: u64 = job.plain_files.iter().map(|(_, len)| len).sum();
    let probes = (total / BYTES_PER_PROBE).min(MAX_PROBES);
    let (mut sample, mut bytes) = (Vec::new(), Vec::new());
    if probes < 8 {
        return Ok(sample);
    }
    let (dialect, mut decoder) = (
        job.main.source.framing(0),
        Decoder::<K>::new(&job.key_kind, job.plan.decoder)?,
    );
    let (stride, window) = (total / probes, (4 * KIB).min(job.plan.decoder.max_records));
    let mut offset = stride / 2;
    for (path, len) in &job.plain_files {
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
                keeps_keyless: false,
            };
            let Ok((ids, _)) = decoder.ids(dialect, purpose, &mut ErrorSink::ignored(bytes)) else {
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
