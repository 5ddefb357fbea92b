//! A list of chunks to go through again: where they lie in plain files, or else their bytes.

use std::fs::File;
use std::sync::Arc;

use parking_lot::Mutex;

use super::feed::read_range;
use super::{Chunk, ChunkPlace, Framing, Source};
use crate::error::{Error, Result};
use crate::exec::Worker;
use crate::memory::Block;
use crate::memory::BufferPool;
use crate::spill::SpillQueue;

/// A chunk's place, length and checksum.
type Header = [u64; 9];

/// Stands for the file offset of a chunk whose bytes follow its header.
const SPOOLED: u64 = u64::MAX;

pub struct ReplayLog<'s> {
    state: Mutex<State<'s>>,
}

struct State<'s> {
    queue: SpillQueue<'s>,
    /// The block being read, and how much of it has been.
    reading: Option<(Block<'s>, usize)>,
    open_file: Option<(usize, Arc<File>)>,
    chunk_bytes: u64,
}

impl<'s> ReplayLog<'s> {
    pub fn new(pool: &'s BufferPool) -> Self {
        Self {
            state: Mutex::new(State {
                queue: SpillQueue::new(pool),
                reading: None,
                open_file: None,
                chunk_bytes: 0,
            }),
        }
    }

    /// What [`add`](Self::add) needs to know a file's chunk again. Slow enough to do out of turn.
    pub fn checksum(chunk: &Chunk) -> u64 {
        let compute = || {
            chunk
                .place
                .file_offset
                .map_or(0, |_| rapidhash::v3::rapidhash_v3(&chunk.bytes))
        };
        chunk.checksum.unwrap_or_else(compute)
    }

    /// Adds the chunk after the last one added.
    pub fn add(&self, chunk: &Chunk, checksum: u64) -> Result<()> {
        let ChunkPlace {
            input,
            offset,
            line,
            position,
            records,
            ends_input,
            file_offset,
        } = chunk.place;
        let (len, file_offset) = (chunk.bytes.len() as u64, file_offset.unwrap_or(SPOOLED));
        let header: Header = [
            input as u64,
            offset,
            line,
            position,
            records as u64,
            ends_input.into(),
            file_offset,
            len,
            checksum,
        ];
        let spooled = if file_offset == SPOOLED {
            &chunk.bytes[..]
        } else {
            &[]
        };
        let mut state = self.state.lock();
        state.chunk_bytes += len;
        state.queue.append(&[bytemuck::bytes_of(&header), spooled])
    }

    pub fn discard(&self) -> Result<()> {
        self.state.lock().queue.discard()
    }

    pub fn chunk_bytes(&self) -> u64 {
        self.state.lock().chunk_bytes
    }

    /// Fills `chunk` as the worker's next task, or returns false after the last. `in_order` sees
    /// each chunk's place before any later one's.
    pub fn next<'c, F: Framing>(
        &self,
        source: &'c Source<F>,
        worker: &Worker,
        chunk: &mut Chunk<'c>,
        in_order: impl FnOnce(&ChunkPlace) -> Result<()>,
    ) -> Result<bool> {
        chunk.clear(source.limits())?;
        let mut state = self.state.lock();
        worker.next_task()?;
        let taken = state
            .take(source, chunk)
            .map_err(|error| worker.fail(error))?;
        let Some(Taken {
            len,
            checksum,
            file,
        }) = taken
        else {
            return Ok(false);
        };
        in_order(&chunk.place).map_err(|error| worker.fail(error))?;
        drop(state);
        if let Some((file, start)) = file.zip(chunk.place.file_offset) {
            let name = source.name(chunk.place.input);
            read_range(&file, start..start + len, &mut chunk.bytes, name)?;
            if Self::checksum(chunk) != checksum {
                return Err(Error::malformed(
                    name,
                    "it changed while it was being read; run again when nothing writes to it",
                ));
            }
            chunk.checksum = Some(checksum);
        }
        worker.progress().advance(len, len);
        Ok(true)
    }
}

struct Taken {
    len: u64,
    checksum: u64,
    file: Option<Arc<File>>,
}

impl State<'_> {
    fn take<'c, F: Framing>(
        &mut self,
        source: &'c Source<F>,
        chunk: &mut Chunk<'c>,
    ) -> Result<Option<Taken>> {
        self.read(size_of::<Header>(), &mut chunk.bytes)?;
        let Ok(header) = bytemuck::try_pod_read_unaligned::<Header>(&chunk.bytes) else {
            return Ok(None);
        };
        let [
            input,
            offset,
            line,
            position,
            records,
            ends_input,
            file_offset,
            len,
            checksum,
        ] = header;
        let (input, records, ends_input) = (input as usize, records as usize, ends_input != 0);
        let file_offset = (file_offset != SPOOLED).then_some(file_offset);
        chunk.place = ChunkPlace {
            input,
            offset,
            line,
            position,
            records,
            ends_input,
            file_offset,
        };
        chunk.bytes.clear();
        source.make_room(chunk, len as usize)?;
        let file = match file_offset {
            Some(_) => Some(self.file(source, input)?),
            None => self.read(len as usize, &mut chunk.bytes).map(|()| None)?,
        };
        Ok(Some(Taken {
            len,
            checksum,
            file,
        }))
    }

    /// Appends the next `len` bytes of the log, or what is left of it.
    fn read(&mut self, mut len: usize, bytes: &mut Vec<u8>) -> Result<()> {
        while len > 0 {
            self.reading
                .take_if(|(block, read)| *read == block.bytes().len());
            if self.reading.is_none() {
                self.reading = self.queue.pop()?.map(|block| (block, 0));
            }
            let Some((block, read)) = &mut self.reading else {
                break;
            };
            let count = len.min(block.bytes().len() - *read);
            bytes.extend_from_slice(&block.bytes()[*read..][..count]);
            (*read, len) = (*read + count, len - count);
        }
        Ok(())
    }

    fn file<F>(&mut self, source: &Source<F>, input: usize) -> Result<Arc<File>> {
        if let Some((_, file)) = self.open_file.as_ref().filter(|(open, _)| *open == input) {
            return Ok(file.clone());
        }
        let record = &source.inputs[input];
        let file = match record.kept_open.get() {
            Some(file) => file.clone(),
            None => File::open(record.path.clone().unwrap_or_default())
                .map_err(|error| Error::io("read", &record.name, error))?
                .into(),
        };
        Ok(self.open_file.insert((input, file)).1.clone())
    }
}
