//! The reader thread: opens each input and sends on its range or its decoded bytes.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::OpenOptionsExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use crossbeam_channel::{Receiver, Sender};
use encoding_rs::Encoding;

use super::input::{Input, stdin_file};
use super::transcode::{Transcoder, read_mark};
use crate::compression::Compression;
use crate::crew::PATIENCE;
use crate::error::{Error, Result};
use crate::progress::Progress;
use crate::sys;

/// How many buffers go round between the reader thread and the workers.
pub const PIECES: usize = 6;

const READ_AHEAD_STEP: u64 = 8 << 20;

type Reader<'a> = Box<dyn Read + Send + 'a>;

/// Turns a file that cannot be cut into records into a stream that can.
pub type Transform = for<'a> fn(Reader<'a>) -> Reader<'a>;

/// An input and what to do to its bytes, in this order.
pub struct Origin<'a> {
    pub input: Input<'a>,
    pub compression: Option<Compression>,
    pub text: Option<Text>,
    pub transform: Option<Transform>,
    /// Not if only a part of it will be read.
    pub reads_ahead: bool,
}

/// A byte-order mark is dropped and decides the encoding; without one, `encoding` does.
#[derive(Clone, Copy)]
pub struct Text {
    pub encoding: Option<&'static Encoding>,
}

pub enum Piece {
    /// The next input, whole. Workers say in `taken` which offset they have come to.
    File {
        file: Arc<File>,
        range: Range<u64>,
        marked: bool,
        taken: Arc<AtomicU64>,
    },
    /// The next input, whose bytes follow.
    Stream {
        marked: bool,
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
        let Origin { input, compression, text, transform, reads_ahead } = origin;
        let mut plain = None;
        let mut reader = match input {
            Input::Reader(reader) => reader,
            Input::Stdin => self.reader_of(stdin_file()?, &mut plain)?,
            // Opening a named pipe would otherwise wait for its writer, past the end of the job.
            Input::Path(path) => self.reader_of(
                File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)?,
                &mut plain,
            )?,
        };
        if let Some(compression) = compression {
            (reader, plain) = (compression.decoder(reader, self.decoder_memory, name)?, None);
        }
        let mut marked = false;
        if let Some(text) = text {
            let (mark, past_mark) = read_mark(&mut reader)?;
            reader = Box::new(io::Cursor::new(past_mark).chain(reader));
            marked = mark.is_some();
            match mark.map(|(encoding, _)| encoding).or(text.encoding) {
                Some(encoding) if encoding != encoding_rs::UTF_8 || text.encoding.is_some() => {
                    marked |= encoding != encoding_rs::UTF_8;
                    (reader, plain) = (Box::new(Transcoder::new(reader, encoding, name)), None);
                }
                _ => plain
                    .iter_mut()
                    .for_each(|(_, range)| range.start += mark.map_or(0, |(_, len)| len as u64)),
            }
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
                    marked,
                    taken: taken.clone(),
                })?;
                if reads_ahead {
                    self.read_ahead(&file, range, &taken);
                }
                Ok(())
            }
            None => self.send(Piece::Stream { marked }).and_then(|()| self.pump(reader)),
        }
    }

    /// Reads a file up to its present size, which also goes into `plain`, or a pipe to its end.
    fn reader_of(
        &self,
        file: File,
        plain: &mut Option<(Arc<File>, Range<u64>)>,
    ) -> io::Result<Reader<'static>> {
        let metadata = file.metadata()?;
        // Files under /proc have contents but no size.
        if !metadata.is_file() || metadata.len() == 0 {
            sys::widen_pipe(&file);
            return Ok(Box::new(Pipe { file, stop: self.stop.clone() }));
        }
        sys::advise_sequential(&file);
        let (start, file) = ((&file).stream_position()?, Arc::new(file));
        let len = metadata.len().saturating_sub(start);
        *plain = Some((file.clone(), start..start + len));
        Ok(Box::new(Counted { reader: file.take(len), progress: self.progress.clone() }))
    }

    /// Keeps the disk busy while the workers are not reading.
    fn read_ahead(&self, file: &File, range: Range<u64>, taken: &AtomicU64) {
        let mut ahead = range.start + READ_AHEAD_STEP;
        while ahead < range.end && !self.stop.load(Relaxed) {
            let taken = taken.load(Relaxed);
            if ahead > taken + 16 * READ_AHEAD_STEP {
                std::thread::sleep(PATIENCE / 4);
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
            let mut buffer = self.spent.try_recv().unwrap_or_else(|_| vec![0; self.piece_len]);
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
        self.pieces.send(piece).map_err(|_| io::Error::other(Error::Cancelled))
    }
}

/// A pipe whose reads give up when the job has stopped, so that a silent writer cannot hold it.
struct Pipe {
    file: File,
    stop: Arc<AtomicBool>,
}

impl Read for Pipe {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while !self.stop.load(Relaxed) {
            match sys::wait_readable(&self.file, PATIENCE)?.then(|| self.file.read(buffer)) {
                Some(Err(error)) if error.kind() == io::ErrorKind::WouldBlock => {}
                Some(read) => return read,
                None => {}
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
    Err(Error::Refused(io::Error::other("the reader thread has stopped")))
}
