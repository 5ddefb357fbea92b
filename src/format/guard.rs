//! Checks the start of an input against its format, so that a wrong guess at the format gives an
//! error and not a wrong result.

use byteorder::{BigEndian, ByteOrder, LittleEndian};

use crate::error::option_name::{ENCODING, FORMAT, ZERO_TERMINATED};
use crate::error::{InputErrorKind, Result};
use crate::io::compression::Compression;
use crate::io::input::{InputHead, refuse_container};
use crate::memory::KIB;

/// The checks look at no more than this, so that they decide the same under every memory cap.
const BYTES_EXAMINED: usize = 16 * KIB;

fn examined<'a>(head: &InputHead<'a>) -> &'a [u8] {
    &head.bytes[..head.bytes.len().min(BYTES_EXAMINED)]
}

/// For a file about to be read as raw integers because of its name.
pub fn check_not_compressed(head: &InputHead) -> Result<()> {
    let Some(compression) = Compression::of_magic(head.bytes) else {
        return Ok(());
    };
    let problem = format!(
        "it starts like {compression} data; \
         add .{} to its name, or say {FORMAT} if it really is integers",
        compression.extension()
    );
    Err(InputErrorKind::Ambiguous.at(head.name, problem))
}

/// Refuses text that is still a container or compressed data after decompression.
pub fn check_unpacked(head: &InputHead) -> Result<()> {
    refuse_container(head.bytes, head.name)?;
    let Some(compression) = Compression::of_magic(head.bytes) else {
        return Ok(());
    };
    let problem = format!("it is compressed twice; unpack it once, and then it is {compression}");
    Err(InputErrorKind::Unsupported.at(head.name, problem))
}

/// For a `.bin` file about to be read as `u32`.
pub fn check_bin(head: &InputHead, big_endian: bool) -> Result<()> {
    let bytes = examined(head);
    if bytes.len() < KIB {
        return Ok(());
    }
    let problem = if is_text(bytes) {
        format!(
            "this looks like text, not 32-bit integers; say {}, lines or, if it really is, u32",
            FORMAT.set("decimal")
        )
    } else if is_64_bit(bytes, big_endian) {
        format!(
            "this looks like 64-bit integers, not 32-bit ones; \
             say {}, i64 or, if it really is, u32",
            FORMAT.set("u64")
        )
    } else {
        return Ok(());
    };
    Err(InputErrorKind::Ambiguous.at(head.name, problem))
}

/// Whether `bytes` look like text, either in single bytes or in UTF-16 with a byte-order mark.
fn is_text(bytes: &[u8]) -> bool {
    let units: Vec<u16> = match bytes.as_chunks().0 {
        [[0xFF, 0xFE], rest @ ..] => rest.iter().copied().map(u16::from_le_bytes).collect(),
        [[0xFE, 0xFF], rest @ ..] => rest.iter().copied().map(u16::from_be_bytes).collect(),
        _ => bytes.iter().copied().map(u16::from).collect(),
    };
    let is_control = |&unit: &u16| unit < 0x20 && !b"\t\n\r".contains(&(unit as u8));
    // A few repeated IDs can lack control bytes by chance, so text must also have lines or variety.
    let is_varied = || {
        let words = bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes);
        count_distinct(words.collect()) > 200
    };
    let ascii_units = units.iter().filter(|&&unit| unit < 0x80).count();
    let has_lines = units.contains(&b'\n'.into()) && ascii_units * 10 > units.len() * 9;
    !units.iter().any(is_control) && (has_lines || is_varied())
}

/// In a file of 32-bit IDs, the odd and the even words have the same distribution. The high and the
/// low halves of 64-bit IDs do not.
fn is_64_bit(bytes: &[u8], big_endian: bool) -> bool {
    let read = if big_endian {
        BigEndian::read_u64
    } else {
        LittleEndian::read_u64
    };
    let (mut highs, lows): (Vec<i32>, Vec<i32>) = bytes
        .chunks_exact(8)
        .map(read)
        .map(|value| ((value >> 32) as i32, value as i32))
        .unzip();
    highs.sort_unstable();
    let usual_highs = highs[highs.len() / 20]..=highs[highs.len() - 1 - highs.len() / 20];
    let lows_like_highs = lows.iter().filter(|low| usual_highs.contains(low)).count();
    lows_like_highs * 3 < lows.len() && (usual_highs == (0..=0) || count_distinct(lows) >= 16)
}

fn count_distinct<T: Ord>(mut values: Vec<T>) -> usize {
    values.sort_unstable();
    values.dedup();
    values.len()
}

/// For an input about to be read as `lines` because nothing suggests another format.
pub fn check_lines(head: &InputHead) -> Result<()> {
    if examined(head).contains(&0) {
        let problem = format!(
            "this has NUL bytes, so it is not plain lines; \
             say {}, u64 or lines, {ZERO_TERMINATED} for NUL-ended lines, or {}",
            FORMAT.set("u32"),
            ENCODING.set("utf-16le")
        );
        return Err(InputErrorKind::Ambiguous.at(head.name, problem));
    }
    Ok(())
}

/// For a text format that has no use for NUL bytes.
pub fn check_text(head: &InputHead) -> Result<()> {
    let bytes = examined(head);
    if bytes.iter().filter(|&&byte| byte == 0).count() * 3 > bytes.len() {
        let problem = format!(
            "this is full of NUL bytes; if it is UTF-16 without a mark, say {} or utf-16be",
            ENCODING.set("utf-16le")
        );
        return Err(InputErrorKind::Ambiguous.at(head.name, problem));
    }
    Ok(())
}

/// The byte that ends the lines of a text: CR if the text has a CR and no LF, and otherwise LF.
/// Returns `None` if more of the input is needed.
pub fn line_end(head: &InputHead) -> Option<u8> {
    let bytes = examined(head);
    if bytes.contains(&b'\n') {
        return Some(b'\n');
    }
    let has_seen_enough = head.at_end || bytes.len() == BYTES_EXAMINED;
    // A CR in the last byte examined may have an LF after it.
    let has_cr =
        bytes[..bytes.len() - usize::from(has_seen_enough && !head.at_end)].contains(&b'\r');
    has_seen_enough.then_some(if has_cr { b'\r' } else { b'\n' })
}

/// For a format that would take lines that end in a lone CR for one long line.
pub fn check_line_ends(head: &InputHead) -> Result<()> {
    if line_end(head) == Some(b'\r') && examined(head).trim_ascii_end().contains(&b'\r') {
        let problem =
            "its line endings are a lone CR (old Mac style); convert them with `tr '\\r' '\\n'`";
        return Err(InputErrorKind::Unsupported.at(head.name, problem));
    }
    Ok(())
}
