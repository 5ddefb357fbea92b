//! Encodes several fields as one byte string that sorts as the list of fields would.
//!
//! Byte 1 separates the fields, and bytes 0 to 2 within a field are escaped. That leaves byte 0
//! free to start the key of a keyless record. The record's position follows, so such a key equals
//! no other and sorts first. The engines only compare bytes, and know nothing of this encoding.

use super::fault::KeyFault;

pub const KEYLESS: u8 = 0;
pub const SEPARATOR: u8 = 1;

/// A byte `b` that is at most `ESCAPE` is written as `ESCAPE`, `ESCAPE + b`.
pub const ESCAPE: u8 = 2;

/// Escapes the field `key[start..]` in place. `key` may grow to `max_len` bytes.
#[cold]
pub fn escape(key: &mut Vec<u8>, start: usize, max_len: usize) -> Result<(), KeyFault> {
    let old_end = key.len();
    let mut end = old_end + key[start..].iter().filter(|&&byte| byte <= ESCAPE).count();
    if end > max_len {
        return Err(KeyFault::TooLong);
    }
    key.resize(end, 0);
    for at in (start..old_end).rev() {
        let byte = key[at];
        let escaped = if byte <= ESCAPE {
            &[ESCAPE, ESCAPE + byte][..]
        } else {
            &[byte]
        };
        end -= escaped.len();
        key[end..][..escaped.len()].copy_from_slice(escaped);
    }
    Ok(())
}

/// Whether an encoded key belongs to a keyless record.
pub fn is_keyless(key: &[u8]) -> bool {
    key.first() == Some(&KEYLESS)
}

/// The fields of an encoded key, still escaped.
pub fn split_fields(key: &[u8]) -> impl Iterator<Item = &[u8]> {
    key.split(|&byte| byte == SEPARATOR)
}

/// The fields of an encoded key, each as its unescaped bytes.
pub fn fields_of(key: &[u8]) -> impl Iterator<Item = impl Iterator<Item = u8>> {
    split_fields(key).map(|field| {
        let mut bytes = field.iter().copied();
        std::iter::from_fn(move || match bytes.next()? {
            ESCAPE => Some(bytes.next()? - ESCAPE),
            byte => Some(byte),
        })
    })
}
