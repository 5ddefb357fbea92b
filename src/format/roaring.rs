//! Portable Roaring bitmaps, read and written a container at a time.
//!
//! The `roaring` crate holds a whole bitmap in memory, up to 512 MiB for 32 bits, so it serves
//! only as the tests' judge. The layout is that of RoaringBitmap/RoaringFormatSpec.

use std::io::{self, BufReader, BufWriter, Read, Write};

use byteorder::{ByteOrder, LE, ReadBytesExt, WriteBytesExt};

use crate::error::Result;
use crate::io::OutputStage;
use crate::io::output::{Deferred, Sink, SpoolOptions};
use crate::memory::KIB;

/// What a reader or a writer holds: the list of 65,536 containers, and one container's values.
pub const MEMORY: usize = 1024 * KIB;

const COOKIE_WITHOUT_RUNS: u32 = 12346;
const COOKIE_WITH_RUNS: u32 = 12347;
/// With runs, fewer containers than this have no table of offsets.
const OFFSETS_FROM: usize = 4;
const LARGEST_ARRAY: usize = 4096;
const BITMAP_WORDS: usize = 1024;

#[derive(Clone, Copy)]
struct Container {
    key: u16,
    count_less_one: u16,
    is_runs: bool,
    len: u16,
}

/// The members of the bitmap in `file` as little-endian integers of 4 bytes or, if `WIDE`, 8.
pub fn members<'a, const WIDE: bool>(file: Box<dyn Read + Send + 'a>) -> Box<dyn Read + Send + 'a> {
    let (file, containers) = (
        BufReader::with_capacity(64 * KIB, file),
        Vec::new().into_iter(),
    );
    Box::new(Members {
        file,
        wide: WIDE,
        bitmaps_left: None,
        high: 0,
        containers,
        lows: Vec::new(),
        base: 0,
        sent: 0,
    })
}

struct Members<R> {
    file: R,
    wide: bool,
    bitmaps_left: Option<u64>,
    high: u64,
    containers: std::vec::IntoIter<Container>,
    /// The present container: its members are `base` plus each of these.
    lows: Vec<u16>,
    base: u64,
    sent: usize,
}

impl<R: Read> Read for Members<R> {
    /// `bytes` must have room for a member.
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let (width, mut len) = (if self.wide { 8 } else { 4 }, 0);
        while len + width <= bytes.len() {
            if self.sent == self.lows.len() && !self.next_container().map_err(explain_cut)? {
                break;
            }
            for (member, &low) in bytes[len..]
                .chunks_exact_mut(width)
                .zip(&self.lows[self.sent..])
            {
                let value = self.base | u64::from(low);
                if self.wide {
                    LE::write_u64(member, value)
                } else {
                    LE::write_u32(member, value as u32)
                }
                (self.sent, len) = (self.sent + 1, len + width);
            }
        }
        Ok(len)
    }
}

impl<R: Read> Members<R> {
    fn next_container(&mut self) -> io::Result<bool> {
        loop {
            if let Some(container) = self.containers.next() {
                (self.base, self.sent) = (self.high | u64::from(container.key) << 16, 0);
                return self.read_lows(container).map(|()| true);
            }
            let left = match self.bitmaps_left {
                Some(left) => left,
                None if self.wide => self.file.read_u64::<LE>()?,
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
            self.high = if self.wide {
                u64::from(self.file.read_u32::<LE>()?) << 32
            } else {
                0
            };
            self.containers = self.read_header()?.into_iter();
        }
    }

    fn read_header(&mut self) -> io::Result<Vec<Container>> {
        let cookie = self.file.read_u32::<LE>()?;
        let has_runs = cookie & 0xFFFF == COOKIE_WITH_RUNS;
        let count = match cookie {
            _ if has_runs => (cookie >> 16) as usize + 1,
            COOKIE_WITHOUT_RUNS => self.file.read_u32::<LE>()? as usize,
            _ => usize::MAX,
        };
        if count > 1 << 16 {
            return Err(damaged(
                "it does not start as one of this width does; try --format roaring or roaring64",
            ));
        }
        let mut run_flags = vec![0; count.div_ceil(8)];
        if has_runs {
            self.file.read_exact(&mut run_flags)?;
        }
        let mut containers = Vec::with_capacity(count);
        for index in 0..count {
            let (key, count_less_one) = (self.file.read_u16::<LE>()?, self.file.read_u16::<LE>()?);
            containers.push(Container {
                key,
                count_less_one,
                is_runs: run_flags[index / 8] >> (index % 8) & 1 == 1,
                len: 0,
            });
        }
        if !has_runs || count >= OFFSETS_FROM {
            (0..count).try_for_each(|_| self.file.read_u32::<LE>().map(drop))?;
        }
        if containers.is_sorted_by(|a, b| a.key < b.key) {
            Ok(containers)
        } else {
            Err(damaged("its containers are out of order"))
        }
    }

    fn read_lows(&mut self, container: Container) -> io::Result<()> {
        let count = usize::from(container.count_less_one) + 1;
        self.lows.clear();
        if container.is_runs {
            for _ in 0..self.file.read_u16::<LE>()? {
                let (first, more) = (self.file.read_u16::<LE>()?, self.file.read_u16::<LE>()?);
                let last = first
                    .checked_add(more)
                    .filter(|_| self.lows.last().is_none_or(|&before| before < first));
                self.lows
                    .extend(first..=last.ok_or_else(|| damaged("its runs overlap"))?);
            }
        } else if count <= LARGEST_ARRAY {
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
        let is_sound = self.lows.len() == count && self.lows.is_sorted_by(|a, b| a < b);
        if is_sound {
            Ok(())
        } else {
            Err(damaged("a container differs from its description"))
        }
    }
}

fn damaged(how: &str) -> io::Error {
    io::Error::new(
        io::ErrorKind::InvalidData,
        format!("this is no sound Roaring bitmap: {how}"),
    )
}

fn explain_cut(error: io::Error) -> io::Error {
    if error.kind() == io::ErrorKind::UnexpectedEof {
        damaged("it is cut short")
    } else {
        error
    }
}

/// Makes a bitmap of the rising little-endian 64-bit integers written to `sink`, each one whole.
pub fn stage<'a>(sink: Sink<'a>, wide: bool, spooling: &SpoolOptions) -> Result<Sink<'a>> {
    let deferred = || BufWriter::with_capacity(64 * KIB, Deferred::new(spooling));
    let (bodies, bitmaps) = (deferred(), wide.then(deferred));
    sink.through(|next| {
        Ok(Box::new(Builder {
            next,
            bitmaps,
            bitmap_count: 0,
            containers: Vec::new(),
            bodies,
            prefix: 0,
            lows: Vec::new(),
        }))
    })
}

struct Builder<'a> {
    next: Box<dyn OutputStage + 'a>,
    /// The finished 32-bit bitmaps of a 64-bit one, which wait for their count.
    bitmaps: Option<BufWriter<Deferred>>,
    bitmap_count: u64,
    containers: Vec<Container>,
    bodies: BufWriter<Deferred>,
    /// The high 48 bits of the container being filled.
    prefix: u64,
    lows: Vec<u16>,
}

impl Write for Builder<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        for value in bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes) {
            if value >> 16 != self.prefix && !self.lows.is_empty() {
                self.end_container()?;
                if value >> 32 != self.prefix >> 16 {
                    self.end_bitmap()?;
                }
            }
            self.prefix = value >> 16;
            self.lows.push(value as u16);
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Builder<'_> {
    fn end_container(&mut self) -> io::Result<()> {
        let (lows, out) = (&self.lows, &mut self.bodies);
        let mut runs = lows.chunk_by(|&a, &b| a + 1 == b);
        let (run_count, plain_len) = (runs.clone().count(), 2 * lows.len().min(LARGEST_ARRAY));
        let is_runs = 2 + 4 * run_count < plain_len;
        if is_runs {
            out.write_u16::<LE>(run_count as u16)?;
            runs.try_for_each(|run| {
                out.write_u16::<LE>(run[0])
                    .and_then(|()| out.write_u16::<LE>((run.len() - 1) as u16))
            })?;
        } else if lows.len() <= LARGEST_ARRAY {
            lows.iter().try_for_each(|&low| out.write_u16::<LE>(low))?;
        } else {
            let mut bits = [0u8; BITMAP_WORDS * 8];
            lows.iter()
                .for_each(|&low| bits[usize::from(low / 8)] |= 1 << (low % 8));
            out.write_all(&bits)?;
        }
        let (count_less_one, len) = (
            (lows.len() - 1) as u16,
            plain_len.min(2 + 4 * run_count) as u16,
        );
        self.containers.push(Container {
            key: self.prefix as u16,
            count_less_one,
            is_runs,
            len,
        });
        self.lows.clear();
        Ok(())
    }

    fn end_bitmap(&mut self) -> io::Result<()> {
        self.bitmap_count += 1;
        self.bodies.flush()?;
        if let Some(bitmaps) = &mut self.bitmaps {
            bitmaps.write_u32::<LE>((self.prefix >> 16) as u32)?;
            write_header(&self.containers, bitmaps)?;
            self.bodies.get_mut().release(bitmaps)?;
        } else {
            let mut out = BufWriter::with_capacity(64 * KIB, &mut self.next);
            write_header(&self.containers, &mut out)?;
            self.bodies
                .get_mut()
                .release(&mut out)
                .and_then(|()| out.flush())?;
        }
        self.containers.clear();
        Ok(())
    }
}

fn write_header(containers: &[Container], out: &mut impl Write) -> io::Result<()> {
    let (count, has_runs) = (
        containers.len(),
        containers.iter().any(|container| container.is_runs),
    );
    if has_runs {
        out.write_u32::<LE>(COOKIE_WITH_RUNS | (count as u32 - 1) << 16)?;
        for eight in containers.chunks(8) {
            out.write_u8(eight.iter().rev().fold(0, |flags, container| {
                flags << 1 | u8::from(container.is_runs)
            }))?;
        }
    } else {
        out.write_u32::<LE>(COOKIE_WITHOUT_RUNS)?;
        out.write_u32::<LE>(count as u32)?;
    }
    for container in containers {
        out.write_u16::<LE>(container.key)?;
        out.write_u16::<LE>(container.count_less_one)?;
    }
    if !has_runs || count >= OFFSETS_FROM {
        let mut offset = (4 + if has_runs { count.div_ceil(8) } else { 4 } + 8 * count) as u32;
        for container in containers {
            out.write_u32::<LE>(offset)?;
            offset += u32::from(container.len);
        }
    }
    Ok(())
}

impl OutputStage for Builder<'_> {
    fn close(mut self: Box<Self>) -> io::Result<()> {
        if !self.lows.is_empty() {
            self.end_container()?;
        }
        if !self.containers.is_empty() || self.bitmaps.is_none() {
            self.end_bitmap()?;
        }
        if let Some(bitmaps) = &mut self.bitmaps {
            bitmaps.flush()?;
            self.next.write_u64::<LE>(self.bitmap_count)?;
            bitmaps.get_mut().release(&mut self.next)?;
        }
        self.next.close()
    }
}
