//! Integers in as few bytes as they need, for the headers of entries.

/// Room for the header of any entry.
pub struct Header {
    bytes: [u8; 40],
    len: usize,
}

impl Header {
    #[inline(always)]
    pub fn of<const N: usize>(values: [u64; N]) -> Self {
        let mut header = Self { bytes: [0; _], len: 0 };
        for mut value in values {
            while value >= 0x80 {
                header.bytes[header.len] = value as u8 | 0x80;
                (header.len, value) = (header.len + 1, value >> 7);
            }
            header.bytes[header.len] = value as u8;
            header.len += 1;
        }
        header
    }

    #[inline(always)]
    pub fn bytes(&self) -> &[u8] {
        &self.bytes[..self.len]
    }

    /// Takes a header's values off the front of `bytes`.
    #[inline(always)]
    pub fn take<const N: usize>(bytes: &mut &[u8]) -> [u64; N] {
        let (mut values, mut at) = ([0; N], 0);
        for value in &mut values {
            let mut shift = 0;
            while bytes[at] >= 0x80 {
                *value |= u64::from(bytes[at] & 0x7F) << shift;
                (at, shift) = (at + 1, shift + 7);
            }
            *value |= u64::from(bytes[at]) << shift;
            at += 1;
        }
        *bytes = &bytes[at..];
        values
    }
}
