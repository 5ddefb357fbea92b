//! Reads the pages of segments through a cache, and looks keys up in them.

use std::cmp::Ordering;
use std::ops::Range;
use std::sync::Arc;

use rapidhash::fast::RapidHashMap;
use zstd::bulk::Decompressor;

use super::abbreviate;
use super::block::{BLOCK_LEN, BlockCursor};
use super::file::Segment;
use super::page::{PagePointer, SegmentPage};
use crate::error::{Error, Result};
use crate::state::seen::entry::SeenEntry;
use crate::state::seen::key_batch::KeyBatch;

/// Every tree is lower than this, since every node but the last of its level has two children.
const HEIGHT_LIMIT: u64 = 64;

pub struct SegmentReader {
    decompressor: Decompressor<'static>,
    compressed: Vec<u8>,
    cursor: BlockCursor,
    /// Two generations of pages, by segment ID and offset. When the first is full, it replaces the
    /// second.
    cache: [RapidHashMap<(u64, u64), Arc<SegmentPage>>; 2],
    cached_bytes: usize,
    cache_limit: usize,
}

/// Keys to look up. A key is still wanted while its answer is `None`.
struct BatchSearch<'a> {
    batch: &'a KeyBatch,
    hashes: &'a [u64],
    answers: &'a mut [Option<SeenEntry>],
}

impl SegmentReader {
    pub fn new(cache_bytes: usize) -> Result<Self> {
        Ok(Self {
            decompressor: Decompressor::new().map_err(Error::Refused)?,
            compressed: Vec::new(),
            cursor: BlockCursor::default(),
            cache: Default::default(),
            cached_bytes: 0,
            cache_limit: cache_bytes / 2,
        })
    }

    /// `None` if the segment has no entries.
    pub(super) fn root(&mut self, segment: &Segment) -> Result<Option<Arc<SegmentPage>>> {
        match segment.meta.height {
            0 => Ok(None),
            height @ ..HEIGHT_LIMIT => self.page(segment, segment.meta.root, height).map(Some),
            _ => Err(segment.malformed()),
        }
    }

    /// `height` is 0 for a block, and more for an index node.
    pub(super) fn page(
        &mut self,
        segment: &Segment,
        pointer: PagePointer,
        height: u64,
    ) -> Result<Arc<SegmentPage>> {
        let cache_key = (segment.meta.id, pointer.offset << 1 | u64::from(height > 0));
        if let Some(page) = self.cache[0].get(&cache_key) {
            return Ok(page.clone());
        }
        let page = match self.cache[1].remove(&cache_key) {
            Some(page) => page,
            None => self.load(segment, pointer, height)?.into(),
        };
        if page.memory() <= self.cache_limit {
            self.cached_bytes += page.memory();
            if self.cached_bytes > self.cache_limit {
                self.cache.swap(0, 1);
                self.cache[0].clear();
                self.cached_bytes = page.memory();
            }
            self.cache[0].insert(cache_key, page.clone());
        }
        Ok(page)
    }

    fn load(
        &mut self,
        segment: &Segment,
        pointer: PagePointer,
        height: u64,
    ) -> Result<SegmentPage> {
        let is_long = |len| height == 0 && len > 2 * BLOCK_LEN && segment.abbreviates();
        if is_long(pointer.len) {
            return abbreviate::read_block(segment, pointer).map(SegmentPage::block);
        }
        segment.read(pointer, &mut self.compressed)?;
        if height > 0 {
            return SegmentPage::node(self.compressed.clone()).ok_or_else(|| segment.malformed());
        }
        let len = zstd::zstd_safe::get_frame_content_size(&self.compressed)
            .ok()
            .flatten();
        let block = match len
            .map(|len| len as usize)
            .filter(|&len| len <= segment.max_page_len())
        {
            Some(len) if is_long(len) => Some(abbreviate::read_block(segment, pointer)?),
            Some(len) => self.decompressor.decompress(&self.compressed, len).ok(),
            None => None,
        };
        block
            .map(SegmentPage::block)
            .ok_or_else(|| segment.malformed())
    }

    /// Fills in each answer that is `None` and whose key is in `segment`. `hashes` has each key's
    /// [filter hash](super::filter::hash).
    pub fn find(
        &mut self,
        segment: &Segment,
        batch: &KeyBatch,
        hashes: &[u64],
        answers: &mut [Option<SeenEntry>],
    ) -> Result<()> {
        let Some(root) = self.root(segment)? else {
            return Ok(());
        };
        let mut search = BatchSearch {
            batch,
            hashes,
            answers,
        };
        self.find_under(
            segment,
            &root,
            segment.meta.height,
            0..batch.len(),
            &mut search,
        )
    }

    fn find_under(
        &mut self,
        segment: &Segment,
        node: &SegmentPage,
        height: u64,
        mut keys: Range<usize>,
        search: &mut BatchSearch,
    ) -> Result<()> {
        while let Some(first) = keys.find(|&index| search.answers[index].is_none()) {
            let child = node.child_for(search.batch.key(first));
            // The keys below the next separator go to the same child.
            keys.start = node
                .separator(child + 1)
                .filter(|_| !keys.is_empty())
                .map_or(keys.end, |next| {
                    search.batch.lower_bound(next, first + 1).min(keys.end)
                });
            if height > 1 {
                let below = self.page(segment, node.pointer(child), height - 1)?;
                self.find_under(segment, &below, height - 1, first..keys.start, search)?;
            } else {
                self.find_in_block(segment, node, child, first..keys.start, search)?;
            }
        }
        Ok(())
    }

    fn find_in_block(
        &mut self,
        segment: &Segment,
        node: &SegmentPage,
        child: usize,
        keys: Range<usize>,
        search: &mut BatchSearch,
    ) -> Result<()> {
        let filter = node.filter(child);
        // The block is only read once a key gets past the filter.
        let mut block = None;
        for index in keys {
            if search.answers[index].is_some()
                || !segment.filter_admits(filter, search.hashes[index], || search.batch.key(index))
            {
                continue;
            }
            let block = match &mut block {
                Some(block) => block,
                none => {
                    self.cursor.rewind(segment.holds_ids);
                    none.insert(self.page(segment, node.pointer(child), 0)?)
                }
            };
            match self.cursor.seek(&block.bytes, search.batch.key(index)) {
                Some(Ordering::Equal) => {
                    search.answers[index] = Some(segment.with_commit_time(self.cursor.entry))
                }
                Some(_) => {}
                None => return Err(segment.malformed()),
            }
        }
        Ok(())
    }
}
