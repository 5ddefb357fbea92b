//! A segment's metadata, as the manifest stores it.

use super::page::PagePointer;

/// One segment's row in the manifest.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct SegmentMeta {
    pub id: u64,
    /// The process that has claimed all the keys, or 0 once they are committed.
    pub owner: u64,
    /// When the claim was committed, which overrides the entries' own timestamps; or 0.
    pub timestamp: u64,
    /// The file's length in bytes.
    pub len: u64,
    pub root: PagePointer,
    /// The number of levels of index nodes, or 0 if there are no entries.
    pub height: u64,
    pub entries: u64,
    /// The number of entries that have a timestamp.
    pub remembered: u64,
    pub key_bytes: u64,
    pub longest_key: u64,
}

impl SegmentMeta {
    pub const WORDS: usize = 12;

    pub fn to_words(self) -> [u64; Self::WORDS] {
        [
            self.id,
            self.owner,
            self.timestamp,
            self.len,
            self.root.offset,
            self.root.len as u64,
            self.root.crc.into(),
            self.height,
            self.entries,
            self.remembered,
            self.key_bytes,
            self.longest_key,
        ]
    }

    pub fn from_words(words: [u64; Self::WORDS]) -> Self {
        let [
            id,
            owner,
            timestamp,
            len,
            offset,
            root_len,
            crc,
            height,
            entries,
            remembered,
            key_bytes,
            longest_key,
        ] = words;
        let root = PagePointer {
            offset,
            len: root_len as usize,
            crc: crc as u32,
        };
        Self {
            id,
            owner,
            timestamp,
            len,
            root,
            height,
            entries,
            remembered,
            key_bytes,
            longest_key,
        }
    }
}
