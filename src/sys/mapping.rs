//! Maps a range of a file that other processes may be changing.
//!
//! No reference to that memory leaves this file, and every access is atomic or volatile.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};
use std::sync::atomic::{AtomicU8, AtomicU64};

use memmap2::{Advice, MmapOptions, MmapRaw};

use super::bus_error::Registration;

/// The length of a cache line.
pub const CACHE_LINE: usize = 64;

/// A volatile access to an array takes one instruction for each element, so the elements are wide.
#[cfg(target_arch = "x86_64")]
type WideLine = std::arch::x86_64::__m512i;
#[cfg(target_arch = "aarch64")]
type WideLine = [std::arch::aarch64::uint8x16_t; 4];
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
type WideLine = [u64; 8];

/// The whole mapping may become resident. An offset that is out of range or misaligned panics, as
/// does a write to a read-only mapping. Every write takes `&mut`, so threads that share a mapping
/// only read it.
pub struct Mapping {
    /// Declared first, to be dropped before the memory is unmapped.
    registration: Registration,
    map: MmapRaw,
    is_writable: bool,
}

fn options_for(range: Range<u64>) -> MmapOptions {
    let mut options = MmapOptions::new();
    options.offset(range.start);
    options.len((range.end - range.start) as usize);
    options
}

impl Mapping {
    /// Until [`load`](Self::load), only the pages that are touched are read.
    pub fn new(file: &File, range: Range<u64>, is_writable: bool) -> io::Result<Self> {
        let options = options_for(range);
        let map = if is_writable {
            options.map_raw(file)
        } else {
            options.map_raw_read_only(file)
        }?;
        Ok(Self::register(map, is_writable))
    }

    /// A mapping whose writes stay in this process. Linux discards them if the file is truncated
    /// to before their page, even if it then grows again.
    pub fn private(file: &File, range: Range<u64>) -> io::Result<Self> {
        // SAFETY: a changing file is a danger only to references, and the raw map gives none.
        let map = unsafe { options_for(range).map_copy(file) }?;
        Ok(Self::register(map.into(), true))
    }

    fn register(map: MmapRaw, is_writable: bool) -> Self {
        let _ = map.advise(Advice::Random);
        // SAFETY: `map` outlives the registration, and nothing relies on its bytes staying.
        let registration = unsafe { Registration::new(map.as_ptr(), map.len()) };
        Self {
            registration,
            map,
            is_writable,
        }
    }

    pub fn len(&self) -> usize {
        self.map.len()
    }

    /// Whether an access has met the end of a truncated file, or a failing or full disk. Since
    /// then, reads have given zeros and writes have been lost.
    #[inline(always)]
    pub fn has_faulted(&self) -> bool {
        self.registration.has_faulted()
    }

    /// Reads the whole mapping in sequence, which is faster than a fault for each page.
    pub fn load(&self, will_write: bool) {
        let _ = self.map.advise(Advice::Normal);
        #[cfg(target_os = "linux")]
        {
            let populate = if will_write {
                Advice::PopulateWrite
            } else {
                Advice::PopulateRead
            };
            let _ = self.map.advise(Advice::HugePage);
            let _ = self.map.advise(populate);
        }
        let _ = will_write;
    }

    #[inline(always)]
    pub fn prefetch(&self, offset: usize) {
        super::prefetch(self.map.as_ptr().wrapping_add(offset));
    }

    /// The address of a `T` at `offset`, after checking its range, its alignment and the access.
    #[inline(always)]
    fn at<T>(&self, offset: usize, will_write: bool) -> *mut T {
        let address = self.map.as_mut_ptr().wrapping_add(offset).cast::<T>();
        assert!(offset < self.len() && size_of::<T>() <= self.len() - offset);
        assert!(address.is_aligned() && (self.is_writable || !will_write));
        address
    }

    /// A copy of a cache line. Each byte may be from before or after another process's write.
    #[inline(always)]
    pub fn line(&self, offset: usize) -> [u8; CACHE_LINE] {
        // SAFETY: `at` has checked the range and the alignment, and any bytes are valid for both
        // types.
        unsafe { std::mem::transmute(self.at::<WideLine>(offset, false).read_volatile()) }
    }

    /// Overwrites a cache line, including what another process has written since it was read.
    #[inline(always)]
    pub fn set_line(&mut self, offset: usize, line: [u8; CACHE_LINE]) {
        // SAFETY: `at` has checked the range, the alignment and the access. Any bytes are valid
        // for both types.
        unsafe {
            let line = std::mem::transmute::<[u8; CACHE_LINE], WideLine>(line);
            self.at::<WideLine>(offset, true).write_volatile(line)
        }
    }

    #[inline(always)]
    pub fn word(&self, offset: usize) -> u64 {
        // SAFETY: `at` has checked the range and the alignment; read-only memory allows this load.
        unsafe { AtomicU64::from_ptr(self.at(offset, false)) }.load(Relaxed)
    }

    #[inline(always)]
    pub fn byte(&self, offset: usize) -> u8 {
        // SAFETY: `at` has checked the range; read-only memory allows this load.
        unsafe { AtomicU8::from_ptr(self.at(offset, false)) }.load(Relaxed)
    }

    #[inline(always)]
    fn atomic_word(&mut self, offset: usize) -> &AtomicU64 {
        // SAFETY: `at` has checked the range, the alignment and the access; `self` stays borrowed.
        unsafe { AtomicU64::from_ptr(self.at(offset, true)) }
    }

    #[inline(always)]
    fn atomic_byte(&mut self, offset: usize) -> &AtomicU8 {
        // SAFETY: `at` has checked the range and the access; `self` stays borrowed.
        unsafe { AtomicU8::from_ptr(self.at(offset, true)) }
    }

    #[inline(always)]
    pub fn or_word(&mut self, offset: usize, bits: u64) {
        self.atomic_word(offset).fetch_or(bits, Relaxed);
    }

    /// Does nothing unless the word is `old`.
    pub fn replace_word(&mut self, offset: usize, old: u64, new: u64) {
        let _ = self
            .atomic_word(offset)
            .compare_exchange(old, new, AcqRel, Relaxed);
    }

    pub fn set_word(&mut self, offset: usize, word: u64) {
        self.atomic_word(offset).store(word, Relaxed);
    }

    #[inline(always)]
    pub fn or_byte(&mut self, offset: usize, bits: u8) {
        self.atomic_byte(offset).fetch_or(bits, Relaxed);
    }

    /// Atomically sets the byte to what `update` makes of it, unless that is `None`.
    #[inline(always)]
    pub fn update_byte(&mut self, offset: usize, update: impl FnMut(u8) -> Option<u8>) {
        let _ = self
            .atomic_byte(offset)
            .fetch_update(Relaxed, Relaxed, update);
    }
}
