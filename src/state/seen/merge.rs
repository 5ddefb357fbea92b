//! Merges neighbouring segments, so that there are few and forgotten keys take no space.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::entry::SeenEntry;
use super::limits::{StoreLimits, check_not_abbreviated};
use super::operation::Operation;
use super::owner::LiveOwners;
use super::segment::{
    BlockBuffer, BlockPacker, MergedScan, OrderedSegmentWriter, PendingSegment, RangeSplitter,
    Segment, SegmentMeta, SegmentReader, SegmentWriter,
};
use crate::error::Result;
use crate::exec::{self, Phase, Progress};
use crate::memory::KIB;

const MAX_MERGE_INPUTS: usize = 8;

/// With more segments than this, some are merged even though their sizes are far apart.
const MAX_SEGMENTS: usize = 20;

/// The run of segments to merge next, among those that `can_merge` allows.
///
/// Usually no segment may be more than 30% of the run, so an entry is rewritten only each time that
/// the data around it has tripled. A run from the oldest segment is also due if it has many
/// tombstones, which are the entries of forgotten keys.
pub fn choose_merge(
    metas: &[SegmentMeta],
    can_merge: impl Fn(usize) -> bool,
) -> Option<Range<usize>> {
    let weights = |run: &Range<usize>| {
        metas[run.clone()]
            .iter()
            .map(|meta| meta.len.max(32 * KIB as u64))
    };
    let is_even =
        |run: &Range<usize>| weights(run).max().unwrap_or(0) * 10 <= weights(run).sum::<u64>() * 3;
    let frees_much = |run: &Range<usize>| {
        let tombstones: u64 = metas[1..run.end]
            .iter()
            .map(|meta| meta.entries - meta.remembered)
            .sum();
        run.start == 0 && tombstones > 0 && tombstones * 3 >= metas[0].entries
    };
    let runs = (0..metas.len())
        .flat_map(|start| {
            let max_end = metas.len().min(start + MAX_MERGE_INPUTS);
            (start + 2..=max_end).map(move |end| start..end)
        })
        .filter(|run| run.clone().all(&can_merge));
    let due = runs
        .clone()
        .filter(|run| is_even(run) || frees_much(run))
        .max_by_key(Range::len);
    due.or_else(|| {
        runs.filter(|run| run.len() == 4 && metas.len() > MAX_SEGMENTS)
            .min_by_key(|run| weights(run).sum::<u64>())
    })
}

/// What a merge leaves out, besides the entries that newer ones override.
#[derive(Default)]
pub struct MergeCleanup {
    /// No segment comes before the inputs, so a tombstone has nothing left to override.
    pub includes_oldest: bool,
    /// The claims of any other owner are dropped.
    pub live_owners: LiveOwners,
    /// Keys that have expired for this operation are forgotten.
    pub expiry: Option<Operation>,
    /// The merge counts the expired keys here.
    pub expired: AtomicU64,
}

impl MergeCleanup {
    /// What is left of `entry`, or `None` if it can be dropped.
    #[inline(always)]
    fn apply(&self, mut entry: SeenEntry, expired: &mut u64) -> Option<SeenEntry> {
        if entry.owner != 0 && !self.live_owners.contains(entry.owner) {
            entry.owner = 0;
        }
        if entry.timestamp != 0
            && self
                .expiry
                .is_some_and(|operation| !operation.is_current(entry.timestamp))
        {
            entry = SeenEntry {
                owner: entry.owner,
                ..SeenEntry::default()
            };
            *expired += 1;
        }
        (!self.includes_oldest || entry != SeenEntry::default()).then_some(entry)
    }
}

/// `segments` has the oldest first.
pub fn merge_segments(
    segments: &[&Segment],
    cleanup: &MergeCleanup,
    limits: StoreLimits,
    writer: SegmentWriter,
    progress: &Progress,
) -> Result<PendingSegment> {
    let metas = || segments.iter().map(|segment| segment.meta);
    let longest_key = metas()
        .map(|meta| meta.longest_key as usize)
        .max()
        .unwrap_or(0);
    let largest = segments
        .iter()
        .max_by_key(|segment| segment.meta.len)
        .unwrap_or(&segments[0]);
    let threads = RangeSplitter::threads(largest, limits.threads_for(longest_key));
    let entries: u64 = metas().map(|meta| meta.entries).sum();
    let bytes: u64 = metas().map(|meta| meta.len).sum();
    progress.begin(Phase::Compact, Some(entries));

    let ranges = RangeSplitter::new(largest)?;
    let writer = OrderedSegmentWriter::new(writer);
    exec::run(threads, progress, |worker| {
        let mut reader = SegmentReader::new(limits.thread_cache_bytes())?;
        let mut packer = BlockPacker::new(largest.holds_ids)?;
        let mut buffer = BlockBuffer::new(limits.out_bytes)?;
        while let Some(range) = ranges.next(worker)? {
            let mut scan = MergedScan::new(segments.iter().copied(), &range.start, &mut reader)?;
            let mut count = 0;
            let mut expired = 0;
            while let Some((key, entry)) = scan.current()
                && range.reaches(key)
            {
                if let Some(entry) = cleanup.apply(entry, &mut expired) {
                    check_not_abbreviated(key, || longest_key)?;
                    packer.push(key, entry, |block| buffer.put(block, &writer, worker))?;
                }
                scan.advance(&mut reader)?;
                count += 1;
            }
            packer.flush(|block| buffer.put(block, &writer, worker))?;
            buffer.end_task(&writer, worker)?;
            cleanup.expired.fetch_add(expired, Relaxed);
            progress.advance(count, (count as f64 / entries as f64 * bytes as f64) as u64);
        }
        Ok(())
    })?;
    writer.into_inner().finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Adds segments of these lengths. Returns the peak number of segments, and how often an
    /// average byte was rewritten.
    fn grow(lens: impl Iterator<Item = u64>) -> (usize, u64) {
        let mut metas = Vec::new();
        let mut peak = 0;
        let mut rewritten = 0;
        let meta = |len| SegmentMeta {
            len,
            ..SegmentMeta::default()
        };
        for len in lens {
            metas.push(meta(len));
            while let Some(run) = choose_merge(&metas, |_| true) {
                let len = metas[run.clone()].iter().map(|meta| meta.len).sum();
                metas.splice(run, [meta(len)]);
                rewritten += len;
            }
            peak = peak.max(metas.len());
        }
        (
            peak,
            rewritten / metas.iter().map(|meta| meta.len).sum::<u64>(),
        )
    }

    #[test]
    fn segments_stay_few_and_are_seldom_rewritten() {
        let ruler = |run: u64| 40_000 * 5u64.pow(run.trailing_zeros());
        let patterns: [&dyn Fn(u64) -> u64; 4] = [
            &|_| 50_000,
            &|run| if run % 7 == 0 { 1 << 30 } else { 100 },
            &ruler,
            &|run| (1 << 40) / run / run,
        ];
        for pattern in patterns {
            let (peak, rewrites) = grow((1..3000).map(pattern));
            assert!(
                peak <= MAX_SEGMENTS && rewrites <= 8,
                "{peak} segments, {rewrites} rewrites"
            );
        }
    }
}
