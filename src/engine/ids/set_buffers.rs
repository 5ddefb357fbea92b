//! One thread's buffers for an ID set, which serve both inserting and finishing.

use super::bitmap::EXTRACT_BUFFER_LEN;
use super::memory_plan::IdMemoryPlan;
use super::pack::GROUP;
use super::recent::RecentIdFilter;
use crate::error::Result;
use crate::key::IntKey;
use crate::sys::Scratch;

pub struct IdSetBuffers<K: IntKey> {
    /// For sorting, or for bitmap slices.
    pub work: Scratch<u64>,
    /// For each partition, a group of keys that are waiting to be staged.
    pub groups: Scratch<K>,
    pub recent: RecentIdFilter<K>,
    /// Keys extracted from a bitmap.
    pub extracted: Scratch<K>,
}

impl<K: IntKey> IdSetBuffers<K> {
    pub fn new(plan: &IdMemoryPlan, expected_keys: Option<u64>) -> Result<Self> {
        let is_small_job = expected_keys.is_some_and(|count| count < 1 << 22);
        let huge_pages_from = if is_small_job { usize::MAX } else { 0 };
        Ok(Self {
            work: Scratch::with_huge_pages(plan.work_bytes / 8, huge_pages_from)?,
            groups: Scratch::new((plan.fan_out + 2) * GROUP)?,
            recent: RecentIdFilter::new()?,
            extracted: Scratch::new(EXTRACT_BUFFER_LEN)?,
        })
    }
}

/// Two equal buffers within `work`, each for `count` keys or as many as fit.
pub fn sort_buffers<K: IntKey>(work: &mut Scratch<u64>, count: u64) -> (&mut [K], &mut [K]) {
    let wanted_words = (count * size_of::<K>() as u64).div_ceil(8);
    let words = wanted_words.min(work.capacity() as u64 / 2) as usize;
    let (keys, spare) = work.first_mut(2 * words).split_at_mut(words);
    (
        bytemuck::cast_slice_mut(keys),
        bytemuck::cast_slice_mut(spare),
    )
}
