//! The set while keys are going in.

use parking_lot::{Mutex, MutexGuard};

use super::Insert;
use super::pack::GROUP;
use super::recent::{self, Recent};
use super::router::{Outlook, Router};
use super::writer::{Layer, Writer};
use crate::error::Result;
use crate::exec::Worker;
use crate::key::IntKey;
use crate::memory::BufferPool;
use crate::sys::Scratch;

/// What a layer's keys do to the result.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LayerRole {
    Main,
    Except,
    Intersect,
}

/// How the engine uses memory besides the store's. The sizes are for each thread.
#[derive(Clone, Copy, Debug)]
pub struct IdMemoryPlan {
    pub threads: usize,
    /// A power of two.
    pub fan_out: usize,
    /// A span of so many bits is a bitmap slice.
    pub slice_bits: u32,
    /// For sorting, or for a slice and, if there are other layers, a second.
    pub work_bytes: usize,

    /// For all threads: how much of the store slices may take. Staging needs the rest.
    pub resident_bytes: usize,
}

impl IdMemoryPlan {
    /// A thread's blocks outside piles: one for each partition, outliers included, and a few.
    pub fn open_blocks(&self) -> usize {
        self.fan_out + 6
    }

    /// What a layer's lists of piles take, through a few levels of splitting.
    pub fn layer_bytes(&self) -> usize {
        self.fan_out * 512
    }

    /// A thread's memory besides its blocks.
    pub fn worker_bytes(&self) -> usize {
        self.work_bytes + self.work_bytes / 64 + (self.fan_out + 2) * GROUP * 8 + recent::MEMORY
    }
}

/// One thread's buffers, which serve every phase.
pub(super) struct WorkerBuffers<K: IntKey> {
    pub work: Scratch<u64>,
    pub groups: Scratch<K>,
    pub recent: Recent<K>,
    /// Keys on their way out of a bitmap.
    pub keys: Scratch<K>,
}

pub struct IdSet<'s, K: IntKey> {
    pub(super) pool: &'s BufferPool,
    pub(super) shape: IdMemoryPlan,
    pub(super) roles: Vec<LayerRole>,
    pub(super) router: Router,
    pub(super) layers: Vec<Layer<'s>>,
    /// Keys with the top bit set are negative values, and are written first.
    pub wraps: bool,
    buffers: Vec<Mutex<WorkerBuffers<K>>>,
}

impl<'s, K: IntKey> IdSet<'s, K> {
    /// A set with a layer for each of `roles`, the first of which is `Main`. `sample` is any of
    /// its keys and `count` a guess at their number; poor ones only cost time.
    pub fn new(
        pool: &'s BufferPool,
        shape: IdMemoryPlan,
        roles: Vec<LayerRole>,
        sample: Vec<u64>,
        count: Option<u64>,
    ) -> Result<Self> {
        let router = Router::new(&Outlook::of_all::<K>(&shape, sample, count));
        let bench = |_| {
            let small = if count.is_some_and(|count| count < 1 << 22) {
                usize::MAX
            } else {
                0
            };
            Ok(Mutex::new(WorkerBuffers {
                work: Scratch::with_huge_pages(shape.work_bytes / 8, small)?,
                groups: Scratch::new((shape.fan_out + 2) * GROUP)?,
                recent: Recent::new()?,
                keys: Scratch::new(super::bitmap::EXTRACTED)?,
            }))
        };
        let buffers = (0..shape.threads).map(bench).collect::<Result<_>>()?;
        // Only the first layer finds the store empty, and so can count on its share.
        let layer = |number| {
            Layer::new(
                pool,
                &router,
                shape.slice_bits,
                shape.resident_bytes / roles.len(),
                number == 0,
            )
        };
        let layers = (0..roles.len()).map(layer).collect();
        Ok(Self {
            pool,
            shape,
            roles,
            router,
            layers,
            wraps: false,
            buffers,
        })
    }

    /// Whether most partitions can be bitmap slices.
    pub fn has_slices(&self) -> bool {
        let spans = &self.router.spans;
        spans
            .iter()
            .filter(|span| span.bits() <= self.shape.slice_bits)
            .count()
            * 2
            > spans.len()
    }

    /// A worker's writer to one layer. It may have one at a time.
    pub fn writer(&self, layer: usize, worker: &Worker) -> Box<dyn Insert<K> + '_> {
        Box::new(Writer::new(
            &self.router,
            &self.layers[layer],
            &self.shape,
            self.bench(worker),
        ))
    }

    pub(super) fn bench(&self, worker: &Worker) -> MutexGuard<'_, WorkerBuffers<K>> {
        self.buffers[worker.number()].lock()
    }
}
