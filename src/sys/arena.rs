//! Memory that is lent out in equal pages, from the low end so that small jobs stay small.
//!
//! Taking and returning a page takes no lock. A thread waits only while another thread maps the
//! region that it needs, which happens once for each [`REGION_LEN`] bytes.

use std::io;
use std::ops::{Deref, DerefMut};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

use memmap2::{MmapOptions, MmapRaw};
use rustix::io::Errno;

use super::advice::{HUGE_PAGE, PageAdvice, advise_pages};
use crate::error::{Error, Result};

/// Address space is mapped in steps of this many bytes, since a batch scheduler may limit it.
const REGION_LEN: usize = 64 << 20;

/// Ends the free list.
const NO_PAGE: u32 = u32::MAX;

pub struct Arena {
    page_len: usize,
    pages_per_region: usize,
    max_pages: u32,
    /// Huge pages are used only past this many bytes.
    small_len: usize,
    regions: Box<[OnceLock<Result<ArenaRegion, Errno>>]>,
    /// The top of a stack of returned pages (a Treiber stack), so that the page most likely to be
    /// cached is reused first. The low half is a page number, and the high half is a version.
    free_list: AtomicU64,
    /// The first page that has never been lent.
    first_unused: AtomicU32,
}

struct ArenaRegion {
    map: MmapRaw,
    /// For each page on the free list, the page below it.
    next_free: Box<[AtomicU32]>,
}

/// The value of the free list once `page` is on top.
///
/// The new version fails the exchange of a thread that read the list earlier, even if the same page
/// is on top again. That thread would have to stall for a multiple of 2^32 changes to be misled.
fn with_top(free_list: u64, page: u32) -> u64 {
    (free_list >> 32).wrapping_add(1) << 32 | u64::from(page)
}

impl Arena {
    /// An arena of at most `len` bytes, with huge pages past the first `small_len` bytes.
    pub fn new(len: usize, page_len: usize, small_len: usize) -> Self {
        let max_pages = u32::try_from(len / page_len).unwrap_or(NO_PAGE);
        let pages_per_region = (len.min(REGION_LEN) / page_len).max(1);
        let regions = (max_pages as usize).div_ceil(pages_per_region);
        Self {
            page_len,
            pages_per_region,
            max_pages,
            small_len: small_len.next_multiple_of(HUGE_PAGE),
            regions: (0..regions).map(|_| OnceLock::new()).collect(),
            free_list: AtomicU64::new(NO_PAGE.into()),
            first_unused: AtomicU32::new(0),
        }
    }

    /// A page with whatever its last user left in it, or `None` if all pages are lent.
    pub fn take(&self) -> Result<Option<Page<'_>>> {
        // A page may come back while the last unused page goes, hence the second look.
        let number = self
            .pop_free()
            .or_else(|| self.take_unused())
            .or_else(|| self.pop_free());
        let Some(number) = number else {
            return Ok(None);
        };
        let (region, index) = self
            .locate(number)
            .map_err(|errno| Error::Refused(errno.into()))?;
        // SAFETY: the range lies in the region, which is initialised and lives as long as the
        // arena. This thread alone has won the page's number, which stays off the free list until
        // the page is dropped.
        let bytes = unsafe {
            let start = region.map.as_mut_ptr().add(index * self.page_len);
            std::slice::from_raw_parts_mut(start, self.page_len)
        };
        Ok(Some(Page {
            bytes,
            number,
            arena: self,
        }))
    }

    fn take_unused(&self) -> Option<u32> {
        let advance = |number| (number < self.max_pages).then(|| number + 1);
        self.first_unused
            .fetch_update(Relaxed, Relaxed, advance)
            .ok()
    }

    /// Acquires what [`push_free`](Self::push_free) released: the page's link and its bytes.
    fn pop_free(&self) -> Option<u32> {
        let before = self.free_list.fetch_update(Acquire, Acquire, |list| {
            let top = list as u32;
            (top != NO_PAGE).then(|| with_top(list, self.next_free(top).load(Relaxed)))
        });
        before.ok().map(|list| list as u32)
    }

    fn push_free(&self, number: u32) {
        let next_free = self.next_free(number);
        let _ = self.free_list.fetch_update(Release, Relaxed, |list| {
            next_free.store(list as u32, Relaxed);
            Some(with_top(list, number))
        });
    }

    fn next_free(&self, number: u32) -> &AtomicU32 {
        let (region, index) = self.locate(number).expect("the page has been lent before");
        &region.next_free[index]
    }

    /// A page's region, which is mapped on first use, and the page's index in the region.
    fn locate(&self, number: u32) -> Result<(&ArenaRegion, usize), Errno> {
        let region_index = number as usize / self.pages_per_region;
        let region = self.regions[region_index].get_or_init(|| {
            self.map_region(region_index)
                .map_err(|error| Errno::from_io_error(&error).unwrap_or(Errno::NOMEM))
        });
        let region = region.as_ref().map_err(|&errno| errno)?;
        Ok((region, number as usize % self.pages_per_region))
    }

    #[cold]
    fn map_region(&self, index: usize) -> io::Result<ArenaRegion> {
        let len = self.pages_per_region * self.page_len;
        let map = MmapRaw::from(MmapOptions::new().len(len).no_reserve_swap().map_anon()?);
        let small_len = self.small_len.saturating_sub(index * len).min(len);
        // SAFETY: both ranges lie in the new mapping, and this advice keeps their contents.
        unsafe {
            let start = map.as_mut_ptr();
            advise_pages(start, small_len, PageAdvice::SmallPages);
            advise_pages(start.add(small_len), len - small_len, PageAdvice::HugePages);
        }
        let next_free = (0..self.pages_per_region)
            .map(|_| AtomicU32::new(NO_PAGE))
            .collect();
        Ok(ArenaRegion { map, next_free })
    }
}

/// A piece of an [`Arena`], aligned to a cache line, which goes back when it is dropped.
pub struct Page<'a> {
    bytes: &'a mut [u8],
    number: u32,
    arena: &'a Arena,
}

impl Drop for Page<'_> {
    fn drop(&mut self) {
        // The borrow must end before another thread can take the page.
        self.bytes = &mut [];
        self.arena.push_free(self.number);
    }
}

impl Deref for Page<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.bytes
    }
}

impl DerefMut for Page<'_> {
    fn deref_mut(&mut self) -> &mut [u8] {
        self.bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn take_all(arena: &Arena) -> Vec<Page<'_>> {
        std::iter::from_fn(|| arena.take().unwrap()).collect()
    }

    #[test]
    fn pages_span_regions_and_the_last_returned_is_reused_first() {
        let arena = Arena::new(REGION_LEN / 4 * 9, REGION_LEN / 4, usize::MAX / 2);
        drop(take_all(&arena));
        let numbers: Vec<_> = take_all(&arena).iter().map(|page| page.number).collect();
        assert_eq!(numbers, Vec::from_iter((0..9).rev()));
    }

    #[test]
    fn no_page_is_lent_twice_or_lost_among_64_threads() {
        let arena = &Arena::new(64 * 3 * 64, 64, 0);
        std::thread::scope(|scope| {
            for owner in 0..64 {
                scope.spawn(move || {
                    for _ in 0..5000 {
                        let mut pages = [(); 3].map(|()| arena.take().unwrap().unwrap());
                        for (index, page) in pages.iter_mut().enumerate() {
                            page[..2].copy_from_slice(&[owner, index as u8]);
                        }
                        std::hint::black_box(&mut pages);
                        for (index, page) in pages.iter().enumerate() {
                            assert_eq!(page[..2], [owner, index as u8]);
                        }
                    }
                });
            }
        });
        assert_eq!(take_all(arena).len(), 64 * 3);
    }
}
