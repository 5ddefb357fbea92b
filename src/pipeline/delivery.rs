//! Sends each record where its verdict says: to the output or the sorter, or among the dropped.

use super::Context;
use crate::engine::sort::{SortWriter, Sorter};
use crate::error::{Error, Result};
use crate::exec::{Sequencer, Worker};
use crate::format::table::{RowWriter, Unwritable};
use crate::format::{BatchBuilder, Renderer, list_key};
use crate::io::input::Chunk;
use crate::io::output::{OrderedOutput, OrderedWriter};
use crate::key::is_keyless;
use crate::plan::spec::Appends;
use crate::sys::Scratch;

/// Stands between the selection and the outputs, for a store or a filter to have its say.
pub trait Screen: Sync {
    /// One worker's part. A screener that needs chunks in order has every one pass `gate`.
    fn screener<'w>(
        &'w self,
        gate: &'w Sequencer,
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
        batch: &BatchBuilder,
        chunk: &Chunk,
        counts: &mut [u64],
        inlet: Option<&mut SortWriter>,
    ) -> Result<bool>;

    fn finish(self: Box<Self>) -> Result<()> {
        Ok(())
    }
}

/// The outputs as one crew shares them.
pub struct Delivery<'d, 'j, 'a> {
    job: &'j Context<'j, 'a>,
    sorter: Option<&'d Sorter<'j>>,
    screen: Option<(&'d dyn Screen, Sequencer)>,
    main: OrderedOutput<'j, 'a>,
    dropped: Option<OrderedOutput<'j, 'a>>,
    appended: Option<OrderedOutput<'j, 'a>>,
}

impl<'d, 'j, 'a> Delivery<'d, 'j, 'a> {
    pub fn new(
        job: &'j Context<'j, 'a>,
        sorter: Option<&'d Sorter<'j>>,
        screen: Option<&'d dyn Screen>,
    ) -> Self {
        let screen = screen.map(|screen| (screen, Sequencer::default()));
        let outputs = job.outputs;
        let (dropped, appended) = (
            outputs.dropped.as_ref().map(OrderedOutput::new),
            outputs.appended.as_ref().map(OrderedOutput::new),
        );
        Self {
            job,
            sorter,
            screen,
            main: OrderedOutput::new(&outputs.main),
            dropped,
            appended,
        }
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
        let screener = self
            .screen
            .as_ref()
            .map(|(screen, gate)| screen.screener(gate, worker))
            .transpose()?;
        Ok(Courier {
            delivery: self,
            worker,
            screener,
            inlet: self.sorter.map(Sorter::writer),
            buffer,
            row: Scratch::default(),
        })
    }
}

/// One worker's part in a [`Delivery`].
pub struct Courier<'d, 'j, 'a> {
    delivery: &'d Delivery<'d, 'j, 'a>,
    worker: &'d Worker<'d>,
    inlet: Option<SortWriter<'d, 'j>>,
    screener: Option<Box<dyn Screener + 'd>>,
    buffer: Scratch<u8>,
    /// For a row that is rewritten.
    row: Scratch<u8>,
}

impl Courier<'_, '_, '_> {
    /// `counts` has one for each record of the chunk, which is 0 if it is dropped.
    pub fn deliver(
        &mut self,
        batch: &BatchBuilder,
        chunk: &Chunk,
        counts: &mut [u64],
    ) -> Result<()> {
        let Delivery {
            job,
            main,
            dropped,
            appended,
            ..
        } = self.delivery;
        if let Some(screener) = &mut self.screener
            && !screener.screen(batch, chunk, counts, self.inlet.as_mut())?
        {
            return Ok(());
        }
        job.tally
            .written
            .add(counts.iter().filter(|&&count| count > 0).count() as u64);
        if job.writes_nothing() {
            return Ok(());
        }
        let Self {
            worker,
            inlet,
            buffer,
            row,
            ..
        } = self;
        let mut judged = Judged {
            job,
            batch,
            chunk,
            counts,
            row,
        };
        let (keys, is_counted) = (batch.keys(&chunk.bytes), job.spec.selection.counts);
        let key = |index| keys.get(index).unwrap_or_default();

        if let Some(inlet) = inlet {
            judged.for_each(
                Subset::Kept,
                &job.renderers.main,
                |index, record, count| match job.sort_key(key(index)) {
                    Some(sort_key) => inlet.push(&sort_key, record, count),
                    None => inlet.push(key(index), record, count),
                },
            )?;
            // These sort first, so they need not wait.
            if job.spec.keeps_null_lines {
                let mut out = main.writer(worker, buffer);
                batch
                    .null_lines
                    .iter()
                    .try_for_each(|&line| job.write_null_line(line, is_counted, &mut out))?;
                out.end_task()?;
            }
        } else {
            judged.write(
                Subset::Kept,
                &job.renderers.main,
                is_counted,
                main.writer(worker, buffer),
            )?;
        }
        if let Some(output) = dropped {
            judged.write(
                Subset::Dropped,
                &job.renderers.dropped,
                false,
                output.writer(worker, buffer),
            )?;
        }
        if let Some(output) = appended {
            let (mut out, renderer) = (output.writer(worker, buffer), job.list_renderer());
            let has_fields = job.spec.rules.has_fields;
            judged.for_each(Subset::Listed, &renderer, |index, record, _| {
                match job.spec.appends {
                    _ if has_fields && is_keyless(key(index)) => Ok(()),
                    Some(Appends::Keys { several }) => {
                        list_key(key(index), has_fields, several, &mut out)
                    }
                    _ => renderer.plain(record, &mut out),
                }
            })?;
            out.end_task()?;
        }
        if chunk.is_long() {
            *row = Scratch::default();
        }
        Ok(())
    }

    pub fn finish(self) -> Result<()> {
        self.screener.map_or(Ok(()), |screener| screener.finish())?;
        self.inlet.map_or(Ok(()), SortWriter::finish)
    }
}

/// Which of a chunk's records an output gets.
#[derive(Clone, Copy, PartialEq)]
enum Subset {
    Kept,
    Dropped,
    /// The kept ones, for the file to append to.
    Listed,
}

/// A chunk whose records have their verdicts.
struct Judged<'c, 'j, 'a> {
    job: &'c Context<'j, 'a>,
    batch: &'c BatchBuilder,
    chunk: &'c Chunk<'c>,
    counts: &'c [u64],
    row: &'c mut Scratch<u8>,
}

impl<'j> Judged<'_, 'j, '_> {
    /// Gives `take` the index of each record of `subset`, its bytes as `renderer` needs them, and its count.
    #[inline(always)]
    fn for_each(
        &mut self,
        subset: Subset,
        renderer: &Renderer,
        mut take: impl FnMut(usize, &[u8], u64) -> Result<()>,
    ) -> Result<()> {
        let Self {
            job,
            batch,
            chunk,
            counts,
            ..
        } = *self;
        let records = batch
            .records(&chunk.bytes)
            .iter()
            .map(Option::unwrap_or_default)
            .zip(counts)
            .enumerate();
        let mut records =
            records.filter(|(_, (_, count))| (**count == 0) == (subset == Subset::Dropped));
        let Some(mut writer) = self.row_writer(subset, renderer) else {
            return records.try_for_each(|(index, (record, &count))| take(index, record, count));
        };
        let room = if chunk.is_long() {
            job.plan.decoder.long_key_bytes
        } else {
            job.plan.decoder.key_bytes
        };
        let max_len = room.min(job.plan.chunks.longest_record);
        if self.row.capacity() < max_len {
            *self.row = Scratch::new(max_len)?;
        }
        for (index, (record, &count)) in records {
            let failed = |fault: Unwritable| {
                Error::malformed(job.place_of(batch, chunk, index), fault.explain())
            };
            writer.rewrite(record, max_len, self.row).map_err(failed)?;
            take(index, self.row, count)?;
        }
        Ok(())
    }

    fn write(
        &mut self,
        subset: Subset,
        renderer: &Renderer,
        is_counted: bool,
        mut out: OrderedWriter,
    ) -> Result<()> {
        let Self {
            job,
            batch,
            chunk,
            counts,
            ..
        } = *self;
        let holds_nulls = matches!(renderer, Renderer::Ids(writer) if writer.is_text());
        let takes_nulls = holds_nulls && job.spec.keeps_null_lines == (subset == Subset::Kept);
        let mut null_lines = if takes_nulls {
            &batch.null_lines[..]
        } else {
            &[]
        }
        .iter()
        .peekable();
        if !is_counted && null_lines.len() == 0 && self.row_writer(subset, renderer).is_none() {
            renderer.all(
                batch.records(&chunk.bytes),
                counts,
                subset == Subset::Dropped,
                &mut out,
            )?;
            return out.end_task();
        }
        self.for_each(subset, renderer, |index, record, count| {
            while let Some(&line) = null_lines.next_if(|line| line.ids_before as usize <= index) {
                job.write_null_line(line, is_counted, &mut out)?;
            }
            if is_counted {
                renderer.counted(record, count, &mut out)
            } else {
                renderer.plain(record, &mut out)
            }
        })?;
        null_lines.try_for_each(|&line| job.write_null_line(line, is_counted, &mut out))?;
        out.end_task()
    }

    fn row_writer(&self, subset: Subset, renderer: &Renderer) -> Option<RowWriter<'j>> {
        let is_list = subset == Subset::Listed;
        let takes_rows = !is_list || self.job.spec.appends == Some(Appends::Records);
        let table = self
            .job
            .main
            .source
            .framing(self.chunk.place.input)
            .table()
            .filter(|_| takes_rows)?;
        self.job.row_writer(table, renderer, is_list)
    }
}
