//! Which neighbouring segments to merge, so that there are few and forgotten keys take no room.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::folder::Owners;
use super::limits::{StoreLimits, check_whole};

use super::rule::{Entry, Rule};
use super::segment::{
    BlockBuffer, Merge, Packer, PendingSegment, Ranges, Reader, Segment, SegmentMeta, SharedWriter,
    Writer,
};
use crate::error::Result;
use crate::exec;
use crate::exec::{Phase, Progress};

use crate::memory::KIB;

const MAX_AT_ONCE: usize = 8;

/// With more segments than this, some are merged even though their sizes are far apart.
const TOO_MANY: usize = 20;

/// The run of segments to merge next, among those that `is_free` allows.
///
/// Usually none may be more than 30% of the run, so an entry is rewritten only each time that the
/// data around it has tripled.
pub fn choose(listings: &[SegmentMeta], is_free: impl Fn(usize) -> bool) -> Option<Range<usize>> {
    let weights = |run: &Range<usize>| {
        listings[run.clone()]
            .iter()
            .map(|listing| listing.len.max(32 * KIB as u64))
    };
    let is_even =
        |run: &Range<usize>| weights(run).max().unwrap_or(0) * 10 <= weights(run).sum::<u64>() * 3;
    let frees_much = |run: &Range<usize>| {
        let voids: u64 = listings[1..run.end]
            .iter()
            .map(|listing| listing.entries - listing.remembered)
            .sum();
        run.start == 0 && voids > 0 && voids * 3 >= listings[0].entries
    };
    let runs = (0..listings.len())
        .flat_map(|start| {
            (start + 2..=listings.len().min(start + MAX_AT_ONCE)).map(move |end| start..end)
        })
        .filter(|run| run.clone().all(&is_free));
    let due = runs
        .clone()
        .filter(|run| is_even(run) || frees_much(run))
        .max_by_key(Range::len);
    due.or_else(|| {
        runs.filter(|run| run.len() == 4 && listings.len() > TOO_MANY)
            .min_by_key(|run| weights(run).sum::<u64>())
    })
}

/// What a merge leaves out, besides the entries that newer ones overrule.
#[derive(Default)]
pub struct Cleanup {
    /// No segment comes before these, so a forgotten key has nothing left to overrule.
    pub is_oldest: bool,
    /// The claims of all other processes are dropped.
    pub running: Owners,
    /// Keys that have expired under this rule are forgotten.
    pub expiry: Option<Rule>,
    /// How many those were.
    pub expired: AtomicU64,
}

impl Cleanup {
    /// What is left of `entry`, unless it can go altogether.
    #[inline(always)]
    fn apply(&self, mut entry: Entry, expired: &mut u64) -> Option<Entry> {
        if entry.owner != 0 && !self.running.contains(entry.owner) {
            entry.owner = 0;
        }
        if entry.stamp != 0
            && self
                .expiry
                .is_some_and(|rule| !rule.is_current(entry.stamp))
        {
            entry = Entry {
                owner: entry.owner,
                ..Entry::default()
            };
            *expired += 1;
        }
        (!self.is_oldest || entry != Entry::default()).then_some(entry)
    }
}

/// `segments` has the oldest first.
pub fn merge(
    segments: &[&Segment],
    cleanup: &Cleanup,
    limits: StoreLimits,
    writer: Writer,
    progress: &Progress,
) -> Result<PendingSegment> {
    let listings = || segments.iter().map(|segment| segment.listing);
    let longest_key = listings()
        .map(|listing| listing.longest_key as usize)
        .max()
        .unwrap_or(0);
    let largest = segments
        .iter()
        .max_by_key(|segment| segment.listing.len)
        .unwrap_or(&segments[0]);
    let threads = Ranges::threads(largest, limits.threads_for(longest_key));
    let (entries, bytes) = listings().fold((0, 0), |(entries, bytes), listing| {
        (entries + listing.entries, bytes + listing.len)
    });
    progress.begin(Phase::Compact, Some(entries));

    let (ranges, holds_ids) = (Ranges::new(largest)?, largest.holds_ids);

    let writer = SharedWriter::new(writer);
    exec::run(threads, progress, |worker| {
        let (mut reader, mut packer) = (
            Reader::new(limits.thread_cache_bytes())?,
            Packer::new(holds_ids)?,
        );
        let mut buffer = BlockBuffer::new(limits.out_bytes)?;
        while let Some(range) = ranges.next(worker)? {
            let mut merge = Merge::new(segments.iter().copied(), &range.start, &mut reader)?;
            let mut count = 0;
            let mut expired = 0;
            while let Some((key, entry)) = merge.current()
                && range.reaches(key)
            {
                if let Some(entry) = cleanup.apply(entry, &mut expired) {
                    check_whole(key, || longest_key)?;
                    packer.push(key, entry, |block| buffer.put(block, &writer, worker))?;
                }
                merge.advance(&mut reader)?;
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

    /// Returns the most segments there ever were, and how often a byte was rewritten.
    fn grow(lens: impl Iterator<Item = u64>) -> (usize, u64) {
        let (mut listings, mut most, mut rewritten) = (Vec::new(), 0, 0);
        let listing = |len| SegmentMeta {
            len,
            ..SegmentMeta::default()
        };
        for len in lens {
            listings.push(listing(len));
            while let Some(run) = choose(&listings, |_| true) {
                let len = listings[run.clone()]
                    .iter()
                    .map(|listing| listing.len)
                    .sum();
                listings.splice(run, [listing(len)]);
                rewritten += len;
            }
            most = most.max(listings.len());
        }
        (
            most,
            rewritten / listings.iter().map(|listing| listing.len).sum::<u64>(),
        )
    }

    #[test]
    fn segments_stay_few_and_are_seldom_rewritten() {
        let ruler = |run: u64| 40_000 * 5u64.pow(run.trailing_zeros());
        let shapes: [&dyn Fn(u64) -> u64; 4] = [
            &|_| 50_000,
            &|run| if run % 7 == 0 { 1 << 30 } else { 100 },
            &ruler,
            &|run| (1 << 40) / run / run,
        ];
        for shape in shapes {
            let (most, rewrites) = grow((1..3000).map(shape));
            assert!(
                most <= TOO_MANY && rewrites <= 8,
                "{most} segments, {rewrites} rewrites"
            );
        }
    }
}
