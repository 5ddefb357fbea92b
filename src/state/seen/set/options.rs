//! The options of a set.

use std::num::NonZeroUsize;
use std::time::Duration;

use crate::memory::Size;

/// How to open a [`SeenSet`](crate::SeenSet).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SeenOptions {
    /// The memory cap, which does not count a copy of the batch in hand. Most of it is used as a
    /// cache. A key may take up to a 256th. Default: [`Size::default_cap`].
    pub mem: Size,
    /// The maximum number of threads for a large batch. Default: one for each core.
    pub threads: Option<NonZeroUsize>,
    /// Never makes a store, and refuses to change one.
    pub read_only: bool,
    /// Keys remembered longer ago than this count as new. Folders only.
    pub ttl: Option<Duration>,
    /// Regular expressions for the parts of a key's [content](crate::Key::with_content) to ignore.
    pub masks: Vec<String>,
    /// Compare under Unicode case folding. If none of `ignore_case`, `trim` and `url` is set, the
    /// options that a folder has recorded apply.
    pub ignore_case: bool,
    /// Ignore white space around a key.
    pub trim: bool,
    /// Compare keys as URLs.
    pub url: bool,
}

impl Default for SeenOptions {
    fn default() -> Self {
        Self {
            mem: Size::default_cap(),
            threads: None,
            read_only: false,
            ttl: None,
            masks: Vec::new(),
            ignore_case: false,
            trim: false,
            url: false,
        }
    }
}
