//! One task, and the steps that all kinds of job share.

use super::piece::Piece;
use super::sample::Sample;
use super::shuffle::{Inbox, Outbox};
use super::stage::Stage;
use crate::batch::BatchSource;
use crate::engine::group::Side;
use crate::error::Result;
use crate::exec::{self, Worker};
use crate::io::input::Framing;
use crate::pipeline::context::Context;
use crate::pipeline::input::{ChunkSource, InputSet};

/// Of records of one width, only one chunk in so many is sampled.
const SAMPLED_CHUNKS: u64 = 16;

pub struct Task<'t, 'i, 'o> {
    pub stage: Stage,
    pub number: usize,
    /// Unless the task reads only messages.
    pub piece: Option<&'t Piece>,
    /// Of the piece.
    pub side: Side,
    pub has_excepts: bool,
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
pub fn file_of<'c, 'j, 'a>(job: &'c Context<'j, 'a>) -> &'c InputSet<'j, 'a> {
    job.side_files.as_ref().unwrap_or(&job.inputs)
}

impl Task<'_, '_, '_> {
    /// Sends a sample of the piece's keys.
    pub fn sample(&mut self, job: &Context) -> Result<()> {
        let chunks = job.inputs.source;
        let source = ChunkSource::new(&job.inputs);
        let mut sample = Sample::new(self.parts);
        exec::run_here(job.progress, |worker| {
            let mut reader = source.reader(worker)?;

            while let Some(batch) = reader.next()? {
                for key in batch.keys.iter().flatten() {
                    sample.offer(key);
                }
                if let Some(width) = chunks.framing(batch.input).width()
                    && let Some((unread, line)) = chunks.unread()
                {
                    let skipped = (SAMPLED_CHUNKS - 1) * (batch.rows * width) as u64;
                    if unread.end - unread.start > SAMPLED_CHUNKS * skipped {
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
        job: &Context,
        mut take: impl FnMut(&[u8], &Worker) -> Result<()>,
    ) -> Result<()> {
        exec::run_here(job.progress, |worker| {
            for message in &mut *self.inbox {
                worker.check()?;
                take((*message?).as_ref(), worker)?;
            }
            Ok(())
        })
    }
}
