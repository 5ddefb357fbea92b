//! Builds the keys of a chunk's records.
//!
//! 1. [`KeyBuilder::clear`] starts a chunk.
//! 2. The keys are added in one of three ways, the same for the whole chunk:
//!    - [`KeyBuilder::borrow`] for each record, if keys are unchanged ranges of the chunk;
//!    - [`KeyBuilder::field`] or [`KeyBuilder::decoded_field`] for each field, and then
//!      [`KeyBuilder::end_key`], [`KeyBuilder::end_keyless`] or [`KeyBuilder::discard_key`];
//!    - [`KeyBuilder::fixed`] once, for keys of a fixed width.
//! 3. [`KeyBuilder::keys`] returns them.

use std::ops::Range;

use super::encoding::{KEYLESS, SEPARATOR};
use super::fault::KeyFault;
use super::normalise::{KeyRules, MAX_OVERSHOOT};
use crate::batch::ByteColumn;
use crate::error::Result;
use crate::sys::Scratch;

/// The span of a record that is dropped without being compared. No real span ends before it starts.
const ABSENT: [u32; 2] = [1, 0];

pub struct KeyBuilder {
    rules: KeyRules,
    /// The start and end of each key: in `built`, or in the chunk if keys are borrowed.
    spans: Scratch<[u32; 2]>,
    built: Scratch<u8>,
    /// Working space for normalising a field.
    spare: Scratch<u8>,
    /// How long `built` may get for this chunk.
    max_len: usize,
    /// Where the open key starts in `built`.
    key_start: usize,
    /// The number of fields in the open key.
    field_count: usize,
    has_content: bool,
}

impl KeyBuilder {
    pub fn new(rules: KeyRules, max_records: usize) -> Result<Self> {
        Ok(Self {
            rules,
            spans: Scratch::new(max_records)?,
            built: Scratch::default(),
            spare: Scratch::default(),
            max_len: 0,
            key_start: 0,
            field_count: 0,
            has_content: false,
        })
    }

    pub fn rules(&self) -> KeyRules {
        self.rules
    }

    /// Starts on a chunk whose keys may take `max_len` bytes in all.
    pub fn clear(&mut self, max_len: usize) -> Result<()> {
        self.spans.clear();
        self.built.clear();
        let capacity = max_len + MAX_OVERSHOOT;
        if self.built.capacity() < capacity {
            self.built = Scratch::new(capacity)?;
            if self.rules.needs_spare() {
                self.spare = Scratch::new(capacity)?;
            }
        }
        self.max_len = max_len;
        self.start_key();
        Ok(())
    }

    /// Frees the buffers, after a long key has made them grow.
    pub fn release(&mut self) {
        self.built = Scratch::default();
        self.spare = Scratch::default();
    }

    /// Adds a key that is an unchanged range of the chunk.
    #[inline(always)]
    pub fn borrow(&mut self, range: Range<usize>) {
        self.spans.push([range.start as u32, range.end as u32]);
    }

    /// Adds a field to the open key.
    #[inline(always)]
    pub fn field(&mut self, text: &[u8]) -> Result<(), KeyFault> {
        self.decoded_field(
            text.len(),
            #[inline(always)]
            |built| built.extend_from_slice(text),
        )
    }

    /// Adds a field to the open key. `decode` appends the text, of at most `max_field_len` bytes.
    #[inline(always)]
    pub fn decoded_field(
        &mut self,
        max_field_len: usize,
        decode: impl FnOnce(&mut Vec<u8>),
    ) -> Result<(), KeyFault> {
        if self.built.len() + max_field_len >= self.max_len {
            return Err(KeyFault::TooLong);
        }
        if self.field_count > 0 {
            self.built.push(SEPARATOR);
        }
        let start = self.built.len();
        decode(&mut self.built);
        self.rules
            .apply(&mut self.built, start, &mut self.spare, self.max_len)?;
        self.has_content |= self.built.len() > start;
        self.field_count += 1;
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

    /// Whether any field of the open key is not empty.
    pub fn has_content(&self) -> bool {
        self.has_content
    }

    #[inline(always)]
    pub fn end_key(&mut self) {
        self.spans
            .push([self.key_start as u32, self.built.len() as u32]);
        self.start_key();
    }

    /// Ends a key whose fields are all empty. `position` is the record's position, or `None` to
    /// drop the record.
    pub fn end_keyless(&mut self, position: Option<u64>) {
        self.discard_key();
        let Some(position) = position else {
            self.spans.push(ABSENT);
            return;
        };
        self.built.push(KEYLESS);
        self.built.extend_from_slice(&position.to_be_bytes());
        self.end_key();
    }

    #[inline(always)]
    fn start_key(&mut self) {
        self.key_start = self.built.len();
        self.field_count = 0;
        self.has_content = false;
    }

    /// Adds all of a chunk's keys, which have `WIDTH` bytes each and need no normalising.
    pub fn fixed<const WIDTH: usize>(&mut self, keys: impl ExactSizeIterator<Item = [u8; WIDTH]>) {
        let count = keys.len() as u32;
        let width = WIDTH as u32;
        self.spans
            .extend((0..count).map(|index| [index * width, (index + 1) * width]));
        self.built.resize(keys.len() * WIDTH, 0);
        let (slots, _) = self.built.as_chunks_mut();
        for (slot, key) in slots.iter_mut().zip(keys) {
            *slot = key;
        }
    }

    /// The keys so far. Borrowed keys are ranges of `chunk`.
    pub fn keys<'a>(&'a self, chunk: &'a [u8]) -> ByteColumn<'a> {
        let bytes = if self.built.is_empty() {
            chunk
        } else {
            &self.built
        };
        ByteColumn::new(bytes, &self.spans)
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;
    use crate::key::encoding::{fields_of, is_keyless};
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded(1000))]

        #[test]
        fn keys_compare_as_their_fields_do(
            records in prop::array::uniform2(vec(vec(0..5u8, 0..4), 1..4)),
        ) {
            let rules = KeyRules { has_fields: true, ..KeyRules::default() };
            let mut builder = KeyBuilder::new(rules, 2).unwrap();
            builder.clear(100).unwrap();
            for fields in &records {
                for field in fields {
                    builder.field(field).unwrap();
                }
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
