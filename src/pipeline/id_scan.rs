//! The scan driver for the engines that take IDs and no records.

use std::sync::OnceLock;

use parking_lot::Mutex;

use super::context::Context;
use super::input::{ChunkSource, IdBatch, InputSet, sample_files};
use crate::engine::group::Side;
use crate::engine::ids::Insert;
use crate::error::Result;
use crate::exec::{self, Worker};
use crate::io::output::OrderedOutput;
use crate::key::IntKey;
use crate::plan::memory::REJECTS_BUFFER;

/// Gives a worker its writer for the IDs of one side, when it first has a batch with some.
type OpenWriter<'o, K> =
    dyn Fn(&IdBatch<K>, &Worker) -> Result<Box<dyn Insert<K> + 'o>> + Sync + 'o;

pub fn read_ids<K: IntKey>(job: &Context, inputs: &InputSet, open: &OpenWriter<K>) -> Result<()> {
    let source = ChunkSource::new(inputs);
    let output = OrderedOutput::new(&job.outputs.files.main);
    let writes_null_lines = inputs.is_main() && job.plan.spec.keeps_null_lines;
    exec::run(job.plan.memory.threads(), job.progress, |worker| {
        let mut reader = source.chunk_reader::<K>(worker)?;
        let mut buffer = Vec::with_capacity(if writes_null_lines { REJECTS_BUFFER } else { 0 });
        let mut writing: Option<(Side, Box<dyn Insert<K>>)> = None;
        while let Some(batch) = reader.next_ids()? {
            if writes_null_lines {
                job.outputs
                    .write_null_lines(batch.null_lines, output.writer(worker, &mut buffer))?;
            }
            if let Some((_, writer)) = writing.take_if(|(side, _)| *side != batch.side) {
                writer.finish()?;
            }
            if writing.is_none() && !batch.ids.is_empty() {
                writing = Some((batch.side, open(&batch, worker)?));
            }
            if let Some((_, writer)) = &mut writing {
                writer.insert(batch.ids)?;
            }
        }
        writing.map_or(Ok(()), |(_, writer)| writer.finish())
    })
}

/// A sample of the job's IDs and a guess at their number, from the first batch that has any.
pub fn forecast<K: IntKey>(
    job: &Context,
    batch: &IdBatch<K>,
    samples_files: bool,
) -> Result<(Vec<u64>, Option<u64>)> {
    let IdBatch { ids, chunk, .. } = *batch;
    let facts = &job.plan.facts;
    let is_everything =
        chunk.place.row == 0 && chunk.place.ends_input && job.plan.spec.readings().count() == 1;
    let bytes = if is_everything {
        Some(chunk.bytes.len() as u64)
    } else {
        facts.plain_bytes
    };
    let bytes_per_id = (chunk.bytes.len() / ids.len()).max(1) as u64;
    let mut sample = if samples_files {
        sample_files::<K>(&job.inputs, &facts.plain_inputs)?
    } else {
        Vec::new()
    };
    if sample.is_empty() {
        sample.extend(
            ids.iter()
                .step_by(ids.len().div_ceil(1 << 14))
                .map(|&id| id.into()),
        );
    }
    Ok((sample, bytes.map(|bytes| bytes / bytes_per_id)))
}

/// An engine that is made when its first IDs are there to be looked at. Making it may fail.
pub struct LazyEngine<T> {
    engine: OnceLock<T>,
    making: Mutex<()>,
}

impl<T> LazyEngine<T> {
    pub fn new() -> Self {
        Self {
            engine: OnceLock::new(),
            making: Mutex::new(()),
        }
    }

    pub fn get_or_make(&self, make: impl FnOnce() -> Result<T>) -> Result<&T> {
        let _making = self.making.lock();
        if let Some(engine) = self.engine.get() {
            return Ok(engine);
        }
        let engine = make()?;
        Ok(self.engine.get_or_init(|| engine))
    }

    pub fn into_inner(self) -> Option<T> {
        self.engine.into_inner()
    }
}
