//! The reader thread: opens each input, and sends its byte range or its decoded bytes.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use crossbeam_channel::{Receiver, Sender};

use super::file_range::{FileRange, truncated_error};
use super::location::{Input, known_len};
use super::pipe::CancellablePipe;
use super::probe::{InputProbe, read_signature};
use super::transcode::{self, TextDecoding};
use crate::error::Error;
use crate::exec::{POLL_INTERVAL, Progress};
use crate::io::compression::{BoxedRead, Compression};
use crate::sys;

/// How many buffers circulate between the reader thread and the workers.
pub const READER_BUFFERS: usize = 6;

const READ_AHEAD_STEP: u64 = 8 << 20;
const MAX_READ_AHEAD: u64 = 16 * READ_AHEAD_STEP;

/// Turns a file that cannot be cut into records into a stream that can.
pub type Transform = for<'a> fn(BoxedRead<'a>) -> BoxedRead<'a>;

/// An input and how to read it. Its bytes are decompressed, then transcoded, then transformed.
pub struct InputSpec<'a> {
    pub input: Input<'a>,
    pub probe: InputProbe,
    /// `None` for a binary format.
    pub text: Option<TextDecoding>,
    pub transform: Option<Transform>,
    /// Whether to load a plain file into the page cache. False if only a part will be read.
    pub reads_ahead: bool,
    /// What to tell the user if the input is a pipe that falls silent.
    pub idle_notice: Option<Arc<str>>,
}

/// An input is sent as one `PlainFile`, or as `StreamStart`, any number of `Bytes`, and
/// `StreamEnd`. `Failed` may come at any point, and is the last message.
pub enum ReaderMessage {
    PlainFile {
        unread: FileRange,
        has_bom: bool,
        /// The workers store here how far they have come, which paces the read-ahead.
        consumed_offset: Arc<AtomicU64>,
    },
    StreamStart {
        has_bom: bool,
    },
    Bytes {
        buffer: Vec<u8>,
        len: usize,
    },
    StreamEnd,
    Failed(Error),
}

pub struct ReaderThread {
    pub messages: Sender<ReaderMessage>,
    pub empty_buffers: Receiver<Vec<u8>>,
    pub stop: Arc<AtomicBool>,
    pub progress: Progress,
    pub buffer_len: usize,
    pub decoder_memory: usize,
}

impl ReaderThread {
    pub fn run(self, specs: Vec<InputSpec>) {
        for spec in specs {
            let name = spec.input.to_string();
            if let Err(error) = self.send_input(spec, &name) {
                let _ = self.send(ReaderMessage::Failed(Error::io("read", &name, error)));
                return;
            }
        }
    }

    fn send_input(&self, spec: InputSpec, name: &str) -> io::Result<()> {
        let probe = spec.probe;
        // `plain_file` stays set only while the bytes of `reader` are the file's own bytes.
        let (reader, mut plain_file): (BoxedRead, _) = if probe.has_ended {
            (Box::new(io::empty()), None)
        } else if let Input::Reader(reader) = spec.input {
            (reader, None)
        } else {
            let file = probe.pipe.map_or_else(|| spec.input.open(), Ok)?;
            self.file_reader(file, spec.idle_notice)?
        };
        let mut reader: BoxedRead = Box::new(io::Cursor::new(probe.buffered).chain(reader));

        let mut compression = probe.compression;
        if spec.text.is_some() && !probe.has_read_signature {
            let signature = read_signature(&mut reader)?;
            compression = Compression::of_text(&signature, compression);
            reader = Box::new(io::Cursor::new(signature).chain(reader));
        }
        if let Some(compression) = compression {
            reader = compression.decoder(reader, self.decoder_memory, name)?;
            plain_file = None;
        }
        let mut has_bom = false;
        if let Some(text) = spec.text {
            let decoded = transcode::decode(reader, text, name)?;
            reader = decoded.reader;
            has_bom = decoded.has_bom;
            match (&mut plain_file, decoded.skipped) {
                (Some(file), Some(skipped)) => file.range.start += skipped as u64,
                _ => plain_file = None,
            }
        }
        if let Some(transform) = spec.transform {
            reader = transform(reader);
            plain_file = None;
        }

        match plain_file {
            Some(file) => self.send_plain_file(file, has_bom, spec.reads_ahead),
            None => self.send_stream(reader, has_bom),
        }
    }

    /// A reader for a regular file up to its present size, with that range of the file, or a
    /// reader for a pipe up to its end.
    fn file_reader(
        &self,
        mut file: File,
        idle_notice: Option<Arc<str>>,
    ) -> io::Result<(BoxedRead<'static>, Option<FileRange>)> {
        let metadata = file.metadata()?;
        if !metadata.is_file() || known_len(&metadata) == 0 {
            sys::widen_pipe(&file);
            let pipe = CancellablePipe {
                file,
                stop: self.stop.clone(),
                idle_notice: idle_notice.map(|text| (text, self.progress.clone())),
            };
            return Ok((Box::new(pipe), None));
        }
        sys::advise_sequential(&file);
        let start = file.stream_position()?;
        let unread = FileRange {
            file: Arc::new(file),
            range: start..metadata.len().max(start),
        };
        let reader = ProgressReader {
            file: unread.file.clone().take(unread.len()),
            progress: self.progress.clone(),
        };
        Ok((Box::new(reader), Some(unread)))
    }

    fn send_plain_file(
        &self,
        unread: FileRange,
        has_bom: bool,
        reads_ahead: bool,
    ) -> io::Result<()> {
        // A process that shares our standard input expects to find it consumed.
        (&*unread.file).seek(SeekFrom::Start(unread.range.end))?;
        let consumed_offset = Arc::new(AtomicU64::new(unread.range.start));
        self.send(ReaderMessage::PlainFile {
            unread: unread.clone(),
            has_bom,
            consumed_offset: consumed_offset.clone(),
        })?;
        if reads_ahead {
            self.read_ahead(&unread, &consumed_offset);
        }
        Ok(())
    }

    /// Keeps the disk busy while the workers are not reading.
    fn read_ahead(&self, FileRange { file, range }: &FileRange, consumed_offset: &AtomicU64) {
        let mut offset = range.start + READ_AHEAD_STEP;
        while offset < range.end && !self.stop.load(Relaxed) {
            let consumed = consumed_offset.load(Relaxed);
            if offset > consumed + MAX_READ_AHEAD {
                std::thread::sleep(POLL_INTERVAL / 4);
                continue;
            }
            offset = offset.max(consumed);
            sys::load_into_cache(file, offset..range.end.min(offset + READ_AHEAD_STEP));
            offset += READ_AHEAD_STEP;
        }
    }

    fn send_stream(&self, mut reader: BoxedRead, has_bom: bool) -> io::Result<()> {
        self.send(ReaderMessage::StreamStart { has_bom })?;
        loop {
            // The channel's bound keeps the number of buffers within `READER_BUFFERS`.
            let mut buffer = self
                .empty_buffers
                .try_recv()
                .unwrap_or_else(|_| vec![0; self.buffer_len]);
            match reader.read(&mut buffer) {
                Ok(0) => return self.send(ReaderMessage::StreamEnd),
                Ok(len) => {
                    self.progress.advance(0, len as u64);
                    self.send(ReaderMessage::Bytes { buffer, len })?;
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
    }

    fn send(&self, message: ReaderMessage) -> io::Result<()> {
        self.messages
            .send(message)
            .map_err(|_| io::Error::other(Error::Cancelled))
    }
}

/// Reports progress through a file in stored bytes, however many bytes they decode to.
struct ProgressReader {
    file: io::Take<Arc<File>>,
    progress: Progress,
}

impl Read for ProgressReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.file.read(buffer)?;
        if len == 0 && !buffer.is_empty() && self.file.limit() > 0 {
            return Err(truncated_error());
        }
        self.progress.advance(len as u64, 0);
        Ok(len)
    }
}
