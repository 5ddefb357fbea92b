//! A range of a file that other processes may be changing, as memory.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicU8, AtomicU64};

use memmap2::{Advice, MmapOptions, MmapRaw};

pub const LINE: usize = 64;

/// All of it may become resident. Cutting the file short under it kills the process.
pub struct Mapping {
    map: MmapRaw,
    is_writable: bool,
}

impl Mapping {
    /// Until [`load`](Self::load), only the pages that are touched are read.
    pub fn new(file: &File, range: Range<u64>, is_writable: bool) -> io::Result<Self> {
        let mut options = MmapOptions::new();
        options.offset(range.start).len((range.end - range.start) as usize);
        let map =
            if is_writable { options.map_raw(file) } else { options.map_raw_read_only(file) }?;
        let _ = map.advise(Advice::Random);
        Ok(Self { map, is_writable })
    }

    pub fn len(&self) -> usize {
        self.map.len()
    }

    /// Reads all of it in sequence, which is faster than page by page as each is touched.
    pub fn load(&self, will_write: bool) {
        let _ = self.map.advise(Advice::Normal);
        #[cfg(target_os = "linux")]
        for advice in [
            Advice::HugePage,
            if will_write { Advice::PopulateWrite } else { Advice::PopulateRead },
        ] {
            let _ = self.map.advise(advice);
        }
        let _ = will_write;
    }

    #[inline(always)]
    pub fn prefetch(&self, offset: usize) {
        super::prefetch(self.map.as_ptr().wrapping_add(offset));
    }

    #[inline(always)]
    fn at<T>(&self, offset: usize, will_write: bool) -> *mut T {
        let address = self.map.as_mut_ptr().wrapping_add(offset).cast::<T>();
        assert!(offset < self.len() && size_of::<T>() <= self.len() - offset);
        assert!(address.is_aligned() && (self.is_writable || !will_write));
        address
    }

    /// A copy of a cache line. Any of its bytes may be from before or after another process's write.
    #[inline(always)]
    pub fn line(&self, offset: usize) -> [u8; LINE] {
        // SAFETY: `at` has checked the range, any bytes are valid, and no thread of this process
        // writes to a mapping that another reads: its owner is behind a lock.
        unsafe { self.at::<[u8; LINE]>(offset, false).read() }
    }

    /// Undoes what another process has written to the line since it was read.
    #[inline(always)]
    pub fn set_line(&mut self, offset: usize, line: [u8; LINE]) {
        // SAFETY: `at` has checked the range and the access, and `self` is borrowed mutably.
        unsafe { self.at::<[u8; LINE]>(offset, true).write(line) }
    }

    /// Unless it `will_write`, the caller may only load it, with relaxed ordering.
    #[inline(always)]
    pub fn word(&self, offset: usize, will_write: bool) -> &AtomicU64 {
        // SAFETY: `at` has checked the range, the alignment and the access.
        unsafe { AtomicU64::from_ptr(self.at(offset, will_write)) }
    }

    /// Like [`word`](Self::word).
    #[inline(always)]
    pub fn byte(&self, offset: usize, will_write: bool) -> &AtomicU8 {
        // SAFETY: `at` has checked the range and the access.
        unsafe { AtomicU8::from_ptr(self.at(offset, will_write)) }
    }
}
