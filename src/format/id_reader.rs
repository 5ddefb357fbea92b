//! Chunks of any ID format to keys.

use std::ops::RangeInclusive;

use byteorder::{BigEndian, ByteOrder, LittleEndian};

use super::domain::{Domain, Misfit};
use super::error_sink::ErrorSink;
use super::id_text::IdText;
use super::int::IntType;
use crate::batch::NullLine;
use crate::error::Result;
use crate::key::IntKey;
use crate::sys::{Scratch, vectorized};

/// How one input holds IDs.
#[derive(Clone, Debug, PartialEq)]
pub enum IdDialect {
    Raw { int: IntType, big_endian: bool },
    Text { text: IdText, title: Vec<u8> },
}

impl IdDialect {
    pub fn values(&self) -> RangeInclusive<i128> {
        match self {
            Self::Text { text, .. } if !text.dotted => i64::MIN.into()..=u64::MAX.into(),
            _ => self.int_type().values(),
        }
    }

    pub fn int_type(&self) -> IntType {
        match self {
            Self::Raw { int, .. } => *int,
            Self::Text { text, .. } if text.dotted => IntType::U32,
            Self::Text { .. } => IntType::U64,
        }
    }
}

pub struct IdReader<K: IntKey> {
    keys: Scratch<K>,
}

impl<K: IntKey> IdReader<K> {
    pub fn new(max_records: usize) -> Result<Self> {
        Ok(Self {
            keys: Scratch::new(max_records)?,
        })
    }

    /// The keys of `values`, each with its offset, without those that are out of range.
    pub fn collect(
        &mut self,
        domain: &Domain,
        values: impl Iterator<Item = Result<(i128, usize)>>,
        errors: &ErrorSink,
    ) -> Result<&[K]> {
        self.keys.clear();
        for value in values {
            let (value, at) = value?;
            push_key(&mut self.keys, domain, value, at, errors)?;
        }
        Ok(&self.keys)
    }

    /// The keys of a chunk.
    pub fn read<'a, 'c: 'a>(
        &'a mut self,
        domain: &Domain,
        dialect: &IdDialect,
        null_lines: &mut Vec<NullLine>,
        errors: &mut ErrorSink<'c, '_>,
    ) -> Result<&'a [K]> {
        let (bytes, keys) = (errors.bytes, &mut *self.keys);
        let bias = domain.int.bias();
        keys.clear();
        let mut accept = std::convert::identity(
            #[inline(always)]
            |value: i128, at: usize, errors: &ErrorSink| push_key(keys, domain, value, at, errors),
        );
        match *dialect {
            IdDialect::Text { ref text, .. } => {
                vectorized!(simd => text.parse(simd, null_lines, errors, &mut accept))?;
            }
            IdDialect::Raw { int, big_endian }
                if int.width == size_of::<K>() && domain.is_all_of(int) =>
            {
                if let (0, false, Ok(as_they_are)) = (
                    bias,
                    big_endian != cfg!(target_endian = "big"),
                    bytemuck::try_cast_slice(bytes),
                ) {
                    return Ok(as_they_are);
                }
                let values = bytes.chunks_exact(size_of::<K>());
                vectorized!(_ => match big_endian {
                    true => keys.extend(values.map(|value| K::of(load::<BigEndian>(value).wrapping_add(bias)))),
                    false => keys.extend(values.map(|value| K::of(load::<LittleEndian>(value).wrapping_add(bias)))),
                });
            }
            IdDialect::Raw { int, big_endian } => {
                for (index, value) in bytes.chunks_exact(int.width).enumerate() {
                    let bits = if big_endian {
                        load::<BigEndian>(value)
                    } else {
                        load::<LittleEndian>(value)
                    };
                    accept(
                        i128::from(bits ^ int.bias()) - i128::from(int.bias()),
                        index * int.width,
                        errors,
                    )?;
                }
            }
        }
        Ok(&self.keys)
    }
}

/// A side file's value that is out of range can match nothing, so it is left out.
#[inline(always)]
fn push_key<K: IntKey>(
    keys: &mut Vec<K>,
    domain: &Domain,
    value: i128,
    at: usize,
    errors: &ErrorSink,
) -> Result<()> {
    match domain.key(value) {
        Ok(key) => keys.push(key),
        Err(Misfit::OutOfRange) if errors.is_side => {}
        Err(misfit) => return Err(errors.error(at, domain.explain(value, misfit))),
    }
    Ok(())
}

#[inline(always)]
fn load<Order: ByteOrder>(value: &[u8]) -> u64 {
    if value.len() == 4 {
        Order::read_u32(value).into()
    } else {
        Order::read_u64(value)
    }
}
