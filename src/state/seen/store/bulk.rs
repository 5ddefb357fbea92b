//! Applies an operation to any number of keys, in two steps: `probe` and `apply_probed`.

use super::open::{SeenStore, StoreBackend};
use crate::error::Result;
use crate::exec::{Phase, Progress};
use crate::state::seen::finder::KeyFinder;
use crate::state::seen::folder::FolderSnapshot;
use crate::state::seen::key_batch::KeyBatch;
use crate::state::seen::operation::{Action, Operation};
use crate::state::seen::pending::{PendingKeys, PendingStorage, for_each_batch};
use crate::state::seen::probe::{ProbeRequest, SegmentProbe};
use crate::state::seen::segment::{BlockPacker, PendingSegment, Segment, SegmentWriter};

/// The keys that passed against a snapshot of the store.
pub struct ProbedKeys {
    operation: Operation,
    snapshot: FolderSnapshot,
    pending: PendingSegment,
    /// A folder lists the segment even if its keys are few enough for the journal. That is for one
    /// of many batches that are to be committed in one step.
    pub must_list: bool,
}

impl SeenStore {
    /// Looks up the sorted keys that `feed` pushes into the probe, and changes no entry.
    pub fn probe(
        &mut self,
        request: ProbeRequest,
        feed: impl FnOnce(&SegmentProbe) -> Result<()>,
    ) -> Result<ProbedKeys> {
        let operation = request.operation;
        let snapshot = match &mut self.backend {
            StoreBackend::Folder(folder) => folder.snapshot(operation.action)?,
            StoreBackend::Absent | StoreBackend::Redis(_) => FolderSnapshot::default(),
        };
        // Redis is not asked until `apply_probed`.
        let known = (!self.is_redis()).then_some(&snapshot);
        let writer = self.segment_writer(operation.action);
        let probe = SegmentProbe::new(request, known, self.limits, writer)?;
        feed(&probe)?;
        let pending = probe.finish()?;
        Ok(ProbedKeys {
            operation,
            snapshot,
            pending,
            must_list: false,
        })
    }

    /// Claims, remembers or forgets the probed keys, as their operation says.
    ///
    /// A key may fail after all, because another process has taken it or because Redis had not
    /// been asked. `on_rejected` gets the index of each such key among the probed keys, in order.
    pub fn apply_probed(
        &mut self,
        probed: ProbedKeys,
        progress: &Progress,
        on_rejected: &mut dyn FnMut(u64) -> Result<()>,
    ) -> Result<PendingKeys> {
        let ProbedKeys {
            operation,
            snapshot,
            pending,
            must_list,
        } = probed;
        let meta = pending.segment.meta;
        let is_claimed = operation.action == Action::Claim && meta.entries > 0;
        let is_listed =
            (must_list && meta.entries > 0) || !KeyBatch::is_small(meta.entries, meta.key_bytes);
        let recheck = Recheck {
            writer: self.segment_writer(operation.action),
            operation,
            progress,
            on_rejected,
        };
        let storage = match &mut self.backend {
            StoreBackend::Absent => PendingStorage::Unlisted(pending),
            StoreBackend::Folder(_) if !operation.action.writes() => {
                PendingStorage::Unlisted(pending)
            }
            StoreBackend::Folder(folder) if is_listed && !is_claimed => {
                folder.append_segment(&pending)?;
                PendingStorage::Unlisted(pending)
            }
            StoreBackend::Folder(folder) if is_listed => {
                let mut finder = KeyFinder::new(self.limits.thread_cache_bytes())?;
                let claim = || {
                    let Some(changes) = folder.claim_segment(&pending, snapshot)? else {
                        return Ok(pending);
                    };
                    let narrowed = recheck.run(&pending.segment, |batch, passed| {
                        let is_running = |owner| Ok(changes.owners.contains(owner));
                        finder.decide(&changes.view, batch, &operation, None, is_running, passed)
                    })?;
                    if narrowed.segment.meta.entries == meta.entries {
                        return Ok(pending);
                    }
                    folder.replace_claims(&[meta.id], &narrowed)?;
                    Result::<_>::Ok(narrowed)
                };
                PendingStorage::Listed(claim().inspect_err(|_| folder.abandon_claims())?)
            }
            // Redis, and keys that are few enough for a folder's journal, go batch by batch.
            StoreBackend::Folder(_) | StoreBackend::Redis(_) => {
                drop(snapshot);
                let passed = recheck.run(&pending.segment, |batch, passed| {
                    self.apply(batch, &operation, passed)
                });
                PendingStorage::Unlisted(passed.inspect_err(|_| self.abandon_claims())?)
            }
        };
        Ok(PendingKeys {
            storage,
            is_claimed,
        })
    }
}

/// A second test of probed keys, against the store as it is now.
struct Recheck<'a> {
    writer: SegmentWriter,
    operation: Operation,
    progress: &'a Progress,
    on_rejected: &'a mut dyn FnMut(u64) -> Result<()>,
}

impl Recheck<'_> {
    /// Copies the keys of `segment` that `decide` passes into a new segment.
    fn run(
        mut self,
        segment: &Segment,
        mut decide: impl FnMut(&KeyBatch, &mut Vec<bool>) -> Result<()>,
    ) -> Result<PendingSegment> {
        let progress = self.progress;
        let mut packer = BlockPacker::new(segment.holds_ids)?;
        let mut passed = Vec::new();
        let mut indexes = 0..;
        progress.begin(Phase::Recall, Some(segment.meta.entries));
        for_each_batch(segment, |batch| {
            progress.check()?;
            decide(batch, &mut passed)?;
            progress.advance(batch.len() as u64, batch.bytes() as u64);
            for (((key, digest), &passed), index) in batch.iter().zip(&passed).zip(&mut indexes) {
                if passed {
                    let entry = self.operation.committed_entry(digest);
                    packer.push(key, entry, |block| self.writer.put(block))?;
                } else {
                    (self.on_rejected)(index)?;
                }
            }
            Ok(())
        })?;
        packer.flush(|block| self.writer.put(block))?;
        self.writer.finish()
    }
}
