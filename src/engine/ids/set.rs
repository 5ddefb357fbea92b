//! A set of integer keys of any size.
//!
//! 1. [`IdSet::new`] chooses the partitions from a sample.
//! 2. Each thread takes a [`writer`](IdSet::writer), inserts keys and finishes the writer.
//! 3. [`for_each_partition`](IdSet::for_each_partition) yields the distinct keys in order.

use super::insert::InsertIds;
use super::layer::{IdLayer, LayerRole};
use super::layer_writer::IdLayerWriter;
use super::memory_plan::IdMemoryPlan;
use super::partition::negatives_first;
use super::router::{KeyEstimate, SpanRouter};
use super::set_buffers::IdSetBuffers;
use super::set_finisher::{IdSetFinisher, VisitSortedIds, into_partitions};
use crate::engine::ranges::RangeFinisher;
use crate::error::Result;
use crate::exec::{PerWorker, Progress, Worker};
use crate::key::IntKey;
use crate::memory::BufferPool;

pub struct IdSet<'s, K: IntKey> {
    pool: &'s BufferPool,
    plan: IdMemoryPlan,
    roles: Vec<LayerRole>,
    router: SpanRouter,
    layers: Vec<IdLayer<'s>>,
    /// Keys with the top bit set are negative values, and are written first.
    pub has_negatives: bool,
    buffers: PerWorker<IdSetBuffers<K>>,
}

impl<'s, K: IntKey> IdSet<'s, K> {
    /// A set with a layer for each of `roles`, the first of which is `Main`. A poor `sample` or a
    /// wrong `expected_keys` only costs time.
    pub fn new(
        pool: &'s BufferPool,
        plan: IdMemoryPlan,
        roles: Vec<LayerRole>,
        sample: Vec<u64>,
        expected_keys: Option<u64>,
    ) -> Result<Self> {
        let estimate = KeyEstimate::for_all_keys::<K>(sample, expected_keys);
        let router = SpanRouter::with_slices(&estimate, &plan);
        let buffers = PerWorker::new(plan.threads, || IdSetBuffers::new(&plan, expected_keys))?;
        let slice_bytes = plan.slice_memory / roles.len();
        // Only the first layer finds the pool empty, and so can count on its share.
        let layers = (0..roles.len())
            .map(|number| IdLayer::new(pool, &router, plan.slice_bits, slice_bytes, number == 0))
            .collect();
        Ok(Self {
            pool,
            plan,
            roles,
            router,
            layers,
            has_negatives: false,
            buffers,
        })
    }

    /// Whether most partitions can be bitmap slices.
    pub fn has_slices(&self) -> bool {
        let spans = &self.router.spans;
        let slices = spans
            .iter()
            .filter(|span| span.bits() <= self.plan.slice_bits);
        slices.count() * 2 > spans.len()
    }

    /// A writer to one layer. A worker may have only one writer at a time.
    pub fn writer(&self, layer: usize, worker: &Worker) -> Box<dyn InsertIds<K> + '_> {
        let buffers = self.buffers.get(worker);
        Box::new(IdLayerWriter::new(
            &self.router,
            &self.layers[layer],
            buffers,
        ))
    }

    /// The size of all queues: the total progress that `for_each_partition` reports.
    pub fn bytes(&self) -> u64 {
        self.layers.iter().map(IdLayer::bytes).sum()
    }

    /// Calls `visit` with each partition's IDs. Each call is a task, numbered in ID order.
    pub fn for_each_partition(self, progress: &Progress, visit: &VisitSortedIds<K>) -> Result<()> {
        let finisher = IdSetFinisher {
            pool: self.pool,
            plan: self.plan,
            roles: &self.roles,
            buffers: &self.buffers,
            visit,
            progress,
        };
        let mut partitions = into_partitions(&self.router, self.layers);
        if self.has_negatives {
            negatives_first(&mut partitions, |mixed, router| {
                finisher.repartition(mixed, router)
            })?;
        }
        finisher.finish_all(partitions, self.plan.threads, progress)
    }
}
