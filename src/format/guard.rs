//! Checks on a format that was only inferred, so that a wrong guess is never a wrong answer.

use byteorder::{BigEndian, ByteOrder, LittleEndian};

use crate::error::{Error, Result};
use crate::io::compression::Compression;
use crate::io::input::{Head, refuse_container};
use crate::memory::KIB;

/// Guards look at no more, so that they decide alike under every cap.
const EXAMINED: usize = 16 * KIB;

fn examined<'a>(head: &Head<'a>) -> &'a [u8] {
    &head.bytes[..head.bytes.len().min(EXAMINED)]
}

/// For a file about to be read as raw integers because of its name.
pub fn check_not_compressed(head: &Head) -> Result<()> {
    let Some(compression) = Compression::of_magic(head.bytes) else {
        return Ok(());
    };
    let problem = format!(
        "it starts like {compression} data; add .{} to its name, or say --format if it really is integers",
        compression.extension()
    );
    Err(Error::malformed(head.name, problem))
}

/// For the decoded start of any text.
pub fn check_unpacked(head: &Head) -> Result<()> {
    refuse_container(head.bytes, head.name)?;
    let Some(compression) = Compression::of_magic(head.bytes) else {
        return Ok(());
    };
    Err(Error::malformed(
        head.name,
        format!("it is compressed twice; unpack it once, and then it is {compression}"),
    ))
}

/// For a `.bin` about to be read as `u32`.
pub fn check_bin(head: &Head, big_endian: bool) -> Result<()> {
    let bytes = examined(head);
    let problem = if bytes.len() < KIB {
        return Ok(());
    } else if is_text(bytes) {
        "this looks like text, not 32-bit integers; say --format decimal, lines or, if it really is, u32"
    } else if is_64_bit(bytes, big_endian) {
        "this looks like 64-bit integers, not 32-bit ones; say --format u64, i64 or, if it really is, u32"
    } else {
        return Ok(());
    };
    Err(Error::malformed(head.name, problem))
}

fn is_text(bytes: &[u8]) -> bool {
    let units: Vec<u16> = match bytes.as_chunks().0 {
        [[0xFF, 0xFE], rest @ ..] => rest.iter().copied().map(u16::from_le_bytes).collect(),
        [[0xFE, 0xFF], rest @ ..] => rest.iter().copied().map(u16::from_be_bytes).collect(),
        _ => bytes.iter().copied().map(u16::from).collect(),
    };
    let is_control = |&unit: &u16| unit < 0x20 && !b"\t\n\r".contains(&(unit as u8));
    // A few IDs, repeated, can lack control bytes by chance; they are seldom plain lines too.
    let is_varied = || {
        distinct(
            bytes
                .as_chunks()
                .0
                .iter()
                .copied()
                .map(u32::from_le_bytes)
                .collect(),
        ) > 200
    };
    let has_lines = units.contains(&b'\n'.into())
        && units.iter().filter(|&&unit| unit < 0x80).count() * 10 > units.len() * 9;
    !units.iter().any(is_control) && (has_lines || is_varied())
}

/// Alternate 32-bit IDs are spread alike; the halves of 64-bit ones are not.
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
    let usual = highs[highs.len() / 20]..=highs[highs.len() - 1 - highs.len() / 20];
    let lows_alike = lows.iter().filter(|low| usual.contains(low)).count();
    lows_alike * 3 < lows.len() && (usual == (0..=0) || distinct(lows) >= 16)
}

fn distinct<T: Ord>(mut values: Vec<T>) -> usize {
    values.sort_unstable();
    values.dedup();
    values.len()
}

/// For an input about to be read as `lines` for want of any other sign.
pub fn check_lines(head: &Head) -> Result<()> {
    if examined(head).contains(&0) {
        let problem = "this has NUL bytes, so it is not plain lines; say --format u32, u64 or lines, -z for NUL-ended lines, or --encoding utf-16le";
        return Err(Error::malformed(head.name, problem));
    }
    Ok(())
}

/// For a text format that has no use for NUL bytes.
pub fn check_text(head: &Head) -> Result<()> {
    let bytes = examined(head);
    if bytes.iter().filter(|&&byte| byte == 0).count() * 3 > bytes.len() {
        return Err(Error::malformed(
            head.name,
            "this is full of NUL bytes; if it is UTF-16 without a mark, say --encoding utf-16le or utf-16be",
        ));
    }
    Ok(())
}

/// What ends the lines of a text: a lone CR if it has no LF. `None` if it takes more to tell.
pub fn line_end(head: &Head) -> Option<u8> {
    let bytes = examined(head);
    if bytes.contains(&b'\n') {
        return Some(b'\n');
    }
    let is_telling = head.at_end || bytes.len() == EXAMINED;
    // The last CR of a long line's start may yet have an LF after it.
    let has_cr = bytes[..bytes.len() - usize::from(is_telling && !head.at_end)].contains(&b'\r');
    is_telling.then_some(if has_cr { b'\r' } else { b'\n' })
}

/// For a format that would take lines that end in a lone CR for one long line.
pub fn check_line_ends(head: &Head) -> Result<()> {
    if line_end(head) == Some(b'\r') && examined(head).trim_ascii_end().contains(&b'\r') {
        let problem =
            "its line endings are a lone CR (old Mac style); convert them with `tr '\\r' '\\n'`";
        return Err(Error::malformed(head.name, problem));
    }
    Ok(())
}
