//! The one file that changes: a manifest that lists the segments, then frames of entries.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use byteorder::{ByteOrder, LittleEndian};

use crate::error::{Error, InputErrorKind, Result, display_path};
use crate::io::output::{self, StagedFile};
use crate::key::KeyScheme;
use crate::memory::KIB;
use crate::state::seen::segment::{SegmentMeta, damaged};
use crate::sys;

pub const JOURNAL_NAME: &str = "journal";

const MAGIC: &[u8; 12] = b"extdedupSEEN";
const VERSION: u32 = 1;

/// After the magic and the version come the synced length and its checksum.
const SYNCED_AT: usize = 16;
const FIRST_FRAME_AT: usize = 24;

/// A length and a checksum.
const FRAME_HEADER: usize = 8;

/// At this many bytes of entries, they move to a segment. Every process holds all of them in
/// memory, whatever its cap.
const FULL_LEN: u64 = 256 * KIB as u64;
/// No more of a journal than this is ever read.
const MAX_LEN: u64 = 4 * FULL_LEN;

#[derive(Clone, Default)]
pub struct Manifest {
    pub scheme: Option<KeyScheme>,
    /// The oldest first.
    pub segments: Vec<SegmentMeta>,
}

impl Manifest {
    fn to_bytes(&self) -> Vec<u8> {
        // The random word makes every checksum of this journal differ from an earlier one's.
        let words = [sys::random_id(), KeyScheme::to_byte(self.scheme).into()];
        let segments = self.segments.iter().flat_map(|meta| meta.to_words());
        words
            .into_iter()
            .chain(segments)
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
        let ([_, scheme], segments) = words.split_first_chunk()?;
        let segments = segments
            .as_chunks()
            .0
            .iter()
            .copied()
            .map(SegmentMeta::from_words)
            .collect();
        Some(Self {
            scheme: KeyScheme::from_byte(*scheme as u8),
            segments,
        })
    }
}

/// An offset in one journal. A journal that replaces it has another inode.
#[derive(Clone, Copy, PartialEq)]
pub struct JournalPosition {
    inode: u64,
    pub len: u64,
}

impl JournalPosition {
    /// The end of the journal that `directory` has now.
    pub fn end_in(directory: &File) -> io::Result<Self> {
        sys::inode_and_len(directory, JOURNAL_NAME).map(|(inode, len)| Self { inode, len })
    }
}

pub struct Journal {
    file: File,
    name: String,
    /// The end of the valid frames read so far. While the file is open, no other gets its inode.
    pub position: JournalPosition,
    /// The last frame's checksum, from which the next frame's continues.
    crc: u32,
    synced_len: u64,
    entries_start: u64,
    /// The valid frames are followed by an incomplete one, which the next append cuts off.
    has_torn_end: bool,
    buffer: Vec<u8>,
}

/// Appends a frame that follows one with the checksum `crc`, and returns the new checksum.
fn push_frame(payload: &[u8], crc: u32, bytes: &mut Vec<u8>) -> u32 {
    let len = payload.len() as u32;
    let crc = checksum(payload, crc);
    for part in [&len.to_le_bytes(), &crc.to_le_bytes(), payload] {
        bytes.extend_from_slice(part);
    }
    crc
}

/// Returns the next frame's payload and advances `bytes` and `crc`, if the frame is valid.
fn take_frame<'a>(bytes: &mut &'a [u8], crc: &mut u32) -> Option<&'a [u8]> {
    let (header, rest) = bytes.split_at_checked(FRAME_HEADER)?;
    let (payload, rest) = rest.split_at_checked(LittleEndian::read_u32(header) as usize)?;
    let stored = LittleEndian::read_u32(&header[4..]);
    if payload.is_empty() || checksum(payload, *crc) != stored {
        return None;
    }
    *bytes = rest;
    *crc = stored;
    Some(payload)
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
    pub fn replace(folder: &Path, manifest: &Manifest, block: &[u8]) -> Result<()> {
        let mut bytes = [&MAGIC[..], &VERSION.to_le_bytes(), &[0; 8]].concat();
        let crc = push_frame(&manifest.to_bytes(), 0, &mut bytes);
        if !block.is_empty() {
            push_frame(block, crc, &mut bytes);
        }
        let synced = synced_field(bytes.len() as u64);
        bytes[SYNCED_AT..FIRST_FRAME_AT].copy_from_slice(&synced);
        let path = folder.join(JOURNAL_NAME);
        let write = |staged: StagedFile| {
            staged.writer()?.write_all(&bytes)?;
            staged.sync()?;
            staged.rename().map(drop)
        };
        StagedFile::create(&path, true, true)
            .and_then(write)
            .map_err(|error| Error::io("write", &display_path(&path), error))
    }

    /// Reads the manifest, and no entries yet.
    pub fn open(folder: &Path, folder_name: &str, is_writable: bool) -> Result<(Self, Manifest)> {
        let path = folder.join(JOURNAL_NAME);
        let name = display_path(&path);
        let failed = |error| Error::io("open", &name, error);
        let file = File::options()
            .read(true)
            .write(is_writable)
            .open(&path)
            .map_err(failed)?;
        let metadata = file.metadata().map_err(failed)?;
        let mut buffer = Vec::new();
        sys::append_at(&file, 0, metadata.len().min(MAX_LEN) as usize, &mut buffer)
            .map_err(failed)?;
        let Some((start, mut rest)) = buffer
            .split_at_checked(FIRST_FRAME_AT)
            .filter(|(start, _)| start.starts_with(MAGIC))
        else {
            let problem = "this is not a store's journal, or a damaged one; name an empty or a new folder, or restore this one from a copy";
            return Err(InputErrorKind::Damaged.at(name, problem));
        };
        let version = LittleEndian::read_u32(&start[MAGIC.len()..]);
        if version != VERSION {
            let problem = format!(
                "this store has format version {version}, and extdedup {} reads version {VERSION}; use a newer extdedup",
                env!("CARGO_PKG_VERSION")
            );
            return Err(InputErrorKind::Unsupported.at(folder_name, problem));
        }
        let synced_len = LittleEndian::read_u32(&start[SYNCED_AT..]).into();
        let mut crc = 0;
        let manifest = take_frame(&mut rest, &mut crc).and_then(Manifest::from_bytes);
        let Some(manifest) = manifest.filter(|_| start[SYNCED_AT..] == synced_field(synced_len))
        else {
            return Err(damaged(&name, "this file's head fails its checksum"));
        };
        let entries_start = (buffer.len() - rest.len()) as u64;
        let position = JournalPosition {
            inode: metadata.ino(),
            len: entries_start,
        };
        let journal = Self {
            file,
            name,
            position,
            crc,
            synced_len,
            entries_start,
            has_torn_end: false,
            buffer,
        };
        Ok((journal, manifest))
    }

    /// Whether `end` is in this file, and not before what has been read.
    pub fn can_read_to(&self, end: JournalPosition) -> bool {
        end.inode == self.position.inode && end.len >= self.position.len
    }

    /// Gives `take` the block of each valid frame up to `end`. An invalid frame is a write that a
    /// crash cut short, unless it is within the synced length.
    pub fn read_to(
        &mut self,
        end: JournalPosition,
        mut take: impl FnMut(&[u8]) -> Option<()>,
    ) -> Result<()> {
        let len = end.len.min(MAX_LEN).saturating_sub(self.position.len) as usize;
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
        self.position.len - self.entries_start >= FULL_LEN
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
        self.crc = crc;
        self.has_torn_end = false;
        Ok(())
    }

    pub fn sync(&self) -> Result<()> {
        output::sync(&self.file).map_err(|error| self.failed(error))
    }

    /// Records, after a [`sync`](Self::sync), that an invalid frame before this position is damage.
    /// This write needs no sync: if it is lost, the earlier length is still true.
    pub fn record_synced_len(&self) -> Result<()> {
        self.file
            .write_all_at(&synced_field(self.position.len), SYNCED_AT as u64)
            .map_err(|error| self.failed(error))
    }

    fn failed(&self, error: io::Error) -> Error {
        Error::io("write", &self.name, error)
    }
}
