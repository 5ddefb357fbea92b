//! A page is a block or an index node. A node has, for each child, a pointer and a *separator*:
//! no key of the child is below the separator, and every earlier key is.

use std::ops::Range;

use crate::key::{first_word, shared_prefix};
use crate::spill::varint;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct PagePointer {
    pub offset: u64,
    pub len: usize,
    pub crc: u32,
}

/// `filter` is empty unless the child is a block.
pub fn push_child(node: &mut Vec<u8>, separator: &[u8], pointer: PagePointer, filter: &[u8]) {
    for number in [
        separator.len() as u64,
        filter.len() as u64,
        pointer.offset,
        pointer.len as u64,
    ] {
        varint::put(number, node);
    }
    for part in [&pointer.crc.to_le_bytes(), separator, filter] {
        node.extend_from_slice(part);
    }
}

struct NodeChild {
    separator: Range<u32>,
    filter_end: u32,
    pointer: PagePointer,
}

/// An index node, or a decompressed block, which has no children.
#[derive(Default)]
pub struct SegmentPage {
    pub bytes: Vec<u8>,
    children: Vec<NodeChild>,
    /// The length of the prefix that all separators but the first have in common.
    prefix_len: usize,
    /// For each separator but the first, the eight bytes after that prefix. A search compares
    /// these.
    search_words: Vec<u64>,
}

impl SegmentPage {
    pub fn block(bytes: Vec<u8>) -> Self {
        Self {
            bytes,
            ..Self::default()
        }
    }

    /// Parses an index node. `None` if it is malformed.
    pub fn node(bytes: Vec<u8>) -> Option<Self> {
        let mut rest = &bytes[..];
        let mut children = Vec::new();
        while children.is_empty() || !rest.is_empty() {
            let [separator, filter, offset, len] = [(); 4].map(|()| varint::take(&mut rest));
            let crc = u32::from_le_bytes(rest.split_off(..4)?.try_into().ok()?);
            let separator_start = bytes.len() - rest.len();
            let separator_end = separator_start + rest.split_off(..separator? as usize)?.len();
            let filter_end = separator_end + rest.split_off(..filter? as usize)?.len();
            children.push(NodeChild {
                separator: separator_start as u32..separator_end as u32,
                filter_end: filter_end as u32,
                pointer: PagePointer {
                    offset: offset?,
                    len: len? as usize,
                    crc,
                },
            });
        }
        let mut node = Self {
            bytes,
            children,
            ..Self::default()
        };
        let separators = || {
            node.children[1..]
                .iter()
                .map(|child| node.separator_of(child))
        };
        let first = separators().next().unwrap_or_default();
        let prefix_len = separators()
            .map(|separator| shared_prefix(first, separator))
            .min()
            .unwrap_or(0);
        node.search_words = separators()
            .map(|separator| first_word(&separator[prefix_len..]))
            .collect();
        node.prefix_len = prefix_len;
        Some(node)
    }

    pub fn memory(&self) -> usize {
        self.bytes.capacity() + self.children.capacity() * (size_of::<NodeChild>() + 8) + 256
    }

    /// `None` past the last child.
    #[inline(always)]
    pub fn separator(&self, child: usize) -> Option<&[u8]> {
        self.children
            .get(child)
            .map(|child| self.separator_of(child))
    }

    #[inline(always)]
    fn separator_of(&self, child: &NodeChild) -> &[u8] {
        &self.bytes[child.separator.start as usize..child.separator.end as usize]
    }

    pub fn pointer(&self, child: usize) -> PagePointer {
        self.children[child].pointer
    }

    pub fn filter(&self, child: usize) -> &[u8] {
        let NodeChild {
            separator,
            filter_end,
            ..
        } = &self.children[child];
        &self.bytes[separator.end as usize..*filter_end as usize]
    }

    /// The only child that could have `key`. The empty key goes to the first child, since the
    /// pending segment of a read-only operation can start with many empty keys.
    #[inline]
    pub fn child_for(&self, key: &[u8]) -> usize {
        let Some(prefix) = self
            .separator(1)
            .filter(|_| !key.is_empty())
            .map(|separator| &separator[..self.prefix_len])
        else {
            return 0;
        };
        let matched = shared_prefix(prefix, key);
        if matched < prefix.len() {
            return if key.get(matched) < prefix.get(matched) {
                0
            } else {
                self.search_words.len()
            };
        }
        let word = first_word(&key[matched..]);
        let below = self.search_words.partition_point(|&other| other < word);
        let tied = self.search_words[below..]
            .iter()
            .take_while(|&&other| other == word)
            .count();
        below
            + self.children[1 + below..][..tied]
                .partition_point(|child| self.separator_of(child) <= key)
    }
}
