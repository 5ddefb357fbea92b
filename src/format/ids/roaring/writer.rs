//! Writes sorted integers as a Roaring bitmap.

use std::io::{self, BufWriter, Write};

use byteorder::{LE, WriteBytesExt};

use super::layout::{
    BITMAP_WORDS, COOKIE_WITH_RUNS, COOKIE_WITHOUT_RUNS, ContainerHeader, MAX_ARRAY_LEN,
    has_offsets,
};
use crate::error::Result;
use crate::io::OutputStage;
use crate::io::output::{OutputSpool, Sink, SpoolOptions};
use crate::memory::KIB;

/// Makes a bitmap of the little-endian 64-bit integers written to the returned sink. They must be
/// in ascending order, and no write may end within an integer.
pub fn stage<'a>(sink: Sink<'a>, is_64_bit: bool, spooling: &SpoolOptions) -> Result<Sink<'a>> {
    let deferred = || BufWriter::with_capacity(64 * KIB, OutputSpool::new(spooling));
    let bodies = deferred();
    let bitmaps = is_64_bit.then(deferred);
    sink.with_stage(|next| {
        Ok(Box::new(RoaringStage {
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

struct RoaringStage<'a> {
    next: Box<dyn OutputStage + 'a>,
    /// The finished 32-bit bitmaps of a 64-bit bitmap, held back because their number comes first.
    bitmaps: Option<BufWriter<OutputSpool>>,
    bitmap_count: u64,
    containers: Vec<ContainerHeader>,
    /// The finished containers of the current 32-bit bitmap, held back because its header is first.
    bodies: BufWriter<OutputSpool>,
    /// The high 48 bits of the container being filled.
    prefix: u64,
    lows: Vec<u16>,
}

impl Write for RoaringStage<'_> {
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

impl RoaringStage<'_> {
    fn end_container(&mut self) -> io::Result<()> {
        let lows = &self.lows;
        let out = &mut self.bodies;
        let runs = lows.chunk_by(|&a, &b| a + 1 == b);
        let run_count = runs.clone().count();
        let len_as_runs = 2 + 4 * run_count;
        let len_without_runs = 2 * lows.len().min(MAX_ARRAY_LEN);
        let is_runs = len_as_runs < len_without_runs;
        if is_runs {
            out.write_u16::<LE>(run_count as u16)?;
            for run in runs {
                out.write_u16::<LE>(run[0])?;
                out.write_u16::<LE>((run.len() - 1) as u16)?;
            }
        } else if lows.len() <= MAX_ARRAY_LEN {
            for &low in lows {
                out.write_u16::<LE>(low)?;
            }
        } else {
            let mut bits = [0u8; BITMAP_WORDS * 8];
            for &low in lows {
                bits[usize::from(low / 8)] |= 1 << (low % 8);
            }
            out.write_all(&bits)?;
        }
        self.containers.push(ContainerHeader {
            key: self.prefix as u16,
            count_less_one: (lows.len() - 1) as u16,
            is_runs,
            len: len_as_runs.min(len_without_runs) as u16,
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
            self.bodies.get_mut().release(&mut out)?;
            out.flush()?;
        }
        self.containers.clear();
        Ok(())
    }
}

fn write_header(containers: &[ContainerHeader], out: &mut impl Write) -> io::Result<()> {
    let count = containers.len();
    let has_runs = containers.iter().any(|container| container.is_runs);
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
    if has_offsets(has_runs, count) {
        let flags_or_count_len = if has_runs { count.div_ceil(8) } else { 4 };
        let mut offset = (4 + flags_or_count_len + 8 * count) as u32;
        for container in containers {
            out.write_u32::<LE>(offset)?;
            offset += u32::from(container.len);
        }
    }
    Ok(())
}

impl OutputStage for RoaringStage<'_> {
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
