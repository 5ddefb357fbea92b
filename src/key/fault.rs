//! Why a key could not be built. The format adds the record's position and makes this an error.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum KeyFault {
    /// Case folding needs UTF-8.
    NotUtf8,
    /// The key does not fit in the buffer for keys.
    TooLong,
}
