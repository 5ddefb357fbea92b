//! Divides all keys into ranges, in order, for threads to take one at a time.

use parking_lot::Mutex;

use super::file::Segment;
use super::reader::SegmentReader;
use super::scan::SegmentScan;
use crate::error::Result;
use crate::exec::Worker;
use crate::state::seen::keys::compare;

/// A range spans this many blocks of the segment that guides the division.
const BLOCKS_PER_RANGE: usize = 64;

pub struct RangeSplitter<'s>(Mutex<SplitterState<'s>>);

struct SplitterState<'s> {
    scan: SegmentScan<'s>,
    reader: SegmentReader,
    /// Where the next range starts, or `None` after the last range.
    next: Option<Vec<u8>>,
}

pub struct KeyRange {
    pub start: Vec<u8>,
    /// Exclusive. The last range has no end.
    end: Option<Vec<u8>>,
}

impl KeyRange {
    /// Whether `key` is before the range's end.
    #[inline(always)]
    pub fn reaches(&self, key: &[u8]) -> bool {
        self.end
            .as_ref()
            .is_none_or(|end| compare(key, end).is_lt())
    }
}

impl<'s> RangeSplitter<'s> {
    pub fn new(segment: &'s Segment) -> Result<Self> {
        let mut reader = SegmentReader::new(0)?;
        Ok(Self(Mutex::new(SplitterState {
            scan: SegmentScan::new(segment, &[], &mut reader)?,
            reader,
            next: Some(Vec::new()),
        })))
    }

    /// The number of threads that `segment` has enough work for.
    pub fn threads(segment: &Segment, max_threads: usize) -> usize {
        max_threads.min(1 + (segment.meta.len >> 18) as usize)
    }

    /// Takes a range as the worker's next task.
    pub fn next(&self, worker: &Worker) -> Result<Option<KeyRange>> {
        let SplitterState { scan, reader, next } = &mut *self.0.lock();
        worker.next_task()?;
        let Some(start) = next.take() else {
            return Ok(None);
        };
        scan.skip_blocks(BLOCKS_PER_RANGE, reader)?;
        *next = scan.current().map(|(key, _)| key.to_vec());
        Ok(Some(KeyRange {
            start,
            end: next.clone(),
        }))
    }
}
