//! Chunks of any ID format to keys.

use byteorder::{BigEndian, ByteOrder, LittleEndian};

use super::complaints::Complaints;
use super::id_text::IdText;
use super::int::IntType;
use super::name::Format;
use crate::error::{Error, Result};
use crate::key::{IntKey, id_of};
use crate::sys::{Scratch, vectorized};

/// How one input holds IDs.
#[derive(Clone, Debug, PartialEq)]
pub enum IdDialect {
    Raw { int: IntType, big_endian: bool },
    Text { text: IdText, title: Vec<u8> },
}

impl IdDialect {
    pub fn int_type(&self) -> IntType {
        match self {
            Self::Raw { int, .. } => *int,
            Self::Text { text, .. } if text.dotted => IntType::U32,
            Self::Text { .. } => IntType::U64,
        }
    }
}

/// The values that a job deals in: those that an input may have and the output can hold.
#[derive(Clone, Copy, Debug)]
pub struct Domain {
    /// The narrowest type that has them all. A key is a value plus this type's bias.
    pub int: IntType,
    least: i128,
    most: i128,
    output: Format,
}

impl Domain {
    pub fn new(inputs: &[IntType], output: Format, output_int: IntType) -> Self {
        let least = inputs
            .iter()
            .map(|int| *int.values().start())
            .min()
            .unwrap_or(0)
            .max(*output_int.values().start());
        let most = inputs
            .iter()
            .map(|int| *int.values().end())
            .max()
            .unwrap_or(0)
            .min(*output_int.values().end());
        let domain = Self { int: output_int, least, most, output };
        Self {
            int: IntType::ALL.into_iter().find(|&int| domain.fits(int)).unwrap_or(output_int),
            ..domain
        }
    }

    /// Every value of `int`, in keys that may be wider than it.
    pub fn of(int: IntType) -> Self {
        Self { int, least: *int.values().start(), most: *int.values().end(), output: Format::Lines }
    }

    /// Whether `int` can hold every value.
    pub fn fits(&self, int: IntType) -> bool {
        int.values().contains(&self.least) && int.values().contains(&self.most)
    }

    #[inline(always)]
    pub fn value_of(&self, key: u64) -> i128 {
        i128::from(key) - i128::from(self.int.bias())
    }

    /// Of a key as the engine for byte keys has it.
    #[inline(always)]
    pub fn value_of_bytes(&self, key: &[u8]) -> i128 {
        self.value_of(id_of(key))
    }

    #[inline(always)]
    pub fn key_of<K: IntKey>(&self, value: i128) -> K {
        K::of((value as u64).wrapping_add(self.int.bias()))
    }

    #[inline(always)]
    fn key<K: IntKey>(&self, value: i128) -> Option<K> {
        (self.least..=self.most).contains(&value).then(|| self.key_of(value))
    }

    fn misfit(&self, value: i128, at: usize, complaints: &Complaints) -> Error {
        let wider = if value < 0 { "i64, without -c" } else { "u64" };
        complaints.error(
            at,
            format!(
                "{value} does not fit the output's format, {}; use --output-format {wider}",
                self.output
            ),
        )
    }
}

pub struct IdReader<K: IntKey> {
    keys: Scratch<K>,
}

impl<K: IntKey> IdReader<K> {
    pub fn new(most_records: usize) -> Result<Self> {
        Ok(Self { keys: Scratch::new(most_records)? })
    }

    /// The keys of those `values` that are in `domain`.
    pub fn collect(
        &mut self,
        domain: Domain,
        values: impl Iterator<Item = Result<i128>>,
    ) -> Result<&[K]> {
        self.keys.clear();
        for value in values {
            self.keys.extend(domain.key::<K>(value?));
        }
        Ok(&self.keys)
    }

    /// The keys of a chunk. A value outside the domain is an error, unless `skip_misfits`.
    pub fn read<'a, 'c: 'a>(
        &'a mut self,
        domain: Domain,
        dialect: &IdDialect,
        complaints: &mut Complaints<'c, '_>,
        skip_misfits: bool,
    ) -> Result<&'a [K]> {
        let (bytes, keys) = (complaints.bytes, &mut *self.keys);
        let bias = domain.int.bias();
        keys.clear();
        let mut accept = std::convert::identity(
            #[inline(always)]
            |value: i128, at: usize, complaints: &Complaints| {
                if let Some(key) = domain.key(value) {
                    keys.push(key);
                } else if !skip_misfits {
                    return Err(domain.misfit(value, at, complaints));
                }
                Ok(())
            },
        );
        match *dialect {
            IdDialect::Text { text, .. } => {
                vectorized!(simd => text.parse(simd, complaints, #[inline(always)] |id, at, complaints| accept(id.into(), at, complaints)))?;
            }
            IdDialect::Raw { int, big_endian }
                if int.width == size_of::<K>() && int.values() == (domain.least..=domain.most) =>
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
                        complaints,
                    )?;
                }
            }
        }
        Ok(&self.keys)
    }
}

#[inline(always)]
fn load<Order: ByteOrder>(value: &[u8]) -> u64 {
    if value.len() == 4 { Order::read_u32(value).into() } else { Order::read_u64(value) }
}
