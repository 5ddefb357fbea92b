//! The reader thread: opens each input and sends on its range or its decoded bytes.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender};
use encoding_rs::Encoding;

use super::location::{Input, known_len};
use super::probe::{InputProbe, read_signature};
use super::transcode;
use crate::error::{Error, Result};
use crate::exec::POLL_INTERVAL;
use crate::exec::Progress;
use crate::io::compression::Compression;
use crate::sys;

/// How many buffers go round between the reader thread and the workers.
pub const PIECES: usize = 6;

/// A pipe that is silent for this long is taken to be live.
const IDLE: Duration = Duration::from_millis(500);

const READ_AHEAD_STEP: u64 = 8 << 20;

type Reader<'a> = Box<dyn Read + Send + 'a>;

/// Turns a file that cannot be cut into records into a stream that can.
pub type Transform = for<'a> fn(Reader<'a>) -> Reader<'a>;

/// An input and what to do to its bytes, in this order.
pub struct Origin<'a> {
    pub input: Input<'a>,
    pub probe: InputProbe,
    pub text: Option<Text>,
    pub transform: Option<Transform>,
    /// Not if only a part of it will be read.
    pub reads_ahead: bool,
    /// What to tell the user if it is a pipe that falls silent.
    pub idle_notice: Option<std::sync::Arc<str>>,
}

/// A byte-order mark is dropped and decides the encoding; without one, `encoding` does.
#[derive(Clone, Copy)]
pub struct Text {
    pub encoding: Option<&'static Encoding>,
    /// Nothing is dropped or transcoded.
    pub raw: bool,
    /// It is a side file, whose encoding another option names.
    pub is_side: bool,
}

pub enum Piece {
    /// The next input, whole. Workers say in `taken` which offset they have come to.
    File {
        file: Arc<File>,
        range: Range<u64>,
        has_bom: bool,
        taken: Arc<AtomicU64>,
    },
    /// The next input, whose bytes follow.
    Stream {
        has_bom: bool,
    },
    Bytes(Vec<u8>, usize),
    End,
    Failed(Error),
}

pub struct ReaderThread {
    pub pieces: Sender<Piece>,
    pub spent: Receiver<Vec<u8>>,
    pub stop: Arc<AtomicBool>,
    pub progress: Progress,
    pub piece_len: usize,
    pub decoder_memory: usize,
}

impl ReaderThread {
    pub fn run(self, origins: Vec<Origin>) {
        for origin in origins {
            let name = origin.input.to_string();
            if let Err(error) = self.send_input(origin, &name) {
                let _ = self.send(Piece::Failed(Error::io("read", &name, error)));
                return;
            }
        }
    }

    fn send_input(&self, origin: Origin, name: &str) -> io::Result<()> {
        let Origin {
            input,
            probe,
            text,
            transform,
            reads_ahead,
            idle_notice,
        } = origin;
        let mut plain = None;
        let reader: Reader = match input {
            _ if probe.has_ended => Box::new(io::empty()),
            Input::Reader(reader) => reader,
            _ => self.reader_of(
                probe.pipe.map_or_else(|| input.open(), Ok)?,
                idle_notice,
                &mut plain,
            )?,
        };
        let mut reader: Reader = Box::new(io::Cursor::new(probe.taken).chain(reader));
        let mut compression = probe.compression;
        if text.is_some() && !probe.is_seen {
            let start = read_signature(&mut reader)?;
            compression = Compression::of_text(&start, compression);
            reader = Box::new(io::Cursor::new(start).chain(reader));
        }
        if let Some(compression) = compression {
            (reader, plain) = (
                compression.decoder(reader, self.decoder_memory, name)?,
                None,
            );
        }
        let mut has_bom = false;
        if let Some(text) = text {
            let decoded = transcode::decode(reader, text, name)?;
            (reader, has_bom) = (decoded.reader, decoded.has_bom);
            plain = plain
                .zip(decoded.skipped)
                .map(|((file, range), skipped)| (file, range.start + skipped as u64..range.end));
        }
        if let Some(transform) = transform {
            (reader, plain) = (transform(reader), None);
        }
        match plain {
            Some((file, range)) => {
                // Whoever shares standard input with us expects it to have been read.
                (&*file).seek(SeekFrom::Start(range.end))?;
                let taken = Arc::new(AtomicU64::new(range.start));
                self.send(Piece::File {
                    file: file.clone(),
                    range: range.clone(),
                    has_bom,
                    taken: taken.clone(),
                })?;
                if reads_ahead {
                    self.read_ahead(&file, range, &taken);
                }
                Ok(())
            }
            None => self
                .send(Piece::Stream { has_bom })
                .and_then(|()| self.pump(reader)),
        }
    }

    /// Reads a file up to its present size, which also goes into `plain`, or a pipe to its end.
    fn reader_of(
        &self,
        file: File,
        idle_notice: Option<std::sync::Arc<str>>,
        plain: &mut Option<(Arc<File>, Range<u64>)>,
    ) -> io::Result<Reader<'static>> {
        let metadata = file.metadata()?;
        if !metadata.is_file() || known_len(&metadata) == 0 {
            sys::widen_pipe(&file);
            return Ok(Box::new(Pipe {
                file,
                stop: self.stop.clone(),
                on_idle: idle_notice.map(|text| (text, self.progress.clone())),
            }));
        }
        sys::advise_sequential(&file);
        let (start, file) = ((&file).stream_position()?, Arc::new(file));
        let len = metadata.len().saturating_sub(start);
        *plain = Some((file.clone(), start..start + len));
        Ok(Box::new(Counted {
            reader: file.take(len),
            progress: self.progress.clone(),
        }))
    }

    /// Keeps the disk busy while the workers are not reading.
    fn read_ahead(&self, file: &File, range: Range<u64>, taken: &AtomicU64) {
        let mut ahead = range.start + READ_AHEAD_STEP;
        while ahead < range.end && !self.stop.load(Relaxed) {
            let taken = taken.load(Relaxed);
            if ahead > taken + 16 * READ_AHEAD_STEP {
                std::thread::sleep(POLL_INTERVAL / 4);
                continue;
            }
            ahead = ahead.max(taken);
            sys::load_into_cache(file, ahead..range.end.min(ahead + READ_AHEAD_STEP));
            ahead += READ_AHEAD_STEP;
        }
    }

    fn pump(&self, mut reader: Reader) -> io::Result<()> {
        loop {
            // The channel's bound keeps the number of these within `PIECES`.
            let mut buffer = self
                .spent
                .try_recv()
                .unwrap_or_else(|_| vec![0; self.piece_len]);
            match reader.read(&mut buffer) {
                Ok(0) => return self.send(Piece::End),
                Ok(len) => {
                    self.progress.advance(0, len as u64);
                    self.send(Piece::Bytes(buffer, len))?;
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
    }

    fn send(&self, piece: Piece) -> io::Result<()> {
        self.pieces
            .send(piece)
            .map_err(|_| io::Error::other(Error::Cancelled))
    }
}

/// A pipe whose reads give up when the job has stopped, so that a silent writer cannot hold it.
pub(super) struct Pipe {
    pub file: File,
    pub stop: Arc<AtomicBool>,
    /// A notice to give once it has been silent for a while.
    pub on_idle: Option<(Arc<str>, Progress)>,
}

impl Read for Pipe {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut silence = Duration::ZERO;
        while !self.stop.load(Relaxed) {
            match sys::wait_readable(&self.file, POLL_INTERVAL)?.then(|| self.file.read(buffer)) {
                Some(Err(error)) if error.kind() == io::ErrorKind::WouldBlock => {}
                Some(read) => return read,
                None => silence += POLL_INTERVAL,
            }
            if let Some((text, progress)) = self.on_idle.take_if(|_| silence >= IDLE) {
                progress.notice(text.to_string());
            }
        }
        Err(io::Error::other(Error::Cancelled))
    }
}

/// Progress through a file is in its own bytes, whatever they decode to.
struct Counted {
    reader: io::Take<Arc<File>>,
    progress: Progress,
}

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.reader.read(buffer)?;
        if len == 0 && !buffer.is_empty() && self.reader.limit() > 0 {
            return Err(super::feed::shrank());
        }
        self.progress.advance(len as u64, 0);
        Ok(len)
    }
}

/// Lets the reader thread go when the job ends.
pub struct StopOnDrop(pub Arc<AtomicBool>);

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

pub fn thread_ended<T>() -> Result<T> {
    Err(Error::Refused(io::Error::other(
        "the reader thread has stopped",
    )))
}
