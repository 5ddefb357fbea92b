//! Writes packed blocks to a file, and builds the index above them as it goes.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use parking_lot::Mutex;

use super::block::BLOCK_LEN;
use super::file::{MAGIC, Segment, SegmentData};
use super::meta::SegmentMeta;
use super::packer::{BlockPacker, PackedBlock};
use super::page::{PagePointer, push_child};
use crate::error::{Error, Result, display_path};
use crate::io::output::StagedFile;
use crate::key::shared_prefix;
use crate::memory::KIB;
use crate::state::seen::entry::SeenEntry;
use crate::state::seen::file_names::{SEGMENT_EXTENSION, path_of};
use crate::sys;

const BUFFER_LEN: usize = 128 * KIB;

/// The node being filled at one height.
#[derive(Default)]
struct OpenNode {
    node: Vec<u8>,
    children: usize,
    separator: Vec<u8>,
    last_child: PagePointer,
}

pub struct SegmentWriter {
    path: PathBuf,
    pub holds_ids: bool,
    /// The segment is meant for a store, not only for this run.
    is_durable: bool,
    /// Created when the buffer first overflows.
    file: Option<(StagedFile, Box<dyn Write + Send>)>,
    buffer: Vec<u8>,
    levels: Vec<OpenNode>,
    last_key: Vec<u8>,
    meta: SegmentMeta,
}

/// A complete segment whose file has no name yet.
pub struct PendingSegment {
    pub segment: Segment,
    path: PathBuf,
    file: Mutex<Option<StagedFile>>,
}

impl SegmentWriter {
    /// For a segment that the store in `folder` may come to list.
    pub fn durable(folder: &Path, holds_ids: bool) -> Self {
        Self::new(folder, holds_ids, true)
    }

    /// For a segment that only this run reads.
    pub fn temporary(folder: &Path, holds_ids: bool) -> Self {
        Self::new(folder, holds_ids, false)
    }

    fn new(folder: &Path, holds_ids: bool, is_durable: bool) -> Self {
        let meta = SegmentMeta {
            id: sys::random_id(),
            len: MAGIC.len() as u64,
            ..SegmentMeta::default()
        };
        Self {
            path: path_of(folder, meta.id, SEGMENT_EXTENSION),
            holds_ids,
            is_durable,
            file: None,
            buffer: MAGIC.to_vec(),
            levels: Vec::new(),
            last_key: Vec::new(),
            meta,
        }
    }

    /// Writes a whole segment of sorted entries on this thread.
    pub fn write_all<'k>(
        mut self,
        entries: impl Iterator<Item = (&'k [u8], SeenEntry)>,
    ) -> Result<PendingSegment> {
        let mut packer = BlockPacker::new(self.holds_ids)?;
        for (key, entry) in entries {
            packer.push(key, entry, |block| self.put(block))?;
        }
        packer.flush(|block| self.put(block))?;
        self.finish()
    }

    /// Appends a block whose keys come after those of the previous block.
    pub fn put(&mut self, block: PackedBlock) -> Result<()> {
        let [first_key, last_key, filter, compressed] = block.parts();
        let meta = &mut self.meta;
        // The shortest prefix of the first key that is above the previous block's last key.
        let separator_len = if meta.entries == 0 {
            0
        } else {
            shared_prefix(&self.last_key, first_key) + 1
        };
        last_key.clone_into(&mut self.last_key);
        meta.entries += u64::from(block.info.entries);
        meta.remembered += u64::from(block.info.remembered);
        meta.key_bytes += u64::from(block.info.key_bytes);
        meta.longest_key = meta.longest_key.max(block.info.longest_key.into());
        let pointer = self.write(compressed, block.info.crc)?;
        let separator = &first_key[..separator_len.min(first_key.len())];
        self.add_child(0, separator, pointer, filter)
    }

    fn add_child(
        &mut self,
        height: usize,
        separator: &[u8],
        pointer: PagePointer,
        filter: &[u8],
    ) -> Result<()> {
        self.levels
            .resize_with(self.levels.len().max(height + 1), OpenNode::default);
        let level = &mut self.levels[height];
        if level.children == 0 {
            separator.clone_into(&mut level.separator);
        }
        push_child(&mut level.node, separator, pointer, filter);
        level.children += 1;
        level.last_child = pointer;
        if level.node.len() >= BLOCK_LEN && level.children > 1 {
            self.end_node(height)
        } else {
            Ok(())
        }
    }

    fn end_node(&mut self, height: usize) -> Result<()> {
        let OpenNode {
            node, separator, ..
        } = std::mem::take(&mut self.levels[height]);
        let pointer = self.write(&node, crc32fast::hash(&node))?;
        self.add_child(height + 1, &separator, pointer, &[])
    }

    fn write(&mut self, bytes: &[u8], crc: u32) -> Result<PagePointer> {
        let pointer = PagePointer {
            offset: self.meta.len,
            len: bytes.len(),
            crc,
        };
        self.meta.len += bytes.len() as u64;
        if self.buffer.len() + bytes.len() > BUFFER_LEN {
            self.flush_with(bytes)
                .map_err(|error| failed(&self.path, error))?;
        } else {
            self.buffer.extend_from_slice(bytes);
        }
        Ok(pointer)
    }

    /// Writes the buffer and then `more` to the file.
    fn flush_with(&mut self, more: &[u8]) -> io::Result<()> {
        let (_, file) = match &mut self.file {
            Some(open) => open,
            none => none.insert(create(&self.path, self.is_durable)?),
        };
        file.write_all(&self.buffer)?;
        file.write_all(more)?;
        self.buffer.clear();
        Ok(())
    }

    pub fn finish(mut self) -> Result<PendingSegment> {
        let mut height = 0;
        while let Some(level) = self.levels.get(height) {
            if height > 0 && height + 1 == self.levels.len() && level.children == 1 {
                self.meta.root = level.last_child;
                self.meta.height = height as u64;
            } else if level.children > 0 {
                self.end_node(height)?;
            }
            height += 1;
        }
        let data = self
            .take_data()
            .map_err(|error| failed(&self.path, error))?;
        let segment = Segment {
            meta: self.meta,
            holds_ids: self.holds_ids,
            max_key_len: usize::MAX,
            name: display_path(&self.path),
            data,
        };
        let file = self.file.map(|(staged, _)| staged);
        Ok(PendingSegment {
            segment,
            path: self.path,
            file: file.into(),
        })
    }

    fn take_data(&mut self) -> io::Result<SegmentData> {
        let Some((staged, _)) = &self.file else {
            return Ok(SegmentData::Memory(std::mem::take(&mut self.buffer)));
        };
        let file = staged.file().try_clone()?;
        self.flush_with(&[])?;
        Ok(SegmentData::File(file))
    }
}

impl PendingSegment {
    /// Writes and syncs the whole segment. [`StagedFile::commit`] then gives the file its name.
    pub fn sync(&self) -> Result<StagedFile> {
        let sync = || {
            let staged = match (self.file.lock().take(), &self.segment.data) {
                (None, SegmentData::Memory(bytes)) => {
                    let (staged, mut file) = create(&self.path, true)?;
                    file.write_all(bytes)?;
                    staged
                }
                (staged, _) => staged.expect("a segment is synced once"),
            };
            staged.sync()?;
            Ok(staged)
        };
        sync().map_err(|error| failed(&self.path, error))
    }
}

fn create(path: &Path, is_durable: bool) -> io::Result<(StagedFile, Box<dyn Write + Send>)> {
    let staged = StagedFile::create(path, false, is_durable)?;
    // If the file needs a temporary name, the lock tells it from a file that a dead process left.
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
