//! Sends each record where its verdict says: to the output or the sorter, or among the dropped.

use super::Context;
use super::spec::Appends;
use crate::crew::{Turnstile, Worker};
use crate::error::Result;
use crate::format::{Batch, Renderer, list_key};
use crate::key::is_keyless;
use crate::sink::Queue;
use crate::sort::{Inlet, Sorter};
use crate::source::Chunk;
use crate::sys::Scratch;

/// How each output writes a record.
#[derive(Clone, Copy)]
pub struct Renderers {
    pub main: Renderer,
    pub dropped: Renderer,
    pub appended: Renderer,
}

/// Stands between the selection and the outputs, for a store or a filter to have its say.
pub trait Screen: Sync {
    /// One worker's part. A screener that needs chunks in order has every one pass `gate`.
    fn screener<'w>(
        &'w self,
        gate: &'w Turnstile,
        worker: &'w Worker,
    ) -> Result<Box<dyn Screener + 'w>>;

    /// The start of what it would give the sorter for `key`, if that is not the key itself.
    fn sorted_form(&self, _key: &[u8]) -> Option<Vec<u8>> {
        None
    }
}

pub trait Screener {
    /// Sets the counts of the records that do not pass to 0, or returns false if it has taken the
    /// chunk for a later pass.
    fn screen(
        &mut self,
        batch: &Batch,
        chunk: &Chunk,
        counts: &mut [u64],
        inlet: Option<&mut Inlet>,
    ) -> Result<bool>;

    fn finish(self: Box<Self>) -> Result<()> {
        Ok(())
    }
}

/// The outputs as one crew shares them.
pub struct Delivery<'d, 'j, 'a> {
    job: &'j Context<'j, 'a>,
    sorter: Option<&'d Sorter<'j>>,
    screen: Option<(&'d dyn Screen, Turnstile)>,
    main: Queue<'j, 'a>,
    dropped: Option<Queue<'j, 'a>>,
    appended: Option<Queue<'j, 'a>>,
}

impl<'d, 'j, 'a> Delivery<'d, 'j, 'a> {
    pub fn new(
        job: &'j Context<'j, 'a>,
        sorter: Option<&'d Sorter<'j>>,
        screen: Option<&'d dyn Screen>,
    ) -> Self {
        let screen = screen.map(|screen| (screen, Turnstile::default()));
        let outputs = job.outputs;
        let (dropped, appended) =
            (outputs.dropped.as_ref().map(Queue::new), outputs.appended.as_ref().map(Queue::new));
        Self { job, sorter, screen, main: Queue::new(&outputs.main), dropped, appended }
    }

    pub fn needs_keys(&self) -> bool {
        self.sorter.is_some()
            || self.screen.is_some()
            || self.appended.is_some()
            || !self.job.spec.format.is_text()
            || self.job.spec.format.holds_ids()
    }

    pub fn courier(&'d self, worker: &'d Worker) -> Result<Courier<'d, 'j, 'a>> {
        let buffer = Scratch::new(self.job.plan.out_bytes)?;
        let screener =
            self.screen.as_ref().map(|(screen, gate)| screen.screener(gate, worker)).transpose()?;
        Ok(Courier {
            delivery: self,
            worker,
            screener,
            inlet: self.sorter.map(Sorter::inlet),
            buffer,
        })
    }
}

/// One worker's part in a [`Delivery`].
pub struct Courier<'d, 'j, 'a> {
    delivery: &'d Delivery<'d, 'j, 'a>,
    worker: &'d Worker<'d>,
    inlet: Option<Inlet<'d, 'j>>,
    screener: Option<Box<dyn Screener + 'd>>,
    buffer: Scratch<u8>,
}

impl Courier<'_, '_, '_> {
    /// `counts` has one for each record of the chunk, which is 0 if it is dropped.
    pub fn deliver(&mut self, batch: &Batch, chunk: &Chunk, counts: &mut [u64]) -> Result<()> {
        let Delivery { job, main, dropped, appended, .. } = self.delivery;
        if let Some(screener) = &mut self.screener
            && !screener.screen(batch, chunk, counts, self.inlet.as_mut())?
        {
            return Ok(());
        }
        let chunk = &chunk.bytes;
        let (records, keys, renderers) = (batch.records(chunk), batch.keys(chunk), job.renderers());
        let verdicts = || {
            records.iter().map(Option::unwrap_or_default).zip(counts.iter().copied()).enumerate()
        };
        let kept = || verdicts().filter(|(_, (_, count))| *count > 0);
        let key = |index| keys.get(index).unwrap_or_default();
        job.tally.written.add(counts.iter().filter(|&&count| count > 0).count() as u64);

        if job.writes_nothing() {
            return Ok(());
        } else if let Some(inlet) = &mut self.inlet {
            for (index, (record, count)) in kept() {
                inlet.push(key(index), record, count)?;
            }
        } else {
            let mut out = main.outbox(self.worker, &mut self.buffer);
            if job.spec.selection.counts {
                kept().try_for_each(|(_, (record, count))| {
                    renderers.main.counted(record, count, &mut out)
                })?;
            } else {
                renderers.main.all(records, counts, false, &mut out)?;
            }
            out.end_task()?;
        }
        if let Some(queue) = dropped {
            let mut out = queue.outbox(self.worker, &mut self.buffer);
            renderers.dropped.all(records, counts, true, &mut out)?;
            out.end_task()?;
        }
        if let Some(queue) = appended {
            let mut out = queue.outbox(self.worker, &mut self.buffer);
            let has_key =
                |&(index, _): &(usize, _)| !job.spec.rules.has_fields || !is_keyless(key(index));
            kept().filter(has_key).try_for_each(|(index, (record, _))| match job.spec.appends {
                Some(Appends::Keys { several }) => {
                    list_key(key(index), job.spec.rules.has_fields, several, &mut out)
                }
                _ => renderers.appended.plain(record, &mut out),
            })?;
            out.end_task()?;
        }
        Ok(())
    }

    pub fn finish(self) -> Result<()> {
        self.screener.map_or(Ok(()), |screener| screener.finish())?;
        self.inlet.map_or(Ok(()), Inlet::finish)
    }
}
