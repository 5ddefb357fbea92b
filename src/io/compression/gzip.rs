//! Writes gzip on several threads.
//!
//! Blocks are deflated side by side, each knowing the bytes before it, and joined into one member:
//! many readers stop at the end of the first. The bytes are the same on every run.

use std::io::{self, Write};

use flate2::{Compress, Compression, FlushCompress};
use parking_lot::Mutex;

use crate::error::Error;
use crate::exec::Progress;
use crate::exec::{self, Sequencer};
use crate::io::OutputStage;
use crate::memory::KIB;

const BLOCK: usize = 128 * KIB;
/// Several threads take so many each before they wait for each other.
const BLOCKS_PER_THREAD: usize = 4;
/// How far back deflate can refer.
const WINDOW: usize = 32 * KIB;
/// A block, a deflated one, and the deflater's tables.
pub const MEMORY_ALONE: usize = 2 * BLOCK + 384 * KIB;
pub const MEMORY_PER_THREAD: usize = BLOCKS_PER_THREAD * BLOCK + MEMORY_ALONE;
/// Deflate, with no name or time, from an unknown system (RFC 1952).
const HEADER: [u8; 10] = [0x1F, 0x8B, 8, 0, 0, 0, 0, 0, 0, 255];
/// A last block with fixed codes and no symbols (RFC 1951).
const EMPTY_LAST_BLOCK: [u8; 2] = [3, 0];

pub struct Gzip<'a> {
    next: Mutex<Box<dyn OutputStage + 'a>>,
    /// The end of what has been deflated, up to `start`, then what has not.
    text: Vec<u8>,
    start: usize,
    batch_len: usize,
    crc: flate2::Crc,
    /// Blocks go to these in rotation, since a deflater's choices depend on what it had before.
    lanes: Vec<Mutex<(Compress, Vec<u8>)>>,
    has_header: bool,
}

impl<'a> Gzip<'a> {
    pub fn new(next: Box<dyn OutputStage + 'a>, level: u32, threads: usize) -> Self {
        let lane = |_| {
            Mutex::new((
                Compress::new(Compression::new(level), false),
                Vec::with_capacity(2 * BLOCK),
            ))
        };
        let batch_len = if threads > 1 {
            threads * BLOCKS_PER_THREAD * BLOCK
        } else {
            BLOCK
        };
        Self {
            batch_len,
            next: Mutex::new(next),
            text: Vec::with_capacity(WINDOW + batch_len),
            start: 0,
            crc: flate2::Crc::new(),
            lanes: (0..threads).map(lane).collect(),
            has_header: false,
        }
    }

    fn deflate(&mut self) -> io::Result<()> {
        if !std::mem::replace(&mut self.has_header, true) {
            self.next.get_mut().write_all(&HEADER)?;
        }
        let (text, sequencer) = (&self.text, Sequencer::default());
        let blocks = (text.len() - self.start).div_ceil(BLOCK);
        let failed = |source| Error::Io {
            action: "write",
            name: String::new(),
            source,
        };
        let outcome = exec::run(
            self.lanes.len().min(blocks),
            &Progress::default(),
            |worker| {
                while let Some(number) = worker.next_of(blocks)? {
                    let (deflater, deflated) = &mut *self.lanes[number % self.lanes.len()].lock();
                    let (before, rest) = text.split_at(self.start + number * BLOCK);
                    deflate_block(deflater, before, &rest[..rest.len().min(BLOCK)], deflated)
                        .map_err(failed)?;
                    sequencer.pass(worker, || {
                        self.next.lock().write_all(deflated).map_err(failed)
                    })?;
                }
                Ok(())
            },
        );
        outcome.map_err(|error| match error {
            Error::Io { source, .. } => source,
            other => io::Error::other(other),
        })?;
        self.crc.update(&text[self.start..]);
        self.text.drain(..text.len().saturating_sub(WINDOW));
        self.start = self.text.len();
        Ok(())
    }
}

/// The flush ends it at a whole byte, where the next block can follow.
fn deflate_block(
    deflater: &mut Compress,
    before: &[u8],
    block: &[u8],
    deflated: &mut Vec<u8>,
) -> io::Result<()> {
    deflater.reset();
    deflated.clear();
    deflater.set_dictionary(&before[before.len().saturating_sub(WINDOW)..])?;
    deflater.compress_vec(block, deflated, FlushCompress::Sync)?;
    assert!(
        deflated.len() < deflated.capacity(),
        "deflate never doubles a block"
    );
    Ok(())
}

impl Write for Gzip<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let full = self.start + self.batch_len;
        let len = bytes.len().min(full - self.text.len());
        self.text.extend_from_slice(&bytes[..len]);
        if self.text.len() == full {
            self.deflate().map(|()| len)
        } else {
            Ok(len)
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl OutputStage for Gzip<'_> {
    fn close(mut self: Box<Self>) -> io::Result<()> {
        self.deflate()?;
        let (mut next, crc) = (self.next.into_inner(), self.crc);
        next.write_all(
            &[
                &EMPTY_LAST_BLOCK[..],
                &crc.sum().to_le_bytes(),
                &crc.amount().to_le_bytes(),
            ]
            .concat(),
        )?;
        next.close()
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;
    use crate::io::Direct;
    use crate::testing::Random;

    #[test]
    fn it_is_one_member_and_reads_back_at_any_number_of_threads() {
        let mut random = Random(1);
        for (len, values) in [(0, 1), (1, 1), (4 * BLOCK, 256), (13 * BLOCK + 5, 3)] {
            let text: Vec<_> = (0..len).map(|_| random.below(values) as u8).collect();
            let [one, three, again] = [1, 3, 3].map(|threads| {
                let mut file = Vec::new();
                let mut gzip = Box::new(Gzip::new(Box::new(Direct(&mut file)), 6, threads));
                text.chunks(100_003)
                    .for_each(|piece| gzip.write_all(piece).unwrap());
                gzip.close().unwrap();
                file
            });
            assert!(three == again, "{len}");
            for file in [one, three] {
                let mut read = Vec::new();
                flate2::read::GzDecoder::new(&file[..])
                    .read_to_end(&mut read)
                    .unwrap();
                assert!(read == text, "{len}");
            }
        }
    }
}
