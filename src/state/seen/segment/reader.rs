//! Fetches the pieces of segments through a cache, and looks keys up in them.

use std::cmp::Ordering;
use std::ops::Range;
use std::sync::Arc;

use rapidhash::fast::RapidHashMap;
use zstd::bulk::Decompressor;

use super::block::Cursor;
use super::node::{Piece, Pointer};
use super::{BLOCK_LEN, Segment, abbreviate};
use crate::error::{Error, Result};
use crate::state::seen::keys::Batch;
use crate::state::seen::rule::Entry;

/// No tree is higher, since every node but the last of its level has two children.
const HIGHEST: u64 = 64;

pub struct Reader {
    decompressor: Decompressor<'static>,
    packed: Vec<u8>,
    cursor: Cursor,
    /// By segment and offset. When the first map is full it replaces the second.
    cache: [RapidHashMap<(u64, u64), Arc<Piece>>; 2],
    cached_bytes: usize,
    cache_limit: usize,
}

/// Keys to look up, and which of them are still wanted.
struct Search<'a> {
    batch: &'a Batch,
    hashes: &'a [u64],
    answers: &'a mut [Option<Entry>],
}

impl Reader {
    pub fn new(cache_bytes: usize) -> Result<Self> {
        Ok(Self {
            decompressor: Decompressor::new().map_err(Error::Refused)?,
            packed: Vec::new(),
            cursor: Cursor::default(),
            cache: Default::default(),
            cached_bytes: 0,
            cache_limit: cache_bytes / 2,
        })
    }

    /// The root, and its height.
    pub(super) fn root(&mut self, segment: &Segment) -> Result<Option<(Arc<Piece>, u64)>> {
        match segment.listing.height {
            0 => Ok(None),
            height @ ..HIGHEST => Ok(Some((
                self.piece(segment, segment.listing.root, height)?,
                height,
            ))),
            _ => Err(segment.malformed()),
        }
    }

    /// A block has the height 0.
    pub(super) fn piece(
        &mut self,
        segment: &Segment,
        pointer: Pointer,
        height: u64,
    ) -> Result<Arc<Piece>> {
        let place = (
            segment.listing.id,
            pointer.offset << 1 | u64::from(height > 0),
        );
        if let Some(piece) = self.cache[0].get(&place) {
            return Ok(piece.clone());
        }
        let piece = match self.cache[1].remove(&place) {
            Some(piece) => piece,
            None => self.load(segment, pointer, height)?.into(),
        };
        if piece.memory() <= self.cache_limit {
            self.cached_bytes += piece.memory();
            if self.cached_bytes > self.cache_limit {
                self.cache.swap(0, 1);
                self.cache[0].clear();
                self.cached_bytes = piece.memory();
            }
            self.cache[0].insert(place, piece.clone());
        }
        Ok(piece)
    }

    fn load(&mut self, segment: &Segment, pointer: Pointer, height: u64) -> Result<Piece> {
        let is_long = |len| height == 0 && len > 2 * BLOCK_LEN && segment.abbreviates();
        if is_long(pointer.len) {
            return abbreviate::read_block(segment, pointer).map(Piece::block);
        }
        segment.read(pointer, &mut self.packed)?;
        if height > 0 {
            return Piece::node(self.packed.clone()).ok_or_else(|| segment.malformed());
        }
        let len = zstd::zstd_safe::get_frame_content_size(&self.packed)
            .ok()
            .flatten();
        let block = match len
            .map(|len| len as usize)
            .filter(|&len| len <= segment.longest_piece())
        {
            Some(len) if is_long(len) => Some(abbreviate::read_block(segment, pointer)?),
            Some(len) => self.decompressor.decompress(&self.packed, len).ok(),
            None => None,
        };
        block.map(Piece::block).ok_or_else(|| segment.malformed())
    }

    /// Fills in those `answers` that are `None` and whose keys `segment` has. `hashes`
    /// are the keys' [`hash`](super::hash).
    pub fn find(
        &mut self,
        segment: &Segment,
        batch: &Batch,
        hashes: &[u64],
        answers: &mut [Option<Entry>],
    ) -> Result<()> {
        let Some((root, height)) = self.root(segment)? else {
            return Ok(());
        };
        self.find_under(
            segment,
            &root,
            height,
            0..batch.len(),
            &mut Search {
                batch,
                hashes,
                answers,
            },
        )
    }

    fn find_under(
        &mut self,
        segment: &Segment,
        node: &Piece,
        height: u64,
        mut keys: Range<usize>,
        search: &mut Search,
    ) -> Result<()> {
        while let Some(first) = keys.find(|&index| search.answers[index].is_none()) {
            let child = node.child_for(search.batch.key(first));
            keys.start = node
                .separator(child + 1)
                .filter(|_| !keys.is_empty())
                .map_or(keys.end, |next| {
                    search.batch.first_not_below(next, first + 1).min(keys.end)
                });
            if height > 1 {
                let below = self.piece(segment, node.pointer(child), height - 1)?;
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
        node: &Piece,
        child: usize,
        keys: Range<usize>,
        search: &mut Search,
    ) -> Result<()> {
        let (filter, mut block) = (node.filter(child), None);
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
                    none.insert(self.piece(segment, node.pointer(child), 0)?)
                }
            };
            match self.cursor.seek(&block.bytes, search.batch.key(index)) {
                Some(Ordering::Equal) => {
                    search.answers[index] = Some(segment.dated(self.cursor.entry))
                }
                Some(_) => {}
                None => return Err(segment.malformed()),
            }
        }
        Ok(())
    }
}
