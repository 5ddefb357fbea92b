//! Divides all keys into ranges, in order, for threads to take one at a time.

use parking_lot::Mutex;

use super::{Reader, Scan, Segment};
use crate::error::Result;
use crate::exec::Worker;

/// A range spans so many blocks of the segment that the division follows.
const BLOCKS: usize = 64;

pub struct Ranges<'s>(Mutex<Guide<'s>>);

struct Guide<'s> {
    scan: Scan<'s>,
    reader: Reader,
    /// Where the next range starts, until one has had no end.
    next: Option<Vec<u8>>,
}

pub struct KeyRange {
    pub start: Vec<u8>,
    end: Option<Vec<u8>>,
}

impl KeyRange {
    #[inline(always)]
    pub fn reaches(&self, key: &[u8]) -> bool {
        self.end
            .as_ref()
            .is_none_or(|end| crate::state::seen::keys::compare(key, end).is_lt())
    }
}

impl<'s> Ranges<'s> {
    pub fn new(segment: &'s Segment) -> Result<Self> {
        let mut reader = Reader::new(0)?;
        Ok(Self(Mutex::new(Guide {
            scan: Scan::new(segment, &[], &mut reader)?,
            reader,
            next: Some(Vec::new()),
        })))
    }

    /// As many threads as `segment` has work for.
    pub fn threads(segment: &Segment, most: usize) -> usize {
        most.min(1 + (segment.listing.len >> 18) as usize)
    }

    /// Takes a range as the worker's next task.
    pub fn next(&self, worker: &Worker) -> Result<Option<KeyRange>> {
        let Guide { scan, reader, next } = &mut *self.0.lock();
        worker.next_task()?;
        let Some(start) = next.take() else {
            return Ok(None);
        };
        scan.skip_blocks(BLOCKS, reader)?;
        *next = scan.current().map(|(key, _)| key.to_vec());
        Ok(Some(KeyRange {
            start,
            end: next.clone(),
        }))
    }
}
