//! Looks up any number of sorted keys on several threads, and packs those that pass into a
//! pending segment. A key *passes* if its record is to be written.
//!
//! Each task takes a [`ProbeWriter`], pushes its keys in order, and finishes it. A task's keys come
//! after those of the task before.

use parking_lot::MutexGuard;

use super::finder::KeyFinder;
use super::folder::FolderSnapshot;
use super::key_batch::KeyBatch;
use super::limits::StoreLimits;
use super::operation::Operation;
use super::segment::{
    BlockBuffer, BlockPacker, OrderedSegmentWriter, PendingSegment, SegmentWriter,
};
use crate::error::Result;
use crate::exec::{OrderedConsumer, PerWorker, Worker};
use crate::sys::Scratch;

/// A caller's own note on a key. The caller gets back the tags of the keys that pass, in order.
pub type ProbeTag = [u64; 2];

pub type TakeTags<'a> = dyn FnMut(&[ProbeTag]) -> Result<()> + Send + 'a;

/// What a caller asks of a probe.
pub struct ProbeRequest<'a> {
    pub operation: Operation,
    pub longest_key: usize,
    /// Each thread's buffer for results that wait for their turn.
    pub buffer_bytes: usize,
    /// If this is `None`, keys have no tags, and the keys that pass are always packed.
    pub take_tags: Option<&'a mut TakeTags<'a>>,
}

pub struct SegmentProbe<'p, 'a> {
    /// `None` for Redis: all keys pass the probe, and are looked up afterwards.
    snapshot: Option<&'p FolderSnapshot>,
    operation: Operation,
    /// False if the caller needs only the tags.
    packs_keys: bool,
    segment: OrderedSegmentWriter,
    tags: Option<OrderedConsumer<&'a mut TakeTags<'a>>>,
    buffers: PerWorker<ProbeBuffers>,
}

struct ProbeBuffers {
    finder: KeyFinder,
    packer: BlockPacker,
    batch: KeyBatch,
    tags: Vec<ProbeTag>,
    passed: Vec<bool>,
    passed_tags: Scratch<ProbeTag>,
    blocks: BlockBuffer,
}

impl<'p, 'a> SegmentProbe<'p, 'a> {
    pub(super) fn new(
        request: ProbeRequest<'a>,
        snapshot: Option<&'p FolderSnapshot>,
        limits: StoreLimits,
        segment: SegmentWriter,
    ) -> Result<Self> {
        let ProbeRequest {
            operation,
            longest_key,
            buffer_bytes,
            take_tags,
        } = request;
        let packs_keys = snapshot.is_none() || take_tags.is_none() || operation.action.writes();
        let tag_bytes = if take_tags.is_none() {
            0
        } else if packs_keys {
            buffer_bytes / 2
        } else {
            buffer_bytes
        };
        let longest_stored = snapshot.map_or(0, |snapshot| snapshot.view.longest_key());
        let buffers = PerWorker::new(limits.threads_for(longest_key.max(longest_stored)), || {
            Ok(ProbeBuffers {
                finder: KeyFinder::new(limits.thread_cache_bytes())?,
                packer: BlockPacker::new(segment.holds_ids)?,
                batch: KeyBatch::default(),
                tags: Vec::new(),
                passed: Vec::new(),
                passed_tags: Scratch::new(tag_bytes / size_of::<ProbeTag>())?,
                blocks: BlockBuffer::new(buffer_bytes - tag_bytes)?,
            })
        })?;
        Ok(Self {
            snapshot,
            operation,
            packs_keys,
            segment: OrderedSegmentWriter::new(segment),
            tags: take_tags.map(OrderedConsumer::new),
            buffers,
        })
    }

    /// The maximum number of threads that may use this probe.
    pub fn threads(&self) -> usize {
        self.buffers.threads()
    }

    pub fn writer<'w>(&'w self, worker: &'w Worker) -> ProbeWriter<'w, 'p, 'a> {
        ProbeWriter {
            probe: self,
            worker,
            buffers: self.buffers.get(worker),
        }
    }

    pub(super) fn finish(self) -> Result<PendingSegment> {
        self.segment.into_inner().finish()
    }
}

/// Takes the keys of one task.
pub struct ProbeWriter<'w, 'p, 'a> {
    probe: &'w SegmentProbe<'p, 'a>,
    worker: &'w Worker<'w>,
    buffers: MutexGuard<'w, ProbeBuffers>,
}

impl ProbeWriter<'_, '_, '_> {
    #[inline(always)]
    pub fn push(&mut self, key: &[u8], digest: u64, tag: Option<ProbeTag>) -> Result<()> {
        self.buffers.batch.push(key, digest);
        self.buffers.tags.extend(tag);
        if self.buffers.batch.is_full() {
            self.probe_batch()
        } else {
            Ok(())
        }
    }

    /// Lets `key` be pushed next even if it is below the last key. That happens when repeated keys
    /// are sorted with their positions appended, and contain zero bytes. Only an operation that
    /// changes no store has repeated keys. For Redis they are still packed, into a temporary
    /// segment that is only ever read from start to end.
    pub fn flush_if_out_of_order(&mut self, key: &[u8]) -> Result<()> {
        let batch = &self.buffers.batch;
        if !batch.is_empty() && key < batch.key(batch.len() - 1) {
            self.probe_batch()
        } else {
            Ok(())
        }
    }

    #[inline(never)]
    fn probe_batch(&mut self) -> Result<()> {
        let SegmentProbe {
            snapshot,
            operation,
            packs_keys,
            segment,
            ..
        } = self.probe;
        let ProbeBuffers {
            finder,
            packer,
            batch,
            passed,
            blocks,
            ..
        } = &mut *self.buffers;
        passed.clear();
        passed.resize(batch.len(), true);
        if let Some(snapshot) = snapshot {
            let is_running = |owner| Ok(snapshot.owners.contains(owner));
            finder.decide(&snapshot.view, batch, operation, None, is_running, passed)?;
        }
        if *packs_keys {
            for ((key, digest), _) in batch.iter().zip(&*passed).filter(|(_, passed)| **passed) {
                packer.push(key, operation.committed_entry(digest), |block| {
                    blocks.put(block, segment, self.worker)
                })?;
            }
        }
        batch.clear();
        for index in 0..self.buffers.tags.len() {
            let ProbeBuffers {
                tags,
                passed,
                passed_tags,
                ..
            } = &mut *self.buffers;
            if passed[index] {
                passed_tags.push(tags[index]);
                if passed_tags.len() == passed_tags.capacity() {
                    self.flush_tags()?;
                }
            }
        }
        self.buffers.tags.clear();
        Ok(())
    }

    fn flush_tags(&mut self) -> Result<()> {
        if let Some(consumer) = &self.probe.tags {
            consumer.consume(self.worker, |take| take(&self.buffers.passed_tags))?;
        }
        self.buffers.passed_tags.clear();
        Ok(())
    }

    /// Ends the worker's task.
    pub fn finish(mut self) -> Result<()> {
        self.probe_batch()?;
        let segment = &self.probe.segment;
        let ProbeBuffers { packer, blocks, .. } = &mut *self.buffers;
        packer.flush(|block| blocks.put(block, segment, self.worker))?;
        blocks.end_task(segment, self.worker)?;
        self.flush_tags()?;
        match &self.probe.tags {
            Some(consumer) => consumer.end_task(self.worker),
            None => Ok(()),
        }
    }
}
