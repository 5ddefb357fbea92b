//! A key and its state in a pile.
//!
//! One word holds the position and the length. A key that is long, or has more to its state than
//! one occurrence, has the largest length there and a further header.

use super::state::KeyState;
use crate::error::Result;
use crate::spill::VarintHeader;

const LEN_BITS: u32 = 14;
const MORE_FOLLOWS: usize = (1 << LEN_BITS) - 1;

/// The most that an entry adds to its key.
pub const OVERHEAD: usize = 48;

/// Gives `put` the parts of an entry.
#[inline(always)]
pub fn write(key: &[u8], state: KeyState, put: impl FnOnce(&[&[u8]]) -> Result<()>) -> Result<()> {
    let word = |len: usize| (state.position << LEN_BITS | len as u64).to_ne_bytes();
    let more = (key.len() >= MORE_FOLLOWS || state.count != 1 || state.marks != 0)
        .then(|| VarintHeader::of([key.len() as u64, state.count, state.marks.into()]));
    match more {
        None => put(&[&word(key.len()), key]),
        Some(more) => put(&[&word(MORE_FOLLOWS), more.bytes(), key]),
    }
}

/// Takes the first entry off `bytes`.
#[inline(always)]
pub fn take<'a>(bytes: &mut &'a [u8]) -> Option<(&'a [u8], KeyState)> {
    let (word, mut rest) = bytes.split_first_chunk()?;
    let word = u64::from_ne_bytes(*word);
    let [len, count, marks] = match word as usize & MORE_FOLLOWS {
        MORE_FOLLOWS => VarintHeader::take(&mut rest),
        len => [len as u64, 1, 0],
    };
    let key;
    (key, *bytes) = rest.split_at(len as usize);
    Some((
        key,
        KeyState {
            position: word >> LEN_BITS,
            count,
            marks: marks as u32,
        },
    ))
}
