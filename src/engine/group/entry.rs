//! How a key and its state are encoded in a spill queue.
//!
//! One word holds the position and the key's length, and the key follows. If the key is long, or
//! the state is more than a single occurrence, the length is `EXTENDED` and a header of varints
//! comes before the key.

use super::state::KeyState;
use crate::error::Result;
use crate::spill::VarintHeader;

const LEN_BITS: u32 = 14;
const EXTENDED: usize = (1 << LEN_BITS) - 1;

/// The maximum length of an entry besides its key.
pub const OVERHEAD: usize = 48;

/// Calls `put` with the byte slices that make up an entry.
#[inline(always)]
pub fn write(key: &[u8], state: KeyState, put: impl FnOnce(&[&[u8]]) -> Result<()>) -> Result<()> {
    let word = |len: usize| (state.position << LEN_BITS | len as u64).to_ne_bytes();
    let high_position = state.position >> (64 - LEN_BITS);
    let extras = u64::from(state.flags) << LEN_BITS | high_position;
    if key.len() < EXTENDED && state.count == 1 && extras | state.payload == 0 {
        return put(&[&word(key.len()), key]);
    }
    let header = VarintHeader::of([key.len() as u64, state.count, extras, state.payload]);
    put(&[&word(EXTENDED), header.bytes(), key])
}

/// Decodes the first entry of `bytes`, and advances `bytes` past it.
#[inline(always)]
pub fn take<'a>(bytes: &mut &'a [u8]) -> Option<(&'a [u8], KeyState)> {
    let (word, mut rest) = bytes.split_first_chunk()?;
    let word = u64::from_ne_bytes(*word);
    let [len, count, extras, payload] = match word as usize & EXTENDED {
        EXTENDED => VarintHeader::take(&mut rest),
        len => [len as u64, 1, 0, 0],
    };
    let key;
    (key, *bytes) = rest.split_at(len as usize);
    let position = word >> LEN_BITS | extras << (64 - LEN_BITS);
    Some((
        key,
        KeyState {
            position,
            count,
            payload,
            flags: (extras >> LEN_BITS) as u32,
        },
    ))
}

/// Like [`take`], but returns the key and the whole entry, to be copied without re-encoding.
#[inline(always)]
pub fn take_encoded<'a>(bytes: &mut &'a [u8]) -> Option<(&'a [u8], &'a [u8])> {
    let start = *bytes;
    let (key, _) = take(bytes)?;
    Some((key, &start[..start.len() - bytes.len()]))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded(500))]

        #[test]
        fn any_key_and_state_round_trip(
            words: [u64; 3],
            flags: u32,
            shift in 0..64,
            len in 0..20_000usize,
        ) {
            let [position, count, payload] = words.map(|word| word >> shift);
            let state = KeyState { position, count, payload, flags };
            let key = vec![7; len];
            write(&key, state, |parts| {
                let entry = parts.concat();
                assert!(entry.len() <= len + OVERHEAD);
                assert_eq!(take(&mut &entry[..]), Some((&key[..], state)));
                Ok(())
            })
            .unwrap();
        }
    }
}
