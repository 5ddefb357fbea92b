//! Turns entries into finished blocks. Threads do this side by side, and pass them to the one
//! [`Writer`](super::Writer) as *parcels*.

use std::io::Cursor as Appender;

use zstd::bulk::Compressor;
use zstd::zstd_safe::CParameter;

use super::block::{BLOCK_LEN, Builder, Cursor};
use super::filter;
use crate::error::{Error, Result};
use crate::state::seen::rule::Entry;

/// The lengths of the four parts, then the checksum and the counts.
type Header = [u32; 9];

/// A packed block and what the index needs to know of it.
pub(super) struct PackedBlock<'a> {
    pub first_key: &'a [u8],
    pub last_key: &'a [u8],
    pub filter: &'a [u8],
    pub packed: &'a [u8],
    pub crc: u32,
    pub entries: u32,
    pub remembered: u32,
    pub key_bytes: u32,
    pub longest_key: u32,
}

impl<'a> PackedBlock<'a> {
    pub fn take(bytes: &mut &'a [u8]) -> Option<Self> {
        let header: Header = bytemuck::pod_read_unaligned(bytes.split_off(..size_of::<Header>())?);
        let [
            first,
            last,
            filter,
            packed,
            crc,
            entries,
            remembered,
            key_bytes,
            longest_key,
        ] = header;
        let mut part = |len: u32| bytes.split_off(..len as usize);
        let (first_key, last_key, filter, packed) =
            (part(first)?, part(last)?, part(filter)?, part(packed)?);
        Some(Self {
            first_key,
            last_key,
            filter,
            packed,
            crc,
            entries,
            remembered,
            key_bytes,
            longest_key,
        })
    }
}

pub struct Packer {
    holds_ids: bool,
    builder: Builder,
    compressor: Compressor<'static>,
    cursor: Cursor,
    /// Starts with room for the header and the block's first key.
    parcel: Vec<u8>,
    remembered: u32,
    key_bytes: u32,
    longest_key: u32,
}

impl Packer {
    pub fn new(holds_ids: bool) -> Result<Self> {
        let mut compressor = Compressor::new(1).map_err(Error::Refused)?;
        // A block's neighbours have shed what they share, so short matches are not worth the search.
        for parameter in [CParameter::MinMatch(7), CParameter::HashLog(11)] {
            compressor
                .set_parameter(parameter)
                .map_err(Error::Refused)?;
        }
        Ok(Self {
            holds_ids,
            builder: Builder::new(holds_ids),
            compressor,
            cursor: Cursor::default(),
            parcel: Vec::new(),
            remembered: 0,
            key_bytes: 0,
            longest_key: 0,
        })
    }

    /// Gives `put` a parcel if this entry fills a block.
    #[inline(always)]
    pub fn push(
        &mut self,
        key: &[u8],
        entry: Entry,
        put: impl FnOnce(&[u8]) -> Result<()>,
    ) -> Result<()> {
        if self.builder.count == 0 {
            self.parcel.clear();
            self.parcel
                .extend([0; size_of::<Header>()].iter().chain(key));
        }
        self.builder.push(key, entry);
        self.remembered += u32::from(entry.stamp != 0);
        self.key_bytes += key.len() as u32;
        self.longest_key = self.longest_key.max(key.len() as u32);
        if self.builder.bytes.len() < BLOCK_LEN {
            Ok(())
        } else {
            self.flush(put)
        }
    }

    pub fn flush(&mut self, put: impl FnOnce(&[u8]) -> Result<()>) -> Result<()> {
        if self.builder.count == 0 {
            Ok(())
        } else {
            self.pack().and_then(put)
        }
    }

    #[inline(never)]
    fn pack(&mut self) -> Result<&[u8]> {
        let Self {
            builder,
            parcel,
            cursor,
            ..
        } = self;
        let first_end = parcel.len();
        builder.push_last_key(parcel);
        let last_end = parcel.len();
        // Dense IDs take less room than their filter would.
        if !self.holds_ids || builder.bytes.len() > 3 * builder.count {
            parcel.resize(last_end + filter::len_for(builder.count), 0);
            cursor.rewind(self.holds_ids);
            while cursor.advance(&builder.bytes) == Some(true) {
                filter::insert(&mut parcel[last_end..], filter::hash(cursor.key()));
            }
        }
        let filter_end = parcel.len();
        parcel.reserve(zstd::zstd_safe::compress_bound(builder.bytes.len()));
        let mut end = Appender::new(&mut *parcel);
        end.set_position(filter_end as u64);
        let packed = self
            .compressor
            .compress_to_buffer(&builder.bytes, &mut end)
            .map_err(Error::Refused)?;
        let header: Header = [
            (first_end - size_of::<Header>()) as u32,
            (last_end - first_end) as u32,
            (filter_end - last_end) as u32,
            packed as u32,
            crc32fast::hash(&parcel[filter_end..]),
            builder.count as u32,
            std::mem::take(&mut self.remembered),
            std::mem::take(&mut self.key_bytes),
            std::mem::take(&mut self.longest_key),
        ];
        parcel[..size_of::<Header>()].copy_from_slice(bytemuck::bytes_of(&header));
        builder.clear();
        Ok(parcel)
    }
}
