//! One layer of an ID set, and how its partitions are kept small.

use std::marker::PhantomData;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;

use super::bitmap;
use super::router::SpanRouter;
use super::set_buffers::sort_buffers;
use super::span::Span;
use crate::engine::sort::radix;
use crate::error::Result;
use crate::key::IntKey;
use crate::memory::BufferPool;
use crate::spill::{Partitions, Shrink, SpillQueue};
use crate::sys::Scratch;

/// What a layer's keys do to the result.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LayerRole {
    Main,
    Except,
    Intersect,
}

/// The keys of one role, by partition.
pub struct IdLayer<'s> {
    pub staged: Partitions<'s>,
    /// Each partition's bitmap slice. Empty until keys are first folded into the slice.
    pub slices: Vec<Mutex<SpillQueue<'s>>>,
    slice_bits: u32,
    /// How many more blocks of slices may stay in memory.
    slice_allowance: AtomicUsize,
    /// The allowance covers every slice, so a partition that can be a slice never has to spill.
    all_slices_fit: bool,
}

impl<'s> IdLayer<'s> {
    /// Spans of up to `slice_bits` can be slices, which may take `slice_bytes` of memory in all.
    /// `is_memory_assured` says that the pool is certain to have that much free.
    pub fn new(
        pool: &'s BufferPool,
        router: &SpanRouter,
        slice_bits: u32,
        slice_bytes: usize,
        is_memory_assured: bool,
    ) -> Self {
        let spans = &router.spans;
        let allowance = slice_bytes / pool.block_len();
        let blocks_for_all_slices: usize = spans
            .iter()
            .filter_map(|&span| slice_blocks(span, slice_bits, pool))
            .map(|blocks| blocks + 1)
            .sum();
        Self {
            staged: Partitions::new(pool, spans.len()),
            slices: spans
                .iter()
                .map(|_| Mutex::new(SpillQueue::new(pool)))
                .collect(),
            slice_bits,
            slice_allowance: AtomicUsize::new(allowance),
            all_slices_fit: is_memory_assured && blocks_for_all_slices <= allowance,
        }
    }

    pub fn bytes(&self) -> u64 {
        let slice_bytes: u64 = self.slices.iter().map(|slice| slice.lock().bytes()).sum();
        self.staged.bytes() + slice_bytes
    }
}

/// The length in blocks of a span's slice, if the span can have one. Block headers add one more.
fn slice_blocks(span: Span, slice_bits: u32, pool: &BufferPool) -> Option<usize> {
    // A span that crosses the top bit may have to be split by sign, which needs staged keys.
    (span.bits() <= slice_bits && !span.crosses_top_bit())
        .then(|| (span.words() * 8).div_ceil(pool.block_len()))
}

/// Shrinks a partition by folding its staged keys into its slice, or else by removing duplicates.
pub struct IdLayerCompactor<'a, 's, K> {
    layer: &'a IdLayer<'s>,
    spans: &'a [Span],
    pub work: Scratch<u64>,
    key: PhantomData<K>,
}

impl<'a, 's, K: IntKey> IdLayerCompactor<'a, 's, K> {
    pub fn new(layer: &'a IdLayer<'s>, spans: &'a [Span], work: Scratch<u64>) -> Self {
        Self {
            layer,
            spans,
            work,
            key: PhantomData,
        }
    }

    fn slice_blocks(&self, index: usize) -> Option<usize> {
        slice_blocks(
            self.spans[index],
            self.layer.slice_bits,
            self.layer.staged.pool(),
        )
    }

    fn fold_into_slice(&mut self, index: usize, slice_blocks: usize) -> Result<()> {
        let layer = self.layer;
        let span = self.spans[index];
        let mut staged = layer.staged.with(index, SpillQueue::take);
        let mut slice = layer.slices[index].lock();
        // A new slice overfills the pool until other partitions shrink. The plan allows for one
        // such slice.
        let freed = staged.blocks_in_memory();
        let may_stay =
            layer.all_slices_fit || freed > slice_blocks || freed >= staged.pool().excess();
        let take_allowance = |left: usize| left.checked_sub(slice_blocks + 1).filter(|_| may_stay);
        let stays_in_memory = slice.blocks_in_memory() > 0
            || layer
                .slice_allowance
                .fetch_update(Relaxed, Relaxed, take_allowance)
                .is_ok();
        let words = self.work.first_mut(span.words());
        bitmap::load(span, &mut slice, &mut staged, words)?;
        slice.append_spilling_if(&[bytemuck::cast_slice(words)], |_| !stays_in_memory)?;
        if !stays_in_memory {
            slice.evict()?;
        }
        Ok(())
    }

    fn remove_duplicates(&mut self, index: usize) -> Result<bool> {
        let span = self.spans[index];
        self.layer.staged.merge_repeats(index, |mut staged| {
            let mut distinct = SpillQueue::new(staged.pool());
            while staged.blocks() > 0 {
                let (keys, spare) = sort_buffers::<K>(&mut self.work, span.count(&staged));
                let count = span.load(&mut staged, keys)?;
                let count = radix::sort_distinct(&mut keys[..count], spare);
                span.stage(&keys[..count], &mut distinct)?;
            }
            Ok(distinct)
        })
    }
}

impl<K: IntKey> Shrink for IdLayerCompactor<'_, '_, K> {
    fn shrink(&mut self, index: usize) -> Result<bool> {
        let Some(slice_blocks) = self.slice_blocks(index) else {
            return self.remove_duplicates(index);
        };
        let layer = self.layer;
        let (staged_blocks, staged_in_memory) = layer
            .staged
            .with(index, |queue| (queue.blocks(), queue.blocks_in_memory()));
        let folding_frees_memory = layer.slices[index].lock().blocks_in_memory() > 0
            || (staged_in_memory > slice_blocks + 1
                && layer.slice_allowance.load(Relaxed) > slice_blocks);
        // This limits a partition's temporary space to 2.6 times its slice.
        let takes_too_much_disk = !layer.all_slices_fit && staged_blocks * 5 >= slice_blocks * 8;
        if folding_frees_memory || takes_too_much_disk {
            self.fold_into_slice(index, slice_blocks)?;
            return Ok(true);
        }
        if layer.all_slices_fit {
            layer.staged.exempt_from_spilling(index);
        }
        Ok(layer.all_slices_fit)
    }

    /// Staging more than a few slices' worth of keys would only touch more memory.
    fn grown(&mut self, index: usize, blocks: usize) -> Result<()> {
        if let Some(slice_blocks) = self.slice_blocks(index)
            && blocks >= 3 * slice_blocks + 2
        {
            self.fold_into_slice(index, slice_blocks)?;
        }
        Ok(())
    }
}
