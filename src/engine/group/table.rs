//! A hash table of byte keys and their states, which prefetches so that cache misses overlap.

use rapidhash::v3::{RapidSecrets, rapidhash_v3_nano_inline, rapidhash_v3_seeded};

use super::state::{KeepPolicy, KeyState};
use crate::error::Result;
use crate::sys::{Scratch, prefetch};

/// An entry is its state, its key's length and its key, padded to a multiple of 8. In a table
/// with payloads, 8 more bytes follow.
const HEADER: usize = 24;

/// A key's share of the slots just after they have grown.
const SLOT_COST: usize = 26;

/// The maximum memory that an entry takes besides its key.
pub const COST_PER_KEY: usize = HEADER + 7 + SLOT_COST;

/// A slot has 32 bits for an entry's offset, in units of 8 bytes.
pub const MAX_BYTES: usize = (u32::MAX as usize - 1).saturating_mul(8);

const MIN_SLOTS: usize = 64;

/// How many keys ahead a slot is prefetched. Its entry is prefetched half as far ahead.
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

/// Which of `count` partitions or shards a hash falls in.
#[inline(always)]
pub fn partition_of_hash(hash: u64, count: usize) -> usize {
    ((u64::from(hash as u32) * count as u64) >> 32) as usize
}

/// Uses linear probing. Entries are appended to one buffer, and never removed singly.
pub struct KeyTable {
    /// 0 if empty. Otherwise the high half is that of the hash, and the low half is the entry's
    /// offset divided by 8, plus 1.
    slots: Scratch<u64>,
    entries: Scratch<u8>,
    len: usize,
    /// The greatest length of `entries` before a `clear`. Those pages are still resident.
    high_water_mark: usize,
    /// Huge pages are used past this many bytes of entries.
    huge_pages_from: usize,
    has_payload: bool,
}

impl KeyTable {
    /// A table with room for `max_bytes` of entries.
    pub fn new(max_bytes: usize, huge_pages_from: usize) -> Result<Self> {
        Ok(Self {
            slots: Scratch::default(),
            entries: Scratch::with_huge_pages(max_bytes + 8, huge_pages_from)?,
            len: 0,
            high_water_mark: 0,
            huge_pages_from,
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

    /// Grows the entry buffer, if necessary, to have room for new keys of `key_lens`. `max_bytes`
    /// is an upper bound on the room that they need.
    pub fn reserve(
        &mut self,
        max_bytes: usize,
        key_lens: impl Iterator<Item = usize>,
    ) -> Result<()> {
        let spare = self.entries.capacity() - self.entries.len();
        // The upper bound usually saves adding up the lengths.
        if max_bytes + 8 <= spare {
            return Ok(());
        }
        let needed = key_lens.map(|len| HEADER + len + 7).sum::<usize>() + 8;
        if needed > spare {
            let capacity = self.entries.len() / 4 * 5 + needed + 4;
            self.entries
                .move_to(Scratch::with_huge_pages(capacity, self.huge_pages_from)?);
        }
        Ok(())
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// An upper bound on the memory that the keys take.
    pub fn cost(&self) -> usize {
        self.entries.len() + self.len * SLOT_COST
    }

    /// Whether the table would stay within `limit` bytes after adding `keys` new keys, of
    /// `key_bytes` in all. Releases unused pages if they would count against the limit.
    pub fn has_room(&mut self, keys: usize, key_bytes: usize, limit: usize) -> bool {
        let slots = slots_for(self.len + keys);
        // While the slots are being doubled, the old array is in memory too.
        let slot_bytes = if slots > self.slots.capacity() {
            12 * slots
        } else {
            8 * self.slots.capacity()
        };
        let overhead = HEADER + 7 + payload_len(self.has_payload);
        let entry_bytes = self.entries.len() + key_bytes + keys * overhead;
        if slot_bytes + self.high_water_mark > limit {
            self.entries.release_spare();
            self.high_water_mark = 0;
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
        self.high_water_mark = self.high_water_mark.max(self.entries.len());
        self.entries.clear();
        self.len = 0;
    }

    /// For each `i`, merges `entry(i)`, whose key hashes to `hashes[i]`. Then calls `merged` with
    /// `i`, the key's previous count and its new state.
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
        let mean_len = (self.entries.len() / self.len.max(1)).max(HEADER);
        let slots = &mut self.slots[..];
        let entries = &mut *self.entries;
        let shift = 64 - slots.len().ilog2();
        let mask = slots.len() - 1;
        let home = |hash: u64| ((hash & !0xFFFF_FFFF) >> shift) as usize & mask;
        let offset = |slot: u64| (slot as u32).wrapping_sub(1) as usize * 8;

        // A known key is nearly always in one of three slots, and a new key is appended to the
        // entries. `identity` only provides a place for the closure's attribute.
        let prefetch_entry = std::convert::identity(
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
                        .wrapping_add(likely + (mean_len - 1).min(64)),
                );
                prefetch(
                    entries
                        .as_ptr()
                        .wrapping_add(likely + (mean_len - 1).min(128)),
                );
            },
        );
        for &hash in hashes.iter().take(LOOKAHEAD) {
            prefetch(&slots[home(hash)]);
        }
        for &hash in hashes.iter().take(LOOKAHEAD / 2) {
            prefetch_entry(slots, entries, hash);
        }
        for (index, &hash) in hashes.iter().enumerate() {
            if let Some(&far) = hashes.get(index + LOOKAHEAD) {
                prefetch(&slots[home(far)]);
            }
            if let Some(&near) = hashes.get(index + LOOKAHEAD / 2) {
                prefetch_entry(slots, entries, near);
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
                    let (known_key, known) = read_entry(&entries[offset(slot)..], has_payload);
                    if keys_equal(known_key, key) {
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
                let (key, state) =
                    (!rest.is_empty()).then(|| read_entry(rest, self.has_payload))?;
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

/// IDs get fixed-length cases here and in `push_entry`, because a call to `memcmp` or `memcpy`
/// would take longer than all the other work on an ID.
#[inline(always)]
fn keys_equal(a: &[u8], b: &[u8]) -> bool {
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
        u64::from(state.flags) << 32 | key_len as u64,
    ])
}

#[inline(always)]
fn read_entry(entry: &[u8], has_payload: bool) -> (&[u8], KeyState) {
    let [position, count, flags_and_len]: [u64; 3] = bytemuck::pod_read_unaligned(&entry[..HEADER]);
    let key = &entry[HEADER..][..flags_and_len as u32 as usize];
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
            flags: (flags_and_len >> 32) as u32,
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
    use super::super::state::Side;
    use super::*;

    #[test]
    fn different_keys_with_the_same_hash_are_not_merged() {
        let policy = KeepPolicy {
            keep_last: true,
            min_count: 1,
            max_count: u64::MAX,
            has_payload: false,
            intersects: 0,
            has_counts: true,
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
