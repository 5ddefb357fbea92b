//! Lays parcels out in a file, and builds the index above them as it goes.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use parking_lot::Mutex;

use super::block::BLOCK_LEN;
use super::node::{Pointer, push_child};
use super::packer::PackedBlock;
use super::{Body, MAGIC, Segment, SegmentMeta, path_of};
use crate::error::{Error, Result, display_path};
use crate::io::output::Staged;
use crate::key::shared_prefix;
use crate::memory::KIB;
use crate::sys;

const BUFFER_LEN: usize = 128 * KIB;

/// The node being filled at one height.
#[derive(Default)]
struct Level {
    node: Vec<u8>,
    children: usize,
    separator: Vec<u8>,
    last_child: Pointer,
}

pub struct Writer {
    path: PathBuf,
    holds_ids: bool,
    /// It is meant for a store, not only for this run.
    is_lasting: bool,
    file: Option<(Staged, Box<dyn Write + Send>)>,
    buffer: Vec<u8>,
    levels: Vec<Level>,
    last_key: Vec<u8>,
    listing: SegmentMeta,
}

/// A whole segment that has no name yet.
pub struct PendingSegment {
    pub segment: Segment,
    path: PathBuf,
    file: Mutex<Option<Staged>>,
}

impl Writer {
    pub fn new(folder: &Path, holds_ids: bool, is_lasting: bool) -> Self {
        let listing = SegmentMeta {
            id: sys::random_id(),
            len: MAGIC.len() as u64,
            ..SegmentMeta::default()
        };
        let (path, buffer) = (path_of(folder, listing.id), MAGIC.to_vec());
        Self {
            path,
            holds_ids,
            is_lasting,
            file: None,
            buffer,
            levels: Vec::new(),
            last_key: Vec::new(),
            listing,
        }
    }

    /// Adds the parcel that `bytes` starts with, and steps past it.
    pub fn put(&mut self, block: PackedBlock) -> Result<()> {
        let [first_key, last_key, filter, compressed] = block.parts();
        let listing = &mut self.listing;
        let told_apart = if listing.entries == 0 {
            0
        } else {
            shared_prefix(&self.last_key, first_key) + 1
        };
        last_key.clone_into(&mut self.last_key);
        listing.entries += u64::from(block.info.entries);
        listing.remembered += u64::from(block.info.remembered);
        listing.key_bytes += u64::from(block.info.key_bytes);
        listing.longest_key = listing.longest_key.max(block.info.longest_key.into());
        let pointer = self.write(compressed, block.info.crc)?;
        let separator = &first_key[..told_apart.min(first_key.len())];
        self.add_child(0, separator, pointer, filter)
    }

    fn add_child(
        &mut self,
        height: usize,
        separator: &[u8],
        pointer: Pointer,
        filter: &[u8],
    ) -> Result<()> {
        self.levels
            .resize_with(self.levels.len().max(height + 1), Level::default);
        let level = &mut self.levels[height];
        if level.children == 0 {
            separator.clone_into(&mut level.separator);
        }
        push_child(&mut level.node, separator, pointer, filter);
        (level.children, level.last_child) = (level.children + 1, pointer);
        if level.node.len() >= BLOCK_LEN && level.children > 1 {
            self.end_node(height)
        } else {
            Ok(())
        }
    }

    fn end_node(&mut self, height: usize) -> Result<()> {
        let Level {
            node, separator, ..
        } = std::mem::take(&mut self.levels[height]);
        let pointer = self.write(&node, crc32fast::hash(&node))?;
        self.add_child(height + 1, &separator, pointer, &[])
    }

    fn write(&mut self, bytes: &[u8], crc: u32) -> Result<Pointer> {
        let pointer = Pointer {
            offset: self.listing.len,
            len: bytes.len(),
            crc,
        };
        self.listing.len += bytes.len() as u64;
        if self.buffer.len() + bytes.len() > BUFFER_LEN {
            self.drain(bytes)
                .map_err(|error| failed(&self.path, error))?;
        } else {
            self.buffer.extend_from_slice(bytes);
        }
        Ok(pointer)
    }

    fn drain(&mut self, more: &[u8]) -> io::Result<()> {
        let (_, file) = match &mut self.file {
            Some(open) => open,
            none => none.insert(create(&self.path, self.is_lasting)?),
        };
        file.write_all(&self.buffer)
            .and_then(|()| file.write_all(more))?;
        self.buffer.clear();
        Ok(())
    }

    pub fn finish(mut self) -> Result<PendingSegment> {
        let mut height = 0;
        while let Some(level) = self.levels.get(height) {
            if height > 0 && height + 1 == self.levels.len() && level.children == 1 {
                (self.listing.root, self.listing.height) = (level.last_child, height as u64);
            } else if level.children > 0 {
                self.end_node(height)?;
            }
            height += 1;
        }
        let body = match &self.file {
            Some((staged, _)) => staged
                .file()
                .try_clone()
                .and_then(|file| self.drain(&[]).map(|()| Body::File(file))),
            None => Ok(Body::Memory(self.buffer)),
        };
        let body = body.map_err(|error| failed(&self.path, error))?;
        let (listing, holds_ids, name) = (self.listing, self.holds_ids, display_path(&self.path));
        let file = self.file.map(|(staged, _)| staged);
        Ok(PendingSegment {
            segment: Segment {
                listing,
                holds_ids,
                max_key_len: usize::MAX,
                name,
                body,
            },
            path: self.path,
            file: file.into(),
        })
    }
}

impl PendingSegment {
    /// Puts all of it on the disk. It is then ready for [`Staged::commit`] to give it its name.
    pub fn sync(&self) -> Result<Staged> {
        let sync = || {
            let staged = match (self.file.lock().take(), &self.segment.body) {
                (None, Body::Memory(bytes)) => {
                    let (staged, mut file) = create(&self.path, true)?;
                    file.write_all(bytes).map(|()| staged)?
                }
                (staged, _) => staged.expect("a draft is synced once"),
            };
            staged.sync().map(|()| staged)
        };
        sync().map_err(|error| failed(&self.path, error))
    }
}

fn create(path: &Path, is_lasting: bool) -> io::Result<(Staged, Box<dyn Write + Send>)> {
    let staged = Staged::create(path, false, is_lasting)?;
    // Where a draft needs a temporary name, this tells it from one that a dead process left.
    staged.file().try_lock()?;
    let file = staged.writer()?;
    Ok((staged, Box::new(file)))
}

fn failed(path: &Path, error: io::Error) -> Error {
    Error::io(
        "write in",
        &display_path(path.parent().unwrap_or(path)),
        error,
    )
}
