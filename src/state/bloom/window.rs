//! The mapped part of one layer of a filter's file.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::operation::FilterOp;
use crate::sys::Mapping;

pub struct LayerWindow {
    pub map: Mapping,
    /// The window's offset in the layer.
    pub start: u64,
    keys_tested: AtomicUsize,
    keys_changed: AtomicUsize,
}

impl LayerWindow {
    pub fn new(map: Mapping, start: u64) -> Self {
        Self {
            map,
            start,
            keys_tested: AtomicUsize::new(0),
            keys_changed: AtomicUsize::new(0),
        }
    }

    /// Counts the keys of a batch that is about to run. Once there have been so many that a page
    /// fault for each would cost more, loads the whole window.
    #[inline]
    pub fn load_if_worthwhile(&self, op: FilterOp, keys: usize) {
        let will_write = op != FilterOp::Test;
        let pages = self.map.len() >> 12;
        let (count, threshold) = if will_write {
            (&self.keys_changed, pages / 4 + 64)
        } else {
            (&self.keys_tested, pages / 16 + 64)
        };
        // Past the threshold the count is only read, so threads do not contend for it.
        if count.load(Relaxed) >= threshold {
            return;
        }
        let before = count.fetch_add(keys, Relaxed);
        if before < threshold && before + keys >= threshold {
            self.map.load(will_write);
        }
    }
}
