//! Cuts inputs into chunks at record boundaries, and numbers the chunks' lines and rows.
//!
//! This is the serial part of reading: one worker at a time holds the [`Chunker`].

use std::fs::File;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::chunk::{Chunk, ChunkLimits, ChunkPlace};
use super::file_range::FileRange;
use super::framing::{Cut, Framing, InputHead, Preamble};
use super::location::Input;
use super::pause::PauseTimer;
use super::prefetch::{LastCut, Prefetch};
use super::stream::{InputStream, Wait};
use crate::error::option_name::FORMAT;
use crate::error::{Error, InputErrorKind, Result};
use crate::exec::Worker;
use crate::memory::{KIB, MIB};

/// How much of an input its format sees at first.
const FIRST_HEAD_LEN: usize = 16 * KIB;

/// No memory cap allows a record of this length.
const RECORD_LIMIT: usize = 1024 * MIB;

/// Finds where an input's records start. Returns `None` to be shown more of the input.
pub type PreambleParser<'a, F> = dyn Fn(&InputHead) -> Result<Option<Preamble<F>>> + Sync + 'a;

/// What is known about one input.
pub struct InputInfo<F> {
    pub name: String,
    pub path: Option<PathBuf>,
    /// Standard input, if it is a plain file. It has no path by which to open it again.
    pub kept_open: OnceLock<Arc<File>>,
    framing: OnceLock<F>,
}

impl<F> InputInfo<F> {
    pub fn new(input: &Input) -> Self {
        Self {
            name: input.to_string(),
            path: input.path().map(Into::into),
            kept_open: OnceLock::new(),
            framing: OnceLock::new(),
        }
    }

    pub fn framing(&self) -> &F {
        self.framing
            .get()
            .expect("an input is opened before its first chunk")
    }
}

/// What the chunker shares with workers that do not hold it.
pub struct ChunkerContext<'a, F> {
    pub inputs: Vec<InputInfo<F>>,
    pub limits: ChunkLimits,
    pub parse_preamble: &'a PreambleParser<'a, F>,
    /// The memory plan has room for only one long chunk at a time.
    pub long_chunk_lock: Mutex<()>,
}

impl<F> ChunkerContext<'_, F> {
    pub fn reserve<'s>(&'s self, chunk: &mut Chunk<'s>, len: usize) -> Result<()> {
        chunk.reserve(len, &self.limits, &self.long_chunk_lock)
    }
}

pub struct CutOutcome {
    /// The chunk's bytes, if they are left for the worker to read after it releases the chunker.
    pub unread: Option<FileRange>,
    /// The basis for the next prefetches, if any are worthwhile.
    pub last_cut: Option<LastCut>,
}

pub struct Chunker {
    pub stream: InputStream,
    /// The position of the next chunk.
    pub place: ChunkPlace,
    /// Hands out what a pipe has, rather than wait for a full chunk.
    pub is_live: bool,
    pub pause_timer: Option<PauseTimer>,
    /// The current input's preamble has been read.
    is_open: bool,
    /// The offset at which the current input must end, if its preamble says.
    expected_end: Option<u64>,
    /// How much to read for the next chunk. Shrinks when a full read holds too many records.
    read_len: usize,
}

impl Chunker {
    pub fn new(stream: InputStream, limits: &ChunkLimits) -> Self {
        Self {
            stream,
            place: ChunkPlace::default(),
            is_live: false,
            pause_timer: None,
            is_open: false,
            expected_end: None,
            read_len: limits.read_len,
        }
    }

    /// Moves on from an input that has been read to its end.
    pub fn close_input(&mut self) {
        self.is_open = false;
        self.place.input += 1;
        self.place.row = 0;
    }

    /// Cuts the next chunk. On entry, `chunk` holds the bytes that `prefetch` has read.
    pub fn cut_next<'s, F: Framing>(
        &mut self,
        context: &'s ChunkerContext<F>,
        prefetch: Option<Prefetch>,
        worker: &Worker,
        chunk: &mut Chunk<'s>,
    ) -> Result<CutOutcome> {
        match (prefetch, &self.stream.unread_file) {
            (Some(prefetch), Some(FileRange { range, .. })) if self.is_open => {
                let end = range.end.min(range.start + self.read_len as u64);
                prefetch.trim_to(self.place.input, range.start..end, &mut chunk.bytes);
            }
            _ => chunk.bytes.clear(),
        }
        self.open_input(context, worker, chunk)?;
        self.place.file_offset = None;
        if let Some(unread) = &mut self.stream.unread_file {
            self.place.file_offset = Some(unread.range.start);
            // Skip what was prefetched.
            unread.range.start += chunk.bytes.len() as u64;
        }

        let limits = &context.limits;
        let input = &context.inputs[self.place.input];
        let width = input.framing().width();
        let (cut, unread) = match (width, &mut self.stream.unread_file) {
            // Fixed-width records in a plain file can be cut without being read.
            (Some(width), Some(unread)) if width <= limits.read_len => {
                let available = unread.len().min(limits.read_len as u64) as usize;
                let cut = Cut::fixed_width(width, available, limits.max_records);
                (cut, Some(unread.split_front(cut.len as u64)))
            }
            _ => (self.read_records(context, worker, chunk)?, None),
        };
        self.stream.report_offset();
        chunk.place = self.advance(cut);

        let mut last_cut = None;
        if chunk.place.ends_input {
            self.check_end(input, self.place.offset)?;
            self.close_input();
        } else if width.is_none()
            && let Some(unread) = &self.stream.unread_file
        {
            last_cut = Some(LastCut {
                input: self.place.input,
                unread: unread.clone(),
                read_len: self.read_len,
                cut,
            });
        }
        Ok(CutOutcome { unread, last_cut })
    }

    /// Moves past a chunk that has just been cut, and returns the chunk's position.
    fn advance(&mut self, cut: Cut) -> ChunkPlace {
        let place = ChunkPlace {
            records: cut.records,
            ends_input: self.stream.at_end(),
            ..self.place
        };
        self.place.offset += cut.len as u64;
        self.place.line += cut.lines as u64;
        self.place.row += cut.records as u64;
        if let Some(timer) = &mut self.pause_timer {
            timer.after_chunk(cut.len, place.ends_input);
        }
        place
    }

    /// Unless the current input is open already, reads its preamble, with `chunk` as the buffer.
    pub fn open_input<'s, F: Framing>(
        &mut self,
        context: &'s ChunkerContext<F>,
        worker: &Worker,
        chunk: &mut Chunk<'s>,
    ) -> Result<()> {
        if self.is_open {
            return Ok(());
        }
        let preamble = self.read_preamble(context, worker, chunk)?;
        let (skipped, records) = chunk.bytes.split_at(preamble.len);
        let skipped_lines = memchr::memchr_iter(preamble.framing.terminator(), skipped).count();
        self.stream.put_back(records);
        self.place.offset = skipped.len() as u64;
        self.place.line = 1 + skipped_lines as u64;
        self.expected_end = preamble
            .body_len
            .map(|len| len.saturating_add(self.place.offset));
        self.is_open = true;
        chunk.clear(&context.limits)?;

        let input = &context.inputs[self.place.input];
        input.framing.get_or_init(|| preamble.framing);
        if let Some(unread) = &self.stream.unread_file {
            if input.path.is_none() {
                input.kept_open.get_or_init(|| unread.file.clone());
            }
            // Refuse a truncated file before reading its records.
            self.check_end(input, self.place.offset + unread.len())?;
        }
        Ok(())
    }

    /// Shows the format more and more of the next input, until the format finds the first record.
    fn read_preamble<'s, F>(
        &mut self,
        context: &'s ChunkerContext<F>,
        worker: &Worker,
        chunk: &mut Chunk<'s>,
    ) -> Result<Preamble<F>> {
        let has_bom = self.stream.next_input(worker)?;
        let name = &context.inputs[self.place.input].name;
        let max_len = context.limits.max_head_len();
        let mut len = FIRST_HEAD_LEN;
        let mut has_more = false;
        loop {
            context.reserve(chunk, len)?;
            let wait = if !self.is_live {
                Wait::UntilFull
            } else if has_more {
                Wait::UntilIdle
            } else {
                Wait::ForSome
            };
            self.stream
                .fill(&mut chunk.bytes, len, wait, name, worker)?;
            let at_end = self.stream.at_end();
            has_more = chunk.bytes.len() == len && !at_end;
            let head = InputHead {
                input: self.place.input,
                name,
                bytes: &chunk.bytes,
                at_end,
                has_more,
                has_bom,
            };
            if let Some(preamble) = (context.parse_preamble)(&head)? {
                return Ok(preamble);
            }
            if !at_end && chunk.bytes.len() < max_len {
                len = (chunk.bytes.len() * 2).clamp(len, max_len);
            } else if !at_end && context.limits.has_long_head {
                return Err(Error::Memory {
                    what: format!("{name}:1: a record of at least {len} bytes").into(),
                    needed: len as u64 * 32,
                });
            } else {
                let problem = "its header is cut short, or is longer than the limit of 512 KiB";
                return Err(Error::malformed(name, problem));
            }
        }
    }

    /// Checks that the open input may end at the offset `end`.
    fn check_end(&self, input: &InputInfo<impl Framing>, end: u64) -> Result<()> {
        let problem = match (self.expected_end, input.framing().width()) {
            (Some(expected), _) if expected != end => format!(
                "it has {end} bytes where its header promises {expected}; \
                 it is cut short or damaged"
            ),
            (None, Some(width)) if !end.is_multiple_of(width as u64) => format!(
                "its {end} bytes are no whole number of {width}-byte records; \
                 it is cut short, or needs another {FORMAT}"
            ),
            _ => return Ok(()),
        };
        Err(Error::malformed(&input.name, problem))
    }

    /// Fills `chunk` with whole records. It stays empty if the input has ended or is idle.
    fn read_records<'s, F: Framing>(
        &mut self,
        context: &'s ChunkerContext<F>,
        worker: &Worker,
        chunk: &mut Chunk<'s>,
    ) -> Result<Cut> {
        let limits = &context.limits;
        let input = &context.inputs[self.place.input];
        let overlong_len = limits.overlong_len();
        let may_pause = self
            .pause_timer
            .as_ref()
            .is_some_and(PauseTimer::has_records);
        let mut len = self.read_len;
        let mut wait = if self.is_live {
            Wait::Briefly
        } else {
            Wait::UntilFull
        };
        let cut = loop {
            context.reserve(chunk, len)?;
            self.stream
                .fill(&mut chunk.bytes, len, wait, &input.name, worker)?;
            let filled = chunk.bytes.len();
            let at_end = self.stream.at_end();
            let max_records = if chunk.is_long() {
                1
            } else {
                limits.max_records
            };
            let cut = input.framing().cut(&chunk.bytes, at_end, max_records);
            if cut.len > 0 && cut.len < overlong_len {
                break cut;
            } else if filled >= overlong_len {
                return Err(self.overlong_error(input, limits, worker, chunk));
            } else if at_end {
                self.check_end(input, self.place.offset + filled as u64)?;
                break cut;
            } else if wait == Wait::UntilIdle && filled < len {
                break cut;
            } else if filled == len {
                // Small steps leave little to put back. Growing steps keep the search linear.
                len = (len + (len / 8).max(limits.read_len)).min(overlong_len);
            }
            if wait == Wait::Briefly && may_pause && len <= limits.read_len {
                wait = Wait::UntilIdle;
            } else if self.is_live {
                wait = Wait::ForSome;
            }
        };
        self.stream.put_back(&chunk.bytes[cut.len..]);
        chunk.bytes.truncate(cut.len);
        let next_len = if cut.records >= limits.max_records {
            cut.len
        } else {
            self.read_len + self.read_len / 16
        };
        self.read_len = next_len.min(limits.read_len);
        Ok(cut)
    }

    /// Reads on to the end of a record that is too long, to tell the user what cap it needs.
    fn overlong_error(
        &mut self,
        input: &InputInfo<impl Framing>,
        limits: &ChunkLimits,
        worker: &Worker,
        chunk: &mut Chunk,
    ) -> Error {
        let name = &input.name;
        let bytes = &mut chunk.bytes;
        let mut len = bytes.len();
        while !self.stream.at_end() && len < RECORD_LIMIT {
            bytes.clear();
            let result = self
                .stream
                .fill(bytes, limits.read_len, Wait::ForSome, name, worker);
            let end = memchr::memchr(input.framing().terminator(), bytes);
            len += end.unwrap_or(bytes.len());
            if result.is_err() || end.is_some() {
                break;
            }
        }
        let place = format!("{name}:{}", self.place.line);
        let hint = input.framing().overlong_hint();
        if len >= RECORD_LIMIT {
            let problem = format!("this record{hint} is longer than the limit of 1 GiB");
            return InputErrorKind::LimitReached.at(place, problem);
        }
        Error::Memory {
            what: format!("{place}: a record of at least {len} bytes{hint}").into(),
            needed: len as u64 * 16,
        }
    }
}
