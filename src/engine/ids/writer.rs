//! Routes one thread's keys to the partitions of a layer, and keeps those small.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use fearless_simd::Simd;
use parking_lot::{Mutex, MutexGuard};

use super::pack::{GROUP, Packed, pack, pack_group};
use super::router::{Router, Rule};
use super::set::{IdMemoryPlan, WorkerBuffers};
use super::span::Span;
use super::{Insert, bitmap, recent};
use crate::engine::sort::radix;
use crate::error::Result;
use crate::key::IntKey;
use crate::memory::BufferPool;
use crate::memory::MIB;
use crate::spill::{PartitionWriter, Partitions, Shrink, SpillQueue};
use crate::sys::{Scratch, vectorized};

/// The keys of one role, by partition.
pub(super) struct Layer<'s> {
    pub staged: Partitions<'s>,
    /// The bitmap slice of each partition that has been folded.
    pub folded: Vec<Mutex<SpillQueue<'s>>>,
    /// How many more blocks of slices may stay in memory.
    resident_allowance: AtomicUsize,
    /// The allowance is enough for every partition, so none that can be a slice need ever spill.
    all_fit: bool,
}

impl<'s> Layer<'s> {
    /// Spans of up to `slice_bits` can be slices, which may take `slice_bytes` of memory in all.
    pub fn new(
        pool: &'s BufferPool,
        router: &Router,
        slice_bits: u32,
        slice_bytes: usize,
        is_assured: bool,
    ) -> Self {
        let slices = router
            .spans
            .iter()
            .filter_map(|&span| slice_blocks(span, slice_bits, pool));
        let allowance = slice_bytes / pool.block_len();
        Self {
            staged: Partitions::new(pool, router.spans.len()),
            folded: router
                .spans
                .iter()
                .map(|_| Mutex::new(SpillQueue::new(pool)))
                .collect(),
            resident_allowance: AtomicUsize::new(allowance),
            all_fit: is_assured && slices.map(|blocks| blocks + 1).sum::<usize>() <= allowance,
        }
    }
}

/// The length of a span's slice in whole blocks, if it can have one. Headers make it one more.
fn slice_blocks(span: Span, slice_bits: u32, pool: &BufferPool) -> Option<usize> {
    // Such a span may have to be halved, which only staged keys allow.
    (span.bits() <= slice_bits && !span.spans_top_bit())
        .then(|| (span.words() * 8).div_ceil(pool.block_len()))
}

pub struct Writer<'a, 's, K: IntKey> {
    router: &'a Router,
    bench: MutexGuard<'a, WorkerBuffers<K>>,
    /// Where in the bench's groups each partition's next key goes.
    next: Vec<u32>,
    stager: Stager<'a, 's, K>,
}

impl<'a, 's, K: IntKey> Writer<'a, 's, K> {
    pub(super) fn new(
        router: &'a Router,
        layer: &'a Layer<'s>,
        shape: &IdMemoryPlan,
        mut bench: MutexGuard<'a, WorkerBuffers<K>>,
    ) -> Self {
        bench.recent.forget();
        bench.groups.first_mut(router.spans.len() * GROUP);
        let (spans, work) = (&router.spans[..], std::mem::take(&mut bench.work));
        let folder = Folder {
            layer,
            spans,
            slice_bits: shape.slice_bits,
            work,
            key: std::marker::PhantomData,
        };
        let stager = Stager {
            partitioner: PartitionWriter::new(&layer.staged, folder),
            widths: spans.iter().map(|span| span.width() as u8).collect(),
            past_cache: layer.staged.pool().capacity() > 16 * MIB,
            packed: [0; _],
        };
        Self {
            router,
            bench,
            next: (0..spans.len())
                .map(|index| (index * GROUP) as u32)
                .collect(),
            stager,
        }
    }
}

impl<K: IntKey> Insert<K> for Writer<'_, '_, K> {
    fn insert(&mut self, keys: &[K]) -> Result<()> {
        let WorkerBuffers { groups, recent, .. } = &mut *self.bench;
        let (next, stager, router) = (&mut self.next[..], &mut self.stager, self.router);
        vectorized!(simd => {
            for batch in keys.chunks(recent::BATCH) {
                let mut keys = recent.filter(batch);
                if let Some(index) = shared_partition(router, keys) {
                    let whole_groups;
                    (whole_groups, keys) = keys.as_chunks();
                    whole_groups.iter().try_for_each(|group| stager.stage(simd, index, group))?;
                }
                route(simd, &router.rule, keys, next, groups, stager)?;
            }
            Ok(())
        })
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        let Stager {
            mut partitioner,
            widths,
            mut packed,
            ..
        } = self.stager;
        for (index, &next) in self.next.iter().enumerate() {
            let (keys, width) = (
                &self.bench.groups[index * GROUP..next as usize],
                usize::from(widths[index]),
            );
            if !keys.is_empty() {
                pack(keys, width, &mut packed);
                partitioner.push(index, &[&packed[..keys.len() * width]])?;
            }
        }
        self.bench.work = partitioner.finish()?.work;
        Ok(())
    }
}

/// Collects keys in a small group for each partition, which stays in the cache, and stages a
/// group when it is full.
#[inline(always)]
fn route<S: Simd, K: IntKey>(
    simd: S,
    rule: &Rule,
    keys: &[K],
    next: &mut [u32],
    groups: &mut [K],
    stager: &mut Stager<K>,
) -> Result<()> {
    // Loading a few keys ahead of the stores spares the processor guessing whether they overlap.
    macro_rules! add_all {
        ($ahead:literal, $indexes:expr) => {{
            let (batches, rest) = keys.as_chunks::<$ahead>();
            for &batch in batches {
                for (index, key) in $indexes(batch.map(K::into)).into_iter().zip(batch) {
                    stager.add(simd, index, key, next, groups)?;
                }
            }
            rest.iter()
                .try_for_each(|&key| stager.add(simd, rule.index(key.into()), key, next, groups))
        }};
    }
    match *rule {
        Rule::Even(even) if even.base == 0 && K::MAX >> even.shift <= even.last_index => {
            add_all!(4, |keys: [u64; 4]| keys
                .map(|key| (key >> even.shift) as usize))
        }
        Rule::Even(even) => add_all!(4, |keys: [u64; 4]| keys.map(|key| even.index(key))),
        Rule::Quantiles(ref quantiles) => add_all!(8, |keys| quantiles.indexes(keys)),
    }
}

/// The partition of all of `keys`, if they have one, as sorted and time-ordered keys mostly do.
#[inline(always)]
fn shared_partition<K: IntKey>(router: &Router, keys: &[K]) -> Option<usize> {
    let index = router.rule.index((*keys.first()?).into());
    let Span { first, last } = router.spans[index];
    let is_inside = |&key: &K| key.into().wrapping_sub(first) <= last - first;
    let is_likely = keys.iter().rev().take(2).all(is_inside);
    (is_likely && keys.iter().fold(true, |all, key| all & is_inside(key))).then_some(index)
}

struct Stager<'a, 's, K> {
    partitioner: PartitionWriter<'a, 's, Folder<'a, 's, K>>,
    widths: Vec<u8>,
    /// A store that fits in the cache is better left there.
    past_cache: bool,
    packed: Packed,
}

impl<K: IntKey> Stager<'_, '_, K> {
    #[inline(always)]
    fn add<S: Simd>(
        &mut self,
        simd: S,
        index: usize,
        key: K,
        next: &mut [u32],
        groups: &mut [K],
    ) -> Result<()> {
        let at = next[index] as usize;
        next[index] = at as u32 + 1;
        groups[at] = key;
        if !(at + 1).is_multiple_of(GROUP) {
            return Ok(());
        }
        next[index] = (at + 1 - GROUP) as u32;
        self.stage(simd, index, &groups.as_chunks().0[index])
    }

    #[inline(never)]
    fn stage<S: Simd>(&mut self, simd: S, index: usize, group: &[K; GROUP]) -> Result<()> {
        simd.vectorize(
            #[inline(always)]
            || self.stage_inline(simd, index, group),
        )
    }

    #[inline(always)]
    fn stage_inline<S: Simd>(&mut self, simd: S, index: usize, group: &[K; GROUP]) -> Result<()> {
        let width = usize::from(self.widths[index]);
        pack_group(simd, group, width, &mut self.packed);
        let packed = &self.packed[..GROUP * width];
        if self.past_cache {
            return self.partitioner.stream(index, packed);
        }
        self.partitioner
            .claim(index, packed.len())?
            .copy_from_slice(packed);
        Ok(())
    }
}

/// Folds staged keys into bitmap slices, or else sorts out their repeats.
struct Folder<'a, 's, K> {
    layer: &'a Layer<'s>,
    spans: &'a [Span],
    slice_bits: u32,
    work: Scratch<u64>,
    key: std::marker::PhantomData<K>,
}

impl<K: IntKey> Folder<'_, '_, K> {
    fn slice_blocks(&self, index: usize) -> Option<usize> {
        slice_blocks(self.spans[index], self.slice_bits, self.layer.staged.pool())
    }

    fn fold(&mut self, index: usize, slice_blocks: usize) -> Result<()> {
        let (layer, span) = (self.layer, self.spans[index]);
        let mut staged = layer.staged.with(index, SpillQueue::take);
        let mut folded = layer.folded[index].lock();
        // A new slice overfills the store until others make way, and the plan allows for one.
        let freed = staged.blocks_in_memory();
        let may_stay = layer.all_fit || freed > slice_blocks || freed >= staged.pool().excess();
        let take_allowance = |left: usize| left.checked_sub(slice_blocks + 1).filter(|_| may_stay);
        let resident = folded.blocks_in_memory() > 0
            || layer
                .resident_allowance
                .fetch_update(Relaxed, Relaxed, take_allowance)
                .is_ok();
        let words = self.work.first_mut(span.words());
        bitmap::load(span, &mut folded, &mut staged, words)?;
        folded.append_spilling_if(&[bytemuck::cast_slice(words)], |_| !resident)?;
        if resident { Ok(()) } else { folded.evict() }
    }

    fn sort_out_repeats(&mut self, index: usize) -> Result<bool> {
        let (span, pool, work) = (self.spans[index], self.layer.staged.pool(), &mut self.work);
        self.layer.staged.merge_repeats(index, |mut staged| {
            let mut merged = SpillQueue::new(pool);
            while staged.blocks() > 0 {
                let (keys, spare) = sort_buffers::<K>(work, span.count(&staged));
                let count = span.load(&mut staged, pool.payload(), keys)?;
                let count = radix::sort_distinct(&mut keys[..count], spare);
                span.store(&keys[..count], &mut merged)?;
            }
            Ok(merged)
        })
    }
}

impl<K: IntKey> Shrink for Folder<'_, '_, K> {
    fn shrink(&mut self, index: usize) -> Result<bool> {
        let Some(slice) = self.slice_blocks(index) else {
            return self.sort_out_repeats(index);
        };
        let (blocks, in_memory) = self
            .layer
            .staged
            .with(index, |queue| (queue.blocks(), queue.blocks_in_memory()));
        let frees_memory = self.layer.folded[index].lock().blocks_in_memory() > 0
            || (in_memory > slice + 1 && self.layer.resident_allowance.load(Relaxed) > slice);
        // The second condition is what bounds the temporary files: 2.6 slices a partition.
        if frees_memory || (!self.layer.all_fit && blocks * 5 >= slice * 8) {
            return self.fold(index, slice).map(|()| true);
        }
        if self.layer.all_fit {
            self.layer.staged.pass_over(index);
        }
        Ok(self.layer.all_fit)
    }

    /// Past a few slices' worth, staging more only touches more memory.
    fn grown(&mut self, index: usize, blocks: usize) -> Result<()> {
        match self.slice_blocks(index) {
            Some(slice) if blocks >= 3 * slice + 2 => self.fold(index, slice),
            _ => Ok(()),
        }
    }
}

/// Two equal halves of `work`, each for `count` keys or as many as fit.
pub(super) fn sort_buffers<K: IntKey>(work: &mut Scratch<u64>, count: u64) -> (&mut [K], &mut [K]) {
    let words = (count * size_of::<K>() as u64)
        .div_ceil(8)
        .min(work.capacity() as u64 / 2) as usize;
    let (keys, spare) = work.first_mut(2 * words).split_at_mut(words);
    (
        bytemuck::cast_slice_mut(keys),
        bytemuck::cast_slice_mut(spare),
    )
}
