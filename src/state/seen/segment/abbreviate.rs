//! Reads a block whose keys may be too long for the cap, without holding such a key whole.
//!
//! Such a key is cut to [`ABBREVIATED_LEN`]. That keeps its place in the order, and it can equal no
//! key that this process may look up. So a long key, stored under a large cap, does not shut out
//! runs with a small one.

use std::io::{self, Read};

use super::block::{BLOCK_LEN, BlockBuilder, BlockCursor};
use super::file::Segment;
use super::page::PagePointer;
use crate::error::{Error, Result};
use crate::spill::varint;
use crate::state::seen::keys::ABBREVIATED_LEN;
use crate::sys::PositionedReader;

/// An upper bound on the bytes of an entry's three lengths, and on those of the values after its
/// key.
const ENTRY_OVERHEAD: u64 = 32;

/// Our own blocks need a window of 512 KiB at most.
const MAX_WINDOW_LOG: u32 = 20;

pub fn read_block(segment: &Segment, pointer: PagePointer) -> Result<Vec<u8>> {
    let file = segment
        .file()
        .expect("only a stored segment has a limit on its keys");
    let range = || {
        PositionedReader {
            file,
            offset: pointer.offset,
        }
        .take(pointer.len as u64)
    };
    let failed = |error| Error::io("read", &segment.name, error);

    let mut checked = flate2::CrcReader::new(range());
    io::copy(&mut checked, &mut io::sink()).map_err(failed)?;
    segment.check_crc(pointer, checked.crc().sum())?;

    let mut decoder = zstd::Decoder::new(range()).map_err(failed)?;
    decoder.window_log_max(MAX_WINDOW_LOG).map_err(failed)?;
    let block = shorten_last_key(decoder, segment.max_key_len as u64 + 1).map_err(failed)?;
    abbreviate_keys(&block, segment.max_key_len).ok_or_else(|| segment.malformed())
}

/// Reads a block, and keeps at most `max_len` of the bytes that its last key does not share with
/// the previous key. A block ends as soon as it is full, so all other entries are within its first
/// [`BLOCK_LEN`] bytes.
fn shorten_last_key(mut stream: impl Read, max_len: u64) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    (&mut stream)
        .take(BLOCK_LEN as u64 + ENTRY_OVERHEAD)
        .read_to_end(&mut start)?;
    let mut cursor = BlockCursor::default();
    while cursor.advance(&start) == Some(true) {}
    let (whole_entries, mut last_entry) = start.split_at(cursor.offset());
    let mut block = whole_entries.to_vec();
    let [Some(shared), Some(suffix), Some(word)] = [(); 3].map(|()| varint::take(&mut last_entry))
    else {
        return Ok(block);
    };
    let len = word >> 1;
    let has_values = word & 1;
    let kept = len.min(max_len);
    for number in [shared, suffix, kept << 1 | has_values] {
        varint::put(number, &mut block);
    }
    let mut rest = last_entry.chain(stream);
    (&mut rest).take(kept).read_to_end(&mut block)?;
    io::copy(&mut (&mut rest).take(len - kept), &mut io::sink())?;
    rest.take(ENTRY_OVERHEAD).read_to_end(&mut block)?;
    Ok(block)
}

/// `None` if the block is malformed.
fn abbreviate_keys(block: &[u8], max_len: usize) -> Option<Vec<u8>> {
    let mut cursor = BlockCursor::default();
    let mut builder = BlockBuilder::new(false);
    while cursor.advance(block)? {
        let key = cursor.key();
        let len = if key.len() > max_len {
            ABBREVIATED_LEN
        } else {
            key.len()
        };
        builder.push(&key[..len], cursor.entry);
    }
    Some(builder.bytes)
}
