//! The keys of a chunk's records: selected by a format, normalised here.
//!
//! A key of fields is one string that sorts as the fields would, one after the other: byte 1
//! separates them, and bytes 0 to 2 within them are escaped. That leaves byte 0 to start the key
//! of a keyless record, followed by its position, so that it equals no other and sorts first.
//! The engines need know nothing of either.

mod given;
mod int;
mod normalise;
mod scheme;
mod url;

use std::ops::Range;

pub use given::{Key, Name};
pub use int::IntKey;
pub use normalise::KeyRules;
pub use scheme::{Flattening, Scheme, Spelling};

use crate::batch::ByteColumn;
use crate::error::Result;
use crate::sys::Scratch;

const KEYLESS: u8 = 0;
const SEPARATOR: u8 = 1;
const ESCAPE: u8 = 2;

/// Stands for the key of a record that is to be dropped unseen.
const ABSENT: [u32; 2] = [1, 0];

/// Why a record has no key.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum KeyFault {
    NotUtf8,
    TooLong,
}

/// Builds the keys of one chunk after another.
pub struct KeyBuilder {
    rules: KeyRules,
    spans: Scratch<[u32; 2]>,
    built: Scratch<u8>,
    spare: Scratch<u8>,
    /// How long `built` may get for this chunk.
    room: usize,
    key_start: usize,
    fields: usize,
    has_content: bool,
}

impl KeyBuilder {
    pub fn new(rules: KeyRules, max_records: usize) -> Result<Self> {
        Ok(Self {
            rules,
            spans: Scratch::new(max_records)?,
            built: Scratch::default(),
            spare: Scratch::default(),
            room: 0,
            key_start: 0,
            fields: 0,
            has_content: false,
        })
    }

    pub fn rules(&self) -> KeyRules {
        self.rules
    }

    /// Starts on a chunk whose keys may take `room` bytes.
    pub fn clear(&mut self, room: usize) -> Result<()> {
        self.spans.clear();
        self.built.clear();
        let capacity = room + normalise::OVERSHOOT;
        if self.built.capacity() < capacity {
            self.built = Scratch::new(capacity)?;
            self.spare = Scratch::new(if self.rules.needs_spare() {
                capacity
            } else {
                0
            })?;
        }
        self.room = room;
        self.start_key();
        Ok(())
    }

    /// Gives back the memory that a long key has taken.
    pub fn release(&mut self) {
        self.built = Scratch::default();
        self.spare = Scratch::default();
    }

    /// Adds a key that is a range of the chunk as it stands. A chunk has these or built ones.
    #[inline(always)]
    pub fn borrow(&mut self, range: Range<usize>) {
        self.spans.push([range.start as u32, range.end as u32]);
    }

    #[inline(always)]
    pub fn field(&mut self, text: &[u8]) -> Result<(), KeyFault> {
        self.decoded_field(
            text.len(),
            #[inline(always)]
            |built| built.extend_from_slice(text),
        )
    }

    /// Adds a field to the key being built. `decode` appends its text, at most `most` bytes.
    #[inline(always)]
    pub fn decoded_field(
        &mut self,
        most: usize,
        decode: impl FnOnce(&mut Vec<u8>),
    ) -> Result<(), KeyFault> {
        if self.built.len() + most >= self.room {
            return Err(KeyFault::TooLong);
        }
        if self.fields > 0 {
            self.built.push(SEPARATOR);
        }
        let start = self.built.len();
        decode(&mut self.built);
        self.rules
            .apply(&mut self.built, start, &mut self.spare, self.room)?;
        self.has_content |= self.built.len() > start;
        self.fields += 1;
        Ok(())
    }

    /// The key being built.
    #[inline(always)]
    pub fn open_key(&self) -> &[u8] {
        &self.built[self.key_start..]
    }

    pub fn discard_key(&mut self) {
        self.built.truncate(self.key_start);
        self.start_key();
    }

    /// Whether any field of the key being built is not empty.
    pub fn has_content(&self) -> bool {
        self.has_content
    }

    #[inline(always)]
    pub fn end_key(&mut self) {
        self.spans
            .push([self.key_start as u32, self.built.len() as u32]);
        self.start_key();
    }

    /// Ends a key whose fields are all empty. `position` is the record's, if it is to be kept.
    pub fn end_keyless(&mut self, position: Option<u64>) {
        self.discard_key();
        let Some(position) = position else {
            return self.spans.push(ABSENT);
        };
        self.built.push(KEYLESS);
        self.built.extend_from_slice(&position.to_be_bytes());
        self.end_key();
    }

    #[inline(always)]
    fn start_key(&mut self) {
        (self.key_start, self.fields, self.has_content) = (self.built.len(), 0, false);
    }

    /// Takes all of a chunk's keys, of `WIDTH` bytes each and in no need of normalising.
    pub fn fixed<const WIDTH: usize>(&mut self, keys: impl ExactSizeIterator<Item = [u8; WIDTH]>) {
        let (count, width) = (keys.len() as u32, WIDTH as u32);
        self.spans
            .extend((0..count).map(|index| [index * width, (index + 1) * width]));
        self.built.resize(keys.len() * WIDTH, 0);
        self.built
            .as_chunks_mut()
            .0
            .iter_mut()
            .zip(keys)
            .for_each(|(room, key)| *room = key);
    }

    /// The keys so far. `chunk` is what the borrowed ones are ranges of.
    pub fn keys<'a>(&'a self, chunk: &'a [u8]) -> ByteColumn<'a> {
        ByteColumn::new(
            if self.built.is_empty() {
                chunk
            } else {
                &self.built
            },
            &self.spans,
        )
    }
}

/// How many bytes two keys start with alike.
#[inline(always)]
pub fn shared_prefix(a: &[u8], b: &[u8]) -> usize {
    let mut shared = 0;
    for (&a, &b) in a.as_chunks().0.iter().zip(b.as_chunks().0) {
        match u64::from_le_bytes(a) ^ u64::from_le_bytes(b) {
            0 => shared += 8,
            differing => return shared + differing.trailing_zeros() as usize / 8,
        }
    }
    shared
        + a[shared..]
            .iter()
            .zip(&b[shared..])
            .take_while(|(a, b)| a == b)
            .count()
}

/// The first eight bytes of `key`, padded with zeros, as a number that sorts as they do.
#[inline(always)]
pub fn first_word(key: &[u8]) -> u64 {
    // Loads that overlap spare a short key a copy, which the load after it would wait for.
    match (key.first_chunk(), key.first_chunk().zip(key.last_chunk())) {
        (Some(&eight), _) => u64::from_be_bytes(eight),
        (_, Some((&first, &last))) => {
            u64::from(u32::from_be_bytes(first)) << 32
                | u64::from(u32::from_be_bytes(last)) << (64 - 8 * key.len())
        }
        _ => key
            .iter()
            .zip([56, 48, 40])
            .fold(0, |word, (&byte, shift)| word | u64::from(byte) << shift),
    }
}

/// An ID as the engine for byte keys has it: big-endian, in 4 bytes or 8.
#[inline(always)]
pub fn id_of(key: &[u8]) -> u64 {
    match *key {
        [a, b, c, d] => u32::from_be_bytes([a, b, c, d]).into(),
        _ => first_word(key),
    }
}

/// Whether a key of fields stands for a keyless record.
pub fn is_keyless(key: &[u8]) -> bool {
    key.first() == Some(&KEYLESS)
}

/// The fields of a key, with their low bytes still escaped.
pub fn split_fields(key: &[u8]) -> impl Iterator<Item = &[u8]> {
    key.split(|&byte| byte == SEPARATOR)
}

/// The fields of a key, each as its bytes.
pub fn fields_of(key: &[u8]) -> impl Iterator<Item = impl Iterator<Item = u8>> {
    split_fields(key).map(|field| {
        let mut bytes = field.iter().copied();
        std::iter::from_fn(move || {
            bytes.next().and_then(|byte| {
                if byte == ESCAPE {
                    Some(bytes.next()? - ESCAPE)
                } else {
                    Some(byte)
                }
            })
        })
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded(1000))]

        #[test]
        fn keys_compare_as_their_fields_do(
            records in prop::array::uniform2(prop::collection::vec(prop::collection::vec(0..5u8, 0..4), 1..4)),
        ) {
            let mut builder = KeyBuilder::new(KeyRules { has_fields: true, ..KeyRules::default() }, 2).unwrap();
            builder.clear(100).unwrap();
            for fields in &records {
                fields.iter().for_each(|field| builder.field(field).unwrap());
                builder.end_key();
            }
            let keys = builder.keys(b"");
            prop_assert_eq!(keys.get(0).cmp(&keys.get(1)), records[0].cmp(&records[1]));
            let key = keys.get(0).unwrap();
            prop_assert!(!is_keyless(key));
            prop_assert_eq!(&fields_of(key).map(Vec::from_iter).collect::<Vec<_>>(), &records[0]);
        }
    }
}
