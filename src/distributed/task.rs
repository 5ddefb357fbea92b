//! One task, and the steps that all kinds of job share.

use super::piece::FilePiece;
use super::sample::DistinctSample;
use super::shuffle::{Inbox, Outbox};
use super::stage::Stage;
use crate::batch::BatchSource;
use crate::engine::group::Side;
use crate::error::Result;
use crate::exec::{self, Worker};
use crate::io::input::Framing;
use crate::pipeline::input::{DecodingSource, InputSet};
use crate::pipeline::scan::JobContext;

/// In a file of fixed-width records, one chunk in this many is sampled.
const CHUNKS_PER_SAMPLE: u64 = 16;

pub struct Task<'t, 'i, 'o> {
    pub stage: Stage,
    pub number: usize,
    /// `None` if the task reads only messages.
    pub piece: Option<&'t FilePiece>,
    /// The side of the piece's file.
    pub side: Side,
    pub has_excepts: bool,
    /// The number of files to intersect.
    pub intersects: usize,
    /// How many pieces and parts the whole job has.
    pub pieces: usize,
    pub parts: usize,
    /// The least key of each part but the first.
    pub splitters: &'t [Vec<u8>],
    pub inbox: &'t mut Inbox<'i>,
    pub outbox: &'t mut Outbox<'o>,
}

/// The one file that a task reads.
pub fn file_of<'c, 'j, 'a>(context: &'c JobContext<'j, 'a>) -> &'c InputSet<'j, 'a> {
    context.side_files.as_ref().unwrap_or(&context.inputs)
}

impl Task<'_, '_, '_> {
    /// Sends a sample of the piece's keys.
    pub fn sample(&mut self, context: &JobContext) -> Result<()> {
        let chunks = context.inputs.chunks;
        let source = DecodingSource::new(&context.inputs);
        let mut sample = DistinctSample::new(self.parts);
        exec::run_here(context.progress, |worker| {
            let mut reader = source.reader(worker)?;
            while let Some(batch) = reader.next()? {
                for key in batch.keys.iter().flatten() {
                    sample.offer(key);
                }
                if let Some(width) = chunks.framing(batch.input).width()
                    && let Some((unread, line)) = chunks.unread()
                {
                    let skipped = (CHUNKS_PER_SAMPLE - 1) * (batch.position_count * width) as u64;
                    if unread.end - unread.start > CHUNKS_PER_SAMPLE * skipped {
                        chunks.narrow(unread.start + skipped..unread.end, line);
                    }
                }
            }
            Ok(())
        })?;
        (self.outbox)(&sample.to_bytes())
    }

    /// Gives `take` each message that the task has been sent, on a worker.
    pub fn receive(
        &mut self,
        context: &JobContext,
        mut take: impl FnMut(&[u8], &Worker) -> Result<()>,
    ) -> Result<()> {
        exec::run_here(context.progress, |worker| {
            for message in &mut *self.inbox {
                worker.check()?;
                take((*message?).as_ref(), worker)?;
            }
            Ok(())
        })
    }
}
