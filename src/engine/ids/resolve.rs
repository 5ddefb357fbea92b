//! Turns each partition into its sorted, distinct keys, and writes them in order.

use parking_lot::Mutex;

use super::router::Router;
use super::set::{IdSet, LayerRole, WorkerBuffers};
use super::span::Span;
use super::writer::{Layer, Writer, sort_buffers};
use super::{Insert, bitmap, negatives_first, sample_queue};
use crate::engine::ranges::RangeFinisher;
use crate::engine::sort::radix;
use crate::error::Result;
use crate::exec::Progress;
use crate::exec::{self, Worker};
use crate::key::IntKey;
use crate::spill::SpillQueue;
use crate::sys::Scratch;

/// Scanning a bitmap is faster than sorting while it has at most so many bits a key.
const BITS_PER_KEY: u64 = 256;

/// Takes one partition's IDs, as the worker's task.
type VisitPart<'a, K> = dyn Fn(SortedIds<K>, &Worker) -> Result<()> + Sync + 'a;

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
    /// Gives `take` all the IDs in order, some at a time.
    #[inline(always)]
    pub fn for_each_batch(self, mut take: impl FnMut(&[K]) -> Result<()>) -> Result<()> {
        match self {
            Self::List(ids) => take(ids),
            Self::Bitmap {
                first,
                words,
                buffer,
            } => bitmap::for_each_batch(first, words, buffer, take),
        }
    }
}

/// One partition, with its piles from every layer.
struct Part<'s> {
    span: Span,
    staged: Vec<SpillQueue<'s>>,
    folded: Vec<SpillQueue<'s>>,
    /// Its share of the phase's work.
    weight: u64,
}

#[derive(PartialEq)]
enum Method {
    Bitmap,
    Sort,
    Split,
}

struct Resolver<'a, 's, K: IntKey> {
    set: &'a IdSet<'s, K>,
    visit: &'a VisitPart<'a, K>,
    progress: &'a Progress,
}

impl<K: IntKey> IdSet<'_, K> {
    /// Of all its piles, which is the work that [`for_each_part`](Self::for_each_part) reports progress in.
    pub fn bytes(&self) -> u64 {
        let folded = |layer: &Layer| {
            layer
                .folded
                .iter()
                .map(|queue| queue.lock().bytes())
                .sum::<u64>()
        };
        self.layers
            .iter()
            .map(|layer| layer.staged.bytes() + folded(layer))
            .sum()
    }

    /// Shows `visit` each partition. The partitions are tasks, numbered in the order of their IDs.
    pub fn for_each_part(mut self, progress: &Progress, visit: &VisitPart<K>) -> Result<()> {
        let mut parts = parts_of(&self.router, std::mem::take(&mut self.layers));
        let resolver = Resolver {
            set: &self,
            visit,
            progress,
        };
        if self.wraps {
            parts = negatives_first(
                parts,
                |part| part.span,
                |part, router| resolver.route(part, router),
            )?;
        }
        resolver.finish_all(parts, self.shape.threads, progress)
    }
}

fn parts_of<'s>(router: &Router, layers: Vec<Layer<'s>>) -> Vec<Part<'s>> {
    let empty = |&span| Part {
        span,
        staged: Vec::new(),
        folded: Vec::new(),
        weight: 0,
    };
    let mut parts: Vec<_> = router.spans.iter().map(empty).collect();
    for layer in layers {
        for ((part, staged), folded) in parts
            .iter_mut()
            .zip(layer.staged.into_queues())
            .zip(layer.folded)
        {
            let folded = folded.into_inner();
            part.weight += staged.bytes() + folded.bytes();
            part.staged.push(staged);
            part.folded.push(folded);
        }
    }
    parts.retain(|part| part.staged[0].blocks() + part.folded[0].blocks() > 0);
    parts
}

impl<'s, K: IntKey> Resolver<'_, 's, K> {
    fn method(&self, part: &Part) -> Method {
        let (count, words) = (part.span.count(&part.staged[0]), part.span.words() as u64);
        let work_bytes = self.set.shape.work_bytes as u64;
        let fits_bitmap = words * 8 * part.staged.len().min(2) as u64 <= work_bytes;
        let fits_sort = (count + 1) * 2 * size_of::<K>() as u64 <= work_bytes;
        let is_folded = part.folded.iter().any(|queue| queue.blocks() > 0);
        match fits_sort {
            _ if is_folded || (fits_bitmap && words * 64 / BITS_PER_KEY <= count) => Method::Bitmap,
            true => Method::Sort,
            false if fits_bitmap => Method::Bitmap,
            false => Method::Split,
        }
    }

    /// Divides a partition that has no slice.
    fn route(&self, mut part: Part<'s>, router: &Router) -> Result<Vec<Part<'s>>> {
        let (IdSet { pool, shape, .. }, span) = (self.set, part.span);
        let layers: Vec<_> = part
            .staged
            .iter()
            .map(|_| Layer::new(pool, router, shape.slice_bits, 0, false))
            .collect();
        for (staged, layer) in part.staged.iter_mut().zip(&layers) {
            let staged = Mutex::new(staged);
            exec::run(shape.threads, self.progress, |worker| {
                let mut writer = Writer::new(router, layer, shape, self.set.bench(worker));
                let mut keys = Scratch::<K>::new(pool.payload())?;
                while let Some(block) = worker.check().and_then(|()| staged.lock().pop())? {
                    let keys = keys.first_mut(block.bytes().len() / span.width());
                    span.unpack(block.bytes(), keys);
                    writer.insert(keys)?;
                }
                Box::new(writer).finish()
            })?;
        }
        let mut parts = parts_of(router, layers);
        let total = u128::from(parts.iter().map(|part| part.weight).sum::<u64>());
        for piece in &mut parts {
            piece.weight = (u128::from(piece.weight) * u128::from(part.weight) / total) as u64;
        }
        Ok(parts)
    }

    fn bitmap_of<'w>(&self, part: &mut Part, work: &'w mut Scratch<u64>) -> Result<&'w [u64]> {
        let len = part.span.words();
        let (words, other) = work
            .first_mut(len * part.staged.len().min(2))
            .split_at_mut(len);
        for ((staged, folded), &role) in part
            .staged
            .iter_mut()
            .zip(&mut part.folded)
            .zip(&self.set.roles)
        {
            if role == LayerRole::Main {
                bitmap::load(part.span, folded, staged, words)?;
            } else {
                bitmap::load(part.span, folded, staged, other)?;
                bitmap::combine(words, other, role == LayerRole::Intersect);
            }
        }
        Ok(words)
    }

    fn sorted<'w>(&self, part: &mut Part, work: &'w mut Scratch<u64>) -> Result<&'w [K]> {
        let (span, payload) = (part.span, self.set.pool.payload());
        // Another layer is sorted in pieces, in the two halves of the spare buffer.
        let others = part.staged[1..].iter().map(|queue| 2 * span.count(queue));
        let (keys, spare) =
            sort_buffers::<K>(work, others.fold(span.count(&part.staged[0]), u64::max));
        let mut count = span.load(&mut part.staged[0], payload, keys)?;
        count = radix::sort_distinct(&mut keys[..count], spare);
        let (piece, spare) = spare.split_at_mut(spare.len() / 2);
        for (staged, &role) in part.staged.iter_mut().zip(&self.set.roles).skip(1) {
            let mut shared = vec![0u64; count.div_ceil(64)];
            while staged.blocks() > 0 {
                let len = span.load(staged, payload, piece)?;
                radix::sort_by_key(&mut piece[..len], spare, K::into);
                mark_shared(&keys[..count], &piece[..len], &mut shared);
            }
            let mut kept = 0;
            for index in 0..count {
                keys[kept] = keys[index];
                kept += usize::from(
                    (shared[index / 64] >> (index % 64) & 1 == 1) == (role == LayerRole::Intersect),
                );
            }
            count = kept;
        }
        Ok(&keys[..count])
    }
}

impl<'s, K: IntKey> RangeFinisher<Part<'s>> for Resolver<'_, 's, K> {
    fn is_too_large(&self, part: &Part) -> bool {
        self.method(part) == Method::Split
    }

    /// Routes a partition that is too large to sort into smaller ones, by its own quantiles.
    fn split(&self, part: Part<'s>) -> Result<Vec<Part<'s>>> {
        let shape = &self.set.shape;
        let (span, count) = (part.span, part.span.count(&part.staged[0]));
        let router = Router::splitting(span, count, size_of::<K>(), shape, |fan_out| {
            sample_queue(&part.staged[0], span.width(), fan_out, |key| {
                let mut unpacked = [0];
                span.unpack(key, &mut unpacked);
                unpacked[0]
            })
        })?;
        self.route(part, &router)
    }

    fn finish(&self, part: &mut Part, worker: &Worker) -> Result<()> {
        let WorkerBuffers { work, keys, .. } = &mut *self.set.bench(worker);
        let ids = match self.method(part) {
            Method::Bitmap => SortedIds::Bitmap {
                first: part.span.first,
                words: self.bitmap_of(part, work)?,
                buffer: keys,
            },
            _ => SortedIds::List(self.sorted(part, work)?),
        };
        (self.visit)(ids, worker)?;
        self.progress.advance(part.weight, 0);
        Ok(())
    }
}

/// Sets the bit of each of the sorted `keys` that is among the sorted `others`.
fn mark_shared<K: IntKey>(keys: &[K], others: &[K], shared: &mut [u64]) {
    let (mut index, mut other) = (0, 0);
    while let (Some(a), Some(b)) = (keys.get(index), others.get(other)) {
        shared[index / 64] |= u64::from(a == b) << (index % 64);
        index += usize::from(a <= b);
        other += usize::from(b <= a);
    }
}
