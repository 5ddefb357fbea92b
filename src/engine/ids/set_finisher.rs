//! Turns each partition of an ID set into its sorted, distinct keys.

use super::bitmap;
use super::insert::InsertIds;
use super::layer::{IdLayer, LayerRole};
use super::layer_writer::IdLayerWriter;
use super::memory_plan::IdMemoryPlan;
use super::partition::{IdPartition, share_weight};
use super::router::SpanRouter;
use super::set_buffers::{IdSetBuffers, sort_buffers};
use crate::engine::ranges::{RangeFinisher, SharedQueue};
use crate::engine::sort::radix;
use crate::error::Result;
use crate::exec::{self, PerWorker, Progress, Worker};
use crate::key::IntKey;
use crate::memory::BufferPool;
use crate::spill::SpillQueue;
use crate::sys::Scratch;

/// Scanning a bitmap is faster than sorting while the bitmap has at most this many bits per key.
const MAX_BITS_PER_KEY: u64 = 256;

/// Receives one partition's IDs, as the worker's current task.
pub type VisitSortedIds<'a, K> = dyn Fn(SortedIds<K>, &Worker) -> Result<()> + Sync + 'a;

/// One partition's distinct IDs.
pub enum SortedIds<'a, K: IntKey> {
    List(&'a [K]),
    Bitmap {
        first: u64,
        words: &'a [u64],
        buffer: &'a mut Scratch<K>,
    },
}

impl<K: IntKey> SortedIds<'_, K> {
    /// Calls `visit` with all the IDs in order, a batch at a time.
    #[inline(always)]
    pub fn for_each_batch(self, mut visit: impl FnMut(&[K]) -> Result<()>) -> Result<()> {
        match self {
            Self::List(ids) => visit(ids),
            Self::Bitmap {
                first,
                words,
                buffer,
            } => bitmap::for_each_batch(first, words, buffer, visit),
        }
    }
}

/// One layer's keys in one partition.
pub struct LayerQueues<'s> {
    staged: SpillQueue<'s>,
    slice: SpillQueue<'s>,
}

/// A partition with its queues from every layer. The main layer comes first.
type SetPartition<'s> = IdPartition<Vec<LayerQueues<'s>>>;

/// The partitions that have any keys in the main layer, in order.
pub fn into_partitions<'s>(router: &SpanRouter, layers: Vec<IdLayer<'s>>) -> Vec<SetPartition<'s>> {
    let empty = |&span| IdPartition {
        span,
        contents: Vec::with_capacity(layers.len()),
        weight: 0,
    };
    let mut partitions: Vec<SetPartition> = router.spans.iter().map(empty).collect();
    for layer in layers {
        let queues = layer.staged.into_queues().zip(layer.slices);
        for (partition, (staged, slice)) in partitions.iter_mut().zip(queues) {
            let slice = slice.into_inner();
            partition.weight += staged.bytes() + slice.bytes();
            partition.contents.push(LayerQueues { staged, slice });
        }
    }
    partitions.retain(|partition| {
        let main = &partition.contents[0];
        main.staged.blocks() + main.slice.blocks() > 0
    });
    partitions
}

#[derive(PartialEq)]
enum FinishMethod {
    Bitmap,
    Sort,
    Split,
}

pub struct IdSetFinisher<'a, 's, K: IntKey> {
    pub pool: &'s BufferPool,
    pub plan: IdMemoryPlan,
    pub roles: &'a [LayerRole],
    pub buffers: &'a PerWorker<IdSetBuffers<K>>,
    pub visit: &'a VisitSortedIds<'a, K>,
    pub progress: &'a Progress,
}

impl<'s, K: IntKey> IdSetFinisher<'_, 's, K> {
    fn method(&self, partition: &SetPartition) -> FinishMethod {
        let layers = &partition.contents;
        let count = partition.span.count(&layers[0].staged);
        let words = partition.span.words() as u64;
        let work_bytes = self.plan.work_bytes as u64;
        let bitmap_fits = words * 8 * layers.len().min(2) as u64 <= work_bytes;
        let sort_fits = (count + 1) * 2 * size_of::<K>() as u64 <= work_bytes;
        let has_slice = layers.iter().any(|layer| layer.slice.blocks() > 0);
        let is_dense = words * 64 / MAX_BITS_PER_KEY <= count;
        if has_slice || (bitmap_fits && (is_dense || !sort_fits)) {
            FinishMethod::Bitmap
        } else if sort_fits {
            FinishMethod::Sort
        } else {
            FinishMethod::Split
        }
    }

    /// Routes a partition's staged keys to the spans of `router`, on all threads. The partition
    /// must have no slice.
    pub fn repartition(
        &self,
        partition: SetPartition<'s>,
        router: &SpanRouter,
    ) -> Result<Vec<SetPartition<'s>>> {
        let span = partition.span;
        let mut finer_layers = Vec::new();
        for layer in partition.contents {
            let finer = IdLayer::new(self.pool, router, self.plan.slice_bits, 0, false);
            let staged = SharedQueue::new(layer.staged);
            exec::run(self.plan.threads, self.progress, |worker| {
                let mut writer = IdLayerWriter::new(router, &finer, self.buffers.get(worker));
                let mut keys = Scratch::<K>::new(self.pool.payload())?;
                while let Some(block) = staged.pop(worker)? {
                    let keys = keys.first_mut(block.bytes().len() / span.width());
                    span.unpack(block.bytes(), keys);
                    writer.insert(keys)?;
                }
                Box::new(writer).finish()
            })?;
            finer_layers.push(finer);
        }
        let mut pieces = into_partitions(router, finer_layers);
        share_weight(&mut pieces, partition.weight);
        Ok(pieces)
    }

    /// Combines the partition's layers into one bitmap.
    fn combine_as_bitmap<'w>(
        &self,
        partition: &mut SetPartition,
        work: &'w mut Scratch<u64>,
    ) -> Result<&'w [u64]> {
        let span = partition.span;
        let bitmaps = partition.contents.len().min(2);
        let (words, other) = work
            .first_mut(span.words() * bitmaps)
            .split_at_mut(span.words());
        for (LayerQueues { staged, slice }, &role) in partition.contents.iter_mut().zip(self.roles)
        {
            if role == LayerRole::Main {
                bitmap::load(span, slice, staged, words)?;
            } else {
                bitmap::load(span, slice, staged, other)?;
                bitmap::combine(words, other, role == LayerRole::Intersect);
            }
        }
        Ok(words)
    }

    /// Combines the partition's layers into one sorted list.
    fn combine_as_list<'w>(
        &self,
        partition: &mut SetPartition,
        work: &'w mut Scratch<u64>,
    ) -> Result<&'w [K]> {
        let span = partition.span;
        let layers = &mut partition.contents;
        // The other layers are sorted a piece at a time, in the two halves of the spare buffer.
        let buffer_len = layers[1..]
            .iter()
            .map(|layer| 2 * span.count(&layer.staged))
            .fold(span.count(&layers[0].staged), u64::max);
        let (keys, spare) = sort_buffers::<K>(work, buffer_len);
        let mut count = span.load(&mut layers[0].staged, keys)?;
        count = radix::sort_distinct(&mut keys[..count], spare);
        let (piece, spare) = spare.split_at_mut(spare.len() / 2);
        for (layer, &role) in layers.iter_mut().zip(self.roles).skip(1) {
            let mut shared = vec![0u64; count.div_ceil(64)];
            while layer.staged.blocks() > 0 {
                let len = span.load(&mut layer.staged, piece)?;
                radix::sort_by_key(&mut piece[..len], spare, K::into);
                mark_shared(&keys[..count], &piece[..len], &mut shared);
            }
            let mut kept = 0;
            for index in 0..count {
                keys[kept] = keys[index];
                let is_shared = shared[index / 64] >> (index % 64) & 1 == 1;
                kept += usize::from(is_shared == (role == LayerRole::Intersect));
            }
            count = kept;
        }
        Ok(&keys[..count])
    }
}

impl<'s, K: IntKey> RangeFinisher<SetPartition<'s>> for IdSetFinisher<'_, 's, K> {
    fn is_too_large(&self, partition: &SetPartition) -> bool {
        self.method(partition) == FinishMethod::Split
    }

    fn split(&self, partition: SetPartition<'s>) -> Result<Vec<SetPartition<'s>>> {
        let span = partition.span;
        let main = &partition.contents[0].staged;
        let unpack = |packed: &[u8]| {
            let mut key = [0];
            span.unpack(packed, &mut key);
            key[0]
        };
        let router = SpanRouter::for_splitting::<K>(span, main, span.width(), &self.plan, unpack)?;
        self.repartition(partition, &router)
    }

    fn finish(&self, partition: &mut SetPartition, worker: &Worker) -> Result<()> {
        let IdSetBuffers {
            work, extracted, ..
        } = &mut *self.buffers.get(worker);
        let ids = if self.method(partition) == FinishMethod::Bitmap {
            SortedIds::Bitmap {
                first: partition.span.first,
                words: self.combine_as_bitmap(partition, work)?,
                buffer: extracted,
            }
        } else {
            SortedIds::List(self.combine_as_list(partition, work)?)
        };
        (self.visit)(ids, worker)?;
        self.progress.advance(partition.weight, 0);
        Ok(())
    }
}

/// Sets bit `i` of `shared` if `keys[i]` is among `others`. Both lists are sorted.
fn mark_shared<K: IntKey>(keys: &[K], others: &[K], shared: &mut [u64]) {
    let mut index = 0;
    let mut other_index = 0;
    while let (Some(key), Some(other)) = (keys.get(index), others.get(other_index)) {
        shared[index / 64] |= u64::from(key == other) << (index % 64);
        index += usize::from(key <= other);
        other_index += usize::from(other <= key);
    }
}
