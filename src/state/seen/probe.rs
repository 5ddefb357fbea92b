//! Looks up any number of sorted keys on several threads, and packs those that pass into a
//! pending segment.
//!
//! Each task takes a [`ProbeWriter`], pushes its keys in order, and finishes it. A task's keys come
//! after those of the task before.

use parking_lot::MutexGuard;

use super::folder::{Finder, Snapshot};
use super::keys::Batch;
use super::limits::StoreLimits;
use super::rule::Rule;
use super::segment::{BlockBuffer, Packer, PendingSegment, SharedWriter, Writer};
use crate::error::Result;
use crate::exec::{OrderedConsumer, PerWorker, Worker};
use crate::sys::Scratch;

/// A caller's own note on a key. The caller gets back the tags of the keys that pass, in order.
pub type Tag = [u64; 2];

pub type TakeTags<'a> = dyn FnMut(&[Tag]) -> Result<()> + Send + 'a;

/// What a caller asks of a probe.
pub struct ProbeRequest<'a> {
    pub rule: Rule,
    pub longest_key: usize,
    /// Each thread's buffer for results that wait for their turn.
    pub buffer_bytes: usize,
    /// Without it, keys have no tags, and those that pass are always put in the pending segment.
    pub take_tags: Option<&'a mut TakeTags<'a>>,
}

pub struct SegmentProbe<'p, 'a> {
    /// Without one, all keys pass for now.
    snapshot: Option<&'p Snapshot>,
    rule: Rule,
    packs_keys: bool,
    segment: SharedWriter,
    tags: Option<OrderedConsumer<&'a mut TakeTags<'a>>>,
    buffers: PerWorker<ProbeBuffers>,
}

struct ProbeBuffers {
    finder: Finder,
    packer: Packer,
    batch: Batch,
    tags: Vec<Tag>,
    passed: Vec<bool>,
    passed_tags: Scratch<Tag>,
    blocks: BlockBuffer,
}

impl<'p, 'a> SegmentProbe<'p, 'a> {
    pub(super) fn new(
        request: ProbeRequest<'a>,
        snapshot: Option<&'p Snapshot>,
        limits: StoreLimits,
        holds_ids: bool,
        segment: Writer,
    ) -> Result<Self> {
        let ProbeRequest {
            rule,
            longest_key,
            buffer_bytes,
            take_tags,
        } = request;
        let packs_keys = snapshot.is_none() || take_tags.is_none() || rule.act.writes();
        let tag_bytes = match (&take_tags, packs_keys) {
            (None, _) => 0,
            (Some(_), true) => buffer_bytes / 2,
            (Some(_), false) => buffer_bytes,
        };
        let longest_stored = snapshot.map_or(0, |snapshot| snapshot.view.longest_key());
        let buffers = PerWorker::new(limits.threads_for(longest_key.max(longest_stored)), || {
            Ok(ProbeBuffers {
                finder: Finder::new(limits.thread_cache_bytes())?,
                packer: Packer::new(holds_ids)?,
                batch: Batch::default(),
                tags: Vec::new(),
                passed: Vec::new(),
                passed_tags: Scratch::new(tag_bytes / size_of::<Tag>())?,
                blocks: BlockBuffer::new(buffer_bytes - tag_bytes)?,
            })
        })?;
        Ok(Self {
            snapshot,
            rule,
            packs_keys,
            segment: SharedWriter::new(segment),
            tags: take_tags.map(OrderedConsumer::new),
            buffers,
        })
    }

    /// The most threads that may use it.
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
    pub fn push(&mut self, key: &[u8], digest: u64, tag: Option<Tag>) -> Result<()> {
        self.buffers.batch.push(key, digest);
        self.buffers.tags.extend(tag);
        if self.buffers.batch.is_full() {
            self.probe_batch()
        } else {
            Ok(())
        }
    }

    /// Lets the next key be below the last. Only a rule that writes nothing allows that.
    pub fn allow_going_back(&mut self, key: &[u8]) -> Result<()> {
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
            rule,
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
            finder.judge(&snapshot.view, batch, rule, None, is_running, passed)?;
        }
        if *packs_keys {
            for ((key, digest), _) in batch.iter().zip(&*passed).filter(|(_, passed)| **passed) {
                packer.push(key, rule.outcome(digest), |block| {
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
