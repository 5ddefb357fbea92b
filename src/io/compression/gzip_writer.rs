//! Writes gzip on several threads.
//!
//! Blocks are deflated in parallel, each with the bytes before it as its dictionary. They are
//! joined into one member, since many readers stop at the end of the first member.
//!
//! The threads last as long as the writer. Blocks go to them in rotation, because a deflater's
//! choices depend on its earlier blocks, and the output must be the same on every run.

use std::io::{self, Write};
use std::thread::JoinHandle;

use crossbeam_channel::{Receiver, Sender};
use flate2::{Compress, Compression, Crc, FlushCompress};

use crate::error::Error;
use crate::io::OutputStage;
use crate::memory::KIB;
use crate::sys;

const BLOCK_LEN: usize = 128 * KIB;
/// Deflate adds at most an eighth and a few bytes.
const MAX_DEFLATED_LEN: usize = BLOCK_LEN + BLOCK_LEN / 4;
/// How far back deflate can refer.
const WINDOW_LEN: usize = 32 * KIB;
/// One block to work on and one that waits. The block being filled counts as one of these.
const BLOCKS_PER_THREAD: usize = 2;

const DEFLATER_MEMORY: usize = 384 * KIB;
const STACK_MEMORY: usize = 128 * KIB;
/// A block before and after deflating, and the deflater, whose allowance covers the window too.
pub const SINGLE_THREAD_MEMORY: usize = 2 * BLOCK_LEN + DEFLATER_MEMORY;
pub const MEMORY_PER_THREAD: usize = BLOCKS_PER_THREAD
    * (WINDOW_LEN + BLOCK_LEN + MAX_DEFLATED_LEN)
    + DEFLATER_MEMORY
    + STACK_MEMORY;

/// Deflate, with no name or time, from an unknown system (RFC 1952).
const HEADER: [u8; 10] = [0x1F, 0x8B, 8, 0, 0, 0, 0, 0, 0, 255];
/// A last block with fixed codes and no symbols (RFC 1951).
const EMPTY_LAST_BLOCK: [u8; 2] = [3, 0];

pub struct GzipWriter<'a> {
    output: GzipMember<'a>,
    /// The block that is being filled.
    block: GzipBlock,
    deflaters: Deflaters,
}

enum Deflaters {
    /// The thread that writes also deflates.
    Inline(Compress),
    Threads(DeflaterThreads),
}

impl<'a> GzipWriter<'a> {
    pub fn new(next: Box<dyn OutputStage + 'a>, level: u32, threads: usize) -> io::Result<Self> {
        let deflaters = if threads > 1 {
            let threads = DeflaterThreads::spawn(level, threads);
            Deflaters::Threads(threads.map_err(|error| io::Error::other(Error::Refused(error)))?)
        } else {
            Deflaters::Inline(new_deflater(level))
        };
        let output = GzipMember {
            next,
            has_header: false,
            crc: Crc::new(),
        };
        Ok(Self {
            output,
            block: GzipBlock::new(),
            deflaters,
        })
    }

    /// Deflates the current block, or queues it for that, and starts the next block.
    fn end_block(&mut self) -> io::Result<()> {
        self.output.crc.update(self.block.content());
        match &mut self.deflaters {
            Deflaters::Inline(deflater) => {
                self.block.deflate(deflater)?;
                self.output.write_deflated(&self.block.deflated)?;
                let text = &mut self.block.text;
                text.drain(..text.len().saturating_sub(WINDOW_LEN));
            }
            Deflaters::Threads(threads) => {
                let mut next_block = if threads.has_room() {
                    GzipBlock::new()
                } else {
                    let oldest = threads.receive()?;
                    self.output.write_deflated(&oldest.deflated)?;
                    oldest
                };
                next_block.text.clear();
                next_block.text.extend_from_slice(window(&self.block.text));
                threads.send(std::mem::replace(&mut self.block, next_block))?;
            }
        }
        self.block.dictionary_len = self.block.text.len();
        Ok(())
    }
}

impl Write for GzipWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let room = BLOCK_LEN - self.block.content().len();
        let len = bytes.len().min(room);
        self.block.text.extend_from_slice(&bytes[..len]);
        if len == room {
            self.end_block()?;
        }
        Ok(len)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl OutputStage for GzipWriter<'_> {
    fn close(mut self: Box<Self>) -> io::Result<()> {
        if !self.block.content().is_empty() {
            self.end_block()?;
        }
        if let Deflaters::Threads(threads) = &mut self.deflaters {
            while threads.in_flight() > 0 {
                self.output.write_deflated(&threads.receive()?.deflated)?;
            }
        }
        self.output.close()
    }
}

/// Puts gzip's header and trailer around the deflated blocks.
struct GzipMember<'a> {
    next: Box<dyn OutputStage + 'a>,
    has_header: bool,
    crc: Crc,
}

impl GzipMember<'_> {
    fn write_deflated(&mut self, bytes: &[u8]) -> io::Result<()> {
        if !self.has_header {
            self.has_header = true;
            self.next.write_all(&HEADER)?;
        }
        self.next.write_all(bytes)
    }

    fn close(mut self) -> io::Result<()> {
        let checksum = self.crc.sum().to_le_bytes();
        let len = self.crc.amount().to_le_bytes();
        self.write_deflated(&[&EMPTY_LAST_BLOCK[..], &checksum, &len].concat())?;
        self.next.close()
    }
}

struct GzipBlock {
    /// The dictionary, and then the content.
    text: Vec<u8>,
    dictionary_len: usize,
    deflated: Vec<u8>,
}

impl GzipBlock {
    fn new() -> Self {
        Self {
            text: Vec::with_capacity(WINDOW_LEN + BLOCK_LEN),
            dictionary_len: 0,
            deflated: Vec::with_capacity(MAX_DEFLATED_LEN),
        }
    }

    fn content(&self) -> &[u8] {
        &self.text[self.dictionary_len..]
    }

    fn deflate(&mut self, deflater: &mut Compress) -> io::Result<()> {
        let (dictionary, content) = self.text.split_at(self.dictionary_len);
        self.deflated.clear();
        deflater.reset();
        deflater.set_dictionary(dictionary)?;
        // The flush ends the block at a whole byte, where the next block can follow.
        deflater.compress_vec(content, &mut self.deflated, FlushCompress::Sync)?;
        assert!(
            self.deflated.len() < self.deflated.capacity(),
            "deflate never grows a block by a quarter"
        );
        Ok(())
    }
}

/// The end of `text`, as far back as the next block can refer.
fn window(text: &[u8]) -> &[u8] {
    &text[text.len().saturating_sub(WINDOW_LEN)..]
}

fn new_deflater(level: u32) -> Compress {
    Compress::new(Compression::new(level), false)
}

/// Threads that deflate blocks, and return them in the order in which they were sent.
#[derive(Default)]
struct DeflaterThreads {
    senders: Vec<Sender<GzipBlock>>,
    receivers: Vec<Receiver<io::Result<GzipBlock>>>,
    handles: Vec<JoinHandle<()>>,
    sent: usize,
    received: usize,
}

impl DeflaterThreads {
    fn spawn(level: u32, count: usize) -> io::Result<Self> {
        let mut threads = Self::default();
        for _ in 0..count {
            let (sender, blocks) = crossbeam_channel::bounded::<GzipBlock>(BLOCKS_PER_THREAD);
            let (results, receiver) = crossbeam_channel::bounded(BLOCKS_PER_THREAD);
            let mut deflater = new_deflater(level);
            let builder = sys::thread_builder().name("extdedup-gzip".into());
            threads.handles.push(builder.spawn(move || {
                for mut block in blocks {
                    let result = block.deflate(&mut deflater).and(Ok(block));
                    if results.send(result).is_err() {
                        break;
                    }
                }
            })?);
            threads.senders.push(sender);
            threads.receivers.push(receiver);
        }
        Ok(threads)
    }

    fn in_flight(&self) -> usize {
        self.sent - self.received
    }

    /// Whether memory allows a new block, besides those in flight and the one being filled.
    fn has_room(&self) -> bool {
        self.in_flight() + 1 < BLOCKS_PER_THREAD * self.senders.len()
    }

    fn send(&mut self, block: GzipBlock) -> io::Result<()> {
        let sender = &self.senders[self.sent % self.senders.len()];
        self.sent += 1;
        sender.send(block).map_err(|_| thread_panicked())
    }

    /// Waits for the oldest block in flight.
    fn receive(&mut self) -> io::Result<GzipBlock> {
        let receiver = &self.receivers[self.received % self.receivers.len()];
        self.received += 1;
        receiver.recv().map_err(|_| thread_panicked())?
    }
}

fn thread_panicked() -> io::Error {
    io::Error::other("a gzip thread has panicked")
}

impl Drop for DeflaterThreads {
    /// Waits for the threads to end, so that their memory is free afterwards.
    fn drop(&mut self) {
        self.senders.clear();
        self.receivers.clear();
        for handle in self.handles.drain(..) {
            let _ = handle.join();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;
    use crate::io::FlushingStage;
    use crate::testing::Random;

    fn compress(text: &[u8], threads: usize) -> Vec<u8> {
        let mut file = Vec::new();
        let mut writer = GzipWriter::new(Box::new(FlushingStage(&mut file)), 6, threads).unwrap();
        for piece in text.chunks(100_003) {
            writer.write_all(piece).unwrap();
        }
        Box::new(writer).close().unwrap();
        file
    }

    #[test]
    fn the_output_is_one_repeatable_member_at_any_number_of_threads() {
        let mut random = Random(1);
        for (len, values) in [
            (0, 1),
            (1, 1),
            (4 * BLOCK_LEN, 256),
            (13 * BLOCK_LEN + 5, 3),
        ] {
            let text: Vec<_> = (0..len).map(|_| random.below(values) as u8).collect();
            for threads in [1, 3, 64] {
                let file = compress(&text, threads);
                assert!(file == compress(&text, threads), "{len} {threads}");
                let mut read = Vec::new();
                flate2::read::GzDecoder::new(&file[..])
                    .read_to_end(&mut read)
                    .unwrap();
                assert!(read == text, "{len} {threads}");
            }
        }
    }

    #[test]
    fn a_failed_write_is_reported_and_the_threads_end() {
        let mut too_small = [0; 100];
        let mut writer =
            GzipWriter::new(Box::new(FlushingStage(&mut too_small[..])), 6, 3).unwrap();
        let error = writer.write_all(&vec![0; 20 * BLOCK_LEN]).unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::WriteZero);
    }
}
