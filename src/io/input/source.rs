//! Hands out the chunks of a list of inputs to workers, in order.
//!
//! 1. [`Source::start`] starts the reader thread.
//! 2. Optionally, [`Source::open_first`] reads the first input's preamble, after which
//!    [`Source::narrow`] can limit that input to a byte range.
//! 3. Each worker makes a buffer with [`Source::new_chunk`], and calls [`Source::next`] until it
//!    returns false.
//! 4. After [`Source::pause_after`], false may mean only a pause. [`Source::resume`] tells which,
//!    and step 3 repeats.

use std::fs::File;
use std::ops::Range;
use std::sync::Arc;
use std::thread::Scope;
use std::time::Duration;

use parking_lot::Mutex;

use super::chunk::{Chunk, ChunkLimits};
use super::chunker::{Chunker, ChunkerContext, CutOutcome, InputInfo, PreambleParser};
use super::framing::Framing;
use super::pause::PauseTimer;
use super::prefetch::{Prefetch, PrefetchPlanner};
use super::reader::InputSpec;
use super::stream::InputStream;
use crate::error::Result;
use crate::exec::{self, Progress, Sequencer, Worker};

pub struct Source<'a, F> {
    planner: Mutex<PrefetchPlanner>,
    /// Lets workers use the chunker in the order of their turns.
    sequencer: Sequencer,
    chunker: Mutex<Chunker>,
    pub(super) context: ChunkerContext<'a, F>,
    /// The index and the file of the input that a chunk was last reloaded from.
    pub(super) last_reopened: Mutex<Option<(usize, Arc<File>)>>,
}

impl<'a, F: Framing> Source<'a, F> {
    pub fn start<'scope, 'input: 'scope>(
        scope: &'scope Scope<'scope, '_>,
        specs: Vec<InputSpec<'input>>,
        parse_preamble: &'a PreambleParser<'a, F>,
        limits: ChunkLimits,
        progress: &Progress,
    ) -> Result<Self> {
        let inputs = specs
            .iter()
            .map(|spec| InputInfo::new(&spec.input))
            .collect();
        let stream = InputStream::start(scope, specs, &limits, progress)?;
        Ok(Self {
            planner: Mutex::default(),
            sequencer: Sequencer::default(),
            chunker: Mutex::new(Chunker::new(stream, &limits)),
            context: ChunkerContext {
                inputs,
                limits,
                parse_preamble,
                long_chunk_lock: Mutex::new(()),
            },
            last_reopened: Mutex::new(None),
        })
    }

    /// A live source hands out what a pipe has, rather than wait for a full chunk.
    pub fn live(mut self, is_live: bool) -> Self {
        self.chunker.get_mut().is_live = is_live;
        self
    }

    /// Makes a live source pause when its pipe goes idle, or `max_round` after the first record.
    /// It never pauses before it has given records.
    pub fn pause_after(&self, max_round: Duration) {
        let mut chunker = self.chunker.lock();
        chunker.pause_timer = chunker.is_live.then(|| PauseTimer::new(max_round));
    }

    /// Ends a pause. Returns false if the inputs have ended.
    pub fn resume(&self) -> bool {
        let mut chunker = self.chunker.lock();
        if let Some(timer) = &mut chunker.pause_timer {
            timer.resume();
        }
        chunker.place.input < self.context.inputs.len()
    }

    pub fn limits(&self) -> &ChunkLimits {
        &self.context.limits
    }

    pub fn name(&self, input: usize) -> &str {
        &self.context.inputs[input].name
    }

    /// The framing of an input that has been opened.
    pub fn framing(&self, input: usize) -> &F {
        self.context.inputs[input].framing()
    }

    /// Opens the first input ahead of its first chunk, and returns its index. Skips each input,
    /// except the last, that has no records and whose framing passes `may_skip`.
    pub fn open_first(
        &self,
        may_skip: impl Fn(&F) -> bool + Sync,
        progress: &Progress,
    ) -> Result<usize> {
        let mut chunker = self.chunker.lock();
        exec::run_here(progress, |worker| {
            let mut chunk = self.new_chunk()?;
            loop {
                chunker.open_input(&self.context, worker, &mut chunk)?;
                let input = chunker.place.input;
                let is_last = input + 1 == self.context.inputs.len();
                if is_last || !chunker.stream.at_end() || !may_skip(self.framing(input)) {
                    return Ok(());
                }
                chunker.close_input();
            }
        })?;
        Ok(chunker.place.input)
    }

    /// If the open input is a plain file: its unread range, and the line on which that starts.
    pub fn unread(&self) -> Option<(Range<u64>, u64)> {
        let chunker = self.chunker.lock();
        let unread = chunker.stream.unread_file.as_ref()?;
        Some((unread.range.clone(), chunker.place.line))
    }

    /// Limits the open input to `range` of its file, which starts at `line`. An empty range has no
    /// effect.
    pub fn narrow(&self, range: Range<u64>, line: u64) {
        let chunker = &mut *self.chunker.lock();
        if !range.is_empty()
            && let Some(unread) = &mut chunker.stream.unread_file
        {
            chunker.place.offset = chunker.place.offset + range.start - unread.range.start;
            chunker.place.line = line;
            unread.range = range;
        }
    }

    /// An empty buffer for one worker's chunks.
    pub fn new_chunk(&self) -> Result<Chunk<'_>> {
        Chunk::new(self.limits())
    }

    /// Fills `chunk` as the worker's next task, or returns false at a pause or at the end. Every
    /// input has a chunk that ends it, even if that chunk is empty.
    pub fn next<'s>(&'s self, worker: &Worker, chunk: &mut Chunk<'s>) -> Result<bool> {
        chunk.clear(self.limits())?;
        let (turn, prefetch) = {
            // Tasks and turns are taken under one lock, so that they have the same order.
            let mut planner = self.planner.lock();
            worker.next_task()?;
            planner.take_turn(self.limits().worker_capacity)
        };
        if let Some(prefetch) = &prefetch {
            prefetch.read(&mut chunk.bytes);
        }
        let Some(outcome) = self.cut_in_turn(turn, prefetch, worker, chunk)? else {
            return Ok(false);
        };
        if let Some(unread) = outcome.unread {
            unread.read(&mut chunk.bytes, self.name(chunk.place.input))?;
        }
        // The reader thread reports progress for every input that is not a plain file.
        if chunk.place.file_offset.is_some() {
            let len = chunk.bytes.len() as u64;
            worker.progress().advance(len, len);
        }
        Ok(true)
    }

    /// Waits for `turn` and cuts a chunk. Returns `None` at a pause or at the end.
    fn cut_in_turn<'s>(
        &'s self,
        turn: u64,
        prefetch: Option<Prefetch>,
        worker: &Worker,
        chunk: &mut Chunk<'s>,
    ) -> Result<Option<CutOutcome>> {
        self.sequencer.pass_at(turn, worker, || {
            let mut chunker = self.chunker.lock();
            let is_paused = chunker
                .pause_timer
                .as_ref()
                .is_some_and(PauseTimer::is_paused);
            if is_paused || chunker.place.input == self.context.inputs.len() {
                self.planner.lock().end_turn(None);
                return Ok(None);
            }
            let mut outcome = chunker.cut_next(&self.context, prefetch, worker, chunk)?;
            self.planner.lock().end_turn(outcome.last_cut.take());
            Ok(Some(outcome))
        })
    }
}
