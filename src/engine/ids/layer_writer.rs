//! Routes one thread's keys to the partitions of a layer. This is the hottest loop for IDs.
//!
//! Keys collect in a small group for each partition, which stays in the CPU cache. A full group is
//! packed and staged in one piece.

use fearless_simd::Simd;
use parking_lot::MutexGuard;

use super::insert::InsertIds;
use super::layer::{IdLayer, IdLayerCompactor};
use super::pack::{GROUP, PackedGroup, pack, pack_group};
use super::recent;
use super::router::{RoutingRule, SpanRouter};
use super::set_buffers::IdSetBuffers;
use super::span::Span;
use crate::error::Result;
use crate::key::IntKey;
use crate::memory::MIB;
use crate::spill::PartitionWriter;
use crate::sys::vectorized;

pub struct IdLayerWriter<'a, 's, K: IntKey> {
    router: &'a SpanRouter,
    buffers: MutexGuard<'a, IdSetBuffers<K>>,
    /// For each partition, the index in `buffers.groups` where its next key goes.
    next: Vec<u32>,
    stager: GroupStager<'a, 's, K>,
}

impl<'a, 's, K: IntKey> IdLayerWriter<'a, 's, K> {
    pub fn new(
        router: &'a SpanRouter,
        layer: &'a IdLayer<'s>,
        mut buffers: MutexGuard<'a, IdSetBuffers<K>>,
    ) -> Self {
        let spans = &router.spans;
        buffers.recent.clear();
        buffers.groups.first_mut(spans.len() * GROUP);
        // `finish` puts the work buffer back.
        let compactor = IdLayerCompactor::new(layer, spans, std::mem::take(&mut buffers.work));
        let stager = GroupStager {
            partitions: PartitionWriter::new(&layer.staged, compactor),
            widths: spans.iter().map(|span| span.width() as u8).collect(),
            bypasses_cache: layer.staged.pool().capacity() > 16 * MIB,
            packed: [0; _],
        };
        let next = (0..spans.len())
            .map(|index| (index * GROUP) as u32)
            .collect();
        Self {
            router,
            buffers,
            next,
            stager,
        }
    }
}

impl<K: IntKey> InsertIds<K> for IdLayerWriter<'_, '_, K> {
    fn insert(&mut self, keys: &[K]) -> Result<()> {
        let IdSetBuffers { groups, recent, .. } = &mut *self.buffers;
        let next = &mut self.next[..];
        let stager = &mut self.stager;
        let router = self.router;
        vectorized!(simd => {
            for batch in keys.chunks(recent::BATCH) {
                let mut keys = recent.filter(batch);
                if let Some(index) = common_partition(router, keys) {
                    let (whole_groups, rest) = keys.as_chunks();
                    for group in whole_groups {
                        stager.stage(simd, index, group)?;
                    }
                    keys = rest;
                }
                route(simd, &router.rule, keys, next, groups, stager)?;
            }
            Ok(())
        })
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        let mut stager = self.stager;
        for (index, &next) in self.next.iter().enumerate() {
            let keys = &self.buffers.groups[index * GROUP..next as usize];
            let width = usize::from(stager.widths[index]);
            if !keys.is_empty() {
                pack(keys, width, &mut stager.packed);
                stager
                    .partitions
                    .push(index, &[&stager.packed[..keys.len() * width]])?;
            }
        }
        self.buffers.work = stager.partitions.finish()?.work;
        Ok(())
    }
}

/// Adds each key to its partition's group.
#[inline(always)]
fn route<S: Simd, K: IntKey>(
    simd: S,
    rule: &RoutingRule,
    keys: &[K],
    next: &mut [u32],
    groups: &mut [K],
    stager: &mut GroupStager<K>,
) -> Result<()> {
    // A few keys are loaded before any is stored, so the CPU need not guess whether they alias.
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
        // The spans cover every possible key, so a shift alone gives the index.
        RoutingRule::Even(even) if even.base == 0 && K::MAX >> even.shift <= even.last_index => {
            add_all!(4, |keys: [u64; 4]| keys
                .map(|key| (key >> even.shift) as usize))
        }
        RoutingRule::Even(even) => add_all!(4, |keys: [u64; 4]| keys.map(|key| even.index(key))),
        RoutingRule::Quantiles(ref quantiles) => add_all!(8, |keys| quantiles.indexes(keys)),
    }
}

/// The partition that holds all of `keys`, if one does. That is usual for sorted input.
#[inline(always)]
fn common_partition<K: IntKey>(router: &SpanRouter, keys: &[K]) -> Option<usize> {
    let index = router.rule.index((*keys.first()?).into());
    let Span { first, last } = router.spans[index];
    let is_inside = |&key: &K| key.into().wrapping_sub(first) <= last - first;
    let is_likely = keys.iter().rev().take(2).all(is_inside);
    (is_likely && keys.iter().fold(true, |all, key| all & is_inside(key))).then_some(index)
}

/// Fills the groups, and packs each full group into its partition.
struct GroupStager<'a, 's, K> {
    partitions: PartitionWriter<'a, 's, IdLayerCompactor<'a, 's, K>>,
    /// The packed width of each partition's keys.
    widths: Vec<u8>,
    /// Whether to use non-temporal stores. They only pay if the pool is larger than the CPU cache.
    bypasses_cache: bool,
    packed: PackedGroup,
}

impl<K: IntKey> GroupStager<'_, '_, K> {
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
        if self.bypasses_cache {
            return self.partitions.stream(index, packed);
        }
        self.partitions
            .claim(index, packed.len())?
            .copy_from_slice(packed);
        Ok(())
    }
}
