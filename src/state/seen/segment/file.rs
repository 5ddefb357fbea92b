//! An open segment, and checked reads of its bytes.

use std::fs::File;
use std::io;
use std::path::Path;

use super::block::BLOCK_LEN;
use super::filter;
use super::meta::SegmentMeta;
use super::page::PagePointer;
use crate::error::{Error, InputErrorKind, Result, display_path};
use crate::state::seen::entry::SeenEntry;
use crate::state::seen::file_names::{SEGMENT_EXTENSION, path_of};
use crate::state::seen::keys::ABBREVIATED_LEN;
use crate::sys;

pub(super) const MAGIC: &[u8; 16] = b"extdedup segment";

pub(super) enum SegmentData {
    File(File),
    /// A small pending segment is not written to disk unless it is synced.
    Memory(Vec<u8>),
}

pub struct Segment {
    pub meta: SegmentMeta,
    pub holds_ids: bool,
    /// Longer keys are abbreviated when they are read.
    pub(super) max_key_len: usize,
    pub(super) name: String,
    pub(super) data: SegmentData,
}

pub fn damaged(name: &str, how: impl std::fmt::Display) -> Error {
    InputErrorKind::Damaged.at(
        name,
        format!("the store is damaged: {how}; restore the folder from a copy"),
    )
}

impl Segment {
    pub fn open(
        folder: &Path,
        meta: SegmentMeta,
        holds_ids: bool,
        max_key_len: usize,
    ) -> Result<Self> {
        let path = path_of(folder, meta.id, SEGMENT_EXTENSION);
        let name = display_path(&path);
        let opened = File::open(&path).and_then(|file| Ok((file.metadata()?.len(), file)));
        match opened {
            Ok((len, file)) if len == meta.len => Ok(Self {
                meta,
                holds_ids,
                max_key_len,
                name,
                data: SegmentData::File(file),
            }),
            Ok((len, _)) => Err(damaged(
                &name,
                format!("this file has {len} bytes of {}", meta.len),
            )),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                Err(damaged(&name, "this file is missing"))
            }
            Err(error) => Err(Error::io("read", &name, error)),
        }
    }

    pub fn file(&self) -> Option<&File> {
        if let SegmentData::File(file) = &self.data {
            Some(file)
        } else {
            None
        }
    }

    /// Whether the segment has keys that are too long for this process's cap.
    pub fn abbreviates(&self) -> bool {
        self.meta.longest_key > self.max_key_len as u64
    }

    /// Whether a block with this filter may hold `key`. The filter was built from whole keys, so it
    /// cannot rule out an abbreviated key.
    #[inline(always)]
    pub(super) fn filter_admits<'k>(
        &self,
        filter: &[u8],
        hash: u64,
        key: impl FnOnce() -> &'k [u8],
    ) -> bool {
        filter::may_hold(filter, hash) || (self.abbreviates() && key().len() == ABBREVIATED_LEN)
    }

    /// `entry` with the time of the segment's commit, if the segment was a claim.
    #[inline(always)]
    pub(super) fn with_commit_time(&self, entry: SeenEntry) -> SeenEntry {
        if self.meta.timestamp == 0 {
            entry
        } else {
            SeenEntry {
                timestamp: self.meta.timestamp,
                ..entry
            }
        }
    }

    /// No valid page is longer. A node may end in two separators, each as long as a key.
    pub(super) fn max_page_len(&self) -> usize {
        (self.meta.longest_key as usize)
            .saturating_mul(2)
            .saturating_add(4 * BLOCK_LEN)
    }

    pub(super) fn read(&self, pointer: PagePointer, bytes: &mut Vec<u8>) -> Result<()> {
        bytes.clear();
        let PagePointer { offset, len, .. } = pointer;
        if len > self.max_page_len() || offset.saturating_add(len as u64) > self.meta.len {
            return Err(self.malformed());
        }
        match &self.data {
            SegmentData::File(file) => sys::append_at(file, offset, len, bytes)
                .map_err(|error| Error::io("read", &self.name, error))?,
            SegmentData::Memory(all) => bytes.extend_from_slice(&all[offset as usize..][..len]),
        }
        self.check_crc(pointer, crc32fast::hash(bytes))
    }

    pub(super) fn check_crc(&self, pointer: PagePointer, found: u32) -> Result<()> {
        let PagePointer { offset, len, crc } = pointer;
        if found == crc {
            return Ok(());
        }
        Err(damaged(
            &self.name,
            format!("the {len} bytes at {offset} fail their checksum"),
        ))
    }

    pub(super) fn malformed(&self) -> Error {
        damaged(&self.name, "its contents contradict each other")
    }
}
