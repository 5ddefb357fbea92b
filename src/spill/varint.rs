//! Integers in as few bytes as they need: seven bits in each, the lowest first.

/// The integers that start a spilled entry, encoded on the stack.
pub struct VarintHeader {
    bytes: [u8; 40],
    len: usize,
}

impl VarintHeader {
    #[inline(always)]
    pub fn of<const N: usize>(values: [u64; N]) -> Self {
        let mut header = Self {
            bytes: [0; _],
            len: 0,
        };
        if values.iter().fold(0, |all, value| all | value) < 0x80 {
            header.bytes[..N].copy_from_slice(&values.map(|value| value as u8));
            return Self { len: N, ..header };
        }
        for mut value in values {
            while value >= 0x80 {
                header.bytes[header.len] = value as u8 | 0x80;
                header.len += 1;
                value >>= 7;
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
        let mut values = [0; N];
        let mut at = 0;
        for value in &mut values {
            let mut shift = 0;
            while bytes[at] >= 0x80 {
                *value |= u64::from(bytes[at] & 0x7F) << shift;
                at += 1;
                shift += 7;
            }
            *value |= u64::from(bytes[at]) << shift;
            at += 1;
        }
        *bytes = &bytes[at..];
        values
    }
}

/// Appends `value` to `bytes`.
#[inline(always)]
pub fn put(mut value: u64, bytes: &mut Vec<u8>) {
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    bytes.push(value as u8);
}

/// Like [`put`], for an integer of up to 71 bits.
#[inline(always)]
pub fn put_wide(value: u128, bytes: &mut Vec<u8>) {
    match u64::try_from(value) {
        Ok(value) => put(value, bytes),
        Err(_) => {
            bytes.push(value as u8 | 0x80);
            put((value >> 7) as u64, bytes);
        }
    }
}

/// Takes an integer off the front of `bytes`, which may come from a damaged file.
#[inline(always)]
pub fn take(bytes: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    let mut shift = 0;
    loop {
        let byte = *bytes.split_off_first()?;
        value |= u64::from(byte & 0x7F).checked_shl(shift)?;
        if byte < 0x80 {
            return Some(value);
        }
        shift += 7;
    }
}

/// Like [`take`], for an integer of up to 71 bits.
#[inline(always)]
pub fn take_wide(bytes: &mut &[u8]) -> Option<u128> {
    match *bytes.split_off_first()? {
        byte @ ..0x80 => Some(byte.into()),
        byte => Some(u128::from(take(bytes)?) << 7 | u128::from(byte & 0x7F)),
    }
}
