//! Decodes chunks of any ID format into keys.

use byteorder::{BigEndian, ByteOrder, LittleEndian};

use super::dialect::IdDialect;
use super::domain::{Domain, DomainError};
use crate::batch::NullLine;
use crate::error::{InputErrorKind, Result};
use crate::format::error_sink::ErrorSink;
use crate::key::IntKey;
use crate::sys::{Scratch, vectorized};

pub struct IdReader<K: IntKey> {
    keys: Scratch<K>,
}

impl<K: IntKey> IdReader<K> {
    pub fn new(max_records: usize) -> Result<Self> {
        Ok(Self {
            keys: Scratch::new(max_records)?,
        })
    }

    /// The keys of `values`. Each value comes with its offset in the chunk, for messages.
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
        let bytes = errors.bytes;
        let keys = &mut *self.keys;
        let bias = domain.int.bias();
        keys.clear();
        // A closure can have an attribute only if it is an argument, hence `identity`.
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
                let is_native = big_endian == cfg!(target_endian = "big");
                if bias == 0
                    && is_native
                    && let Ok(in_place) = bytemuck::try_cast_slice(bytes)
                {
                    return Ok(in_place);
                }
                let values = bytes.chunks_exact(size_of::<K>());
                let key = move |bits: u64| K::of(bits.wrapping_add(bias));
                vectorized!(_ => if big_endian {
                    keys.extend(values.map(|value| key(load::<BigEndian>(value))));
                } else {
                    keys.extend(values.map(|value| key(load::<LittleEndian>(value))));
                });
            }
            IdDialect::Raw { int, big_endian } => {
                for (index, value) in bytes.chunks_exact(int.width).enumerate() {
                    let bits = if big_endian {
                        load::<BigEndian>(value)
                    } else {
                        load::<LittleEndian>(value)
                    };
                    let value = i128::from(bits ^ int.bias()) - i128::from(int.bias());
                    accept(value, index * int.width, errors)?;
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
        Err(DomainError::OutOfRange) if errors.is_side => {}
        Err(error) => {
            let problem = domain.explain(value, error);
            return Err(InputErrorKind::Unsupported.at(errors.place_of(at), problem));
        }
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
