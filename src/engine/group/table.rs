//! A hash table of byte keys and their states, which looks ahead so that its misses overlap.

use rapidhash::v3::{RapidSecrets, rapidhash_v3_nano_inline, rapidhash_v3_seeded};

use super::state::{KeepPolicy, KeyState};
use crate::error::Result;
use crate::sys::{Scratch, prefetch};

/// An entry is its state, its key's length and its key, padded to a multiple of 8. In a table
/// with payloads, 8 more bytes follow.
const HEADER: usize = 24;

/// A key's share of the slots just after they have grown.
const SLOT_COST: usize = 26;

/// The most that an entry costs besides its key.
pub const COST_PER_KEY: usize = HEADER + 7 + SLOT_COST;

/// A slot numbers entries in units of 8 bytes, in 32 bits.
pub const MAX_BYTES: usize = (u32::MAX as usize - 1).saturating_mul(8);

const MIN_SLOTS: usize = 64;

/// How many keys ahead a slot is fetched; its entry is fetched half as far ahead.
const LOOKAHEAD: usize = 32;

/// Seeded at random, so that no input is slow on every run.
#[derive(Clone, Copy)]
pub struct SeededHasher(RapidSecrets);

impl SeededHasher {
    pub fn random() -> Self {
        Self(RapidSecrets::seed(crate::sys::random_id()))
    }

    /// Tables use the high half, and partitions and shards the low half.
    #[inline(always)]
    pub fn hash(&self, key: &[u8]) -> u64 {
        if key.len() <= 256 {
            rapidhash_v3_nano_inline::<true, false>(key, &self.0)
        } else {
            rapidhash_v3_seeded(key, &self.0)
        }
    }
}

/// Which of `count` groups a hash falls in.
#[inline(always)]
pub fn group_of(hash: u64, count: usize) -> usize {
    ((u64::from(hash as u32) * count as u64) >> 32) as usize
}

pub struct KeyTable {
    /// Empty, or the high half of a hash above one more than an entry's number.
    slots: Scratch<u64>,
    entries: Scratch<u8>,
    len: usize,
    /// How long `entries` has been before, which is still resident.
    touched: usize,
    /// Huge pages are used past this many bytes of entries.
    small: usize,
    has_payload: bool,
}

impl KeyTable {
    /// A table with room for `most_bytes` of entries, with huge pages past `small` bytes of them.
    pub fn new(most_bytes: usize, small: usize) -> Result<Self> {
        Ok(Self {
            slots: Scratch::default(),
            entries: Scratch::with_huge_pages(most_bytes + 8, small)?,
            len: 0,
            touched: 0,
            small,
            has_payload: false,
        })
    }

    /// Makes an empty table keep the payloads of its states.
    pub fn with_payloads(self, has_payload: bool) -> Self {
        Self {
            has_payload,
            ..self
        }
    }

    /// Raises the limit on entries, if need be, so that all these keys can be new.
    pub fn reserve(
        &mut self,
        max_bytes: usize,
        key_lens: impl Iterator<Item = usize>,
    ) -> Result<()> {
        let spare = self.entries.capacity() - self.entries.len();
        // Adding up the keys is seldom necessary.
        if max_bytes + 8 <= spare {
            return Ok(());
        }
        let needed = key_lens.map(|len| HEADER + len + 7).sum::<usize>() + 8;
        if needed > spare {
            let capacity = self.entries.len() / 4 * 5 + needed + 4;
            self.entries
                .move_to(Scratch::with_huge_pages(capacity, self.small)?);
        }
        Ok(())
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// No less than the memory that the keys take.
    pub fn cost(&self) -> usize {
        self.entries.len() + self.len * SLOT_COST
    }

    /// Whether so many new keys of `key_bytes` in all would leave the table within `limit`.
    pub fn has_room(&mut self, keys: usize, key_bytes: usize, limit: usize) -> bool {
        let slots = slots_for(self.len + keys);
        // While slots grow, the old ones are there too.
        let slot_bytes = if slots > self.slots.capacity() {
            12 * slots
        } else {
            8 * self.slots.capacity()
        };
        let overhead = HEADER + 7 + payload_len(self.has_payload);
        let entry_bytes = self.entries.len() + key_bytes + keys * overhead;
        if slot_bytes + self.touched > limit {
            self.entries.release_spare();
            self.touched = 0;
        }
        slot_bytes + entry_bytes <= limit.min(MAX_BYTES)
    }

    /// Empties the table, ready for about as many keys as it had.
    pub fn clear(&mut self) {
        let slots = slots_for(self.len);
        if self.slots.len() > 4 * slots {
            self.slots = Scratch::default();
        }
        self.slots.fill(0);
        self.touched = self.touched.max(self.entries.len());
        self.entries.clear();
        self.len = 0;
    }

    /// Merges `entry(i)`, whose key has `hashes[i]`, for each `i`. Tells `merged` the key's count
    /// before and its state after.
    #[inline(always)]
    pub fn merge_all<'k>(
        &mut self,
        policy: &KeepPolicy,
        hashes: &[u64],
        entry: impl Fn(usize) -> (&'k [u8], KeyState),
        mut merged: impl FnMut(usize, u64, KeyState),
    ) -> Result<()> {
        if slots_for(self.len + hashes.len()) > self.slots.len() {
            self.grow(slots_for(self.len + hashes.len()))?;
        }
        let has_payload = self.has_payload;
        let usual_len = (self.entries.len() / self.len.max(1)).max(HEADER);
        let (slots, entries) = (&mut self.slots[..], &mut *self.entries);
        let (shift, mask) = (64 - slots.len().ilog2(), slots.len() - 1);
        let home = |hash: u64| ((hash & !0xFFFF_FFFF) >> shift) as usize & mask;
        let offset = |slot: u64| (slot as u32).wrapping_sub(1) as usize * 8;

        // A key that is there is nearly always in one of three slots. Others go at the end.
        let fetch_entry = std::convert::identity(
            #[inline(always)]
            |slots: &[u64], entries: &[u8], hash: u64| {
                let mut likely = entries.len() + 512;
                for step in [2, 1, 0] {
                    let slot = slots[(home(hash) + step) & mask];
                    likely = std::hint::select_unpredictable(
                        (slot ^ hash) >> 32 == 0,
                        offset(slot),
                        likely,
                    );
                }
                prefetch(entries.as_ptr().wrapping_add(likely));
                prefetch(
                    entries
                        .as_ptr()
                        .wrapping_add(likely + (usual_len - 1).min(64)),
                );
                prefetch(
                    entries
                        .as_ptr()
                        .wrapping_add(likely + (usual_len - 1).min(128)),
                );
            },
        );
        hashes
            .iter()
            .take(LOOKAHEAD)
            .for_each(|&hash| prefetch(&slots[home(hash)]));
        hashes
            .iter()
            .take(LOOKAHEAD / 2)
            .for_each(|&hash| fetch_entry(slots, entries, hash));
        for (index, &hash) in hashes.iter().enumerate() {
            if let Some(&far) = hashes.get(index + LOOKAHEAD) {
                prefetch(&slots[home(far)]);
            }
            if let Some(&near) = hashes.get(index + LOOKAHEAD / 2) {
                fetch_entry(slots, entries, near);
            }
            let (key, state) = entry(index);
            let mut at = home(hash);
            loop {
                let slot = slots[at];
                if slot == 0 {
                    slots[at] = (hash & !0xFFFF_FFFF) | (entries.len() as u64 / 8 + 1);
                    push_entry(entries, key, state);
                    if has_payload {
                        entries.extend_from_slice(&state.payload.to_ne_bytes());
                    }
                    self.len += 1;
                    merged(index, 0, state);
                    break;
                }
                if (slot ^ hash) >> 32 == 0 {
                    let (known_key, known) = read(&entries[offset(slot)..], has_payload);
                    if is_same(known_key, key) {
                        let state = policy.merge(known, state);
                        if state != known {
                            entries[offset(slot)..][..HEADER]
                                .copy_from_slice(&header(state, key.len()));
                            if has_payload {
                                entries[offset(slot) + padded_len(key)..][..8]
                                    .copy_from_slice(&state.payload.to_ne_bytes());
                            }
                        }
                        merged(index, known.count, state);
                        break;
                    }
                }
                at = (at + 1) & mask;
            }
        }
        Ok(())
    }

    /// Every key and its state, the oldest first.
    #[inline(always)]
    pub fn iter(&self) -> impl Iterator<Item = (&[u8], KeyState)> {
        let mut rest = &self.entries[..];
        std::iter::from_fn(
            #[inline(always)]
            move || {
                let (key, state) = (!rest.is_empty()).then(|| read(rest, self.has_payload))?;
                rest = &rest[padded_len(key) + payload_len(self.has_payload)..];
                Some((key, state))
            },
        )
    }

    #[cold]
    fn grow(&mut self, count: usize) -> Result<()> {
        let mut slots = Scratch::with_huge_pages(count, 0)?;
        slots.resize(count, 0);
        for &slot in self.slots.iter().filter(|&&slot| slot != 0) {
            let mut at = ((slot & !0xFFFF_FFFF) >> (64 - count.ilog2())) as usize;
            while slots[at] != 0 {
                at = (at + 1) & (count - 1);
            }
            slots[at] = slot;
        }
        self.slots = slots;
        Ok(())
    }
}

fn slots_for(keys: usize) -> usize {
    (keys * 8 / 5).next_power_of_two().max(MIN_SLOTS)
}

#[inline(always)]
fn push_entry(entries: &mut Vec<u8>, key: &[u8], state: KeyState) {
    let end = (entries.len() + HEADER + key.len()).next_multiple_of(8);
    entries.extend_from_slice(&header(state, key.len()));
    match key.len() {
        4 => entries.extend_from_slice(&key[..4]),
        8 => entries.extend_from_slice(&key[..8]),
        _ => entries.extend_from_slice(key),
    }
    entries.extend_from_slice(&[0; 8]);
    entries.truncate(end);
}

/// A call to compare, or to copy, would take longer than all else that is done with an ID.
#[inline(always)]
fn is_same(a: &[u8], b: &[u8]) -> bool {
    match (a.len(), b.len()) {
        (4, 4) => a[..4] == b[..4],
        (8, 8) => a[..8] == b[..8],
        _ => a == b,
    }
}

#[inline(always)]
fn header(state: KeyState, key_len: usize) -> [u8; HEADER] {
    bytemuck::cast([
        state.position,
        state.count,
        u64::from(state.marks) << 32 | key_len as u64,
    ])
}

#[inline(always)]
fn read(entry: &[u8], has_payload: bool) -> (&[u8], KeyState) {
    let [position, count, marks_and_len]: [u64; 3] = bytemuck::pod_read_unaligned(&entry[..HEADER]);
    let key = &entry[HEADER..][..marks_and_len as u32 as usize];
    let payload = if has_payload {
        bytemuck::pod_read_unaligned(&entry[padded_len(key)..][..8])
    } else {
        0
    };
    (
        key,
        KeyState {
            position,
            count,
            payload,
            marks: (marks_and_len >> 32) as u32,
        },
    )
}

/// The length of an entry without its payload.
#[inline(always)]
fn padded_len(key: &[u8]) -> usize {
    (HEADER + key.len()).next_multiple_of(8)
}

#[inline(always)]
fn payload_len(has_payload: bool) -> usize {
    8 * usize::from(has_payload)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::group::Side;

    #[test]
    fn keys_with_one_hash_stay_apart() {
        let policy = KeepPolicy {
            keep_last: true,
            min_count: 1,
            max_count: u64::MAX,
            has_payload: false,
            intersects: 0,
            counts: true,
        };
        let keys: Vec<_> = (0..600).map(|index| (index % 200).to_string()).collect();
        let mut table = KeyTable::new(1 << 16, 0).unwrap();
        let entry = |index: usize| (keys[index].as_bytes(), Side::Main.state(index as u64, 0));
        table
            .merge_all(&policy, &[u64::MAX; 600], entry, |_, _, _| ())
            .unwrap();
        let expected = (400..600).map(|last| {
            (
                keys[last].as_bytes(),
                KeyState {
                    position: last as u64,
                    count: 3,
                    ..KeyState::NONE
                },
            )
        });
        assert!(table.iter().eq(expected));
    }
}
