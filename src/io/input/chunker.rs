//! Cuts inputs into chunks at record boundaries, and numbers them.

use std::fs::File;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::thread::Scope;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::chunk::{Chunk, ChunkLimits, ChunkPlace};
use super::feed::{Feed, Wait, read_range};
use super::forecast::{Forecast, Guess, Trend};
use super::framing::{Cut, Framing, Head, Preamble};
use super::reader::Origin;
use crate::error::{Error, Result};
use crate::exec::Progress;
use crate::exec::{self, Sequencer, Worker};
use crate::memory::{KIB, MIB};

/// Returns `None` to see more of the input.
type Opener<'a, F> = dyn Fn(&Head) -> Result<Option<Preamble<F>>> + Sync + 'a;

/// A chunk's range of a file, if reading it can be left until the cursor is free again.
type Unread = (Arc<File>, Range<u64>);

pub(super) struct InputRecord<F> {
    pub name: String,
    pub path: Option<PathBuf>,
    /// Standard input, if it is a plain file: it has no name to be opened by again.
    pub kept_open: OnceLock<Arc<File>>,
    framing: OnceLock<F>,
}

pub struct Source<'a, F> {
    forecast: Mutex<Forecast>,
    queue: Sequencer,
    cursor: Mutex<Cursor>,
    pub(super) inputs: Vec<InputRecord<F>>,
    pub(super) limits: ChunkLimits,
    opener: &'a Opener<'a, F>,
    long_turn: Mutex<()>,
    /// The input that a chunk was last reloaded from, and its file.
    pub(super) reopened: Mutex<Option<(usize, Arc<File>)>>,
}

struct Cursor {
    feed: Feed,
    /// Of the next chunk.
    place: ChunkPlace,
    is_open: bool,
    /// The offset at which the open input must end, if that is known.
    promised_end: Option<u64>,
    /// Less than usual where so many bytes would be too many records.
    read_len: usize,
    live: bool,
    round: Option<Round>,
}

/// A stretch of a live input, after which the source pauses for what has come to be finished.
struct Round {
    longest: Duration,
    /// When its first record came.
    began: Option<Instant>,
    is_over: bool,
}

impl<'a, F: Framing> Source<'a, F> {
    pub fn start<'scope, 'input: 'scope>(
        scope: &'scope Scope<'scope, '_>,
        origins: Vec<Origin<'input>>,
        opener: &'a Opener<'a, F>,
        limits: ChunkLimits,
        progress: &Progress,
    ) -> Result<Self> {
        let record = |origin: &Origin| InputRecord {
            name: origin.input.to_string(),
            path: origin.input.path().map(Into::into),
            kept_open: OnceLock::new(),
            framing: OnceLock::new(),
        };
        let inputs = origins.iter().map(record).collect();
        let feed = Feed::start(scope, origins, &limits, progress)?;
        let (place, read_len) = (ChunkPlace::default(), limits.usual);
        let cursor = Cursor {
            feed,
            place,
            is_open: false,
            promised_end: None,
            read_len,
            live: false,
            round: None,
        };
        Ok(Self {
            forecast: Mutex::default(),
            queue: Sequencer::default(),
            cursor: Mutex::new(cursor),
            inputs,
            limits,
            opener,
            long_turn: Mutex::new(()),
            reopened: Mutex::new(None),
        })
    }

    /// Hands out what a pipe has, rather than wait for a full chunk.
    pub fn live(self, live: bool) -> Self {
        self.cursor.lock().live = live;
        self
    }

    /// Has a live source pause, once it has given records, at a lull or after `longest`.
    pub fn pause_after(&self, longest: Duration) {
        let mut cursor = self.cursor.lock();
        cursor.round = cursor.live.then_some(Round {
            longest,
            began: None,
            is_over: false,
        });
    }

    /// Ends a pause. Returns false if it was the end of the inputs.
    pub fn resume(&self) -> bool {
        let mut cursor = self.cursor.lock();
        cursor
            .round
            .iter_mut()
            .for_each(|round| (round.began, round.is_over) = (None, false));
        cursor.place.input < self.inputs.len()
    }

    pub fn limits(&self) -> &ChunkLimits {
        &self.limits
    }

    pub fn name(&self, input: usize) -> &str {
        &self.inputs[input].name
    }

    /// The framing of an input that a chunk has come from.
    pub fn framing(&self, input: usize) -> &F {
        self.inputs[input]
            .framing
            .get()
            .expect("an input is opened before its first chunk")
    }

    /// Opens the first input ahead of its first chunk, and returns its number. Inputs that have no
    /// records and whose framing is `is_void` are passed over, unless they are the last.
    pub fn open_first(
        &self,
        is_void: impl Fn(&F) -> bool + Sync,
        progress: &Progress,
    ) -> Result<usize> {
        exec::run_here(progress, |worker| {
            let (cursor, mut chunk) = (&mut *self.cursor.lock(), self.chunk()?);
            loop {
                self.open(cursor, &mut chunk, worker)?;
                let input = cursor.place.input;
                if input + 1 == self.inputs.len()
                    || !cursor.feed.at_end()
                    || !is_void(self.framing(input))
                {
                    return Ok(());
                }
                (cursor.is_open, cursor.place.input) = (false, input + 1);
            }
        })?;
        Ok(self.cursor.lock().place.input)
    }

    /// What is left of the open input if it is a plain file, and the line at which that starts.
    pub fn unread(&self) -> Option<(Range<u64>, u64)> {
        let cursor = self.cursor.lock();
        cursor
            .feed
            .file
            .as_ref()
            .map(|(_, left)| (left.clone(), cursor.place.line))
    }

    /// Limits the open input to a range of its file, which starts at `line`. An empty range has no effect.
    pub fn narrow(&self, bytes: Range<u64>, line: u64) {
        let Cursor { feed, place, .. } = &mut *self.cursor.lock();
        if let Some((_, left)) = feed.file.as_mut().filter(|_| !bytes.is_empty()) {
            (place.offset, place.line) = (place.offset + bytes.start - left.start, line);
            *left = bytes;
        }
    }

    pub fn chunk(&self) -> Result<Chunk<'_>> {
        Chunk::new(&self.limits)
    }

    pub(super) fn make_room<'s>(&'s self, chunk: &mut Chunk<'s>, len: usize) -> Result<()> {
        chunk.make_room(len, &self.limits, &self.long_turn)
    }

    /// Fills `chunk` as the worker's next task, or returns false at a pause or the end. Every
    /// input has a chunk that ends it, if only an empty one.
    pub fn next<'s>(&'s self, worker: &Worker, chunk: &mut Chunk<'s>) -> Result<bool> {
        chunk.clear(&self.limits)?;
        let (ticket, guess) = {
            let mut forecast = self.forecast.lock();
            worker
                .next_task()
                .map(|_| forecast.ticket(self.limits.worker_capacity))?
        };
        guess.iter().for_each(|guess| guess.read(&mut chunk.bytes));
        let step = || {
            let cursor = &mut *self.cursor.lock();
            let is_over = cursor.place.input == self.inputs.len()
                || cursor.round.as_ref().is_some_and(|round| round.is_over);
            let next = (!is_over)
                .then(|| self.cut_next(cursor, guess, worker, chunk))
                .transpose()?;
            self.forecast
                .lock()
                .done(next.as_ref().and_then(|(cut, _)| self.trend(cursor, *cut)));
            Ok(next)
        };
        let Some((_, unread)) = self.queue.pass_at(ticket, worker, step)? else {
            return Ok(false);
        };
        if let Some((file, range)) = unread {
            read_range(&file, range, &mut chunk.bytes, self.name(chunk.place.input))?;
        }
        // The reader thread counts what goes through it.
        let len = chunk
            .place
            .file_offset
            .map_or(0, |_| chunk.bytes.len() as u64);
        worker.progress().advance(len, len);
        Ok(true)
    }

    /// Records of one width need no guess.
    fn trend(&self, cursor: &Cursor, cut: Cut) -> Option<Trend> {
        let (input, read_len) = (cursor.place.input, cursor.read_len);
        let is_text = cursor.is_open && self.framing(input).width().is_none();
        let (file, left) = cursor.feed.file.clone().filter(|_| is_text)?;
        Some(Trend {
            input,
            file,
            left,
            read_len,
            cut,
        })
    }

    /// `chunk` holds the bytes of `guess`.
    fn cut_next<'s>(
        &'s self,
        cursor: &mut Cursor,
        guess: Option<Guess>,
        worker: &Worker,
        chunk: &mut Chunk<'s>,
    ) -> Result<(Cut, Option<Unread>)> {
        match (guess, &cursor.feed.file) {
            (Some(guess), Some((_, left))) if cursor.is_open => {
                let end = left.end.min(left.start + cursor.read_len as u64);
                guess.keep(cursor.place.input, left.start..end, &mut chunk.bytes);
            }
            _ => chunk.bytes.clear(),
        }
        self.open(cursor, chunk, worker)?;
        let framing = self.framing(cursor.place.input);
        cursor.place.file_offset = cursor.feed.file.as_ref().map(|(_, left)| left.start);
        cursor
            .feed
            .file
            .iter_mut()
            .for_each(|(_, left)| left.start += chunk.bytes.len() as u64);
        let (cut, unread) = match (framing.width(), &mut cursor.feed.file) {
            (Some(width), Some((file, left))) if width <= self.limits.usual => {
                let most = (self.limits.usual / width).min(self.limits.max_records);
                let records = ((left.end - left.start) / width as u64).min(most as u64) as usize;
                let range = left.start..left.start + (records * width) as u64;
                left.start = range.end;
                (
                    Cut {
                        len: records * width,
                        records,
                        lines: 0,
                    },
                    Some((file.clone(), range)),
                )
            }
            _ => (self.read_records(cursor, framing, worker, chunk)?, None),
        };
        cursor.feed.report_taken();
        let place = &mut cursor.place;
        chunk.place = ChunkPlace {
            records: cut.records,
            ends_input: cursor.feed.at_end(),
            ..*place
        };
        place.offset += cut.len as u64;
        place.line += cut.lines as u64;
        place.row += cut.records as u64;
        if let Some(round) = &mut cursor.round
            && let Some(began) = round.began.or((cut.len > 0).then(Instant::now))
        {
            // Opening the next input may block.
            round.is_over =
                cut.len == 0 || chunk.place.ends_input || began.elapsed() > round.longest;
            round.began = Some(began);
        }
        if chunk.place.ends_input {
            self.check_end(cursor, cursor.place.offset)?;
            cursor.is_open = false;
            cursor.place.input += 1;
            cursor.place.row = 0;
        }
        Ok((cut, unread))
    }

    fn open<'s>(
        &'s self,
        cursor: &mut Cursor,
        chunk: &mut Chunk<'s>,
        worker: &Worker,
    ) -> Result<()> {
        if cursor.is_open {
            return Ok(());
        }
        let (input, has_bom) = (cursor.place.input, cursor.feed.next_input(worker)?);
        let record = &self.inputs[input];
        let (mut len, mut has_more) = (16 * KIB, false);
        let preamble = loop {
            self.make_room(chunk, len)?;
            let wait = match (cursor.live, has_more) {
                (false, _) => Wait::UntilFull,
                (true, true) => Wait::ForALull,
                (true, false) => Wait::ForSome,
            };
            cursor
                .feed
                .fill(&mut chunk.bytes, len, wait, &record.name, worker)?;
            has_more = chunk.bytes.len() == len && !cursor.feed.at_end();
            let head = Head {
                input,
                name: &record.name,
                bytes: &chunk.bytes,
                at_end: cursor.feed.at_end(),
                has_more,
                has_bom,
            };
            match (self.opener)(&head)? {
                Some(preamble) => break preamble,
                None if !head.at_end && head.bytes.len() < self.limits.longest_head() => {
                    len = (chunk.bytes.len() * 2).clamp(len, self.limits.longest_head());
                }
                None if !head.at_end && self.limits.has_long_head => {
                    let what = format!("{}:1: a record of at least {len} bytes", record.name);
                    return Err(Error::Memory {
                        what: what.into(),
                        needed: len as u64 * 32,
                    });
                }
                None => {
                    let problem = "its header is cut short, or is longer than the limit of 512 KiB";
                    return Err(Error::malformed(&record.name, problem));
                }
            }
        };
        let (above, records) = chunk.bytes.split_at(preamble.len);
        cursor.feed.put_back(records);
        cursor.place.offset = above.len() as u64;
        cursor.place.line =
            1 + memchr::memchr_iter(preamble.framing.terminator(), above).count() as u64;
        cursor.promised_end = preamble
            .body_len
            .map(|len| len.saturating_add(cursor.place.offset));
        cursor.is_open = true;
        chunk.clear(&self.limits)?;
        record.framing.get_or_init(|| preamble.framing);
        let Some((file, left)) = &cursor.feed.file else {
            return Ok(());
        };
        if record.path.is_none() {
            record.kept_open.get_or_init(|| file.clone());
        }
        // A cut file is refused before it is read.
        self.check_end(cursor, cursor.place.offset + left.end - left.start)
    }

    fn check_end(&self, cursor: &Cursor, end: u64) -> Result<()> {
        let input = cursor.place.input;
        let problem = match (cursor.promised_end, self.framing(input).width()) {
            (Some(promised), _) if promised != end => {
                format!(
                    "it has {end} bytes where its header promises {promised}; it is cut short or damaged"
                )
            }
            (None, Some(width)) if !end.is_multiple_of(width as u64) => {
                format!(
                    "its {end} bytes are no whole number of {width}-byte records; it is cut short, or needs another --format"
                )
            }
            _ => return Ok(()),
        };
        Err(Error::malformed(self.name(input), problem))
    }

    fn read_records<'s>(
        &'s self,
        cursor: &mut Cursor,
        framing: &F,
        worker: &Worker,
        chunk: &mut Chunk<'s>,
    ) -> Result<Cut> {
        let (limits, name) = (&self.limits, self.name(cursor.place.input));
        let too_long = limits.too_long();
        let (mut len, mut wait) = (
            cursor.read_len,
            if cursor.live {
                Wait::Briefly
            } else {
                Wait::UntilFull
            },
        );
        let cut = loop {
            self.make_room(chunk, len)?;
            cursor
                .feed
                .fill(&mut chunk.bytes, len, wait, name, worker)?;
            let (filled, at_end) = (chunk.bytes.len(), cursor.feed.at_end());
            let cut = framing.cut(
                &chunk.bytes,
                at_end,
                if chunk.is_long() {
                    1
                } else {
                    limits.max_records
                },
            );
            if cut.len > 0 && cut.len < too_long {
                break cut;
            } else if filled >= too_long {
                return Err(self.overlong(cursor, framing, worker, chunk));
            } else if at_end {
                self.check_end(cursor, cursor.place.offset + filled as u64)?;
                break cut;
            } else if wait == Wait::ForALull && filled < len {
                break cut;
            } else if filled == len {
                // Small steps leave little to put back; growing ones keep the searching linear.
                len = (len + (len / 8).max(limits.usual)).min(too_long);
            }
            let may_pause = cursor
                .round
                .as_ref()
                .is_some_and(|round| round.began.is_some());
            wait = match wait {
                Wait::Briefly if may_pause && len <= limits.usual => Wait::ForALull,
                _ if cursor.live => Wait::ForSome,
                _ => wait,
            };
        };
        cursor.feed.put_back(&chunk.bytes[cut.len..]);
        chunk.bytes.truncate(cut.len);
        let crowded = cut.records >= limits.max_records;
        cursor.read_len = (if crowded {
            cut.len
        } else {
            cursor.read_len + cursor.read_len / 16
        })
        .min(limits.usual);
        Ok(cut)
    }

    /// Reads on, though not for ever, to learn how long the record is.
    fn overlong(
        &self,
        cursor: &mut Cursor,
        framing: &F,
        worker: &Worker,
        chunk: &mut Chunk,
    ) -> Error {
        let name = self.name(cursor.place.input);
        let mut len = chunk.bytes.len();
        while !cursor.feed.at_end() && len < 1024 * MIB {
            chunk.bytes.clear();
            let read = cursor.feed.fill(
                &mut chunk.bytes,
                self.limits.usual,
                Wait::ForSome,
                name,
                worker,
            );
            let end = memchr::memchr(framing.terminator(), &chunk.bytes);
            len += end.unwrap_or(chunk.bytes.len());
            if read.is_err() || end.is_some() {
                break;
            }
        }
        let (place, hint) = (
            format!("{name}:{}", cursor.place.line),
            framing.overlong_hint(),
        );
        if len >= 1024 * MIB {
            return Error::malformed(
                place,
                format!("this record{hint} is longer than the limit of 1 GiB"),
            );
        }
        Error::Memory {
            what: format!("{place}: a record of at least {len} bytes{hint}").into(),
            needed: len as u64 * 16,
        }
    }
}
