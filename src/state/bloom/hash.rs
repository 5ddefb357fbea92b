//! Keys to hashes: one word for our own filters, and Murmur3's two for Guava's.

use std::net::Ipv4Addr;
use std::str::FromStr;

use crate::error::{Error, Result, quoted, usage};
use crate::key::mix;

/// How keys became bytes for a Guava filter, which its file does not say.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Funnel {
    /// `Funnels.stringFunnel(UTF_8)`, and `byteArrayFunnel()`.
    Utf8,
    /// `Funnels.unencodedCharsFunnel()`.
    Utf16,
    /// `Funnels.integerFunnel()`. Unsigned values and IPv4 addresses are taken as their bits.
    Int,
    /// `Funnels.longFunnel()`. Unsigned values are taken as their bits.
    Long,
}

impl FromStr for Funnel {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let funnels = [
            ("utf8", Self::Utf8),
            ("utf16", Self::Utf16),
            ("int", Self::Int),
            ("long", Self::Long),
        ];
        let known = funnels
            .into_iter()
            .find(|(known, _)| known.eq_ignore_ascii_case(name));
        known.map_or_else(
            || usage("a funnel is utf8, utf16, int or long"),
            |(_, funnel)| Ok(funnel),
        )
    }
}

/// Has a funnel for a Guava filter, and for no other.
#[derive(Clone, Copy)]
pub struct BloomHasher(pub(super) Option<Funnel>);

impl BloomHasher {
    /// In one key's hash.
    pub fn words(self) -> usize {
        if self.0.is_some() { 2 } else { 1 }
    }

    #[inline(always)]
    pub fn push_id(self, id: i128, hashes: &mut Vec<u64>) -> Result<()> {
        match self.0 {
            None => {
                hashes.push(hash_of_id(id));
                Ok(())
            }
            Some(funnel) => funnel.push_id(id, hashes),
        }
    }

    #[inline(always)]
    pub fn push_text(self, text: &[u8], hashes: &mut Vec<u64>) -> Result<()> {
        match self.0 {
            // Reading the few texts that are IDs costs less than printing every ID would.
            None => {
                hashes.push(
                    id_spelt(text).map_or_else(|| rapidhash::v3::rapidhash_v3(text), hash_of_id),
                );
                Ok(())
            }
            Some(funnel) => funnel.push_text(text, hashes),
        }
    }
}

#[inline(always)]
fn hash_of_id(id: i128) -> u64 {
    mix(mix(id as u64).wrapping_add(if id < 0 { 1 } else { 2 }))
}

/// The ID that would be written as exactly `text`.
#[inline(always)]
fn id_spelt(text: &[u8]) -> Option<i128> {
    let (sign, digits) = match text {
        [b'0'] => return Some(0),
        [b'-', digits @ ..] => (-1, digits),
        digits => (1, digits),
    };
    let (b'1'..=b'9', ..=20) = (*digits.first()?, digits.len()) else {
        return None;
    };
    let push_digit = |value: u64, digit: &u8| {
        value
            .checked_mul(10)?
            .checked_add(char::from(*digit).to_digit(10)?.into())
    };
    Some(sign * i128::from(digits.iter().try_fold(0, push_digit)?))
        .filter(|&id| id >= i64::MIN.into())
}

fn push_murmur(bytes: &[u8], hashes: &mut Vec<u64>) -> Result<()> {
    let hash = murmur3::murmur3_x64_128_of_slice(bytes, 0);
    let _: () = hashes.extend([hash as u64, (hash >> 64) as u64]);
    Ok(())
}

fn misfit(key: &[u8], problem: &str) -> Error {
    Error::malformed(format!("the key {}", quoted(key)), problem)
}

impl Funnel {
    fn push_id(self, id: i128, hashes: &mut Vec<u64>) -> Result<()> {
        match self {
            Self::Long => push_murmur(&(id as u64).to_le_bytes(), hashes),
            Self::Int if (i32::MIN.into()..=u32::MAX.into()).contains(&id) => {
                push_murmur(&(id as u32).to_le_bytes(), hashes)
            }
            Self::Int => Err(misfit(
                id.to_string().as_bytes(),
                "it does not fit Java's int; is the funnel long?",
            )),
            Self::Utf8 | Self::Utf16 => {
                self.push_text(itoa::Buffer::new().format(id).as_bytes(), hashes)
            }
        }
    }

    fn push_text(self, key: &[u8], hashes: &mut Vec<u64>) -> Result<()> {
        if self == Self::Utf8 {
            return push_murmur(key, hashes);
        }
        let text = str::from_utf8(key).map_err(|_| {
            misfit(
                key,
                "it is not UTF-8; name the file's encoding with --encoding",
            )
        })?;
        if self == Self::Utf16 {
            // A long key is hashed as it is converted, so that it needs no second buffer.
            let hash = murmur3::murmur3_x64_128(
                &mut Units(text.encode_utf16().flat_map(u16::to_le_bytes)),
                0,
            )
            .map_err(Error::Refused)?;
            return {
                let _: () = hashes.extend([hash as u64, (hash >> 64) as u64]);
                Ok(())
            };
        }
        let number = text
            .trim()
            .parse::<i128>()
            .ok()
            .filter(|id| (i64::MIN.into()..=u64::MAX.into()).contains(id));
        match number.or_else(|| {
            text.parse::<Ipv4Addr>()
                .ok()
                .map(|address| address.to_bits().into())
        }) {
            Some(id) => self.push_id(id, hashes),
            None => Err(misfit(
                key,
                "it is no whole number that this funnel takes; is the funnel utf8?",
            )),
        }
    }
}

struct Units<I>(I);

impl<I: Iterator<Item = u8>> std::io::Read for Units<I> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        Ok(buffer
            .iter_mut()
            .zip(&mut self.0)
            .map(|(place, byte)| *place = byte)
            .count())
    }
}
