//! Reads segments in key order.

use std::sync::Arc;

use super::block::BlockCursor;
use super::file::Segment;
use super::filter;
use super::page::SegmentPage;
use super::reader::SegmentReader;
use crate::error::Result;
use crate::state::seen::entry::SeenEntry;
use crate::state::seen::keys::compare;

pub struct SegmentScan<'s> {
    segment: &'s Segment,
    /// From the root down, each node and the child that the scan is in. Empty at the end.
    path: Vec<(Arc<SegmentPage>, usize)>,
    block: Arc<SegmentPage>,
    cursor: BlockCursor,
    is_first_of_block: bool,
}

impl<'s> SegmentScan<'s> {
    /// Starts at the first key that is not below `from`, which is empty or a key.
    pub fn new(segment: &'s Segment, from: &[u8], reader: &mut SegmentReader) -> Result<Self> {
        let mut scan = Self {
            segment,
            path: Vec::new(),
            block: Arc::default(),
            cursor: BlockCursor::default(),
            is_first_of_block: true,
        };
        let Some(root) = reader.root(segment)? else {
            return Ok(scan);
        };
        let child = root.child_for(from);
        scan.path.push((root, child));
        scan.descend(from, reader)?;
        let order = scan
            .cursor
            .seek(&scan.block.bytes, from)
            .ok_or_else(|| segment.malformed())?;
        if order.is_lt() {
            scan.skip_blocks(1, reader)?;
        }
        Ok(scan)
    }

    #[inline(always)]
    pub fn current(&self) -> Option<(&[u8], SeenEntry)> {
        (!self.path.is_empty()).then(|| {
            (
                self.cursor.key(),
                self.segment.with_commit_time(self.cursor.entry),
            )
        })
    }

    #[inline(always)]
    pub fn advance(&mut self, reader: &mut SegmentReader) -> Result<()> {
        self.is_first_of_block = false;
        match self.cursor.advance(&self.block.bytes) {
            Some(true) => Ok(()),
            Some(false) => self.skip_blocks(1, reader),
            None => Err(self.segment.malformed()),
        }
    }

    /// Goes to the first key of the block `count` further on, without reading the blocks between.
    pub(super) fn skip_blocks(&mut self, count: usize, reader: &mut SegmentReader) -> Result<()> {
        for _ in 0..count {
            // Climb to the lowest node that has a next child.
            while self
                .path
                .pop_if(|(node, child)| node.separator(*child + 1).is_none())
                .is_some()
            {}
            let Some((_, child)) = self.path.last_mut() else {
                return Ok(());
            };
            *child += 1;
            self.descend_to_leaf(&[], reader)?;
        }
        self.descend(&[], reader)?;
        self.is_first_of_block = true;
        match self.cursor.advance(&self.block.bytes) {
            Some(true) => Ok(()),
            _ => Err(self.segment.malformed()),
        }
    }

    fn descend_to_leaf(&mut self, key: &[u8], reader: &mut SegmentReader) -> Result<()> {
        for height in (1..=self.segment.meta.height - self.path.len() as u64).rev() {
            let (node, child) = &self.path[self.path.len() - 1];
            let below = reader.page(self.segment, node.pointer(*child), height)?;
            let child = below.child_for(key);
            self.path.push((below, child));
        }
        Ok(())
    }

    fn descend(&mut self, key: &[u8], reader: &mut SegmentReader) -> Result<()> {
        self.descend_to_leaf(key, reader)?;
        let (leaf, child) = &self.path[self.path.len() - 1];
        self.block = reader.page(self.segment, leaf.pointer(*child), 0)?;
        self.cursor.rewind(self.segment.holds_ids);
        Ok(())
    }

    /// Whether the index and the filter lead to this block for the current key, and the index does
    /// not for the `previous` key if that is in another block.
    pub(super) fn is_indexed(&self, previous: &[u8]) -> bool {
        let key = self.cursor.key();
        let (leaf, child) = &self.path[self.path.len() - 1];
        let separator = leaf.separator(*child).unwrap_or_default();
        let is_routed = || {
            self.path
                .iter()
                .all(|(node, child)| node.child_for(key) == *child)
                && (separator.is_empty() || previous < separator)
        };
        (!self.is_first_of_block || is_routed())
            && self
                .segment
                .filter_admits(leaf.filter(*child), filter::hash(key), || key)
    }
}

/// Yields each key of several segments once, with its newest entry.
pub struct MergedScan<'s> {
    /// The indexes of the unfinished scans, sorted by current key and then the newest first.
    order: Vec<usize>,
    scans: Vec<SegmentScan<'s>>,
}

impl<'s> MergedScan<'s> {
    /// The oldest segment comes first.
    pub fn new(
        segments: impl IntoIterator<Item = &'s Segment>,
        from: &[u8],
        reader: &mut SegmentReader,
    ) -> Result<Self> {
        let scan = |segment| SegmentScan::new(segment, from, reader);
        let scans: Vec<_> = segments.into_iter().map(scan).collect::<Result<_>>()?;
        let mut order: Vec<_> = (0..scans.len())
            .rev()
            .filter(|&scan| scans[scan].current().is_some())
            .collect();
        order.sort_by_key(|&scan| scans[scan].cursor.key());
        Ok(Self { order, scans })
    }

    #[inline(always)]
    pub fn current(&self) -> Option<(&[u8], SeenEntry)> {
        self.scans[*self.order.first()?].current()
    }

    #[inline(always)]
    pub fn advance(&mut self, reader: &mut SegmentReader) -> Result<()> {
        while let [first, second, ..] = self.order[..]
            && compare(
                self.scans[first].cursor.key(),
                self.scans[second].cursor.key(),
            )
            .is_eq()
        {
            self.step(1, reader)?;
        }
        self.step(0, reader)
    }

    /// Advances the scan at `place` in the order, and moves it to where it then belongs.
    #[inline(always)]
    fn step(&mut self, mut place: usize, reader: &mut SegmentReader) -> Result<()> {
        let scan = self.order[place];
        self.scans[scan].advance(reader)?;
        let Some((key, _)) = self.scans[scan].current() else {
            self.order.remove(place);
            return Ok(());
        };
        while let Some(&other) = self.order.get(place + 1)
            && compare(self.scans[other].cursor.key(), key)
                .then(scan.cmp(&other))
                .is_lt()
        {
            self.order.swap(place, place + 1);
            place += 1;
        }
        Ok(())
    }
}
