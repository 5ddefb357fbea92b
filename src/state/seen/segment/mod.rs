//! An immutable file of entries in key order: compressed blocks under a tree of index nodes.
//!
//! Each pointer carries the checksum of what it points to, and the root's is in the journal, so
//! nothing is believed unchecked. Reading and writing hold one path of the tree at a time.

mod abbreviate;
mod block;
mod buffer;
mod filter;
mod node;
mod packer;
mod ranges;
mod reader;
mod scan;
mod writer;

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

pub use self::block::{BLOCK_LEN, Builder, Cursor};
pub use self::buffer::{BlockBuffer, SharedWriter};
pub use self::filter::hash;
pub(super) use self::node::Pointer;
pub use self::packer::Packer;
pub use self::ranges::Ranges;
pub use self::reader::Reader;
pub use self::scan::{Merge, Scan};
pub use self::writer::{PendingSegment, Writer};
use crate::error::{Error, Result, display_path};
use crate::state::seen::keys::ABBREVIATED_LEN;
use crate::state::seen::rule::Entry;
use crate::sys;

const MAGIC: &[u8; 16] = b"extdedup segment";
pub const EXTENSION: &str = "segment";

/// What the journal says of a segment.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct SegmentMeta {
    pub id: u64,
    /// The process that has claimed all its keys, or 0 once they are committed.
    pub owner: u64,
    /// When a claim was committed, which overrules its entries' stamps; or 0.
    pub stamp: u64,
    pub len: u64,
    pub(super) root: Pointer,
    /// The levels of nodes. Without any there are no entries.
    pub(super) height: u64,
    pub entries: u64,
    pub remembered: u64,
    pub key_bytes: u64,
    pub longest_key: u64,
}

impl SegmentMeta {
    pub const WORDS: usize = 12;

    pub fn to_words(self) -> [u64; Self::WORDS] {
        let Self {
            id,
            owner,
            stamp,
            len,
            root,
            height,
            entries,
            remembered,
            key_bytes,
            longest_key,
        } = self;
        let (root_len, crc) = (root.len as u64, root.crc.into());
        [
            id,
            owner,
            stamp,
            len,
            root.offset,
            root_len,
            crc,
            height,
            entries,
            remembered,
            key_bytes,
            longest_key,
        ]
    }

    pub fn from_words(words: [u64; Self::WORDS]) -> Self {
        let [
            id,
            owner,
            stamp,
            len,
            offset,
            root_len,
            crc,
            height,
            entries,
            remembered,
            key_bytes,
            longest_key,
        ] = words;
        let root = Pointer {
            offset,
            len: root_len as usize,
            crc: crc as u32,
        };
        Self {
            id,
            owner,
            stamp,
            len,
            root,
            height,
            entries,
            remembered,
            key_bytes,
            longest_key,
        }
    }
}

enum Body {
    File(File),
    /// A small draft never touches the disk.
    Memory(Vec<u8>),
}

pub struct Segment {
    pub listing: SegmentMeta,
    pub holds_ids: bool,
    /// Longer keys are abbreviated when they are read.
    max_key_len: usize,
    name: String,
    body: Body,
}

pub fn path_of(folder: &Path, id: u64) -> PathBuf {
    folder.join(format!("{id:016x}.{EXTENSION}"))
}

pub fn damaged(name: &str, how: impl std::fmt::Display) -> Error {
    Error::malformed(
        name,
        format!("the store is damaged: {how}; restore the folder from a copy"),
    )
}

impl Segment {
    pub fn open(
        folder: &Path,
        listing: SegmentMeta,
        holds_ids: bool,
        max_key_len: usize,
    ) -> Result<Self> {
        let path = path_of(folder, listing.id);
        let name = display_path(&path);
        let opened = File::open(&path).and_then(|file| Ok((file.metadata()?.len(), file)));
        match opened {
            Ok((len, file)) if len == listing.len => Ok(Self {
                listing,
                holds_ids,
                max_key_len,
                name,
                body: Body::File(file),
            }),
            Ok((len, _)) => Err(damaged(
                &name,
                format!("this file has {len} bytes of {}", listing.len),
            )),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                Err(damaged(&name, "this file is missing"))
            }
            Err(error) => Err(Error::io("read", &name, error)),
        }
    }

    pub fn file(&self) -> Option<&File> {
        if let Body::File(file) = &self.body {
            Some(file)
        } else {
            None
        }
    }

    /// Whether it has keys that are too long for this process's cap.
    pub fn abbreviates(&self) -> bool {
        self.listing.longest_key > self.max_key_len as u64
    }

    /// Whether a block's filter admits `key`. Filters know an abbreviated key only by its whole.
    #[inline(always)]
    fn filter_admits<'k>(&self, filter: &[u8], hash: u64, key: impl FnOnce() -> &'k [u8]) -> bool {
        filter::may_hold(filter, hash) || (self.abbreviates() && key().len() == ABBREVIATED_LEN)
    }

    #[inline(always)]
    fn dated(&self, entry: Entry) -> Entry {
        if self.listing.stamp == 0 {
            entry
        } else {
            Entry {
                stamp: self.listing.stamp,
                ..entry
            }
        }
    }

    /// The most that a block or a node can hold: a node may end in two separators.
    fn longest_piece(&self) -> usize {
        (self.listing.longest_key as usize)
            .saturating_mul(2)
            .saturating_add(4 * BLOCK_LEN)
    }

    fn read(&self, pointer: Pointer, bytes: &mut Vec<u8>) -> Result<()> {
        bytes.clear();
        let Pointer { offset, len, .. } = pointer;
        if len > self.longest_piece() || offset.saturating_add(len as u64) > self.listing.len {
            return Err(self.malformed());
        }
        match &self.body {
            Body::File(file) => sys::append_at(file, offset, len, bytes)
                .map_err(|error| Error::io("read", &self.name, error))?,
            Body::Memory(all) => bytes.extend_from_slice(&all[offset as usize..][..len]),
        }
        self.check_crc(pointer, crc32fast::hash(bytes))
    }

    fn check_crc(&self, pointer: Pointer, found: u32) -> Result<()> {
        let Pointer { offset, len, crc } = pointer;
        if found == crc {
            return Ok(());
        }
        Err(damaged(
            &self.name,
            format!("the {len} bytes at {offset} fail their checksum"),
        ))
    }

    pub fn malformed(&self) -> Error {
        damaged(&self.name, "its contents contradict each other")
    }

    /// Reads all of it, and checks that looking up each key would find it.
    pub fn verify(&self) -> Result<()> {
        let magic = Pointer {
            offset: 0,
            len: MAGIC.len(),
            crc: crc32fast::hash(MAGIC),
        };
        self.read(magic, &mut Vec::new())?;
        let (mut reader, mut last) = (Reader::new(0)?, Vec::new());
        let (mut scan, mut entries, mut remembered) = (Scan::new(self, &[], &mut reader)?, 0, 0);
        while let Some((key, entry)) = scan.current() {
            if (entries > 0 && key <= &last[..]) || !scan.is_indexed(&last) {
                return Err(self.malformed());
            }
            key.clone_into(&mut last);
            (entries, remembered) = (entries + 1, remembered + u64::from(entry.stamp != 0));
            scan.advance(&mut reader)?;
        }
        let is_as_listed = (entries, remembered) == (self.listing.entries, self.listing.remembered);
        if is_as_listed {
            Ok(())
        } else {
            Err(self.malformed())
        }
    }
}
