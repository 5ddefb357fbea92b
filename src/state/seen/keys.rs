//! The stored form of keys: byte strings that a store keeps in byte order.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::net::Ipv4Addr;

use rapidhash::v3::rapidhash_v3;

use crate::key::{KeyScheme, KeyType};

pub const ID_LEN: usize = 16;

/// A longer text has its hash inserted after this many bytes. Any two keys then differ early, which
/// keeps the index small however long a prefix they share.
pub const PLAIN_LEN: usize = 248;
pub const HASH_LEN: usize = 8;

/// A key that is too long for the cap is cut to this length when it is read, and so ends in its
/// hash. No whole key has this length.
pub const ABBREVIATED_LEN: usize = PLAIN_LEN + HASH_LEN;

/// The stored form of an ID. Adding 2^63 makes the IDs from `i64::MIN` to `u64::MAX` unsigned
/// 65-bit numbers, whose big-endian bytes sort as the IDs do.
#[inline(always)]
pub fn id_key(id: i128) -> [u8; ID_LEN] {
    number_key((id + (1 << 63)) as u128)
}

/// The inverse of [`id_key`].
#[inline(always)]
pub fn stored_id(key: &[u8]) -> i128 {
    key_number(key) as i128 - (1 << 63)
}

#[inline(always)]
pub fn number_key(number: u128) -> [u8; ID_LEN] {
    number.to_be_bytes()
}

#[inline(always)]
pub fn key_number(key: &[u8]) -> u128 {
    key.first_chunk()
        .map_or(0, |&bytes| u128::from_be_bytes(bytes))
}

/// Byte order, without a call to `memcmp` for IDs.
#[inline(always)]
pub fn compare(a: &[u8], b: &[u8]) -> Ordering {
    if a.len() == ID_LEN && b.len() == ID_LEN {
        key_number(a).cmp(&key_number(b))
    } else {
        a.cmp(b)
    }
}

/// Appends the stored form of `text` to `key`.
#[inline(always)]
pub fn push_stored(text: &[u8], key: &mut Vec<u8>) {
    let (start, rest) = text.split_at(text.len().min(PLAIN_LEN));
    key.extend_from_slice(start);
    if !rest.is_empty() {
        key.extend_from_slice(&rapidhash_v3(text).to_le_bytes());
        key.extend_from_slice(rest);
    }
}

/// The text that a stored key was made from.
pub fn text_of(key: &[u8], scheme: KeyScheme) -> Cow<'_, [u8]> {
    if scheme.holds_ids() {
        let id = stored_id(key);
        let text = match u32::try_from(id) {
            Ok(address) if scheme.spelling == KeyType::Dotted => {
                Ipv4Addr::from(address).to_string()
            }
            _ => itoa::Buffer::new().format(id).to_owned(),
        };
        return text.into_bytes().into();
    }
    match key.get(PLAIN_LEN + HASH_LEN..) {
        Some(rest) => [&key[..PLAIN_LEN], rest].concat().into(),
        None => key.into(),
    }
}

pub fn push_hex(bytes: &[u8], text: &mut Vec<u8>) {
    let digit = |nibble: u8| b"0123456789abcdef"[usize::from(nibble)];
    text.extend(
        bytes
            .iter()
            .flat_map(|byte| [digit(byte >> 4), digit(byte & 15)]),
    );
}
