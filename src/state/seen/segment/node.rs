//! A node of the index: for each child, the least key that it could have, and where it is.

use std::ops::Range;

use crate::key::{first_word, shared_prefix};
use crate::spill::varint;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Pointer {
    pub offset: u64,
    pub len: usize,
    pub crc: u32,
}

/// `filter` is empty unless the child is a block.
pub fn push_child(node: &mut Vec<u8>, separator: &[u8], pointer: Pointer, filter: &[u8]) {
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

struct Child {
    separator: Range<u32>,
    filter_end: u32,
    pointer: Pointer,
}

/// A node, or an unpacked block, which has no children.
#[derive(Default)]
pub struct Piece {
    pub bytes: Vec<u8>,
    children: Vec<Child>,
    /// How much the separators after the first have in common, and the next bytes of each of those.
    shared: usize,
    heads: Vec<u64>,
}

impl Piece {
    pub fn block(bytes: Vec<u8>) -> Self {
        Self {
            bytes,
            ..Self::default()
        }
    }

    pub fn node(bytes: Vec<u8>) -> Option<Self> {
        let (mut rest, mut children) = (&bytes[..], Vec::new());
        while children.is_empty() || !rest.is_empty() {
            let [separator, filter, offset, len] = [(); 4].map(|()| varint::take(&mut rest));
            let crc = u32::from_le_bytes(rest.split_off(..4)?.try_into().ok()?);
            let mut ends = [0, separator?, filter?].into_iter().map(|len| {
                rest.split_off(..len as usize)
                    .map(|_| (bytes.len() - rest.len()) as u32)
            });
            children.push(Child {
                separator: ends.next()??..ends.next()??,
                filter_end: ends.next()??,
                pointer: Pointer {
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
        let shared = separators()
            .map(|separator| shared_prefix(first, separator))
            .min()
            .unwrap_or(0);
        (node.heads, node.shared) = (
            separators()
                .map(|separator| first_word(&separator[shared..]))
                .collect(),
            shared,
        );
        Some(node)
    }

    pub fn memory(&self) -> usize {
        self.bytes.capacity() + self.children.capacity() * (size_of::<Child>() + 8) + 256
    }

    /// `None` past the last child.
    #[inline(always)]
    pub fn separator(&self, child: usize) -> Option<&[u8]> {
        self.children
            .get(child)
            .map(|child| self.separator_of(child))
    }

    #[inline(always)]
    fn separator_of(&self, child: &Child) -> &[u8] {
        &self.bytes[child.separator.start as usize..child.separator.end as usize]
    }

    pub fn pointer(&self, child: usize) -> Pointer {
        self.children[child].pointer
    }

    pub fn filter(&self, child: usize) -> &[u8] {
        let Child {
            separator,
            filter_end,
            ..
        } = &self.children[child];
        &self.bytes[separator.end as usize..*filter_end as usize]
    }

    /// The only child that could have `key`. A draft of questions can start with many empty keys.
    #[inline]
    pub fn child_for(&self, key: &[u8]) -> usize {
        let Some(prefix) = self
            .separator(1)
            .filter(|_| !key.is_empty())
            .map(|separator| &separator[..self.shared])
        else {
            return 0;
        };
        let matched = shared_prefix(prefix, key);
        if matched < prefix.len() {
            return if key.get(matched) < prefix.get(matched) {
                0
            } else {
                self.heads.len()
            };
        }
        let head = first_word(&key[matched..]);
        let below = self.heads.partition_point(|&other| other < head);
        let tied = self.heads[below..]
            .iter()
            .take_while(|&&other| other == head)
            .count();
        below
            + self.children[1 + below..][..tied]
                .partition_point(|child| self.separator_of(child) <= key)
    }
}
