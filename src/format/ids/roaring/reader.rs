//! Reads a Roaring bitmap as a stream of raw integers.

use std::io::{self, BufReader, Read};

use byteorder::{ByteOrder, LE, ReadBytesExt};

use super::layout::{
    BITMAP_WORDS, COOKIE_WITH_RUNS, COOKIE_WITHOUT_RUNS, ContainerHeader, MAX_ARRAY_LEN,
    has_offsets,
};
use crate::memory::KIB;

/// The members of the bitmap in `file`, as little-endian integers of 32 or 64 bits.
pub fn members<'a, const IS_64_BIT: bool>(
    file: Box<dyn Read + Send + 'a>,
) -> Box<dyn Read + Send + 'a> {
    Box::new(RoaringReader {
        file: BufReader::with_capacity(64 * KIB, file),
        is_64_bit: IS_64_BIT,
        bitmaps_left: None,
        high: 0,
        containers: Vec::new().into_iter(),
        lows: Vec::new(),
        base: 0,
        lows_read: 0,
    })
}

struct RoaringReader<R> {
    file: R,
    is_64_bit: bool,
    /// A 64-bit bitmap is a list of 32-bit bitmaps. `None` until their number has been read.
    bitmaps_left: Option<u64>,
    /// The high 32 bits of the members of the current 32-bit bitmap.
    high: u64,
    containers: std::vec::IntoIter<ContainerHeader>,
    /// The current container: its members are `base` plus each of these.
    lows: Vec<u16>,
    base: u64,
    lows_read: usize,
}

impl<R: Read> Read for RoaringReader<R> {
    /// `bytes` must have room for a member.
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let width = if self.is_64_bit { 8 } else { 4 };
        let mut len = 0;
        while len + width <= bytes.len() {
            if self.lows_read == self.lows.len()
                && !self.next_container().map_err(explain_early_end)?
            {
                break;
            }
            for (member, &low) in bytes[len..]
                .chunks_exact_mut(width)
                .zip(&self.lows[self.lows_read..])
            {
                let value = self.base | u64::from(low);
                if self.is_64_bit {
                    LE::write_u64(member, value)
                } else {
                    LE::write_u32(member, value as u32)
                }
                self.lows_read += 1;
                len += width;
            }
        }
        Ok(len)
    }
}

impl<R: Read> RoaringReader<R> {
    /// Returns false at the end of the file.
    fn next_container(&mut self) -> io::Result<bool> {
        loop {
            if let Some(container) = self.containers.next() {
                self.base = self.high | u64::from(container.key) << 16;
                self.lows_read = 0;
                self.read_lows(container)?;
                return Ok(true);
            }
            let left = match self.bitmaps_left {
                Some(left) => left,
                None if self.is_64_bit => self.file.read_u64::<LE>()?,
                None => 1,
            };
            self.bitmaps_left = Some(left.saturating_sub(1));
            if left == 0 {
                return if self.file.read(&mut [0])? == 0 {
                    Ok(false)
                } else {
                    Err(damaged("bytes follow its end"))
                };
            }
            if self.is_64_bit {
                self.high = u64::from(self.file.read_u32::<LE>()?) << 32;
            }
            self.containers = self.read_header()?.into_iter();
        }
    }

    fn read_header(&mut self) -> io::Result<Vec<ContainerHeader>> {
        let cookie = self.file.read_u32::<LE>()?;
        let has_runs = cookie & 0xFFFF == COOKIE_WITH_RUNS;
        let count = if has_runs {
            Some((cookie >> 16) as usize + 1)
        } else if cookie == COOKIE_WITHOUT_RUNS {
            Some(self.file.read_u32::<LE>()? as usize)
        } else {
            None
        };
        let Some(count) = count.filter(|&count| count <= 1 << 16) else {
            // An `io::Error` is not a `Message`, so it cannot name the option.
            return Err(damaged(
                "it does not start as one of this width does; try the format roaring or roaring64",
            ));
        };
        let mut run_flags = vec![0; count.div_ceil(8)];
        if has_runs {
            self.file.read_exact(&mut run_flags)?;
        }
        let mut containers = Vec::with_capacity(count);
        for index in 0..count {
            let key = self.file.read_u16::<LE>()?;
            let count_less_one = self.file.read_u16::<LE>()?;
            containers.push(ContainerHeader {
                key,
                count_less_one,
                is_runs: run_flags[index / 8] >> (index % 8) & 1 == 1,
                len: 0,
            });
        }
        if has_offsets(has_runs, count) {
            for _ in 0..count {
                self.file.read_u32::<LE>()?;
            }
        }
        if containers.is_sorted_by(|a, b| a.key < b.key) {
            Ok(containers)
        } else {
            Err(damaged("its containers are out of order"))
        }
    }

    fn read_lows(&mut self, container: ContainerHeader) -> io::Result<()> {
        let count = usize::from(container.count_less_one) + 1;
        self.lows.clear();
        if container.is_runs {
            for _ in 0..self.file.read_u16::<LE>()? {
                let first = self.file.read_u16::<LE>()?;
                let len_less_one = self.file.read_u16::<LE>()?;
                let is_in_order = self.lows.last().is_none_or(|&previous| previous < first);
                match first.checked_add(len_less_one) {
                    Some(last) if is_in_order => self.lows.extend(first..=last),
                    _ => return Err(damaged("its runs overlap")),
                }
            }
        } else if count <= MAX_ARRAY_LEN {
            self.lows.resize(count, 0);
            self.file.read_u16_into::<LE>(&mut self.lows)?;
        } else {
            for index in 0..BITMAP_WORDS {
                let mut word = self.file.read_u64::<LE>()?;
                while word != 0 {
                    self.lows
                        .push((index * 64) as u16 + word.trailing_zeros() as u16);
                    word &= word - 1;
                }
            }
        }
        let is_valid = self.lows.len() == count && self.lows.is_sorted_by(|a, b| a < b);
        if is_valid {
            Ok(())
        } else {
            Err(damaged("a container differs from its description"))
        }
    }
}

fn damaged(how: &str) -> io::Error {
    io::Error::new(
        io::ErrorKind::InvalidData,
        format!("this is no valid Roaring bitmap: {how}"),
    )
}

fn explain_early_end(error: io::Error) -> io::Error {
    if error.kind() == io::ErrorKind::UnexpectedEof {
        damaged("it is cut short")
    } else {
        error
    }
}
