//! The one file that changes: a head that lists the segments, then frames of recent entries.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use byteorder::{ByteOrder, LittleEndian};

use crate::error::{Error, Result, display_path};
use crate::io::output::{self, Staged};
use crate::key::Scheme;
use crate::memory::KIB;
use crate::state::seen::segment::{SegmentMeta, damaged};
use crate::sys;

pub const NAME: &str = "journal";

const MAGIC: &[u8; 12] = b"extdedupSEEN";
const VERSION: u32 = 1;

/// After the magic and the version: how much has been synced, and that number's checksum.
const SYNCED_AT: usize = 16;
const FIRST_FRAME_AT: usize = 24;

/// A length and a checksum.
const FRAME_HEADER: usize = 8;

/// From here on its entries move to a segment. Every process holds them all, at any cap.
const FULL: u64 = 256 * KIB as u64;
const LONGEST: u64 = 4 * FULL;

#[derive(Clone, Default)]
pub struct Head {
    pub scheme: Option<Scheme>,
    /// The oldest first.
    pub listings: Vec<SegmentMeta>,
}

impl Head {
    fn to_bytes(&self) -> Vec<u8> {
        // The random word makes every checksum of this journal differ from an earlier one's.
        let words = [sys::random_id(), Scheme::to_byte(self.scheme).into()];
        let listings = self.listings.iter().flat_map(|listing| listing.to_words());
        words
            .into_iter()
            .chain(listings)
            .flat_map(u64::to_le_bytes)
            .collect()
    }

    fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let words: Vec<_> = bytes
            .as_chunks()
            .0
            .iter()
            .copied()
            .map(u64::from_le_bytes)
            .collect();
        let ([_, scheme], listings) = words.split_first_chunk()?;
        let listings = listings
            .as_chunks()
            .0
            .iter()
            .copied()
            .map(SegmentMeta::from_words)
            .collect();
        Some(Self {
            scheme: Scheme::from_byte(*scheme as u8),
            listings,
        })
    }
}

/// Which journal, and how much of it.
#[derive(Clone, Copy, PartialEq)]
pub struct Position {
    inode: u64,
    pub len: u64,
}

impl Position {
    pub fn of(directory: &File) -> io::Result<Self> {
        sys::inode_and_len(directory, NAME).map(|(inode, len)| Self { inode, len })
    }
}

pub struct Journal {
    file: File,
    name: String,
    /// The end of the sound frames read so far. While the file is open, no other gets its inode.
    pub position: Position,
    /// Each frame's checksum goes on from the last one's.
    crc: u32,
    synced_len: u64,
    head_len: u64,
    has_torn_end: bool,
    buffer: Vec<u8>,
}

pub fn no_store(name: &str) -> Error {
    Error::malformed(
        name,
        "this folder holds other files and is no store; name an empty or a new folder",
    )
}

fn push_frame(payload: &[u8], crc: u32, bytes: &mut Vec<u8>) -> u32 {
    let (len, crc) = (payload.len() as u32, checksum(payload, crc));
    for part in [&len.to_le_bytes(), &crc.to_le_bytes(), payload] {
        bytes.extend_from_slice(part);
    }
    crc
}

fn take_frame<'a>(bytes: &mut &'a [u8], crc: &mut u32) -> Option<&'a [u8]> {
    let (header, rest) = bytes.split_at_checked(FRAME_HEADER)?;
    let (payload, rest) = rest.split_at_checked(LittleEndian::read_u32(header) as usize)?;
    let stored = LittleEndian::read_u32(&header[4..]);
    (!payload.is_empty() && checksum(payload, *crc) == stored).then(|| {
        (*bytes, *crc) = (rest, stored);
        payload
    })
}

fn checksum(payload: &[u8], before: u32) -> u32 {
    let mut hasher = crc32fast::Hasher::new_with_initial(before);
    hasher.update(payload);
    hasher.finalize()
}

fn synced_field(len: u64) -> [u8; 8] {
    let len = (len as u32).to_le_bytes();
    bytemuck::cast([len, crc32fast::hash(&len).to_le_bytes()])
}

impl Journal {
    /// Puts a new journal in `folder`, whole or not at all. `block` may be empty. The change is
    /// durable once the folder is synced.
    pub fn replace(folder: &Path, head: &Head, block: &[u8]) -> Result<()> {
        let mut bytes = [&MAGIC[..], &VERSION.to_le_bytes(), &[0; 8]].concat();
        let crc = push_frame(&head.to_bytes(), 0, &mut bytes);
        if !block.is_empty() {
            push_frame(block, crc, &mut bytes);
        }
        let synced = synced_field(bytes.len() as u64);
        bytes[SYNCED_AT..FIRST_FRAME_AT].copy_from_slice(&synced);
        let path = folder.join(NAME);
        let write = |staged: Staged| {
            staged.writer()?.write_all(&bytes)?;
            staged.sync()?;
            staged.rename().map(drop)
        };
        Staged::create(&path, true, true)
            .and_then(write)
            .map_err(|error| Error::io("write", &display_path(&path), error))
    }

    /// Reads as far as the head.
    pub fn open(folder: &Path, folder_name: &str, is_writable: bool) -> Result<(Self, Head)> {
        let path = folder.join(NAME);
        let name = display_path(&path);
        let failed = |error| Error::io("open", &name, error);
        let file = File::options()
            .read(true)
            .write(is_writable)
            .open(&path)
            .map_err(failed)?;
        let (metadata, mut buffer) = (file.metadata().map_err(failed)?, Vec::new());
        sys::append_at(&file, 0, metadata.len().min(LONGEST) as usize, &mut buffer)
            .map_err(failed)?;
        let Some((start, mut rest)) = buffer
            .split_at_checked(FIRST_FRAME_AT)
            .filter(|(start, _)| start.starts_with(MAGIC))
        else {
            let problem = "this is not a store's journal, or a damaged one; name an empty or a new folder, or restore this one from a copy";
            return Err(Error::malformed(name, problem));
        };
        let version = LittleEndian::read_u32(&start[MAGIC.len()..]);
        if version != VERSION {
            let problem = format!(
                "this store has format version {version}, and extdedup {} reads version {VERSION}; use a newer extdedup",
                env!("CARGO_PKG_VERSION")
            );
            return Err(Error::malformed(folder_name, problem));
        }
        let (synced_len, mut crc) = (LittleEndian::read_u32(&start[SYNCED_AT..]).into(), 0);
        let head = take_frame(&mut rest, &mut crc).and_then(Head::from_bytes);
        let Some(head) = head.filter(|_| start[SYNCED_AT..] == synced_field(synced_len)) else {
            return Err(damaged(&name, "this file's head fails its checksum"));
        };
        let head_len = (buffer.len() - rest.len()) as u64;
        let position = Position {
            inode: metadata.ino(),
            len: head_len,
        };
        Ok((
            Self {
                file,
                name,
                position,
                crc,
                synced_len,
                head_len,
                has_torn_end: false,
                buffer,
            },
            head,
        ))
    }

    /// Whether `now` is this file, with all that has been read of it.
    pub fn leads_to(&self, now: Position) -> bool {
        now.inode == self.position.inode && now.len >= self.position.len
    }

    /// Gives `take` the block of each sound frame up to `end`. An unsound one is a write that a
    /// crash cut short, unless it had been synced.
    pub fn read_on(
        &mut self,
        end: Position,
        mut take: impl FnMut(&[u8]) -> Option<()>,
    ) -> Result<()> {
        let len = end.len.min(LONGEST).saturating_sub(self.position.len) as usize;
        self.buffer.clear();
        sys::append_at(&self.file, self.position.len, len, &mut self.buffer)
            .map_err(|error| Error::io("read", &self.name, error))?;
        let mut rest = &self.buffer[..];
        while let Some(block) = take_frame(&mut rest, &mut self.crc) {
            take(block).ok_or_else(|| damaged(&self.name, "this file has a malformed entry"))?;
        }
        self.position.len += (len - rest.len()) as u64;
        self.has_torn_end = self.position.len < end.len;
        if self.position.len < self.synced_len {
            return Err(damaged(
                &self.name,
                format!("this file is unsound from byte {} on", self.position.len),
            ));
        }
        Ok(())
    }

    pub fn is_full(&self) -> bool {
        self.position.len - self.head_len >= FULL
    }

    pub fn append(&mut self, block: &[u8]) -> Result<()> {
        self.buffer.clear();
        let crc = push_frame(block, self.crc, &mut self.buffer);
        if self.has_torn_end {
            self.file
                .set_len(self.position.len)
                .map_err(|error| self.failed(error))?;
        }
        output::write_at(&self.file, &self.buffer, self.position.len)
            .map_err(|error| self.failed(error))?;
        self.position.len += self.buffer.len() as u64;
        (self.crc, self.has_torn_end) = (crc, false);
        Ok(())
    }

    pub fn sync(&self) -> Result<()> {
        output::sync(&self.file).map_err(|error| self.failed(error))
    }

    /// Says that a flaw in what was read before [`sync`](Self::sync) is damage. If this is lost,
    /// the earlier number is still true.
    pub fn note_synced(&self) -> Result<()> {
        self.file
            .write_all_at(&synced_field(self.position.len), SYNCED_AT as u64)
            .map_err(|error| self.failed(error))
    }

    fn failed(&self, error: io::Error) -> Error {
        Error::io("write", &self.name, error)
    }
}
