//! A column of byte strings, as ranges of one buffer.

/// One byte string for each record. A span that ends before its start stands for no value.
#[derive(Clone, Copy)]
pub struct ByteColumn<'a> {
    bytes: &'a [u8],
    spans: &'a [[u32; 2]],
}

impl<'a> ByteColumn<'a> {
    pub fn new(bytes: &'a [u8], spans: &'a [[u32; 2]]) -> Self {
        Self { bytes, spans }
    }

    pub fn len(self) -> usize {
        self.spans.len()
    }

    /// No less than the sum of the values' lengths.
    pub fn total_bytes(self) -> usize {
        self.bytes.len()
    }

    #[inline(always)]
    pub fn get(self, index: usize) -> Option<&'a [u8]> {
        let [start, end] = self.spans[index];
        self.bytes.get(start as usize..end as usize)
    }

    #[inline(always)]
    pub fn iter(self) -> impl Iterator<Item = Option<&'a [u8]>> {
        self.spans.iter().map(
            #[inline(always)]
            |&[start, end]| self.bytes.get(start as usize..end as usize),
        )
    }
}
