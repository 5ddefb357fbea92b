//! Vectors whose resident size is under control.

use std::io;
use std::ops::{Deref, DerefMut};

use super::advice::{HUGE_PAGE, PageAdvice, advise_pages};
use crate::error::{Error, Result};

/// How many bytes are copied at a time when a vector moves.
const MOVE_STEP: usize = 512 << 10;

/// A vector of fixed capacity. Only the pages it touches are resident, and they go back to the
/// system when it is dropped, whatever the allocator would like to keep.
#[derive(Debug, Default)]
pub struct Scratch<T: Copy>(Vec<T>);

impl<T: Copy> Scratch<T> {
    pub fn new(capacity: usize) -> Result<Self> {
        let mut items = Vec::new();
        let refused = |_| Error::Refused(io::ErrorKind::OutOfMemory.into());
        items.try_reserve_exact(capacity).map_err(refused)?;
        let mut scratch = Self(items);
        if capacity * size_of::<T>() >= HUGE_PAGE {
            scratch.advise(0, PageAdvice::SmallPages);
        }
        Ok(scratch)
    }

    /// Uses huge pages past the first `small_items` items. Up to one huge page more than was
    /// touched may then be resident, though never more than the capacity.
    pub fn with_huge_pages(capacity: usize, small_items: usize) -> Result<Self> {
        let mut scratch = Self::new(capacity)?;
        scratch.advise(small_items, PageAdvice::HugePages);
        Ok(scratch)
    }

    /// Moves the items to `larger`, which is empty and then replaces `self`. Pages are given back
    /// as they are copied, so that the items are never resident twice.
    pub fn move_to(&mut self, mut larger: Self)
    where
        T: bytemuck::Pod,
    {
        for part in self.0.chunks_mut(MOVE_STEP / size_of::<T>()) {
            larger.extend_from_slice(part);
            let (start, len) = whole_pages(part);
            // SAFETY: the range lies in `part`, which is not read again, and zeros are a valid `T`.
            unsafe { advise_pages(start, len, PageAdvice::Release) };
        }
        *self = larger;
    }

    /// Empties the vector and gives back the pages past its first `keep` items.
    pub fn release(&mut self, keep: usize) {
        self.0.clear();
        self.advise(keep, PageAdvice::Release);
    }

    /// Gives back the pages past the vector's length.
    pub fn release_spare(&mut self) {
        self.advise(0, PageAdvice::Release);
    }

    /// The first `len` items, after lengthening the vector with `T::default()` if need be.
    pub fn first_mut(&mut self, len: usize) -> &mut [T]
    where
        T: Default,
    {
        if self.0.len() < len {
            self.0.resize(len, T::default());
        }
        &mut self.0[..len]
    }

    /// Applies `advice` to the whole pages of the spare capacity past `skip` items.
    fn advise(&mut self, skip: usize, advice: PageAdvice) {
        let Some(spare) = self.0.spare_capacity_mut().get_mut(skip..) else {
            return;
        };
        let (start, len) = whole_pages(spare);
        if len > 0 {
            // SAFETY: the range is spare capacity of this vector, whose contents nothing needs.
            unsafe { advise_pages(start, len, advice) };
        }
    }
}

/// The address and length of the whole pages within `items`.
fn whole_pages<T>(items: &mut [T]) -> (*mut u8, usize) {
    let page = rustix::param::page_size();
    let before_first_page = items.as_ptr().addr().wrapping_neg() % page;
    let len = size_of_val(items).saturating_sub(before_first_page) / page * page;
    let start = items.as_mut_ptr().cast::<u8>();
    (start.wrapping_add(before_first_page), len)
}

impl<T: Copy> Drop for Scratch<T> {
    fn drop(&mut self) {
        self.release(0);
        if self.0.capacity() * size_of::<T>() >= HUGE_PAGE {
            // A small value that the allocator later puts here must not cost a huge page.
            self.advise(0, PageAdvice::SmallPages);
        }
    }
}

impl<T: Copy> Deref for Scratch<T> {
    type Target = Vec<T>;

    fn deref(&self) -> &Vec<T> {
        &self.0
    }
}

impl<T: Copy> DerefMut for Scratch<T> {
    fn deref_mut(&mut self) -> &mut Vec<T> {
        &mut self.0
    }
}
