//! The scan driver for the engines that take IDs and no records.

use std::sync::OnceLock;

use parking_lot::Mutex;

use super::context::JobContext;
use crate::engine::group::Side;
use crate::engine::ids::InsertIds;
use crate::error::Result;
use crate::exec::{self, Worker};
use crate::io::output::OrderedOutput;
use crate::key::IntKey;
use crate::pipeline::input::{DecodingSource, IdBatch, InputSet, sample_files};
use crate::plan::memory::{MAX_SAMPLED_IDS, NULL_LINES_BUFFER_BYTES};

/// Gives a worker its writer for the IDs of one side, when it first has a batch with some.
type OpenWriter<'o, K> =
    dyn Fn(&IdBatch<K>, &Worker) -> Result<Box<dyn InsertIds<K> + 'o>> + Sync + 'o;

/// Inserts all the IDs of `inputs` through the writers that `open` gives.
pub fn read_ids<K: IntKey>(
    context: &JobContext,
    inputs: &InputSet,
    open: &OpenWriter<K>,
) -> Result<()> {
    let source = DecodingSource::new(inputs);
    let output = OrderedOutput::new(&context.outputs.files.main);
    let writes_null_lines = inputs.is_main() && context.plan.spec.keeps_null_lines;
    exec::run(context.plan.memory.threads(), context.progress, |worker| {
        let mut reader = source.chunk_reader::<K>(worker)?;
        let mut buffer = Vec::with_capacity(if writes_null_lines {
            NULL_LINES_BUFFER_BYTES
        } else {
            0
        });
        let mut writing: Option<(Side, Box<dyn InsertIds<K>>)> = None;
        while let Some(batch) = reader.next_ids()? {
            if writes_null_lines {
                context
                    .outputs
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
        if let Some((_, writer)) = writing {
            writer.finish()?;
        }
        Ok(())
    })
}

pub struct IdSample {
    pub ids: Vec<u64>,
    /// A guess at the number of IDs in the whole job.
    pub estimated_count: Option<u64>,
}

/// Samples the job's IDs, given the first batch that has any.
/// With `samples_files`, the sample comes from all over the input files if they allow it.
pub fn sample_ids<K: IntKey>(
    context: &JobContext,
    batch: &IdBatch<K>,
    samples_files: bool,
) -> Result<IdSample> {
    let IdBatch { ids, chunk, .. } = *batch;
    let facts = &context.plan.facts;
    let is_only_chunk = chunk.place.row == 0
        && chunk.place.ends_input
        && context.plan.spec.read_options().count() == 1;
    let bytes = if is_only_chunk {
        Some(chunk.bytes.len() as u64)
    } else {
        facts.plain_bytes
    };
    let bytes_per_id = (chunk.bytes.len() / ids.len()).max(1) as u64;
    let mut sample = if samples_files {
        sample_files::<K>(&context.inputs, &facts.plain_inputs)?
    } else {
        Vec::new()
    };
    if sample.is_empty() {
        sample.extend(
            ids.iter()
                .step_by(ids.len().div_ceil(MAX_SAMPLED_IDS))
                .map(|&id| id.into()),
        );
    }
    Ok(IdSample {
        ids: sample,
        estimated_count: bytes.map(|bytes| bytes / bytes_per_id),
    })
}

/// An engine that is made when the first IDs arrive: a `OnceLock` whose initialiser may fail.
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
