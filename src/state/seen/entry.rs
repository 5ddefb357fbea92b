//! What a store knows about one key.

/// Only the newest entry for a key counts. The default entry says that the key was forgotten.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct SeenEntry {
    /// When the key was remembered, in milliseconds since 1970, or 0 if it is not remembered.
    pub timestamp: u64,
    /// The digest of the key's content at that time, or 0.
    pub digest: u64,
    /// The ID of the process that has claimed the key, or 0.
    pub owner: u64,
}

/// The result of looking a key up.
#[derive(Clone, Copy, Debug, Default)]
pub struct KeyStatus {
    pub entry: SeenEntry,
    /// A process that is still running has claimed the key.
    pub is_claimed: bool,
}
