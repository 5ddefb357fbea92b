//! A node of the index: for each child, the least key that it could have, and where it is.

use std::ops::Range;

use crate::spill::varint;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Pointer {
    pub offset: u64,
    pub len: usize,
    pub crc: u32,
}

/// `filter` is empty unless the child is a block.
pub fn push_child(node: &mut Vec<u8>, separator: &[u8], pointer: Pointer, filter: &[u8]) {
    for number in [separator.len() as u64, filter.len() as u64, pointer.offset, pointer.len as u64]
    {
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
}

impl Piece {
    pub fn block(bytes: Vec<u8>) -> Self {
        Self { bytes, children: Vec::new() }
    }

    pub fn node(bytes: Vec<u8>) -> Option<Self> {
        let (mut rest, mut children) = (&bytes[..], Vec::new());
        while children.is_empty() || !rest.is_empty() {
            let [separator, filter, offset, len] = [(); 4].map(|()| varint::take(&mut rest));
            let crc = u32::from_le_bytes(rest.split_off(..4)?.try_into().ok()?);
            let mut ends = [0, separator?, filter?].into_iter().map(|len| {
                rest.split_off(..len as usize).map(|_| (bytes.len() - rest.len()) as u32)
            });
            children.push(Child {
                separator: ends.next()??..ends.next()??,
                filter_end: ends.next()??,
                pointer: Pointer { offset: offset?, len: len? as usize, crc },
            });
        }
        Some(Self { bytes, children })
    }

    pub fn memory(&self) -> usize {
        self.bytes.capacity() + self.children.capacity() * size_of::<Child>() + 256
    }

    /// `None` past the last child.
    #[inline(always)]
    pub fn separator(&self, child: usize) -> Option<&[u8]> {
        self.children.get(child).map(|child| self.separator_of(child))
    }

    #[inline(always)]
    fn separator_of(&self, child: &Child) -> &[u8] {
        &self.bytes[child.separator.start as usize..child.separator.end as usize]
    }

    pub fn pointer(&self, child: usize) -> Pointer {
        self.children[child].pointer
    }

    pub fn filter(&self, child: usize) -> &[u8] {
        let Child { separator, filter_end, .. } = &self.children[child];
        &self.bytes[separator.end as usize..*filter_end as usize]
    }

    /// The only child that could have `key`.
    #[inline]
    pub fn child_for(&self, key: &[u8]) -> usize {
        self.children[1..].partition_point(|child| self.separator_of(child) <= key)
    }
}
