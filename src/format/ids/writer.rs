//! Encodes keys in any ID format.

use byteorder::{BigEndian, ByteOrder, LittleEndian};

use super::digits::{DecimalPrinter, MAX_PRINTED, print_dotted, push_count};
use super::domain::Domain;
use super::int::IntType;
use super::{npy, roaring};
use crate::error::Result;
use crate::format::name::Format;
use crate::io::output::{OrderedWriter, Sink, SpoolOptions};
use crate::key::IntKey;
use crate::memory::KIB;
use crate::sys::vectorized;

/// Keys are encoded this many at a time, on the stack.
const GROUP_LEN: usize = 128;

/// Keys that need no encoding are written this many bytes at a time.
const COPY_BYTES: usize = 64 * KIB;

#[derive(Clone, Debug)]
pub struct IdWriter {
    format: Format,
    int: IntType,
    big_endian: bool,
    domain: Domain,
    /// The number that was added to each value to make its key.
    bias: u64,
}

impl IdWriter {
    /// `npy_int` is the element type if `format` is `npy`.
    pub fn new(format: Format, npy_int: IntType, big_endian: bool, domain: &Domain) -> Self {
        let int = match format {
            // Roaring's stage takes 64-bit values for both widths.
            Format::Roaring => IntType::U64,
            _ => format.int_type().unwrap_or(npy_int),
        };
        Self {
            format,
            int,
            big_endian: big_endian && format.is_raw_int(),
            domain: domain.clone(),
            bias: domain.int.bias(),
        }
    }

    pub fn is_text(&self) -> bool {
        self.format.is_text()
    }

    /// Prepares `sink` for this writer's bytes. A text format starts with the input's `title`.
    pub fn begin<'a>(
        &self,
        sink: Sink<'a>,
        title: &[u8],
        spooling: &SpoolOptions,
    ) -> Result<Sink<'a>> {
        match self.format {
            Format::Npy => npy::stage(sink, self.int, &self.domain, spooling),
            Format::Roaring | Format::Roaring64 => {
                roaring::stage(sink, self.format == Format::Roaring64, spooling)
            }
            Format::Decimal | Format::Ipv4 => {
                let mut text = Vec::new();
                for line in title.split(|&byte| byte == b'\n') {
                    let line = line.trim_ascii_end();
                    if !line.is_empty() {
                        text.extend_from_slice(line);
                        text.push(b'\n');
                    }
                }
                sink.write(&text)?;
                Ok(sink)
            }
            _ => Ok(sink),
        }
    }

    /// Appends at most `N` keys to `out`.
    #[inline(always)]
    pub fn append<K: IntKey, const N: usize>(
        &self,
        keys: &[K],
        staging: &mut [[u8; MAX_PRINTED]; N],
        out: &mut Vec<u8>,
    ) {
        let staging = staging.as_flattened_mut();
        let mut printer = DecimalPrinter::default();
        let values = keys.iter().map(|&key| key.into().wrapping_sub(self.bias));
        let len = match (self.format, self.int.width, self.big_endian) {
            (Format::Decimal, ..) if self.domain.is_signed() => print_all(
                values,
                staging,
                #[inline(always)]
                |value, out| printer.print_signed(value, out),
            ),
            (Format::Decimal, ..) => print_all(
                values,
                staging,
                #[inline(always)]
                |value, out| printer.print(value, out),
            ),
            (Format::Ipv4, ..) => print_all(
                values,
                staging,
                #[inline(always)]
                |value, out| print_dotted(value as u32, out),
            ),
            (_, 4, false) => store_all::<LittleEndian, 4>(values, staging),
            (_, 4, true) => store_all::<BigEndian, 4>(values, staging),
            (_, _, false) => store_all::<LittleEndian, 8>(values, staging),
            (_, _, true) => store_all::<BigEndian, 8>(values, staging),
        };
        out.extend_from_slice(&staging[..len]);
    }

    /// Like [`encode`](Self::encode) in a text format, with a count before each key.
    pub fn encode_counted<K: IntKey>(
        &self,
        keys: &[K],
        counts: &[u64],
        out: &mut OrderedWriter,
    ) -> Result<u64> {
        let is_signed = self.domain.is_signed();
        let mut printer = DecimalPrinter::default();
        let mut bytes = 0;
        for (keys, counts) in keys.chunks(GROUP_LEN / 2).zip(counts.chunks(GROUP_LEN / 2)) {
            let out = out.room(GROUP_LEN * MAX_PRINTED)?;
            let before = out.len();
            for (&key, &count) in keys.iter().zip(counts) {
                push_count(count, out);
                let value = key.into().wrapping_sub(self.bias);
                let start = out.len();
                out.extend_from_slice(&[0; MAX_PRINTED]);
                let room = out.last_chunk_mut().expect("it was just added");
                let len = if self.format == Format::Ipv4 {
                    print_dotted(value as u32, room)
                } else if is_signed {
                    printer.print_signed(value, room)
                } else {
                    printer.print(value, room)
                };
                out.truncate(start + len);
            }
            bytes += (out.len() - before) as u64;
        }
        Ok(bytes)
    }

    /// Writes `keys` to `out`, and returns the number of bytes written.
    pub fn encode<K: IntKey>(&self, keys: &[K], out: &mut OrderedWriter) -> Result<u64> {
        let is_native = !self.format.is_text() && self.big_endian == cfg!(target_endian = "big");
        if is_native && self.int.width == size_of::<K>() && self.bias == 0 {
            for bytes in bytemuck::cast_slice(keys).chunks(COPY_BYTES) {
                out.put(bytes)?;
            }
            return Ok(size_of_val(keys) as u64);
        }
        let mut staging = [[0; MAX_PRINTED]; GROUP_LEN];
        let mut bytes = 0;
        for group in keys.chunks(GROUP_LEN) {
            let out = out.room(size_of_val(&staging))?;
            let before = out.len();
            vectorized!(_ => self.append(group, &mut staging, out));
            bytes += (out.len() - before) as u64;
        }
        Ok(bytes)
    }
}

#[inline(always)]
fn print_all(
    values: impl Iterator<Item = u64>,
    out: &mut [u8],
    mut print: impl FnMut(u64, &mut [u8; MAX_PRINTED]) -> usize,
) -> usize {
    let mut len = 0;
    for value in values {
        let room = out[len..]
            .first_chunk_mut()
            .expect("each value has MAX_PRINTED bytes");
        len += print(value, room);
    }
    len
}

#[inline(always)]
fn store_all<Order: ByteOrder, const WIDTH: usize>(
    values: impl ExactSizeIterator<Item = u64>,
    out: &mut [u8],
) -> usize {
    let len = values.len() * WIDTH;
    for (value, bytes) in values.zip(out.as_chunks_mut::<WIDTH>().0) {
        if WIDTH == 4 {
            Order::write_u32(bytes, value as u32)
        } else {
            Order::write_u64(bytes, value)
        }
    }
    len
}
