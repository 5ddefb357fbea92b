//! Hashing keys: to one word for extdedup's own filters, and to Murmur3's two words for Guava's.

use std::io::{self, Read};
use std::net::Ipv4Addr;
use std::str::FromStr;

use crate::error::option_name::ENCODING;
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
        match name.to_ascii_lowercase().as_str() {
            "utf8" => Ok(Self::Utf8),
            "utf16" => Ok(Self::Utf16),
            "int" => Ok(Self::Int),
            "long" => Ok(Self::Long),
            _ => usage("a funnel is utf8, utf16, int or long"),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum BloomHasher {
    /// For blocked and counting filters. It accepts every key.
    Native,
    Guava(Funnel),
}

impl BloomHasher {
    /// The number of words in one key's hash.
    pub fn words(self) -> usize {
        match self {
            Self::Native => 1,
            Self::Guava(_) => 2,
        }
    }

    #[inline(always)]
    pub fn push_id(self, id: i128, hashes: &mut Vec<u64>) -> Result<()> {
        match self {
            Self::Native => hashes.push(native_id_hash(id)),
            Self::Guava(funnel) => hashes.extend(to_words(funnel.hash_id(id)?)),
        }
        Ok(())
    }

    #[inline(always)]
    pub fn push_text(self, text: &[u8], hashes: &mut Vec<u64>) -> Result<()> {
        match self {
            Self::Native => hashes.push(native_text_hash(text)),
            Self::Guava(funnel) => hashes.extend(to_words(funnel.hash_text(text)?)),
        }
        Ok(())
    }
}

#[inline(always)]
fn native_id_hash(id: i128) -> u64 {
    mix(mix(id as u64).wrapping_add(if id < 0 { 1 } else { 2 }))
}

/// An ID and its text must have the same hash. Parsing the few texts that are IDs costs less than
/// printing every ID would.
#[inline(always)]
fn native_text_hash(text: &[u8]) -> u64 {
    match parse_canonical_id(text) {
        Some(id) => native_id_hash(id),
        None => rapidhash::v3::rapidhash_v3(text),
    }
}

/// The ID that would be written as exactly `text`.
#[inline(always)]
fn parse_canonical_id(text: &[u8]) -> Option<i128> {
    let (sign, digits) = match text {
        [b'0'] => return Some(0),
        [b'-', digits @ ..] => (-1, digits),
        digits => (1, digits),
    };
    if !matches!(digits.first(), Some(b'1'..=b'9')) || digits.len() > 20 {
        return None;
    }
    let mut magnitude = 0u64;
    for &digit in digits {
        let digit = char::from(digit).to_digit(10)?;
        magnitude = magnitude.checked_mul(10)?.checked_add(digit.into())?;
    }
    let id = sign * i128::from(magnitude);
    (id >= i64::MIN.into()).then_some(id)
}

fn murmur(bytes: &[u8]) -> u128 {
    murmur3::murmur3_x64_128_of_slice(bytes, 0)
}

#[inline(always)]
fn to_words(hash: u128) -> [u64; 2] {
    [hash as u64, (hash >> 64) as u64]
}

fn bad_key(key: &[u8], problem: &str) -> Error {
    Error::malformed(format!("the key {}", quoted(key)), problem)
}

impl Funnel {
    fn hash_id(self, id: i128) -> Result<u128> {
        match self {
            Self::Long => Ok(murmur(&(id as u64).to_le_bytes())),
            Self::Int if (i32::MIN.into()..=u32::MAX.into()).contains(&id) => {
                Ok(murmur(&(id as u32).to_le_bytes()))
            }
            Self::Int => Err(bad_key(
                id.to_string().as_bytes(),
                "it does not fit Java's int; is the funnel long?",
            )),
            Self::Utf8 | Self::Utf16 => self.hash_text(itoa::Buffer::new().format(id).as_bytes()),
        }
    }

    fn hash_text(self, key: &[u8]) -> Result<u128> {
        if self == Self::Utf8 {
            return Ok(murmur(key));
        }
        let Ok(text) = str::from_utf8(key) else {
            let problem = format!("it is not UTF-8; name the file's encoding with {ENCODING}");
            return Err(bad_key(key, &problem));
        };
        if self == Self::Utf16 {
            // The key is hashed as it is converted, so that a long key needs no second buffer.
            let mut utf16 = ByteIterReader(text.encode_utf16().flat_map(u16::to_le_bytes));
            return murmur3::murmur3_x64_128(&mut utf16, 0).map_err(Error::Refused);
        }
        if let Ok(id) = text.trim().parse::<i128>()
            && (i64::MIN.into()..=u64::MAX.into()).contains(&id)
        {
            return self.hash_id(id);
        }
        if let Ok(address) = text.parse::<Ipv4Addr>() {
            return self.hash_id(address.to_bits().into());
        }
        let problem = "it is no whole number that this funnel takes; is the funnel utf8?";
        Err(bad_key(key, problem))
    }
}

/// Reads from an iterator of bytes.
struct ByteIterReader<I>(I);

impl<I: Iterator<Item = u8>> Read for ByteIterReader<I> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut len = 0;
        for (target, byte) in buffer.iter_mut().zip(&mut self.0) {
            *target = byte;
            len += 1;
        }
        Ok(len)
    }
}
