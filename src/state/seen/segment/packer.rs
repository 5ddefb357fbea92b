//! Turns entries into compressed blocks. Several threads can do that for one segment's writer.

use std::io;

use zstd::bulk::Compressor;
use zstd::zstd_safe::CParameter;

use super::block::{BLOCK_LEN, BlockBuilder, BlockCursor};
use super::filter;
use crate::error::{Error, Result};
use crate::state::seen::entry::SeenEntry;

/// A compressed block, and what the segment's index needs to know about it.
#[derive(Clone, Copy)]
pub struct PackedBlock<'a> {
    /// The first key, the last key, the filter and the compressed entries.
    pub bytes: &'a [u8],
    pub info: BlockInfo,
}

#[derive(Clone, Copy, Default)]
pub struct BlockInfo {
    /// Where the first three parts of a packed block's bytes end.
    part_ends: [u32; 3],
    pub crc: u32,
    pub entries: u32,
    pub remembered: u32,
    pub key_bytes: u32,
    pub longest_key: u32,
}

impl<'a> PackedBlock<'a> {
    /// The first key, the last key, the filter and the compressed entries.
    pub(super) fn parts(self) -> [&'a [u8]; 4] {
        let [first, last, filter] = self.info.part_ends.map(|end| end as usize);
        let bytes = self.bytes;
        [
            &bytes[..first],
            &bytes[first..last],
            &bytes[last..filter],
            &bytes[filter..],
        ]
    }
}

pub struct BlockPacker {
    builder: BlockBuilder,
    compressor: Compressor<'static>,
    cursor: BlockCursor,
    /// The bytes of the next packed block. Until it is packed, they are only its first key.
    bytes: Vec<u8>,
    info: BlockInfo,
}

impl BlockPacker {
    pub fn new(holds_ids: bool) -> Result<Self> {
        let mut compressor = Compressor::new(1).map_err(Error::Refused)?;
        // Shared prefixes and suffixes are gone already, so short matches are not worth the search.
        for parameter in [CParameter::MinMatch(7), CParameter::HashLog(11)] {
            compressor
                .set_parameter(parameter)
                .map_err(Error::Refused)?;
        }
        Ok(Self {
            builder: BlockBuilder::new(holds_ids),
            compressor,
            cursor: BlockCursor::default(),
            bytes: Vec::new(),
            info: BlockInfo::default(),
        })
    }

    /// Gives `put` a block if this entry fills one.
    #[inline(always)]
    pub fn push(
        &mut self,
        key: &[u8],
        entry: SeenEntry,
        put: impl FnOnce(PackedBlock) -> Result<()>,
    ) -> Result<()> {
        if self.builder.count == 0 {
            key.clone_into(&mut self.bytes);
        }
        self.builder.push(key, entry);
        self.info.remembered += u32::from(entry.timestamp != 0);
        self.info.key_bytes += key.len() as u32;
        self.info.longest_key = self.info.longest_key.max(key.len() as u32);
        if self.builder.bytes.len() < BLOCK_LEN {
            Ok(())
        } else {
            self.flush(put)
        }
    }

    pub fn flush(&mut self, put: impl FnOnce(PackedBlock) -> Result<()>) -> Result<()> {
        if self.builder.count == 0 {
            Ok(())
        } else {
            put(self.pack()?)
        }
    }

    #[inline(never)]
    fn pack(&mut self) -> Result<PackedBlock<'_>> {
        let Self {
            builder,
            bytes,
            cursor,
            ..
        } = self;
        let first_end = bytes.len();
        builder.push_last_key(bytes);
        let last_end = bytes.len();
        // Dense IDs take less space than their filter would.
        if !builder.holds_ids || builder.bytes.len() > 3 * builder.count {
            bytes.resize(last_end + filter::len_for(builder.count), 0);
            cursor.rewind(builder.holds_ids);
            while cursor.advance(&builder.bytes) == Some(true) {
                filter::insert(&mut bytes[last_end..], filter::hash(cursor.key()));
            }
        }
        let filter_end = bytes.len();
        bytes.reserve(zstd::zstd_safe::compress_bound(builder.bytes.len()));
        let mut end = io::Cursor::new(&mut *bytes);
        end.set_position(filter_end as u64);
        self.compressor
            .compress_to_buffer(&builder.bytes, &mut end)
            .map_err(Error::Refused)?;
        let info = BlockInfo {
            part_ends: [first_end, last_end, filter_end].map(|end| end as u32),
            crc: crc32fast::hash(&bytes[filter_end..]),
            entries: builder.count as u32,
            ..std::mem::take(&mut self.info)
        };
        builder.clear();
        Ok(PackedBlock { bytes, info })
    }
}
