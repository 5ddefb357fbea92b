//! Decodes chunks into batches. Every strategy reads through this file.
//!
//! A worker takes the next chunk, decodes it, and counts and checks its records. Malformed records
//! are an error, or are written to the rejects. A chunk that is read again is only decoded.

use super::set::InputSet;
use crate::batch::{
    Batch, BatchOrigin, BatchReader, BatchSource, NullLine, Position, Token, TokenLog, position,
};
use crate::engine::group::Side;
use crate::error::{InputErrorKind, Result};
use crate::exec::{Sequencer, Worker};
use crate::format::{BatchBuilder, DecodeOptions, Decoder, Dialect, ErrorSink, FieldReader};
use crate::io::input::Chunk;
use crate::io::output::OrderedOutput;
use crate::key::IntKey;
use crate::plan::memory::REJECTS_BUFFER_BYTES;
use crate::plan::options::Keyless;

/// Yields the batches of an input set, during one run of the thread pool.
pub struct DecodingSource<'s, 'j, 'a> {
    set: &'s InputSet<'j, 'a>,
    rejects: Option<OrderedOutput<'j, 'a>>,
    /// The field checks must see the chunks in order.
    sequencer: Sequencer,
}

impl<'s, 'j, 'a> DecodingSource<'s, 'j, 'a> {
    pub fn new(set: &'s InputSet<'j, 'a>) -> Self {
        Self {
            set,
            rejects: set.rejects.map(OrderedOutput::new),
            sequencer: Sequencer::default(),
        }
    }

    /// `K` is as wide as the job's IDs, or `u64`.
    pub fn chunk_reader<'r, K: IntKey>(
        &'r self,
        worker: &'r Worker,
    ) -> Result<ChunkReader<'r, 'j, 'a, K>> {
        let decoding = self.set.decoding;
        let changed_field = self
            .set
            .changed_field
            .as_ref()
            .map(|_| FieldReader::new(decoding.limits));
        Ok(ChunkReader {
            current: CurrentChunk {
                source: self,
                worker,
                chunk: self.set.chunks.new_chunk()?,
            },
            decoder: Decoder::new(decoding.key_kind, decoding.limits)?,
            changed_field: changed_field.transpose()?,
            payloads: Vec::new(),
        })
    }
}

impl BatchSource for DecodingSource<'_, '_, '_> {
    fn reader<'r>(&'r self, worker: &'r Worker) -> Result<Box<dyn BatchReader + 'r>> {
        Ok(if self.set.decoding.key_kind.has_32_bit_ids() {
            Box::new(self.chunk_reader::<u32>(worker)?)
        } else {
            Box::new(self.chunk_reader::<u64>(worker)?)
        })
    }
}

/// The IDs of one chunk, for an engine that needs no records.
pub struct IdBatch<'a, K> {
    pub ids: &'a [K],
    pub null_lines: &'a [NullLine],
    pub side: Side,
    pub chunk: &'a Chunk<'a>,
}

/// One worker's part of a [`DecodingSource`].
pub struct ChunkReader<'r, 'j, 'a, K: IntKey> {
    current: CurrentChunk<'r, 'j, 'a>,
    decoder: Decoder<K>,
    changed_field: Option<FieldReader>,
    /// For each record, the digest of its `changed` field.
    payloads: Vec<u64>,
}

impl<K: IntKey> ChunkReader<'_, '_, '_, K> {
    /// Like [`BatchReader::next`], without making keys of the IDs.
    pub fn next_ids(&mut self) -> Result<Option<IdBatch<'_, K>>> {
        if !self.read_chunk()? {
            return Ok(None);
        }
        let current = &self.current;
        let decoded = current.decode(ReadPass::First, |dialect, options, errors| {
            self.decoder.ids(dialect, options, errors)
        })?;
        current.check_fields(decoded.fields, None)?;
        current.count(decoded.ids.len(), 0, decoded.null_lines);
        let side = current.source.set.side(current.chunk.place.input);
        Ok(Some(IdBatch {
            ids: decoded.ids,
            null_lines: decoded.null_lines,
            side,
            chunk: &current.chunk,
        }))
    }

    fn read_chunk(&mut self) -> Result<bool> {
        self.release_chunk()?;
        let CurrentChunk {
            source,
            worker,
            chunk,
        } = &mut self.current;
        if !source.set.chunks.next(worker, chunk)? {
            return Ok(false);
        }
        let input = chunk.place.input;
        let is_last = input + 1 == source.set.files.len();
        if !is_last && chunk.place.row + chunk.place.records as u64 >= position::MAX_ROWS {
            let problem =
                "only the last input can have 2^40 records or more; split it, or name it last";
            return Err(InputErrorKind::LimitReached.at(source.set.chunks.name(input), problem));
        }
        Ok(true)
    }

    /// Only one worker at a time may have the memory for a long record.
    fn release_chunk(&mut self) -> Result<()> {
        if self.current.chunk.is_long() {
            self.decoder.release();
            if let Some(reader) = &mut self.changed_field {
                reader.release();
            }
        }
        self.current
            .chunk
            .clear(self.current.source.set.chunks.limits())
    }

    fn decode(&mut self, pass: ReadPass) -> Result<()> {
        self.payloads.clear();
        self.current.decode(pass, |dialect, options, errors| {
            self.decoder.decode(dialect, options, errors)
        })
    }

    /// Makes each record's payload the digest of its `changed` field, and checks the key fields.
    fn digest_and_check(&mut self) -> Result<()> {
        let current = &self.current;
        let mut changed_values = None;
        if let (Some(field), Some(reader)) =
            (&current.source.set.changed_field, &mut self.changed_field)
            && let Some(dialect) = field.dialects[current.chunk.place.input].get()
        {
            let fields = reader.read(dialect, &current.chunk, current.name())?;
            let texts = fields.keys(&current.chunk.bytes).iter();
            self.payloads
                .extend(texts.map(|text| field.masks.digest(text.unwrap_or_default())));
            changed_values = Some((dialect, fields));
        }
        current.check_fields(self.decoder.key_field_batch(), changed_values)
    }

    fn batch(&self) -> Batch<'_> {
        let chunk = &self.current.chunk;
        let built = &self.decoder.batch;
        Batch {
            input: chunk.place.input,
            position: self.current.position(),
            position_count: chunk.place.records,
            keys: built.keys(&chunk.bytes),
            records: built.records(&chunk.bytes),
            payloads: &self.payloads,
            null_lines: &built.null_lines,
            is_long: chunk.is_long(),
            origin: &self.current,
        }
    }
}

impl<K: IntKey> BatchReader for ChunkReader<'_, '_, '_, K> {
    fn next(&mut self) -> Result<Option<Batch<'_>>> {
        if !self.read_chunk()? {
            return Ok(None);
        }
        self.decode(ReadPass::First)?;
        self.digest_and_check()?;
        let batch = self.batch();
        let current = &self.current;
        if let Some(check) = &current.source.set.header_check {
            check.check(current.name(), current.dialect(), batch.keys)?;
        }
        if let Some(hints) = &current.source.set.hints {
            hints.observe(&batch, &current.chunk.bytes);
        }
        current.count(
            batch.keys.len(),
            self.decoder.batch.keyless,
            batch.null_lines,
        );
        Ok(Some(batch))
    }

    fn next_logged(
        &mut self,
        log: &TokenLog,
        wants_keys: bool,
        in_order: &mut dyn FnMut(usize) -> Result<()>,
    ) -> Result<Option<Batch<'_>>> {
        self.release_chunk()?;
        let source = self.current.source.set.chunks;
        let CurrentChunk { worker, chunk, .. } = &mut self.current;
        let mut log = log.lock();
        worker.next_task()?;
        let mut take_token = || {
            let Some(token) = log.read_words()? else {
                return Ok(None);
            };
            source.begin_reload(&token, chunk)?;
            log.read_bytes(&mut chunk.bytes)?;
            in_order(chunk.place.records)?;
            Ok(Some(token))
        };
        // A failure must stop the other workers before they can read on in the log.
        let Some(token) = take_token().map_err(|error| worker.fail(error))? else {
            return Ok(None);
        };
        drop(log);
        source.finish_reload(&token, chunk)?;
        worker
            .progress()
            .advance(chunk.bytes.len() as u64, chunk.bytes.len() as u64);
        self.decode(ReadPass::Replay { wants_keys })?;
        Ok(Some(self.batch()))
    }
}

#[derive(Clone, Copy, PartialEq)]
enum ReadPass {
    First,
    Replay { wants_keys: bool },
}

/// The chunk that a worker holds.
struct CurrentChunk<'r, 'j, 'a> {
    source: &'r DecodingSource<'r, 'j, 'a>,
    worker: &'r Worker<'r>,
    chunk: Chunk<'j>,
}

impl CurrentChunk<'_, '_, '_> {
    fn name(&self) -> &str {
        self.source.set.chunks.name(self.chunk.place.input)
    }

    fn dialect(&self) -> &Dialect {
        self.source.set.chunks.framing(self.chunk.place.input)
    }

    /// On a cluster, each task's piece of a file counts as an input.
    fn position(&self) -> Position {
        let first_input = self.source.set.decoding.spec.cluster_task.unwrap_or(0);
        position::of(first_input + self.chunk.place.input, self.chunk.place.row)
    }

    fn error_sink(&self) -> ErrorSink<'_, '_> {
        ErrorSink {
            name: self.name(),
            place: &self.chunk.place,
            bytes: &self.chunk.bytes,
            line_end: self.dialect().line_end(),
            is_side: !self.source.set.is_main(),
            reject: None,
        }
    }

    /// Runs `decode`, and deals with the malformed records that it finds.
    fn decode<'c, T>(
        &'c self,
        pass: ReadPass,
        decode: impl FnOnce(&Dialect, DecodeOptions, &mut ErrorSink<'c, '_>) -> Result<T>,
    ) -> Result<T> {
        let DecodingSource { set, rejects, .. } = self.source;
        let keeps_keyless = set.is_main() && set.decoding.spec.keyless != Some(Keyless::Drop);
        let options = DecodeOptions {
            is_long: self.chunk.is_long(),
            // Only finding the keys shows which records are malformed.
            wants_keys: pass != (ReadPass::Replay { wants_keys: false }) || rejects.is_some(),
            keyless_position: keeps_keyless.then(|| self.position()),
        };
        let Some(rejects) = rejects else {
            return decode(self.dialect(), options, &mut self.error_sink());
        };
        let is_first = pass == ReadPass::First;
        let mut buffer = Vec::with_capacity(REJECTS_BUFFER_BYTES);
        let mut out = rejects.writer(self.worker, &mut buffer);
        let mut reject = |record: &[u8]| {
            if is_first {
                set.decoding.counters.rejected.add(1);
                out.put(record)?;
                out.put(if record.ends_with(b"\n") { b"" } else { b"\n" })?;
            }
            Ok(())
        };
        let mut errors = ErrorSink {
            reject: Some(&mut reject),
            ..self.error_sink()
        };
        let decoded = decode(self.dialect(), options, &mut errors)?;
        if is_first {
            out.end_task()?;
        }
        Ok(decoded)
    }

    /// Stops the job if no record has a key field, or the `changed` field.
    fn check_fields(
        &self,
        keys: &BatchBuilder,
        changed_field: Option<(&Dialect, &BatchBuilder)>,
    ) -> Result<()> {
        let set = self.source.set;
        if set.field_check.is_none() {
            return Ok(());
        }
        self.source.sequencer.pass(self.worker, || {
            if let Some(check) = &set.field_check {
                let names = &set.files[self.chunk.place.input].options.keys;
                check
                    .lock()
                    .check(self.name(), &self.chunk, keys, self.dialect(), names)?;
            }
            if let (Some(field), Some((dialect, values))) = (&set.changed_field, changed_field)
                && let Some(check) = &field.field_check
            {
                check.lock().check(
                    self.name(),
                    &self.chunk,
                    values,
                    dialect,
                    std::slice::from_ref(field.name),
                )?;
            }
            Ok(())
        })
    }

    /// Adds a first pass over the chunk to the job's counters.
    fn count(&self, records: usize, keyless: u64, null_lines: &[NullLine]) {
        let set = self.source.set;
        if !set.is_main() {
            return;
        }
        let counters = set.decoding.counters;
        let null_lines = null_lines.len() as u64;
        counters.valid.add(records as u64 + null_lines);
        counters.keyless.add(keyless + null_lines);
        if set.decoding.spec.keeps_null_lines {
            counters.written.add(null_lines);
        }
    }
}

impl BatchOrigin for CurrentChunk<'_, '_, '_> {
    fn locate(&self, record: &[u8]) -> String {
        let offset = record
            .first()
            .and_then(|first| self.chunk.bytes.element_offset(first));
        self.error_sink().place_of(offset.unwrap_or(0))
    }

    fn token(&self) -> Token<'_> {
        let (words, bytes) = self.chunk.token();
        Token {
            words,
            bytes,
            input_bytes: self.chunk.bytes.len() as u64,
        }
    }
}
