//! Looks up any number of sorted keys, on several threads, and drafts a segment of those that pass.

use std::io::{self, Write};

use parking_lot::{Mutex, MutexGuard};

use super::folder::{Finder, Snapshot};
use super::keys::Batch;
use super::rule::Rule;
use super::segment::{Packer, Writer};
use crate::error::Result;
use crate::exec::Worker;
use crate::io::Direct;
use crate::io::output::{OrderedWriter, Sink};

/// A caller's own note on a key. It gets back those of the keys that pass, in order.
pub type Tag = [u64; 2];

pub type TakeTags<'a> = dyn FnMut(&[u8]) -> Result<()> + Send + 'a;

/// Starts a run of tags among the parcels, none of which starts so.
const TAGS_FOLLOW: [u8; 4] = [0xFF; 4];

pub struct SegmentProbe<'a> {
    snapshot: &'a Snapshot,
    /// Without one, all keys pass for now.
    question: Option<Rule>,
    /// Says what the drafted entries are, if there is to be a draft.
    drafting: Option<Rule>,
    buffers: Vec<Mutex<WorkerBuffers>>,
}

struct WorkerBuffers {
    finder: Finder,
    packer: Packer,
    batch: Batch,
    tags: Vec<Tag>,
    passed: Vec<bool>,
    passed_tags: Vec<u8>,
}

impl<'a> SegmentProbe<'a> {
    pub(super) fn new(
        snapshot: &'a Snapshot,
        question: Option<Rule>,
        drafting: Option<Rule>,
        holds_ids: bool,
        threads: usize,
        cache_bytes: usize,
    ) -> Result<Self> {
        let bench = |_| {
            Ok(Mutex::new(WorkerBuffers {
                finder: Finder::new(cache_bytes)?,
                packer: Packer::new(holds_ids)?,
                batch: Batch::default(),
                tags: Vec::new(),
                passed: Vec::new(),
                passed_tags: Vec::new(),
            }))
        };
        Ok(Self {
            snapshot,
            question,
            drafting,
            buffers: (0..threads).map(bench).collect::<Result<_>>()?,
        })
    }

    /// The most that may use it.
    pub fn threads(&self) -> usize {
        self.buffers.len()
    }

    /// For one task's keys, which come after those of the task before.
    pub fn sifter(&self, worker: &Worker) -> ProbeWriter<'_> {
        ProbeWriter {
            sieve: self,
            bench: self.buffers[worker.number()].lock(),
        }
    }
}

pub struct ProbeWriter<'s> {
    sieve: &'s SegmentProbe<'s>,
    bench: MutexGuard<'s, WorkerBuffers>,
}

impl ProbeWriter<'_> {
    /// Either all keys have a tag or none has.
    #[inline(always)]
    pub fn push(
        &mut self,
        key: &[u8],
        digest: u64,
        tag: Option<Tag>,
        out: &mut OrderedWriter,
    ) -> Result<()> {
        self.bench.batch.push(key, digest);
        self.bench.tags.extend(tag);
        if self.bench.batch.is_full() {
            self.sift(out)
        } else {
            Ok(())
        }
    }

    /// Has the next key start afresh if it is below the last, which only a question may be.
    pub fn allow_going_back(&mut self, key: &[u8], out: &mut OrderedWriter) -> Result<()> {
        let batch = &self.bench.batch;
        if !batch.is_empty() && key < batch.key(batch.len() - 1) {
            self.sift(out)
        } else {
            Ok(())
        }
    }

    #[inline(never)]
    fn sift(&mut self, out: &mut OrderedWriter) -> Result<()> {
        let (
            SegmentProbe {
                snapshot,
                question,
                drafting,
                ..
            },
            WorkerBuffers {
                finder,
                packer,
                batch,
                tags,
                passed,
                passed_tags,
            },
        ) = (self.sieve, &mut *self.bench);
        passed.clear();
        passed.resize(batch.len(), true);
        if let Some(rule) = question {
            let is_running = |owner| Ok(snapshot.owners.contains(owner));
            finder.judge(&snapshot.view, batch, rule, None, is_running, passed)?;
        }
        if let Some(rule) = drafting {
            for ((key, digest), _) in batch.iter().zip(&*passed).filter(|(_, passed)| **passed) {
                packer.push(key, rule.outcome(digest), |parcel| out.put(parcel))?;
            }
        }
        passed_tags.clear();
        passed_tags.extend_from_slice(bytemuck::bytes_of(&[TAGS_FOLLOW; 2]));
        for (tag, _) in tags.iter().zip(&*passed).filter(|(_, passed)| **passed) {
            passed_tags.extend_from_slice(bytemuck::bytes_of(tag));
        }
        let len = passed_tags.len() as u32 - 8;
        passed_tags[4..8].copy_from_slice(&len.to_ne_bytes());
        batch.clear();
        tags.clear();
        if len > 0 {
            out.put(passed_tags)
        } else {
            Ok(())
        }
    }

    pub fn finish(mut self, out: &mut OrderedWriter) -> Result<()> {
        self.sift(out)?;
        self.bench.packer.flush(|parcel| out.put(parcel))
    }
}

/// Gives `feed` a sink for parcels and tags, which it hands on to `writer` and `take_tags`.
pub fn collect(
    writer: &mut Writer,
    take_tags: &mut TakeTags,
    feed: impl FnOnce(&Sink) -> Result<()>,
) -> Result<()> {
    feed(&Sink::new(
        "the store".into(),
        Box::new(Direct(Collector { writer, take_tags })),
        None,
    ))
}

struct Collector<'a, 't> {
    writer: &'a mut Writer,
    take_tags: &'a mut TakeTags<'t>,
}

impl Write for Collector<'_, '_> {
    /// An outbox never divides what it was given in one piece.
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut rest = bytes;
        while !rest.is_empty() {
            let taken = match rest
                .strip_prefix(&TAGS_FOLLOW)
                .and_then(<[u8]>::split_first_chunk)
            {
                Some((&len, after)) => {
                    let tags;
                    (tags, rest) = after.split_at(u32::from_ne_bytes(len) as usize);
                    (self.take_tags)(tags)
                }
                None => self.writer.take_parcel(&mut rest),
            };
            taken.map_err(io::Error::other)?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
